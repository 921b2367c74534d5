"""Separation, the default score: heterogeneity as a ratio, measured with the state itself taken away.

h_n grows with the size of the neighbour sets, so the middle of a large room can outscore a door. A Jaccard distance
does not, and once a door is removed its two sides share nothing.
"""

import numpy as np

from sb3_subgoals._support.jit import kernel
from sb3_subgoals.graph.neighbours import MAX_DEGREE

RADIUS = 3

# Surroundings larger than this are no bottleneck, and are not searched to the end.
MAX_SURROUNDINGS = 255


@kernel
def separation(starts: np.ndarray, neighbours: np.ndarray, n_rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean Jaccard distance between the balls of each state's neighbours, on an undirected region.

    A ball holds the states within ``RADIUS`` steps of a neighbour that avoid the state itself. Hubs, dead ends, the
    middle of a long corridor and states with very large surroundings score 0.

    :return: For the first ``n_rows`` states: the score, the size of the balls' union, and of the second largest ball.
    """
    scores, surroundings, room = np.zeros(n_rows, np.float32), np.zeros(n_rows, np.uint8), np.zeros(n_rows, np.uint8)
    # All balls grow in one search: bit i of a state's mask says that neighbour i's ball holds it.
    masks = np.zeros(len(starts), np.uint32)
    found = np.empty(MAX_SURROUNDINGS + MAX_DEGREE + 1, np.uint32)
    before = np.empty_like(found)
    shared = np.empty((MAX_DEGREE, MAX_DEGREE), np.int64)
    for row in range(n_rows):
        degree = starts[row + 1] - starts[row]
        if not 2 <= degree <= MAX_DEGREE:
            continue
        for bit in range(degree):
            found[bit] = neighbours[starts[row] + bit]
            masks[found[bit]] = 1 << bit
        masks[row] = 0xFFFFFFFF  # a full mask is never queued, so no ball passes through the state
        n_found = _grow_balls(starts, neighbours, masks, found, before, degree)
        masks[row] = 0
        for index in range(n_found):
            before[index], masks[found[index]] = masks[found[index]], 0
        if n_found <= MAX_SURROUNDINGS and not (degree == 2 and _is_corridor(starts, found, n_found)):
            scores[row], room[row] = _mean_jaccard_distance(before, n_found, degree, shared)
            surroundings[row] = n_found
    return scores, surroundings, room


@kernel
def _is_corridor(starts: np.ndarray, found: np.ndarray, n_found: int) -> bool:
    if n_found != 2 * (RADIUS + 1):
        return False
    # The last two found are the tips, whose rows may lie outside the region.
    inner = found[: n_found - 2]
    return (starts[inner + 1] - starts[inner] == 2).all()


@kernel
def _grow_balls(
    starts: np.ndarray, neighbours: np.ndarray, masks: np.ndarray, found: np.ndarray, before: np.ndarray, n_found: int
) -> int:
    for _ in range(RADIUS):
        n_sources = n_found
        for index in range(n_sources):
            before[index] = masks[found[index]]
        for index in range(n_sources):
            # Unsigned indices spare numba its test for negative ones.
            start, end = np.uint32(starts[found[index]]), np.uint32(starts[found[index] + 1])
            if end - start > MAX_DEGREE:
                continue
            mask = before[index]
            for entry in range(start, end):
                other = np.uint32(neighbours[entry])
                found[np.uint32(n_found)] = other
                n_found += masks[other] == 0
                masks[other] |= mask
            if n_found > MAX_SURROUNDINGS:
                return n_found
    return n_found


@kernel
def _mean_jaccard_distance(masks: np.ndarray, n_masks: int, n_balls: int, shared: np.ndarray) -> tuple[float, int]:
    largest = second = 0
    total = 0
    for one in range(n_balls):
        for other in range(one, -1, -1):
            both = np.uint32(1 << one | 1 << other)
            count = 0
            for index in range(n_masks):
                count += masks[index] & both == both
            shared[one, other] = count
            if other < one:
                # Fixed point makes the sum, and so ties between states, independent of the neighbours' order.
                total += int(2.0**30 * count / (shared[one, one] + shared[other, other] - count))
        largest, second = max(largest, shared[one, one]), max(second, min(largest, shared[one, one]))
    return 1 - total / 2.0**30 / (n_balls * (n_balls - 1) // 2), second
