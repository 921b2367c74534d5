"""The search tree as flat arrays, and the bookkeeping on it. Nothing here touches a model, so all of it is compiled."""

import math
from typing import NamedTuple

import numpy as np

from sb3_subgoals.planning.compiling import jitable, search_kernel

ROOT, NONE = 0, -1
MAX_NODES = 1 << 18  # 23 MB
_MAX_BEHAVIOUR_BYTES = 1 << 27  # long behaviour vectors make for fewer nodes

NODE = np.dtype(
    [
        ("mean", np.float64),  # of the returns from the parent's state through this node
        ("rarity", np.float64),  # 1 / sqrt(visits)
        ("sibling", np.int32),
        ("visits", np.int32),
        ("parent", np.int32),
        ("child", np.int32),  # the newest; the others follow through "sibling"
        ("children", np.int32),
        ("length", np.int32),  # of the macro-action that leads here
        ("reward", np.float64),  # along that macro-action, when last played
        ("lowest", np.float64),  # return from this node's state
        ("highest", np.float64),
        ("gain", np.float64),  # the env's reward since the start of a low-level search or a beam
        ("inner", np.int32),  # the root of this node's low-level search
        ("samples", np.int32),  # low-level steps taken from this node
        ("steps", np.int32),  # in a beam: the env steps that lead here from the parent
        ("expanded", np.bool_),
        ("reachable", np.bool_),  # in a beam: the agent has not turned off the way here
        ("final", np.bool_),  # the episode ended here
    ],
    align=True,
)


class Tree(NamedTuple):
    """A node's index is above its parent's. The last row is never a node, and serves as scratch space."""

    nodes: np.ndarray  # (capacity,) of NODE
    actions: np.ndarray  # (capacity, longest macro-action)
    behaviours: np.ndarray  # (capacity, behaviour size)
    size: np.ndarray  # (1,)

    def edges(self) -> np.ndarray:
        """The behaviours at the two ends of each edge between subgoals, as (edges, 2, behaviour size)."""
        parents = self.nodes["parent"][: self.size[0]]
        below_root = np.zeros(len(parents) + 1, dtype=bool)  # low-level trees hang from NONE, the last element
        below_root[ROOT] = True
        for node, parent in enumerate(parents[1:], 1):
            below_root[node] = below_root[parent]
        ends = np.flatnonzero(below_root)[1:] if self.behaviours.shape[1] else parents[:0]
        return np.stack([self.behaviours[parents[ends]], self.behaviours[ends]], axis=1)


def new_tree(macro_length: int, behaviour_size: int) -> Tree:
    capacity = max(min(MAX_NODES, _MAX_BEHAVIOUR_BYTES // (8 * max(behaviour_size, 1))), 1024)
    tree = Tree(
        np.empty(capacity, dtype=NODE),
        np.zeros((capacity, macro_length), dtype=np.int64),
        np.zeros((capacity, behaviour_size)),
        np.zeros(1, dtype=np.int64),
    )
    clear(tree)
    return tree


def clear(tree: Tree) -> None:
    tree.size[0] = 0
    add_node(tree.nodes, tree.size, NONE, 0)


@jitable
def has_room(tree: Tree, count: int) -> bool:
    return tree.size[0] + count < len(tree.nodes)


@search_kernel
def add_node(nodes: np.ndarray, size: np.ndarray, parent: int, length: int) -> int:
    """Append a node, below ``parent`` unless that is NONE. The caller has checked that there is room."""
    index = size[0]
    size[0] += 1
    node = nodes[index]
    node.parent, node.length = parent, length
    node.child = node.sibling = node.inner = NONE
    node.children = node.visits = node.samples = node.steps = 0
    node.mean = node.rarity = node.reward = node.gain = 0.0
    node.lowest, node.highest = math.inf, -math.inf
    node.expanded = node.final = False
    node.reachable = True
    if parent != NONE:
        node.sibling, nodes[parent].child = nodes[parent].child, index
        nodes[parent].children += 1
    return index


@jitable
def uct_score(mean: float, lowest: float, highest: float, exploration_term: float) -> float:
    """UCB1, with the mean scaled by the range of the parent's returns."""
    return (mean - lowest) * (1 / (highest - lowest + 1)) + exploration_term


@search_kernel
def select_child(nodes: np.ndarray, parent: int, exploration: float, draw: float) -> int:
    """The child with the best UCT score; ``draw``, uniform on [0, 1), breaks ties.

    Unvisited children come first, or last if ``exploration`` is 0.
    """
    above = nodes[parent]
    weight = exploration * math.sqrt(math.log(max(above.visits, 1)))
    unvisited = math.inf if exploration > 0 else -math.inf
    child, best, best_score, ties = above.child, above.child, -math.inf, 0
    while child != NONE:
        node = nodes[child]
        score = uct_score(node.mean, above.lowest, above.highest, weight * node.rarity) if node.visits else unvisited
        if score > best_score:
            best, best_score, ties = child, score, 1
        elif score == best_score:
            # Take this one with chance 1 / ties, and stretch what is left of the draw back to [0, 1).
            ties += 1
            draw *= ties
            if draw < 1:
                best = child
            else:
                draw = (draw - 1) / (ties - 1)
        child = node.sibling
    return best


@search_kernel
def back_up(nodes: np.ndarray, index: int, value: float, discount: float) -> None:
    """Record a return from a node's state at the node and its ancestors."""
    while index != NONE:
        node = nodes[index]
        node.lowest, node.highest = min(node.lowest, value), max(node.highest, value)
        value = node.reward + discount * value
        node.visits += 1
        node.mean += (value - node.mean) / node.visits
        node.rarity = 1 / math.sqrt(node.visits)
        index = node.parent


@search_kernel
def find_child(tree: Tree, parent: int, row: int, length: int) -> int:
    """The child with the same behaviour or the same macro-action as a scratch row, or NONE."""
    child = tree.nodes[parent].child
    while child != NONE:
        if _same(tree.behaviours, child, row, tree.behaviours.shape[1]) or (
            tree.nodes[child].length == length and _same(tree.actions, child, row, length)
        ):
            break
        child = tree.nodes[child].sibling
    return child


@jitable
def _same(table: np.ndarray, first: int, second: int, columns: int) -> bool:
    column = 0
    while column < columns and table[first, column] == table[second, column]:
        column += 1
    return column == columns


@search_kernel
def copy_row(actions: np.ndarray, behaviours: np.ndarray, source: int, target: int) -> None:
    for column in range(actions.shape[1]):
        actions[target, column] = actions[source, column]
    for column in range(behaviours.shape[1]):
        behaviours[target, column] = behaviours[source, column]


@search_kernel
def reroot(tree: Tree, root: int) -> None:
    """Keep only what lies below ``root``, with its unfinished low-level searches, and pack it at the front."""
    nodes = tree.nodes
    moved = np.full(tree.size[0] + 1, NONE, dtype=np.int32)  # the extra element maps NONE to itself
    moved[root] = count = 0
    for index in range(root, tree.size[0]):
        if moved[index] != NONE or moved[nodes[index].parent] != NONE:
            moved[index] = count
            if nodes[index].inner != NONE:
                moved[nodes[index].inner] = 0
            nodes[count] = nodes[index]
            copy_row(tree.actions, tree.behaviours, index, count)
            count += 1
    for node in nodes[:count]:
        node.parent, node.child = moved[node.parent], moved[node.child]
        node.sibling, node.inner = moved[node.sibling], moved[node.inner]
    tree.size[0] = count
