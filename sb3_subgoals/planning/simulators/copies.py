"""Private copies of a Gymnasium env stack that can be saved and restored cheaply. The live env is only ever read."""

import io
from contextlib import suppress
from copy import deepcopy
from pickle import PicklingError
from types import CellType, FunctionType
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import wrappers
from gymnasium.utils import EzPickle

from sb3_subgoals._support.extras import is_instance
from sb3_subgoals._support.layers import layers
from sb3_subgoals.encoders.actions import mask_method
from sb3_subgoals.encoders.batches import leaves
from sb3_subgoals.encoders.features import is_picture
from sb3_subgoals.planning.simulators.attributes import (
    ATOM_TYPES,
    GENERATORS,
    active_layers,
    constants,
    held_objects,
    is_handle,
    is_passive,
    state_of,
)
from sb3_subgoals.planning.simulators.finalizers import drop_finalizers, without_finalizer
from sb3_subgoals.planning.simulators.generators import generator_position, reseed

_PYGAME_ASSETS = frozenset({"Surface", "Font", "Clock"})  # safe to share, as no game state is in them
UNCOPYABLE = (TypeError, RuntimeError, ValueError, PicklingError)
PLANNABLE = (
    "Give the env get_state() and set_state(state), which save and restore all that step changes, or a forward_model()."
)


class _Sink(io.TextIOBase):
    """Stands for an open file in a copy, and discards what is written."""

    def write(self, text: Any) -> int:
        return len(text)

    def __deepcopy__(self, memo: Any) -> _Sink:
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


def _rebound_closures(state: dict[str, Any], memo: dict[int, Any]) -> dict[int, FunctionType]:
    """By id, a stand-in for each closure in ``state``, which refers to the copy in place of the live env."""
    closures = {}
    for value in state.values():
        held = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else [value]
        for old in held:
            if isinstance(old, FunctionType) and old.__closure__:
                cells = tuple(_rebound(cell, memo) for cell in old.__closure__)
                closures[id(old)] = FunctionType(
                    old.__code__, old.__globals__, old.__name__, old.__defaults__, cells, old.__kwdefaults__
                )
    return closures


def _with_closures(value: Any, closures: dict[int, FunctionType]) -> Any:
    """A copied attribute, with the stand-ins put in. ``deepcopy`` shares functions, whatever its memo says."""
    if isinstance(value, dict | list):
        for place, item in list(value.items() if isinstance(value, dict) else enumerate(value)):
            if id(item) in closures:
                value[place] = closures[id(item)]
    elif isinstance(value, tuple) and any(id(item) in closures for item in value):
        return tuple.__new__(type(value), [closures.get(id(item), item) for item in value])
    return closures.get(id(value), value)


def _rebound(cell: CellType, memo: dict[int, Any]) -> CellType:
    with suppress(KeyError, ValueError):  # not part of the env, or empty
        return CellType(memo[id(cell.cell_contents)])
    return cell


def copy_without_finalizers(value: Any, memo: dict[int, Any]) -> Any:
    try:
        return deepcopy(value, memo)
    finally:
        drop_finalizers(copy for key, copy in memo.items() if id(copy) != key)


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
        shared = [value for layer in originals for name, value in vars(layer).items() if name in constants(layer)]
        base: Any = live.unwrapped
        if hasattr(base, "forward_model"):
            shared.append(base.forward_model())
        memo.update((id(value), value) for value in shared)
        for original, layer in zip(originals, clones, strict=True):
            for name, value in vars(original).items():
                vars(layer)[name] = value if name in constants(layer) else _stand_in(name, value, draws)
            self._fill(layer, original, memo)

        self.env, self.base = clones[len(inner)], clones[-1]
        self.masks = mask_method(self.env)
        self._seeded = [self.base, *(env for env in clones[: len(inner)] if isinstance(env, gym.Env))]
        self.rng: np.random.Generator | None = None
        self._copies = list(memo.values())
        self._random = [value for value in self._copies if isinstance(value, (gym.Space, *GENERATORS))]
        self._pinned = {id(value): value for value in (*shared, *clones, *self._random)}
        owned = {id(source.bit_generator) for source in self._random if isinstance(source, np.random.Generator)}
        self._random = [source for source in self._random if id(source) not in owned]  # seeded through its owner
        self._deep = [vars(layer) for layer in clones]

    def _fill(self, layer: Any, original: Any, memo: dict[int, Any]) -> None:
        closures = _rebound_closures(state_of(original), memo)
        try:
            state = copy_without_finalizers(state_of(original), memo)
        except UNCOPYABLE as error:
            raise TypeError(
                f"Cannot plan on {type(original).__name__}: its state cannot be copied ({error}). {PLANNABLE}"
            ) from error
        vars(layer).update(
            {name: _with_closures(value, closures) for name, value in state.items()} if closures else state
        )

    def draw_from(self, rng: np.random.Generator) -> None:
        """Take all further randomness from ``rng``."""
        self.rng = self._pinned[id(rng)] = rng
        for env in self._seeded:
            env._np_random = rng
        for source in self._random:
            if isinstance(source, gym.Space):
                source._np_random = rng
            else:
                reseed(source, rng)

    def randomness(self) -> list[Any]:
        """Changes whenever the env draws a random number."""
        sources = [source for source in (self.rng, *self._random) if isinstance(source, GENERATORS)]
        return [generator_position(source) for source in sources]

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
                if type(value) not in ATOM_TYPES and id(value) not in pinned and not is_handle(value):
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
