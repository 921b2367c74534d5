"""Environments registered under the ``sb3_subgoals/`` namespace."""

import gymnasium as gym

gym.register("sb3_subgoals/FourRooms-v0", "sb3_subgoals.envs.four_rooms:FourRoomsEnv", max_episode_steps=100)
gym.register("sb3_subgoals/PTSP-v0", "sb3_subgoals.envs.ptsp:PTSPEnv")
