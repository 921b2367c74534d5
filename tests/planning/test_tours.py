"""The cell graph, and the shortest tours through its sites."""

from itertools import pairwise, permutations

import numpy as np
import pytest

from sb3_subgoals._support.jit import interpreted
from sb3_subgoals.planning.archive import cell_graph
from sb3_subgoals.planning.tree import NONE

record_move, tour_length, visit_site = map(
    interpreted, (cell_graph.record_move, cell_graph.tour_length, cell_graph.visit_site)
)
# Along the top, down the right side and back along the bottom. The ends are 2 apart, and 8 by the way.
HORSESHOE = np.array([(0, 0), (1, 0), (2, 0), (3, 0), (3, 1), (3, 2), (2, 2), (1, 2), (0, 2)], float)


def horseshoe_with_sites(monkeypatch, cells):
    monkeypatch.setattr(cell_graph, "LEG_SPREAD", 0.0)
    graph, cell = cell_graph.new_graph(2), NONE
    for position in HORSESHOE:
        cell = record_move(graph, cell, position)
    cell_graph.set_sites(graph, HORSESHOE[cells], np.random.default_rng(0))
    return graph


@pytest.mark.parametrize("count", [1, 2, 6])
def test_each_tour_is_the_shortest_of_all_orders(count):
    legs, tours = np.random.default_rng(count).uniform(1, 9, (count, count)), cell_graph.new_graph(1).tours
    cell_graph.solve_tours(tours, legs)
    for visited in range(1, 2**count):
        left = [site for site in range(count) if not visited >> site & 1]
        for start in set(range(count)) - set(left):
            lengths = [sum(legs[leg] for leg in pairwise([start, *order])) for order in permutations(left)]
            assert tours[visited, start] == pytest.approx(min(lengths))


def test_distances_go_round_a_wall(monkeypatch):
    graph = horseshoe_with_sites(monkeypatch, [1, 7])
    assert graph.distances[:9, :2].T.tolist() == [[1, 0, 1, 2, 3, 4, 5, 6, 7], [7, 6, 5, 4, 3, 2, 1, 0, 1]]


def test_a_tour_need_not_begin_with_the_nearest_site(monkeypatch):
    graph = horseshoe_with_sites(monkeypatch, [1, 4, 7])
    assert tour_length(graph, 3, 0b000, -1.0) == 2 + 6  # by way of cell 4 it would be 1 + 3 + 6
    assert tour_length(graph, 3, 0b001, -1.0) == 4
    assert tour_length(graph, 3, 0b111, -1.0) == 0


def test_a_cell_found_after_measuring_gets_the_fallback(monkeypatch):
    graph = horseshoe_with_sites(monkeypatch, [1, 7])
    assert record_move(graph, 4, np.array([3.2, 1.9])) == 5
    assert record_move(graph, 4, np.array([4.0, 1.0])) == 9
    assert tour_length(graph, 9, 0, 42.0) == tour_length(graph, NONE, 0, 42.0) == 42


def test_a_reward_is_put_down_to_the_nearest_site_that_is_left(monkeypatch):
    graph = horseshoe_with_sites(monkeypatch, [1, 4, 7])
    assert visit_site(graph, 0b000, HORSESHOE[4], HORSESHOE[5]) == 0b010
    assert visit_site(graph, 0b010, HORSESHOE[4], HORSESHOE[5]) == 0b110
