"""The ``ignore=`` option: parts and columns that the user leaves out of the state."""

import math
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np
from gymnasium import spaces

from sb3_subgoals.encoders.batches import Path

IgnoreOption = str | int | Iterable[str | int] | Mapping[str, Any] | None


def plain_ignore(ignore: Any) -> list[str | int] | dict[str, Any] | None:
    """``ignore`` as data that JSON keeps: a list of keys or numbers, or a dict of the same by key."""
    if ignore is None:
        return None
    if isinstance(ignore, Mapping) and all(isinstance(key, str) for key in ignore):
        return {key: plain_ignore(inner) for key, inner in ignore.items()} or None
    items = [ignore] if isinstance(ignore, str) or not isinstance(ignore, Iterable) else list(ignore)
    if isinstance(ignore, Mapping) or not all(
        isinstance(item, str | Integral) and type(item) is not bool for item in items
    ):
        raise ValueError(f"ignore takes Dict keys, column numbers, or a dict of columns by key; got {ignore!r}")
    return [item if isinstance(item, str) else int(item) for item in items] or None


def ignored_columns(space: spaces.Space, ignore: Any, path: Path = ()) -> dict[Path, np.ndarray | None]:
    """By path, the columns that a ``plain_ignore`` leaves out of ``space``; None for all that the path reaches."""
    where = "the observation" + "".join(f"[{step!r}]" for step in path)
    if isinstance(space, spaces.Dict | spaces.Tuple):
        names = list(space.spaces) if isinstance(space, spaces.Dict) else list(range(len(space)))
        found: dict[Path, np.ndarray | None] = {}
        for name, inner in ignore.items() if isinstance(ignore, dict) else ((name, None) for name in ignore):
            if name not in names:
                raise ValueError(f"ignore names {name!r}, but the parts of {where} are {names}.")
            found |= {(*path, name): None} if inner is None else ignored_columns(space[name], inner, (*path, name))
        return found
    size = math.prod(space.shape or (1,))
    if isinstance(ignore, dict) or not all(isinstance(column, int) and -size <= column < size for column in ignore):
        raise ValueError(f"ignore names {ignore!r}, but {where} is an array with the columns 0 to {size - 1}.")
    columns = np.unique(np.array(ignore) % size)
    return {path: columns if len(columns) < size else None}
