"""Spaces as plain data, so that a saved agent can predict without an env and without pickle."""

from typing import Any

import numpy as np
from gymnasium import spaces


def space_to_data(space: spaces.Space) -> list[Any]:
    """All that the encoders and the list of actions need of a space, fit for JSON.

    >>> space_from_data(space_to_data(spaces.Dict(x=spaces.Discrete(3, start=1))))
    Dict('x': Discrete(3, start=1))
    """
    if isinstance(space, spaces.Dict):
        return ["Dict", [[name, space_to_data(part)] for name, part in space.spaces.items()]]
    if isinstance(space, spaces.Tuple):
        return ["Tuple", [space_to_data(part) for part in space.spaces]]
    if isinstance(space, spaces.Discrete):
        return ["Discrete", int(space.n), int(space.start)]
    if isinstance(space, spaces.MultiDiscrete):
        return ["MultiDiscrete", space.nvec.tolist(), space.start.tolist(), str(space.dtype)]
    if isinstance(space, spaces.MultiBinary):
        return ["MultiBinary", list(space.shape)]
    if isinstance(space, spaces.Box):
        bounds = [bound.item(0) if len(np.unique(bound)) == 1 else bound.tolist() for bound in (space.low, space.high)]
        return ["Box", *bounds, list(space.shape), str(space.dtype)]
    return ["Space", None if space.shape is None else list(space.shape), space.dtype and str(space.dtype)]


def space_from_data(data: list[Any]) -> spaces.Space:
    match data:
        case ["Dict", parts]:
            return spaces.Dict([(name, space_from_data(part)) for name, part in parts])
        case ["Tuple", parts]:
            return spaces.Tuple([space_from_data(part) for part in parts])
        case ["Discrete", n, start]:
            return spaces.Discrete(n, start=start)
        case ["MultiDiscrete", sizes, starts, dtype]:
            return spaces.MultiDiscrete(sizes, dtype, start=starts)
        case ["MultiBinary", shape]:
            return spaces.MultiBinary(shape)
        case ["Box", low, high, shape, dtype]:
            return spaces.Box(np.full(shape, low, dtype), np.full(shape, high, dtype), dtype=dtype)
        case ["Space", shape, dtype]:
            return spaces.Space(shape, dtype)
    raise ValueError(f"{data!r} describes no space")
