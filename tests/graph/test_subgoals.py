from itertools import combinations

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.walks import random_walks, recall_and_precision
from sb3_subgoals import NeighbourMemory, find_subgoals
from sb3_subgoals.envs.layouts import FOUR_ROOMS, generate_rooms, read_layout
from sb3_subgoals.graph.scores import Separation
from sb3_subgoals.graph.subgoals import SubgoalFinder
from tests.support import DOORS, memory_of


def walked(layout, seed, **budget):
    memory = NeighbourMemory()
    memory.add(*random_walks(read_layout(layout), seed, **budget))
    return memory


def both_ways(graph):
    return memory_of(list(nx.convert_node_labels_to_integers(graph).to_directed().edges))


@given(st.lists(st.tuples(st.integers(0, 7), st.integers(0, 7)), min_size=1, max_size=30))
def test_separation_is_the_mean_jaccard_distance(arcs):
    score = Separation(memory_of(arcs))
    score.update()
    graph = nx.Graph(arcs)
    for key, value in zip(score.memory.keys, score.values, strict=True):
        rest = graph.subgraph(set(graph) - {key})
        balls = [set(nx.ego_graph(rest, neighbour, 3)) for neighbour in set(graph[key]) - {key}]
        distances = [1 - len(one & other) / len(one | other) for one, other in combinations(balls, 2)]
        assert value == pytest.approx(np.mean(distances) if distances else 0, abs=1e-6)


def test_the_papers_budget_finds_the_four_doors():
    assert sum(set(find_subgoals(walked(FOUR_ROOMS, seed))) == DOORS for seed in range(1000, 1020)) >= 19


def test_rooms_of_unequal_size():
    layouts = {seed: generate_rooms(3, 4, seed=seed) for seed in range(1000, 1010)}
    results = [
        recall_and_precision(read_layout(text), find_subgoals(walked(text, seed))) for seed, text in layouts.items()
    ]
    recall, precision = np.mean(results, axis=0)
    assert recall >= 0.95 and precision >= 0.9


def test_the_papers_score_finds_the_doors_too():
    picks = find_subgoals(walked(FOUR_ROOMS, 0), score="heterogeneity", n=(1, 2, 3))
    assert recall_and_precision(read_layout(FOUR_ROOMS), picks) == (1, 1)


@pytest.mark.parametrize(
    "graph", [nx.grid_2d_graph(12, 12), nx.cycle_graph(40), nx.complete_graph(9), nx.star_graph(10_000)]
)
def test_no_bottleneck_means_no_subgoal(graph):
    assert len(find_subgoals(both_ways(graph))) == 0


def test_a_log_with_each_transition_once():
    graph = nx.disjoint_union(nx.grid_2d_graph(5, 5), nx.grid_2d_graph(5, 5))
    graph.add_edges_from([(22, 50), (50, 27)])
    assert find_subgoals(memory_of(list(graph.to_directed().edges))).tolist() == [50]


def test_a_long_corridor_has_a_subgoal_at_each_mouth():
    room = ".....############....."
    layout = [room, room, "." * len(room), room, room]
    assert sorted(find_subgoals(walked(layout, 0, steps_per_state=200))) == [2 * 22 + 5, 2 * 22 + 16]


def test_k_takes_the_best():
    memory = walked(FOUR_ROOMS, 0)
    picks = find_subgoals(memory, 5)
    assert len(picks) == 5 and set(picks[:4]) == DOORS
    assert (
        len(find_subgoals(memory, 0))
        == len(find_subgoals(NeighbourMemory(), 3))
        == len(find_subgoals(NeighbourMemory()))
        == 0
    )


@pytest.mark.parametrize("options", [{}, {"score": "heterogeneity", "n": 1}, {"score": "heterogeneity", "n": (2, 3)}])
@pytest.mark.parametrize("seed", range(3))
def test_rebuilds_give_what_a_fresh_start_gives(options, seed):
    rng = np.random.default_rng(seed)
    keys, actions, next_keys = random_walks(read_layout(generate_rooms(6, 6, seed=seed)), seed, steps_per_state=6)
    # Jumps to and from one state turn it into a hub part of the way through.
    keys[rng.integers(len(keys), size=30)] = next_keys[rng.integers(len(keys), size=30)] = -1
    memory = NeighbourMemory()
    finder = SubgoalFinder(memory, **options)
    for rows in np.split(np.arange(len(keys)), np.sort(rng.integers(len(keys), size=150))):
        memory.add(keys[rows], actions[rows], next_keys[rows])
        fresh = SubgoalFinder(memory, **options)
        assert np.array_equal(finder.find(10_000), fresh.find(10_000))
        assert np.array_equal(finder.score.values, fresh.score.values)


def test_a_rebuild_scores_only_what_changed():
    memory = walked(generate_rooms(8, 8, seed=0), 0)
    score = Separation(memory)
    score.update()
    assert len(score.update()[0]) == 0
    memory.add([memory.keys[0]], [0], [-5])
    assert 0 < len(score.update()[0]) <= 26  # a diamond of radius 3, and the new state
