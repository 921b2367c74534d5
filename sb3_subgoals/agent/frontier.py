"""Frontier exploration: find the untried action with the best chance of a new state for each step of the walk to it."""

import heapq
from typing import NamedTuple

import numpy as np

from sb3_subgoals._support.jit import kernel
from sb3_subgoals.agent.discovery_rates import ANY, DELAY, FOUND, TRIED
from sb3_subgoals.agent.model import WorldModel

# Once a search has a candidate, it stops after expanding this many states. Long searches are rationed to an average
# number of expansions for each env step, so that a step's cost does not grow with the graph.
SHORT_SEARCH, LONG_SEARCH, EXPANSIONS_PER_STEP = 8, 2000, 20
ACCEPTABLE_SHARE = 0.25  # of what the last long search found; a short one that finds less goes on
FAILURE_COST = 30.0  # in steps, of ending the episode on the way: the walk must then be made again
RAREST_OUTCOME = 1 / 16  # that a plan may rely on; waiting for a rarer one costs more than it finds

# What a search knows of a state. Between searches, every cost is infinite and no state is wanted.
LABEL = np.dtype([("cost", "f8"), ("edge_in", "i4"), ("depth", "i4"), ("wanted", "?")], align=True)


class Plan(NamedTuple):
    actions: dict[int, int]  # by state, up to and including the last
    last: int  # the state with the untried action
    expansions: int  # states searched to find it


class Frontier:
    """Searches a ``WorldModel`` outwards from one state."""

    def __init__(self, model: WorldModel) -> None:
        self.model = model
        self._labels, self._labelled = np.zeros(0, LABEL), np.zeros(0, np.int32)
        self._overspent = 0  # expansions beyond the ration; searches are short until steps have paid them off
        self._acceptable = 0.0

    def plan(self, state: int, reach: int) -> Plan | None:
        """A walk of under ``reach`` steps to an untried action, and then that action."""
        walk, last, action, expansions, promise = self._search(state, reach, seeks_untried=True)
        if expansions > SHORT_SEARCH or not self._overspent:
            self._acceptable = ACCEPTABLE_SHARE * promise
        self._overspent = max((self._overspent or expansions) - EXPANSIONS_PER_STEP * (len(walk) + 1), 0)
        return None if last < 0 else Plan(dict([*walk.tolist(), (last, action)]), last, expansions)

    def rejoin(self, state: int, plan: Plan, reach: int) -> bool:
        """Add to ``plan`` the way back onto it from ``state``, if there is one."""
        self._make_room()
        wanted, on_plan = self._labels["wanted"], list(plan.actions)
        wanted[on_plan] = True
        walk, last, *_ = self._search(state, reach, seeks_untried=False)
        wanted[on_plan] = False
        plan.actions.update(walk.tolist())
        return last >= 0

    def _search(self, state: int, reach: int, seeks_untried: bool) -> tuple[np.ndarray, int, int, int, float]:
        self._make_room()
        model = self.model
        return _best_target(
            *model.graph(), model.ended, model.tries, model.failures, model.masked, model.entries, model.phases,
            model.rates.by_entry, model.rates.by_phase, self._labels, self._labelled,
            state, seeks_untried, reach, SHORT_SEARCH if self._overspent else LONG_SEARCH, self._acceptable,
        )  # fmt: skip

    def _make_room(self) -> None:
        if len(self._labels) < (size := len(self.model.tries)):
            self._labels, self._labelled = np.zeros(size, LABEL), np.zeros(size, np.int32)
            self._labels["cost"] = np.inf


@kernel
def discovery_promise(by_entry: np.ndarray, by_phase: np.ndarray, entry: int, phase: int, action: int) -> float:
    """The chance that a first try finds a new state, from the counts of ``DiscoveryRates`` with a few added as priors.

    It counts for less if the states that this action finds lead nowhere, or if it takes long to recover from.
    """
    tried, found, delay = by_phase[phase, action, TRIED], by_phase[phase, action, FOUND], by_phase[phase, action, DELAY]
    overall = (by_entry[ANY, action, FOUND] + 1) / (by_entry[ANY, action, TRIED] + 2)
    # The way in matters, since turning back seldom finds anything.
    lift = (by_entry[entry, action, FOUND] + 1) / (by_entry[entry, action, TRIED] * overall + 1)
    leads_on = min((by_entry[action, ANY, FOUND] + 2) / (by_entry[ANY, action, FOUND] + 2), 1.0)
    return min(lift * (found + 1) / (tried + 2), 1.0) * leads_on**2 / (1 + delay / (tried + 3))


@kernel
def _best_target(
    states: np.ndarray, edges: np.ndarray, ended: np.ndarray, tries: np.ndarray, failures: np.ndarray,
    masked: np.ndarray, entries: np.ndarray, phases: np.ndarray, by_entry: np.ndarray, by_phase: np.ndarray,
    labels: np.ndarray, labelled: np.ndarray, start: int, seeks_untried: bool, reach: int, limit: int,
    acceptable: float,
) -> tuple[np.ndarray, int, int, int, float]:  # fmt: skip
    """Dijkstra's search for the untried action with the best promise per step, or else for the nearest wanted state.

    :param limit: The expansions after which to settle for a candidate, if its promise is ``acceptable``.
    :return: The walk, its last state or -1, the action there, the number of expansions, and the action's promise.
    """
    best_rate, best_promise, last, last_action, expansions = 0.0, 0.0, -1, -1, 0
    labels[start].cost, labels[start].depth, labelled[0], n_labelled = 0.0, 0, start, 1
    queue = [(0.0, start)]
    while queue:
        cost, state = heapq.heappop(queue)
        if cost > labels[state].cost:
            continue
        unbeatable = best_rate * (cost + 1) >= 1  # no promise is above 1
        if unbeatable or (last >= 0 and expansions >= (limit if best_promise >= acceptable else LONG_SEARCH)):
            break
        expansions += 1
        if labels[state].wanted:
            last = state
            break
        for action in range(tries.shape[1]):
            if seeks_untried and not tries[state, action] and not masked[state, action]:
                promise = discovery_promise(by_entry, by_phase, entries[state], phases[state], action)
                if promise / (cost + 1) > best_rate:
                    best_rate, best_promise, last, last_action = promise / (cost + 1), promise, state, action
        index = states[state].first_out if labels[state].depth + 1 < reach else -1
        while index >= 0:
            edge = edges[index]
            attempts, label = max(tries[state, edge.action], edge.count), labels[edge.target]
            if not ended[index] and edge.count >= RAREST_OUTCOME * attempts:
                total = cost + (attempts + FAILURE_COST * failures[state, edge.action]) / edge.count
                if total < label.cost:
                    if label.cost == np.inf:
                        labelled[n_labelled] = edge.target
                        n_labelled += 1
                    label.cost, label.edge_in, label.depth = total, index, labels[state].depth + 1
                    heapq.heappush(queue, (total, np.int64(edge.target)))  # type: ignore[misc]
            index = edge.next_out
    for row in range(n_labelled):
        labels[labelled[row]].cost = np.inf
    return _walk_to(edges, labels, last), last, last_action, expansions, best_promise


@kernel
def _walk_to(edges: np.ndarray, labels: np.ndarray, state: int) -> np.ndarray:
    """The rows of (state, action) by which the search came to ``state``, last first. There are none for -1."""
    walk = np.empty((labels[state].depth if state >= 0 else 0, 2), np.int64)
    for row in range(len(walk)):
        edge = edges[labels[state].edge_in]
        state = edge.source
        walk[row, 0], walk[row, 1] = state, edge.action
    return walk
