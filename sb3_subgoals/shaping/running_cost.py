"""Telling a sparse task with running costs from one whose every reward says something."""

from typing import NamedTuple

import numpy as np

# A task is dense if more than this share of its distinct transitions pay.
DENSE_SHARE = 0.2
# They are counted as at least this many, so that a policy that has settled on a few proves nothing.
FEW_TRANSITIONS = 25
# Or if its costs take more values than a few kinds of terrain would: this many, plus this share of the steps.
COST_KINDS, COST_KINDS_PER_STEP = 8, 0.02


class RunningCost(NamedTuple):
    """What a step ordinarily costs: ``per_step + per_effort * effort``, with a continuous action's squared length."""

    per_step: float = 0.0
    per_effort: float = 0.0


def effort(actions: np.ndarray) -> np.ndarray:
    """The squared length of each of a batch of continuous actions."""
    return np.square(actions, dtype=float).reshape(len(actions), -1).sum(axis=1)


def loss_threshold(step_cost: float) -> float:
    """A reward below this is a loss, and not just what a step usually costs."""
    return -2 * step_cost


def fit_running_cost(rewards: np.ndarray, efforts: np.ndarray) -> RunningCost:
    """A line through the medians, which rare rewards do not move."""
    rise, run = np.diff(rewards), np.diff(efforts)
    per_effort = max(-float(np.median(rise[run != 0] / run[run != 0])), 0.0) if run.any() else 0.0
    per_step = -float(np.median(rewards + per_effort * efforts))
    return RunningCost(per_step if per_step > _tolerance(rewards) else 0.0, per_effort)


def is_dense(rewards: np.ndarray, efforts: np.ndarray, transitions: np.ndarray, cost: RunningCost) -> bool:
    """Whether many transitions pay, or what they cost takes many values that effort does not explain.

    :param transitions: A number for each step, equal where the same transition recurs. A policy that sits on one small
        reward does not make its task dense.
    """
    paying = len(np.unique(transitions[rewards > 0])) / max(
        len(np.unique(transitions)), min(len(rewards), FEW_TRANSITIONS)
    )
    kinds = len(np.unique(np.round((rewards + cost.per_effort * efforts) / (_tolerance(rewards) or 1.0))))
    return paying > DENSE_SHARE or kinds > COST_KINDS + COST_KINDS_PER_STEP * len(rewards)


def _tolerance(rewards: np.ndarray) -> float:
    """Differences below this are rounding."""
    return 1e-3 * float(np.abs(rewards).mean())
