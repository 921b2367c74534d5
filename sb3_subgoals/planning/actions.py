"""Discrete action spaces as numbered lists, and the masks that say which actions an env allows."""

import math
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from sb3_subgoals.layers import layers

DISCRETE_SPACES = (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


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
        if layer.action_space != env.action_space:
            break
        if callable(method := getattr(layer, "action_masks", None)):
            return method
    return None


def allowed_number(number: int, allowed: np.ndarray) -> int:
    """A forbidden action stands for an allowed one, so that a search need not know of masks."""
    if allowed[number]:
        return number
    choices = np.flatnonzero(allowed)
    return int(choices[(number - choices.searchsorted(number)) % len(choices)])  # dealt out evenly
