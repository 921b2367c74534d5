"""Routes through the graph of one walk. Step t of a walk led from ``states[t]`` to ``states[t + 1]``."""

import heapq

import numpy as np

from sb3_subgoals.graph.memory import NeighbourMemory
from sb3_subgoals.jit import kernel


@kernel
def best_steps(states: np.ndarray, costs: np.ndarray, target: int) -> np.ndarray:
    """For each state, the step that starts its cheapest route to ``target``; -1 if it has none, or is the target.

    >>> best_steps(np.array([0, 1, 0, 2, 3]), np.ones(4), 2).tolist()
    [2, 1, -1, -1]

    :param costs: One for each step, above 0. An infinite cost rules the step out.
    """
    n_states = states.max() + 1
    last_arrival, earlier_arrival = np.full(n_states, -1), np.empty(len(costs), np.int64)
    for step in range(len(costs)):
        earlier_arrival[step], last_arrival[states[step + 1]] = last_arrival[states[step + 1]], step
    best, distances = np.full(n_states, -1), np.full(n_states, np.inf)
    distances[target] = 0
    queue = [(0.0, np.int64(target))]
    while queue:
        distance, state = heapq.heappop(queue)
        step = last_arrival[state] if distance == distances[state] else -1
        while step >= 0:
            if distance + costs[step] < distances[states[step]]:
                best[states[step]], distances[states[step]] = step, distance + costs[step]
                heapq.heappush(queue, (distance + costs[step], np.int64(states[step])))
            step = earlier_arrival[step]
    return best


def expected_tries(memory: NeighbourMemory, edges: np.ndarray) -> np.ndarray:
    """How often each edge's action has been taken in its source, per arrival at its target; 1 for an index of -1.

    >>> memory = NeighbourMemory()
    >>> memory.add([7, 7, 7], [0, 0, 1], [8, 9, 9], counts=[3, 1, 5])
    >>> expected_tries(memory, np.array([1, 2, -1])).tolist()
    [4.0, 1.0, 1.0]
    """
    distinct, places = np.unique(edges, return_inverse=True)
    return _expected_tries(memory.states, memory.edges, distinct)[places]


@kernel
def _expected_tries(states: np.ndarray, edges: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    result = np.ones(len(chosen))
    for row in np.flatnonzero(chosen >= 0):
        edge, tries = edges[chosen[row]], 0.0
        other = states[edge.source].first_out
        while other >= 0:
            tries += edges[other].count * (edges[other].action == edge.action)
            other = edges[other].next_out
        result[row] = tries / edge.count
    return result


@kernel
def shortest_route(states: np.ndarray, best: np.ndarray) -> np.ndarray:
    """The steps, in order, that ``best`` takes from the walk's first state."""
    route, length, state = np.empty(len(best), np.int64), 0, states[0]
    while best[state] >= 0:
        route[length], state = best[state], states[best[state] + 1]
        length += 1
    return route[:length]


@kernel
def shorten_depths(states: np.ndarray, depths: np.ndarray) -> None:
    """Lower ``depths`` until no step of the walk leads to a state more than one deeper than the last."""
    changed = True
    while changed:
        changed = False
        for step in range(len(states) - 1):
            if depths[states[step]] + 1 < depths[states[step + 1]]:
                depths[states[step + 1]] = depths[states[step]] + 1
                changed = True
