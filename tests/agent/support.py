"""Small envs for the agent's tests."""

import gymnasium as gym
import numpy as np

from sb3_subgoals import NeighbourMemory
from sb3_subgoals.envs.four_rooms import FourRoomsEnv
from sb3_subgoals.envs.layouts import FOUR_ROOMS as LAYOUT
from tests.support import FOUR_ROOMS

NO_GOAL = LAYOUT.replace("G", ".")


def rooms(layout=LAYOUT, **arguments):
    return gym.make(FOUR_ROOMS, layout=layout, **arguments)


def mapped(layout=LAYOUT):
    """A memory of every move in a layout, and its env."""
    env, memory = FourRoomsEnv(layout=layout), NeighbourMemory()
    free = np.flatnonzero(env.cells != "#")
    memory.add(free.repeat(4), np.tile(np.arange(4), len(free)), env.successors[free].ravel())
    return memory, env


class Coins(gym.Env):
    """A line of 13 cells, entered in the middle. Each end holds one coin. It shows ``cell // coarseness``."""

    def __init__(self, coarseness=1, cost=0.0):
        self.observation_space, self.action_space = gym.spaces.Discrete(13), gym.spaces.Discrete(2)
        self.coarseness, self.cost = coarseness, cost

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell, self.coins, self.time = 6, {0, 12}, 0
        return self.cell // self.coarseness, {}

    def step(self, action):
        self.cell, self.time = min(max(self.cell + 2 * int(action) - 1, 0), 12), self.time + 1
        reward = (self.cell in self.coins) - self.cost
        self.coins.discard(self.cell)
        return self.cell // self.coarseness, reward, not self.coins, self.time == 40, {}
