"""States of many continuous columns, where a grid would have too many cells: neighbourhoods in an embedding."""

import numpy as np
from scipy.linalg import eigh
from scipy.sparse.linalg import svds

from sb3_subgoals._support.jit import kernel

PRINCIPAL_COMPONENTS, DIMENSIONS = 32, 16
# Each key costs a pass over the prototypes, so their number is capped. After that, the nearest one gives the key.
MAX_PROTOTYPES = 16_384


def slow_features(values: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """A (columns, ``DIMENSIONS``) projection in which distance follows the number of steps between observations.

    Slow feature analysis: of the main directions of variance, take those that change least in a step. Each has its
    spread as that of its change in a step, less what white noise would give, so what only flickers counts for nothing.

    :param moves: The rows whose next row is in the same episode.
    """
    centred = values - values.mean(axis=0)
    axes = np.eye(values.shape[1])
    if min(values.shape) > PRINCIPAL_COMPONENTS:
        axes = svds(centred, PRINCIPAL_COMPONENTS, v0=np.ones(min(values.shape), values.dtype), tol=1e-2)[2].T
    points = (centred @ axes).astype(float)
    changes = points[moves + 1] - points[moves]
    spread = points.T @ points / len(points)
    floor = np.eye(len(spread)) * (1e-3 * np.trace(spread) / len(spread) + 1e-30)
    speeds, directions = eigh(changes.T @ changes / max(len(changes), 1) + 2 * floor, spread + floor)
    # A speed is 2 for white noise. No direction counts for more than ten times the next few, however still it seems.
    speeds = np.maximum(speeds, speeds[min(3, len(speeds) - 1)] / 100)[:DIMENSIONS]
    projection = np.zeros((values.shape[1], DIMENSIONS))
    projection[:, : len(speeds)] = axes @ directions[:, :DIMENSIONS] * np.sqrt(np.maximum(1 / speeds - 0.5, 1e-6))
    return projection


class Codebook:
    """Prototypes in an embedding. A point's cell is the oldest one within a distance of 1, and so never changes."""

    def __init__(self, prototypes: np.ndarray | None = None) -> None:
        self._points, self._count = np.zeros((MAX_PROTOTYPES, DIMENSIONS)), 0
        if prototypes is not None:
            self._points[: len(prototypes)], self._count = prototypes, len(prototypes)

    @property
    def prototypes(self) -> np.ndarray:
        return self._points[: self._count]

    def cells(self, points: np.ndarray) -> np.ndarray:
        """The prototype of each point. One that has none becomes one."""
        cells, self._count = _assign(points, self._points, self._count, MAX_PROTOTYPES)
        return cells


@kernel
def project(values: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    # BLAS would order the sums by batch size, and one state would then have several keys.
    projected = np.zeros((len(values), matrix.shape[1]))
    for row in range(len(values)):
        totals = np.zeros(matrix.shape[1])
        for entry in range(values.shape[1]):
            value = values[row, entry]
            for column in range(matrix.shape[1]):
                totals[column] += value * matrix[entry, column]
        for column in range(matrix.shape[1]):
            projected[row, column] = totals[column]
    return projected


@kernel
def _assign(points: np.ndarray, prototypes: np.ndarray, count: int, room: int) -> tuple[np.ndarray, int]:
    cells = np.zeros(len(points), np.int64)
    for row in range(len(points)):
        least = np.inf
        for index in range(count):
            # The first dimensions are the widest, so most prototypes are ruled out by a few.
            distance = 0.0
            for block in range(0, DIMENSIONS, 4):
                for axis in range(block, block + 4):
                    distance += (points[row, axis] - prototypes[index, axis]) ** 2
                if distance >= least or (distance > 1 and count < room):
                    distance = np.inf
                    break
            if distance < least:
                least, cells[row] = distance, index
                if least <= 1:
                    break
        if least > 1 and count < room:
            for axis in range(DIMENSIONS):
                prototypes[count, axis] = points[row, axis]
            cells[row], count = count, count + 1
    return cells, count
