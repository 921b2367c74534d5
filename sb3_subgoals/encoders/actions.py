"""Actions as integers, and the masks that say which actions an env allows."""

import math
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from sb3_subgoals._support.layers import layers

DISCRETE_SPACES = (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
MAX_COMBINATIONS = 2**16
MAX_CONTINUOUS_DIMENSIONS = 3
_INTEGERS = (int, np.integer)


class ActionList:
    """Every action of a Discrete, MultiDiscrete or MultiBinary space, numbered from 0 in row-major order.

    >>> actions = ActionList(spaces.MultiDiscrete([2, 3], start=[0, 5]))
    >>> actions.count, actions[4].tolist(), actions.number([1, 6])
    (6, [1, 6], 4)
    """

    def __init__(self, space: Any) -> None:
        self.space, self._is_scalar = space, isinstance(space, spaces.Discrete)
        sizes = space.n if self._is_scalar else getattr(space, "nvec", 2)
        self._sizes: list[int] = np.broadcast_to(sizes, space.shape).ravel().tolist()
        self._starts: list[int] = np.broadcast_to(getattr(space, "start", 0), space.shape).ravel().tolist()
        self.count = math.prod(self._sizes)

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, number: int) -> Any:
        if not 0 <= number < self.count:
            raise IndexError(number)
        if self._is_scalar:
            return self._starts[0] + number
        entries = np.add(np.unravel_index(number, self._sizes), self._starts)
        return entries.astype(self.space.dtype).reshape(self.space.shape)

    def number(self, action: Any) -> int:
        """The number of an action, or -1 if it is not in the space."""
        entries, number = np.ravel(action).tolist(), 0
        if len(entries) != len(self._sizes):
            return -1
        for entry, start, size in zip(entries, self._starts, self._sizes, strict=True):
            if entry not in range(start, start + size):
                return -1
            number = number * size + int(entry) - start
        return number

    def numbers(self, actions: Any) -> np.ndarray:
        """The numbers of a batch of actions. An entry outside its range counts as the nearest inside."""
        digits = np.asarray(actions).reshape(-1, len(self._sizes)) - self._starts
        return np.ravel_multi_index(tuple(digits.astype(np.int64).T), self._sizes, mode="clip")

    def allowed(self, mask: Any) -> np.ndarray:
        """A flag for each action, from a mask in sb3-contrib's layout: a flag for each value of each entry in turn.

        As in ``MaskablePPO``, a mask that allows no value of an entry allows them all.

        >>> ActionList(spaces.MultiDiscrete([2, 3])).allowed([0, 1, 1, 0, 1]).nonzero()[0].tolist()
        [3, 5]
        """
        flags = np.asarray(mask, dtype=bool).ravel()
        if len(flags) != sum(self._sizes):
            raise ValueError(f"An action mask for {self.space} needs {sum(self._sizes)} flags, not {len(flags)}.")
        joint, start = np.ones(1, dtype=bool), 0
        for size in self._sizes:
            part, start = flags[start : start + size], start + size
            joint = (joint[:, None] & (part if part.any() else ~part)).ravel()
        return joint


def mask_method(env: gym.Env) -> Callable[[], Any] | None:
    """The env's ``action_masks``, unless it is for other actions than those of the outermost wrapper."""
    for layer in layers(env):
        if layer.action_space != env.action_space or not isinstance(env.action_space, DISCRETE_SPACES):
            break
        if callable(method := getattr(layer, "action_masks", None)):
            return method
    return None


class ActionCoder:
    """Gives the codes of a batch of actions, under which the memory files them.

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
        self._thirds: tuple[np.ndarray, np.ndarray] | None = None  # where they start, and their width
        if isinstance(space, spaces.Box) and 0 < space.low.size <= MAX_CONTINUOUS_DIMENSIONS and space.is_bounded():
            low = space.low.ravel()
            self._thirds = low, np.maximum(space.high.ravel().astype(float) - low, 1e-12) / 3
            space = spaces.MultiDiscrete(np.full(low.size, 3))
        self._list = ActionList(space) if isinstance(space, DISCRETE_SPACES) and all(space.shape or ()) else None
        self.lists_all = self._discrete or (self._list is not None and self._list.count <= MAX_COMBINATIONS)

    def of_one(self, action: Any) -> int:
        """The code of a single action."""
        return int(action) if self._discrete and isinstance(action, _INTEGERS) else self([action])[0]

    def __call__(self, actions: Any) -> list[int]:
        if self._discrete:
            plain = type(actions) is np.ndarray and actions.ndim == 1 and actions.dtype.kind == "i"
            return (actions if plain else np.asarray(actions, np.int64).ravel()).tolist()
        if self._list is None or not self.lists_all:
            return [0] * len(actions)
        if self._thirds is not None:
            low, width = self._thirds
            actions = np.clip((np.asarray(actions).reshape(-1, len(low)) - low) // width, 0, 2)
        return self._list.numbers(actions).tolist()
