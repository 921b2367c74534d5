"""The built-in encoder: features on a grid whose resolution corrects itself once, early in a run."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from sb3_subgoals.encoders.base import Encoder, Infos
from sb3_subgoals.encoders.batches import cast, leaves, not_finite, part_at
from sb3_subgoals.encoders.features import Features
from sb3_subgoals.encoders.hashing import fold_cells

SAMPLE_STEPS = 2048
SAMPLE_BYTES = 64 << 20

# Novelty is the number of distinct keys in the sample, over its steps.
TOO_COARSE, TARGET_NOVELTY, TOO_FINE = 0.02, 0.04, 0.5
EXACT_TOO_FINE = 0.85
MAX_SYMBOLS = 128


class GridEncoder(Encoder):
    """Hashes the grid cells of every part of an observation into one key.

    :param features: Chooses the features of each space inside ``space``.
    :param stacked: The first axis of every part counts frames, and only the newest matters.
    :param adaptive: Correct the resolution after the first 2,048 steps if nearly every one was new, or nearly none.
    """

    def __init__(
        self,
        space: spaces.Space,
        features: Callable[[spaces.Space], Features],
        *,
        stacked: bool = False,
        adaptive: bool = True,
    ) -> None:
        super().__init__(space)
        self._stacked, self._is_own_key = stacked, isinstance(space, spaces.Discrete)
        self._paths = [path for path, _ in leaves(space)]
        self._features = [features(_newest_frame(leaf) if stacked else leaf) for _, leaf in leaves(space)]
        self._grids = [part.grid for part in self._features]
        self._keep_whole = True
        self._adapting = adaptive and any(part.resizable for part in self._features)
        self._sample: list[list[np.ndarray]] = []

    def encode(self, observations: Any, infos: Infos = ()) -> np.ndarray:
        if self._is_own_key and type(observations) is np.ndarray and observations.ndim == 1:
            return cast(observations, self.space).astype(np.int64)
        parts = self._parts(observations)
        if self._is_own_key:
            return parts[0][:, 0].astype(np.int64)
        return self._keys(parts, self._grids, self._keep_whole)

    def adapt(self, observations: Any) -> bool:
        if not self._adapting:
            return False
        parts = [part.copy() for part in self._parts(observations)]
        if self._sample and len(self._sample[0][0]) != len(parts[0]):
            self._sample.clear()  # resumed with another number of envs
        self._sample.append(parts)
        steps, size = len(self._sample) * len(parts[0]), len(self._sample) * sum(part.nbytes for part in parts)
        # With many envs the sample must still be long enough in time to show motion.
        if (steps < SAMPLE_STEPS or len(self._sample) < 64) and (size < SAMPLE_BYTES or len(self._sample) < 8):
            return False
        sample, self._sample, self._adapting = self._stacked_sample(), [], False
        grids = self._corrected_grids(sample)
        if grids is not None:
            self._grids, self._keep_whole = grids, False
        return grids is not None

    def describe(self) -> str:
        parts = []
        for path, features, grid in zip(self._paths, self._features, self._grids, strict=True):
            manner = "a grid" if grid[1].any() else "exact values"
            if grid[1].any() and self._keep_whole and not features.comparable:
                manner = "exact values if all are whole numbers, and otherwise a grid"
            subject = {"Image": " of block means", "RandomProjection": " of a projection"}.get(type(features).__name__)
            parts.append("".join(f"[{step!r}] " for step in path) + manner + (subject or ""))
        return "; ".join(parts) + ("" if self._keep_whole else ", as corrected after the first steps")

    def settle(self) -> None:
        self._adapting, self._sample = False, []

    def agrees_with(self, other: Any) -> bool:
        def manner(encoder: GridEncoder) -> list[Any]:
            return [encoder._stacked, encoder._keep_whole, *map(type, encoder._features)]

        alike = super().agrees_with(other) and manner(other) == manner(self)
        return alike and all(map(np.array_equal, self._grids, other._grids))

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = {"flags": np.array([self._keep_whole, self._adapting])}
        arrays |= {f"grid{index}": grid for index, grid in enumerate(self._grids)}
        return arrays | {f"sample{index}": part for index, part in enumerate(self._stacked_sample())}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        indices = range(len(self._features))
        self._keep_whole, self._adapting = map(bool, arrays["flags"])
        self._grids = [arrays[f"grid{i}"].astype(float).reshape(self._features[i].grid.shape) for i in indices]
        sample = [arrays[f"sample{i}"] for i in indices] if "sample0" in arrays else []
        if any(part.shape != (*sample[0].shape[:2], grid.shape[1]) for part, grid in zip(sample, self._grids)):  # noqa: B905
            raise ValueError("the encoder's sample does not fit the observation space")
        self._sample = [list(step) for step in zip(*sample, strict=True)]

    def _parts(self, observations: Any) -> list[np.ndarray]:
        parts = []
        for path, features in zip(self._paths, self._features, strict=True):
            values = part_at(observations, path)
            parts.append(features(np.asarray(values)[:, -1] if self._stacked else values))
        return parts

    def _keys(self, parts: list[np.ndarray], grids: list[np.ndarray], keep_whole: bool) -> np.ndarray:
        keys = np.zeros(len(parts[0]), np.int64)
        for features, values, grid in zip(self._features, parts, grids, strict=True):
            if not fold_cells(keys, values, grid, keep_whole and not features.comparable):
                raise not_finite()
        return keys

    def _stacked_sample(self) -> list[np.ndarray]:
        """One array per part, of shape (time, envs, columns)."""
        return [np.stack(part) for part in zip(*self._sample, strict=True)]

    def _corrected_grids(self, sample: list[np.ndarray]) -> list[np.ndarray] | None:
        rows = [part.reshape(-1, part.shape[-1]) for part in sample]

        def novelty(grids: list[np.ndarray], keep_whole: bool = False) -> float:
            return len(np.unique(self._keys(rows, grids, keep_whole))) / len(rows[0])

        exact_grids = [np.zeros_like(grid) for grid in self._grids]
        current, exact = novelty(self._grids, keep_whole=True), novelty(exact_grids)
        symbolic = all(_are_symbols(features, part) for features, part in zip(self._features, rows, strict=True))
        if exact <= (EXACT_TOO_FINE if symbolic else TARGET_NOVELTY):
            # Whole observations recur, so they are the states.
            return exact_grids if current < exact else None
        if TOO_COARSE <= current <= TOO_FINE:
            return None

        motions = [_motion(part, features.comparable) for part, features in zip(sample, self._features, strict=True)]
        centres = [np.median(part, axis=0) for part in rows]

        def grids_at(resolution: float) -> list[np.ndarray]:
            return [
                _resized(features, centre, motion, resolution)
                for features, centre, motion in zip(self._features, centres, motions, strict=True)
            ]

        low, high = -16.0, 8.0
        for _ in range(12):
            middle = (low + high) / 2
            low, high = (middle, high) if novelty(grids_at(2**middle)) < TARGET_NOVELTY else (low, middle)
        return grids_at(2**high)


def _are_symbols(features: Features, values: np.ndarray) -> bool:
    """Continuous values can recur too, after a fixed start, but they are not whole and take many values."""
    if features.comparable:
        return False
    distinct = 1 + np.count_nonzero(np.diff(np.sort(values, axis=0), axis=0), axis=0)
    return bool(((distinct <= MAX_SYMBOLS) | (values % 1 == 0).all(axis=0)).all())


def _motion(part: np.ndarray, comparable: bool) -> np.ndarray:
    """How far each column moves in a step, on average."""
    motion = np.abs(np.diff(part.astype(float), axis=0)).mean(axis=(0, 1))
    return np.full_like(motion, motion.mean()) if comparable else motion


def _resized(features: Features, centre: np.ndarray, motion: np.ndarray, resolution: float) -> np.ndarray:
    """A grid on which each column crosses ``resolution`` cells a step. Clocks and noise then fall into one cell."""
    if not features.resizable:
        return features.grid
    moves = motion > 0
    density = resolution / np.where(moves, motion, 1)
    return np.where(moves, [centre - 0.5 / density, density], features.grid)


def _newest_frame(space: spaces.Space) -> spaces.Space:
    if isinstance(space, spaces.Box):
        return spaces.Box(np.asarray(space.low[-1]), np.asarray(space.high[-1]), dtype=space.dtype.type)
    assert space.shape is not None
    return spaces.Box(-(2**62), 2**62, space.shape[1:], np.int64)
