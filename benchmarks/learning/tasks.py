"""The tasks, and the settings that every arm's learner gets."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import gymnasium as gym
import torch
from minigrid.wrappers import ImgObsWrapper, OneHotPartialObsWrapper
from stable_baselines3 import DQN, PPO

from benchmarks.learning.nuisances import NUISANCES, SensorNoise
from benchmarks.learning.pixels import SmallCnn, atari_screen, doom_screen, rendered
from sb3_subgoals.envs.minigrid import make_minigrid, make_navigation_env

N_ENVS = 8

gym.register(
    "MiniGrid-MultiRoom-N12-S10-v0",
    "minigrid.envs:MultiRoomEnv",
    kwargs={"minNumRooms": 12, "maxNumRooms": 12, "maxRoomSize": 10},
)


@dataclass(frozen=True)
class Task:
    env_id: str
    cap: int
    learner: str = "ppo"
    # "reward": an episode succeeds if its last reward is positive. "end": if it terminates. None: judged by return.
    success: str | None = "reward"
    reward_scale: float = 1.0
    arguments: dict = field(default_factory=dict)
    wrap: Callable[[gym.Env], gym.Env] = lambda env: env

    @property
    def evaluation_episodes(self):
        """For each of 20 envs. Returns are noisier than success rates, but a game on a screen is slow."""
        return 5 if self.success else 1 if "cnn" in self.learner else 25

    def make_env(self):
        if self.learner == "recipe":
            return make_navigation_env(self.env_id)
        make = make_minigrid if self.env_id.startswith("MiniGrid") else gym.make
        env = self.wrap(make(self.env_id, **self.arguments))
        return env if self.reward_scale == 1 else gym.wrappers.TransformReward(env, lambda r: r * self.reward_scale)


def one_hot(env):
    return gym.wrappers.FlattenObservation(ImgObsWrapper(OneHotPartialObsWrapper(env.env)))


def atari(game, reward_scale=1.0):
    """ALE's v5 envs have sticky actions."""
    return Task(f"ale_py:ALE/{game}-v5", 200_000, "small-cnn-ppo", None, reward_scale, wrap=atari_screen)


TASKS = {
    "doorkey6-pixels": Task("MiniGrid-DoorKey-6x6-v0", 200_000, "cnn-ppo", wrap=rendered),
    "doorkey6-noisy-pixels": Task(
        "MiniGrid-DoorKey-6x6-v0", 200_000, "cnn-ppo", wrap=lambda env: SensorNoise(rendered(env), 10)
    ),
    "mywayhome": Task(
        "vizdoom.gymnasium_wrapper:VizdoomMyWayHome-v1",
        500_000,
        "small-cnn-ppo",
        wrap=doom_screen,
        arguments={"frame_skip": 4},
    ),
    "freeway": atari("Freeway"),
    "montezuma": atari("MontezumaRevenge", reward_scale=0.01),
    "venture": atari("Venture", reward_scale=0.01),
    "privateeye": atari("PrivateEye", reward_scale=0.01),
    "doorkey8": Task("MiniGrid-DoorKey-8x8-v0", 400_000),
    "keycorridor2": Task("MiniGrid-KeyCorridorS3R2-v0", 400_000),
    "multiroom4": Task("MiniGrid-MultiRoom-N4-S5-v1", 400_000),
    "doorkey16": Task("MiniGrid-DoorKey-16x16-v0", 500_000),
    "keycorridor3": Task("MiniGrid-KeyCorridorS3R3-v0", 500_000),
    "multiroom6": Task("MiniGrid-MultiRoom-N6-v0", 500_000),
    "keycorridor3-one-hot": Task("MiniGrid-KeyCorridorS3R3-v0", 250_000, "large-ppo", wrap=one_hot),
    "keycorridor3-pixels": Task("MiniGrid-KeyCorridorS3R3-v0", 250_000, "small-cnn-ppo", wrap=rendered),
    "recipe-keycorridor3": Task("MiniGrid-KeyCorridorS3R3-v0", 250_000, "recipe"),
    "recipe-doorkey16": Task("MiniGrid-DoorKey-16x16-v0", 250_000, "recipe"),
    "recipe-keycorridor4": Task("MiniGrid-KeyCorridorS4R3-v0", 500_000, "recipe"),
    "recipe-obstructed2": Task("MiniGrid-ObstructedMaze-2Dlh-v0", 500_000, "recipe"),
    "recipe-keycorridor6": Task("MiniGrid-KeyCorridorS6R3-v0", 1_000_000, "recipe"),
    "recipe-multiroom12": Task("MiniGrid-MultiRoom-N12-S10-v0", 1_000_000, "recipe"),
    "recipe-obstructed2b": Task("MiniGrid-ObstructedMaze-2Dlhb-v1", 1_500_000, "recipe"),
    "recipe-obstructed-full": Task("MiniGrid-ObstructedMaze-Full-v1", 10_000_000, "recipe"),
    "lavacrossing": Task("MiniGrid-LavaCrossingS9N1-v0", 400_000),
    "fourrooms": Task("sb3_subgoals/FourRooms-v0", 120_000),
    "mountaincar": Task("MountainCar-v0", 120_000, success="end"),
    "mountaincar-dqn": Task("MountainCar-v0", 120_000, "dqn", success="end"),
    "mountaincar-continuous": Task("MountainCarContinuous-v0", 120_000, success="end"),
    "doorkey6-dqn": Task("MiniGrid-DoorKey-6x6-v0", 120_000, "dqn"),
    "doorkey8-default": Task("MiniGrid-DoorKey-8x8-v0", 150_000, "default-ppo"),
    "multiroom4-default": Task("MiniGrid-MultiRoom-N4-S5-v1", 100_000, "default-ppo"),
    "fourrooms-default": Task("sb3_subgoals/FourRooms-v0", 60_000, "default-ppo"),
    "mountaincar-default": Task("MountainCar-v0", 60_000, "default-ppo", success="end"),
    "fourrooms-default-dqn": Task("sb3_subgoals/FourRooms-v0", 60_000, "default-dqn"),
    "multiroom4-x100": Task("MiniGrid-MultiRoom-N4-S5-v1", 400_000, reward_scale=100),
    "multiroom4-x0.01": Task("MiniGrid-MultiRoom-N4-S5-v1", 400_000, reward_scale=0.01),
    "cartpole": Task("CartPole-v1", 60_000, success=None),
    "pendulum": Task("Pendulum-v1", 100_000, success=None),
    "frozenlake": Task("FrozenLake-v1", 100_000, success=None),
    "slippery-cliff": Task("CliffWalkingSlippery-v1", 100_000, success=None, arguments={"max_episode_steps": 200}),
}
TASKS |= {
    f"{task}-{name}": replace(TASKS[task], wrap=wrap)
    for task in ("doorkey8", "keycorridor2")
    for name, wrap in NUISANCES.items()
}


def count_envs(learner):
    return 1 if learner.startswith("default") else N_ENVS


def make_learner(name, env, seed, exploration_fraction=0.1):
    """A name that starts with "default" has SB3's own settings."""
    policy = "MultiInputPolicy" if isinstance(env.observation_space, gym.spaces.Dict) else "MlpPolicy"
    if name.startswith("default"):
        return (PPO if name == "default-ppo" else DQN)(policy, env, seed=seed)
    if name.endswith("ppo"):
        policy, rate = ("CnnPolicy", 2.5e-4) if "cnn" in name else (policy, 1e-3)
        network = {"features_extractor_class": SmallCnn} if name == "small-cnn-ppo" else None
        if name == "large-ppo":
            rate, network = 3e-4, {"net_arch": [128, 128], "activation_fn": torch.nn.ReLU}
        return PPO(
            policy, env, n_steps=128, batch_size=256, n_epochs=4, learning_rate=rate, ent_coef=0.01,
            policy_kwargs=network, seed=seed,
        )  # fmt: skip
    return DQN(
        policy, env, learning_rate=1e-3, buffer_size=100_000, learning_starts=1000, batch_size=128, train_freq=1,
        n_steps=3, target_update_interval=1000, exploration_fraction=exploration_fraction, seed=seed,
    )  # fmt: skip
