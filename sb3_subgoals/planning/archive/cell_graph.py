"""What the beams of one episode have learned about getting around, used to improve a plan that has found rewards.

The cell graph joins the behaviour cells between which some action has moved. The places where the plan wins sparse
rewards are its *sites*, and a beam prefers the states with the shortest tour through the sites that they have left.
That presumes rewards that stay put and moves that can be undone, so it only ever ranks states: plans are judged by
their simulated rewards.
"""

import heapq
import math
from typing import NamedTuple

import numpy as np

from sb3_subgoals.planning.archive.cells import cell_key, cells_apart
from sb3_subgoals.planning.compiling import jitable, lean_kernel, search_kernel
from sb3_subgoals.planning.tree import NONE

MAX_CELLS = 1 << 14  # cells are numbered in 16 bits; those beyond give no guidance
MAX_LINKS = 12  # for each cell: its neighbours in a plane, and a few more
MAX_SITES = 11  # a beam's tours take 2^n n^2 operations to solve, so later rewards wait their turn
REMEASURE_GROWTH = 1.1  # in the number of cells; measuring costs a search for each site
LEG_SPREAD = 0.1  # in the logarithm of a leg's length, so that beams try other orders that are nearly as short
UNKNOWN_LENGTH = 1e5  # of the tour, until a beam reaches a known cell
_FAR = 1e6  # no way is known
_SLOTS = 4 * MAX_CELLS  # so that the hash table stays sparse

COUNTS = np.dtype([(name, np.int64) for name in ("cells", "sites", "measured_cells", "measured_sites")])
CELL = np.dtype([("key", np.int64), ("degree", np.int64)])


class CellGraph(NamedTuple):
    counts: np.ndarray  # (1,) of COUNTS
    cell_size: np.ndarray
    table: np.ndarray  # (_SLOTS,): an open-addressed table from key to cell
    cells: np.ndarray  # (MAX_CELLS,) of CELL
    positions: np.ndarray  # (MAX_CELLS, behaviour size): the first behaviour seen in each cell
    links: np.ndarray  # (MAX_CELLS, MAX_LINKS)
    lengths: np.ndarray  # (MAX_CELLS, MAX_LINKS), in cells
    sites: np.ndarray  # (MAX_SITES, behaviour size)
    sources: np.ndarray  # each site's cell
    distances: np.ndarray  # (MAX_CELLS, MAX_SITES)
    tours: np.ndarray  # [visited sites as bits, site]: the shortest way from that site through all the others


def new_graph(behaviour_size: int) -> CellGraph:
    return CellGraph(
        np.zeros(1, dtype=COUNTS),
        np.ones(behaviour_size),
        np.full(_SLOTS, NONE, dtype=np.int16),
        np.zeros(MAX_CELLS, dtype=CELL),
        np.zeros((MAX_CELLS, behaviour_size)),
        np.zeros((MAX_CELLS, MAX_LINKS), dtype=np.int16),
        np.zeros((MAX_CELLS, MAX_LINKS), dtype=np.float32),
        np.zeros((MAX_SITES, behaviour_size)),
        np.zeros(MAX_SITES, dtype=np.int64),
        np.zeros((MAX_CELLS, MAX_SITES), dtype=np.float32),
        np.zeros((1 << MAX_SITES, MAX_SITES), dtype=np.float32),
    )


@lean_kernel
def clear_graph(graph: CellGraph) -> None:
    counts = graph.counts[0]
    counts.cells = counts.sites = counts.measured_cells = counts.measured_sites = 0
    graph.table.fill(NONE)


@jitable
def locate(graph: CellGraph, behaviour: np.ndarray) -> int:
    """The cell of a behaviour, which is added if it is new; NONE if the cell graph is full."""
    key = cell_key(behaviour, graph.cell_size, 0)
    slot = key % _SLOTS
    while graph.table[slot] != NONE:
        if graph.cells[graph.table[slot]].key == key:
            return np.int64(graph.table[slot])  # type: ignore[return-value]
        slot = (slot + 1) % _SLOTS
    cell = graph.counts[0].cells
    if cell == MAX_CELLS:
        return NONE
    graph.counts[0].cells += 1
    graph.table[slot], graph.cells[cell].key, graph.cells[cell].degree = cell, key, 0
    for axis in range(len(graph.cell_size)):
        graph.positions[cell, axis] = behaviour[axis]
    graph.distances[cell].fill(_FAR)
    return cell


@jitable
def link(graph: CellGraph, cell: int, other: int) -> None:
    degree = graph.cells[cell].degree
    if degree == MAX_LINKS:
        return
    for known in graph.links[cell, :degree]:
        if known == other:
            return
    graph.links[cell, degree] = other
    graph.lengths[cell, degree] = cells_apart(graph.positions[cell], graph.positions[other], graph.cell_size)
    graph.cells[cell].degree += 1


@jitable
def record_move(graph: CellGraph, start: int, behaviour: np.ndarray) -> int:
    """Record a move from a cell to a behaviour, and return the behaviour's cell."""
    end = locate(graph, behaviour)
    if start != NONE and end != NONE and start != end:
        link(graph, start, end)
        link(graph, end, start)
    return end


@search_kernel
def measure_from(graph: CellGraph, site: int) -> int:
    """Dijkstra's distances from the cell nearest to a site, which is returned."""
    count, source, least = graph.counts[0].cells, 0, math.inf
    for cell in range(count):
        gap = cells_apart(graph.positions[cell], graph.sites[site], graph.cell_size)
        if gap < least and graph.cells[cell].degree > 1:
            source, least = cell, gap
    distances = np.full(count, _FAR)
    distances[source] = 0.0
    queue = [(0.0, source)]
    while queue:
        distance, cell = heapq.heappop(queue)
        if distance == distances[cell]:
            for index in range(graph.cells[cell].degree):
                other, further = np.int64(graph.links[cell, index]), distance + graph.lengths[cell, index]
                if further < distances[other]:
                    distances[other] = further
                    heapq.heappush(queue, (further, other))  # type: ignore[misc]
    for cell in range(count):
        graph.distances[cell, site] = distances[cell]
    return source


@lean_kernel
def solve_tours(tours: np.ndarray, legs: np.ndarray) -> None:
    """Held and Karp's recursion: fill in ``CellGraph.tours``, given the length of the leg from each site to each."""
    count = len(legs)
    tours[(1 << count) - 1].fill(0.0)
    for visited in range((1 << count) - 2, 0, -1):
        for site in range(count):
            best = math.inf
            for following in range(count):
                if not visited >> following & 1:
                    best = min(best, legs[site, following] + tours[visited | 1 << following, following])
            tours[visited, site] = best


def set_sites(graph: CellGraph, sites: np.ndarray, rng: np.random.Generator) -> None:
    """Guide the next beam through the first few sites."""
    counts = graph.counts[0]
    count = counts["sites"] = min(len(sites), MAX_SITES) if counts["cells"] else 0
    if count == 0:
        return
    same_sites = np.array_equal(graph.sites[: counts["measured_sites"]], sites[:count])
    if counts["cells"] > REMEASURE_GROWTH * counts["measured_cells"] or not same_sites:
        counts["measured_cells"], counts["measured_sites"], graph.sites[:count] = counts["cells"], count, sites[:count]
        graph.sources[:count] = [measure_from(graph, site) for site in range(count)]
    legs = graph.distances[graph.sources[:count], :count] * np.exp(rng.normal(0, LEG_SPREAD, (count, count)))
    solve_tours(graph.tours, np.ascontiguousarray(legs))


@jitable
def visit_site(graph: CellGraph, visited: int, before: np.ndarray, after: np.ndarray) -> int:
    """Put a reward down to the nearest site not yet visited."""
    nearest, least = 0, math.inf
    for site in range(graph.counts[0].sites):
        position = graph.sites[site]
        gap = cells_apart(position, before, graph.cell_size) + cells_apart(position, after, graph.cell_size)
        if gap < least and not visited >> site & 1:
            nearest, least = 1 << site, gap
    return visited | nearest


@jitable
def tour_length(graph: CellGraph, cell: int, visited: int, fallback: float) -> float:
    """From a cell through the sites not yet visited; the fallback if no way was known when they were measured."""
    best = 0.0 if visited == (1 << graph.counts[0].sites) - 1 else _FAR
    if cell != NONE:
        for site in range(graph.counts[0].sites):
            if not visited >> site & 1:
                best = min(best, graph.distances[cell, site] + graph.tours[visited | 1 << site, site])
    return best if best < _FAR else fallback
