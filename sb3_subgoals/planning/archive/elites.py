"""The quality-diversity archive of the default search: which states of one depth go on to the next.

As in MAP-Elites, behaviour space is cut into cells and each cell keeps its best state, an *elite*. A cell also belongs
to a *niche*, the sparse rewards gathered on the way, so that every cell counts as new again after such a reward.
"""

import math

import numpy as np

from sb3_subgoals.planning.archive.cells import feature_key
from sb3_subgoals.planning.archive.rewards import is_cheaper
from sb3_subgoals.planning.archive.scoring import log_count, score_offspring
from sb3_subgoals.planning.archive.storage import (
    BUCKETS,
    DEPTH_TABLE_SIZE,
    MAX_COUNT,
    TABLE_SIZE,
    Archive,
    fit_cells,
    fit_graph,
    has_exact_cells,
    is_high_dimensional,
    record_visit,
    track_motion,
)
from sb3_subgoals.planning.compiling import jitable
from sb3_subgoals.planning.simulators.models import RUNNING, TERMINATED
from sb3_subgoals.planning.tree import NONE, Tree, add_node

# Weights in fitness sharing, against the logarithm of a state's rank in its niche.
SPARSE_WEIGHT = 8.0  # for each sparse reward: a niche that has one more fills nearly the whole beam first
SCORE_WEIGHT = 0.5  # low, so that a niche's best states get in even if all its scores are poor
SAME_CELL_WEIGHT = 0.5  # for each better state in the cell; low, as they may differ in what the behaviour leaves out
SAME_FEATURE_WEIGHT = 3.0  # takes its place in high dimensions, where a state with no feature of its own adds little

WIDTH_PER_REVISIT = 8  # an exact cell that is met again may only look like the old state, so a few such are kept
CELL_TOLERANCE = 2.0  # the factor by which cells' size may be off within a beam; resizing voids the visit counts
MIDDLE_SHORTFALL = 6  # half of the sort's buckets go to scores this near the best, where the order matters
DROPPED = -math.inf  # the score of an offspring that is ruled out


@jitable
def select_elites(archive: Archive, tree: Tree) -> None:
    """Choose the next depth's elites from the offspring. The tree has room for a full width of them and one more."""
    status = archive.status[0]
    score_offspring(archive, tree)
    keep_best_ending(archive, tree)
    sort_offspring(archive)
    drop_unfit(archive, tree)
    share_fitness(archive)
    sort_offspring(archive)
    status.depth += 1
    status.steps += status.repeat
    promote_best(archive, tree)
    fit_cells(archive, CELL_TOLERANCE)
    fit_graph(archive)


@jitable
def keep_best_ending(archive: Archive, tree: Tree) -> None:
    """Among the offspring that end the episode, keep one that matches or beats the beam's best ending so far."""
    status = archive.status[0]
    best, best_gain = NONE, -math.inf if status.best == NONE else tree.nodes[status.best].gain
    for index, child in enumerate(archive.offspring[: status.offspring]):
        if child.outcome != RUNNING and child.gain >= best_gain and _is_reachable(archive, tree, index):
            best, best_gain = index, child.gain
    if best != NONE:
        ending = archive.offspring[best]
        status.best = _add_to_tree(archive, tree, best)
        status.best_steps, status.best_cost = status.steps + ending.steps, ending.cost


@jitable
def sort_offspring(archive: Archive) -> None:
    """Put the offspring in ``archive.order``, best first, by a counting sort over the top of their scores' range."""
    offspring, buckets = archive.offspring[: archive.status[0].offspring], archive.buckets
    highest = -math.inf
    for child in offspring:
        highest = max(highest, child.score)
    buckets.fill(0)
    for child in offspring:
        buckets[1 + _bucket(highest - child.score)] += 1
    for bucket in range(BUCKETS):
        buckets[bucket + 1] += buckets[bucket]
    for index, child in enumerate(offspring):
        bucket = _bucket(highest - child.score)
        archive.order[buckets[bucket]] = index
        buckets[bucket] += 1


@jitable
def drop_unfit(archive: Archive, tree: Tree) -> None:
    """Rule out the offspring that cannot go on, and those that paid more than another for the same exact cell."""
    offspring, least = archive.offspring[: archive.status[0].offspring], archive.depth_costs
    for index, child in enumerate(offspring):
        if child.outcome != RUNNING or not _is_reachable(archive, tree, index):
            child.score = DROPPED
    if not has_exact_cells(archive):
        return
    for child in offspring:
        least[child.cell % DEPTH_TABLE_SIZE] = math.inf
    for child in offspring:
        if child.score != DROPPED:
            least[child.cell % DEPTH_TABLE_SIZE] = min(least[child.cell % DEPTH_TABLE_SIZE], child.cost)
    for child in offspring:
        if is_cheaper(least[child.cell % DEPTH_TABLE_SIZE], child.cost):
            child.score = DROPPED


@jitable
def share_fitness(archive: Archive) -> None:
    """Rescore, so that the best scores take one state to a cell, and more of a niche the more it has gained."""
    status, counts, revisits = archive.status[0], archive.depth_visits, 0
    counts.fill(0)
    for index in archive.order[: status.offspring]:
        child = archive.offspring[index]
        if child.score == DROPPED:
            continue
        cell, niche = child.cell % DEPTH_TABLE_SIZE, child.niche % DEPTH_TABLE_SIZE
        better_in_cell = counts[cell]
        counts[cell] += 1
        counts[niche] += better_in_cell == 0
        if has_exact_cells(archive) and (better_in_cell or not _is_novel(archive, child.cell, child.cost)):
            revisits += 1
            if better_in_cell or revisits > max(status.width // WIDTH_PER_REVISIT, 2):
                child.score = DROPPED
                continue
        crowding = SAME_CELL_WEIGHT * better_in_cell
        if is_high_dimensional(archive):
            crowding = SAME_FEATURE_WEIGHT * _count_features(archive, archive.behaviours[index], child.niche)
        child.score = (
            SPARSE_WEIGHT * child.sparse_gain / (status.reward_unit or 1.0)
            - log_count(counts[niche])
            + SCORE_WEIGHT * child.score
            - crowding
        )


@jitable
def promote_best(archive: Archive, tree: Tree) -> None:
    """Make the best offspring the elites, and count their visits."""
    status, first_node, count = archive.status[0], tree.size[0], 0
    for index in archive.order[: status.offspring]:  # all of these first, while their parents are still the elites
        if count < status.width and archive.offspring[index].score > DROPPED:
            _add_to_tree(archive, tree, index)
            archive.order[count] = index
            count += 1
    for rank, index in enumerate(archive.order[:count]):
        child, elite, behaviour = archive.offspring[index], archive.elites[rank], archive.behaviours[index]
        elite.node, elite.slot, elite.niche = first_node + rank, status.first_slot + index, child.niche
        elite.sparse_gain, elite.dense_gain, elite.cost = child.sparse_gain, child.dense_gain, child.cost
        elite.graph_cell, elite.sites_visited, elite.to_go = child.graph_cell, child.sites_visited, child.to_go
        track_motion(archive, tree.behaviours[tree.nodes[elite.node].parent], behaviour)
        if _is_novel(archive, child.cell, child.cost):
            status.novel_depth, archive.costs[child.cell % TABLE_SIZE] = status.depth, child.cost
        record_visit(archive, child.cell)
        if is_high_dimensional(archive):
            for axis in range(len(behaviour)):
                record_visit(archive, feature_key(behaviour, archive.cell_size, axis, child.niche))
    status.full_depths += count == status.width
    status.elites, status.offspring = count, 0


@jitable
def _is_reachable(archive: Archive, tree: Tree, index: int) -> bool:
    return tree.nodes[archive.elites[archive.offspring[index].parent].node].reachable


@jitable
def _is_novel(archive: Archive, cell: int, cost: float) -> bool:
    """Whether no elite has been to a cell, or, if it is exact, none for so little."""
    slot = cell % TABLE_SIZE
    return archive.visits[slot] == 0 or (has_exact_cells(archive) and is_cheaper(cost, archive.costs[slot]))


@jitable
def _bucket(shortfall: float) -> int:
    """Fine steps near the best score, and ever coarser ones below. The last takes whatever is not a number."""
    return int((BUCKETS - 1) * shortfall / (shortfall + MIDDLE_SHORTFALL)) if 0 <= shortfall < 1e12 else BUCKETS - 1


@jitable
def _count_features(archive: Archive, behaviour: np.ndarray, niche: int) -> int:
    """Count a state's features at this depth. Returns how many better states share the rarest of them."""
    least = MAX_COUNT
    for axis in range(len(behaviour)):
        feature = feature_key(behaviour, archive.cell_size, axis, niche) % DEPTH_TABLE_SIZE
        least = min(least, archive.depth_visits[feature])
        archive.depth_visits[feature] += 1
    return least


@jitable
def _add_to_tree(archive: Archive, tree: Tree, index: int) -> int:
    child = archive.offspring[index]
    node = add_node(tree.nodes, tree.size, archive.elites[child.parent].node, 1)
    record = tree.nodes[node]
    record.gain, record.reward, record.steps = child.gain, child.reward, child.steps
    record.final, tree.actions[node, 0] = child.outcome == TERMINATED, child.action
    for axis in range(tree.behaviours.shape[1]):
        tree.behaviours[node, axis] = archive.behaviours[index, axis]
    return node
