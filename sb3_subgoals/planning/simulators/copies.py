"""Private copies of a Gymnasium env stack that can be saved and restored cheaply. The live env is only ever read."""

import io
from copy import deepcopy
from pickle import PicklingError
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
from sb3_subgoals.planning.simulators.closures import Rebinder
from sb3_subgoals.planning.simulators.finalizers import drop_finalizers, without_finalizer
from sb3_subgoals.planning.simulators.fingerprints import fingerprint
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
        stand_ins = memo.copy()
        shared = [value for layer in originals for name, value in vars(layer).items() if name in constants(layer)]
        base: Any = live.unwrapped
        if hasattr(base, "forward_model"):
            shared.append(base.forward_model())
        memo.update((id(value), value) for value in shared)
        for original, layer in zip(originals, clones, strict=True):
            for name, value in vars(original).items():
                vars(layer)[name] = value if name in constants(layer) else _stand_in(name, value, draws)
            self._fill(layer, original, memo)
        rebinder = Rebinder(stand_ins, memo)
        rebinder.rebind_copies()
        self._aliases, self._aliased_state = rebinder.aliases, fingerprint(rebinder.aliases)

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
        try:
            vars(layer).update(copy_without_finalizers(state_of(original), memo))
        except UNCOPYABLE as error:
            raise TypeError(
                f"Cannot plan on {type(original).__name__}: its state cannot be copied ({error}). {PLANNABLE}"
            ) from error

    def check_aliases(self) -> None:
        """Call after the live env has moved."""
        if self._aliases and fingerprint(self._aliases) != self._aliased_state:
            raise RuntimeError(
                f"Cannot plan on {self.base}: a function in it refers to a part of the live env's state directly, so a "
                "copy would read that too. Have it go through the env, as in self.position, or make it a method."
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
