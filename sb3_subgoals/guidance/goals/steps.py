"""The steps of a goal-conditioned task."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from sb3_subgoals.guidance.demonstrations import Columns
from sb3_subgoals.guidance.transitions import Transitions
from sb3_subgoals.shaping.running_cost import effort

ACHIEVED, DESIRED = "achieved_goal", "desired_goal"
MAX_ROWS = 2**18
# Observations closer than this are the same state. It absorbs the rounding of VecNormalize's terminal observations.
RESOLUTION = 2.0**-10


def has_goals(space: spaces.Space) -> bool:
    """Whether observations hold an achieved and a desired goal of one shape, which are not pictures."""
    if not isinstance(space, spaces.Dict) or not {ACHIEVED, DESIRED} <= set(space.spaces):
        return False
    shape = space[ACHIEVED].shape
    return shape is not None and shape == space[DESIRED].shape and len(shape) < 3


def cell_keys(points: np.ndarray, width: float) -> np.ndarray:
    """An int64 for each row, equal for rows in one cell of a grid. Whole multiples of ``width`` are at cells' centres.

    >>> keys = cell_keys(np.array([[0.9, 0.0], [1.1, 0.2], [0.0, 1.0]]), 1.0)
    >>> bool(keys[0] == keys[1] != keys[2])
    True
    """
    multipliers = np.random.default_rng(0).integers(2**62, size=points.shape[1]) * 2 + 1
    return np.floor(points / width + 0.5).astype(np.int64) @ multipliers


def flat(values: np.ndarray) -> np.ndarray:
    """A batch as a matrix of floats."""
    return np.asarray(values, float).reshape(len(values), -1)


class GoalSteps:
    """The latest steps, oldest first. When it is full, the oldest quarter goes.

    ``observations`` holds those before each step. ``table`` holds the rest: the ``action`` and its ``effort``, the
    ``reward`` and ``terminated``; the goal achieved on ``arrival``, and its ``distance`` from the desired one; the keys
    of the whole state, less the desired goal, at its ``source`` and ``target``; and the ``gap`` in rows to the
    episode's next step, or 0.
    """

    def __init__(self, observation_space: spaces.Dict, action_space: spaces.Space, max_bytes: int) -> None:
        parts: dict[str, Any] = observation_space.spaces
        self.state_names = [name for name, part in parts.items() if name != DESIRED and len(part.shape) < 3]
        self._continuous = isinstance(action_space, spaces.Box)
        observation = np.dtype([(name, part.dtype, part.shape) for name, part in parts.items()])
        rest = np.dtype(
            [
                ("action", action_space.dtype, action_space.shape),
                ("arrival", parts[ACHIEVED].dtype, parts[ACHIEVED].shape),
                ("reward", "f8"),
                ("effort", "f8"),
                ("distance", "f8"),
                ("terminated", "?"),
                ("source", "i8"),
                ("target", "i8"),
                ("gap", "i4"),
            ]
        )
        self.capacity = min(max_bytes // (observation.itemsize + rest.itemsize), MAX_ROWS)
        self._observations, self._table = np.zeros(self.capacity, observation), np.zeros(self.capacity, rest)
        self._size = 0

    def __len__(self) -> int:
        return self._size

    @property
    def nbytes(self) -> int:
        return self._observations.nbytes + self._table.nbytes

    @property
    def observations(self) -> np.ndarray:
        return self._observations[: self._size]

    @property
    def table(self) -> np.ndarray:
        return self._table[: self._size]

    def add(self, steps: Transitions, stride: int) -> np.ndarray:
        """Store them, and return their rows of ``table``.

        :param stride: The rows from one step of an episode to its next.
        """
        observations = np.zeros(len(steps.done), self._observations.dtype)
        table = np.zeros(len(steps.done), self._table.dtype)
        for name in observations.dtype.names or ():
            observations[name] = np.reshape(steps.before[name], observations[name].shape)
        for name, values in ("action", steps.actions), ("arrival", steps.after[ACHIEVED]):
            table[name] = np.reshape(values, table[name].shape)
        table["reward"], table["terminated"], table["gap"] = steps.rewards, steps.terminated, stride * ~steps.done
        table["source"], table["target"] = (cell_keys(self.states(o), RESOLUTION) for o in (steps.before, steps.after))
        table["effort"] = effort(steps.actions) if self._continuous else 0
        table["distance"] = np.linalg.norm(flat(table["arrival"]) - flat(observations[DESIRED]), axis=1)
        self._append(observations, table)
        return table

    def states(self, observations: Any) -> np.ndarray:
        """All of each observation but its desired goal and its pictures, as a matrix."""
        return np.hstack([flat(observations[name]) for name in self.state_names])

    def later(self, rows: np.ndarray, steps: int) -> np.ndarray:
        """The row so many steps on in the episode of each of ``rows``; -1 if that is not stored."""
        table = self.table
        for _ in range(steps):
            following = rows + table["gap"][rows]
            goes_on = (rows >= 0) & (rows < following) & (following < len(table))
            # The keys differ where the env was reset or stepped by someone else.
            goes_on &= table["source"][np.where(goes_on, following, 0)] == table["target"][rows]
            rows = np.where(goes_on, following, -1)
        return rows

    def to_arrays(self) -> Columns:
        return {"observations": self.observations, "table": self.table}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Take back what ``to_arrays`` gave, unless it was for other inputs than this learner's."""
        observations, table = arrays["observations"], arrays["table"]
        if observations.dtype == self._observations.dtype and table.dtype == self._table.dtype:
            if observations.shape != table.shape or not np.isfinite(flat(table["arrival"])).all():
                raise ValueError("goal steps must be whole and finite")
            self._append(observations, table)

    def _append(self, observations: np.ndarray, table: np.ndarray) -> None:
        added = min(len(table), self.capacity)
        kept = self._size if self._size + added <= self.capacity else max(self.capacity * 3 // 4 - added, 0)
        for store, rows in (self._observations, observations), (self._table, table):
            if kept < self._size:
                store[:kept] = store[self._size - kept : self._size]
            store[kept : kept + added] = rows[len(rows) - added :]
        self._size = kept + added
