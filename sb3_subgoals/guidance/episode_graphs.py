"""Demonstrations from each episode's own graph.

Where layouts change between episodes, a graph of them all has short cuts that no one layout has. An episode's own
steps do not. Each state that can get to the episode's rewards is given the first step of its best route: the inverse
model T(s, s') of section 3.4.2, with the reward backed up along the whole trajectory as in section 3.4.1.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from sb3_subgoals._support.jit import kernel
from sb3_subgoals.graph.memory import NeighbourMemory
from sb3_subgoals.guidance.objective import Objective
from sb3_subgoals.guidance.task_graph import TaskGraph
from sb3_subgoals.shaping.running_cost import loss_threshold
from sb3_subgoals.values.expected import ExpectedValues

# A sweep runs from the end of an episode to its start, so few are needed.
SWEEPS = 24
# The prize of exploring is the same however far off it lies. This discount only prefers the shorter way to it.
EXPLORING_DISCOUNT = 0.99
# A transition that one episode takes more often than this is no accident of its search.
CIRCLING = 12
_ODD = np.int64(0x2545F4914F6CDD1D)
Places = tuple[np.ndarray, np.ndarray]


class Routes(NamedTuple):
    best: np.ndarray  # for each step, whether it starts the best route from its state
    on_route: np.ndarray  # and whether the best route from the episode's start takes it
    values: np.ndarray  # for each episode, the value of that route


class Graph(NamedTuple):
    memory: NeighbourMemory
    edges: np.ndarray  # that of each step


def number_episodes(starts: np.ndarray, steps: int) -> np.ndarray:
    """The episode of each step, for episodes that lie end to end."""
    return np.repeat(np.arange(len(starts)), np.diff(starts, append=steps))


class EpisodeGraphs:
    """The graphs of several episodes, side by side in one memory.

    :param steps: Their ``STEP`` records, end to end.
    :param starts: Where each episode begins in ``steps``.
    :param places: Each step's source and target, with look-alike places told apart.
    """

    def __init__(
        self, steps: np.ndarray, starts: np.ndarray, places: Places, task: TaskGraph, objective: Objective
    ) -> None:
        self.steps, self._starts, self._places, self._objective = steps, starts, places, objective
        self.episode = number_episodes(starts, len(steps))
        self.paid = objective.pays(steps["reward"], steps["terminated"])
        # One episode's luck says little, so rewards and endings are those of all tries in all episodes.
        rewards, self._ends = task.mean_outcomes(steps)
        self._excess = objective.excess(rewards, self._ends)

    @cached_property
    def _graph(self) -> Graph:
        """A reward may not be had twice, so the states after one are other states."""
        return self._in_stages(self.paid)

    def circling(self) -> np.ndarray:
        """Which steps were taken over and over in an episode that got nothing."""
        fruitless = ~np.logical_or.reduceat(self.paid, self._starts)[self.episode]
        return fruitless & (self._graph.memory.edges["count"][self._graph.edges] > CIRCLING)

    def harmed(self) -> np.ndarray:
        """Which episodes had a step that cost more than usual, or an ending that gained nothing."""
        costly = self.steps["reward"] < loss_threshold(self._objective.step_cost)
        return np.logical_or.reduceat(costly | (self.steps["terminated"] & ~self.paid), self._starts)

    @cached_property
    def returns(self) -> np.ndarray:
        """The discounted return that each episode really had, on the objective's scale."""
        steps, objective = self.steps, self._objective
        discounts = objective.discount ** (np.arange(len(steps)) - self._starts[self.episode])
        return np.add.reduceat(discounts * objective.excess(steps["reward"], steps["terminated"]), self._starts)

    def routes_to_rewards(self) -> Routes:
        rewards = np.where(self.paid, self._excess, np.minimum(self._excess, 0))
        return self._routes(self._graph, self._starts, rewards, self._ends, self._objective.discount)

    def routes_to_frontier(self, depths: np.ndarray) -> Routes:
        """To each episode's deepest state, for the prize, less the losses on the way. Values are in prizes.

        :param depths: That of the state that each step reached.
        """
        depths = np.where(self.steps["terminated"], 0, depths)  # there is no going on from an ending
        deepest = np.flatnonzero((depths == np.maximum.reduceat(depths, self._starts)[self.episode]) & (depths > 1))
        deepest = deepest[np.unique(self.episode[deepest], return_index=True)[1]]
        targets = self._graph.memory.edges["target"][self._graph.edges]
        arrives = np.isin(targets, targets[deepest])
        losses = np.minimum(self._excess, 0) / self._objective.prize
        rewards, ends = losses + arrives * (1 - self._ends), np.where(arrives, 1, self._ends)
        return self._routes(self._graph, self._starts, rewards, ends, EXPLORING_DISCOUNT)

    def routes_to_events(self, events: np.ndarray) -> tuple[Routes, np.ndarray]:
        """From each event or reward to the next, by the steps between them alone; and each step's number of stage."""
        cuts = events | self.paid
        begins = np.roll(cuts, 1)
        begins[self._starts] = True
        graph, ends = self._in_stages(cuts), np.maximum(cuts, self._ends)
        # An event's own risk is weighed against the prize, as on the way to the frontier.
        rewards = cuts * np.where(self.paid, 1, 1 - self._ends)
        rewards += np.minimum(self._excess, 0) / max(self._objective.prize, self._excess.max(), 1e-12)
        return self._routes(graph, np.flatnonzero(begins), rewards, ends, EXPLORING_DISCOUNT), np.cumsum(begins) - 1

    def _in_stages(self, cuts: np.ndarray) -> Graph:
        """A graph in which each episode has its own copy of the places, and another after each step that ``cuts``."""
        copies = np.cumsum(cuts) + self.episode
        sources, targets = self._places[0] + (copies - cuts) * _ODD, self._places[1] + copies * _ODD
        memory = NeighbourMemory(max_states=2 * len(cuts))
        memory.add(sources, self.steps["action"], targets)
        return Graph(memory, memory.edge_index(sources, self.steps["action"], targets))

    def _routes(
        self, graph: Graph, starts: np.ndarray, rewards: np.ndarray, ends: np.ndarray, discount: float
    ) -> Routes:
        memory, expected, edges = graph.memory, ExpectedValues(graph.memory, discount), graph.memory.edges[graph.edges]
        expected.observe(graph.edges, rewards, ends)
        expected.sweep(np.zeros(len(memory)), SWEEPS * len(memory))
        sources, targets, values = edges["source"], edges["target"], expected.values
        # Of the tries of a state's best action, the one that turned out best stands for it.
        steps = np.flatnonzero((edges["action"] == expected.best[sources]) & (values[sources] > 0))
        steps = steps[np.argsort((rewards + (1 - ends) * values[targets])[steps], kind="stable")]
        best = np.full(len(memory), -1)
        best[sources[steps]] = steps
        on_route = _follow(best, np.where(ends < 1, targets, -1), sources[starts].copy())
        return Routes(best[sources] == np.arange(len(edges)), on_route, values[sources[starts]].astype(float))


@kernel
def _follow(best: np.ndarray, targets: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Which steps are taken by going from each of ``starts`` by each state's ``best`` step. A target of -1 stops."""
    taken = np.zeros(len(targets), np.bool_)
    for state in starts:
        while state >= 0 and best[state] >= 0 and not taken[best[state]]:
            taken[best[state]] = True
            state = targets[best[state]]
    return taken
