"""Actions as the integers that the memory files them under."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

MAX_COMBINATIONS = 2**16
MAX_CONTINUOUS_DIMENSIONS = 3


class ActionCoder:
    """Gives the codes of a batch of actions.

    A Discrete action is filed as the env received it, and a MultiDiscrete or MultiBinary one by its row-major index.
    Up to three continuous dimensions are each split into low, middle and high. Other spaces have too many actions to
    list, so ``lists_all`` is false and every code is 0.

    >>> ActionCoder(spaces.MultiDiscrete([2, 3]))([[1, 2], [0, 1]])
    [5, 1]
    >>> ActionCoder(spaces.Box(-1, 1))([[-1.0], [0.1], [0.9]])
    [0, 1, 2]
    """

    def __init__(self, space: spaces.Space) -> None:
        self._discrete = isinstance(space, spaces.Discrete)
        start: Any = 0
        sizes, self._width = np.zeros(0, np.int64), np.ones(1)
        if isinstance(space, spaces.MultiBinary):
            sizes = np.full(space.shape, 2)
        elif isinstance(space, spaces.MultiDiscrete):
            start, sizes = space.start.ravel(), space.nvec
        elif isinstance(space, spaces.Box) and space.low.size <= MAX_CONTINUOUS_DIMENSIONS and space.is_bounded():
            start, sizes = space.low.ravel(), np.full(space.shape, 3)
            self._width = np.maximum(space.high.ravel().astype(float) - start, 1e-12) / 3
        self._start, self._sizes = start, sizes.ravel().astype(np.int64)
        self.lists_all = self._discrete or (sizes.size > 0 and math.prod(self._sizes.tolist()) <= MAX_COMBINATIONS)
        self._strides = self._sizes.prod() // self._sizes.cumprod() if self.lists_all else self._sizes

    def __call__(self, actions: Any) -> list[int]:
        if self._discrete:
            plain = type(actions) is np.ndarray and actions.ndim == 1 and actions.dtype.kind == "i"
            return (actions if plain else np.asarray(actions, np.int64).ravel()).tolist()
        if not self.lists_all:
            return [0] * len(actions)
        digits = (np.asarray(actions).reshape(-1, len(self._sizes)) - self._start) // self._width
        return (np.minimum(np.maximum(digits, 0), self._sizes - 1).astype(np.int64) @ self._strides).tolist()
