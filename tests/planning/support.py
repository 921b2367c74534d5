"""Small envs with each kind of discrete action, and simulators made from two functions."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Discrete, MultiBinary, MultiDiscrete

from sb3_subgoals.planning.simulators.models import ModelSimulator, forward_model

LOCKS = [
    (Discrete(4, start=-1), [2, -1, 1]),
    (MultiDiscrete([2, 3], start=[0, 4]), [[1, 6], [0, 4], [1, 5]]),
    (MultiBinary(2), [[1, 1], [0, 1], [1, 0]]),
]


class Lock(gym.Env):
    """Pays 1 for the actions of ``code`` in a row, within 12 steps. Any other action starts it again."""

    def __init__(self, space, code):
        self.action_space, self.observation_space, self.code = space, Discrete(len(code) + 1), code

    def reset(self, *, seed=None, options=None):
        self.place = self.time = 0
        return self.place, {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.place = self.place + 1 if np.array_equal(action, self.code[self.place]) else 0
        self.time += 1
        opened = self.place == len(self.code)
        return self.place, float(opened), opened, self.time == 12, {}


class MaskedLock(Lock):
    """Forbids one wrong value of an action's last entry, and raises if it is sent that."""

    def _forbidden(self):
        space = self.action_space
        sizes = np.ravel(space.n if isinstance(space, Discrete) else getattr(space, "nvec", [2, 2]))
        start = np.ravel(getattr(space, "start", 0))[-1]
        return sizes, start, (np.ravel(self.code[self.place])[-1] - start + 1) % sizes[-1]

    def action_masks(self):
        sizes, _, value = self._forbidden()
        return np.arange(sizes.sum()) != sizes[:-1].sum() + value

    def step(self, action):
        _, start, value = self._forbidden()
        assert np.ravel(action)[-1] != start + value, "a forbidden action"
        return super().step(action)


def simulator_of(step, behaviour, state_size, n_actions):
    """It starts from zeros. ``step(state, action)`` changes the state, and returns the reward and whether it ends."""

    @forward_model(compiled=False)
    class Model:
        def step(self, state, action, rng):
            return *step(state, action), False

        def behaviour(self, state):
            return behaviour(state)

    slots = np.tile([*np.zeros(state_size), 1e6], (512, 1))  # the last column is the steps left
    return ModelSimulator(Model(), n_actions, np.zeros(state_size), slots, np.zeros(2, np.int64))
