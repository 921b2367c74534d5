"""The guide: it follows a learner's steps, and trains its policy on the teacher's demonstrations."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm

from sb3_subgoals._support.interrupts import HeldInterrupt
from sb3_subgoals.guidance.demonstrations import Columns, Source
from sb3_subgoals.guidance.experience import Experience
from sb3_subgoals.guidance.imitation import RUN_LENGTH, Imitator, Manner, q_temperature
from sb3_subgoals.guidance.objective import current_objective
from sb3_subgoals.guidance.teacher import Teacher
from sb3_subgoals.saving import SavedGroups
from sb3_subgoals.shaping.diagnostics import SETTLING_STEPS, GuidanceStatus
from sb3_subgoals.shaping.shaper import Shaper, Step

# Rows to imitate per timestep, at full strength.
ROWS_PER_STEP = 3.5
# A Q-learner's own updates keep undoing guidance's, so it gets them in smaller batches, and so more often.
BATCH_ROWS, Q_BATCH_ROWS = 256, 56
# Large observations get fewer rows in a batch, and no more batches, to cost little beside the learner's own work.
BATCH_NUMBERS, LEAST_ROWS = 2**19, 32
# The least timesteps between studies, and between updates. Routes disagree where places look alike, and a greedy policy
# that never left them would go round in circles, so they leave the learner longer to itself.
STUDY_PAUSE, PAUSE, ROUTE_PAUSE = 128, 16, 256
DEMONSTRATION_UPDATES = 200
# A run ends with the updates of its own length again, up to this many timesteps' worth, without exploration.
CLOSING_STEPS = 20_000


class Guide:
    """Call ``start`` and ``finish`` around each ``learn``, ``record`` after every step, and ``train`` whenever the
    policy may change.

    :param max_bytes: The cap on stored observations and actions.
    """

    def __init__(self, model: BaseAlgorithm, shaper: Shaper, max_bytes: int) -> None:
        self.model, self._shaper, self.max_bytes = model, shaper, max_bytes
        self.experience = Experience(model, max_bytes * 3 // 8)
        self.teacher = Teacher(self.experience, shaper, vars(model)["gamma"], max_bytes * 5 // 8)
        self.updates = 0
        self._imitator, self._rng = Imitator(model), np.random.default_rng(model.seed)
        rows = Q_BATCH_ROWS if self._imitator.is_greedy else BATCH_ROWS
        self._batch_size = min(max(BATCH_NUMBERS // self.experience.row_size, LEAST_ROWS), rows)
        self._pace = ROWS_PER_STEP / (rows if self._batch_size == rows else BATCH_ROWS)  # updates per timestep
        self._sources: dict[str, Source] = {}
        self._started_at = self._trained_at = self._next_study = self._trusted_at = 0
        self._demonstrating = False

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of the env takes the demonstrations along, but not the learner."""
        return SavedGroups, (self.to_groups(),)

    @property
    def nbytes(self) -> int:
        """Bytes held by stored observations and actions."""
        stores = self.experience.columns, *(buffer.columns for buffer in self.teacher.routes.buffers.values())
        return sum(column.nbytes for store in stores for column in store.values())

    @property
    def teaches_q_values(self) -> bool:
        return self._imitator.is_greedy

    def start(self) -> None:
        self.experience.attach((self._shaper.calls, self._shaper.resets))
        self.teacher.gamma, self._started_at = vars(self.model)["gamma"], self.experience.count
        self._publish()

    def record(self, actions: np.ndarray, step: Step, dones: list[bool], observations: Any) -> None:
        self.teacher.check_keys()
        self.experience.record(actions, step, dones, observations, (self._shaper.calls, self._shaper.resets))
        if self.experience.is_full:
            self._study()

    def train(self) -> None:
        """Take the gradient steps that the timesteps since the last call have earned."""
        count = self.experience.count
        elapsed = count - self._trained_at
        if elapsed < PAUSE + (ROUTE_PAUSE - PAUSE) * self.teacher.episode_share:
            return
        with HeldInterrupt():
            self._trained_at = count
            if count >= self._next_study:
                self._next_study = count + STUDY_PAUSE
                self._sources = self.teacher.sources(self._rng) if self._study() else {}
            self._imitate(self._pace * elapsed * self._allowance)

    def finish(self) -> None:
        """Leave the policy doing what is best by the evidence, and not exploring or undone by its last update."""
        steps = min(self.experience.count - self._started_at, CLOSING_STEPS)
        if steps >= STUDY_PAUSE and self._study():
            with HeldInterrupt():
                sources = self.teacher.sources(self._rng, explore=False)
                self._sources = {name: source for name, source in sources.items() if name == "values"}
                self._imitate(self._pace * steps * self._allowance, last_rate=0)
                self._sources = sources
        self._publish()

    @contextmanager
    def demonstration(self, updates: int = DEMONSTRATION_UPDATES) -> Iterator[None]:
        """For steps that another agent takes. The user vouches for them, so their routes are taught in full."""
        self._demonstrating = True
        try:
            yield
            if self._study():
                self._sources = self.teacher.routes.sources(current_objective(self._shaper, self.teacher.gamma), 1)
                if "rewards" in self._sources:
                    self._sources = {"rewards": self._sources["rewards"]._replace(strength=1)}
                self._imitate(updates)
            self._trained_at = self.experience.count
        finally:
            self._demonstrating = False

    def to_groups(self) -> dict[str, Columns]:
        groups = self.teacher.to_groups()
        groups["guide"] |= {
            "rng": np.array(json.dumps(self._rng.bit_generator.state)),
            "updates": np.array(self.updates),
        }
        return groups

    def restore(self, groups: Mapping[str, Any]) -> None:
        """Take back what ``to_groups`` gave, less any routes that were for other inputs than this learner's."""
        self.teacher.restore(groups["guide"], groups["graph"])
        self._rng.bit_generator.state = json.loads(groups["guide"]["rng"].item())
        self.updates = int(groups["guide"]["updates"])
        routes, columns = self.teacher.routes, self.experience.columns
        if "events" in groups:
            routes.events.restore(groups["events"])
        for group, buffer in routes.buffers.items():
            arrays = groups.get(group, {})
            fits = all(name in arrays and arrays[name].shape[1:] == columns[name].shape[1:] for name in columns)
            if fits and len(arrays["weight"]):
                buffer.restore(arrays)
                # Have the policy raise now if it cannot take the lowest or highest values.
                ends = {name: np.stack([arrays[name].min(0), arrays[name].max(0)] * RUN_LENGTH) for name in columns}
                manner = Manner.of_rows([(0, 0, 1)], [2 * RUN_LENGTH], self.model.device)
                self._imitator.loss(self.experience.as_input(ends), ends["action"], manner)

    @property
    def _allowance(self) -> float:
        return 0.0 if self._shaper.rewards.dense else self._shaper.progress.patience

    def _study(self) -> bool:
        """Have the teacher take in the latest steps, unless there is to be no guidance."""
        self._sources = {}  # they point into stores that are about to change
        with HeldInterrupt():
            if self._allowance:
                self.teacher.study(demonstrated=self._demonstrating)
            else:
                self.experience.forget()
        return self._allowance > 0

    def _imitate(self, full_updates: float, last_rate: float = 1.0) -> None:
        """Take ``full_updates`` gradient steps, times the sources' strength, as the rate goes to ``last_rate``."""
        strength = sum(source.strength for source in self._sources.values())
        if n_updates := int(full_updates * strength + self._rng.random()) if strength else 0:
            unit = RUN_LENGTH if self._imitator.recurrent else 1
            sources = list(self._sources.values())
            runs = [round(source.strength / strength * self._batch_size / unit) for source in sources]
            draws = [
                (source, source.draw(self._rng, n_updates, n, unit)) for source, n in zip(sources, runs, strict=True)
            ]
            rewards = self._shaper.rewards
            end_value = current_objective(self._shaper, self.teacher.gamma).end_value
            manners = [(s.smoothing, s.focus, q_temperature(rewards.scale, end_value, s.exact)) for s in sources]
            manner = Manner.of_rows(manners, [n * unit for n in runs], self.model.device)
            if isinstance(space := self.model.action_space, spaces.Discrete) and self.teacher.episode_share:
                shares = self.teacher.routes.events.actions.harmlessness(int(space.n))
                manner = manner._replace(
                    shares=torch.as_tensor(shares / shares.sum(), device=self.model.device).float()
                )
            rates = np.linspace(1, last_rate, n_updates, endpoint=False)
            trained = self._imitator.train((self._batch(draws, update) for update in range(n_updates)), manner, rates)
            self.updates += n_updates * trained
            self._shaper.diagnostics.note(
                "frozen",
                not trained,
                "The policy's parameters are frozen, so guidance waits. It goes on once they require gradients again.",
            )
        self._publish()

    def _batch(self, draws: list[tuple[Source, np.ndarray]], update: int) -> tuple[Any, np.ndarray]:
        observations = {
            name: np.concatenate([source.columns[name][source.rows[places[update]]] for source, places in draws])
            for name in self.experience.columns
            if name != "action"
        }
        actions = np.concatenate([source.actions[places[update]] for source, places in draws])
        return self.experience.as_input(observations), actions

    def _publish(self) -> None:
        teacher, diagnostics, count = self.teacher, self._shaper.diagnostics, self.experience.count
        teaching = {
            name: source.strength * self._allowance for name, source in self._sources.items() if self._allowance
        }
        diagnostics.guidance = GuidanceStatus(
            self.updates, teaching, teacher.graph.reliability, teacher.episode_share, teacher.routes.events.describe
        )
        if sum(teacher.trust) > 0.1 or not self._shaper.help:
            self._trusted_at = count
        diagnostics.note(
            "unpredictable",
            count - self._trusted_at > 2 * SETTLING_STEPS and "no recurrence" not in diagnostics.problems,
            "The graph of states does not predict this env, so guidance teaches little or nothing. Pass a function as "
            "encoder= that keeps only the few things that matter, such as a rounded position.",
        )
        diagnostics.note(
            "actions",
            not self.experience.code_actions.lists_all and count > SETTLING_STEPS and self._shaper.help > 0,
            "There are too many actions to compare: over 3 continuous dimensions, or over 65,536 combinations. "
            "Guidance teaches little or nothing; the bonuses still apply. A smaller action space would get guidance.",
        )
