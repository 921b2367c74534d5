"""Hashes that are the same in every process, which Python's ``hash`` is not."""

import math
from enum import Enum
from typing import Any

import numpy as np
import xxhash

from sb3_subgoals._support.jit import kernel
from sb3_subgoals.encoders.batches import not_finite


def stable_key(value: Any) -> int:
    """An int64 key for a hashable value or an array. Equal values get equal keys, and an integer is its own key.

    >>> stable_key(5), stable_key((1, -0.0)) == stable_key((1.0, 0))
    (5, True)
    """
    value = _canonical(value)
    if type(value) is int and -(2**63) <= value < 2**63:
        return value
    return int.from_bytes(xxhash.xxh3_64_digest(ascii(value).encode()), signed=True)


def _canonical(value: Any) -> Any:
    """``value`` as nested lists of builtins, whose text does not vary."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float):
        if not math.isfinite(value):
            raise not_finite()
        return int(value) if value.is_integer() else value
    if value is None or isinstance(value, str | bytes):
        return value
    if isinstance(value, tuple | list):
        return [_canonical(item) for item in value]
    if isinstance(value, frozenset | set | dict):
        return sorted(ascii(_canonical(item)) for item in (value.items() if isinstance(value, dict) else value))
    if isinstance(value, Enum):
        return [type(value).__name__, value.name]
    if type(value).__eq__ is object.__eq__:
        raise TypeError(
            f"The encoder returned a {type(value).__name__}, which is only equal to itself and so cannot name a state. "
            "Return numbers, strings, tuples or frozen dataclasses."
        )
    return [type(value).__name__, _canonical(value.__getstate__() or repr(value))]


@kernel
def fold_cells(keys: np.ndarray, values: np.ndarray, grid: np.ndarray, keep_whole: bool) -> bool:
    """Mix the grid cell of each row of ``values`` into ``keys``. Returns whether every value was finite.

    :param grid: Shape (2, columns): each column's origin, and its cells per unit. 0 cells per unit means exact.
    :param keep_whole: Take a row of whole numbers exactly, whatever the grid: it is symbols cast to float.
    """
    numbers = np.empty(values.shape[1])
    bits = numbers.view(np.uint64)
    for row in range(len(values)):
        whole, finite, huge = keep_whole, True, False
        for column in range(len(numbers)):
            value = numbers[column] = np.float64(values[row, column]) + 0.0  # turns -0.0 into 0.0
            whole &= value == np.floor(value)
            finite &= value - value == 0
            huge |= bool(abs(value) >= 2.0**53)
        if not finite:
            return False
        key = _mixed(np.uint64(keys[row]) + np.uint64(whole))
        for column in range(len(numbers) if huge or not whole else 0):
            if grid[1, column] and not whole:
                numbers[column] = np.floor((numbers[column] - grid[0, column]) * grid[1, column]) + 0.0
            elif abs(numbers[column]) >= 2.0**53:  # an integer this large loses its low bits as a float
                key = _mixed(key + np.uint64(np.int64(values[row, column] % 4096)))
        # Columns are mixed one by one and summed, so that none has to wait for the one before.
        salt = np.uint64(0)
        for column in range(len(numbers)):
            salt += np.uint64(0x9E3779B97F4A7C15)
            key += _mixed(bits[column] ^ salt)
        keys[row] = np.int64(key)
    return True


@kernel
def _mixed(bits: np.uint64) -> np.uint64:
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(29))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(32))
