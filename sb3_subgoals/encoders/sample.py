"""A stretch of a run's observations, from which an encoder works out what the state is."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

SAMPLE_STEPS, SAMPLE_BYTES = 2048, 64 << 20
# With many envs, a sample must still be long enough in time to show motion.
SAMPLE_TIME, LEAST_TIME = 64, 8
NO_ACTION = -1
EVENT = np.dtype([("action", "i8"), ("reward", "f8"), ("first", "?")])


class Steps(NamedTuple):
    """Observations env by env, oldest first. Each has the action and the reward that led to it.

    One that is the ``first`` of an episode has those that ended the episode before, or ``NO_ACTION``.
    """

    parts: list[np.ndarray]  # each (rows, columns)
    actions: np.ndarray
    rewards: np.ndarray
    firsts: np.ndarray

    @property
    def moves(self) -> np.ndarray:
        """The rows whose next row is in the same episode."""
        return np.flatnonzero(~self.firsts[1:])

    @property
    def double_moves(self) -> np.ndarray:
        """The rows whose last and next rows are both in the same episode."""
        return np.flatnonzero(~self.firsts[1:] & ~self.firsts[:-1])


class Sample:
    """Collects the batches of consecutive steps."""

    def __init__(self) -> None:
        self._batches: list[list[np.ndarray]] = []

    def add(self, parts: list[np.ndarray], actions: Any, rewards: Any, firsts: Any) -> None:
        events = np.empty(len(parts[0]), EVENT)
        events["action"], events["reward"], events["first"] = actions, rewards, firsts
        if self._batches and len(self._batches[0][0]) != len(events):
            self._batches.clear()  # resumed with another number of envs
        self._batches.append([events, *(part.copy() for part in parts)])

    @property
    def is_complete(self) -> bool:
        time, batch = len(self._batches), self._batches[-1]
        if time * len(batch[0]) >= SAMPLE_STEPS and time >= SAMPLE_TIME:
            return True
        return time >= LEAST_TIME and time * sum(part.nbytes for part in batch) >= SAMPLE_BYTES

    def take(self) -> Steps:
        """Empty the sample."""
        events, *parts = (np.stack(part, axis=1) for part in zip(*self._batches, strict=True))
        self._batches = []
        events["action"][:, 0], events["first"][:, 0] = NO_ACTION, True
        columns = (events[name].ravel() for name in ("action", "reward", "first"))
        return Steps([part.reshape(events.size, -1) for part in parts], *columns)

    def to_arrays(self) -> dict[str, np.ndarray]:
        if not self._batches:
            return {}
        events, *parts = (np.stack(part) for part in zip(*self._batches, strict=True))
        arrays = {f"sample {name}": events[name] for name in ("action", "reward", "first")}
        return arrays | {f"sample{index}": part for index, part in enumerate(parts)}

    def restore(self, arrays: Mapping[str, np.ndarray], widths: Sequence[int]) -> None:
        """Take back what ``to_arrays`` gave, for parts with so many columns."""
        self._batches = []
        if "sample0" not in arrays:
            return
        parts = [arrays[f"sample{index}"] for index in range(len(widths))]
        if any(part.shape != (*parts[0].shape[:2], width) for part, width in zip(parts, widths, strict=True)):
            raise ValueError("the encoder's sample does not fit the observation space")
        events = np.zeros(parts[0].shape[:2], EVENT)
        for name in "action", "reward", "first":
            events[name] = arrays.get(f"sample {name}", 0)  # files from 0.2.0 have the observations alone
        self._batches = [list(batch) for batch in zip(events, *parts, strict=True)]
