"""Comparable summaries of the data in an env or an observation."""

from collections import deque
from collections.abc import Iterable, Iterator
from operator import length_hint
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.utils import EzPickle

from sb3_subgoals._support.extras import is_instance
from sb3_subgoals._support.layers import layers
from sb3_subgoals.planning.simulators.attributes import (
    ATOM_TYPES,
    ATOMS,
    STATELESS,
    active_layers,
    comparable_state,
    is_geometry,
    is_mujoco_data,
    is_stock_minigrid,
    plain_attributes,
    state_keeper,
)

SHORT_ARRAY = 16  # up to this size, each element is a part of its own
_TWISTER_WORDS = (624, 625)


def _leaves(value: Any, seen: set[int]) -> Iterator[Any]:
    if isinstance(value, ATOMS):
        yield value if value == value else "nan"
    elif isinstance(value, np.ndarray) and value.dtype != object:
        yield from _leaves(tuple(value.ravel().tolist()), seen) if value.size <= SHORT_ARRAY else [value.tobytes()]
    elif _is_generator_state(value):
        return
    elif isinstance(value, dict):
        for item in value.values():
            if type(item) in ATOM_TYPES and item == item:  # the usual case, without a generator of its own
                yield item
            else:
                yield from _leaves(item, seen)
    elif isinstance(value, tuple) or is_geometry(value):
        for item in value:
            if type(item) in ATOM_TYPES and item == item:
                yield item
            else:
                yield from _leaves(item, seen)
    elif isinstance(value, list | deque | np.ndarray | bytearray):
        yield tuple(_leaves(tuple(value), seen))  # as one, so that what follows keeps its position
    elif is_mujoco_data(value):
        yield from _leaves((value.time, value.qpos, value.qvel, value.act, value.mocap_pos), seen)
    elif isinstance(value, torch.Tensor):
        yield from _leaves(value.tolist(), seen)
    elif isinstance(value, set | frozenset):
        yield frozenset(item for item in value if isinstance(item, (*ATOMS, tuple)))
    elif not isinstance(value, STATELESS) and id(value) not in seen:
        seen.add(id(value))
        is_env = isinstance(value, gym.Env | EzPickle)
        yield from _leaves(comparable_state(value) if is_env else getattr(value, "__dict__", None), seen)
        yield from _leaves([getattr(value, name, None) for name in getattr(type(value), "__slots__", ())], seen)


def _is_generator_state(value: Any) -> bool:
    """Whether this came from a NumPy or ``random`` generator, as part of what a ``get_state`` returns."""
    if isinstance(value, dict):
        return "bit_generator" in value
    if not isinstance(value, tuple) or len(value) not in (3, 5):
        return False
    return (
        isinstance(value[0], str | int)
        and isinstance(value[1], tuple | np.ndarray)
        and length_hint(value[1]) in _TWISTER_WORDS
    )


def size_of(summary: Iterable[Any]) -> int:
    """About how many bytes a fingerprint's data take."""
    return sum(
        len(leaf) if isinstance(leaf, bytes) else size_of(leaf) if type(leaf) is tuple else 8 for leaf in summary
    )


def fingerprint(value: Any) -> list[Any]:
    """A comparable summary of all the data in an observation or any other object."""
    return list(_leaves(tuple(value) if isinstance(value, list) else value, set()))


def env_fingerprint(env: gym.Env) -> list[Any]:
    """Equal for an env and a copy in the same state."""
    base: Any = env.unwrapped
    states: list[Any] = [comparable_state(layer) for layer in active_layers(env)]
    if (keeper := state_keeper(env)) is not None:
        state = keeper.get_state()
        states[active_layers(env).index(keeper)] = None
        states[-1] = tuple(state) if isinstance(state, list) else state, plain_attributes(base)
    elif hasattr(base, "model_state"):
        states[-1] = base.model_state()
    elif is_instance(base, "ale_py.env", "AtariEnv"):
        states[-1] = base.ale.getRAM(), base.ale.getEpisodeFrameNumber()
    elif is_stock_minigrid(base):
        movable = [(index, cell) for index, cell in enumerate(base.grid.grid) if cell and cell.type != "wall"]
        states[-1] = base.agent_pos, base.agent_dir, base.step_count, base.carrying, base.mission, movable
    return list(_leaves(tuple(states), set(map(id, layers(env)))))
