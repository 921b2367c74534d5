"""A bounded store of lessons."""

import numpy as np

Columns = dict[str, np.ndarray]


class Book:
    """The steps of the last ``max_lessons`` lessons, or as many as fit in ``capacity`` rows, each with a weight."""

    def __init__(self, capacity: int, max_lessons: int) -> None:
        self.columns: Columns = {}
        self.lessons = 0
        self._capacity, self._max_lessons, self._written = capacity, max_lessons, 0
        self._weights, self._lesson = np.zeros(capacity), np.zeros(capacity, np.int64)

    def add(self, steps: Columns, weights: np.ndarray) -> None:
        """Add one lesson, keeping its last steps if it is too long."""
        kept = slice(-self._capacity, None)
        rows = (self._written + np.arange(len(weights[kept]))) % self._capacity
        for name, values in steps.items():
            if name not in self.columns:
                self.columns[name] = np.zeros((self._capacity, *values.shape[1:]), values.dtype)
            self.columns[name][rows] = values[kept]
        self._weights[rows], self._lesson[rows] = weights[kept], self.lessons
        self._written += len(rows)
        self.lessons += 1

    def clear(self) -> None:
        self.lessons = self._written = 0

    @property
    def weights(self) -> np.ndarray:
        """One for each row in use; 0 for a lesson that is too old."""
        used = slice(min(self._written, self._capacity))
        return self._weights[used] * (self._lesson[used] >= self.lessons - self._max_lessons)

    def draw(self, rng: np.random.Generator, batches: int, runs: int, run_length: int) -> np.ndarray:
        """Rows drawn by weight, with shape (batches, runs * run_length). Each ends a run of consecutive rows."""
        weights = self.weights
        ends = rng.choice(len(weights), (batches, runs, 1), p=weights / weights.sum())
        return ((ends + np.arange(1 - run_length, 1)) % len(weights)).reshape(batches, runs * run_length)

    def to_arrays(self) -> Columns:
        """The rows in use, oldest first."""
        rows = np.arange(max(self._written - self._capacity, 0), self._written) % self._capacity
        arrays = {name: column[rows] for name, column in self.columns.items()}
        return arrays | {"weight": self._weights[rows], "lesson": self._lesson[rows]}

    def restore(self, arrays: Columns) -> None:
        """Fill an empty book with what ``to_arrays`` gave."""
        if not (arrays["weight"] > 0).all():
            raise ValueError("a lesson's weights must be above 0")
        for lesson in np.unique(arrays["lesson"]):
            steps = {name: values[arrays["lesson"] == lesson] for name, values in arrays.items() if name != "lesson"}
            weights, self.lessons = steps.pop("weight"), int(lesson)
            self.add(steps, weights)
