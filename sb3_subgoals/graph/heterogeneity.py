"""The paper's heterogeneity h_n (section 3.2), computed exactly.

Let m be the size of N_n(s), and c_x the number of its members whose own N_n holds x. Then x counts in c_x (m - c_x)
unordered pairs, so the paper's pair sum needs only the sum of c and the sum of its squares. With the sets as the rows
of a 0/1 matrix N, c is a row of N N.

Every state near a hub has the hub's successors in its set, which would make N dense. So N is kept as
``members @ shared + own``: a few large sets that many states share, and a small remainder for each state.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from sb3_subgoals._support.checks import check_choice, check_count
from sb3_subgoals._support.jit import kernel
from sb3_subgoals.graph.memory import NeighbourMemory
from sb3_subgoals.graph.neighbours import FORWARD, Region, whole_graph

MAX_STEPS = 16
_HUB_SUCCESSORS = 256
_MAX_SHARED_SETS = 32


class _Sets(NamedTuple):
    members: np.ndarray  # (states, k), at most one 1 in a row
    shared: np.ndarray  # (k, states)
    own: sparse.csr_array  # (states, states), disjoint from the row's shared set


def heterogeneity(
    memory: NeighbourMemory, n: int | Sequence[int] = 3, *, combine: str | Sequence[float] = "mean"
) -> np.ndarray:
    """h_n(s) for every state, aligned with ``memory.keys``: the mean d_n over all pairs from N_n(s).

    >>> memory = NeighbourMemory()
    >>> memory.add([0, 0, 1, 2], [0, 1, 0, 0], [1, 2, 3, 4])
    >>> heterogeneity(memory, n=1).tolist()
    [1.0, 0.0, 0.0, 0.0, 0.0]

    :param n: The number of steps, up to 16, or several numbers.
    :param combine: For several: ``"mean"``, ``"max"``, or one weight for each.
    """
    return combined_heterogeneity(whole_graph(memory, FORWARD), len(memory), *check_combination(n, combine))


def check_combination(n: int | Sequence[int], combine: str | Sequence[float]) -> tuple[list[int], np.ndarray | None]:
    """The step counts as a list, and their weights, which sum to 1. No weights means the maximum."""
    steps = [check_count("n", value, high=MAX_STEPS) for value in np.atleast_1d(n).tolist()]
    if not steps:
        raise ValueError("n must hold at least one number of steps")
    if isinstance(combine, str):
        is_max = check_choice("combine", combine, ("mean", "max")) == "max"
        return steps, None if is_max else np.full(len(steps), 1 / len(steps))
    weights = np.asarray(combine, float)
    if weights.shape != (len(steps),) or not (weights.min() >= 0 and 0 < weights.sum() < np.inf):
        raise ValueError(f"combine needs {len(steps)} weights, none negative and not all 0; got {combine!r}")
    return steps, weights / weights.sum()


def combined_heterogeneity(region: Region, n_rows: int, steps: list[int], weights: np.ndarray | None) -> np.ndarray:
    """The weighted mean or the maximum of h_n for a region's first rows, which must lie 2n steps from its rim."""
    size = len(region.states)
    arcs = sparse.csr_array((np.ones(len(region.neighbours), bool), region.neighbours, region.starts), (size, size))
    values = [_mean_pair_dissimilarity(_neighbour_sets(arcs, n), n_rows) for n in steps]
    if weights is None:
        return np.max(values, axis=0)
    return np.sum([weight * value for weight, value in zip(weights, values, strict=True)], axis=0)


def _mean_pair_dissimilarity(sets: _Sets, n_rows: int) -> np.ndarray:
    """h = 2 sum_x c_x (m - c_x) / m^2, and 0 for an empty set."""
    members, shared, own = sets
    size = np.diff(own.indptr) + members @ shared.sum(axis=1)
    total, squares = _count_moments(own.indptr, own.indices, size, n_rows)
    if len(shared):
        # N N = left @ right + own @ own. The kernel has covered the last term.
        left = np.hstack([members, own @ members])[:n_rows]
        right = np.vstack([shared @ members @ shared + shared @ own, shared])
        total += members[:n_rows] @ (shared @ size)
        squares += np.sum(left * (left @ (right @ right.T) + 2 * (own @ (own @ right.T))[:n_rows]), axis=1)
    size = size[:n_rows]
    return 2 * (size * total - squares) / np.maximum(size, 1) ** 2


def _neighbour_sets(arcs: sparse.csr_array, n: int) -> _Sets:
    """N_n for every state. As many of the largest hubs are factored out as leave few shared sets."""
    successors = np.diff(arcs.indptr)
    hubs = np.flatnonzero(successors > _HUB_SUCCESSORS)
    hubs = hubs[np.argsort(-successors[hubs])][: _MAX_SHARED_SETS // n]
    while len(hubs):
        ordinary = np.ones(len(successors), bool)
        ordinary[hubs] = False
        short = sparse.csr_array(arcs.multiply(ordinary[:, None]))
        short.eliminate_zeros()
        exits, beyond = _hub_exits(arcs, short, hubs, n)
        kinds, kind = np.unique(exits, return_inverse=True)
        if len(kinds) <= _MAX_SHARED_SETS or len(hubs) == 1:
            shared = (kinds[:, None] >> np.arange(len(beyond)) & 1).astype(float) @ beyond > 0
            own = sparse.linalg.matrix_power(short, n)
            own.data = ~shared[np.repeat(kind, np.diff(own.indptr)), own.indices]
            own.eliminate_zeros()
            return _Sets(np.eye(len(kinds))[kind], shared.astype(float), own)
        hubs = hubs[: len(hubs) // 2]
    nothing = np.zeros((len(successors), 0))
    return _Sets(nothing, nothing.T, sparse.linalg.matrix_power(arcs, n))


def _hub_exits(
    arcs: sparse.csr_array, short: sparse.csr_array, hubs: np.ndarray, n: int
) -> tuple[np.ndarray, np.ndarray]:
    """Where walks of n steps first meet a hub. ``short`` is ``arcs`` without the hubs' rows.

    :return: For each state, one bit per (steps taken, hub) that it can meet; for each bit, where those walks can end.
    """
    meets = np.zeros((arcs.shape[0], len(hubs)), bool)
    meets[hubs, np.arange(len(hubs))] = True
    reach = meets.T
    exits = np.zeros(arcs.shape[0], np.int64)
    beyond: list[np.ndarray] = []
    for taken in range(n):
        exits |= meets @ (1 << np.arange(len(hubs))) << taken * len(hubs)
        meets, reach = short @ meets, reach @ arcs
        beyond.insert(0, reach)
    return exits, np.vstack(beyond)


@kernel
def _count_moments(
    starts: np.ndarray, members: np.ndarray, size: np.ndarray, n_rows: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each row, its members' summed ``size``, and the sum of squares of its row of the matrix squared."""
    total, squares = np.zeros(n_rows), np.zeros(n_rows)
    # Counts start from a floor that rises with each row, so they never need clearing.
    counts = np.zeros(len(size), np.int64)
    floor = 0
    for row in range(n_rows):
        row_squares = 0
        for member in members[starts[row] : starts[row + 1]]:
            total[row] += size[member]
            for entry in range(np.uint32(starts[member]), np.uint32(starts[member + 1])):
                state = np.uint32(members[entry])
                count = max(counts[state], floor)
                row_squares += 2 * (count - floor) + 1
                counts[state] = count + 1
        squares[row] = row_squares
        floor += starts[row + 1] - starts[row]
    return total, squares
