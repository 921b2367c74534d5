import networkx as nx
import numpy as np
import pytest

from sb3_subgoals import NeighbourMemory
from sb3_subgoals.envs.layouts import generate_rooms
from sb3_subgoals.graph.hierarchy import Hierarchy
from tests.agent.support import mapped
from tests.support import DOORS, memory_of


def graph_of(memory):
    return nx.DiGraph(memory.edges[["source", "target"]].tolist())


@pytest.fixture(scope="module")
def rooms():
    memory, env = mapped(generate_rooms(7, 7, sides=(4, 6), seed=1))
    return memory, env, Hierarchy(memory)


def test_the_first_level_of_four_rooms_is_the_ring_of_doors():
    memory, _ = mapped()
    hierarchy = Hierarchy(memory)
    assert set(memory.keys[hierarchy.subgoals(1)].tolist()) == DOORS
    ring = graph_of(hierarchy.abstract_memory(1))
    assert nx.is_isomorphic(ring, nx.cycle_graph(4).to_directed())


def test_levels_shrink_and_their_routes_are_the_shortest(rooms):
    memory, env, hierarchy = rooms
    sizes = [len(hierarchy.subgoals(level)) for level in range(hierarchy.depth + 1)]
    assert hierarchy.depth >= 2 and sizes == sorted(set(sizes), reverse=True)
    graph = graph_of(memory)
    for start, goal in np.random.default_rng(0).integers(len(memory), size=(50, 2)).tolist():
        route, cell = hierarchy.route(start, goal), memory.keys[start]
        for action in route:
            cell = env.successors[cell, action]
        assert cell == memory.keys[goal] and len(route) == nx.shortest_path_length(graph, start, goal)


def test_a_goal_is_kept_at_the_top_and_has_exact_distances_at_every_level(rooms):
    memory, _, _ = rooms
    hierarchy, expected = Hierarchy(memory, goals=[5]), nx.shortest_path_length(graph_of(memory), target=5)
    assert hierarchy.ranks[5] == hierarchy.depth >= 2
    for level in range(hierarchy.depth + 1):
        states = hierarchy.subgoals(level)
        assert hierarchy.distances_to(5, level)[states].tolist() == [expected[state] for state in states]


def test_one_way_graphs_without_doors_are_routed_exactly():
    rng = np.random.default_rng(0)
    sources = rng.integers(4000, size=9000)
    memory = NeighbourMemory()
    memory.add(sources, np.arange(9000), sources + rng.integers(-6, 12, size=9000))
    hierarchy, expected = Hierarchy(memory), nx.shortest_path_length(graph_of(memory), source=0)
    assert hierarchy.depth >= 1 and 100 < len(expected) < len(memory)
    for goal in range(0, len(memory), 13):
        route = hierarchy.route(0, goal)
        assert (None if route is None else len(route)) == expected.get(goal)


def test_an_unreliable_step_costs_its_tries():
    memory = NeighbourMemory()
    memory.add([0, 0, 0, 1], [7, 7, 8, 9], [0, 2, 1, 2], counts=[9, 1, 1, 1])
    assert Hierarchy(memory).route(0, 1).tolist() == [8, 9]  # key 2 has index 1


def test_no_route_goes_on_after_an_ending():
    hierarchy = Hierarchy(memory_of([(0, 1), (1, 2)]), blocked=np.array([True, False]))
    assert len(hierarchy.route(0, 1)) == 1 and hierarchy.route(0, 2) is None


def test_unknown_states_have_no_route():
    assert Hierarchy(NeighbourMemory()).route(0, 0) is None
    with pytest.raises(ValueError, match="state must be"):
        Hierarchy(memory_of([(0, 1)])).distances_to(2)
