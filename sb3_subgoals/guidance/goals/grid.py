"""Which steps were in the same place: cells of the achieved goal, at a scale that the steps themselves give."""

from typing import NamedTuple

import numpy as np

from sb3_subgoals.guidance.goals.steps import ACHIEVED, RESOLUTION, GoalSteps, cell_keys, flat
from sb3_subgoals.guidance.transitions import transition_keys

# Cells are as fine as they can be while the median one has been entered this often, so that episodes join up.
ENTRIES = 3
# Small cells give near subgoals and jagged routes, so their entries must also add up to this many brisk steps.
ENTRY_STEPS = 32
# But there are at least this many across the widest axis.
LEAST_CELLS = 16
# States recur if the two halves of the steps have this share of them in common. Fewer steps than this, as
# recordings may have, are too few to show it, or to fit an inverse model.
RECURRING_SHARE, FEW_STEPS = 0.25, 256
# The quantile of the steps' lengths that is a brisk step.
BRISK = 0.75
# A move shorter than this share of the longest is the jitter of a thing at rest.
JITTER = 1e-3
# No action's effect can be made out after more steps than this.
MAX_HORIZON = 32
# Until a place has had about this many crossings' worth of steps, they do not show what is in the way there.
FRESH_CROSSINGS = 6
# A part of the state that changes in less than this share of the moves is a setting, such as a key held or a layout.
SETTING_CHANGES = 0.05
# Goals with more axes than this are no places that walls could divide.
SPATIAL_AXES = 3


class Grid(NamedTuple):
    """The scale of the achieved goal's motion."""

    step: float  # the length of a brisk step
    width: float  # of a cell

    @property
    def horizon(self) -> int:
        """The steps that it takes to cross a cell."""
        return min(max(round(self.width / self.step), 1), MAX_HORIZON)


def fit_grid(starts: np.ndarray, ends: np.ndarray) -> Grid:
    """The finest cells that recur in the moves from ``starts`` to ``ends``. None is finer than a step on one axis."""
    lengths = np.linalg.norm(ends - starts, axis=1)
    if not lengths.any():
        return Grid(1.0, 1.0)
    step, width = (
        float(np.quantile(sizes[lengths > JITTER * lengths.max()], BRISK))
        for sizes in (lengths, np.abs(ends - starts).max(axis=1))
    )
    widest = np.ptp(ends, axis=0).max() / LEAST_CELLS
    while width * np.sqrt(2) <= widest:
        sources, targets = cell_keys(starts, width), cell_keys(ends, width)
        entries = np.unique(targets[sources != targets], return_counts=True)[1]
        if not len(entries) or np.median(entries) >= max(ENTRIES, ENTRY_STEPS * step / width):
            break
        width *= np.sqrt(2)
    return Grid(step, float(width))


def states_recur(table: np.ndarray) -> bool:
    """Whether the later half of the steps come back to many of the whole states of the earlier half."""
    if len(table) < FEW_STEPS:
        return True
    earlier, later = (np.unique(half) for half in np.array_split(table["target"], 2))
    return len(np.intersect1d(earlier, later, assume_unique=True)) > RECURRING_SHARE * max(len(earlier), len(later))


def place_keys(steps: GoalSteps, grid: Grid) -> np.ndarray:
    """Keys of shape (2, steps), for where each began and ended: the cell, the side of any wall, and the setting."""
    points = np.stack([flat(steps.observations[ACHIEVED]), flat(steps.table["arrival"])])
    keys = transition_keys(np.stack([cell_keys(ends, grid.width) for ends in points]), setting_keys(steps, points))
    if points.shape[2] > SPATIAL_AXES:
        return keys
    _, cells, counts = np.unique(keys.ravel(), return_inverse=True, return_counts=True)
    searched = counts[cells] > 2 * FRESH_CROSSINGS * grid.horizon
    for axis in np.moveaxis(points / grid.width + 0.5, 2, 0):
        # Each step's span, as far as it lies in the cell of either of its ends.
        lows, highs = (np.clip(edge - np.floor(axis), 0, 1).ravel() for edge in (axis.min(axis=0), axis.max(axis=0)))
        sides = np.zeros(len(cells), np.int64)
        sides[searched] = joined_spans(cells[searched], lows[searched], highs[searched])
        keys = transition_keys(keys, sides.reshape(2, -1))
    return keys


def joined_spans(cells: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> np.ndarray:
    """Number spans from 0 to 1 so that those of a cell which overlap, even through others, have one number.

    A wall that is thinner than a cell shows as a line that no step crosses.

    >>> joined_spans(np.array([0, 0, 0, 1]), np.array([0.0, 0.6, 0.2, 0.0]), np.array([0.3, 0.9, 0.5, 1.0])).tolist()
    [1, 2, 1, 3]
    """
    order = np.argsort(lows := lows + 2 * cells)
    covered = np.maximum.accumulate((highs + 2 * cells)[order])
    numbers = np.empty(len(cells), np.int64)
    numbers[order] = np.cumsum(lows[order] > np.r_[-1, covered[:-1]])
    return numbers


def setting_keys(steps: GoalSteps, points: np.ndarray) -> np.ndarray:
    """Keys of shape (2, steps) for the parts of the state that seldom change, and may decide which ways are open."""
    states, rows = steps.states(steps.observations), np.arange(len(steps))
    following = steps.later(rows, 1)
    moves = np.flatnonzero((following >= 0) & (points[0] != points[1]).any(axis=1))
    changes = (states[moves] != states[following[moves]]).sum(axis=0)
    # A value that is new in every episode would keep episodes from ever joining up.
    most_values = max(int((following < 0).sum()) // 2, 2)
    steady = np.flatnonzero(changes < SETTING_CHANGES * len(moves)).tolist()
    keys = cell_keys(states[:, [axis for axis in steady if len(np.unique(states[:, axis])) <= most_values]], RESOLUTION)
    return np.stack([keys, keys[np.where(following >= 0, following, rows)]])
