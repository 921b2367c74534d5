"""Tying goal guidance to a learner."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from typing import Any

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecNormalize

from sb3_subgoals.guidance.demonstrations import Columns
from sb3_subgoals.guidance.goals.guide import GoalGuide
from sb3_subgoals.guidance.guide import DEMONSTRATION_UPDATES, Guide
from sb3_subgoals.guidance.transitions import Transitions
from sb3_subgoals.shaping.diagnostics import GuidanceStatus
from sb3_subgoals.shaping.shaper import Shaper, Step


def outermost_normaliser(model: BaseAlgorithm) -> VecNormalize | None:
    """The learner's ``VecNormalize``, unless a frame stack lies outside it. Guidance stores what goes into it."""
    normaliser = model.get_vec_normalize_env()
    return normaliser if normaliser and normaliser.observation_space == model.observation_space else None


class TransitionReader:
    """The learner's steps with whole observations, as they were before any ``VecNormalize``."""

    def __init__(self, model: BaseAlgorithm) -> None:
        self._normaliser = outermost_normaliser(model)
        self._last = self._original(model._last_obs)

    def read(self, actions: np.ndarray, step: Step, dones: list[bool], observations: Any, infos: Any) -> Transitions:
        before, self._last = self._last, self._original(observations)
        after = self._last
        if any(dones):  # a finished env's row holds the first observation of its next episode
            after = {name: values.copy() for name, values in after.items()}
            for row in np.flatnonzero(dones):
                last = infos[row].get("terminal_observation")
                if last is not None and self._normaliser:
                    last = self._normaliser.unnormalize_obs(last)
                for name, values in after.items():
                    value = before[name][row] if last is None else np.ravel(last[name])
                    values[row] = value if values.dtype.kind == "f" else np.rint(value)
        if None in step.source:  # someone else may have moved the env, which must not look like a step to there
            known = np.array([key is not None for key in step.source])[:, None]
            before = {name: np.where(known, values, after[name]) for name, values in before.items()}
        rewards, terminated = np.array(step.reward), np.array(step.terminated)
        return Transitions(before, np.array(actions), rewards, after, terminated, np.array(dones))

    def _original(self, observations: Any) -> Columns:
        """A copy, since a replay buffer reshapes the parts of a Dict in place."""
        observations = self._normaliser.old_obs if self._normaliser else observations
        return {name: np.array(values).reshape(len(values), -1) for name, values in observations.items()}


class GoalsFirst(Guide):
    """The guide of a task with goals. The usual guidance takes over only where that of ``goals`` cannot help."""

    def __init__(self, model: BaseAlgorithm, shaper: Shaper, max_bytes: int) -> None:
        super().__init__(model, shaper, max_bytes // 2)
        self.max_bytes, self._diagnostics = max_bytes, shaper.diagnostics
        self.goals = GoalGuide(model, self.experience.as_input, max_bytes // 2)
        self._usual_is_on = False

    @property
    def nbytes(self) -> int:
        return super().nbytes + self.goals.steps.nbytes

    def start(self) -> None:
        super().start()
        self.goals.start()
        self._transitions = TransitionReader(self.model)
        self._usual_is_on = not self.goals.is_in_charge
        self._publish_goals()

    def follow(self, actions: np.ndarray, step: Step, dones: list[bool], observations: Any, infos: Any) -> None:
        """``record``, with the ``infos`` that hold the last observation of an episode."""
        if not self.goals.obstacle:
            self.goals.record(self._transitions.read(actions, step, dones, observations, infos))
        if self._usual_is_on:
            self.record(actions, step, dones, observations)

    def train(self) -> None:
        trained = self.goals.train()
        if self._usual_is_on == self.goals.is_in_charge:
            self.start()
        elif self._usual_is_on:
            super().train()
        if trained:
            self._publish_goals()

    def finish(self) -> None:
        if self._usual_is_on:
            super().finish()
        self.goals.finish()
        self._publish_goals()

    @contextmanager
    def demonstration(self, updates: int = DEMONSTRATION_UPDATES) -> Iterator[None]:
        handover = copy(self.goals.handover)
        try:
            with super().demonstration(updates):
                yield
        finally:
            self.goals.flush()
            self.goals.handover = handover

    def to_groups(self) -> dict[str, Columns]:
        return super().to_groups() | {"goals": self.goals.to_arrays()}

    def restore(self, groups: Mapping[str, Any]) -> None:
        super().restore(groups)
        if "goals" in groups:
            self.goals.restore(groups["goals"])

    def _publish_goals(self) -> None:
        goals, diagnostics = self.goals, self._diagnostics
        diagnostics.goals, diagnostics.goal_guided = goals.describe(), goals.is_in_charge
        self.updates, goals.new_updates = self.updates + goals.new_updates, 0
        if goals.is_in_charge:
            diagnostics.guidance = GuidanceStatus(self.updates, {"goals": goals.strength})
