"""Recorded episodes: reading them from Minari or from plain data, and checking them against an env's spaces."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from sb3_subgoals._support.extras import require

FIELDS = "observations", "actions", "rewards", "terminations", "truncations"
# A value may lie this share of a Box's span outside it, as rounding to another precision can leave it.
ROUNDING = 1e-5


class Recording(NamedTuple):
    """One episode. ``observations`` is a batch with one more row than there are steps."""

    observations: Any
    actions: np.ndarray
    rewards: np.ndarray
    terminated: bool  # at its last step; otherwise it was cut short


def as_episodes(demonstrations: Any) -> Iterable[Any]:
    """Something that can be read more than once. A string names a Minari data set on this computer."""
    if isinstance(demonstrations, str):
        return require("minari", "minari").load_dataset(demonstrations)
    if isinstance(demonstrations, Mapping | bytes) or not isinstance(demonstrations, Iterable):
        raise TypeError(
            "demonstrations must be a Minari data set, its id, or an iterable of episodes; "
            f"got {type(demonstrations).__name__}. For a single episode, pass [episode]."
        )
    return list(demonstrations) if isinstance(demonstrations, Iterator) else demonstrations


def read_recordings(episodes: Iterable[Any], observed: spaces.Space, acted: spaces.Space) -> Iterator[Recording]:
    """Each episode that has a step, cast to the spaces' dtypes. One that does not fit them is a ``ValueError``."""
    for number, episode in enumerate(episodes):
        try:
            recording = _read(episode, observed, acted)
        except ValueError as error:
            raise ValueError(f"Demonstration {number} does not fit this env: {error}") from None
        if recording:
            yield recording


def _read(episode: Any, observed: spaces.Space, acted: spaces.Space) -> Recording | None:
    fields = {
        name: episode.get(name) if isinstance(episode, Mapping) else getattr(episode, name, None) for name in FIELDS
    }
    if missing := [name for name, values in fields.items() if values is None]:
        raise ValueError(f"it has no {', '.join(missing)}. An episode needs {', '.join(FIELDS)}.")
    rewards = _numbers("rewards", fields["rewards"]).astype(float)
    if rewards.ndim != 1:
        raise ValueError(f"rewards must have one number for each step; got shape {rewards.shape}.")
    if not len(rewards):
        return None
    terminations, truncations = (
        _batch(name, fields[name], spaces.Discrete(2), len(rewards)) for name in ("terminations", "truncations")
    )
    if (ends := np.flatnonzero((terminations | truncations)[:-1])).size:
        raise ValueError(f"it ends at step {ends[0]} of {len(rewards)} and goes on. Give each episode separately.")
    actions = _batch("actions", fields["actions"], acted, len(rewards))
    observations = _batch("observations", fields["observations"], observed, len(rewards) + 1)
    return Recording(observations, actions, rewards, bool(terminations[-1]))


def _batch(name: str, values: Any, space: spaces.Space, rows: int) -> Any:
    if isinstance(space, spaces.Dict):
        if isinstance(values, list | tuple | np.ndarray) and all(isinstance(row, Mapping) for row in values):
            values = {key: [row.get(key) for row in values] for key in (values[0] if len(values) else ())}
        if not isinstance(values, Mapping) or set(values) != set(space.spaces):
            given = sorted(values) if isinstance(values, Mapping) else type(values).__name__
            raise ValueError(f"{name} must have the keys {sorted(space.spaces)}; got {given}.")
        return {key: _batch(f"{name}[{key!r}]", values[key], part, rows) for key, part in space.spaces.items()}
    if isinstance(values, Mapping):
        raise ValueError(
            f"{name} have the keys {list(values)}, but the env's space is {space}. "
            "Record with the observation wrappers that the learner's env has."
        )
    if space.shape is None:
        raise ValueError(f"{name} of the space {space} cannot be demonstrated.")
    array = _numbers(name, values)
    if array.shape != (rows, *space.shape):
        hint = ": one row more than there are steps" if name.startswith("observations") else ""
        raise ValueError(f"{name} must have shape {(rows, *space.shape)}{hint}; got {array.shape}.")
    low, high = _bounds(space)
    outside = (array < low) | (array > high)
    if np.dtype(space.dtype).kind != "f" and array.dtype.kind == "f":
        outside |= array != np.rint(array)
    if outside.any():
        place = tuple(np.argwhere(outside)[0])
        raise ValueError(f"{name} hold {array[place]} at step {place[0]}, which is outside {space}.")
    return array.astype(space.dtype)


def _numbers(name: str, values: Any) -> np.ndarray:
    try:
        array = np.asarray(values)
    except ValueError:
        raise ValueError(f"{name} must have the same shape at every step.") from None
    if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite numbers.")
    return array


def _bounds(space: spaces.Space) -> tuple[Any, Any]:
    if isinstance(space, spaces.Box):
        low, high = space.low.astype(float), space.high.astype(float)
        slack = ROUNDING * np.nan_to_num(high - low, posinf=1.0)
        return low - slack, high + slack
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return space.start, space.start + (space.n if isinstance(space, spaces.Discrete) else space.nvec) - 1
    return 0, 1
