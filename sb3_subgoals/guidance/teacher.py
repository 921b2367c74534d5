"""What to teach: actions that the evidence says are better, in expected return, than what the policy does now.

There are two models of the env: one graph of all steps, and a graph for each episode. Both offer demonstrations, and
each has a say by how well it predicts the env.
"""

import numpy as np

from sb3_subgoals.guidance.aliasing import Aliasing
from sb3_subgoals.guidance.demonstrations import Columns, Source
from sb3_subgoals.guidance.depths import Depths
from sb3_subgoals.guidance.episode_graphs import EpisodeGraphs, number_episodes
from sb3_subgoals.guidance.evidence import FadingRatio
from sb3_subgoals.guidance.experience import Experience
from sb3_subgoals.guidance.objective import current_objective
from sb3_subgoals.guidance.routes import LEAST_SMOOTHING, RouteDemonstrations
from sb3_subgoals.guidance.task_graph import TaskGraph
from sb3_subgoals.saving import Arrays
from sb3_subgoals.shaping.progress import ramp
from sb3_subgoals.shaping.shaper import Shaper

# Long episodes end too seldom to explore by, so those under way are studied too, once in this many steps of an env.
STUDY_FREQ = 512
# The task's graph labels this many of the latest steps. It teaches in full if this share of them could be bettered.
RECENT_STEPS, MANY_MISTAKES = 4096, 0.1
CLOSING_LABELS = 16_384  # at the end of a run
# The less reliable the graph, the more its labels give way where the policy, which sees more, finds them unlikely.
DEFERENCE = 2.5
# The graph knows nothing of an action never tried. While it is curious, this share of each label is left open.
CURIOUS_SMOOTHING = 0.1

# Each pair is a measure at which a graph is not trusted at all, and one at which it is trusted in full.
TASK_GRAPH_RELIABILITY = 0.2, 0.3
EPISODE_GRAPH_SURPRISE = 0.6, 0.2
# Pure chance gives 1, and a fixed layout for each episode 0.
EPISODE_GRAPH_CHANCE = 0.9, 0.6


class Teacher:
    """Studies a learner's experience, and offers demonstrations."""

    def __init__(self, experience: Experience, shaper: Shaper, gamma: float, max_bytes: int) -> None:
        self._experience, self._shaper, self.gamma = experience, shaper, gamma
        self.routes = RouteDemonstrations(experience, max_bytes, find_events=shaper.options.k != 0)
        self._next_study = 0
        self._start_graph()

    @property
    def episode_share(self) -> float:
        """From 0 to 1, how far outcomes depend on an episode's layout, so that its own graph is the better model."""
        return ramp(self._chance.value(prior=1, weight=20), *EPISODE_GRAPH_CHANCE)

    @property
    def trust(self) -> tuple[float, float]:
        """The say of the task's graph and of the episodes' graphs. They add up to 1 at most."""
        task = (1 - self.episode_share) * ramp(self.graph.reliability, *TASK_GRAPH_RELIABILITY)
        return task, self.episode_share * ramp(self._surprise.value(prior=0, weight=10), *EPISODE_GRAPH_SURPRISE)

    def check_keys(self) -> None:
        """Start again if the encoder has changed its keys. The routes are observations, and stay good."""
        if self._shaper.discovery is not self._discovery:
            self._experience.forget()
            self.routes.events.forget_states()
            self._start_graph()

    def study(self, *, demonstrated: bool = False) -> None:
        """Take in the steps since the last call. If they were ``demonstrated``, they say nothing of the policy."""
        experience, shaper = self._experience, self._shaper
        objective, slots = current_objective(shaper, self.gamma), experience.read_steps()
        if not shaper.rewards.gains:  # until something pays, effort is the price of the search, as time is
            experience.steps["reward"][slots] += shaper.rewards.effort_cost * experience.steps["effort"][slots]
        experience.steps["edge"][slots] = self.graph.add(experience.steps[slots])
        self._coarseness.add(*experience.count_merged(slots))

        time = experience.count // len(shaper.episodes)
        ongoing = time >= self._next_study and objective.prize > 0 and shaper.progress.inexperience > 0
        if ongoing:
            self._next_study = time + min(time, STUDY_FREQ)
        episodes = experience.read_episodes(ongoing=ongoing or demonstrated)
        if not len(episodes.starts):
            return
        steps, starts = experience.steps[episodes.slots], episodes.starts
        places = self._aliasing.places(steps, starts, number_episodes(starts, len(steps)))
        graphs = EpisodeGraphs(steps, starts, places, self.graph, objective)
        within, between, repeats = self.graph.surprises(steps, np.cumsum(graphs.paid) - graphs.paid + graphs.episode)
        self._surprise.add(within, repeats)
        self._chance.add(within, between)
        if not demonstrated:
            self.routes.returns.extend(graphs.returns[episodes.finished & episodes.from_reset])
        explore = objective.prize > 0 and (demonstrated or self.episode_share > 0)
        self.routes.add(episodes, graphs, self._depths, self._discovery.subgoals, explore=explore)
        # Where layouts change, the bottlenecks of one graph of them all are no places.
        if self.episode_share > 0.5:
            self._discovery.event_states = self.routes.events.states()

    def sources(self, rng: np.random.Generator, *, explore: bool = True) -> dict[str, Source]:
        """What there is to teach now, by kind."""
        objective, (task_trust, episode_trust) = current_objective(self._shaper, self.gamma), self.trust
        if not explore and (self._shaper.rewards.gains or self._shaper.progress.goals):
            objective = objective._replace(prize=0.0, retries_bets=False)
        # A graph that sees less than the policy can only get it started. An exact one can be right to the end.
        exact = 1 - self._coarseness.value(prior=1, weight=1)
        need = self._shaper.help * (1 - exact)
        found = self.routes.sources(objective, episode_trust * (need + exact * self._shaper.progress.need))
        if self.episode_share < 1:
            self.graph.solve(objective, exact, fully=not explore)
            found["values"] = self._best_actions(rng, task_trust * (need + exact), exact, explore)
        else:
            self.graph.forget_values()
        return {name: source for name, source in found.items() if source.strength > 0.005}

    def to_groups(self) -> dict[str, Columns]:
        ratios = [(ratio.numerator, ratio.denominator) for ratio in (self._surprise, self._chance, self._coarseness)]
        return {
            "guide": {
                "depths": self._depths.values,
                "aliased": self._aliasing.flags,
                "circling": np.array([self.routes.circling.numerator, self.routes.circling.denominator]),
                "ratios": np.array(ratios),
                "returns": np.array(self.routes.returns),
            },
            "graph": self.graph.to_arrays(),
            "events": self.routes.events.to_arrays(),
            **{name: buffer.to_arrays() for name, buffer in self.routes.buffers.items()},
        }

    def restore(self, state: Arrays, graph: Arrays) -> None:
        """Take back the first two groups of ``to_groups``."""
        self.graph.restore(graph)
        self._depths.values = state["depths"].astype(np.int32).ravel()
        self._aliasing.flags = state.get("aliased", self._aliasing.flags).astype(bool).ravel()
        self.routes.circling.restore(state.get("circling", np.zeros(2)))
        self.routes.returns.extend(map(float, state["returns"]))
        for ratio, sums in zip((self._surprise, self._chance, self._coarseness), state["ratios"], strict=True):
            ratio.restore(sums)

    def _start_graph(self) -> None:
        self._discovery = self._shaper.discovery
        self.graph = TaskGraph(self._shaper.options.max_states)
        self._depths, self._aliasing = Depths(self.graph.memory), Aliasing(self.graph.memory)
        self._surprise = FadingRatio(span=4096)  # how often a step, taken again in its episode, leads elsewhere
        self._chance = FadingRatio(span=1024)  # the same, over how often it does in another episode
        self._coarseness = FadingRatio(span=256)  # how often two observations of one state differ

    def _best_actions(self, rng: np.random.Generator, strength: float, exact: float, explore: bool) -> Source:
        """The latest steps, each with its own action unless the graph is sure of a better one."""
        experience = self._experience
        slots = experience.latest(min(RECENT_STEPS if explore else CLOSING_LABELS, experience.capacity // 2))
        best, inferiority, evidence = self.graph.advice(experience.steps["edge"][slots])
        if not explore:  # the best way may lead through states that exploring has lately passed over
            _, states, visits = np.unique(experience.steps["source"][slots], return_inverse=True, return_counts=True)
            evidence = evidence / np.sqrt(visits[states])
        examples = experience.examples(best, slots, rng)
        labels = np.where(rng.random(len(slots)) < inferiority, examples, slots)
        weights = evidence * (examples >= 0) * experience.can_imitate(labels)
        strength *= ramp(float(inferiority.mean()), LEAST_SMOOTHING, MANY_MISTAKES) if weights.any() else 0
        focus = -DEFERENCE * (1 - self.graph.reliability)
        smoothing = max(CURIOUS_SMOOTHING * explore * exact * self._shaper.progress.curiosity, LEAST_SMOOTHING)
        actions = experience.columns["action"][labels]
        return Source(strength, experience.columns, slots, actions, weights, smoothing, focus, exact)
