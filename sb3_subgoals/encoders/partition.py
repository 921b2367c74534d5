"""How rows of numbers are divided into states: groups of columns, each read in its own way and hashed into one key."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from sb3_subgoals.encoders.batches import not_finite
from sb3_subgoals.encoders.codebook import DIMENSIONS, Codebook, project
from sb3_subgoals.encoders.hashing import fold_cells
from sb3_subgoals.encoders.levels import Levels

# What became of a column. The first four are ways of reading it, and the rest are reasons to leave it out.
ROLES = ("exact", "grid", "levels", "embedded", "counter", "noise", "animation", "background", "tally")
EXACT, GRID, LEVELS, EMBEDDED = range(4)


class Cells(NamedTuple):
    """Some columns of one part, on a grid. The last two are as in ``fold_cells``."""

    part: int
    columns: np.ndarray
    grid: np.ndarray
    keep_whole: bool


class Readings(NamedTuple):
    """Some columns of one part that hold levels under noise."""

    part: int
    columns: np.ndarray
    levels: Levels


class Embedding(NamedTuple):
    """``matrices`` has a row for every column of each part, or none. Their products add up to one point."""

    matrices: list[np.ndarray]
    codebook: Codebook

    def points(self, parts: list[np.ndarray]) -> np.ndarray:
        return np.sum([project(*pair) for pair in zip(parts, self.matrices, strict=True) if len(pair[1])], axis=0)


class Partition(NamedTuple):
    """``roles`` has an index into ``ROLES`` for each column of all the parts, end to end."""

    roles: np.ndarray
    cells: list[Cells]
    readings: Sequence[Readings] = ()
    embedding: Embedding | None = None

    @classmethod
    def of_grids(cls, grids: Sequence[np.ndarray], keep_whole: Sequence[bool]) -> Self:
        """One grid for all the columns of each part."""
        roles = np.concatenate([np.zeros(0, int), *(np.where(grid[1], GRID, EXACT) for grid in grids)])
        pairs = enumerate(zip(grids, keep_whole, strict=True))
        return cls(roles, [Cells(part, np.arange(grid.shape[1]), grid, whole) for part, (grid, whole) in pairs])

    def keys(self, parts: list[np.ndarray]) -> np.ndarray:
        keys = np.zeros(len(parts[0]), np.int64)
        for part, columns, grid, keep_whole in self.cells:
            if not fold_cells(keys, _select(parts[part], columns), grid, keep_whole):
                raise not_finite()
        for part, columns, levels in self.readings:
            _fold_exactly(keys, levels(_select(parts[part], columns)))
        if self.embedding:
            if not np.isfinite(points := self.embedding.points(parts)).all():
                raise not_finite()
            _fold_exactly(keys, self.embedding.codebook.cells(points)[:, None])
        return keys

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = {"roles": self.roles, "groups": np.array([len(self.cells), len(self.readings)])}
        for index, (part, columns, grid, keep_whole) in enumerate(self.cells):
            arrays |= {f"cells{index}": np.array([part, keep_whole, *columns]), f"cells{index} grid": grid}
        for index, (part, columns, levels) in enumerate(self.readings):
            arrays[f"readings{index}"] = np.array([part, *columns])
            arrays[f"readings{index} bounds"], arrays[f"readings{index} spacing"] = levels
        if self.embedding:
            arrays |= {f"embedding{index}": matrix for index, matrix in enumerate(self.embedding.matrices)}
            arrays["prototypes"] = self.embedding.codebook.prototypes
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], widths: Sequence[int]) -> Self:
        """What ``to_arrays`` gave, checked against parts with so many columns: compiled code trusts these shapes."""

        def columns_of(part: int, columns: list[int]) -> np.ndarray:
            chosen = np.array(columns, np.int64)
            if part < 0 or (np.diff(chosen) <= 0).any() or not 0 <= chosen[0] <= chosen[-1] < widths[part]:
                raise ValueError("the encoder's columns do not fit the observation space")
            return chosen

        def floats(name: str, *shape: int) -> np.ndarray:
            return np.ascontiguousarray(arrays[name], float).reshape(shape)

        cells, readings, embedding = [], [], None
        n_cells, n_readings = arrays["groups"].tolist()
        for index in range(n_cells):
            part, keep_whole, *columns = arrays[f"cells{index}"].tolist()
            grid = floats(f"cells{index} grid", 2, len(columns))
            cells.append(Cells(part, columns_of(part, columns), grid, bool(keep_whole)))
        for index in range(n_readings):
            part, *columns = arrays[name := f"readings{index}"].tolist()
            levels = Levels(floats(f"{name} bounds", 3, len(columns), -1), floats(f"{name} spacing", len(columns)))
            if not (levels.bounds.size and (levels.spacing > 0).all()):
                raise ValueError("the encoder's levels are not spaced apart")
            readings.append(Readings(part, columns_of(part, columns), levels))
        if "prototypes" in arrays:
            sizes = [width * bool(arrays[f"embedding{index}"].size) for index, width in enumerate(widths)]
            matrices = [floats(f"embedding{index}", size, DIMENSIONS) for index, size in enumerate(sizes)]
            embedding = Embedding(matrices, Codebook(floats("prototypes", -1, DIMENSIONS)))
        return cls(np.arange(len(ROLES))[arrays["roles"].reshape(sum(widths))], cells, readings, embedding)


def _select(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return values if len(columns) == values.shape[1] else values.take(columns, axis=1)


def _fold_exactly(keys: np.ndarray, values: np.ndarray) -> None:
    if not fold_cells(keys, values, np.zeros((2, values.shape[1])), False):
        raise not_finite()
