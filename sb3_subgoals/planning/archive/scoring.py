"""The first half of choosing a depth's elites: what each offspring has gained, and its score within its niche.

A score is minus the logarithm of how often the offspring's cell has been visited, plus the weighted terms below. The
weights are in those units: a term of 0.7 makes up for twice the visits.
"""

import math
from typing import Any

import numpy as np

from sb3_subgoals.planning.archive.cell_graph import MAX_SITES, record_move, tour_length, visit_site
from sb3_subgoals.planning.archive.cells import cell_key, cells_apart, feature_key, mix
from sb3_subgoals.planning.archive.rewards import DISCOUNT, ROUNDING, advantage, ending_value, is_sparse
from sb3_subgoals.planning.archive.storage import GRAPH_CELL_SCALE, TABLE_SIZE, Archive, is_high_dimensional
from sb3_subgoals.planning.compiling import jitable
from sb3_subgoals.planning.simulators.models import TERMINATED
from sb3_subgoals.planning.tree import NONE, Tree

SPEED_WEIGHT = 0.5  # of two states in a cell, the faster gets further
SURVIVAL_SPEED_WEIGHT = -3.0  # takes its place where steps pay: the task is then to stay alive
MAX_SPEED = 3.0  # in usual actions' motions, so that a jump does not outweigh all else
JITTER_WEIGHT = 0.1  # only breaks ties
VALUE_WEIGHT = 3.0  # over the range of the user's leaf values: they lead, but do not rule out novelty
DENSE_WEIGHT = 3.0  # likewise, between the mean dense gain and the highest
LEADER_BONUS = 3.0  # for the highest dense gain, which may come of standing still in a much visited cell
GUIDE_WEIGHT = 4.0  # for each action's length of the tour still to go: a guided beam should hardly stray
# The mean advantage starts from some zeros, so that a first reward counts as sparse, and forgets old offspring.
ADVANTAGE_PRIOR, ADVANTAGE_MEMORY = 32, 1 << 14

_LOGARITHMS = np.log(np.arange(256).clip(1))


@jitable
def log_count(count: int) -> float:
    """The logarithm, with 0 counted as 1. A table is several times as fast."""
    return _LOGARITHMS[count] if count < len(_LOGARITHMS) else math.log(count)


@jitable
def log_visits(archive: Archive, behaviour: np.ndarray, cell: int, niche: int) -> float:
    """How well the beam knows this state: its cell and, in high dimensions, its single features."""
    visits = 1 + archive.visits[cell % TABLE_SIZE]
    if not is_high_dimensional(archive):
        return log_count(visits)
    rarity = 0.0
    for axis in range(len(behaviour)):
        feature = feature_key(behaviour, archive.cell_size, axis, niche)
        rarity += 1 / (1.0 + archive.visits[feature % TABLE_SIZE]) ** 2
    return math.log(visits / rarity)


@jitable
def extend_history(archive: Archive, tree: Tree, child: Any, behaviour: np.ndarray, discount: float) -> float:
    """Add an offspring's action to what its parent had gathered. Returns the action's advantage."""
    status, graph, parent = archive.status[0], archive.graph, archive.elites[child.parent]
    excess = advantage(child.reward, child.steps, status.baseline)
    won = is_sparse(excess, child.steps, status.baseline, status.mean_advantage)
    child.gain = tree.nodes[parent.node].gain + discount * excess
    if child.outcome == TERMINATED:
        child.gain += discount * DISCOUNT**child.steps * ending_value(status.baseline, DISCOUNT)
    child.sparse_gain = parent.sparse_gain + discount * excess * won
    child.dense_gain = parent.dense_gain + discount * excess * (not won)
    child.cost = parent.cost + max(-status.baseline * child.steps if won else -child.reward, 0.0)
    child.niche, child.sites_visited = parent.niche, parent.sites_visited
    if won:
        status.reward_unit = min(status.reward_unit or excess, excess)
        child.niche = mix(child.niche, 1)
        for _ in range(min(round(excess / status.reward_unit), MAX_SITES)):
            child.sites_visited = visit_site(graph, child.sites_visited, tree.behaviours[parent.node], behaviour)
        if child.sites_visited != parent.sites_visited:  # the shorter tour to go counts this reward already
            child.sparse_gain, child.niche = parent.sparse_gain, mix(status.salt, child.sites_visited)
    child.graph_cell = NONE if is_high_dimensional(archive) else record_move(graph, parent.graph_cell, behaviour)
    child.to_go = tour_length(graph, child.graph_cell, child.sites_visited, parent.to_go)
    return excess


@jitable
def score_offspring(archive: Archive, tree: Tree) -> None:
    """Work out each offspring's history, cell and score."""
    status, offspring = archive.status[0], archive.offspring[: archive.status[0].offspring]
    discount, advantages = DISCOUNT**status.steps, 0.0
    speed_weight = SURVIVAL_SPEED_WEIGHT if status.baseline > 0 else SPEED_WEIGHT
    if is_high_dimensional(archive):  # how much an image changes says nothing of speed
        speed_weight = 0.0
    lowest, highest = math.inf, -math.inf
    for child in offspring:
        lowest, highest = min(lowest, child.leaf_value), max(highest, child.leaf_value)
    for index, child in enumerate(offspring):
        behaviour, before = archive.behaviours[index], tree.behaviours[archive.elites[child.parent].node]
        advantages += abs(extend_history(archive, tree, child, behaviour, discount))
        child.cell = cell_key(behaviour, archive.cell_size, child.niche)
        child.score = (
            speed_weight * min(cells_apart(behaviour, before, archive.cell_size) / status.action_length, MAX_SPEED)
            - log_visits(archive, behaviour, child.cell, child.niche)
            + JITTER_WEIGHT * (mix(child.cell, index) % 1024) / 1024
            + VALUE_WEIGHT * ((child.leaf_value - lowest) / (highest - lowest) if highest > lowest else 0.0)
        )
    _score_against_leaders(status, offspring)
    status.advantages_seen = min(status.advantages_seen + len(offspring), ADVANTAGE_MEMORY)
    surprise = advantages / status.repeat - len(offspring) * status.mean_advantage
    status.mean_advantage += surprise / (status.advantages_seen + ADVANTAGE_PRIOR)


@jitable
def _score_against_leaders(status: Any, offspring: np.ndarray) -> None:
    """Take off what each lacks of the shortest tour to go, and of the highest dense gain."""
    shortest, most, total = math.inf, -math.inf, 0.0
    for child in offspring:
        shortest, most, total = min(shortest, child.to_go), max(most, child.dense_gain), total + child.dense_gain
    lead = most - total / len(offspring)
    dense_weight = status.dense_weight * DENSE_WEIGHT / lead if lead > ROUNDING * abs(most) else 0.0
    guide_weight = GUIDE_WEIGHT * GRAPH_CELL_SCALE / (status.action_length * status.cell_scale)
    for child in offspring:
        child.score -= guide_weight * (child.to_go - shortest) + dense_weight * (most - child.dense_gain)
        if dense_weight and child.dense_gain == most:
            child.score += LEADER_BONUS
