"""Finer keys for control. An encoder's cells suit counting visits; a policy must also know which way things move."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from sb3_subgoals.encoders.base import Encoder, Infos

MAX_COLUMNS = 8  # each one that is split may double the states
SAMPLE_ROWS, MIN_SAMPLE_STEPS = 2048, 64  # with many envs, each must still have had time to swing
LEAST_SMOOTHNESS = 0.5  # the correlation of a column with its last value, which noise lacks
LEAST_GAIN = 1.5  # in the number of states, to be worth starting the map again


def has_few_reals(space: spaces.Space) -> bool:
    return isinstance(space, spaces.Box) and space.dtype.kind == "f" and 0 < space.low.size <= MAX_COLUMNS


class BisectingEncoder(Encoder):
    """Adds to another encoder's key the side of its median that each oscillating column is on, if that tells much more.

    A cell that straddles the middle of a speed, for one, hides the direction of a swing.
    """

    def __init__(self, inner: Encoder) -> None:
        super().__init__(inner.space)
        self.inner = inner
        self._medians: np.ndarray | None = None  # NaN for a column that is not split; None until decided
        self._sample: list[np.ndarray] = []
        self._firsts: list[np.ndarray] = []

    def encode(self, observations: Any, infos: Infos = ()) -> np.ndarray:
        keys = self.inner.encode(observations, infos)
        return keys if self._medians is None else _with_sides(keys, observations, self._medians)

    def adapt(self, observations: Any, actions: Any = 0, firsts: Any = False, rewards: Any = 0.0) -> bool:
        changed = self.inner.adapt(observations, actions, firsts, rewards)
        if self._medians is not None:
            return changed
        if self._sample and len(self._sample[0]) != len(observations):
            self._sample, self._firsts = [], []
        self._sample.append(np.array(observations))
        self._firsts.append(np.broadcast_to(firsts, len(observations)))
        if len(self._sample) < max(SAMPLE_ROWS // len(observations), MIN_SAMPLE_STEPS):
            return changed
        sample, self._sample = np.stack(self._sample), []
        medians = oscillation_medians(sample.reshape(*sample.shape[:2], -1), np.stack(self._firsts))
        rows = np.concatenate(sample)
        keys = self.inner.encode(rows)
        splits = len(np.unique(_with_sides(keys, rows, medians))) >= LEAST_GAIN * len(np.unique(keys))
        self._medians = medians if splits else np.full_like(medians, np.nan)
        return changed or splits

    def describe(self) -> list[str]:
        return self.inner.describe()

    def to_arrays(self) -> dict[str, np.ndarray]:
        return self.inner.to_arrays() | {"medians": np.zeros(0) if self._medians is None else self._medians}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.inner.restore(arrays)
        assert self.space.shape is not None
        size = int(np.prod(self.space.shape))
        medians = arrays.get("medians", np.full(size, np.nan))  # an older file's keys must stay as they are
        self._medians = medians.astype(float).reshape(size) if medians.size else None


def oscillation_medians(values: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    """The median of each continuous column that moves smoothly up and down, and NaN for the others.

    :param values: (steps, envs, columns)
    :param firsts: (steps, envs): which rows begin an episode
    """
    rows, changes = np.concatenate(values).astype(float), np.diff(values.astype(float), axis=0)[~firsts[1:]]
    continuous = np.array([len(np.unique(column)) > len(rows) / 4 for column in rows.T])
    smooth = (changes**2).sum(axis=0) < 2 * (1 - LEAST_SMOOTHNESS) * rows.var(axis=0) * len(changes)
    turns = (changes > 0).any(axis=0) & (changes < 0).any(axis=0)
    return np.where(continuous & smooth & turns, np.median(rows, axis=0), np.nan)


def _with_sides(keys: np.ndarray, observations: Any, medians: np.ndarray) -> np.ndarray:
    """The keys are hashes, so flipping their low bits keeps them apart."""
    return keys ^ (np.reshape(observations, (len(keys), -1)) > medians) @ (1 << np.arange(len(medians)))
