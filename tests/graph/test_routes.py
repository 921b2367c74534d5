from itertools import pairwise

import networkx as nx
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sb3_subgoals.graph.routes import best_steps, shorten_depths, shortest_route

WALKS = st.lists(st.tuples(st.integers(0, 9), st.sampled_from([True, True, True, False])), min_size=2, max_size=60)


@given(WALKS)
def test_routes_are_shortest_and_use_only_allowed_steps(walk):
    states, allowed = np.array([state for state, _ in walk]), np.array([allowed for _, allowed in walk[1:]])
    graph = nx.DiGraph((states[step], states[step + 1]) for step in np.flatnonzero(allowed))
    graph.add_nodes_from(states)
    distances = nx.shortest_path_length(graph, target=states[-1])
    best = best_steps(states, allowed, states[-1])
    assert set(np.flatnonzero(best >= 0)) == set(distances) - {states[-1]}
    for state in np.flatnonzero(best >= 0):
        step = best[state]
        assert allowed[step] and states[step] == state and distances[states[step + 1]] == distances[state] - 1
    assert len(shortest_route(states, best)) == distances.get(states[0], 0)


@given(WALKS)
def test_depths_are_distances_from_the_start(walk):
    states, depths = np.array([state for state, _ in walk]), np.full(10, 99)
    depths[states[0]] = 0
    shorten_depths(states, depths)
    distances = nx.shortest_path_length(nx.DiGraph(pairwise(states)), states[0])
    assert depths.tolist() == [distances.get(state, 99) for state in range(10)]
