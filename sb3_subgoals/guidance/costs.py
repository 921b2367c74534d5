"""Telling a sparse task with running costs from one whose every reward says something."""

from typing import NamedTuple

import numpy as np


class UsualReward(NamedTuple):
    """What a step ordinarily pays: ``base + slope * effort``, where effort is a continuous action's squared length."""

    base: float = 0.0
    slope: float = 0.0
    tolerance: float = 0.0

    def surprise(self, rewards: np.ndarray, efforts: np.ndarray) -> np.ndarray:
        return rewards - self.base - self.slope * efforts

    def is_setback(self, surprises: np.ndarray) -> np.ndarray:
        """Which steps cost more than twice the usual."""
        return surprises < -abs(self.base) - self.tolerance


def fit_usual_reward(rewards: np.ndarray, efforts: np.ndarray) -> UsualReward:
    """A line through the medians, which rare rewards do not move."""
    rise, run = np.diff(rewards), np.diff(efforts)
    slope = float(np.median(rise[run != 0] / run[run != 0])) if run.any() else 0.0
    return UsualReward(float(np.median(rewards - slope * efforts)), slope, 1e-3 * float(np.abs(rewards).mean()))


def is_dense(rewards: np.ndarray, surprises: np.ndarray, tolerance: float) -> bool:
    """Whether many steps pay, or what they cost takes many values that effort does not explain."""
    values = np.unique(np.round(surprises / (tolerance or 1.0)))
    return bool((rewards > 0).mean() > 0.2 or len(values) > 8 + 0.02 * len(rewards))
