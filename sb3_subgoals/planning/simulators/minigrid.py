"""Cheap snapshots of MiniGrid and BabyAI envs."""

from collections import deque
from typing import Any

import gymnasium as gym

from sb3_subgoals._support.extras import is_instance
from sb3_subgoals.planning.simulators.copies import EnvCopy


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
        deque(map(dict.update, self._shallow, records, strict=True), maxlen=0)
        self.base.grid.grid[:] = cells
        if wrapper_states:
            super().restore(wrapper_states)
        self.base._np_random = self.rng
