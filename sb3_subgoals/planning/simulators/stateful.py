"""Copies of envs that save and restore themselves, through ``get_state()`` and ``set_state(state)``."""

from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np

from sb3_subgoals.planning.simulators.attributes import (
    GENERATORS,
    held_objects,
    plain_attributes,
    state_keeper,
    state_of,
)
from sb3_subgoals.planning.simulators.copies import UNCOPYABLE, EnvCopy, copy_without_finalizers
from sb3_subgoals.planning.simulators.fingerprints import fingerprint
from sb3_subgoals.planning.simulators.generators import generator_state, set_generator_state


def detached(state: Any) -> Any:
    """A state that later steps cannot alter. One that cannot be copied is taken for an engine's own snapshot."""
    try:
        return deepcopy(state)
    except UNCOPYABLE:
        return state


class StatefulCopy(EnvCopy):
    """An attribute that cannot be copied, such as an engine, is shared with the live env: see :class:`LiveState`.

    A state may well hold the env's random generators, so their streams are carried on across a restore.
    """

    def __init__(self, live: gym.Env):
        super().__init__(live)
        self._keeper = state_keeper(self.env)
        self._deep = [state for state in self._deep if state is not vars(self._keeper) and state is not vars(self.base)]
        self._spare = deepcopy(live.unwrapped._np_random) or np.random.default_rng(0)
        self._generators = self._find_generators()

    def _fill(self, layer: Any, original: Any, memo: dict[int, Any]) -> None:
        for name, value in state_of(original).items():
            trial = memo.copy()  # a failure leaves half-made copies in it
            try:
                vars(layer)[name] = copy_without_finalizers(value, trial)
                memo.update(trial)
            except UNCOPYABLE:
                vars(layer)[name] = memo[id(value)] = value

    def save(self) -> Any:
        self.base._np_random = self._spare
        state = detached(self._keeper.get_state())
        self.base._np_random = self.rng
        return super().save(), state, plain_attributes(self.base)

    def restore(self, snapshot: Any) -> None:
        wrapper_states, state, plain = snapshot
        streams = list(map(generator_state, self._generators))
        self.base._np_random = self._spare  # so that the search's own generator is not wound back
        self._keeper.set_state(detached(state))
        vars(self.base).update(plain)
        super().restore(wrapper_states)
        if streams:
            self._generators = self._find_generators()  # set_state may have put others in their place
            self._random = [*(source for source in self._random if isinstance(source, gym.Space)), *self._generators]
            for source, stream in zip(self._generators, streams, strict=False):
                set_generator_state(source, stream)

    def _find_generators(self) -> list[Any]:
        return [value for value in held_objects(self.env) if isinstance(value, GENERATORS)]


class LiveState:
    """A live env's state, to put back if simulations have moved an engine that its copy shares."""

    def __init__(self, live: gym.Env):
        self._keeper = state_keeper(live)
        self._state = None if self._keeper is None else detached(self._keeper.get_state())

    def put_back(self) -> None:
        if self._keeper is None:
            return
        # None is also all that a fingerprint sees of an engine's opaque snapshot.
        if None in (now := fingerprint(self._keeper.get_state())) or now != fingerprint(self._state):
            self._keeper.set_state(detached(self._state))
