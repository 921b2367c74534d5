"""The goal guide: it follows a learner's steps, and trains its policy to head for the next subgoal to any goal."""

import dataclasses
import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from sb3_subgoals._support.checks import check_size
from sb3_subgoals._support.interrupts import HeldInterrupt
from sb3_subgoals.guidance.demonstrations import Columns
from sb3_subgoals.guidance.goals.handover import SOLVED, Handover
from sb3_subgoals.guidance.goals.outcomes import Outcomes
from sb3_subgoals.guidance.goals.steps import GoalSteps
from sb3_subgoals.guidance.goals.teacher import GoalTeacher, Labels
from sb3_subgoals.guidance.imitation import Imitator, Manner, q_temperature, trainable_network
from sb3_subgoals.guidance.objective import MAX_DISCOUNT
from sb3_subgoals.guidance.transitions import Transitions
from sb3_subgoals.shaping.diagnostics import SETTLING_STEPS
from sb3_subgoals.shaping.progress import ramp

UPDATES_PER_STEP, BATCH_ROWS, MAX_UPDATES = 0.25, 256, 2048
CLOSING_UPDATES = 256
# A long run of updates has the time to settle, so its learning rate falls to 0 from several times the usual one.
LONG_RUN, BOLD_RATE = 64, 3.0
# The least timesteps between updates, and between studies. A study reads every stored step, so they become rarer.
PAUSE, STUDY_PAUSE, STORED_PER_STUDIED = 16, 256, 64
# Labels made at a study, for each timestep until the next.
LABELS_PER_STEP, MAX_LABELS = 8, 2**15
SMOOTHING = 0.05
# A wrong action costs a step or two, so a gap between Q-values of this share of that cost distorts nothing.
STEP_COST_GAP = 0.125
# The share of an off-policy actor's own updates that is taken back while it is taught.
DAMPING = 0.9
# The inverse model's skill at which it is not trusted at all, and at which it is trusted in full.
SKILL = 0.08, 0.16
# Exploring makes progress while the latest quarter of the steps have found this share of the cells.
NEW_CELLS = 0.02
# But with more cells than this for each step, the space is too large to search, and new ones mean nothing.
NEW_CELLS_PER_STEP = 0.1

DENSE = "the rewards are dense"
UNSTEERABLE = "single actions say too little about where achieved_goal goes"


class GoalGuide:
    """Its ``start``, ``record``, ``train`` and ``finish`` are called as a ``Guide``'s are.

    :param as_input: Makes the policy's input of a batch of observations, as ``Experience.as_input`` does.
    :param max_bytes: The cap on stored steps.
    """

    def __init__(self, model: BaseAlgorithm, as_input: Callable[[Columns], Any], max_bytes: int) -> None:
        space = model.observation_space
        assert isinstance(space, spaces.Dict)
        self._model, self._as_input, self._rng = model, as_input, np.random.default_rng(model.seed)
        self.steps = GoalSteps(space, model.action_space, max_bytes)
        self.teacher = GoalTeacher(self.steps, space, model.action_space, self._rng)
        self.handover = Handover()
        self.new_updates = 0  # for the caller to count and clear
        self.obstacle = ""  # why the task gets no goal guidance, if that is settled
        self._imitator = Imitator(model)
        network = trainable_network(model)
        assert network is not None
        # An actor's own updates follow a critic that is noise at first. A Q-network's are all that it learns from.
        damped = isinstance(model, OffPolicyAlgorithm) and not self._imitator.is_greedy
        self._actor = list(network.parameters()) if damped else []
        self._as_taught: list[torch.Tensor] = []
        self._pending: list[Transitions] = []
        self._has_reached = np.zeros(model.n_envs, bool)  # in the episodes under way
        self._outcomes: Outcomes | None = None
        self._labels: Labels | None = None
        self._unstudied = self._untrained = self._trusted_at = 0
        self._earned = 0.0  # updates that have not been taken yet

    @property
    def strength(self) -> float:
        """From 0 to 1, the share of the full pace at which it teaches now."""
        return 0.0 if self.handover.alone else self._trust

    @property
    def is_in_charge(self) -> bool:
        """False if it cannot help, or has stopped short of success, so that other guidance may as well try."""
        return not self.obstacle and not (self.handover.alone and self.handover.rate_when_left < SOLVED)

    def start(self) -> None:
        """The policy may have been replaced since the last ``learn``, and must not be drawn back to the old one."""
        self._as_taught = []

    def record(self, step: Transitions) -> None:
        """Take in one step of every env."""
        if not self.obstacle:
            self._pending.append(step)
            self._unstudied += len(step.done)
            self._untrained += len(step.done)
            if len(self._pending) >= 64:
                self.flush()

    def learn_from(self, recordings: Iterable[Transitions]) -> None:
        """Take in whole episodes. They show what is possible, and say nothing of how the learner is doing."""
        self.flush()
        for episode in recordings:
            self.steps.add(episode, stride=1)
            self._unstudied += len(episode.done)
        self._teach_at_once(CLOSING_UPDATES + UPDATES_PER_STEP * self._unstudied)

    def train(self) -> bool:
        """Take the gradient steps that the timesteps since the last call have earned. False if they are too few."""
        if self._untrained < PAUSE or self.obstacle:
            return False
        with HeldInterrupt():
            if self._unstudied >= max(STUDY_PAUSE, len(self.steps) // STORED_PER_STUDIED):
                self._study()
            self._damp_actor()
            earned, self._untrained = self._earned + UPDATES_PER_STEP * self._untrained * self.strength, 0
            # A Q-learner's own updates keep undoing guidance's, so it cannot wait for a long run of them.
            due = min(int(earned), MAX_UPDATES) if earned >= LONG_RUN or self._imitator.is_greedy else 0
            self._imitate(due)
            self._earned = earned % 1 if due else earned
            self._as_taught = [parameter.detach().clone() for parameter in self._actor if self.strength]
        return True

    def finish(self) -> None:
        """Leave the policy as taught, and not undone by the learner's last update."""
        self.flush()
        # Where routes did not solve the task, the policy is the learner's own as soon as it is alone.
        if self.is_in_charge and not self.handover.has_proved_itself and len(self.steps) >= STUDY_PAUSE:
            self._teach_at_once(
                min(UPDATES_PER_STEP * len(self.steps), CLOSING_UPDATES + UPDATES_PER_STEP * self._untrained)
            )

    def describe(self) -> str:
        """A few sentences for the wrapper's report."""
        graph, handover = self.teacher.graph, self.handover
        if self.obstacle:
            return f"No routes to goals are taught, because {self.obstacle}."
        if graph is None:
            return "Too few steps so far to find routes to goals."
        cells = "whole states" if graph.exact else f"cells of achieved_goal, {graph.grid.width:.3g} wide"
        doing = f"Teaching routes to every goal at {self.strength:.0%}"
        if handover.alone:
            doing = "The success rate has stopped rising, so the learner goes on alone unless it falls"
        return (
            f"Routes join {len(graph):,} {cells}, and lead to {self.teacher.known_share:.0%} of the goals asked for. "
            f"{handover.success_rate:.0%} of recent episodes reached theirs. {doing}."
        )

    def to_arrays(self) -> Columns:
        """The graph and the inverse model are left out, since the steps give them again."""
        self.flush()
        state: dict[str, Any] = {"handover": dataclasses.asdict(self.handover), "rng": self._rng.bit_generator.state}
        state["obstacle"] = self.obstacle
        return self.steps.to_arrays() | {"state": np.array(json.dumps(state))}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        state = json.loads(arrays["state"].item())
        for name, value in state["handover"].items():
            check_size(name, value if name != "alone" else 0)
        self.handover, self._rng.bit_generator.state = Handover(**state["handover"]), state["rng"]
        self.obstacle = str(state["obstacle"])
        self.steps.restore(arrays)
        self._unstudied, self._trusted_at = len(self.steps), self.handover.steps

    @property
    def _trust(self) -> float:
        if self.teacher.graph is None or self.obstacle or (self._outcomes and self._outcomes.usual.dense):
            return 0.0
        return 1.0 if self.teacher.graph.exact else ramp(self.teacher.inverse.skill, *SKILL)

    def flush(self) -> None:
        """Store the pending steps. Doing so at every step would cost several times as much."""
        pending, self._pending = self._pending, []
        if not pending:
            return
        batch = Transitions.joined(pending)
        table = self.steps.add(batch, stride=self._model.n_envs)
        self.handover.advance(len(table), finding=self._is_finding())
        if self._outcomes is None:
            return
        for step, reached in zip(pending, self._outcomes.reached(table).reshape(len(pending), -1), strict=True):
            self._has_reached |= reached
            for success in self._has_reached[step.done].tolist():
                self.handover.finish_episode(success)
            self._has_reached[step.done] = False

    def _is_finding(self) -> bool:
        graph = self.teacher.graph
        if graph is None or self.teacher.known_share > SOLVED or len(graph) > NEW_CELLS_PER_STEP * len(self.steps):
            return False
        # Cells are numbered in order of first sight.
        return bool(graph.cell_of[: len(graph.cell_of) * 3 // 4].max() < (1 - NEW_CELLS) * len(graph))

    def _study(self, least_labels: int = 0) -> None:
        self.flush()
        if self.handover.alone and self._outcomes and not least_labels:
            return
        self._outcomes = Outcomes(self.steps, min(vars(self._model)["gamma"], MAX_DISCOUNT))
        self.teacher.study(self._outcomes, self._unstudied)
        count = min(max(LABELS_PER_STEP * self._unstudied, least_labels), MAX_LABELS)
        self._labels, self._unstudied = self.teacher.label(count) if self._trust else None, 0
        if self._trust or self.handover.alone:
            self._trusted_at = self.handover.steps
        elif self.handover.steps - self._trusted_at >= max(SETTLING_STEPS, self._trusted_at):
            self.obstacle = DENSE if self._outcomes.usual.dense else UNSTEERABLE

    def _teach_at_once(self, full_updates: float) -> None:
        with HeldInterrupt():
            self._study(least_labels=MAX_LABELS // 4)
            self._imitate(min(round(full_updates * self._trust), MAX_UPDATES))
            self._untrained, self._as_taught = 0, []

    @torch.no_grad()
    def _damp_actor(self) -> None:
        """Take back most of what an actor has learned from its critic since it was last taught."""
        for parameter, taught in zip(self._actor, self._as_taught, strict=False):
            parameter.lerp_(taught, DAMPING * self.strength)

    def _imitate(self, n_updates: int) -> None:
        labels = self._labels
        if not (n_updates and labels and len(labels.actions) and self._outcomes):
            return
        names = labels.observations.dtype.names or ()
        inputs = self._as_input({f"observation {name}": labels.observations[name].copy() for name in names})
        draws = self._rng.integers(len(labels.actions), size=(n_updates, BATCH_ROWS))
        batches = (({name: inputs[name][rows] for name in names}, labels.actions[rows]) for rows in draws)
        temperature = q_temperature(self._outcomes.scale, 0.0, 1.0) + STEP_COST_GAP * self._outcomes.usual.step_cost
        manner = Manner.of_rows([(SMOOTHING, 0.0, temperature)], [BATCH_ROWS], self._model.device)
        rates = np.linspace(BOLD_RATE, 0, n_updates, endpoint=False) if n_updates >= LONG_RUN else np.ones(n_updates)
        self.new_updates += n_updates * self._imitator.train(batches, manner, rates)
