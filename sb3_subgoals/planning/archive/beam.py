"""One pass of the default search: a tree grown a depth at a time from kept states, and pruned by the archive."""

import math
from typing import Any, NamedTuple

import numpy as np

from sb3_subgoals.planning.archive.cell_graph import UNKNOWN_WAY, aim, forget, measure_from, solve_tours
from sb3_subgoals.planning.archive.cells import mix
from sb3_subgoals.planning.archive.elites import advantage, is_cheaper, next_depth
from sb3_subgoals.planning.archive.storage import Archive, fit_cells, new_archive
from sb3_subgoals.planning.compiling import jitable, lean_kernel, preload, search_kernel
from sb3_subgoals.planning.simulators.models import FIRST_FREE_SLOT, START, Simulator, runtime
from sb3_subgoals.planning.tree import NONE, ROOT, Tree, clear, has_room, new_tree

STALE_DEPTHS = 12
BLIND_EVERY = 4  # these beams are not guided, so that they can find other rewards and new ways
GRAIN = 0.8  # a cell's size, as a share of one action's motion; it varies a little, so that beams differ

# Beams take these in turn: the weight of dense rewards against novelty, and whether to use variants of Box actions.
TURNS = ((1.0, False), (4.0, True), (0.0, False), (1.0, True))


class Scales(NamedTuple):
    """What the search has found out about the env for itself."""

    repeat: int  # env steps to an action
    baseline: float  # the usual reward of a step
    exact: bool  # behaviours are whole numbers, and each is its own cell
    restless: bool  # behaviours keep changing, whichever action is held
    least_sizes: np.ndarray  # of a cell, on each axis


class Path(NamedTuple):
    """A sequence of held actions; each field has one row for each."""

    actions: np.ndarray
    ticks: np.ndarray
    advantages: np.ndarray
    terminates: np.ndarray
    behaviours: np.ndarray

    def cut(self, start: int | None, stop: int | None) -> "Path":
        return Path(*(field[start:stop] for field in self))


@jitable
def breed(simulator: Simulator, archive: Archive, calls: int, rng: np.random.Generator) -> bool:
    """Try every action from every elite, as far as ``calls`` allow, and say whether the depth is complete."""
    status, offspring, behaviours = archive.status[0], archive.offspring, archive.behaviours
    n_actions, repeat, first_slot = simulator.n_actions, int(status["repeat"]), int(status["first_slot"])
    begin, total = int(status["offspring"]), int(status["elites"]) * n_actions
    end = min(total, begin + max(calls, 0) // repeat)
    slots, rewards, values = archive.elites["slot"], offspring["reward"], offspring["value"]
    steps, outcomes, actions = offspring["steps"], offspring["outcome"], offspring["action"]
    for index in range(begin, end):
        simulator.load(slots[index // n_actions])
        rewards[index], steps[index], outcomes[index] = simulator.advance(int(actions[index]), repeat, rng)
        simulator.describe(behaviours[index])
        values[index] = simulator.leaf_value()
        simulator.save(first_slot + index)
    status["offspring"] = end
    return end == total


@lean_kernel
def deal_actions(archive: Archive, n_actions: int) -> None:
    """Give each elite an offspring for each action. If the beam uses variants, two in three get one of those."""
    status, index = archive.status[0], 0
    for parent in range(status.elites):
        for action in range(n_actions):
            draw = mix(mix(status.salt, status.depth), index) >> 8
            variant = draw % status.variants if draw % 3 else 0
            archive.offspring[index].parent, archive.offspring[index].action = parent, action + n_actions * variant
            index += 1


@lean_kernel
def close_depth(archive: Archive, tree: Tree, n_actions: int) -> None:
    status = archive.status[0]
    next_depth(archive, tree)
    deal_actions(archive, n_actions)
    # The elites' states stay in one bank of slots while their offspring fill the other.
    status.first_slot = FIRST_FREE_SLOT + status.depth % 2 * len(archive.offspring)


@lean_kernel
def is_over(archive: Archive, tree: Tree) -> bool:
    """Whether the beam has run out of states, room or new ground, or can gain little more."""
    status = archive.status[0]
    if status.elites == 0 or not has_room(tree, status.width + 2):
        return True
    leading = tree.nodes[archive.elites[0].node].gain
    if status.baseline <= 0 and status.depth > status.novel_depth + STALE_DEPTHS:
        return True
    # A beam that has never had to drop a state may as well see them all: a greater prize may lie further on.
    if status.best == NONE or status.saturated == 0 or tree.nodes[status.best].gain <= max(leading, 0.0):
        return False
    ending = tree.nodes[status.best]
    if status.baseline < 0:
        for elite in archive.elites[: status.elites]:
            if is_cheaper(elite.cost, status.best_cost):  # a longer way may yet cost less
                return False
    # Where steps cost, a clean finish is not beaten by a dearer one. Elsewhere a greater prize may lie further on.
    clean = status.baseline < 0 and advantage(ending.reward, ending.samples, status.baseline) >= 0
    return clean or status.ticks > 2 * status.best_ticks + STALE_DEPTHS * status.repeat


@jitable
def grow(simulator: Simulator, archive: Archive, tree: Tree, calls: int, rng: np.random.Generator) -> bool:
    """Go on with a beam for at most ``calls`` model calls, and say whether it is over."""
    stop = simulator.calls() + calls
    while not is_over(archive, tree):
        if not breed(simulator, archive, stop - simulator.calls(), rng):
            return False
        close_depth(archive, tree, simulator.n_actions)
    return True


@search_kernel
def lineage(nodes: np.ndarray, start: int, end: int) -> np.ndarray:
    """The nodes after ``start`` on the way to ``end``."""
    found = []
    while end > start:
        found.append(end)
        end = nodes[end].parent
    return np.array(found[::-1], dtype=np.int64)


@search_kernel
def keep_below(archive: Archive, tree: Tree, start: int) -> None:
    """Give up the elites that do not descend from ``start``. A node's flag "expanded" says that it is still of use."""
    nodes, status = tree.nodes, archive.status[0]
    nodes[:start]["expanded"][:] = False
    for index in range(start + 1, tree.size[0]):
        nodes[index].expanded = nodes[nodes[index].parent].expanded
    if status.best != NONE and not nodes[status.best].expanded:
        status.best = NONE


class Beam:
    """The storage of one beam at a time, and the scales that carry over to the next."""

    def __init__(self, behaviour_size: int, n_actions: int, slots: int, variants: int):
        self.variants, self.drew = variants, False  # drew: a simulated step has drawn a random number
        self.tree, self.slots = new_tree(1, behaviour_size), slots
        self.max_width = max(min((slots - FIRST_FREE_SLOT) // 2, len(self.tree.nodes) // 4) // n_actions, 1)
        self.archive = new_archive(self.max_width * n_actions, behaviour_size)
        self.status = self.archive.status[0]
        self.start = ROOT  # the node that the agent has come to
        preload(lineage, self.tree.nodes, 0, 0)
        preload(keep_below, self.archive, self.tree, 0)
        preload(close_depth, self.archive, self.tree, 0)
        preload(measure_from, self.archive.graph, 0)
        preload(solve_tours, self.archive.graph.tours, np.zeros((2, 2)))

    def use(self, simulator: Any) -> None:
        self.simulator = simulator
        self._grow = runtime(grow, simulator)
        self._turn = 0
        forget(self.archive.graph)

    def begin(self, scales: Scales, width: int, sites: np.ndarray, rng: np.random.Generator) -> None:
        """Start from the simulator's working state, guided through the sites if there are any."""
        archive, status = self.archive, self.status
        clear(self.tree)
        self.start = ROOT
        self.tree.nodes[ROOT]["expanded"] = True
        self.simulator.save(START)
        self.simulator.describe(self.tree.behaviours[ROOT])
        status["repeat"], status["baseline"], status["exact"] = scales.repeat, scales.baseline, scales.exact
        status["width"], status["salt"] = min(width, self.max_width), rng.integers(1 << 62)
        status["grain"] = GRAIN * math.exp(rng.uniform(-0.3, 0.3))
        status["offspring"] = status["ticks"] = status["depth"] = status["novel_depth"] = status["saturated"] = 0
        status["elites"], status["best"], status["first_slot"] = 1, NONE, FIRST_FREE_SLOT
        archive.elites[0] = ROOT, START, status["salt"], NONE, 0, 0.0, 0.0, UNKNOWN_WAY, 0.0
        status["greed"], refines = TURNS[self._turn % len(TURNS)]
        status["variants"], self._turn = self.variants if refines else 1, self._turn + 1
        deal_actions(archive, self.simulator.n_actions)
        archive.visits.fill(0)
        archive.least_size[:] = scales.least_sizes
        fit_cells(archive, 1.0)
        aim(archive.graph, sites, rng)

    def grow(self, calls: int, rng: np.random.Generator) -> bool:
        before = None if self.drew else self.simulator.randomness(rng)
        over = self._grow(self.simulator, self.archive, self.tree, calls, rng)
        self.drew = self.drew or self.simulator.randomness(rng) != before
        return over

    def best_path(self) -> Path:
        """The best that has been found from the agent's node on."""
        self._path = lineage(self.tree.nodes, self.start, self._best_end())
        steps = self.tree.nodes[self._path]
        rewards, ticks = steps["reward"], steps["samples"].astype(np.int64)
        excess = advantage(rewards, ticks, self.status["baseline"])
        return Path(self.tree.actions[self._path, 0], ticks, excess, steps["final"], self.tree.behaviours[self._path])

    def follow(self) -> None:
        """The agent takes the first action of the latest :meth:`best_path`, and the beam goes on from there."""
        self.start = int(self._path[0])
        keep_below(self.archive, self.tree, self.start)

    def _best_end(self) -> int:
        """The best ending or the best elite, whichever has gained more."""
        status, nodes = self.status, self.tree.nodes
        if status["offspring"] and status["elites"] and self.archive.elites[0]["node"] <= self.start:
            close_depth(self.archive, self.tree, self.simulator.n_actions)  # the agent has caught up with the beam
        ends = self.archive.elites["node"][: status["elites"]]
        ends = np.append(ends, status["best"]) if status["best"] != NONE else ends
        ends = ends[nodes["expanded"][ends]]
        return ends[np.argmax(nodes["gain"][ends])] if len(ends) else self.start
