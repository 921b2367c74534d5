"""Which layers and attributes of an env are its state, and which are constants, handles or onlookers."""

import inspect
import io
import logging
import random
from collections import deque
from collections.abc import Iterator
from enum import Enum
from functools import cache
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType, NoneType
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium import wrappers
from gymnasium.utils import EzPickle
from stable_baselines3.common.monitor import Monitor

from sb3_subgoals._support.extras import is_instance
from sb3_subgoals._support.layers import layers

# These watch the env and change nothing that a search can see.
PASSIVE_WRAPPERS = (
    Monitor,
    wrappers.HumanRendering,
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
    wrappers.RecordVideo,
    wrappers.RenderCollection,
)
ATOMS = (NoneType, bool, int, float, str, bytes, np.generic, Enum)
ATOM_TYPES = frozenset({NoneType, bool, int, float, str, np.int64, np.float64, np.float32, np.bool_})
GENERATORS = (np.random.Generator, np.random.BitGenerator, np.random.RandomState, random.Random, torch.Generator)
STATELESS = (type, FunctionType, BuiltinFunctionType, MethodType, ModuleType, logging.Logger, gym.Space, *GENERATORS)
_CONSTANTS = frozenset(
    {"spec", "metadata", "_metadata", "_cached_spec", "_saved_kwargs", "_ezpickle_args", "_ezpickle_kwargs"}
)
# Tables that never change, and what only drawing reads.
_TOY_TEXT_EXTRAS = frozenset({"P", "desc", "initial_state_distrib", "locs", "locs_colors", "_cliff", "lastaction"})
_MUJOCO_EXTRAS = frozenset({"maze", "_model_names", "init_qpos", "init_qvel", "observation_structure"})
_LIBRARY_CONSTANTS = {
    "gymnasium.envs.toy_text.": _TOY_TEXT_EXTRAS,
    "gymnasium.envs.mujoco.": _MUJOCO_EXTRAS,
    "gymnasium_robotics.": _MUJOCO_EXTRAS,
}
_PYGAME_GEOMETRY = frozenset({"Rect", "FRect", "Vector2", "Vector3"})
_BLANKED = frozenset({"render_mode", "_np_random", "_np_random_seed", "ale", "mujoco_renderer"})


def is_passive(layer: Any) -> bool:
    """A search is for the task's own rewards, so it also leaves out the plugin's bonuses."""
    return isinstance(layer, PASSIVE_WRAPPERS) or is_instance(layer, "sb3_subgoals.wrappers.single", "SubgoalReward")


def active_layers(env: gym.Env) -> list[Any]:
    return [layer for layer in layers(env) if not is_passive(layer)]


def _package_of(value: Any) -> str:
    """Some extension types, such as Box2D's, name no module."""
    return str(getattr(type(value), "__module__", "")).partition(".")[0]


def is_handle(value: Any) -> bool:
    """Whether this is an open file or part of a display, which a copy must do without."""
    if type(value) in ATOM_TYPES:
        return False
    if isinstance(value, list) and value:
        value = value[0]
    drawn = _package_of(value) in ("pygame", "matplotlib") and not is_geometry(value)
    return drawn or isinstance(value, io.IOBase)


def is_geometry(value: Any) -> bool:
    """Games keep positions in these pygame types, so they are state and not display."""
    return type(value).__name__ in _PYGAME_GEOMETRY and _package_of(value) == "pygame"


def constants(layer: Any) -> frozenset[str]:
    return _constants_in(type(layer).__module__)


@cache
def _constants_in(module: str) -> frozenset[str]:
    return _CONSTANTS.union(*(names for prefix, names in _LIBRARY_CONSTANTS.items() if module.startswith(prefix)))


def state_of(layer: Any) -> dict[str, Any]:
    left_out = constants(layer) | _BLANKED
    return {name: value for name, value in vars(layer).items() if name not in left_out and not is_handle(value)}


def held_objects(root: Any) -> Iterator[Any]:
    """``root`` and every random generator or object with attributes that is part of its state."""
    pending, seen = [root], set()
    while pending:
        value = pending.pop()
        if type(value) in ATOM_TYPES or id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, GENERATORS) or is_mujoco_data(value):
            yield value
        elif isinstance(value, (*ATOMS, *STATELESS)):
            continue
        elif isinstance(value, dict | list | tuple | deque | set):
            pending.extend(value.values() if isinstance(value, dict) else value)
        elif isinstance(getattr(value, "__dict__", None), dict):
            yield value
            pending.extend((state_of(value) if isinstance(value, gym.Env | EzPickle) else vars(value)).values())


def comparable_state(layer: Any) -> dict[str, Any]:
    """A handle counts as None, which is what a copy may have in its place."""
    left_out = constants(layer) | _BLANKED
    return {name: None if is_handle(value) else value for name, value in vars(layer).items() if name not in left_out}


def is_stock_minigrid(base: Any) -> bool:
    """Whether only MiniGrid's own code runs in a step, as opposed to a user's ``step`` or objects."""
    return is_instance(base, "minigrid.minigrid_env", "MiniGridEnv") and all(
        code.__module__.startswith("minigrid.")
        for code in (type(base).step, type(base)._reward, *{type(cell) for cell in base.grid.grid if cell})
    )


def is_mujoco_data(value: Any) -> bool:
    return is_instance(value, "mujoco", "MjData")


def state_keeper(env: gym.Env) -> Any:
    """The outermost layer that has ``get_state()`` and ``set_state(state)``, or None."""
    return next((layer for layer in active_layers(env) if _keeps_state(layer.__class__)), None)


@cache
def _keeps_state(kind: Any) -> bool:
    try:  # MuJoCo's set_state(qpos, qvel) is another thing
        inspect.signature(kind.get_state).bind(None)
        inspect.signature(kind.set_state).bind(None, None)
    except AttributeError, TypeError, ValueError:
        return False
    return True


def plain_attributes(layer: Any) -> dict[str, Any]:
    """The numbers and strings, among which may be a step counter that ``get_state`` leaves out."""
    return {name: value for name, value in vars(layer).items() if type(value) in ATOM_TYPES and name not in _BLANKED}
