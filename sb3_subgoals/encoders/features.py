"""One part of an observation as a row of numbers, with the grid that first divides them into states."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from gymnasium import spaces

from sb3_subgoals._support.jit import kernel
from sb3_subgoals.encoders.batches import cast
from sb3_subgoals.encoders.codebook import project
from sb3_subgoals.encoders.hashing import stable_key

MIN_IMAGE_SIDE = 32
IMAGE_BLOCKS = 14
GREY_LEVELS = 8
PROJECTED_COLUMNS = 8
FIRST_GRID_CELLS = 1024
MAX_NAMED_RUNS = 8


class Features(ABC):
    """``grid`` has shape (2, columns): each column's origin and cells per unit, where 0 means exact."""

    grid: np.ndarray
    resizable = True  # whether the encoder may change the grid
    categorical = False  # whether the space says that the values are symbols
    comparable = False  # whether all columns share one unit, and so one cell size

    @abstractmethod
    def __call__(self, batch: Any) -> np.ndarray:
        """An array of shape (rows, columns)."""

    def grid_of(self, columns: np.ndarray) -> np.ndarray:
        """The first grid, had there been only these columns."""
        return self.grid.take(columns, axis=1)

    def name_columns(self, columns: np.ndarray) -> str:
        """For a report. It is empty if they are the whole part."""
        return ""


class Symbols(Features):
    """Text and other values without a shape, by their hashes."""

    resizable, categorical = False, True

    def __init__(self) -> None:
        self.grid = np.zeros((2, 1))

    def __call__(self, batch: Any) -> np.ndarray:
        return np.array([[stable_key(value)] for value in batch], np.int64)


class Numbers(Features):
    """An array's own values: integers exactly, floats on a grid within their bounds."""

    def __init__(self, space: spaces.Space, exact: bool = False, ignored: np.ndarray | None = None) -> None:
        assert space.shape is not None
        self.space, self.columns = space, math.prod(space.shape)
        self._dtype = np.dtype(np.float32) if space.dtype == np.float16 else space.dtype  # numba has no half floats
        self.resizable = not isinstance(space, spaces.Discrete)
        self.categorical = not isinstance(space, spaces.Box)
        self._kept = np.delete(np.arange(self.columns), [] if ignored is None else ignored)
        self._spans = np.array([np.zeros(self.columns), np.full(self.columns, np.inf)])
        if isinstance(space, spaces.Box) and space.dtype.kind == "f" and not exact:
            low, high = space.low.ravel().astype(float), space.high.ravel().astype(float)
            bounded = (low > -1e6) & (high < 1e6) & (low < high)
            low, high = np.where(bounded, low, -2.0), np.where(bounded, high, 2.0)
            self._spans = np.array([low, high - low])
        self.grid = self.grid_of(np.arange(len(self._kept)))

    def __call__(self, batch: Any) -> np.ndarray:
        values = self._all_columns(batch)
        return values if len(self._kept) == self.columns else values.take(self._kept, axis=1)

    def grid_of(self, columns: np.ndarray) -> np.ndarray:
        low, span = self._spans[:, self._kept[columns]]
        return np.array([low, min(max(round(FIRST_GRID_CELLS ** (1 / max(len(columns), 1))), 3), 64) / span])

    def name_columns(self, columns: np.ndarray) -> str:
        if len(columns) == self.columns:
            return ""
        numbers = self._kept[columns]
        runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
        if len(runs) > MAX_NAMED_RUNS:
            return f"{len(numbers):,} of the columns"
        names = ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else f"{run[0]}" for run in runs)
        return f"column{'s' * (len(numbers) > 1)} {names}"

    def _all_columns(self, batch: Any) -> np.ndarray:
        if type(batch) is np.ndarray and batch.dtype == self._dtype and batch.shape[1:] == (self.columns,):
            return batch  # the usual case, at every step
        values = np.asarray(batch)
        if values.dtype != self.space.dtype:
            values = cast(values, self.space)
        if values.size != len(values) * self.columns:
            raise ValueError(f"An observation has shape {values.shape[1:]}, but its space has {self.space.shape}.")
        return np.ascontiguousarray(values, self._dtype).reshape(len(values), self.columns)


class Image(Features):
    """The mean of each colour in 14 by 14 blocks of the newest frame."""

    comparable = True

    def __init__(self, space: spaces.Space) -> None:
        layout = image_layout(space)
        if layout is None or not isinstance(space, spaces.Box):
            raise ValueError(f"The image encoder needs a Box with two sides of {MIN_IMAGE_SIDE} or more; got {space}")
        self.numbers, (self.shape, self.axes) = Numbers(space), layout
        channels = self.shape[self.axes[3] - 1]
        # Channels that are not colours are a stack of grey frames.
        self.colours = 3 if channels % 3 == 0 else 1
        low, high = float(space.low.min()), float(space.high.max())
        low, high = (low, high) if 0 < high - low < 1e6 else (0.0, 1.0)
        self.grid = np.tile([[low], [GREY_LEVELS / (high - low)]], IMAGE_BLOCKS**2 * self.colours)

    def __call__(self, batch: Any) -> np.ndarray:
        return _shrink(np.ascontiguousarray(self.frames(batch)))

    def name_columns(self, columns: np.ndarray) -> str:
        return f"{len(columns):,} of {self.grid.shape[1]:,} block means"

    def frames(self, batch: Any) -> np.ndarray:
        """The newest frames, with shape (rows, height, width, colours)."""
        values = self.numbers(batch)
        return values.reshape(len(values), -1, *self.shape)[:, -1].transpose(self.axes)[..., -self.colours :]


class RandomProjection(Features):
    """The paper's random projection (section 3.2), on a grid so that it gives discrete states."""

    comparable = True

    def __init__(self, space: spaces.Space, ignored: np.ndarray | None = None) -> None:
        self.numbers = Numbers(space, ignored=ignored)
        origin, density = self.numbers.grid
        if isinstance(space, spaces.Box) and not density.any():
            density = 4 / np.maximum(space.high.ravel().astype(float) - space.low.ravel(), 1).clip(max=256)
            density = np.delete(density, [] if ignored is None else ignored)
        scale = np.where(density > 0, density, 1.0) / math.sqrt(len(origin))
        # numpy promises that the legacy generator's stream never changes, so saved keys stay valid.
        random = np.random.RandomState(0)
        self.matrix = np.ascontiguousarray((random.standard_normal((PROJECTED_COLUMNS, len(origin))) * scale).T)
        self.grid = np.array([random.random(PROJECTED_COLUMNS), np.ones(PROJECTED_COLUMNS)])

    def __call__(self, batch: Any) -> np.ndarray:
        return project(self.numbers(batch), self.matrix)

    def name_columns(self, columns: np.ndarray) -> str:
        return f"{len(columns)} projections of {self.numbers.name_columns(np.arange(len(self.matrix))) or 'it'}"


def image_layout(space: spaces.Space) -> tuple[tuple[int, ...], tuple[int, ...]] | None:
    """One frame's 3-D shape, and the axes that put a batch of them in (row, y, x, channel) order. None if no image."""
    if not isinstance(space, spaces.Box) or len(space.shape) < 2:
        return None
    shape = (*space.shape, 1)[-3:] if len(space.shape) == 2 else space.shape[-3:]
    if min(shape[:2]) >= MIN_IMAGE_SIDE and shape[2] <= shape[0]:
        return shape, (0, 1, 2, 3)
    return (shape, (0, 2, 3, 1)) if min(shape[1:]) >= MIN_IMAGE_SIDE else None


def is_picture(space: spaces.Space) -> bool:
    """Whether a space looks like pixels. A large grid of small integers is symbols, where every cell matters."""
    if image_layout(space) is None or not isinstance(space, spaces.Box):
        return False
    return space.dtype.kind == "f" or space.high.max() >= 255


@kernel
def block_means(image: np.ndarray, means: np.ndarray) -> None:
    """Shrink an image to the shape of ``means``. Both are (height, width, channels), with the same channels."""
    (height, width, channels), (rows, columns, _) = image.shape, means.shape
    sums = np.empty(width * channels, dtype=np.float32)
    lines = image.reshape(height, width * channels)
    for row in range(rows):
        top, bottom = row * height // rows, (row + 1) * height // rows
        sums[:] = 0
        for line in range(top, bottom):  # whole lines first, which vectorises
            for index in range(len(sums)):
                sums[index] += lines[line, index]
        for column in range(columns):
            left, right = column * width // columns, (column + 1) * width // columns
            for channel in range(channels):
                total = 0.0
                for x in range(left, right):
                    total += sums[x * channels + channel]
                means[row, column, channel] = total / ((bottom - top) * (right - left))


@kernel
def _shrink(frames: np.ndarray) -> np.ndarray:
    means = np.empty((len(frames), IMAGE_BLOCKS, IMAGE_BLOCKS, frames.shape[3]))
    for row in range(len(frames)):
        block_means(frames[row], means[row])
    return means.reshape(len(frames), IMAGE_BLOCKS**2 * frames.shape[3])
