"""Demonstrations from episodes' own graphs, and the share of the teaching that each kind gets."""

from collections import deque

import numpy as np

from sb3_subgoals.guidance.demonstrations import DemonstrationBuffer, Source
from sb3_subgoals.guidance.depths import Depths
from sb3_subgoals.guidance.episode_graphs import EpisodeGraphs, Routes
from sb3_subgoals.guidance.events import NO_EVENT, SubgoalEvents
from sb3_subgoals.guidance.evidence import FadingRatio
from sb3_subgoals.guidance.experience import Episodes, Experience
from sb3_subgoals.guidance.objective import Objective
from sb3_subgoals.guidance.trials import Trials
from sb3_subgoals.shaping.progress import ramp

MAX_ROWS = 32_768
REWARD_ROUTES, FRONTIER_ROUTES, EVENT_ROUTES = 100, 40, 600
# The share of the teaching that routes to events get until routes to rewards gather, and a reward's worth among them.
EVENT_SHARE, REWARD_AS_EVENT = 0.7, 4.0
# All routes to the frontier together weigh as much as this many that each gain the prize.
FRONTIER_WEIGHT = 3
# An action that no route has needed yet may be the one that the task turns on. So labels are smoothed, and those that
# the policy finds unlikely get extra focus. Both give way to plain imitation as routes to rewards gather.
FRONTIER_SMOOTHING, REWARD_SMOOTHING, LEAST_SMOOTHING = 0.3, 0.1, 0.01
FOCUS = 0.5
# The weights of a step off the route from the start, of one that leads no deeper, and of one onto a subgoal.
OFF_ROUTE, NO_DEEPER, SUBGOAL = 0.25, 0.3, 3.0
# The weight of a route that its episode followed anyway, beside one that its episode strayed far from.
FOLLOWED = 0.2
# The weight of a route to the frontier from an episode that ended on a reward, and so had no need of one.
UNNEEDED = 0.1
# The worth of trying an action in a new situation. It is one step, beside routes of about ten.
TRIAL = 5.0
# A policy with no memory can be right at every step of a loop that it never leaves. Where it circles, it is taught to
# act at random: with this strength if it always does, on this many steps of each of the last few studies.
RANDOMNESS, CIRCLING_ROWS, CIRCLING_STUDIES = 0.15, 256, 4
# That stops when this share of episodes meet a loss or a fruitless ending, since random actions are then not free.
HAZARDOUS = 0.1


class RouteDemonstrations:
    """The latest episodes' routes to their rewards, to their deepest states, and from one subgoal event to the next."""

    def __init__(self, experience: Experience, max_bytes: int, *, find_events: bool = True) -> None:
        self._experience, self._find_events = experience, find_events
        rows = min(max_bytes * 8 // 15 // experience.row_bytes, MAX_ROWS)
        circling_rows = min(max_bytes // 30 // experience.row_bytes, CIRCLING_ROWS * CIRCLING_STUDIES)
        event_rows = min(max_bytes // 6 // experience.row_bytes, MAX_ROWS // 2)
        self.to_rewards = DemonstrationBuffer(rows, REWARD_ROUTES)
        self.to_frontier = DemonstrationBuffer(max(rows // 2, 1), FRONTIER_ROUTES)
        self.to_events = DemonstrationBuffer(max(event_rows, 1), EVENT_ROUTES)
        self.circles = DemonstrationBuffer(max(circling_rows, 1), CIRCLING_STUDIES)
        self.events = SubgoalEvents(experience)
        self._trials = Trials()
        self.returns: deque[float] = deque(maxlen=100)  # the policy's own
        self.circling = FadingRatio(span=4096)  # the share of steps that go round in circles
        self._hazard = FadingRatio(span=10_000)  # a policy that has learned to keep away does not make it safe

    @property
    def buffers(self) -> dict[str, DemonstrationBuffer]:
        """By their names in a save file."""
        return {
            "rewarded": self.to_rewards,
            "exploring": self.to_frontier,
            "eventful": self.to_events,
            "circles": self.circles,
        }

    @property
    def _doubt(self) -> float:
        return ramp(self.to_rewards.count, REWARD_ROUTES, 0)

    def add(
        self, episodes: Episodes, graphs: EpisodeGraphs, depths: Depths, subgoals: np.ndarray, *, explore: bool
    ) -> None:
        before, after = depths.update(graphs.steps, episodes.starts, episodes.from_reset)
        weights = np.where(np.isin(graphs.steps["target"], subgoals), SUBGOAL, 1)
        self._add_circles(episodes, graphs)
        if graphs.paid.any():
            routes = graphs.routes_to_rewards()
            strayed = np.clip(1 - graphs.returns / np.maximum(routes.values, 1e-12), 0, 1) + FOLLOWED
            # A route to a reward needs less second-guessing than one to a state that only looks promising.
            onward = np.where(after > before, 1, NO_DEEPER**0.5)
            self._keep(
                self.to_rewards, episodes.slots, graphs.episode, routes, weights * onward * strayed[graphs.episode]
            )
        if explore:
            routes = graphs.routes_to_frontier(after)
            last_steps = np.append(episodes.starts[1:], len(weights)) - 1
            values = (routes.values > 0) * np.where(graphs.paid[last_steps], UNNEEDED, 1)
            onward = np.where(after > before, 1, NO_DEEPER)
            self._keep(
                self.to_frontier, episodes.slots, graphs.episode, routes._replace(values=values), weights * onward
            )
        if self._find_events and self._doubt and (explore or self.to_events.count):
            self._add_events(episodes, graphs)

    def _add_circles(self, episodes: Episodes, graphs: EpisodeGraphs) -> None:
        slots = episodes.slots[graphs.circling()]
        self.circling.add(len(slots), len(episodes.slots))
        if self._experience.has_choices:
            self._hazard.add(graphs.harmed().sum(), len(episodes.starts))
            slots = slots[self._experience.can_imitate(slots)]
            rows = self._experience.rows(slots[:: len(slots) // CIRCLING_ROWS + 1])
            self.circles.add_one(rows, 1.0)

    def _add_events(self, episodes: Episodes, graphs: EpisodeGraphs) -> None:
        kinds = self.events.find(episodes.slots, graphs.episode, graphs.paid, episodes.fresh)
        if len(self.events.kinds.actions):
            routes, stages = graphs.routes_to_events(kinds != NO_EVENT)
            worth = np.bincount(stages, np.where(graphs.paid, REWARD_AS_EVENT, self.events.worth(kinds)))
            routes = routes._replace(values=worth * (routes.values > 0))
            self._keep(self.to_events, episodes.slots, stages, routes, np.ones(len(stages)))
        if episodes.fresh.any() and (actions := self.events.actions.on_objects):
            self._add_trials(episodes.slots[episodes.fresh], actions)

    def _add_trials(self, slots: np.ndarray, actions: list[int]) -> None:
        experience = self._experience
        steps, untried = self._trials.wanted(self.events.situations(slots), experience.steps["action"][slots], actions)
        examples = experience.examples(untried, slots, np.random.default_rng(experience.count))
        found = (examples >= 0) & experience.can_imitate(examples)
        rows = experience.rows(slots[steps[found]]) | {"action": experience.columns["action"][examples[found]]}
        self.to_events.add_one(rows, TRIAL)

    def sources(self, objective: Objective, strength: float) -> dict[str, Source]:
        """Each kind of route has a share of ``strength`` by what it stands to gain."""
        reward_weights, reward_gain = self.to_rewards.weights(sum(self.returns) / max(len(self.returns), 1))
        frontier_weights, _ = self.to_frontier.weights(0)
        # A policy that goes round in circles has nothing to lose by exploring.
        circling = self.circling.value(prior=0, weight=100)
        frontier_gain = FRONTIER_WEIGHT * objective.prize + circling * reward_gain
        frontier_gain *= objective.prize > 0 and frontier_weights.any()
        reward_smoothing = max(REWARD_SMOOTHING * self._doubt, LEAST_SMOOTHING)
        kinds = {
            "rewards": (self.to_rewards, reward_weights, reward_gain, reward_smoothing),
            "frontier": (self.to_frontier, frontier_weights, frontier_gain, FRONTIER_SMOOTHING),
        }
        event_weights, _ = self.to_events.weights(0)
        share = EVENT_SHARE * self._doubt * event_weights.any()
        total = (reward_gain + frontier_gain) / (1 - share)
        kinds["events"] = self.to_events, event_weights, share * total, REWARD_SMOOTHING
        circle_weights, _ = self.circles.weights(0)
        safety = ramp(self._hazard.value(prior=0, weight=1), HAZARDOUS, 0) * circle_weights.any()
        kinds["circles"] = self.circles, circle_weights, RANDOMNESS * circling * safety * total, 1.0
        return {
            name: Source(
                strength * gain / total, buffer.columns, np.arange(len(weights)),
                buffer.columns["action"], weights, smoothing, FOCUS * self._doubt * (smoothing < 1), exact=0.0,
            )
            for name, (buffer, weights, gain, smoothing) in kinds.items()
            if gain
        }  # fmt: skip

    def _keep(
        self, buffer: DemonstrationBuffer, slots: np.ndarray, episode: np.ndarray, routes: Routes, weights: np.ndarray
    ) -> None:
        steps = np.flatnonzero(routes.best & self._experience.can_imitate(slots) & (routes.values[episode] > 0))
        numbers = episode[steps]
        weights = weights[steps] * np.where(routes.on_route[steps], 1, OFF_ROUTE * max(self._doubt, 0.2))
        notes = {"weight": weights, "value": routes.values[numbers], "number": numbers}
        buffer.add(self._experience.rows(slots[steps]), notes)
