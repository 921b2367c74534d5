"""The tasks, and the settings that every arm's learner gets."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import gymnasium as gym
from stable_baselines3 import DQN, PPO, SAC, TD3, HerReplayBuffer
from stable_baselines3.common.envs import BitFlippingEnv

from sb3_subgoals.envs.minigrid import make_minigrid


class Task(NamedTuple):
    make_env: Callable[[], gym.Env]
    period: int  # steps between tests
    deterministic: bool = True  # a partial view calls for sampled actions


class Learner(NamedTuple):
    algorithm: type
    n_envs: int
    settings: dict


def point_maze(size, continuing_task=False, **arguments):
    return gym.make(f"gymnasium_robotics:PointMaze_{size}-v3", continuing_task=continuing_task, **arguments)


def far_corner(start, goal):
    """Large, with one start and one goal at opposite corners."""
    cells = [list(row) for row in gym.spec(point_maze("Large").spec.id).kwargs["maze_map"]]
    cells[start[0]][start[1]], cells[goal[0]][goal[1]] = "r", "g"
    return point_maze("Large", maze_map=cells)


TASKS = {
    "medium": Task(partial(point_maze, "Medium"), 2048),
    "medium-continuing": Task(partial(point_maze, "Medium", continuing_task=True), 4096),
    "large": Task(partial(point_maze, "Large"), 4096),
    "far-corner": Task(partial(far_corner, (1, 1), (7, 10)), 4096),
    "other-corner": Task(partial(far_corner, (1, 10), (7, 1)), 4096),
    "reach": Task(partial(gym.make, "gymnasium_robotics:FetchReach-v4"), 500),
    "push": Task(partial(gym.make, "gymnasium_robotics:FetchPush-v4"), 10_000),
    "bits": Task(partial(BitFlippingEnv, 15), 500),
    "go-to": Task(partial(make_minigrid, "BabyAI-GoToLocal-v0", mission=True), 1024, deterministic=False),
    "pick-up": Task(partial(make_minigrid, "BabyAI-PickupDist-v0", mission=True), 1024, deterministic=False),
    "keycorridor3": Task(partial(make_minigrid, "MiniGrid-KeyCorridorS3R3-v0"), 4096, deterministic=False),
    "mountaincar": Task(partial(gym.make, "MountainCarContinuous-v0"), 512),
}

HER = {"replay_buffer_class": HerReplayBuffer}
OFF_POLICY = {"learning_rate": 1e-3, "train_freq": 4, "learning_starts": 1000, "buffer_size": 300_000}
LEARNERS = {
    "ppo": Learner(PPO, 8, {"n_steps": 128, "batch_size": 256, "n_epochs": 4, "learning_rate": 1e-3, "ent_coef": 0.01}),
    "default-ppo": Learner(PPO, 1, {}),
    "sac": Learner(SAC, 1, OFF_POLICY),
    "td3": Learner(TD3, 1, OFF_POLICY),
    "sac-her": Learner(SAC, 1, OFF_POLICY | HER),
    "sac-her-short": Learner(SAC, 1, OFF_POLICY | HER | {"gamma": 0.95, "tau": 0.05, "train_freq": 8}),
    "sac-her-fast": Learner(SAC, 1, OFF_POLICY | HER | {"tau": 0.05, "train_freq": 8}),
    "dqn-her": Learner(DQN, 1, OFF_POLICY | HER | {"learning_starts": 100, "target_update_interval": 500}),
}


def make_learner(name, env, seed):
    algorithm, _, settings = LEARNERS[name]
    policy = "MultiInputPolicy" if isinstance(env.observation_space, gym.spaces.Dict) else "MlpPolicy"
    return algorithm(policy, env, seed=seed, **settings)
