"""Steps the envs for a learner."""

import math
from collections import deque
from typing import Any

import numpy as np

from sb3_subgoals.agent.adapters import Adapter, Observer, Step, VecAdapter
from sb3_subgoals.agent.episode import Episode
from sb3_subgoals.agent.learner import RESET, Learner
from sb3_subgoals.encoders.actions import ActionList


class ResetCounter:
    """Stands in for an env's ``reset``."""

    def __init__(self, reset: Any) -> None:
        self.reset, self.count = reset, 0

    def __call__(self, **kwargs: Any) -> Any:
        self.count += 1
        return self.reset(**kwargs)


def _reset_counters(adapter: Adapter) -> list[ResetCounter]:
    """One for each env in this process."""
    envs: Any = getattr(adapter.venv.unwrapped, "envs", ()) if isinstance(adapter, VecAdapter) else [adapter.env]
    for env in envs:
        if not isinstance(env.unwrapped.reset, ResetCounter):
            env.unwrapped.reset = ResetCounter(env.unwrapped.reset)
    return [env.unwrapped.reset for env in envs]


class Rollout:
    """``recent`` holds the return and length of the last episodes that ran to their end."""

    def __init__(self, adapter: Adapter, observer: Observer, actions: list[Any], seed: int | None) -> None:
        self.adapter, self.observer, self.actions = adapter, observer, actions
        self.running: list[Episode] = []
        self.recent: deque[tuple[float, int]] = deque(maxlen=100)
        self._seed, self._allowed = seed, ActionList(adapter.action_space).allowed
        self._keys_changed = False  # at a reset
        self._counters, self._resets = _reset_counters(adapter), 0

    def step(self, learner: Learner, early_resets: bool) -> tuple[list[Any], Step, bool]:
        """Take one step in every env.

        :return: The actions, their results, and whether the encoder has now changed all keys.
        """
        adapter, observer = self.adapter, self.observer
        may_reset = early_resets and adapter.may_reset
        if self._resets != sum(counter.count for counter in self._counters):
            self.running = []  # someone else, such as an evaluation, has used the env since
        if not self.running:
            self._reset(learner)
        choices = self._choose(learner, may_reset)
        if choices[0] == RESET:
            learner.finish(self.running[0])
            self._reset(learner)
            choices = self._choose(learner, may_reset)
        actions = [self.actions[choice] for choice in choices]
        # If the env or the encoder raises, the next step starts afresh and no false edge is recorded.
        running, self.running = self.running, []
        step = adapter.step(actions)
        if not math.isfinite(sum(step.rewards)):
            raise ValueError(f"The env returned a reward that is not finite: {step.rewards}")
        keys, sights = observer.read(step.batch, self._current_infos(step))
        for row, episode in enumerate(running):
            terminated, truncated, info = step.terminated[row], step.truncated[row], step.infos[row]
            key, sight, over = keys[row], sights[row], terminated or truncated
            if over and adapter.resets_itself:
                (key,), (sight,) = observer.read(observer.as_batch(info["terminal_observation"])[0], [info])
            learner.record(episode, choices[row], key, sight, step.rewards[row], terminated, info.get("lives", 0))
            if over:
                self.recent.append((episode.score, episode.steps))
                learner.finish(episode, terminated=terminated, truncated=truncated)
                running[row : row + 1] = [learner.begin(keys[row], sights[row])] if adapter.resets_itself else []
        self.running, self._resets = running, sum(counter.count for counter in self._counters)
        firsts = adapter.resets_itself and np.logical_or(step.terminated, step.truncated)
        changed = observer.encoder.adapt(step.batch, choices, firsts, step.rewards) or self._keys_changed
        self._keys_changed = False
        return actions, step, changed

    def _choose(self, learner: Learner, may_reset: bool) -> list[int]:
        if (masks := self.adapter.masks()) is None:
            return [learner.act(episode, may_reset) for episode in self.running]
        return [
            learner.act(episode, may_reset, self._allowed(mask))
            for episode, mask in zip(self.running, masks, strict=True)
        ]

    def _reset(self, learner: Learner) -> None:
        self.running = []
        batch, infos = self.adapter.reset(self._seed)
        self._keys_changed |= self.observer.encoder.adapt(batch, None, True)
        keys, sights = self.observer.read(batch, infos)
        self.running, self._seed = [learner.begin(*seen) for seen in zip(keys, sights, strict=True)], None

    def _current_infos(self, step: Step) -> list[dict[str, Any]]:
        """The infos that belong to ``step.batch``."""
        if not (isinstance(self.adapter, VecAdapter) and self.observer.privileged):
            return step.infos
        rows = zip(step.infos, self.adapter.reset_infos, step.terminated, step.truncated, strict=True)
        return [fresh if terminated or truncated else info for info, fresh, terminated, truncated in rows]
