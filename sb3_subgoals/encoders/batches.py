"""Observations of nested spaces, one at a time and in batches."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

Path = tuple[Any, ...]


def leaves(space: spaces.Space, path: Path = ()) -> Iterator[tuple[Path, spaces.Space]]:
    """The spaces inside nested Dicts and Tuples, each with the subscripts that reach it."""
    if isinstance(space, spaces.Dict):
        for name in sorted(space.spaces, key=str):
            yield from leaves(space[name], (*path, name))
    elif isinstance(space, spaces.Tuple):
        for index, part in enumerate(space.spaces):
            yield from leaves(part, (*path, index))
    else:
        yield path, space


def counts_frames_first(space: spaces.Space, frames: int) -> bool:
    """Whether a stack of ``frames`` still has them on the first axis, as it does not once it is flattened."""
    return all(leaf.shape is not None and leaf.shape[:1] == (frames,) for _, leaf in leaves(space))


def part_at(observations: Any, path: Path) -> Any:
    """The part of an observation, or of a batch, that a path from ``leaves`` reaches."""
    for step in path:
        observations = observations[step]
    return observations


def batch_of(space: spaces.Space, observation: Any) -> Any:
    """One observation as a batch of one, cast to the space's dtypes as a ``DummyVecEnv`` would."""
    if type(observation) is np.ndarray and observation.dtype is space.dtype:
        return observation[None]  # the usual case, at every step
    if isinstance(space, spaces.Dict):
        return {name: batch_of(part, observation[name]) for name, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(batch_of(part, value) for part, value in zip(space.spaces, observation, strict=True))
    if space.shape is None:
        return [observation]
    batch = np.asarray(observation)[None]
    return batch if batch.dtype == space.dtype else cast(batch, space)


def rows_of(space: spaces.Space, batch: Any) -> Sequence[Any]:
    """A batch as a list of observations."""
    if isinstance(space, spaces.Dict):
        columns = [rows_of(part, batch[name]) for name, part in space.spaces.items()]
        return [dict(zip(space.spaces, row, strict=True)) for row in zip(*columns, strict=True)]
    if isinstance(space, spaces.Tuple):
        return list(
            zip(*(rows_of(part, values) for part, values in zip(space.spaces, batch, strict=True)), strict=True)
        )
    return list(batch if space.shape is None else cast(np.asarray(batch), space))


def cast(values: np.ndarray, space: spaces.Space) -> np.ndarray:
    """``values`` in the space's dtype. A NaN must be caught here, since a cast to integers would hide it."""
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise not_finite()
    return values.astype(space.dtype, copy=False)


def not_finite() -> ValueError:
    return ValueError("The observation holds a NaN or an infinity, so it names no state. The step was not recorded.")


def describe(space: spaces.Space) -> list[str]:
    """Text that differs between spaces whose keys would not be comparable."""
    lines = []
    for path, leaf in leaves(space):
        sized = isinstance(leaf, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary)
        if isinstance(leaf, spaces.Box):  # a Box's own text depends on numpy's print options
            text = f"Box({leaf.shape}, {leaf.dtype}, {leaf.low.mean(dtype=float):g}, {leaf.high.mean(dtype=float):g})"
        elif isinstance(leaf, spaces.MultiDiscrete):
            text = f"MultiDiscrete({leaf.nvec.tolist()}, start={leaf.start.tolist()})"
        elif isinstance(leaf, spaces.Discrete):
            text = f"Discrete({leaf.n}, start={leaf.start})"
        else:
            text = type(leaf).__name__ + (str(leaf.shape) if sized else "")
        lines.append("".join(f"[{step!r}]" for step in path) + text)
    return lines
