"""The default search's last resort on wide and restless behaviours, as in Atari: go back to a rare state, and wander.

A beam never returns to a state that it has dropped, so one that is kept busy by flicker loses its way. Go-Explore's
archive has a cell for each level of each axis, a *feature*, and keeps the state that had the feature soonest.
"""

from typing import Any, NamedTuple

import numpy as np

from sb3_subgoals.planning.archive.beam import Beam, Scales
from sb3_subgoals.planning.archive.cells import feature_key
from sb3_subgoals.planning.archive.elites import advantage, ending_value, record_visit
from sb3_subgoals.planning.archive.storage import TABLE_SIZE, Archive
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

PATIENCE = 6  # actions without a new feature, before a wander ends
HOLD = 0.5  # the chance of taking the same action again
STALE_WANDERS = 1500  # without a new feature, before the search gives up
LEAST_RARITY = 1e-6

# One for each node of the tree. A node that is only on the way to a kept state has no slot.
ENTRY = np.dtype([("depth", np.int64), ("slot", np.int64), ("chosen", np.int64), ("weight", np.float64)])
TALLY = np.dtype([(name, np.int64) for name in ("features", "next_slot", "slots", "stale")])


class FeatureArchive(NamedTuple):
    tally: np.ndarray  # (1,) of TALLY
    entries: np.ndarray
    features: np.ndarray  # those seen so far
    owners: np.ndarray  # by feature: the node that had it soonest


@search_kernel
def claim_features(archive: Archive, tree: Tree, found: FeatureArchive, node: int) -> tuple[bool, bool]:
    """Count a node's features. Say whether it now owns any, and whether any was new."""
    tally, owns, is_new = found.tally[0], False, False
    for axis in range(tree.behaviours.shape[1]):
        feature = feature_key(tree.behaviours[node], archive.cell_size, axis, 0) % TABLE_SIZE
        owner = found.owners[feature]
        if record_visit(archive, feature):
            found.features[tally.features] = feature
            tally.features += 1
            is_new = True
        elif tree.nodes[owner].expanded and found.entries[owner].depth <= found.entries[node].depth:
            continue
        found.owners[feature], owns = node, True
    return owns, is_new


@search_kernel
def choose_entry(archive: Archive, tree: Tree, found: FeatureArchive, draw: float) -> int:
    """A kept state that the agent can still reach, weighted by its rarest feature and by how seldom it was chosen."""
    entries, total = found.entries[: tree.size[0]], 0.0
    for entry in entries:
        entry.weight = LEAST_RARITY * selection_weight(0, entry.chosen)
    for feature in found.features[: found.tally[0].features]:
        entry = entries[found.owners[feature]]
        entry.weight = max(entry.weight, selection_weight(archive.visits[feature] - 1, entry.chosen))
    for node, entry in enumerate(entries):
        total += entry.weight * (entry.slot != NONE and tree.nodes[node].expanded)
        entry.weight = total
    for node, entry in enumerate(entries):
        if entry.weight > draw * total:
            entry.chosen += 1
            return node
    return NONE


@search_kernel
def drop_trail(tree: Tree, found: FeatureArchive) -> None:
    """Remove the latest nodes, back to the last that was kept."""
    while found.entries[tree.size[0] - 1].slot == NONE:
        tree.size[0] -= 1
        node = tree.nodes[tree.size[0]]
        tree.nodes[node.parent].child = node.sibling
        tree.nodes[node.parent].children -= 1


@search_kernel
def busiest_leaf(nodes: np.ndarray, start: int) -> int:
    """Go down from ``start`` by the child with the most descendants. A doomed state has few."""
    sizes, heirs = np.ones(len(nodes), np.int64), np.full(len(nodes), NONE)
    for node in range(len(nodes) - 1, start, -1):
        parent = nodes[node].parent
        sizes[parent] += sizes[node]
        if heirs[parent] == NONE or sizes[node] >= sizes[heirs[parent]]:
            heirs[parent] = node
    while heirs[start] != NONE:
        start = heirs[start]
    return start


@jitable
def wander(simulator: Simulator, archive: Archive, tree: Tree, found: FeatureArchive, stop: int, rng: Any) -> bool:
    """Hold random actions from a kept state while they bring new features. Say whether the search is over."""
    status, tally = archive.status[0], found.tally[0]
    node = choose_entry(archive, tree, found, rng.random())
    tally["stale"] += 1
    if node == NONE or tally["stale"] > STALE_WANDERS:
        return True
    simulator.load(int(found.entries[node]["slot"]))
    repeat, left, action = int(status["repeat"]), PATIENCE, random_index(simulator.n_actions, rng)
    while left and simulator.calls() + repeat <= stop:
        if not has_room(tree, 1) or tally["next_slot"] == tally["slots"]:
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
        record["reward"], record["samples"], record["gain"] = reward, steps, gain
        record["expanded"], record["final"], tree.actions[node, 0] = True, outcome == TERMINATED, action
        entry["depth"], entry["slot"], entry["chosen"] = depth, NONE, 0
        simulator.describe(tree.behaviours[node])
        owns, is_new = claim_features(archive, tree, found, node)
        if owns or gain > 0:
            entry["slot"] = tally["next_slot"]
            tally["next_slot"] += 1
            simulator.save(int(entry["slot"]))
        if gain > 0:
            status["best"] = node
            return True
        left, tally["stale"] = (PATIENCE, 0) if is_new else (left - 1, tally["stale"])
        if rng.random() >= HOLD:
            action = random_index(simulator.n_actions, rng)
    return False


@jitable
def roam(simulator: Simulator, archive: Archive, tree: Tree, found: FeatureArchive, calls: int, rng: Any) -> bool:
    """Go on exploring for at most ``calls`` model calls, and say whether it is over."""
    stop, over = simulator.calls() + calls, False
    while not over and simulator.calls() + archive.status[0]["repeat"] <= stop:
        over = wander(simulator, archive, tree, found, stop, rng)
        drop_trail(tree, found)
    return over


class GoExplore(Beam):
    """Takes a beam's place and its storage, and is over at the first reward."""

    def __init__(self, beam: Beam):
        self.tree, self.archive, self.status, self.simulator = beam.tree, beam.archive, beam.status, beam.simulator
        self.slots, self.max_width, self.variants, self._turn = beam.slots, beam.max_width, 1, 0
        tables = np.zeros((2, TABLE_SIZE), np.int32)
        self._found = FeatureArchive(np.zeros(1, TALLY), np.zeros(len(self.tree.nodes), ENTRY), *tables)
        self._roam = runtime(roam, self.simulator)
        # Whatever has to be compiled or loaded is, now, and not in the middle of an episode.
        self.grow(-1, np.random.default_rng(0))
        preload(claim_features, self.archive, self.tree, self._found, 0)
        preload(choose_entry, self.archive, self.tree, self._found, 0.0)
        preload(drop_trail, self.tree, self._found)
        preload(busiest_leaf, self.tree.nodes, 0)

    def begin(self, scales: Scales, width: int, sites: np.ndarray, rng: np.random.Generator) -> None:
        super().begin(scales, width, sites, rng)
        self._found.tally[0] = 0, FIRST_FREE_SLOT, self.slots, 0
        self._found.entries[ROOT] = 0, START, 0, 0.0
        claim_features(self.archive, self.tree, self._found, ROOT)

    def grow(self, calls: int, rng: np.random.Generator) -> bool:
        return self._roam(self.simulator, self.archive, self.tree, self._found, calls, rng)

    def _best_end(self) -> int:
        best = self.status["best"]
        return best if best != NONE else busiest_leaf(self.tree.nodes[: self.tree.size[0]], self.start)
