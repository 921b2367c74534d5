"""Any ordinary action space as the numbers that a search chooses among."""

from itertools import product
from typing import Any

import numpy as np
from gymnasium import spaces
from scipy.linalg import hadamard

from sb3_subgoals.encoders.actions import DISCRETE_SPACES, MAX_COMBINATIONS, ActionList

VARIANTS = 256  # of each coarse action, so that beams seldom repeat one
FINEST = 1 / 16  # the least size of a variant, as a share of the box
POLICY_ACTIONS = 1 << 16  # a policy's latest actions keep their numbers, for longer than any plan holds them


class ContinuousActions:
    """A Box as ``count`` coarse actions: its centre, and extremes in every direction.

    Number ``a + count * v``, for 0 < v < ``VARIANTS``, is a variant of action ``a``: bent, and nearer the centre.
    An axis with no bounds counts as two units wide.

    >>> actions = ContinuousActions(spaces.Box(0, 4, (1,)))
    >>> [actions[number].item() for number in range(actions.count)]
    [0.0, 2.0, 4.0]
    """

    def __init__(self, space: spaces.Box) -> None:
        self.space = space
        coarse, rng = _directions(space.low.size), np.random.default_rng(0)
        bent = np.clip(coarse + rng.uniform(-1, 1, (VARIANTS - 1, *coarse.shape)), -1, 1)
        variants = bent * FINEST ** rng.random((VARIANTS - 1, len(coarse), 1))
        low, high = space.low.ravel().astype(float), space.high.ravel().astype(float)
        low = np.where(np.isfinite(low), low, np.where(np.isfinite(high), high - 2, -1))
        high = np.where(np.isfinite(high), high, low + 2)
        self.count = len(coarse)
        self._table = self._fit((low + high) / 2 + np.vstack([coarse, *variants]) * (high - low) / 2)
        self._given: dict[int, np.ndarray] = {}
        self._n_given = 0

    def __getitem__(self, number: int) -> np.ndarray:
        return (self._table[number] if number < len(self._table) else self._given[number]).copy()

    def number(self, action: Any) -> int:
        """A number for a policy's action, clipped as SB3 clips it; -1 if it is no action. Old numbers are reused."""
        if np.size(action) != self.space.low.size or not np.isfinite(action).all():
            return -1
        number = len(self._table) + self._n_given % POLICY_ACTIONS
        self._given[number] = self._fit(np.asarray(action, float))[0]
        self._n_given += 1
        return number

    def _fit(self, rows: np.ndarray) -> np.ndarray:
        space = self.space
        rows = rows if space.dtype.kind == "f" else np.rint(rows)
        return np.clip(rows.reshape(-1, *space.shape), space.low, space.high).astype(space.dtype)


def _directions(size: int) -> np.ndarray:
    """Points of the cube from -1 to 1. Beyond two axes, only as many corners as it takes to span them evenly."""
    if size <= 2:
        return np.array(list(product((-1.0, 0.0, 1.0), repeat=size)))
    corners = hadamard(1 << (size - 1).bit_length(), float)[:, :size]
    return np.vstack([np.zeros(size), corners, -corners])


def number_actions(space: spaces.Space) -> Any:
    """An :class:`ActionList` or :class:`ContinuousActions`, or an error that says what is wrong with the space."""
    if isinstance(space, spaces.Box):
        return ContinuousActions(space)
    if not isinstance(space, DISCRETE_SPACES):
        raise TypeError(f"Planner needs a Box, MultiDiscrete, MultiBinary or Discrete action space, not {space}.")
    actions = ActionList(space)
    if not isinstance(space, spaces.Discrete) and actions.count > MAX_COMBINATIONS:
        raise ValueError(f"Planner takes at most {MAX_COMBINATIONS:,} joint actions; {space} has more.")
    return actions


def allowed_number(number: int, allowed: np.ndarray) -> int:
    """A forbidden action stands for an allowed one, so that a search need not know of masks."""
    if allowed[number]:
        return number
    choices = np.flatnonzero(allowed)
    return int(choices[(number - choices.searchsorted(number)) % len(choices)])  # dealt out evenly
