"""Exploration values E, whose reward is the change in heterogeneity (section 4)."""

import numpy as np

from sb3_subgoals.graph.memory import NeighbourMemory, grown
from sb3_subgoals.graph.scores import Heterogeneity
from sb3_subgoals.values.inverse import edges_out


def exploration_update(value: float, change: float, successors: np.ndarray, alpha: float, gamma: float) -> float:
    """E(s) <- (1 - alpha_e) E(s) + alpha_e (dh(s) + gamma_e mean E(N_1(s))).

    >>> exploration_update(4.0, 1.0, np.array([0.0, 4.0]), alpha=0.5, gamma=0.5)
    3.0
    """
    return (1 - alpha) * value + alpha * (change + gamma * (float(successors.mean()) if len(successors) else 0.0))


class ExplorationValues:
    """E by state index. dh is the size of the change in h_1, and each change is paid once.

    :param period: The steps between two computations of h_1.
    """

    def __init__(self, memory: NeighbourMemory, *, alpha: float = 0.5, gamma: float = 0.9, period: int = 100) -> None:
        self.memory, self.alpha, self.gamma, self.period = memory, alpha, gamma, period
        self.values, self._changes = np.zeros(0), np.zeros(0)
        self._h_1 = Heterogeneity(memory, n=1)
        self._steps = 0

    def step(self, state: int, rng: np.random.Generator) -> int:
        """Update E at the agent's state. Returns the other successor with the highest E, or -1 if none is known."""
        size = len(self.memory)
        self.values, self._changes = grown(self.values, size, 2**31), grown(self._changes, size, 2**31)
        self._steps += 1
        if self._steps % self.period == 0:
            states, changes = self._h_1.update()
            self._changes[states] += np.abs(changes)
        if state < 0:
            return -1
        values, successors = self.values, np.unique(edges_out(self.memory, state)["target"])
        change, self._changes[state] = self._changes[state], 0
        values[state] = exploration_update(values[state], change, values[successors], self.alpha, self.gamma)
        others = rng.permutation(successors[successors != state])
        return int(others[np.argmax(values[others] + self.alpha * self._changes[others])]) if len(others) else -1
