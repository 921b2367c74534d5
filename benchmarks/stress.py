"""Memory over two million steps of PPO with 64 envs, on a map with far more states than the cap allows."""

import gymnasium as gym
import numpy as np
import psutil
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

from benchmarks.timing import print_table
from sb3_subgoals import SubgoalCallback, VecSubgoalReward

STEPS, LEGS, CAP = 2_000_000, 8, 100_000


class Plain(gym.Env):
    """A million squares, a random start, and a reward on one square in 10,000."""

    observation_space, action_space = gym.spaces.Box(0, 999, (2,), np.int64), gym.spaces.Discrete(4)
    moves = np.array([(0, 1), (1, 0), (0, -1), (-1, 0)])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.steps = self.np_random.integers(1000, size=2), 0
        return self.place, {}

    def step(self, action):
        self.place, self.steps = (self.place + self.moves[action]) % 1000, self.steps + 1
        found = not (self.place % 100).any()
        return self.place, float(found), found, self.steps == 200, {}


def rows():
    env = VecSubgoalReward(make_vec_env(Plain, 64, seed=0), encoder="exact", max_states=CAP)
    model, callback = PPO("MlpPolicy", env, n_steps=64, batch_size=1024, n_epochs=2, seed=0), SubgoalCallback()
    for _ in range(LEGS):
        model.learn(STEPS // LEGS, callback, reset_num_timesteps=False)
        counts = model.num_timesteps, len(env.memory), len(env.memory.edges), callback.guide.updates
        yield [f"{count:,}" for count in (*counts, psutil.Process().memory_info().rss >> 20)]


if __name__ == "__main__":
    torch.set_num_threads(1)
    print_table(["Steps", "States", "Transitions", "Guided updates", "Resident MB"], rows())
