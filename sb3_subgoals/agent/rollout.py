"""Steps the envs for a trainer."""

import math
from collections import deque
from typing import Any

import numpy as np

from sb3_subgoals._support.internals import count_resets
from sb3_subgoals.agent.adapters import Adapter, EnvStep, Observer, VecAdapter
from sb3_subgoals.agent.episode import Episode
from sb3_subgoals.agent.trainer import RESET, Trainer
from sb3_subgoals.encoders.actions import ActionList


class Rollout:
    """``recent`` holds the return and length of the last episodes that ran to their end."""

    def __init__(self, adapter: Adapter, observer: Observer, actions: list[Any], seed: int | None) -> None:
        self.adapter, self.observer, self.actions = adapter, observer, actions
        self.running: list[Episode] = []
        self.recent: deque[tuple[float, int]] = deque(maxlen=100)
        self._seed, self._allowed = seed, ActionList(adapter.action_space).allowed
        self._keys_changed = False  # at a reset
        self._counters, self._resets = [count_resets(env) for env in adapter.local_envs], 0

    def step(self, trainer: Trainer, early_resets: bool) -> tuple[list[Any], EnvStep, bool]:
        """Take one step in every env.

        :return: The actions, their results, and whether the encoder has now changed all keys.
        """
        adapter, observer = self.adapter, self.observer
        may_reset = early_resets and adapter.may_reset
        if self._resets != sum(counter.count for counter in self._counters):
            self.running = []  # someone else, such as an evaluation, has used the env since
        if not self.running:
            self._reset(trainer)
        choices = self._choose(trainer, may_reset)
        if choices[0] == RESET:
            trainer.finish(self.running[0])
            self._reset(trainer)
            choices = self._choose(trainer, may_reset)
        actions = [self.actions[choice] for choice in choices]
        # If the env or the encoder raises, the next step starts afresh and no false edge is recorded.
        running, self.running = self.running, []
        step = adapter.step(actions)
        if not math.isfinite(sum(step.rewards)):
            raise ValueError(f"The env returned a reward that is not finite: {step.rewards}")
        keys, obs_keys = observer.read(step.batch, self._current_infos(step))
        for row, episode in enumerate(running):
            terminated, truncated, info = step.terminated[row], step.truncated[row], step.infos[row]
            key, obs_key, over = keys[row], obs_keys[row], terminated or truncated
            if over and adapter.resets_itself:
                terminal, _ = observer.as_batch(info["terminal_observation"])
                (key,), (obs_key,) = observer.read(terminal, [info])
            trainer.record(episode, choices[row], key, obs_key, step.rewards[row], terminated, info.get("lives", 0))
            if over:
                self.recent.append((episode.score, episode.steps))
                trainer.finish(episode, terminated=terminated, truncated=truncated)
                running[row : row + 1] = [trainer.begin(keys[row], obs_keys[row])] if adapter.resets_itself else []
        self.running, self._resets = running, sum(counter.count for counter in self._counters)
        firsts = adapter.resets_itself and np.logical_or(step.terminated, step.truncated)
        changed = observer.encoder.adapt(step.batch, choices, firsts, step.rewards) or self._keys_changed
        self._keys_changed = False
        return actions, step, changed

    def _choose(self, trainer: Trainer, may_reset: bool) -> list[int]:
        if (masks := self.adapter.masks()) is None:
            return [trainer.act(episode, may_reset) for episode in self.running]
        return [
            trainer.act(episode, may_reset, self._allowed(mask))
            for episode, mask in zip(self.running, masks, strict=True)
        ]

    def _reset(self, trainer: Trainer) -> None:
        self.running = []
        batch, infos = self.adapter.reset(self._seed)
        self._keys_changed |= self.observer.encoder.adapt(batch, None, True)
        keys, obs_keys = self.observer.read(batch, infos)
        self.running, self._seed = [trainer.begin(*seen) for seen in zip(keys, obs_keys, strict=True)], None

    def _current_infos(self, step: EnvStep) -> list[dict[str, Any]]:
        """The infos that belong to ``step.batch``."""
        if not (isinstance(self.adapter, VecAdapter) and self.observer.privileged):
            return step.infos
        rows = zip(step.infos, self.adapter.reset_infos, step.terminated, step.truncated, strict=True)
        return [fresh if terminated or truncated else info for info, fresh, terminated, truncated in rows]
