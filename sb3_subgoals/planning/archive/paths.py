"""A sequence of held actions, with what one simulation of it gave."""

from typing import NamedTuple

import numpy as np

from sb3_subgoals.planning.archive.rewards import DISCOUNT, ending_value


class Path(NamedTuple):
    """Each field has one row for each held action."""

    actions: np.ndarray
    steps: np.ndarray
    advantages: np.ndarray
    terminates: np.ndarray
    behaviours: np.ndarray

    def cut(self, start: int | None, stop: int | None) -> Path:
        return Path(*(field[start:stop] for field in self))

    def then(self, other: Path) -> Path:
        return Path(*map(np.concatenate, zip(self, other, strict=True)))

    def step_actions(self) -> np.ndarray:
        """The action of each env step."""
        return np.repeat(self.actions, self.steps)

    def value(self, baseline: float) -> float:
        """The discounted return, less that of endless usual steps."""
        ends = np.cumsum(self.steps)
        gain = float(self.advantages @ DISCOUNT ** (ends - self.steps))
        if self.terminates[-1:].any():
            gain += DISCOUNT ** int(ends[-1]) * ending_value(baseline, DISCOUNT)
        return gain


def empty_path(behaviour_size: int) -> Path:
    whole = np.empty(0, np.int64)
    return Path(whole, whole, np.empty(0), np.empty(0, bool), np.empty((0, behaviour_size)))
