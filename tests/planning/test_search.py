"""The paper's three searches: their equations, their trees, and that both runtimes grow the same ones."""

import math
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest

from sb3_subgoals import Planner
from sb3_subgoals.planning import MCTS, QDSMCTS, SMCTS
from sb3_subgoals.planning.mcts.expansions import snap_to_grid
from sb3_subgoals.planning.mcts.subgoal_selection import collect_candidates, select_subgoals
from sb3_subgoals.planning.tree import NONE, ROOT, add_node, back_up, new_tree, reroot, select_child


class Line(gym.Env):
    """Step down, stay or step up on the whole numbers. Arriving at the goal pays 1 and ends the episode."""

    action_space = gym.spaces.Discrete(3)
    observation_space = gym.spaces.Box(-1e3, 1e3, (1,))

    def __init__(self, goal=500, cost=0.0):
        self.goal, self.cost = goal, cost

    def reset(self, *, seed=None, options=None):
        self.place = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.place += int(action) - 1
        won = self.place == self.goal
        return np.array([self.place], np.float32), won - self.cost, won, False, {}


def fan(returns):
    """A root with one child for each list of returns."""
    tree = new_tree(1, 1)
    for values in returns:
        child = add_node(tree.nodes, tree.size, ROOT, 1)
        for value in values:
            back_up(tree.nodes, child, float(value), 1.0)
    return tree


def root_children(env, settings, budget, **hooks):
    """The macro-actions at the root after one search, by the place that each leads to."""
    planner = Planner(env, settings, budget, seed=0, **hooks)
    planner.predict(env.reset()[0])
    search = planner._controllers[0].search
    search.restart(search.simulator)
    search.think(budget, np.random.default_rng(0))
    tree = planner.tree()
    macros = [tree.actions[i, : tree.nodes[i]["length"]] - 1 for i in np.flatnonzero(tree.nodes["parent"] == ROOT)]
    return sorted((int(macro.sum()), len(macro)) for macro in macros)


def test_back_up_discounts_once_for_each_edge():
    tree = new_tree(1, 1)
    child = add_node(tree.nodes, tree.size, ROOT, 1)
    leaf = add_node(tree.nodes, tree.size, child, 1)
    tree.nodes["reward"][[child, leaf]] = 2, 4
    back_up(tree.nodes, leaf, 8.0, 0.5)
    back_up(tree.nodes, leaf, 0.0, 0.5)
    assert tree.nodes["mean"][[child, leaf]].tolist() == [(6 + 4) / 2, (8 + 4) / 2]
    assert tree.nodes[ROOT][["lowest", "highest", "visits"]].tolist() == (4, 6, 2)


def test_uct_turns_to_the_rarer_child_at_the_exploration_worked_out_by_hand():
    # The scaled means are 9/10 and 0, and the bonuses c sqrt(ln 5 / 4) and c sqrt(ln 5).
    tree, turning_point = fan([[9] * 4, [0]]), 0.9 / (0.5 * math.sqrt(math.log(5)))
    assert [select_child(tree.nodes, ROOT, turning_point * factor, 0.5) for factor in (0.999, 1.001)] == [1, 2]


def test_ties_are_broken_evenly():
    tree = fan([[1], [1], [0], [1], [1]])
    chosen = [select_child(tree.nodes, ROOT, 1.0, (draw + 0.5) / 240) for draw in range(240)]
    assert np.bincount(chosen).tolist() == [0, 60, 60, 0, 60, 60]


@pytest.mark.parametrize("seed", range(5))
def test_rerooting_keeps_exactly_the_subtree(seed):
    def shape(index):
        children, child = [], tree.nodes[index]["child"]
        while child != NONE:
            assert tree.nodes[child]["parent"] == index
            children.append(shape(child))
            child = tree.nodes[child]["sibling"]
        inner = tree.nodes[index]["inner"]
        return tree.behaviours[index, 0], children, inner != NONE and shape(inner)

    rng, tree = np.random.default_rng(seed), new_tree(1, 1)
    for index in range(1, 200):
        parent = int(rng.integers(index)) if index > 1 else ROOT
        low_level = index > 1 and rng.random() < 0.2 and tree.nodes[parent]["inner"] == NONE
        add_node(tree.nodes, tree.size, NONE if low_level else parent, 1)
        if low_level:
            tree.nodes[parent]["inner"] = index
        tree.behaviours[index] = index
    before = shape(1)
    reroot(tree, 1)
    assert shape(ROOT) == before
    assert tree.size[0] == str(before).count("[")
    assert tree.nodes[ROOT][["parent", "sibling"]].tolist() == (NONE, NONE)


class Ruler(NamedTuple):
    def distance(self, first, second):
        return abs(first[0] - second[0])


@pytest.mark.parametrize(("alpha", "expected"), [(0.0, [5, 30, 14]), (0.5, [5, 30, 28]), (0.4, [5, 30, 14])])
def test_algorithm_1_on_a_line(alpha, expected):
    # k = 1. First comes 5, the best, then 30, the farthest. The scaled novelties of 6, 28 and 14 are then 0, 1/8
    # and 1, and only 28 beats its neighbour: it wins when alpha + (1 - alpha) / 8 > 1 - alpha, or alpha > 7/15.
    places, gains = [6, 28, 5, 14, 30], [8, 7, 9, 0, 1]
    tree = fan([[]] * 5)
    tree.behaviours[1:6, 0], tree.nodes["gain"][1:6] = places, gains
    candidates = np.arange(1, 6)
    count = select_subgoals(Ruler(), tree.nodes, tree.behaviours, candidates, 1, 0.5, alpha)
    assert tree.behaviours[candidates[:count], 0].tolist() == expected


def test_candidates_are_the_deepest_nodes_and_the_endings():
    tree, found = fan([[], [], []]), np.zeros(9, dtype=np.int64)
    assert sorted(found[: collect_candidates(tree.nodes, ROOT, found)]) == [1, 2, 3]
    deep = add_node(tree.nodes, tree.size, 2, 1)
    tree.nodes[3]["final"] = True
    assert sorted(found[: collect_candidates(tree.nodes, ROOT, found)]) == [3, deep]


@pytest.mark.parametrize(("point", "snapped"), [((42, -18), (40, -20)), ((42.2, -17.8), None), ((3, 0), (0, 0))])
def test_the_grid_predicate(point, snapped):
    behaviour = np.array(point, dtype=float)
    assert snap_to_grid(behaviour, 20.0, 3.0) == (snapped is not None)
    assert tuple(behaviour) == (snapped or point)


def test_s_mcts_keeps_the_best_route_to_each_subgoal():
    settings = SMCTS(horizon_states=False, depth=4)
    children = root_children(Line(cost=1), settings, 2000, predicate=lambda place: place[0] in (-3, 0, 2))
    assert children == [(-3, 3), (2, 2)]


def test_horizon_states_are_children_only_when_asked_for():
    places = {
        horizon: [
            place
            for place, _ in root_children(Line(), SMCTS(horizon_states=horizon, spacing=3, radius=0, depth=4), 2000)
        ]
        for horizon in (True, False)
    }
    assert places == {True: [-3, -2, -1, 0, 1, 2, 3], False: [-3, 3]}


def test_qd_subgoals_are_far_apart_by_the_users_distance():
    settings = QDSMCTS(depth=4, low_level_exploration=50, share=3 / 81, alpha=0)
    assert {-4, 4} <= {place for place, _ in root_children(Line(), settings, 2000)}
    by_parity = root_children(Line(goal=1), settings, 2000, distance=lambda a, b: float((a[0] - b[0]) % 2))
    assert 1 in dict(by_parity)
    assert any(place % 2 == 0 for place, _ in by_parity)


@pytest.mark.parametrize("search", [MCTS(), SMCTS(samples=60), QDSMCTS(samples=60, share=0.2)], ids=repr)
def test_each_search_walks_to_a_near_goal(search):
    env = Line(goal=-3, cost=0.1)
    observation, planner, steps, won = env.reset()[0], Planner(env, search, 2000, seed=0), 0, False
    while not won and steps < 8:
        observation, _, won, _, _ = env.step(planner.predict(observation)[0])
        steps += 1
    assert won


def test_edges_join_subgoals_and_leave_out_low_level_searches():
    tree = fan([[], []])
    add_node(tree.nodes, tree.size, add_node(tree.nodes, tree.size, NONE, 0), 1)
    add_node(tree.nodes, tree.size, 2, 1)
    tree.behaviours[:6, 0] = range(6)
    assert tree.edges()[:, :, 0].tolist() == [[0, 1], [0, 2], [2, 5]]


def test_the_chosen_subtree_is_searched_on_while_its_action_is_held():
    env = gym.make("sb3_subgoals/PTSP-v0", map="open")
    observation, planner, actions, visits = env.reset()[0], Planner(env, "mcts", 5000, seed=0), [], []
    for _ in range(45):
        actions.append(int(planner.predict(observation)[0]))
        visits.append(planner.tree().nodes[ROOT]["visits"])
        observation = env.step(actions[-1])[0]
    assert actions == np.repeat(actions[::15], 15).tolist()
    assert (np.diff(visits[:15]) >= 5000 // 200).all()
    assert visits[15] > visits[14] / 7


@pytest.mark.parametrize("noise", [0.0, 0.3])
@pytest.mark.parametrize(
    "search",
    [MCTS(repeat=3), SMCTS(repeat=6, samples=8, depth=8), QDSMCTS(repeat=3, samples=12, share=0.3, depth=9), "archive"],
    ids=repr,
)
def test_the_compiled_model_and_env_snapshots_grow_identical_trees(search, noise):
    def grown(wrap):
        env = wrap(gym.make("sb3_subgoals/PTSP-v0", map="open", n_waypoints=400, action_noise=noise))
        observation, planner, actions = env.reset(seed=1)[0], Planner(env, search, 600, seed=2), []
        for _ in range(5):
            actions.append(planner.predict(observation)[0])
            observation = env.step(actions[-1])[0]
        tree = planner.tree()
        return type(planner._controllers[0].sync), actions, planner.model_calls, tree.nodes.tolist()

    compiled, snapshots = grown(lambda env: env), grown(gym.Wrapper)
    assert compiled[0] is not snapshots[0]
    assert compiled[1:] == snapshots[1:]
    assert len(compiled[3]) > 3
