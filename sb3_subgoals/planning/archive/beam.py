"""One beam search: a tree grown a depth at a time from saved states, and pruned by the archive."""

import math
from typing import Any

import numpy as np

from sb3_subgoals.planning.archive.calibration import Scales
from sb3_subgoals.planning.archive.cell_graph import UNKNOWN_LENGTH, clear_graph, measure_from, set_sites, solve_tours
from sb3_subgoals.planning.archive.cells import mix
from sb3_subgoals.planning.archive.elites import select_elites
from sb3_subgoals.planning.archive.paths import Path
from sb3_subgoals.planning.archive.rewards import advantage, is_cheaper, is_sparse
from sb3_subgoals.planning.archive.storage import Archive, fit_cells, new_archive
from sb3_subgoals.planning.compiling import jitable, lean_kernel, preload, search_kernel
from sb3_subgoals.planning.simulators.models import FIRST_FREE_SLOT, START, Simulator, runtime
from sb3_subgoals.planning.tree import NONE, ROOT, Tree, clear, has_room, new_tree

STALE_DEPTHS = 12  # with no new cell; a few are needed for moves that the behaviour hides, such as turning round
UNGUIDED_PERIOD = 4  # one beam in so many ignores the known rewards, so that it can find others and new ways
CELL_SCALE = 0.8  # a cell's size, as a share of one action's motion, so that most actions leave their cell
CELL_SCALE_SPREAD = 0.3  # in its logarithm, so that beams differ

# Beams take these in turn: the weight of dense rewards against novelty, and whether to use variants of Box actions.
TURNS = ((1.0, False), (4.0, True), (0.0, False), (1.0, True))


@jitable
def expand(simulator: Simulator, archive: Archive, calls: int, rng: np.random.Generator) -> bool:
    """Try every action from every elite, as far as ``calls`` allow, and say whether the depth is complete."""
    status, offspring, behaviours = archive.status[0], archive.offspring, archive.behaviours
    n_actions, repeat, first_slot = simulator.n_actions, int(status["repeat"]), int(status["first_slot"])
    begin, total = int(status["offspring"]), int(status["elites"]) * n_actions
    end = min(total, begin + max(calls, 0) // repeat)
    slots, rewards, values = archive.elites["slot"], offspring["reward"], offspring["leaf_value"]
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
def assign_actions(archive: Archive, n_actions: int) -> None:
    """Give each elite an offspring for each action. If the beam uses variants, two in three get one of those."""
    status, index = archive.status[0], 0
    for parent in range(status.elites):
        for action in range(n_actions):
            draw = mix(mix(status.salt, status.depth), index) >> 8
            variant = draw % status.variants if draw % 3 else 0
            archive.offspring[index].parent, archive.offspring[index].action = parent, action + n_actions * variant
            index += 1


@lean_kernel
def finish_depth(archive: Archive, tree: Tree, n_actions: int) -> None:
    status = archive.status[0]
    select_elites(archive, tree)
    assign_actions(archive, n_actions)
    # The elites' states stay in one bank of slots while their offspring fill the other.
    status.first_slot = FIRST_FREE_SLOT + status.depth % 2 * len(archive.offspring)


@lean_kernel
def is_over(archive: Archive, tree: Tree) -> bool:
    """Whether the beam has run out of states, room or new cells, or can gain little more."""
    status = archive.status[0]
    if status.elites == 0 or not has_room(tree, status.width + 2):
        return True
    if status.baseline <= 0 and status.depth > status.novel_depth + STALE_DEPTHS:
        return True
    # A beam that has never had to drop a state may as well see them all: a greater reward may lie further on.
    if status.best == NONE or status.full_depths == 0:
        return False
    ending = tree.nodes[status.best]
    if ending.gain <= max(tree.nodes[archive.elites[0].node].gain, 0.0):
        return False
    if status.baseline < 0:
        for elite in archive.elites[: status.elites]:
            if is_cheaper(elite.cost, status.best_cost):  # a longer way may yet cost less
                return False
        if advantage(ending.reward, ending.steps, status.baseline) >= 0:  # an ending with no penalty is the goal
            return True
    return status.steps > 2 * status.best_steps + STALE_DEPTHS * status.repeat


@jitable
def grow(simulator: Simulator, archive: Archive, tree: Tree, calls: int, rng: np.random.Generator) -> bool:
    """Go on with a beam for at most ``calls`` model calls, and say whether it is over."""
    stop = simulator.calls() + calls
    while not is_over(archive, tree):
        if not expand(simulator, archive, stop - simulator.calls(), rng):
            return False
        finish_depth(archive, tree, simulator.n_actions)
    return True


@search_kernel
def nodes_between(nodes: np.ndarray, start: int, end: int) -> np.ndarray:
    """The nodes after ``start`` on the way to ``end``."""
    length, node = 0, end
    while node > start:
        length, node = length + 1, nodes[node].parent
    found = np.empty(length, np.int64)
    for index in range(length - 1, -1, -1):
        found[index], end = end, nodes[end].parent
    return found


@lean_kernel
def keep_below(archive: Archive, tree: Tree, start: int) -> None:
    """Give up the nodes that do not descend from ``start``."""
    nodes, status = tree.nodes, archive.status[0]
    for index in range(tree.size[0]):
        if index != start:
            nodes[index].reachable = index > start and nodes[nodes[index].parent].reachable
    if status.best != NONE and not nodes[status.best].reachable:
        status.best = NONE


class Beam:
    """The storage of one beam at a time, and the estimates that carry over to the next.

    :param slots: How many states the simulator may save
    :param variants: Of each action
    """

    def __init__(self, behaviour_size: int, n_actions: int, slots: int, variants: int):
        self.variants, self.drew = variants, False  # drew: a simulated step has drawn a random number
        self.tree, self.slots = new_tree(1, behaviour_size), slots
        self.max_width = max(min((slots - FIRST_FREE_SLOT) // 2, len(self.tree.nodes) // 4) // n_actions, 1)
        self.archive = new_archive(self.max_width * n_actions, behaviour_size)
        self.status = self.archive.status[0]
        self.start = ROOT  # the node that the agent has come to
        preload(nodes_between, self.tree.nodes, 0, 0)
        preload(keep_below, self.archive, self.tree, 0)
        preload(finish_depth, self.archive, self.tree, 0)
        preload(measure_from, self.archive.graph, 0)
        preload(solve_tours, self.archive.graph.tours, np.zeros((2, 2)))

    def use(self, simulator: Any) -> None:
        """Start on a new episode."""
        self.simulator = simulator
        self._grow = runtime(grow, simulator)
        self._turn = 0
        clear_graph(self.archive.graph)

    def begin(self, scales: Scales, width: int, sites: np.ndarray, rng: np.random.Generator) -> None:
        """Start from the simulator's working state, guided through the sites if there are any."""
        archive, status = self.archive, self.status
        clear(self.tree)
        self.start = ROOT
        self.simulator.save(START)
        self.simulator.describe(self.tree.behaviours[ROOT])

        status["width"], status["repeat"] = min(width, self.max_width), scales.repeat
        status["baseline"], status["whole_numbers"] = scales.baseline, scales.whole_numbers
        status["salt"] = rng.integers(1 << 62)
        status["cell_scale"] = CELL_SCALE * math.exp(rng.uniform(-CELL_SCALE_SPREAD, CELL_SCALE_SPREAD))
        status["dense_weight"], uses_variants = TURNS[self._turn % len(TURNS)]
        status["variants"], self._turn = self.variants if uses_variants else 1, self._turn + 1
        status["offspring"] = status["steps"] = status["depth"] = status["novel_depth"] = status["full_depths"] = 0
        status["elites"], status["best"], status["first_slot"] = 1, NONE, FIRST_FREE_SLOT

        archive.elites[0] = 0
        root = archive.elites[0]
        root["node"], root["slot"], root["niche"] = ROOT, START, status["salt"]
        root["graph_cell"], root["to_go"] = NONE, UNKNOWN_LENGTH
        assign_actions(archive, self.simulator.n_actions)
        archive.visits.fill(0)
        archive.least_size[:] = scales.least_sizes
        fit_cells(archive, 1.0)
        set_sites(archive.graph, sites, rng)

    def grow(self, calls: int, rng: np.random.Generator) -> bool:
        """Go on for at most ``calls`` model calls, and say whether the beam is over."""
        before = None if self.drew else self.simulator.randomness(rng)
        over = self._grow(self.simulator, self.archive, self.tree, calls, rng)
        self.drew = self.drew or self.simulator.randomness(rng) != before
        return over

    def best_path(self) -> Path:
        """The best that has been found from the agent's node on."""
        self._path = nodes_between(self.tree.nodes, self.start, self._best_end())
        nodes = self.tree.nodes[self._path]
        steps = nodes["steps"].astype(np.int64)
        excess = advantage(nodes["reward"], steps, self.status["baseline"])
        return Path(self.tree.actions[self._path, 0], steps, excess, nodes["final"], self.tree.behaviours[self._path])

    def sparse_rewards(self, path: Path, baseline: float) -> np.ndarray:
        """Which of a path's actions win one, by what the beams have seen of rewards."""
        return is_sparse(path.advantages, path.steps, baseline, self.status["mean_advantage"])

    def follow(self) -> None:
        """The agent takes the first action of the latest :meth:`best_path`, and the beam goes on from there."""
        self.start = int(self._path[0])
        keep_below(self.archive, self.tree, self.start)

    def _best_end(self) -> int:
        """The best ending or the best elite, whichever has gained more."""
        status, nodes = self.status, self.tree.nodes
        if status["offspring"] and status["elites"] and self.archive.elites[0]["node"] <= self.start:
            finish_depth(self.archive, self.tree, self.simulator.n_actions)  # the agent has caught up with the beam
        ends = self.archive.elites["node"][: status["elites"]]
        ends = np.append(ends, status["best"]) if status["best"] != NONE else ends
        ends = ends[nodes["reachable"][ends]]
        return ends[np.argmax(nodes["gain"][ends])] if len(ends) else self.start
