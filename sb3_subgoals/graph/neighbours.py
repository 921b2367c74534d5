"""Neighbour sets (section 3.1), and the pieces of the graph that a local score needs."""

from typing import NamedTuple

import numpy as np

from sb3_subgoals._support.checks import check_count
from sb3_subgoals._support.jit import kernel
from sb3_subgoals.graph.memory import NeighbourMemory

FORWARD, BACKWARD, UNDIRECTED = 1, 2, 3

# A state joined to more states than this is a hub. Undirected walks end at hubs, which keeps them local.
MAX_DEGREE = 32


class Region(NamedTuple):
    """Part of the graph in compressed rows, numbered by position in ``states``. Each neighbour appears once."""

    states: np.ndarray
    starts: np.ndarray
    neighbours: np.ndarray


def neighbour_set(memory: NeighbourMemory, key: int, n: int = 1) -> np.ndarray:
    """N_n(s): the sorted keys of the states that exactly ``n`` recorded steps lead to from ``key``.

    >>> memory = NeighbourMemory()
    >>> memory.add([1, 2, 2], [0, 0, 1], [2, 3, 2])
    >>> neighbour_set(memory, 1, n=2).tolist()
    [2, 3]
    """
    states = memory.index([key])
    if states[0] < 0:
        raise KeyError(f"state {key} is not in memory")
    for _ in range(check_count("n", n)):
        region = region_around(memory, states, 1, FORWARD)
        states = region.states[np.unique(region.neighbours)]
    return np.sort(memory.keys[states])


def dissimilarity(memory: NeighbourMemory, key: int, other_key: int, n: int = 1) -> int:
    """d_n(s_i, s_j): how many states are in just one of the two neighbour sets."""
    return len(np.setxor1d(neighbour_set(memory, key, n), neighbour_set(memory, other_key, n)))


def region_around(memory: NeighbourMemory, seeds: np.ndarray, steps: int, direction: int) -> Region:
    """The states within ``steps`` of the distinct ``seeds``, nearest first. The outermost have empty rows."""
    position = np.zeros(len(memory), np.int32)  # numpy's zeros cost only the pages touched; numba's would not
    return Region(*_search(memory.states, memory.edges, seeds.astype(np.int64), steps, direction, position))


def whole_graph(memory: NeighbourMemory, direction: int) -> Region:
    """Every state, ``FORWARD`` or ``UNDIRECTED``. Faster than ``region_around`` when most states are wanted."""
    return Region(np.arange(len(memory), dtype=np.int32), *_compress(memory.edges, len(memory), direction))


@kernel
def _search(
    states: np.ndarray, edges: np.ndarray, seeds: np.ndarray, steps: int, direction: int, position: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    found = np.empty(len(states), np.int32)
    starts = np.empty(len(states) + 1, np.int32)
    neighbours = np.empty(len(edges) * (2 if direction == UNDIRECTED else 1), np.int32)
    for row in range(len(seeds)):
        found[row], position[seeds[row]] = seeds[row], row + 1
    n_found = layer_end = len(seeds)
    row = n_neighbours = depth = starts[0] = 0
    while row < n_found:
        if row == layer_end:
            depth, layer_end = depth + 1, n_found
        state = states[found[row]]
        if depth < steps and (direction != UNDIRECTED or depth == 0 or state.degree <= MAX_DEGREE):
            for side in (FORWARD, BACKWARD):
                index = -1 if not direction & side else state.first_out if side == FORWARD else state.first_in
                while index >= 0:
                    edge = edges[index]
                    other, index = (edge.target, edge.next_out) if side == FORWARD else (edge.source, edge.next_in)
                    if edge.opens_link if direction == UNDIRECTED else edge.opens_arc:
                        if position[other] == 0:
                            found[n_found], position[other] = other, n_found + 1
                            n_found += 1
                        neighbours[n_neighbours] = position[other] - 1
                        n_neighbours += 1
        row += 1
        starts[row] = n_neighbours
    return found[:n_found], starts[: n_found + 1], neighbours[:n_neighbours]


@kernel
def _compress(edges: np.ndarray, n_states: int, direction: int) -> tuple[np.ndarray, np.ndarray]:
    both = direction == UNDIRECTED
    starts = np.zeros(n_states + 1, np.int32)
    for edge in edges:
        if edge.opens_link if both else edge.opens_arc:
            starts[edge.source] += 1
            starts[edge.target] += both
    for state in range(n_states):
        starts[state + 1] += starts[state]
    # Each entry is now its row's end. Filling the rows from the back leaves it at the row's start.
    neighbours = np.empty(starts[n_states], np.int32)
    for edge in edges:
        if edge.opens_link if both else edge.opens_arc:
            starts[edge.source] -= 1
            neighbours[starts[edge.source]] = edge.target
            if both:
                starts[edge.target] -= 1
                neighbours[starts[edge.target]] = edge.source
    return starts, neighbours
