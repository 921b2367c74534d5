"""Batches of steps with whole observations."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np


def each_part(function: Callable[..., Any], *batches: Any) -> Any:
    """``function`` of batches, or of each of their parts if they are a Dict space's.

    >>> each_part(max, {"x": 1, "y": 5}, {"x": 2, "y": 3})
    {'x': 2, 'y': 5}
    """
    if isinstance(batches[0], dict):
        return {name: each_part(function, *(batch[name] for batch in batches)) for name in batches[0]}
    return function(*batches)


class Transitions(NamedTuple):
    """Steps with the task's own rewards, and with observations that are not normalised."""

    before: Any
    actions: np.ndarray
    rewards: np.ndarray
    after: Any
    terminated: np.ndarray
    done: np.ndarray

    @staticmethod
    def joined(batches: Sequence[Transitions]) -> Transitions:
        fields = zip(*batches, strict=True)
        return Transitions(*(each_part(lambda *parts: np.concatenate(parts), *field) for field in fields))

    def rows(self, rows: np.ndarray) -> Transitions:
        return Transitions(*(each_part(lambda part: part[rows], field) for field in self))


def transition_keys(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """A number for each step, equal where the same two states' keys recur."""
    return sources * np.int64(0x2545F4914F6CDD1D) + targets
