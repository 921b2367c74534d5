"""Actions as the integers that the memory files them under."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

MAX_COMBINATIONS = 2**16


def action_coder(space: spaces.Space) -> Callable[[Any], list[int]]:
    """A function from a batch of actions to their codes.

    A Discrete action is filed as the env received it, and a MultiDiscrete or MultiBinary one by its row-major index.
    Actions that cannot be listed, such as continuous ones, are all filed as 0.

    >>> action_coder(spaces.MultiDiscrete([2, 3]))([[1, 2], [0, 1]])
    [5, 1]
    """
    if isinstance(space, spaces.Discrete):
        return _discrete_codes
    if isinstance(space, spaces.MultiBinary):
        space = spaces.MultiDiscrete(np.full(space.shape, 2))
    if isinstance(space, spaces.MultiDiscrete) and math.prod(space.nvec.ravel().tolist()) <= MAX_COMBINATIONS:
        return _RowMajorCodes(space)
    return _no_codes


def _discrete_codes(actions: Any) -> list[int]:
    return np.asarray(actions, np.int64).ravel().tolist()


def _no_codes(actions: Any) -> list[int]:
    return [0] * len(actions)


class _RowMajorCodes:
    def __init__(self, space: spaces.MultiDiscrete) -> None:
        sizes = space.nvec.ravel().astype(np.int64)
        self._start, self._strides = space.start.ravel(), sizes.prod() // sizes.cumprod()

    def __call__(self, actions: Any) -> list[int]:
        return ((np.asarray(actions, np.int64).reshape(len(actions), -1) - self._start) @ self._strides).tolist()
