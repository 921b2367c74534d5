"""Subgoal discovery for Stable-Baselines3."""

from sb3_subgoals import envs
from sb3_subgoals.planning import Planner

__all__ = ["Planner", "envs"]
