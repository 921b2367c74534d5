"""The three ways to grow a node, which are all that sets MCTS, S-MCTS and QD-S-MCTS apart.

``expand`` starts with the simulator in the node's state and plays one trajectory. It returns the node that the
simulation has reached, any reward gathered beyond that node, the number of actions played, and the outcome.
``finish`` makes the best of an expansion that a decision cannot wait for.
"""

from typing import NamedTuple

import numpy as np

from sb3_subgoals.planning.compiling import compiled_methods, jitable, search_kernel
from sb3_subgoals.planning.mcts.subgoal_selection import collect_candidates, select_subgoals
from sb3_subgoals.planning.simulators.models import RUNNING, Simulator, random_index
from sb3_subgoals.planning.tree import (
    NONE,
    ROOT,
    Tree,
    add_node,
    back_up,
    copy_row,
    find_child,
    has_room,
    select_child,
)

Trajectory = tuple[int, float, int, int]


@jitable
def add_untried_action(tree: Tree, node: int, n_actions: int, rng: np.random.Generator) -> int:
    """Add the next one-action child. The actions go round from a random first one."""
    newest = tree.nodes[node]["child"]
    action = random_index(n_actions, rng) if newest == NONE else (tree.actions[newest, 0] + 1) % n_actions
    child = add_node(tree.nodes, tree.size, node, 1)
    tree.actions[child, 0] = action
    tree.nodes[node]["expanded"] = tree.nodes[node]["children"] == n_actions
    return child


@compiled_methods("expand", "finish")
class ActionExpansion(NamedTuple):
    """Plain MCTS: one child for each action."""

    repeat: int

    def expand(self, simulator: Simulator, tree: Tree, node: int, rng: np.random.Generator) -> Trajectory:
        child = add_untried_action(tree, node, simulator.n_actions, rng)
        reward, _, outcome = simulator.advance(int(tree.actions[child, 0]), self.repeat, rng)
        tree.nodes[child]["reward"] = reward
        return child, 0.0, 1, outcome

    def finish(self, simulator: Simulator, tree: Tree, node: int) -> None:
        """Every action tried so far is a child already."""


@search_kernel
def snap_to_grid(behaviour: np.ndarray, spacing: float, radius: float) -> bool:
    """The paper's predicate: move a behaviour onto a grid point within ``radius``, and say whether there was one."""
    squared = 0.0
    for value in behaviour:
        squared += (value - np.rint(value / spacing) * spacing) ** 2
    if squared > radius * radius:
        return False
    for axis in range(len(behaviour)):
        behaviour[axis] = np.rint(behaviour[axis] / spacing) * spacing
    return True


@compiled_methods("expand", "finish")
class PredicateExpansion(NamedTuple):
    """S-MCTS (Gabor et al., 2019): random macro-actions, of which the best to each subgoal becomes a child."""

    repeat: int
    samples: int
    horizon_states: bool
    use_grid: bool
    spacing: float
    radius: float

    def expand(self, simulator: Simulator, tree: Tree, node: int, rng: np.random.Generator) -> Trajectory:
        nodes, scratch = tree.nodes, len(tree.nodes) - 1
        behaviour = tree.behaviours[scratch]
        if node == ROOT and nodes[node]["samples"] == 0:
            simulator.describe(tree.behaviours[node])
            if self.use_grid:
                snap_to_grid(tree.behaviours[node], self.spacing, self.radius)
        nodes[node]["samples"] += 1
        nodes[node]["expanded"] = nodes[node]["samples"] >= self.samples

        total, length, outcome, arrived = 0.0, 0, RUNNING, False
        while length < tree.actions.shape[1] and not arrived:
            action = random_index(simulator.n_actions, rng)
            reward, _, outcome = simulator.advance(action, self.repeat, rng)
            tree.actions[scratch, length] = action
            total, length = total + reward, length + 1
            simulator.describe(behaviour)
            arrived = snap_to_grid(behaviour, self.spacing, self.radius) if self.use_grid else simulator.at_subgoal()
            arrived = outcome != RUNNING or (arrived and simulator.distance(behaviour, tree.behaviours[node]) > 0)
        if not (arrived or self.horizon_states):
            return node, total, length, outcome

        child = find_child(tree, node, scratch, length)
        if child == NONE:
            child = add_node(nodes, tree.size, node, length)
        elif total <= nodes[child]["reward"]:
            return node, total, length, outcome
        copy_row(tree.actions, tree.behaviours, scratch, child)
        nodes[child]["length"], nodes[child]["reward"] = length, total
        return child, 0.0, length, outcome

    def finish(self, simulator: Simulator, tree: Tree, node: int) -> None:
        """Every subgoal found so far is a child already."""


@jitable
def novelty_reward(distance: float, previous_distance: float) -> float:
    """Equation 1: r(s_i, s_i+1) = d(s_i+1, s_g) - d(s_i, s_g)."""
    return distance - previous_distance


@search_kernel
def promote(tree: Tree, node: int, leaf: int) -> None:
    """Make the low-level trajectory that ends at ``leaf`` a macro-action from ``node``."""
    nodes = tree.nodes
    length, index = 0, leaf
    while nodes[index].parent != NONE:
        length, index = length + 1, nodes[index].parent
    child = add_node(nodes, tree.size, node, length)
    copy_row(tree.actions, tree.behaviours, leaf, child)
    nodes[child].reward = nodes[leaf].gain
    for position in range(length - 1, -1, -1):
        tree.actions[child, position] = tree.actions[leaf, 0]
        leaf = nodes[leaf].parent


@compiled_methods("expand", "finish")
class NoveltyExpansion(NamedTuple):
    """QD-S-MCTS: a low-level MCTS that is paid to move away, from whose leaves Algorithm 1 picks the children."""

    repeat: int
    exploration: float
    discount: float
    neighbours: int
    share: float
    alpha: float
    candidates: np.ndarray  # scratch space, with one element for each low-level step

    def expand(self, simulator: Simulator, tree: Tree, node: int, rng: np.random.Generator) -> Trajectory:
        nodes = tree.nodes
        if nodes[node]["inner"] == NONE:
            nodes[node]["inner"] = add_node(nodes, tree.size, NONE, 0)
            simulator.describe(tree.behaviours[nodes[node]["inner"]])
            simulator.describe(tree.behaviours[node])
        low = origin = int(nodes[node]["inner"])

        total, length, outcome, distance, known = 0.0, 0, RUNNING, 0.0, True
        while known and length < tree.actions.shape[1] and outcome == RUNNING:
            known = nodes[low]["expanded"]
            if known:
                low = select_child(nodes, low, self.exploration, rng.random())
            else:
                low = add_untried_action(tree, low, simulator.n_actions, rng)
            reward, _, outcome = simulator.advance(int(tree.actions[low, 0]), self.repeat, rng)
            total, length = total + reward, length + 1
            simulator.describe(tree.behaviours[low])
            previous, distance = distance, simulator.distance(tree.behaviours[low], tree.behaviours[origin])
            record = nodes[low]
            record["reward"] = novelty_reward(distance, previous)
            record["gain"], record["final"] = total, outcome != RUNNING
        back_up(nodes, low, 0.0, self.discount)

        nodes[node]["samples"] += 1
        if nodes[node]["samples"] >= len(self.candidates):
            self.finish(simulator, tree, node)
        return node, total, length, outcome

    def finish(self, simulator: Simulator, tree: Tree, node: int) -> None:
        origin = int(tree.nodes[node]["inner"])
        if origin == NONE:
            return
        candidates = self.candidates[: collect_candidates(tree.nodes, origin, self.candidates)]
        count = select_subgoals(
            simulator, tree.nodes, tree.behaviours, candidates, self.neighbours, self.share, self.alpha
        )
        for leaf in candidates[:count]:
            if has_room(tree, 1):
                promote(tree, node, leaf)
        tree.nodes[node]["inner"], tree.nodes[node]["expanded"] = NONE, True
