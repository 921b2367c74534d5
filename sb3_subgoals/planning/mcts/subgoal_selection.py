"""Algorithm 1 of Jeurissen et al. (2021): choose subgoals by novelty search with local competition."""

import math

import numpy as np

from sb3_subgoals.planning.compiling import allocating, jitable, search_kernel
from sb3_subgoals.planning.simulators.models import Simulator
from sb3_subgoals.planning.tree import NONE


@search_kernel
def collect_candidates(nodes: np.ndarray, root: int, found: np.ndarray) -> int:
    """SelectNodes: list the deepest nodes of a low-level tree, and those that end the episode; return their number."""
    count, deepest = 0, 1
    for collecting in (False, True):
        index, depth = root, 0
        while True:
            deepest = max(deepest, depth)
            if collecting and (depth == deepest or nodes[index].final):
                found[count] = index
                count += 1
            if nodes[index].child != NONE:
                index, depth = nodes[index].child, depth + 1
                continue
            while index != root and nodes[index].sibling == NONE:
                index, depth = nodes[index].parent, depth - 1
            if index == root:
                break
            index = nodes[index].sibling
    return count


@jitable
def reward_score(reward: float, neighbour_rewards: np.ndarray) -> float:
    """rScore: the share of the k neighbours that are not at least as good. A missing one has reward -inf."""
    beaten = 0
    for other in neighbour_rewards:
        beaten += other < reward
    return beaten / len(neighbour_rewards)


@jitable
def novelty_score(neighbour_distances: np.ndarray) -> float:
    """nScore, before scaling: the summed distance to the k neighbours. A missing one is at distance inf."""
    total = 0.0
    for distance in neighbour_distances:
        if distance < math.inf:
            total += distance
    return total


@search_kernel
def admit_neighbour(distances: np.ndarray, rewards: np.ndarray, new_distances: np.ndarray, new_reward: float) -> None:
    """kClosest: let a new subgoal replace each candidate's farthest neighbour, if it is nearer."""
    for candidate in range(len(distances)):
        farthest = 0
        for neighbour in range(distances.shape[1]):
            if distances[candidate, neighbour] > distances[candidate, farthest]:
                farthest = neighbour
        if new_distances[candidate] < distances[candidate, farthest]:
            distances[candidate, farthest], rewards[candidate, farthest] = new_distances[candidate], new_reward


@search_kernel
def best_candidate(gains: np.ndarray, distances: np.ndarray, rewards: np.ndarray, alpha: float) -> int:
    """The candidate with the highest alpha * rScore + (1 - alpha) * nScore. Those taken have a gain of -inf."""
    lowest, highest = math.inf, -math.inf
    for candidate in range(len(gains)):
        if gains[candidate] > -math.inf:
            novelty = novelty_score(distances[candidate])
            lowest, highest = min(lowest, novelty), max(highest, novelty)
    best, best_score = 0, -math.inf
    for candidate in range(len(gains)):
        novelty = (novelty_score(distances[candidate]) - lowest) / (highest - lowest) if highest > lowest else 0.0
        score = alpha * reward_score(gains[candidate], rewards[candidate]) + (1 - alpha) * novelty
        if gains[candidate] > -math.inf and score > best_score:
            best, best_score = candidate, score
    return best


@allocating
def select_subgoals(
    simulator: Simulator,
    nodes: np.ndarray,
    behaviours: np.ndarray,
    candidates: np.ndarray,
    neighbours: int,
    share: float,
    alpha: float,
) -> int:
    """Write the chosen subgoals over the front of ``candidates``, best first, and return their number."""
    count = len(candidates)
    gains, new_distances = np.empty(count), np.empty(count)
    distances, rewards = np.full((count, neighbours), math.inf), np.full((count, neighbours), -math.inf)
    chosen = np.empty(min(math.ceil(share * count), count), dtype=np.int64)
    best = 0
    for index in range(count):
        gains[index] = nodes[candidates[index]]["gain"]
        if gains[index] > gains[best]:
            best = index
    for rank in range(len(chosen)):
        if rank > 0:
            for index in range(count):
                new_distances[index] = simulator.distance(behaviours[candidates[index]], behaviours[candidates[best]])
            admit_neighbour(distances, rewards, new_distances, gains[best])
            gains[best] = -math.inf
            best = best_candidate(gains, distances, rewards, alpha)
        chosen[rank] = candidates[best]
    for rank in range(len(chosen)):
        candidates[rank] = chosen[rank]
    return len(chosen)
