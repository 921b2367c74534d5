"""Private copies of a Gymnasium env stack that can be saved and restored cheaply. The live env is only ever read."""

import io
import logging
import random
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from enum import Enum
from types import BuiltinFunctionType, CellType, FunctionType, MethodType, ModuleType, NoneType
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium import wrappers
from gymnasium.utils import EzPickle
from stable_baselines3.common.monitor import Monitor

from sb3_subgoals.encoders.batches import leaves
from sb3_subgoals.encoders.features import is_picture
from sb3_subgoals.layers import layers
from sb3_subgoals.planning.actions import mask_method
from sb3_subgoals.planning.simulators.finalizers import drop_finalizers, without_finalizer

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
_ATOMS = (NoneType, bool, int, float, str, bytes, np.generic, Enum)
_ATOM_TYPES = frozenset({NoneType, bool, int, float, str, np.int64, np.float64, np.float32, np.bool_})
_GENERATORS = (np.random.Generator, np.random.BitGenerator, np.random.RandomState, random.Random, torch.Generator)
_STATELESS = (type, FunctionType, BuiltinFunctionType, MethodType, ModuleType, logging.Logger, gym.Space, *_GENERATORS)
_CONSTANTS = frozenset(
    {"spec", "metadata", "_metadata", "_cached_spec", "_saved_kwargs", "_ezpickle_args", "_ezpickle_kwargs"}
)
# Tables that never change, and what only drawing reads.
_TOY_TEXT_EXTRAS = frozenset({"P", "desc", "initial_state_distrib", "locs", "locs_colors", "_cliff", "lastaction"})
_PYGAME_GEOMETRY = frozenset({"Rect", "FRect", "Vector2", "Vector3"})
_PYGAME_ASSETS = frozenset({"Surface", "Font", "Clock"})  # safe to share, as no game state is in them
_BLANKED = frozenset({"render_mode", "_np_random", "_np_random_seed", "ale"})


def is_passive(layer: Any) -> bool:
    """A search is for the task's own rewards, so it also leaves out the plugin's bonuses."""
    return isinstance(layer, PASSIVE_WRAPPERS) or is_instance(layer, "sb3_subgoals.wrappers.single", "SubgoalReward")


def active_layers(env: gym.Env) -> list[Any]:
    return [layer for layer in layers(env) if not is_passive(layer)]


def is_instance(value: Any, module: str, name: str) -> bool:
    """isinstance for a class of an optional package, which is not imported for the purpose."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def _package_of(value: Any) -> str:
    """Some extension types, such as Box2D's, name no module."""
    return str(getattr(type(value), "__module__", "")).partition(".")[0]


def _is_handle(value: Any) -> bool:
    """Whether this is an open file or part of a display, which a copy must do without."""
    if type(value) in _ATOM_TYPES:
        return False
    if isinstance(value, list) and value:
        value = value[0]
    drawn = _package_of(value) in ("pygame", "matplotlib") and not _is_geometry(value)
    return drawn or isinstance(value, io.IOBase)


def _is_geometry(value: Any) -> bool:
    """Games keep positions in these pygame types, so they are state and not display."""
    return type(value).__name__ in _PYGAME_GEOMETRY and _package_of(value) == "pygame"


class _Sink(io.TextIOBase):
    """Stands for an open file in a copy, and discards what is written."""

    def write(self, text: Any) -> int:
        return len(text)

    def __deepcopy__(self, memo: Any) -> "_Sink":
        return self


def _stand_in(name: str, value: Any, draws: bool) -> Any:
    """What a copy has in place of an attribute that is no part of the state."""
    if isinstance(value, io.IOBase):
        return _Sink()
    if draws and is_instance(value, "pygame", "Surface"):
        return value.copy()
    if name == "render_mode":
        return value if draws and value != "human" else None
    first = value[0] if isinstance(value, list) and value else value
    return value if draws and type(first).__name__ in _PYGAME_ASSETS else None


def _observes_frames(stack: list[Any]) -> bool:
    """Whether observations may come from ``render``, which a copy must then be able to call."""
    return stack[-1].render_mode not in (None, "human") and any(
        isinstance(layer, wrappers.AddRenderObservation)
        or any(is_picture(leaf) for _, leaf in leaves(layer.observation_space))
        for layer in stack
    )


def _rebind_closures(state: dict[str, Any], memo: dict[int, Any]) -> None:
    """Have functions that close over the live env close over its copy. ``deepcopy`` would share them as they are."""
    for value in state.values():
        held = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else [value]
        for old in held:
            if isinstance(old, FunctionType) and old.__closure__:
                cells = tuple(_rebound(cell, memo) for cell in old.__closure__)
                memo[id(old)] = new = FunctionType(old.__code__, old.__globals__, old.__name__, old.__defaults__, cells)
                new.__kwdefaults__ = old.__kwdefaults__


def _rebound(cell: CellType, memo: dict[int, Any]) -> CellType:
    with suppress(KeyError, ValueError):  # not part of the env, or empty
        return CellType(memo[id(cell.cell_contents)])
    return cell


def _constants(layer: Any) -> frozenset[str]:
    return _CONSTANTS | _TOY_TEXT_EXTRAS if type(layer).__module__.startswith("gymnasium.envs.toy_text") else _CONSTANTS


def _state_of(layer: Any) -> dict[str, Any]:
    left_out = _constants(layer) | _BLANKED
    return {name: value for name, value in vars(layer).items() if name not in left_out and not _is_handle(value)}


def held_objects(root: Any) -> Iterator[Any]:
    """``root`` and every object with attributes that is part of its state."""
    pending, seen = [root], set()
    while pending:
        value = pending.pop()
        if type(value) in _ATOM_TYPES or id(value) in seen or isinstance(value, (*_ATOMS, *_STATELESS)):
            continue
        seen.add(id(value))
        if isinstance(value, dict | list | tuple | deque | set):
            pending.extend(value.values() if isinstance(value, dict) else value)
        elif isinstance(getattr(value, "__dict__", None), dict):
            yield value
            pending.extend((_state_of(value) if isinstance(value, gym.Env | EzPickle) else vars(value)).values())


def _comparable_state(layer: Any) -> dict[str, Any]:
    """A handle counts as None, which is what a copy may have in its place."""
    left_out = _constants(layer) | _BLANKED
    return {name: None if _is_handle(value) else value for name, value in vars(layer).items() if name not in left_out}


def _leaves(value: Any, seen: set[int]) -> Iterator[Any]:
    if isinstance(value, _ATOMS):
        yield value if value == value else "nan"
    elif isinstance(value, np.ndarray) and value.dtype != object:
        yield value.tobytes()
    elif isinstance(value, dict):
        for item in value.values():
            if type(item) in _ATOM_TYPES and item == item:  # the usual case, without a generator of its own
                yield item
            else:
                yield from _leaves(item, seen)
    elif isinstance(value, list | tuple | deque | np.ndarray | bytearray) or _is_geometry(value):
        for item in value:
            yield from _leaves(item, seen)
    elif isinstance(value, torch.Tensor):
        yield from _leaves(value.tolist(), seen)
    elif isinstance(value, set | frozenset):
        yield frozenset(item for item in value if isinstance(item, (*_ATOMS, tuple)))
    elif not isinstance(value, _STATELESS) and id(value) not in seen:
        seen.add(id(value))
        is_env = isinstance(value, gym.Env | EzPickle)
        yield from _leaves(_comparable_state(value) if is_env else getattr(value, "__dict__", None), seen)
        yield from _leaves([getattr(value, name, None) for name in getattr(type(value), "__slots__", ())], seen)


def fingerprint(value: Any) -> list[Any]:
    """A comparable summary of all the data in an observation or any other object."""
    return list(_leaves(value, set()))


def env_fingerprint(env: gym.Env, ignoring: tuple[type, ...] = ()) -> list[Any]:
    """Equal for an env and a copy in the same state, but for wrappers of the classes in ``ignoring``."""
    base: Any = env.unwrapped
    states: list[Any] = [_comparable_state(layer) for layer in active_layers(env) if not isinstance(layer, ignoring)]
    if hasattr(base, "model_state"):
        states[-1] = base.model_state()
    elif is_instance(base, "ale_py.env", "AtariEnv"):
        states[-1] = base.ale.getRAM(), base.ale.getEpisodeFrameNumber()
    elif _is_stock_minigrid(base):
        movable = [(index, cell) for index, cell in enumerate(base.grid.grid) if cell and cell.type != "wall"]
        states[-1] = base.agent_pos, base.agent_dir, base.step_count, base.carrying, base.mission, movable
    return list(_leaves(states, set(map(id, layers(env)))))


class EnvCopy:
    """A copy of any env stack. A snapshot is a deep copy of each layer's attributes.

    Copying attribute by attribute gets round ``EzPickle``, under which ``deepcopy`` builds a new env, so the envs
    that the stack holds are copied that way too. Random generators are left out of snapshots, so that no simulation
    foresees the live env's luck, or repeats another's.
    """

    def __init__(self, live: gym.Env):
        stack = active_layers(live)
        inner = _inner_envs(live)
        originals, draws = [*inner, *stack], _observes_frames(stack)
        clones: list[Any] = [object.__new__(without_finalizer(type(layer))) for layer in originals]
        memo: dict[int, Any] = dict(zip(map(id, inner), clones, strict=False))
        copies = iter(reversed(clones))
        for layer in reversed(list(layers(live))):  # a passive wrapper stands for the layer below it
            memo[id(layer)] = memo[id(layer.env)] if is_passive(layer) else next(copies)
        shared = [value for layer in originals for name, value in vars(layer).items() if name in _constants(layer)]
        base: Any = live.unwrapped
        if hasattr(base, "forward_model"):
            shared.append(base.forward_model())
        memo.update((id(value), value) for value in shared)
        for original, layer in zip(originals, clones, strict=True):
            for name, value in vars(original).items():
                vars(layer)[name] = value if name in _constants(layer) else _stand_in(name, value, draws)
            _rebind_closures(_state_of(original), memo)
            try:
                vars(layer).update(deepcopy(_state_of(original), memo))
            except (TypeError, RuntimeError) as error:
                raise TypeError(
                    f"Cannot plan on {type(original).__name__}: its state cannot be copied ({error}). Give the "
                    "attribute at fault a __deepcopy__ method, or give the env a forward_model()."
                ) from error
            finally:
                drop_finalizers(copy for key, copy in memo.items() if id(copy) != key)

        self.env, self.base = clones[len(inner)], clones[-1]
        self.masks = mask_method(self.env)
        self._seeded = [self.base, *(env for env in clones[: len(inner)] if isinstance(env, gym.Env))]
        self.rng: np.random.Generator | None = None
        self._copies = list(memo.values())
        self._random = [value for value in self._copies if isinstance(value, (gym.Space, *_GENERATORS))]
        self._pinned = {id(value): value for value in (*shared, *clones, *self._random)}
        owned = {id(source.bit_generator) for source in self._random if isinstance(source, np.random.Generator)}
        self._random = [source for source in self._random if id(source) not in owned]  # seeded through its owner
        self._deep = [vars(layer) for layer in clones]

    def draw_from(self, rng: np.random.Generator) -> None:
        """Take all further randomness from ``rng``."""
        self.rng = self._pinned[id(rng)] = rng
        for env in self._seeded:
            env._np_random = rng
        for source in self._random:
            if isinstance(source, gym.Space):
                source._np_random = rng
            elif isinstance(source, np.random.Generator | np.random.BitGenerator):
                bits: Any = getattr(source, "bit_generator", source)
                bits.state = type(bits)(rng.integers(2**32)).state
            elif isinstance(source, torch.Generator):
                source.manual_seed(int(rng.integers(2**32)))
            else:
                source.seed(int(rng.integers(2**32)))

    def randomness(self) -> list[Any]:
        """Changes whenever the env draws a random number."""
        sources = [source for source in (self.rng, *self._random) if isinstance(source, _GENERATORS)]
        return fingerprint([_generator_state(source) for source in sources])

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, Any]:
        return self.env.step(action)

    def save(self) -> Any:
        return self._copy(self._deep)

    def restore(self, snapshot: Any) -> None:
        for attributes, saved in zip(self._deep, self._copy(snapshot), strict=True):
            attributes.clear()
            attributes.update(saved)
        for env in self._seeded:
            env._np_random = self.rng

    def _copy(self, states: list[dict[str, Any]]) -> list[dict[str, Any]]:
        copies, pinned, memo = [], self._pinned, None
        for state in states:
            copies.append(copy := state.copy())
            for name, value in state.items():
                if type(value) not in _ATOM_TYPES and id(value) not in pinned and not _is_handle(value):
                    memo = memo or pinned.copy()
                    copy[name] = deepcopy(value, memo)
        return copies


def _inner_envs(live: gym.Env) -> list[Any]:
    """What the stack holds that ``deepcopy`` would start anew."""
    stack = set(map(id, layers(live)))
    held = [value for value in held_objects(live) if isinstance(value, EzPickle) and id(value) not in stack]
    if any(is_instance(env, "ale_py.env", "AtariEnv") for env in held):
        raise TypeError(
            f"Cannot plan on {type(live.unwrapped).__name__}: it holds an Atari env, whose emulator can only be copied "
            "at the bottom of a stack of wrappers. Make it a gymnasium.Wrapper of that env."
        )
    return [env for env in held if not hasattr(env, "__deepcopy__")]


def _generator_state(source: Any) -> Any:
    if isinstance(source, np.random.Generator | np.random.BitGenerator):
        return getattr(source, "bit_generator", source).state  # type: ignore[union-attr]
    if isinstance(source, torch.Generator):
        return source.get_state().numpy()
    return source.getstate() if isinstance(source, random.Random) else source.get_state()


class MiniGridCopy(EnvCopy):
    """MiniGrid's steps only move and alter the objects that exist, so shallow records of those are complete."""

    def __init__(self, live: gym.Env):
        super().__init__(live)
        things = [
            value
            for value in self._copies
            if (is_instance(value, "minigrid.core.world_object", "WorldObj") and value.type != "wall")
            or getattr(type(value), "__module__", "") == "minigrid.envs.babyai.core.verifier"
        ]
        self._pinned.update((id(value), value) for value in (*things, self.base.grid))
        self._shallow: list[Any] = [self._deep.pop(), *map(vars, things)]

    def save(self) -> Any:
        wrapper_states = self._deep and self._copy(self._deep)
        return wrapper_states, self.base.grid.grid.copy(), list(map(dict.copy, self._shallow))

    def restore(self, snapshot: Any) -> None:
        wrapper_states, cells, records = snapshot
        deque(map(dict.update, self._shallow, records), maxlen=0)
        self.base.grid.grid[:] = cells
        if wrapper_states:
            super().restore(wrapper_states)
        self.base._np_random = self.rng


class StickyEmulator:
    """An ALE without sticky actions, and the stickiness added outside it, where a snapshot can hold all of it."""

    def __init__(self, live: Any):
        options = {**live._ezpickle_kwargs, "repeat_action_probability": 0.0, "render_mode": None}
        self.emulator = sys.modules["ale_py.env"].AtariEnv(**options).ale
        self.stickiness = live.ale.getFloat("repeat_action_probability")
        self.held: Any = 0
        self.rng: Any = None

    def act(self, action: Any, strength: float = 1.0) -> float:
        if not self.stickiness or self.rng.random() >= self.stickiness:
            self.held = action
        return self.emulator.act(self.held, strength)

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, method := getattr(self.emulator, name))
        return method


class AtariCopy(EnvCopy):
    """Runs on an emulator of its own, which later copies of the same env take over: loading a game is slow."""

    def __init__(self, live: gym.Env, earlier: EnvCopy | None):
        super().__init__(live)
        base: Any = live.unwrapped
        self.ale: StickyEmulator = earlier.ale if isinstance(earlier, AtariCopy) else StickyEmulator(base)
        self.base.ale = self.ale
        self._deep.pop()
        self.ale.emulator.restoreState(base.ale.cloneState())

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, Any]:
        """A lost life ends a simulation. It costs no reward, and a search for novelty would be drawn to it."""
        lives = self.ale.lives()
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, terminated or self.ale.lives() < lives, truncated, info

    def save(self) -> Any:
        return super().save(), self.ale.emulator.cloneState(), self.ale.held

    def restore(self, snapshot: Any) -> None:
        wrapper_states, state, self.ale.held = snapshot
        super().restore(wrapper_states)
        self.ale.emulator.restoreState(state)
        self.ale.rng = self.rng

    def draw_from(self, rng: np.random.Generator) -> None:
        super().draw_from(rng)
        self.ale.rng = rng


def _is_stock_minigrid(base: Any) -> bool:
    """Whether only MiniGrid's own code runs in a step, as opposed to a user's ``step`` or objects."""
    return is_instance(base, "minigrid.minigrid_env", "MiniGridEnv") and all(
        code.__module__.startswith("minigrid.")
        for code in (type(base).step, type(base)._reward, *{type(cell) for cell in base.grid.grid if cell})
    )


def make_copy(live: gym.Env, earlier: EnvCopy | None = None) -> EnvCopy:
    if is_instance(live.unwrapped, "ale_py.env", "AtariEnv"):
        return AtariCopy(live, earlier)
    return MiniGridCopy(live) if _is_stock_minigrid(live.unwrapped) else EnvCopy(live)
