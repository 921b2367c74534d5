"""The one search loop behind MCTS, S-MCTS and QD-S-MCTS, and how its results become actions."""

from typing import Any, NamedTuple

import numpy as np

from sb3_subgoals.planning.compiling import jitable
from sb3_subgoals.planning.search import Search
from sb3_subgoals.planning.simulators.models import LIVE, RUNNING, START, TRUNCATED, Simulator, play, runtime
from sb3_subgoals.planning.tree import ROOT, Tree, back_up, clear, has_room, new_tree, reroot, select_child

LONGEST_RUN = 1_000_000  # model calls in one go, since compiled code sees neither Ctrl-C nor a clock


class Limits(NamedTuple):
    depth: int  # in repeated actions from the root, through the tree and the rollout
    exploration: float
    discount: float
    rollout_discount: float
    rollouts: bool
    step_reward: float  # for each step by which a time limit cuts a simulation short


@jitable
def rollout(
    simulator: Simulator, actions: int, repeat: int, discount: float, rng: np.random.Generator
) -> tuple[float, int, float]:
    """Play the rollout policy. Return its discounted reward and leaf value, the outcome, and the discount by then."""
    total, weight = 0.0, 1.0
    for _ in range(actions):
        reward, _, outcome = simulator.advance(simulator.rollout_action(rng), repeat, rng)
        total += weight * reward
        weight *= discount
        if outcome != RUNNING:
            return total, outcome, weight
    return total + weight * simulator.leaf_value(), RUNNING, weight


@jitable
def padding(steps: int, repeat: int, limits: Limits) -> float:
    """The discounted reward of usual steps."""
    discount = limits.rollout_discount
    return limits.step_reward * (
        steps if discount == 1 else repeat * (1 - discount ** (steps / repeat)) / (1 - discount)
    )


@jitable
def iterate(simulator: Simulator, tree: Tree, expansion: Any, limits: Limits, rng: np.random.Generator) -> None:
    """Selection, expansion, simulation and backpropagation, with the simulator in the root's state."""
    nodes, horizon = tree.nodes, simulator.calls() + limits.depth * expansion.repeat
    node, depth, outcome, value, weight = ROOT, 0, RUNNING, 0.0, 1.0
    record = nodes[node]
    while record["expanded"] and record["children"] and depth < limits.depth and outcome == RUNNING:
        node = select_child(nodes, node, limits.exploration, rng.random())
        record = nodes[node]
        record["reward"], outcome = play(simulator, tree.actions[node, : record["length"]], expansion.repeat, rng)
        depth += int(record["length"])
    if not record["expanded"] and depth < limits.depth and outcome == RUNNING and has_room(tree, 2):
        node, value, length, outcome = expansion.expand(simulator, tree, node, rng)
        depth += length
    if outcome == RUNNING:
        actions = limits.depth - depth if limits.rollouts else 0
        reward, outcome, weight = rollout(simulator, actions, expansion.repeat, limits.rollout_discount, rng)
        value += reward
    if outcome == TRUNCATED:
        value += weight * padding(max(horizon - simulator.calls(), 0), expansion.repeat, limits)
    back_up(nodes, node, value, limits.discount)


@jitable
def search(
    simulator: Simulator,
    tree: Tree,
    expansion: Any,
    limits: Limits,
    committed: np.ndarray,
    resample: bool,
    calls: int,
    deciding: bool,
    rng: np.random.Generator,
) -> None:
    """Grow the tree, whose root is the state after the committed steps, with at most ``calls`` model calls."""
    stop = simulator.calls() + calls
    longest = len(committed) + (limits.depth + tree.actions.shape[1] - 1) * expansion.repeat
    at_hand = False
    while simulator.calls() + longest <= stop:
        simulator.load(START if at_hand else LIVE)
        if len(committed) and not at_hand:
            if play(simulator, committed, 1, rng)[1] != RUNNING:
                if resample:
                    continue
                break
            if not resample:
                simulator.save(START)
                at_hand = True
        iterate(simulator, tree, expansion, limits, rng)
    if deciding and not tree.nodes[ROOT]["expanded"]:
        expansion.finish(simulator, tree, ROOT)


class TreeSearch(Search):
    """Commits to the root's best macro-action, searches on from its end while it runs, and keeps its subtree."""

    def __init__(self, expansion: Any, limits: Limits, macro_length: int, behaviour_size: int, stochastic: bool):
        self.stochastic = stochastic
        self.expansion = expansion
        self.limits = limits
        self._tree = new_tree(macro_length, behaviour_size)

    @property
    def tree(self) -> Tree:
        return self._tree

    def restart(self, simulator: Simulator) -> None:
        self.simulator = simulator
        self.plan = np.empty(0, dtype=np.int64)
        self._search = runtime(search, simulator)
        clear(self.tree)

    def drift(self) -> None:
        """Chance led elsewhere than expected. One step of many changes little, but a whole action voids the tree."""
        if self.expansion.repeat == 1:
            self.plan = self.plan[:0]
            clear(self.tree)

    @property
    def least_calls(self) -> int:
        """Enough for one simulation of full depth."""
        return len(self.plan) + (self.limits.depth + self.tree.actions.shape[1]) * self.expansion.repeat

    def think(self, calls: int, rng: np.random.Generator, last: bool = True) -> None:
        # A small budget buys a shallow search rather than none.
        affordable = (calls - len(self.plan)) // self.expansion.repeat - self.tree.actions.shape[1] + 1
        limits = self.limits._replace(depth=max(min(self.limits.depth, affordable), 1))
        deciding = last and len(self.plan) == 0
        arguments = self.simulator, self.tree, self.expansion, limits, self.plan, self.stochastic
        stop = self.simulator.calls() + calls
        for _ in range(calls // LONGEST_RUN):
            before = self.simulator.calls()
            self._search(*arguments, LONGEST_RUN, False, rng)
            if self.simulator.calls() - before < LONGEST_RUN // 2:
                break
        self._search(*arguments, stop - self.simulator.calls(), deciding, rng)

    def act(self, rng: np.random.Generator) -> int:
        if len(self.plan) == 0:
            nodes = self.tree.nodes
            if nodes[ROOT]["children"]:
                best = select_child(nodes, ROOT, 0.0, rng.random())
                macro = self.tree.actions[best, : nodes[best]["length"]].copy()
                reroot(self.tree, best)
            else:
                macro = rng.integers(self.simulator.n_actions, size=1, dtype=np.int64)
                clear(self.tree)
            self.plan = np.repeat(macro, self.expansion.repeat)
        action, self.plan = self.plan[0], self.plan[1:]
        return int(action)
