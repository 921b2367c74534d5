"""The Physical Travelling Salesman Problem, registered as ``sb3_subgoals/PTSP-v0``."""

from sb3_subgoals.envs.ptsp.env import PTSPEnv
from sb3_subgoals.envs.ptsp.generator import generate_map
from sb3_subgoals.envs.ptsp.maps import Map, read_map

__all__ = ["Map", "PTSPEnv", "generate_map", "read_map"]
