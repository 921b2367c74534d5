from itertools import pairwise

import networkx as nx
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sb3_subgoals.graph.routes import best_steps, shorten_depths, shortest_route

WALKS = st.lists(st.tuples(st.integers(0, 9), st.sampled_from([1.0, 1.0, 2.5, 7.0, np.inf])), min_size=2, max_size=60)


@given(WALKS)
def test_routes_are_cheapest_and_use_no_step_that_is_ruled_out(walk):
    states, costs = np.array([state for state, _ in walk]), np.array([cost for _, cost in walk[1:]])
    graph = nx.MultiDiGraph()
    graph.add_weighted_edges_from((*states[step : step + 2], costs[step]) for step in np.flatnonzero(costs < np.inf))
    graph.add_nodes_from(states)
    distances = nx.shortest_path_length(graph, target=states[-1], weight="weight")
    best = best_steps(states, costs, states[-1])
    assert set(np.flatnonzero(best >= 0)) == set(distances) - {states[-1]}
    for state in np.flatnonzero(best >= 0):
        step = best[state]
        assert states[step] == state and distances[states[step + 1]] == distances[state] - costs[step]
    assert costs[shortest_route(states, best)].sum() == distances.get(states[0], 0)


@given(WALKS)
def test_depths_are_distances_from_the_start(walk):
    states, depths = np.array([state for state, _ in walk]), np.full(10, 99)
    depths[states[0]] = 0
    shorten_depths(states, depths)
    distances = nx.shortest_path_length(nx.DiGraph(pairwise(states)), states[0])
    assert depths.tolist() == [distances.get(state, 99) for state in range(10)]
