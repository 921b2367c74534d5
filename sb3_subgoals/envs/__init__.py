"""Environments registered under the ``sb3_subgoals/`` namespace."""

import gymnasium as gym

gym.register("sb3_subgoals/PTSP-v0", entry_point="sb3_subgoals.envs.ptsp:PTSPEnv")
