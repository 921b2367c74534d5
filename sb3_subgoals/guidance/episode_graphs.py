"""Demonstrations from each episode's own graph.

Where layouts change between episodes, a graph of them all has short cuts that no one layout has. An episode's own
steps do not. Each state that can get to the episode's rewards is given the first step of its best route: the inverse
model T(s, s') of section 3.4.2, with the reward backed up along the whole trajectory as in section 3.4.1.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from sb3_subgoals.graph.memory import NeighbourMemory
from sb3_subgoals.guidance.objective import Objective
from sb3_subgoals.guidance.task_graph import TaskGraph
from sb3_subgoals.jit import kernel
from sb3_subgoals.values.expected import ExpectedValues

# A sweep runs from the end of an episode to its start, so few are needed.
SWEEPS = 24
# The prize of exploring is the same however far off it lies. This discount only prefers the shorter way to it.
EXPLORING_DISCOUNT = 0.99
# A transition that one episode takes more often than this is no accident of its search.
CIRCLING = 12
_ODD = np.int64(0x2545F4914F6CDD1D)


class Routes(NamedTuple):
    best: np.ndarray  # for each step, whether it starts the best route from its state
    on_route: np.ndarray  # and whether the best route from the episode's start takes it
    values: np.ndarray  # for each episode, the value of that route


class EpisodeGraphs:
    """The graphs of several episodes, side by side in one memory.

    :param steps: Their ``STEP`` records, end to end.
    :param starts: Where each episode begins in ``steps``.
    """

    def __init__(self, steps: np.ndarray, starts: np.ndarray, task: TaskGraph, objective: Objective) -> None:
        self.steps, self._starts, self._task, self._objective = steps, starts, task, objective
        excess = objective.excess(steps["reward"], steps["terminated"])
        self.paid = (excess > 0) & ((steps["reward"] >= 0) | steps["terminated"])
        # Each episode has its own copy of the states, and another after each reward, which may not be had twice.
        first = np.zeros(len(steps), bool)
        first[starts] = True
        self.episode = np.cumsum(first) - 1
        copies = np.cumsum(self.paid) + self.episode
        sources, targets = steps["source"] + (copies - self.paid) * _ODD, steps["target"] + copies * _ODD
        self._memory = NeighbourMemory(max_states=2 * len(steps))
        self._memory.add(sources, steps["action"], targets)
        self._edges = self._memory.edge_index(sources, steps["action"], targets)
        # One episode's luck says little, so rewards and endings are those of all tries in all episodes.
        rewards, self._ends = task.mean_outcomes(steps)
        self._excess = objective.excess(rewards, self._ends)

    def surprises(self) -> tuple[float, float, int]:
        """Of the steps whose action was also tried in that state both in their episode and in others: how many
        other tries of each kind led elsewhere, in expectation, and the number of such steps."""
        own = self._observe(self._excess, self._ends, 0).outcomes
        known = self.steps["edge"] >= 0
        edges, task_edges, task = self._edges[known], self.steps["edge"][known], self._task.expected.outcomes
        count, tries = own["count"][edges], own["tries"][own["choice"][edges]]
        other_count, other_tries = task["count"][task_edges] - count, task["tries"][task["choice"][task_edges]] - tries
        both = (tries > 1) & (other_tries > 0)
        within, between = (count - 1)[both] / (tries - 1)[both], other_count[both] / other_tries[both]
        return float((1 - within).sum()), float((1 - between).sum()), int(both.sum())

    def circling(self) -> np.ndarray:
        """Which steps were taken over and over in an episode that got nothing."""
        fruitless = ~np.logical_or.reduceat(self.paid, self._starts)[self.episode]
        return fruitless & (self._memory.edges["count"][self._edges] > CIRCLING)

    @cached_property
    def returns(self) -> np.ndarray:
        """The discounted return that each episode really had, on the objective's scale."""
        steps, objective = self.steps, self._objective
        discounts = objective.discount ** (np.arange(len(steps)) - self._starts[self.episode])
        return np.add.reduceat(discounts * objective.excess(steps["reward"], steps["terminated"]), self._starts)

    def routes_to_rewards(self) -> Routes:
        rewards = np.where(self.paid, self._excess, np.minimum(self._excess, 0))
        return self._routes(rewards, self._ends, self._objective.discount)

    def routes_to_frontier(self, depths: np.ndarray) -> Routes:
        """To each episode's deepest state, for the prize, less the losses on the way. Values are in prizes.

        :param depths: That of the state that each step reached.
        """
        depths = np.where(self.steps["terminated"], 0, depths)  # there is no going on from an ending
        deepest = np.flatnonzero((depths == np.maximum.reduceat(depths, self._starts)[self.episode]) & (depths > 1))
        deepest = deepest[np.unique(self.episode[deepest], return_index=True)[1]]
        targets = self._memory.edges["target"][self._edges]
        arrives = np.isin(targets, targets[deepest])
        losses = np.minimum(self._excess, 0) / self._objective.prize
        return self._routes(losses + arrives * (1 - self._ends), np.where(arrives, 1, self._ends), EXPLORING_DISCOUNT)

    def _observe(self, rewards: np.ndarray, ends: np.ndarray, discount: float) -> ExpectedValues:
        expected = ExpectedValues(self._memory, discount)
        expected.observe(self._edges, rewards, ends)
        return expected

    def _routes(self, rewards: np.ndarray, ends: np.ndarray, discount: float) -> Routes:
        expected, edges = self._observe(rewards, ends, discount), self._memory.edges[self._edges]
        expected.sweep(np.zeros(len(self._memory)), SWEEPS * len(self._memory))
        sources, targets, values = edges["source"], edges["target"], expected.values
        # Of the tries of a state's best action, the one that turned out best stands for it.
        steps = np.flatnonzero((edges["action"] == expected.best[sources]) & (values[sources] > 0))
        steps = steps[np.argsort((rewards + (1 - ends) * values[targets])[steps], kind="stable")]
        best = np.full(len(self._memory), -1)
        best[sources[steps]] = steps
        on_route = _follow(best, np.where(ends < 1, targets, -1), sources[self._starts].copy())
        return Routes(best[sources] == np.arange(len(edges)), on_route, values[sources[self._starts]].astype(float))


@kernel
def _follow(best: np.ndarray, targets: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Which steps are taken by going from each of ``starts`` by each state's ``best`` step. A target of -1 stops."""
    taken = np.zeros(len(targets), np.bool_)
    for state in starts:
        while state >= 0 and best[state] >= 0 and not taken[best[state]]:
            taken[best[state]] = True
            state = targets[best[state]]
    return taken
