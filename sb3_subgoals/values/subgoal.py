"""Subgoal values U(g, s) (section 3.3), as a table, and the backup of a reward along a trajectory (section 3.4.1)."""

from functools import lru_cache
from itertools import accumulate

import numpy as np
from numpy.typing import ArrayLike

from sb3_subgoals.graph.hierarchy import Hierarchy

GAMMA, PSEUDO_REWARD, STEP_COST = 0.95, 1.0, 0.001


def subgoal_value(
    steps: ArrayLike, *, gamma: float = GAMMA, pseudo_reward: float = PSEUDO_REWARD, step_cost: float = STEP_COST
) -> np.ndarray:
    """U(g, s) at ``steps`` from g: where the paper's update settles, with U(g, g) = pr and r_sub = -epsilon elsewhere.

    >>> subgoal_value([0, 1, 2], gamma=0.5, step_cost=0.25).tolist()
    [1.0, 0.25, -0.125]
    """
    discount = gamma ** np.asarray(steps, float)
    return pseudo_reward * discount - step_cost * (1 - discount) / (1 - gamma)


def trajectory_values(rewards: np.ndarray, gamma: float) -> np.ndarray:
    """What each step of a trajectory is worth, gamma^k r summed over its later rewards, for all steps at once.

    >>> trajectory_values(np.array([0.0, 0.0, 8.0]), 0.5).tolist()
    [2.0, 4.0, 8.0]
    """
    returns = accumulate(rewards[::-1].tolist(), lambda later, reward: reward + gamma * later)
    return np.array(list(returns))[::-1]


class SubgoalValues:
    """U(g, s) for any goal state, at every level of a hierarchy. Goals and states are indices into ``memory.keys``."""

    def __init__(self, hierarchy: Hierarchy, *, gamma: float = GAMMA) -> None:
        self.hierarchy, self.gamma = hierarchy, gamma
        self._distances = lru_cache(maxsize=64)(hierarchy.distances_to)

    def __call__(self, goal: int, level: int = 0) -> np.ndarray:
        """U(goal, .) for ``hierarchy.subgoals(level)``, which at level 0 is every state."""
        return subgoal_value(self._distances(goal, level)[self.hierarchy.subgoals(level)], gamma=self.gamma)
