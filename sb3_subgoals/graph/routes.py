"""Cheapest routes, and what an unreliable step costs."""

import heapq
from typing import NamedTuple

import numpy as np

from sb3_subgoals._support.jit import kernel
from sb3_subgoals.graph.memory import NeighbourMemory


class Rows(NamedTuple):
    """Links by the state that a search leaves, each with a number to know it by."""

    starts: np.ndarray
    ends: np.ndarray
    costs: np.ndarray
    numbers: np.ndarray


def new_scratch(n_states: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return np.full(n_states, np.inf), np.empty(n_states, np.int64), np.empty(n_states, np.int64)


@kernel
def search(
    rows: Rows, seeds: np.ndarray, costs: np.ndarray, ranks: np.ndarray, stop_rank: int,
    distances: np.ndarray, via: np.ndarray, found: np.ndarray,
) -> np.ndarray:  # fmt: skip
    """Dijkstra's search, which leaves no state of ``stop_rank`` but a seed. Returns the states found, nearest first.

    It fills in ``distances``, which must be infinite, and each state's link ``via``, which is -1 for a seed.
    """
    queue = [(costs[0], seeds[0])]
    for row in range(len(seeds)):
        distances[seeds[row]], via[seeds[row]] = costs[row], -1
        if row:
            heapq.heappush(queue, (costs[row], seeds[row]))
    n_found = 0
    while queue:
        distance, state = heapq.heappop(queue)
        if distance > distances[state]:
            continue
        found[n_found] = state
        n_found += 1
        if ranks[state] < stop_rank or via[state] < 0:
            for entry in range(rows.starts[state], rows.starts[state + 1]):
                other, total = rows.ends[entry], distance + rows.costs[entry]
                if total < distances[other]:
                    distances[other], via[other] = total, rows.numbers[entry]
                    heapq.heappush(queue, (total, other))
    return found[:n_found]


def expected_tries(memory: NeighbourMemory, edges: np.ndarray) -> np.ndarray:
    """How often each edge's action has been taken in its source, per arrival at its target; 1 for an index of -1.

    >>> memory = NeighbourMemory()
    >>> memory.add([7, 7, 7], [0, 0, 1], [8, 9, 9], counts=[3, 1, 5])
    >>> expected_tries(memory, np.array([1, 2, -1])).tolist()
    [4.0, 1.0, 1.0]
    """
    result, known = np.ones(len(edges)), np.flatnonzero(edges >= 0)
    known = known[np.lexsort([memory.edges[name][edges[known]] for name in ("action", "source")])]
    result[known] = _expected_tries(memory.states, memory.edges, edges[known])
    return result


@kernel
def _expected_tries(states: np.ndarray, edges: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """``chosen`` is sorted by source and action, so that a hub's edges are not summed again for each outcome."""
    result, tries = np.empty(len(chosen)), 0.0
    for row in range(len(chosen)):
        edge, last = edges[chosen[row]], edges[chosen[row - 1]]
        if row == 0 or edge.source != last.source or edge.action != last.action:
            tries, other = 0.0, states[edge.source].first_out
            while other >= 0:
                tries += edges[other].count * (edges[other].action == edge.action)
                other = edges[other].next_out
        result[row] = tries / edge.count
    return result
