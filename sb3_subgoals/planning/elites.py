"""The quality-diversity archive of the default search: which states of one depth go on to the next.

As in MAP-Elites, behaviour space is cut into cells and each cell keeps its best state. A cell also belongs to a
*niche*, the set of places at which rewards were gathered, so that ground counts as new again after every reward.
"""

import math
from typing import NamedTuple

import numpy as np

from sb3_subgoals.jit import kernel
from sb3_subgoals.planning.compiling import jitable
from sb3_subgoals.planning.models import RUNNING, TERMINATED
from sb3_subgoals.planning.tree import NONE, Tree, add_node

DISCOUNT = 1 - 1e-4  # per env step: all but undiscounted, yet sooner is better
LOW_DIMENSIONS = 8
MAX_SITES = 64
TABLE_SIZE = 1 << 18
_LAYER_TABLE_SIZE = 1 << 15
_BUCKETS = 512

OFFSPRING = np.dtype(
    [(name, np.float64) for name in ("reward", "value", "gain", "score", "pace")]
    + [(name, np.int64) for name in ("parent", "action", "steps", "outcome", "cell", "niche")]
)
ELITE = np.dtype([("node", np.int64), ("slot", np.int64), ("niche", np.int64)])
STATUS = np.dtype(
    [(name, np.float64) for name in ("baseline", "reward_scale", "stride", "moves", "grain")]
    + [(name, np.int64) for name in ("width", "repeat", "elites", "offspring", "first_slot", "ticks", "depth")]
    + [(name, np.int64) for name in ("best", "best_ticks", "novel_depth", "sites", "salt", "saturated")]
    + [("exact", np.bool_), ("tune", np.float64, 12)]
)


class Archive(NamedTuple):
    status: np.ndarray  # (1,) of STATUS
    elites: np.ndarray  # the states being expanded, best first
    offspring: np.ndarray  # their children so far
    behaviours: np.ndarray  # (offspring, behaviour size)
    motion: np.ndarray  # per axis, the mean change in one env step
    cell_size: np.ndarray
    sites: np.ndarray  # (MAX_SITES, behaviour size): where rewards have been found
    visits: np.ndarray  # by hash of cell and niche: how many elites this sweep has had there
    taken: np.ndarray  # the same for one depth, and for whole niches
    order: np.ndarray
    buckets: np.ndarray


def new_archive(max_offspring: int, behaviour_size: int) -> Archive:
    return Archive(
        np.zeros(1, dtype=STATUS),
        np.zeros(max_offspring, dtype=ELITE),
        np.zeros(max_offspring, dtype=OFFSPRING),
        np.zeros((max_offspring, behaviour_size)),
        np.zeros(behaviour_size),
        np.ones(behaviour_size),
        np.zeros((MAX_SITES, behaviour_size)),
        np.zeros(TABLE_SIZE, dtype=np.uint16),
        np.zeros(_LAYER_TABLE_SIZE, dtype=np.uint16),
        np.zeros(max_offspring, dtype=np.int64),
        np.zeros(_BUCKETS + 1, dtype=np.int64),
    )


@jitable
def mix(key: int, value: int) -> int:
    """A hash of two integers. Only compiled code calls it, where the product wraps around."""
    key = (key ^ value) * 0x2545F4914F6CDD1D + 0x632BE59BD9B4E019
    return key ^ (key >> 29)


@jitable
def advantage(reward: float, steps: int, baseline: float) -> float:
    """Reward beyond what steps usually pay. Rounding must not pass for a find."""
    excess = reward - steps * baseline
    return excess if abs(excess) > 1e-9 * abs(reward) else 0.0


@jitable
def ending_value(baseline: float, discount: float) -> float:
    """Termination stops the usual step reward: a gain if steps cost, and a loss if they pay."""
    return -baseline / (1 - discount)


@jitable
def cells_apart(first: np.ndarray, second: np.ndarray, cell_size: np.ndarray) -> float:
    total = 0.0
    for axis in range(len(cell_size)):
        total += ((first[axis] - second[axis]) / cell_size[axis]) ** 2
    return math.sqrt(total)


@kernel
def site_of(archive: Archive, behaviour: np.ndarray) -> int:
    """Which of the places that have given a reward this is, adding it if it is new."""
    status = archive.status[0]
    nearest, least = 0, math.inf
    for site in range(status.sites):
        distance = cells_apart(archive.sites[site], behaviour, archive.cell_size)
        if distance < least:
            nearest, least = site, distance
    if least > status.tune[0] * status.stride and status.sites < MAX_SITES:
        nearest = status.sites
        status.sites += 1
        for axis in range(len(behaviour)):
            archive.sites[nearest, axis] = behaviour[axis]
    return nearest


@jitable
def feature_key(archive: Archive, behaviour: np.ndarray, axis: int, niche: int) -> int:
    return mix(niche + axis, math.floor(behaviour[axis] / archive.cell_size[axis] + 0.5))


@jitable
def familiarity(archive: Archive, behaviour: np.ndarray, cell: int, niche: int) -> float:
    """How well the sweep knows this state. In many dimensions most cells are new, so the rarest feature counts too."""
    visits = 1.0 + archive.visits[cell % TABLE_SIZE]
    if len(behaviour) > LOW_DIMENSIONS:
        rarest = math.inf
        for axis in range(len(behaviour)):
            rarest = min(rarest, archive.visits[feature_key(archive, behaviour, axis, niche) % TABLE_SIZE])
        visits *= 1.0 + rarest
    return math.log(visits)


@jitable
def record_visit(archive: Archive, key: int) -> bool:
    """Count a visit, and say whether it was the first."""
    visits = archive.visits[key % TABLE_SIZE]
    archive.visits[key % TABLE_SIZE] = min(visits + 1, 0xFFFF)
    return visits == 0


@kernel
def appraise(archive: Archive, tree: Tree) -> None:
    """Work out each offspring's gain, niche and cell, and score it against the others of its niche."""
    status, offspring = archive.status[0], archive.offspring[: archive.status[0].offspring]
    discount = DISCOUNT**status.ticks
    lowest, highest = math.inf, -math.inf
    for child in offspring:
        lowest, highest = min(lowest, child.value), max(highest, child.value)
    for index, child in enumerate(offspring):
        parent, behaviour = archive.elites[child.parent], archive.behaviours[index]
        excess = advantage(child.reward, child.steps, status.baseline)
        child.gain = tree.nodes[parent.node].gain + discount * excess
        if child.outcome == TERMINATED:
            child.gain += discount * DISCOUNT**child.steps * ending_value(status.baseline, DISCOUNT)
        child.niche = parent.niche
        if excess > 0:
            status.reward_scale = max(status.reward_scale, excess) if status.reward_scale == 0 else min(status.reward_scale, excess)
            child.niche += mix(status.salt, site_of(archive, behaviour))  # a sum, so the order does not matter
        child.cell = child.niche
        for axis in range(len(behaviour)):
            child.cell = mix(child.cell, feature_key(archive, behaviour, axis, status.salt))
        child.pace = cells_apart(behaviour, tree.behaviours[parent.node], archive.cell_size)
        child.score = (
            status.tune[1] * min(child.pace / status.stride, 3.0) * (len(behaviour) <= LOW_DIMENSIONS)
            - familiarity(archive, behaviour, child.cell, child.niche)
            + status.tune[2] * (mix(child.cell, index) % 1024) / 1024
            + status.tune[6] * ((child.value - lowest) / (highest - lowest) if highest > lowest else 0.0)
        )


@kernel
def rank(archive: Archive) -> None:
    """Put the offspring in order of score, best first, by a counting sort over the top of their range."""
    offspring, buckets = archive.offspring[: archive.status[0].offspring], archive.buckets
    highest = -math.inf
    for child in offspring:
        highest = max(highest, child.score)
    buckets.fill(0)
    for child in offspring:
        buckets[1 + _bucket(highest - child.score)] += 1
    for bucket in range(_BUCKETS):
        buckets[bucket + 1] += buckets[bucket]
    for index, child in enumerate(offspring):
        bucket = _bucket(highest - child.score)
        archive.order[buckets[bucket]] = index
        buckets[bucket] += 1


@jitable
def _bucket(shortfall: float) -> int:
    """Fine steps near the best score, and ever coarser ones below. The last takes whatever is not a number."""
    return int((_BUCKETS - 1) * shortfall / (shortfall + 6)) if 0 <= shortfall < 1e12 else _BUCKETS - 1


@kernel
def share_out(archive: Archive, tree: Tree) -> None:
    """Rescore, so that the best scores take one state to a cell, and more of a niche the more it has gained."""
    status, taken = archive.status[0], archive.taken
    taken.fill(0)
    for index in archive.order[: status.offspring]:
        child = archive.offspring[index]
        if child.outcome != RUNNING or not tree.nodes[archive.elites[child.parent].node].expanded:
            child.score = -math.inf
            continue
        cell, niche = child.cell % len(taken), child.niche % len(taken)
        rivals = taken[cell]
        taken[cell] += 1
        taken[niche] += rivals == 0
        child.score = (
            status.tune[3] * child.gain / (status.reward_scale or 1.0)
            - status.tune[7] * math.log(max(taken[niche], 1))
            + status.tune[5] * child.score
            - status.tune[4] * rivals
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


@kernel
def keep_best_ending(archive: Archive, tree: Tree) -> None:
    """Among the offspring that end the episode, keep one that matches or beats the sweep's best ending so far."""
    status = archive.status[0]
    best, best_gain = NONE, -math.inf if status.best == NONE else tree.nodes[status.best].gain
    for index, child in enumerate(archive.offspring[: status.offspring]):
        if child.outcome != RUNNING and child.gain >= best_gain and tree.nodes[archive.elites[child.parent].node].expanded:
            best, best_gain = index, child.gain
    if best != NONE:
        status.best, status.best_ticks = plant(archive, tree, best), status.ticks + archive.offspring[best].steps


@kernel
def track_motion(archive: Archive, before: np.ndarray, after: np.ndarray) -> None:
    """Update the running means of how far elites move, from which the cell size follows."""
    status = archive.status[0]
    status.moves += 1
    weight = max(2 / (status.moves + 1), 1e-4)
    for axis in range(len(before)):
        change = abs(after[axis] - before[axis]) / status.repeat
        if change > 0 or len(before) <= LOW_DIMENSIONS:
            archive.motion[axis] += (weight if archive.motion[axis] else 1.0) * (change - archive.motion[axis])


@kernel
def fit_cells(archive: Archive, tolerance: float) -> None:
    """Size the cells to one action's motion, on each axis where they are off by more than a factor of tolerance."""
    status, squared = archive.status[0], 0.0
    for axis in range(len(archive.motion)):
        reach = archive.motion[axis] * status.repeat
        size = 1.0 if status.exact or not reach > 0 else reach * status.grain
        if not 1 / tolerance < size / archive.cell_size[axis] < tolerance:
            archive.cell_size[axis] = size
        squared += (reach / archive.cell_size[axis]) ** 2
    status.stride = math.sqrt(squared) or 1.0


@kernel
def next_depth(archive: Archive, tree: Tree) -> None:
    """Choose the next elites from the offspring. The tree has room for a full width of them and one more."""
    status = archive.status[0]
    appraise(archive, tree)
    keep_best_ending(archive, tree)
    rank(archive)
    share_out(archive, tree)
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
        track_motion(archive, tree.behaviours[tree.nodes[elite.node].parent], behaviour)
        if record_visit(archive, child.cell):
            status.novel_depth = status.depth
        for axis in range(len(behaviour) if len(behaviour) > LOW_DIMENSIONS else 0):
            record_visit(archive, feature_key(archive, behaviour, axis, child.niche))
    status.saturated += count == status.width
    status.elites, status.offspring = count, 0
    fit_cells(archive, 2.0)
