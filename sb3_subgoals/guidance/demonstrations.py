"""Observations with the actions to take in them: a bounded store, and the form in which they are offered."""

from typing import NamedTuple

import numpy as np

Columns = dict[str, np.ndarray]

# A row's weight within its demonstration, and that demonstration's value and number.
NOTES = ("weight", "value", "number")
# Layouts differ in what they allow. So a demonstration is dropped only below this share of the policy's mean return.
LAYOUT_SLACK = 0.3


class Source(NamedTuple):
    """``rows`` of ``columns`` to imitate, with the action and the weight of each.

    :param strength: From 0 to 1, the share of guidance's full pace that the evidence for them earns.
    :param smoothing: This and ``focus`` are as in ``focal_cross_entropy``.
    :param exact: From 0 to 1, how far each observation has one right answer, which can then be taught by a wide margin.
    """

    strength: float
    columns: Columns
    rows: np.ndarray
    actions: np.ndarray
    weights: np.ndarray
    smoothing: float
    focus: float
    exact: float

    def draw(self, rng: np.random.Generator, batches: int, runs: int, run_length: int) -> np.ndarray:
        """Places in ``rows``, of shape (batches, runs * run_length). Each one drawn ends a run of consecutive ones."""
        ends = rng.choice(len(self.weights), (batches, runs, 1), p=self.weights / self.weights.sum())
        return ((ends + np.arange(1 - run_length, 1)) % len(self.weights)).reshape(batches, runs * run_length)


class DemonstrationBuffer:
    """The steps of the last ``max_count`` demonstrations, or as many as fit in ``capacity`` rows."""

    def __init__(self, capacity: int, max_count: int) -> None:
        self.columns: Columns = {}
        self.count = 0
        self._capacity, self._max_count, self._written = capacity, max_count, 0
        self._notes = {name: np.zeros(capacity) for name in NOTES}

    def add(self, steps: Columns, notes: Columns) -> None:
        """Add rows with their ``NOTES``, keeping the last if they are too many. Their numbers must not fall."""
        if not len(notes["number"]):
            return
        ranks = np.unique(notes["number"], return_inverse=True)[1]
        rows = (self._written + np.arange(min(len(ranks), self._capacity))) % self._capacity
        for name, column in steps.items():
            if name not in self.columns:
                self.columns[name] = np.zeros((self._capacity, *column.shape[1:]), column.dtype)
            self.columns[name][rows] = column[-self._capacity :]
        for name, column in (notes | {"number": self.count + ranks}).items():
            self._notes[name][rows] = column[-self._capacity :]
        self._written += len(rows)
        self.count += int(ranks[-1]) + 1

    def add_one(self, steps: Columns, value: float) -> None:
        """Add rows of equal weight as one demonstration."""
        ones = np.ones(len(steps["action"]))
        self.add(steps, {"weight": ones, "value": value * ones, "number": ones})

    def weights(self, baseline: float) -> tuple[np.ndarray, float]:
        """The weight of each row in use, and the demonstrations' summed lead over a return of ``baseline``."""
        weight, value, number = (self._notes[name][: self._written] for name in NOTES)
        recent, firsts = number >= self.count - self._max_count, np.unique(number, return_index=True)[1]
        worth = value * (value > LAYOUT_SLACK * baseline)
        return weight * worth * recent, float(np.maximum(value[firsts] - baseline, 0) @ recent[firsts])

    def to_arrays(self) -> Columns:
        """The rows in use, oldest first."""
        rows = np.arange(max(self._written - self._capacity, 0), self._written) % self._capacity
        return {name: column[rows] for name, column in (self.columns | self._notes).items()}

    def restore(self, arrays: Columns) -> None:
        """Fill an empty buffer with what ``to_arrays`` gave."""
        steps = dict(arrays)
        notes = {name: steps.pop(name) for name in NOTES}
        if len({len(column) for column in arrays.values()}) != 1 or (np.diff(notes["number"]) < 0).any():
            raise ValueError("demonstrations must be whole and in order")
        if not all((notes[name] > 0).all() for name in ("weight", "value")):
            raise ValueError("a demonstration's weights must be above 0")
        self.count = max(int(notes["number"][0]), 0)
        self.add(steps, notes)
