"""The quality-diversity archive of the default search: which states of one depth go on to the next.

As in MAP-Elites, behaviour space is cut into cells and each cell keeps its best state. A cell also belongs to a
*niche*, the rewards gathered on the way, so that ground counts as new again after every reward.
"""

import math
from typing import Any

import numpy as np

from sb3_subgoals.planning.archive.cell_graph import MAX_SITES, record_move, visit_site, way_to_go
from sb3_subgoals.planning.archive.cells import cell_key, cells_apart, feature_key, mix
from sb3_subgoals.planning.archive.storage import (
    BUCKETS,
    DEPTH_TABLE_SIZE,
    GRAPH_GRAIN,
    TABLE_SIZE,
    Archive,
    fit_cells,
    fit_graph,
    has_exact_cells,
    is_wide,
    track_motion,
)
from sb3_subgoals.planning.compiling import jitable, lean_kernel
from sb3_subgoals.planning.simulators.models import RUNNING, TERMINATED
from sb3_subgoals.planning.tree import NONE, Tree, add_node

DISCOUNT = 1 - 1e-4  # per env step: all but undiscounted, yet sooner is better
RARITY = 4.0  # a prize is at least this many times the mean advantage
SPREAD_PRIOR, SPREAD_MEMORY = 32, 1 << 14  # in offspring

# Weights, against the logarithms of how often a cell has been visited and of a state's rank in its niche.
PACE_WEIGHT = 0.5
CALM_WEIGHT = -3.0  # takes its place where steps pay: the task is then to stay alive
JITTER_WEIGHT = 0.1
VALUE_WEIGHT = 3.0
PRIZE_WEIGHT = 8.0
EXTRA_WEIGHT = 3.0
LEADER_BONUS = 3.0  # for the best return so far, which may come of standing still
RIVAL_WEIGHT = 0.5
ECHO_WEIGHT = 3.0
MERIT_WEIGHT = 0.5
GUIDE_WEIGHT = 4.0  # for each action's length of the way to go

_LOGARITHMS = np.log(np.arange(256).clip(1))


@jitable
def advantage(reward: Any, steps: Any, baseline: float) -> Any:
    """Reward beyond what steps usually pay, for numbers or arrays. Rounding must not pass for a find."""
    excess = reward - steps * baseline
    return excess * (abs(excess) > 1e-9 * abs(reward))


@jitable
def is_prize(excess: Any, steps: Any, baseline: float, spread: float) -> Any:
    """Whether an advantage, or each in an array, is a rare and large one: more than a saving on the cost of a step.

    :param spread: The mean size of a step's advantage, which is near 0 unless rewards are dense
    """
    return (excess > RARITY * spread * steps) & (excess >= -baseline * (1 - 1e-9))


@jitable
def is_cheaper(cost: float, other: float) -> bool:
    """Rounding must not pass for a saving."""
    return cost < other * (1 - 1e-9)


@jitable
def ending_value(baseline: float, discount: float) -> float:
    """Termination stops the usual step reward: a gain if steps cost, and a loss if they pay."""
    return -baseline / (1 - discount)


@jitable
def log_count(count: int) -> float:
    """The logarithm, with 0 counted as 1. A table is several times as fast."""
    return _LOGARITHMS[count] if count < len(_LOGARITHMS) else math.log(count)


@jitable
def familiarity(archive: Archive, behaviour: np.ndarray, cell: int, niche: int) -> float:
    """How well the beam knows this state: its cell and, if behaviours are wide, its single features."""
    visits = 1 + archive.visits[cell % TABLE_SIZE]
    if is_wide(archive):
        rarity = 0.0
        for axis in range(len(behaviour)):
            rarity += (
                1 / (1.0 + archive.visits[feature_key(behaviour, archive.cell_size, axis, niche) % TABLE_SIZE]) ** 2
            )
        return math.log(visits / rarity)
    return log_count(visits)


@jitable
def echoes(archive: Archive, behaviour: np.ndarray, niche: int) -> int:
    """How many better states of this depth share this one's least shared feature; it is counted in for the next."""
    least = 0xFFFF
    for axis in range(len(behaviour)):
        place = feature_key(behaviour, archive.cell_size, axis, niche) % DEPTH_TABLE_SIZE
        least = min(least, archive.taken[place])
        archive.taken[place] += 1
    return least


@jitable
def record_visit(archive: Archive, key: int) -> bool:
    """Count a visit, and say whether it was the first."""
    visits = archive.visits[key % TABLE_SIZE]
    archive.visits[key % TABLE_SIZE] = min(visits + 1, 0xFFFF)
    return visits == 0


@lean_kernel
def appraise(archive: Archive, tree: Tree) -> None:
    """Work out each offspring's gain, niche and cell, and score it against the others of its niche."""
    status, offspring = archive.status[0], archive.offspring[: archive.status[0].offspring]
    graph, discount = archive.graph, DISCOUNT**status.ticks
    pace_weight = 0.0 if is_wide(archive) else CALM_WEIGHT if status.baseline > 0 else PACE_WEIGHT
    lowest, highest = math.inf, -math.inf
    for child in offspring:
        lowest, highest = min(lowest, child.value), max(highest, child.value)
    nearest, most, total, spread = math.inf, -math.inf, 0.0, 0.0
    for index, child in enumerate(offspring):
        parent, behaviour = archive.elites[child.parent], archive.behaviours[index]
        excess = advantage(child.reward, child.steps, status.baseline)
        child.gain = tree.nodes[parent.node].gain + discount * excess
        if child.outcome == TERMINATED:
            child.gain += discount * DISCOUNT**child.steps * ending_value(status.baseline, DISCOUNT)
        won = is_prize(excess, child.steps, status.baseline, status.spread)
        spread += abs(excess)
        child.niche, child.visited = parent.niche, parent.visited
        child.prizes, child.extra = (
            parent.prizes + discount * excess * won,
            parent.extra + discount * excess * (not won),
        )
        most, total = max(most, child.extra), total + child.extra
        child.cost = parent.cost + max(-status.baseline * child.steps if won else -child.reward, 0.0)
        if won:
            status.reward_scale = min(status.reward_scale or excess, excess)
            child.niche = mix(child.niche, 1)
            for _ in range(min(round(excess / status.reward_scale), MAX_SITES)):
                child.visited = visit_site(graph, child.visited, tree.behaviours[parent.node], behaviour)
            if child.visited != parent.visited:
                child.prizes, child.niche = parent.prizes, mix(status.salt, child.visited)
        child.place = NONE if is_wide(archive) else record_move(graph, parent.place, behaviour)
        child.to_go = way_to_go(graph, child.place, child.visited, parent.to_go)
        child.cell = cell_key(behaviour, archive.cell_size, child.niche)
        pace = min(cells_apart(behaviour, tree.behaviours[parent.node], archive.cell_size) / status.stride, 3.0)
        child.score = (
            pace_weight * pace
            - familiarity(archive, behaviour, child.cell, child.niche)
            + JITTER_WEIGHT * (mix(child.cell, index) % 1024) / 1024
            + VALUE_WEIGHT * ((child.value - lowest) / (highest - lowest) if highest > lowest else 0.0)
        )
        nearest = min(nearest, child.to_go)
    status.appraised = min(status.appraised + len(offspring), SPREAD_MEMORY)
    status.spread += (spread / status.repeat - len(offspring) * status.spread) / (status.appraised + SPREAD_PRIOR)
    lead = most - total / len(offspring)
    extra_weight = status.greed * EXTRA_WEIGHT / lead if lead > 1e-9 * abs(most) else 0.0
    guide_weight = GUIDE_WEIGHT * GRAPH_GRAIN / (status.stride * status.grain)
    for child in offspring:
        child.score -= guide_weight * (child.to_go - nearest) + extra_weight * (most - child.extra)
        if extra_weight and child.extra == most:
            child.score += LEADER_BONUS


@lean_kernel
def rank(archive: Archive) -> None:
    """Put the offspring in order of score, best first, by a counting sort over the top of their range."""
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
def _bucket(shortfall: float) -> int:
    """Fine steps near the best score, and ever coarser ones below. The last takes whatever is not a number."""
    return int((BUCKETS - 1) * shortfall / (shortfall + 6)) if 0 <= shortfall < 1e12 else BUCKETS - 1


@lean_kernel
def drop_unfit(archive: Archive, tree: Tree) -> None:
    """Rule out the offspring that cannot go on, and those that paid more than another for the same exact cell."""
    offspring, least = archive.offspring[: archive.status[0].offspring], archive.depth_costs
    for child in offspring:
        if child.outcome != RUNNING or not tree.nodes[archive.elites[child.parent].node].expanded:
            child.score = -math.inf
    if not has_exact_cells(archive):
        return
    for child in offspring:
        least[child.cell % DEPTH_TABLE_SIZE] = math.inf
    for child in offspring:
        if child.score != -math.inf:
            least[child.cell % DEPTH_TABLE_SIZE] = min(least[child.cell % DEPTH_TABLE_SIZE], child.cost)
    for child in offspring:
        if is_cheaper(least[child.cell % DEPTH_TABLE_SIZE], child.cost):
            child.score = -math.inf


@jitable
def is_news(archive: Archive, cell: int, cost: float) -> bool:
    """Whether no elite has been to a cell, or, if it is exact, none for so little."""
    slot = cell % TABLE_SIZE
    return archive.visits[slot] == 0 or (has_exact_cells(archive) and is_cheaper(cost, archive.costs[slot]))


@lean_kernel
def share_out(archive: Archive) -> None:
    """Rescore, so that the best scores take one state to a cell, and more of a niche the more it has gained."""
    status, taken = archive.status[0], archive.taken
    taken.fill(0)
    repeats = 0
    for index in archive.order[: status.offspring]:
        child = archive.offspring[index]
        if child.score == -math.inf:
            continue
        cell, niche = child.cell % DEPTH_TABLE_SIZE, child.niche % DEPTH_TABLE_SIZE
        rivals = taken[cell]
        taken[cell] += 1
        taken[niche] += rivals == 0
        if has_exact_cells(archive) and (rivals or not is_news(archive, child.cell, child.cost)):
            # An exact cell that is met again is most likely the same state, and now and then only looks like it.
            repeats += 1
            if rivals or repeats > max(status.width // 8, 2):
                child.score = -math.inf
                continue
        crowding = RIVAL_WEIGHT * rivals
        if is_wide(archive):
            crowding = ECHO_WEIGHT * echoes(archive, archive.behaviours[index], child.niche)
        child.score = (
            PRIZE_WEIGHT * child.prizes / (status.reward_scale or 1.0)
            - log_count(taken[niche])
            + MERIT_WEIGHT * child.score
            - crowding
        )


@jitable
def plant(archive: Archive, tree: Tree, index: int) -> int:
    """Make an offspring a node of the tree."""
    child = archive.offspring[index]
    node = add_node(tree.nodes, tree.size, archive.elites[child.parent].node, 1)
    record = tree.nodes[node]
    record.gain, record.reward, record.samples = child.gain, child.reward, child.steps
    record.expanded, record.final = True, child.outcome == TERMINATED
    tree.actions[node, 0] = child.action
    for axis in range(tree.behaviours.shape[1]):
        tree.behaviours[node, axis] = archive.behaviours[index, axis]
    return node


@lean_kernel
def keep_best_ending(archive: Archive, tree: Tree) -> None:
    """Among the offspring that end the episode, keep one that matches or beats the beam's best ending so far."""
    status = archive.status[0]
    best, best_gain = NONE, -math.inf if status.best == NONE else tree.nodes[status.best].gain
    for index, child in enumerate(archive.offspring[: status.offspring]):
        if (
            child.outcome != RUNNING
            and child.gain >= best_gain
            and tree.nodes[archive.elites[child.parent].node].expanded
        ):
            best, best_gain = index, child.gain
    if best != NONE:
        status.best, status.best_ticks = plant(archive, tree, best), status.ticks + archive.offspring[best].steps
        status.best_cost = archive.offspring[best].cost


@lean_kernel
def next_depth(archive: Archive, tree: Tree) -> None:
    """Choose the next elites from the offspring. The tree has room for a full width of them and one more."""
    status = archive.status[0]
    appraise(archive, tree)
    keep_best_ending(archive, tree)
    rank(archive)
    drop_unfit(archive, tree)
    share_out(archive)
    rank(archive)
    status.depth += 1
    status.ticks += status.repeat
    first, count = tree.size[0], 0
    for index in archive.order[: status.offspring]:
        if count < status.width and archive.offspring[index].score > -math.inf:
            plant(archive, tree, index)
            archive.order[count] = index
            count += 1
    for place, index in enumerate(archive.order[:count]):
        child, elite, behaviour = archive.offspring[index], archive.elites[place], archive.behaviours[index]
        elite.node, elite.slot, elite.niche = first + place, status.first_slot + index, child.niche
        elite.place, elite.visited, elite.extra, elite.to_go = child.place, child.visited, child.extra, child.to_go
        track_motion(archive, tree.behaviours[tree.nodes[elite.node].parent], behaviour)
        elite.cost, elite.prizes = child.cost, child.prizes
        if is_news(archive, child.cell, child.cost):
            status.novel_depth, archive.costs[child.cell % TABLE_SIZE] = status.depth, child.cost
        record_visit(archive, child.cell)
        for axis in range(len(behaviour) if is_wide(archive) else 0):
            record_visit(archive, feature_key(behaviour, archive.cell_size, axis, child.niche))
    status.saturated += count == status.width
    status.elites, status.offspring = count, 0
    fit_cells(archive, 2.0)
    fit_graph(archive)
