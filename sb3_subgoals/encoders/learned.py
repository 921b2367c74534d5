"""The built-in encoder. It starts on a fixed grid, and works out what the state is from the first steps of a run."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from sb3_subgoals.encoders.base import Encoder, Infos
from sb3_subgoals.encoders.batches import Path, cast, part_at
from sb3_subgoals.encoders.features import Features
from sb3_subgoals.encoders.fitting import COUNTER, NO_RECURRENCE, Fit
from sb3_subgoals.encoders.partition import EXACT, GRID, ROLES, Partition
from sb3_subgoals.encoders.sample import NO_ACTION, Sample

# Each review of the keys begins after this many times the steps that the last one ended at.
REVIEW_SPACING = 4
DESCRIPTIONS = {
    "exact": "read exactly",
    "grid": "read on a grid",
    "levels": "read as levels under noise",
    "embedded": "read by the nearest of the states seen, in an embedding",
    "counter": "left out, as a clock or counter",
    "noise": "left out, as noise",
    "animation": "left out, as an animation or a copy of the last action",
    "background": "left out, as no action affects it and it foretells nothing",
    "tally": "left out, as a count of some action that foretells nothing",
}


class LearnedEncoder(Encoder):
    """Hashes the columns that make the state into one key.

    :param features: Those of each part of ``space`` that is not ignored, by its path.
    :param ignored: What is, for reports.
    :param stacked: The first axis of every part counts frames, and only the newest matters.
    :param adaptive: Fit the keys to the first 2,048 steps, and review them at growing intervals.
    """

    def __init__(
        self,
        space: spaces.Space,
        features: Mapping[Path, Features],
        ignored: Any,
        *,
        stacked: bool = False,
        adaptive: bool = True,
    ) -> None:
        super().__init__(space)
        self._stacked, self._is_own_key = stacked, isinstance(space, spaces.Discrete)
        self._paths, self._features = list(features), list(features.values())
        self._is_whole = self._paths == [()] and not stacked
        self._widths = [part.grid.shape[1] for part in self._features]
        self._partition = self._of_grids([part.grid for part in self._features], keep_whole=True)
        self._adapting = adaptive and (len(features) > 1 or self._features[0].resizable)
        self._ignored, self._sample = ignored, Sample()
        self._steps = self._next_review = 0

    def encode(self, observations: Any, infos: Infos = ()) -> np.ndarray:
        if self._is_own_key and type(observations) is np.ndarray and observations.ndim == 1:
            return cast(observations, self.space).astype(np.int64)
        parts = self._parts(observations)
        return parts[0][:, 0].astype(np.int64) if self._is_own_key else self._partition.keys(parts)

    def adapt(self, observations: Any, actions: Any = 0, firsts: Any = False, rewards: Any = 0.0) -> bool:
        if not self._adapting:
            return False
        if self._steps < self._next_review:
            self._steps += len(observations if self._is_whole else part_at(observations, self._paths[0]))
            return False
        parts = self._parts(observations)
        self._steps += len(parts[0])
        self._sample.add(parts, NO_ACTION if actions is None else actions, rewards, firsts)
        if not self._sample.is_complete:
            return False
        fit, is_first = Fit(self._sample.take(), self._features), not self._next_review
        self._next_review = REVIEW_SPACING * self._steps
        better = self._first_fit(fit) if is_first else self._review(fit)
        self._partition = better or self._partition
        return better is not None

    def describe(self) -> list[str]:
        lines, ends = [], np.cumsum(self._widths)[:-1]
        for path, features, roles in zip(
            self._paths, self._features, np.split(self._partition.roles, ends), strict=True
        ):
            subject = "".join(f"[{step!r}]" for step in path)
            for role in np.unique(roles):
                chosen = features.name_columns(np.flatnonzero(roles == role))
                lines.append(f"{' '.join(filter(None, [subject, chosen])) or 'all'}: {self._manner(role)}")
        return lines + [f"{self._ignored}: left out by ignore="] * bool(self._ignored)

    def settle(self) -> None:
        self._adapting, self._sample = False, Sample()

    def agrees_with(self, other: Any) -> bool:
        def manner(encoder: LearnedEncoder) -> list[Any]:
            parts = [encoder._ignored, *map(type, encoder._features)]
            arrays = encoder._partition.to_arrays().items()
            return [encoder._stacked, parts, {name: array.tolist() for name, array in arrays if name != "roles"}]

        return super().agrees_with(other) and manner(other) == manner(self)

    def to_arrays(self) -> dict[str, np.ndarray]:
        schedule = np.array([self._adapting, self._steps, self._next_review])
        return {"schedule": schedule} | self._partition.to_arrays() | self._sample.to_arrays()

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        if "schedule" in arrays:
            adapting, self._steps, self._next_review = map(int, arrays["schedule"])
            self._partition = Partition.from_arrays(arrays, self._widths)
        else:  # as 0.2.0 saved it: a grid for each part, corrected once
            keep_whole, adapting = map(bool, arrays["flags"])
            grids = [arrays[f"grid{index}"].astype(float).reshape(2, width) for index, width in enumerate(self._widths)]
            self._partition = self._of_grids(grids, keep_whole=keep_whole)
        self._adapting = bool(adapting)
        self._sample.restore(arrays, self._widths)

    def _first_fit(self, fit: Fit) -> Partition | None:
        fitted = fit.partition(merge_symbols=True)
        if fitted.roles.max() <= GRID and fit.agree(fitted, self._partition):
            self._partition = self._partition._replace(roles=fitted.roles)  # the same states: the memory can stay
            return None
        return fitted

    def _review(self, fit: Fit) -> Partition | None:
        """A trained policy's steps show less than the first ones did, so only plain faults are mended."""
        if (novelty := fit.novelty(self._partition)) > NO_RECURRENCE:
            fitted = fit.partition(merge_symbols=False)
            if 2 * fit.novelty(fitted) < novelty:
                return fitted
        return fit.readmit(self._partition) if self._partition.roles.max() > COUNTER else None

    def _manner(self, role: int) -> str:
        undecided = role == GRID and not self._next_review and any(cells.keep_whole for cells in self._partition.cells)
        return (
            f"{DESCRIPTIONS[ROLES[EXACT]]} if all are whole, and otherwise on a grid"
            if undecided
            else DESCRIPTIONS[ROLES[role]]
        )

    def _of_grids(self, grids: Sequence[np.ndarray], *, keep_whole: bool) -> Partition:
        return Partition.of_grids(grids, [keep_whole and not part.comparable for part in self._features])

    def _parts(self, observations: Any) -> list[np.ndarray]:
        if self._is_whole:
            return [self._features[0](observations)]
        parts = []
        for path, features in zip(self._paths, self._features, strict=True):
            values = part_at(observations, path)
            parts.append(features(np.asarray(values)[:, -1] if self._stacked else values))
        return parts
