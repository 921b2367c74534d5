"""Cells of behaviour space, and hashes of them."""

import math

import numpy as np

from sb3_subgoals.planning.compiling import jitable


@jitable
def mix(key: int, value: int) -> int:
    """A hash of two integers. Only kernels call it, where the product wraps around."""
    bits = np.int64(key ^ value) * 0x2545F4914F6CDD1D + 0x632BE59BD9B4E019
    return bits ^ (bits >> 29)  # type: ignore[return-value]


@jitable
def level(behaviour: np.ndarray, cell_size: np.ndarray, axis: int) -> int:
    return math.floor(behaviour[axis] / cell_size[axis] + 0.5)


@jitable
def cell_key(behaviour: np.ndarray, cell_size: np.ndarray, salt: int) -> int:
    for axis in range(len(cell_size)):
        salt = mix(salt, level(behaviour, cell_size, axis))
    return salt


@jitable
def feature_key(behaviour: np.ndarray, cell_size: np.ndarray, axis: int, salt: int) -> int:
    """A *feature* is one level of one axis."""
    return mix(mix(salt, axis + 0x9E3779B9), level(behaviour, cell_size, axis))


@jitable
def cells_apart(first: np.ndarray, second: np.ndarray, cell_size: np.ndarray) -> float:
    total = 0.0
    for axis in range(len(cell_size)):
        total += ((first[axis] - second[axis]) / cell_size[axis]) ** 2
    return math.sqrt(total)
