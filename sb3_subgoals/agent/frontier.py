"""Where to explore next on the graph: the untried action that promises most for the walk to it."""

import heapq
from typing import NamedTuple

import numpy as np

from sb3_subgoals._support.jit import kernel
from sb3_subgoals.agent.model import WorldModel

# Once a search has a candidate, it stops at a glance or at a survey of this many states. Surveys are rationed to an
# average effort a step, so the cost does not grow with the graph.
GLANCE, SURVEY, EFFORT_PER_STEP = 8, 2000, 20
LOSS_COST = 30.0  # of ending the episode on the way, in steps
RAREST_OUTCOME = 1 / 16  # that a plan may rely on


class Plan(NamedTuple):
    actions: dict[int, int]  # by state, up to and including the last
    last: int
    effort: int  # states searched


class Frontier:
    """Searches a ``WorldModel`` outwards from one state."""

    def __init__(self, model: WorldModel) -> None:
        self.model = model
        self._size = (-1, -1)
        self._costs = np.zeros(0)
        self._debt, self._floor = 0, 0.0

    def plan(self, state: int, reach: int) -> Plan | None:
        """A walk of under ``reach`` steps to an untried action, and then that action."""
        steps, last, action, effort, promise = self._search(state, True, reach)
        if effort > GLANCE or not self._debt:
            self._floor = promise / 4
        spent = 0 if self._debt else effort
        self._debt = max(self._debt + spent - EFFORT_PER_STEP * (len(steps) + 1), 0)
        return None if last < 0 else Plan(dict([*steps.tolist(), (last, action)]), last, effort)

    def rejoin(self, state: int, plan: Plan, reach: int) -> bool:
        """Add to ``plan`` the way back onto it from ``state``, if there is one."""
        self._refresh()
        on_plan = list(plan.actions)
        self._wanted[on_plan] = True
        steps, last, *_ = self._search(state, False, reach)
        self._wanted[on_plan] = False
        plan.actions.update(steps.tolist())
        return last >= 0

    def _search(self, state: int, untried: bool, reach: int) -> tuple[np.ndarray, int, int, int, float]:
        self._refresh()
        model = self.model
        return _best_target(
            self._states, self._edges, model.ended, model.tries, model.losses, model.masked, model.entries,
            model.phases, model.rates.by_entry, model.rates.by_phase, self._wanted, self._costs, self._links,
            state, untried, reach, GLANCE if self._debt else SURVEY, self._floor,
        )  # fmt: skip

    def _refresh(self) -> None:
        model = self.model
        if self._size != (model.n_states, model.n_edges):
            self._size, self._states, self._edges = (
                (model.n_states, model.n_edges),
                model.memory.states,
                model.memory.edges,
            )
            if len(self._costs) < len(model.tries):
                size = len(model.tries)
                self._costs, self._wanted = np.full(size, np.inf), np.zeros(size, bool)
                self._links = np.zeros((size, 3), np.int32)


@kernel
def _promise(by_entry: np.ndarray, by_phase: np.ndarray, entry: int, phase: int, action: int) -> float:
    """The chance that a first try finds a new state. It depends on the way in, since turning back seldom does.

    It counts for less if the states that this action finds lead nowhere, or if it takes long to recover from.
    """
    tried, found, delay = by_phase[phase, action, 0], by_phase[phase, action, 1], by_phase[phase, action, 2]
    overall = (by_entry[-1, action, 1] + 1) / (by_entry[-1, action, 0] + 2)
    lift = (by_entry[entry, action, 1] + 1) / (by_entry[entry, action, 0] * overall + 1)
    offspring = min((by_entry[action, -1, 1] + 2) / (by_entry[-1, action, 1] + 2), 1.0)
    return min(lift * (found + 1) / (tried + 2), 1.0) * offspring**2 / (1 + delay / (tried + 3))


@kernel
def _best_target(
    states: np.ndarray, edges: np.ndarray, ended: np.ndarray, tries: np.ndarray, losses: np.ndarray, masked: np.ndarray,
    entries: np.ndarray, phases: np.ndarray, by_entry: np.ndarray, by_phase: np.ndarray, wanted: np.ndarray,
    costs: np.ndarray, links: np.ndarray, start: int, untried: bool, reach: int, enough: int, floor: float,
) -> tuple[np.ndarray, int, int, int, float]:  # fmt: skip
    """Dijkstra's search for the ``untried`` action with the best promise per step, or for the nearest ``wanted`` state.

    ``costs`` is all infinite before and after. The columns of ``links`` are a state's edge in, its depth, and a list
    of the states touched.

    :param enough: The effort at which to settle for a candidate, unless it promises less than ``floor``.
    :return: The walk as rows of (state, action), its last state or -1, the action there, the effort and the promise.
    """
    best, chosen, last, last_action, effort, n_touched = 0.0, 0.0, -1, -1, 0, 1
    costs[start], links[start, 1], links[0, 2] = 0.0, 0, start
    queue = [(0.0, start)]
    while queue:
        cost, state = heapq.heappop(queue)
        if cost > costs[state]:
            continue
        if best * (cost + 1) >= 1 or (last >= 0 and effort >= (enough if chosen >= floor else SURVEY)):
            break
        effort += 1
        if wanted[state]:
            last = state
            break
        for action in range(tries.shape[1]):
            if untried and not tries[state, action] and not masked[state, action]:
                promise = _promise(by_entry, by_phase, entries[state], phases[state], action)
                if promise / (cost + 1) > best:
                    best, chosen, last, last_action = promise / (cost + 1), promise, state, action
        index = states[state].first_out if links[state, 1] + 1 < reach else -1
        while index >= 0:
            edge = edges[index]
            attempts = max(tries[state, edge.action], edge.count)
            if not ended[index] and edge.count >= RAREST_OUTCOME * attempts:
                total = cost + (attempts + LOSS_COST * losses[state, edge.action]) / edge.count
                if total < costs[edge.target]:
                    if costs[edge.target] == np.inf:
                        links[n_touched, 2] = edge.target
                        n_touched += 1
                    costs[edge.target] = total
                    links[edge.target, 0], links[edge.target, 1] = index, links[state, 1] + 1
                    heapq.heappush(queue, (total, np.int64(edge.target)))  # type: ignore[misc]
            index = edge.next_out
    for row in range(n_touched):
        costs[links[row, 2]] = np.inf
    steps, state = np.empty((links[last, 1] if last >= 0 else 0, 2), np.int64), last
    for row in range(len(steps)):
        edge = edges[links[state, 0]]
        state = edge.source
        steps[row, 0], steps[row, 1] = state, edge.action
    return steps, last, last_action, effort, chosen
