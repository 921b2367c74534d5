"""Go-Explore (Ecoffet et al., 2021), for images that never stand still: return to a rare state, and act at random.

A beam never returns to a state that it has dropped, so one that is kept busy by flicker loses its way. Go-Explore's
archive has a cell for each level of each axis, a *feature*, and keeps the state that had the feature soonest.
"""

from typing import Any, NamedTuple

import numpy as np

from sb3_subgoals.planning.archive.beam import Beam
from sb3_subgoals.planning.archive.calibration import Scales
from sb3_subgoals.planning.archive.cells import feature_key
from sb3_subgoals.planning.archive.rewards import advantage, ending_value
from sb3_subgoals.planning.archive.storage import TABLE_SIZE, Archive, record_visit
from sb3_subgoals.planning.cell_selection import selection_weight
from sb3_subgoals.planning.compiling import jitable, preload, search_kernel
from sb3_subgoals.planning.simulators.models import (
    FIRST_FREE_SLOT,
    RUNNING,
    START,
    TERMINATED,
    Simulator,
    random_index,
    runtime,
)
from sb3_subgoals.planning.tree import NONE, ROOT, Tree, add_node, has_room

PATIENCE = 6  # actions without a new feature; few, since a return to a saved state costs no model call
HOLD_CHANCE = 0.5  # of taking the same action again, since some moves take several to show
MAX_STALE_RETURNS = 1500  # without a new feature; by then, all that can be reached has most likely been seen
LEAST_RARITY = 1e-6  # so that a state can still be chosen when all features belong to states left behind

# One for each node of the tree. A node that is only on the way to a kept state has no slot.
ENTRY = np.dtype([("depth", np.int64), ("slot", np.int64), ("chosen", np.int64), ("weight", np.float64)])
COUNTS = np.dtype([(name, np.int64) for name in ("features", "next_slot", "slots", "stale")])


class FeatureArchive(NamedTuple):
    """Go-Explore's cells. The features' visit counts are in the beam's ``Archive``."""

    counts: np.ndarray  # (1,) of COUNTS
    entries: np.ndarray
    features: np.ndarray  # those seen so far
    owners: np.ndarray  # by feature: the node that had it soonest


@search_kernel
def claim_features(archive: Archive, tree: Tree, found: FeatureArchive, node: int) -> tuple[bool, bool]:
    """Count a node's features. Say whether it now owns any, and whether any was new."""
    counts, owns, is_new = found.counts[0], False, False
    for axis in range(tree.behaviours.shape[1]):
        feature = feature_key(tree.behaviours[node], archive.cell_size, axis, 0) % TABLE_SIZE
        owner = found.owners[feature]
        if record_visit(archive, feature):
            found.features[counts.features] = feature
            counts.features += 1
            is_new = True
        elif tree.nodes[owner].reachable and found.entries[owner].depth <= found.entries[node].depth:
            continue
        found.owners[feature], owns = node, True
    return owns, is_new


@search_kernel
def choose_entry(archive: Archive, tree: Tree, found: FeatureArchive, draw: float) -> int:
    """A kept state that the agent can still reach, weighted by its rarest feature and by how seldom it was chosen."""
    entries, total = found.entries[: tree.size[0]], 0.0
    for entry in entries:
        entry.weight = LEAST_RARITY * selection_weight(0, entry.chosen)
    for feature in found.features[: found.counts[0].features]:
        entry = entries[found.owners[feature]]
        entry.weight = max(entry.weight, selection_weight(archive.visits[feature] - 1, entry.chosen))
    for node, entry in enumerate(entries):
        total += entry.weight * (entry.slot != NONE and tree.nodes[node].reachable)
        entry.weight = total
    for node, entry in enumerate(entries):
        if entry.weight > draw * total:
            entry.chosen += 1
            return node
    return NONE


@search_kernel
def drop_unsaved_nodes(tree: Tree, found: FeatureArchive) -> None:
    """Remove the latest nodes, back to the last that was kept."""
    while found.entries[tree.size[0] - 1].slot == NONE:
        tree.size[0] -= 1
        node = tree.nodes[tree.size[0]]
        tree.nodes[node.parent].child = node.sibling
        tree.nodes[node.parent].children -= 1


@search_kernel
def leaf_of_largest_subtrees(nodes: np.ndarray, start: int) -> int:
    """Go down from ``start`` by the child with the most descendants. A state that is about to lose has few."""
    sizes, largest = np.ones(len(nodes), np.int64), np.full(len(nodes), NONE)
    for node in range(len(nodes) - 1, start, -1):
        parent = nodes[node].parent
        sizes[parent] += sizes[node]
        if largest[parent] == NONE or sizes[node] >= sizes[largest[parent]]:
            largest[parent] = node
    while largest[start] != NONE:
        start = largest[start]
    return start


@jitable
def explore_once(
    simulator: Simulator, archive: Archive, tree: Tree, found: FeatureArchive, stop: int, rng: Any
) -> bool:
    """Hold random actions from a kept state while they bring new features. Say whether the search is over."""
    status, counts = archive.status[0], found.counts[0]
    node = choose_entry(archive, tree, found, rng.random())
    counts["stale"] += 1
    if node == NONE or counts["stale"] > MAX_STALE_RETURNS:
        return True
    simulator.load(int(found.entries[node]["slot"]))
    repeat, left, action = int(status["repeat"]), PATIENCE, random_index(simulator.n_actions, rng)
    while left and simulator.calls() + repeat <= stop:
        if not has_room(tree, 1) or counts["next_slot"] == counts["slots"]:
            return True
        reward, steps, outcome = simulator.advance(action, repeat, rng)
        gain = advantage(reward, steps, status["baseline"])
        if outcome == TERMINATED:
            gain += ending_value(status["baseline"], 0.0)
        if gain < 0:
            return True  # penalties are something for beams to steer by
        if outcome != RUNNING and gain == 0:
            break
        depth, node = found.entries[node]["depth"] + 1, add_node(tree.nodes, tree.size, node, 1)
        record, entry = tree.nodes[node], found.entries[node]
        record["reward"], record["steps"], record["gain"] = reward, steps, gain
        record["final"], tree.actions[node, 0] = outcome == TERMINATED, action
        entry["depth"], entry["slot"], entry["chosen"] = depth, NONE, 0
        simulator.describe(tree.behaviours[node])
        owns, is_new = claim_features(archive, tree, found, node)
        if owns or gain > 0:
            entry["slot"] = counts["next_slot"]
            counts["next_slot"] += 1
            simulator.save(int(entry["slot"]))
        if gain > 0:
            status["best"] = node
            return True
        left, counts["stale"] = (PATIENCE, 0) if is_new else (left - 1, counts["stale"])
        if rng.random() >= HOLD_CHANCE:
            action = random_index(simulator.n_actions, rng)
    return False


@jitable
def explore(simulator: Simulator, archive: Archive, tree: Tree, found: FeatureArchive, calls: int, rng: Any) -> bool:
    """Go on exploring for at most ``calls`` model calls, and say whether it is over."""
    stop, over = simulator.calls() + calls, False
    while not over and simulator.calls() + archive.status[0]["repeat"] <= stop:
        over = explore_once(simulator, archive, tree, found, stop, rng)
        drop_unsaved_nodes(tree, found)
    return over


class GoExplore(Beam):
    """Takes a beam's place and its storage, and is over at the first reward."""

    def __init__(self, beam: Beam):  # Beam's own constructor would allocate a second tree
        self.tree, self.archive, self.status, self.simulator = beam.tree, beam.archive, beam.status, beam.simulator
        self.slots, self.max_width, self.variants, self._turn = beam.slots, beam.max_width, 1, 0
        tables = np.zeros((2, TABLE_SIZE), np.int32)
        self._found = FeatureArchive(np.zeros(1, COUNTS), np.zeros(len(self.tree.nodes), ENTRY), *tables)
        self._explore = runtime(explore, self.simulator)
        # Whatever has to be compiled or loaded is, now, and not in the middle of an episode.
        self.grow(-1, np.random.default_rng(0))
        preload(claim_features, self.archive, self.tree, self._found, 0)
        preload(choose_entry, self.archive, self.tree, self._found, 0.0)
        preload(drop_unsaved_nodes, self.tree, self._found)
        preload(leaf_of_largest_subtrees, self.tree.nodes, 0)

    def begin(self, scales: Scales, width: int, sites: np.ndarray, rng: np.random.Generator) -> None:
        super().begin(scales, width, sites, rng)
        self._found.counts[0] = 0, FIRST_FREE_SLOT, self.slots, 0
        self._found.entries[ROOT] = 0, START, 0, 0.0
        claim_features(self.archive, self.tree, self._found, ROOT)

    def grow(self, calls: int, rng: np.random.Generator) -> bool:
        return self._explore(self.simulator, self.archive, self.tree, self._found, calls, rng)

    def _best_end(self) -> int:
        best = self.status["best"]
        return best if best != NONE else leaf_of_largest_subtrees(self.tree.nodes[: self.tree.size[0]], self.start)
