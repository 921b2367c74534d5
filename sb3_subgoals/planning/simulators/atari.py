"""Copies of ALE envs, on an emulator of their own."""

import sys
from typing import Any

import gymnasium as gym
import numpy as np

from sb3_subgoals.planning.simulators.copies import EnvCopy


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
