"""Behaviour vectors derived from observations, for users who give no behaviour function."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from sb3_subgoals.encoders.features import block_means

MAX_SIZE = 1024  # a larger array is shrunk like an image, since every node stores a behaviour
IMAGE_BLOCKS = 16  # to a side, which makes a block about as large as a sprite
IMAGE_LEVELS = 12  # few enough to hide flicker and animation, and enough to keep sprites

Writer = Callable[[Any, np.ndarray], None]


def derive_behaviour(space: spaces.Space) -> tuple[int, Writer]:
    """The length of the behaviour vector for a space, and a function that writes an observation's into an array.

    Numbers are taken as they are, categories are one-hot, images are shrunk, and text is left out.

    >>> size, write = derive_behaviour(spaces.Tuple([spaces.Discrete(3), spaces.Box(0, 9, (1,))]))
    >>> write((1, np.array([7.0])), vector := np.empty(size))
    >>> vector
    array([0., 1., 0., 7.])
    """
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return _joined(space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces))
    if isinstance(space, spaces.Discrete) and space.n <= MAX_SIZE:
        start = int(space.start)

        def one_hot(observation: Any, out: np.ndarray) -> None:
            if not 0 <= (index := int(observation) - start) < len(out):
                raise ValueError(f"The observation {observation} is not in its space, {space}.")
            out.fill(0.0)
            out[index] = 1.0

        return int(space.n), one_hot
    if not isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        return 0, lambda observation, out: None
    shape = space.shape or ()
    if math.prod(shape) > MAX_SIZE:
        return _shrunk(
            shape, float(np.max(space.high)) - float(np.min(space.low)) if isinstance(space, spaces.Box) else 0.0
        )

    def flat(observation: Any, out: np.ndarray) -> None:
        out[:] = observation.ravel() if type(observation) is np.ndarray else np.ravel(observation)

    return math.prod(shape), flat


def _joined(parts: Any) -> tuple[int, Writer]:
    size, writers = 0, []
    for key, space in parts:
        length, write = derive_behaviour(space)
        if length:
            writers.append((key, slice(size, size + length), write))
            size += length

    def joined(observation: Any, out: np.ndarray) -> None:
        for key, place, write in writers:
            write(observation[key], out[place])

    return size, joined


def _shrunk(shape: tuple[int, ...], span: float) -> tuple[int, Writer]:
    # A short first axis is channels or stacked frames, of which the last is kept.
    stacked = len(shape) == 4 or (len(shape) == 3 and shape[0] < shape[2])
    height, *rest = shape[stacked:]
    channels = rest[-1] if len(rest) == 2 and rest[-1] <= 4 else 1
    width = math.prod(rest) // channels
    columns = min(IMAGE_BLOCKS, width)
    blocks = min(IMAGE_BLOCKS**2 // columns, height), columns, channels

    def shrink(observation: Any, out: np.ndarray) -> None:
        image = np.ascontiguousarray(observation[-1] if stacked else observation)
        block_means(image.reshape(height, width, channels), out.reshape(blocks))
        if 0 < span < math.inf:
            np.rint(out * (IMAGE_LEVELS / span), out=out)

    return math.prod(blocks), shrink
