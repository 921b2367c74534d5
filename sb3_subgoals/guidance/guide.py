"""The guide: it keeps the lessons of a learner's experience, and has the policy practise them."""

import json
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm

from sb3_subgoals.guidance.book import Book, Columns
from sb3_subgoals.guidance.experience import Experience
from sb3_subgoals.guidance.forecast import Forecast
from sb3_subgoals.guidance.imitation import RUN_LENGTH, Imitator, q_temperature
from sb3_subgoals.guidance.lessons import Teacher, Walk
from sb3_subgoals.saving import SavedGroups
from sb3_subgoals.shaping import Shaper

MAX_ROWS = 32_768
REWARDED_LESSONS, EXPLORING_LESSONS = 100, 40

# All exploring lessons together weigh as much as this many rewarded ones, and nothing once there are ENOUGH of those.
EXPLORING_WEIGHT, ENOUGH = 5, 40
# They also end when the memory has gained no transition for this many timesteps.
PATIENCE = 20_000

# An action that no lesson has needed yet may be the one that the task turns on. So at first labels are smoothed, and
# actions that the policy finds unlikely get extra focus. Both give way to plain imitation as rewarded lessons gather.
EXPLORING_SMOOTHING, REWARDED_SMOOTHING, LEAST_SMOOTHING = 0.3, 0.1, 0.01
FOCUS = 0.5
# So does the weight of steps that lead towards a lesson's goal from off its route.
OFF_ROUTE = 0.25

# Extra weight for a step that arrives at a subgoal, and at a state whose heterogeneity is still changing.
SUBGOAL_EMPHASIS, CHANGE_EMPHASIS = 2, 1

# Long episodes end too seldom to explore by. So walks under way are studied too, once in this many steps of an env.
STUDY_FREQ = 512
FORECAST_FREQ = 128


class Pace(NamedTuple):
    updates: int  # per 1,024 timesteps
    batch_size: int
    pause: int  # the least timesteps between bursts


PACE = Pace(14, 256, 128)
# An update on pixels costs far more beside the learner's own work.
PIXEL_PACE, PIXEL_SIZE = Pace(6, 64, 128), 4096
# A Q-learner's own updates keep undoing the lessons. Routes hold best in bursts, and expected values in a trickle.
Q_ROUTE_PACE, Q_FORECAST_PACE = Pace(28, 256, 256), Pace(64, 64, 16)


class Source(NamedTuple):
    """Where a share of each batch comes from."""

    book: Book
    share: float
    smoothing: float
    focus: float = 0.0


class Guide:
    """Call ``record`` after every step, and ``practise`` whenever the policy may change.

    :param max_bytes: The cap on stored observations and actions.
    """

    def __init__(self, model: BaseAlgorithm, shaper: Shaper, max_bytes: int, teacher: Teacher) -> None:
        self.model, self._shaper, self.teacher = model, shaper, teacher
        self.max_bytes = max_bytes
        self.experience = Experience(model, shaper, max_bytes // 2)
        rows = min(max_bytes // 4 // self.experience.row_bytes, MAX_ROWS)
        self.rewarded = Book(rows, REWARDED_LESSONS)
        self.exploring = Book(max(rows // 2, 1), EXPLORING_LESSONS)
        self.expected = Book(max(rows // 2, 1), 1)
        self.updates = 0
        self._forecast, self._imitator = Forecast(self.experience), Imitator(model)
        self._rng = np.random.default_rng(model.seed)
        self._practised_at = self._forecast_at = self._news_at = self._edges = 0
        self._paid = False

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of the env takes the lessons along, but not the learner."""
        return SavedGroups, (self.to_groups(),)

    @property
    def nbytes(self) -> int:
        """Bytes held by stored observations and actions."""
        stores = self.experience, self.rewarded, self.exploring, self.expected
        return sum(column.nbytes for store in stores for column in store.columns.values())

    @property
    def _doubt(self) -> float:
        """From 1 with no rewarded lesson to 0 with a full book."""
        return max(1 - self.rewarded.lessons / REWARDED_LESSONS, 0)

    @property
    def _uses_forecast(self) -> bool:
        return not self.teacher.routes_repeat and self.experience.actions_are_listed

    @property
    def _pace(self) -> Pace:
        if self.experience.row_size >= PIXEL_SIZE:
            return PIXEL_PACE
        if self._imitator.is_greedy:
            return Q_FORECAST_PACE if self._uses_forecast else Q_ROUTE_PACE
        return PACE

    def record(self, actions: np.ndarray, dones: np.ndarray, observations: Any) -> None:
        """The arguments are those of ``Experience.record``."""
        if self._shaper.rewards.gains and not self._paid:
            self._paid = True
            if self.rewarded.lessons:  # they led to ends that only seemed to be the goal
                self.rewarded.clear()
                self._forecast = Forecast(self.experience)
        if self._shaper.rewards.help_is_over:
            return
        walks = self.experience.record(actions, dones, observations)
        if self.experience.count % (STUDY_FREQ * len(dones)) == 0 and self.rewarded.lessons < ENOUGH:
            walks += self.experience.ongoing_walks(STUDY_FREQ // 2)
        for walk in walks:
            self._study(walk)

    def practise(self) -> None:
        """Take the gradient steps that the timesteps since the last call have earned."""
        elapsed = self.experience.count - self._practised_at
        rate, _, pause = self._pace
        if elapsed >= pause:
            self._practised_at = self.experience.count
            self.rehearse(int(rate * elapsed / 1024 * self._shaper.rewards.strength + self._rng.random()))

    def rehearse(self, n_updates: int) -> None:
        """Take that many gradient steps, if there is anything to teach."""
        unit = RUN_LENGTH if self._imitator.recurrent else 1
        draws, manners = [], []
        sources = self._sources() if n_updates else []
        for source in sources:
            if runs := round(source.share * self._pace.batch_size / unit):
                draws.append((source.book.columns, source.book.draw(self._rng, n_updates, runs, unit)))
                manners += [(source.smoothing, source.focus)] * runs * unit
        if not draws:
            return

        model, names = self.model, self.experience.columns
        smoothing, focus = torch.tensor(manners, device=model.device).T[..., None]
        model.policy.set_training_mode(True)
        for update in range(n_updates):
            batch = {name: np.concatenate([columns[name][rows[update]] for columns, rows in draws]) for name in names}
            self._imitator.optimiser.step(partial(self._loss, batch, smoothing, focus), measure=update == 0)
        model.policy.set_training_mode(False)
        self.updates += n_updates

    def to_groups(self) -> dict[str, Columns]:
        state = self.teacher.to_arrays() | {"rng": np.array(json.dumps(self._rng.bit_generator.state))}
        state |= self._forecast.to_arrays() | {"paid": np.array(self._paid)}
        return {"guide": state, "rewarded": self.rewarded.to_arrays(), "exploring": self.exploring.to_arrays()}

    def restore(self, groups: Mapping[str, Any]) -> None:
        """Take back what ``to_groups`` gave, less any lessons that were for other inputs than this learner's."""
        self.teacher.restore(groups["guide"], self._shaper.discovery.memory)
        self._forecast.restore(groups["guide"], self._shaper.discovery.memory)
        self._paid = bool(groups["guide"]["paid"])
        self._rng.bit_generator.state = json.loads(groups["guide"]["rng"].item())
        for book, arrays in (self.rewarded, groups["rewarded"]), (self.exploring, groups["exploring"]):
            columns = self.experience.columns.items()
            fits = all(name in arrays and arrays[name].shape[1:] == column.shape[1:] for name, column in columns)
            if fits and len(arrays["weight"]):
                book.restore(arrays)
                self._check_rows({name: arrays[name] for name in self.experience.columns})

    def _check_rows(self, rows: Columns) -> None:
        """Have the policy raise now if it cannot take the lowest or highest values."""
        ends = {name: np.stack([values.min(0), values.max(0)] * RUN_LENGTH) for name, values in rows.items()}
        none = torch.zeros(2 * RUN_LENGTH, 1, device=self.model.device)
        with torch.no_grad():
            self._loss(ends, none, none)

    def _loss(self, batch: Columns, smoothing: torch.Tensor, focus: torch.Tensor) -> torch.Tensor:
        actions = torch.as_tensor(batch.pop("action"), device=self.model.device)
        gamma = getattr(self.model, "gamma", 0)
        temperature = q_temperature(self._shaper.rewards.scale, self.experience.usual.base, gamma)
        return self._imitator.loss(self.experience.as_input(batch), actions, smoothing, focus, temperature)

    def _study(self, walk: Walk) -> None:
        steps, weights = self.teacher.lesson(walk, self._shaper.discovery.memory, OFF_ROUTE * max(self._doubt, 0.2))
        if not len(steps):
            return
        discovery = self._shaper.discovery
        weights *= [
            1 + SUBGOAL_EMPHASIS * (key in discovery.subgoal_set) + CHANGE_EMPHASIS * (key in discovery.changes)
            for key in walk.keys[steps + 1].tolist()
        ]
        if walk.rewarded:
            reward = self.experience.steps["reward"][walk.slots[-1]]
            worth = reward / self._shaper.rewards.scale if reward > 0 else 1
            self.rewarded.add(self._rows(walk.slots[steps]), worth * weights)
        elif self.rewarded.lessons < ENOUGH:
            self.exploring.add(self._rows(walk.slots[steps]), weights)

    def _sources(self) -> list[Source]:
        memory, rewards = self._shaper.discovery.memory, self._shaper.rewards
        # With dense rewards the learner has a signal at every step, and a short route may not be a good one.
        if self.experience.dense or rewards.is_ambiguous or not len(memory):
            return []
        if len(memory.edges) != self._edges:
            self._edges, self._news_at = len(memory.edges), self.experience.count
        curiosity = max(1 - max(self.rewarded.lessons, rewards.successes) / ENOUGH, 0)
        curiosity *= self.experience.count - self._news_at <= PATIENCE

        if self._uses_forecast:
            if not (curiosity or rewards.successes):
                return []
            if self.experience.count - self._forecast_at >= FORECAST_FREQ:
                self._forecast_at = self.experience.count
                slots = self._forecast.best_recent_steps(memory, rewards, curiosity)
                self.expected.add(self._rows(slots), np.ones(len(slots)))
            return [Source(self.expected, float(self.expected.weights.any()), LEAST_SMOOTHING)]
        exploring = EXPLORING_WEIGHT * curiosity * (self.exploring.lessons > 0)
        total = max(exploring + self.rewarded.lessons, 1e-9)
        smoothing = max(REWARDED_SMOOTHING * self._doubt, LEAST_SMOOTHING)
        return [
            Source(self.rewarded, self.rewarded.lessons / total, smoothing, FOCUS * self._doubt),
            Source(self.exploring, exploring / total, EXPLORING_SMOOTHING, FOCUS * self._doubt),
        ]

    def _rows(self, slots: np.ndarray) -> Columns:
        return {name: column[slots] for name, column in self.experience.columns.items()}
