import importlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sb3_subgoals import NeighbourMemory, heterogeneity
from sb3_subgoals.graph.neighbours import dissimilarity, neighbour_set
from tests.support import memory_of

ARCS = st.lists(st.tuples(st.integers(-5, 9), st.integers(-5, 9)), min_size=1, max_size=50)


def literal_set(arcs, state, n):
    states = {state}
    for _ in range(n):
        states = {target for source, target in arcs if source in states}
    return states


def literal_h(arcs, state, n):
    sets = [literal_set(arcs, neighbour, n) for neighbour in literal_set(arcs, state, n)]
    return sum(len(one - other) + len(other - one) for one in sets for other in sets) / max(len(sets), 1) ** 2


@given(ARCS, st.integers(1, 4))
def test_h_equals_the_pair_sum(arcs, n):
    memory = memory_of(arcs)
    assert heterogeneity(memory, n) == pytest.approx([literal_h(arcs, key, n) for key in memory.keys])


@given(ARCS, st.integers(1, 4), st.integers(0, 3))
def test_factoring_out_hubs_is_exact(arcs, n, hub_size):
    memory = memory_of(arcs)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(importlib.import_module("sb3_subgoals.graph.heterogeneity"), "_HUB_SUCCESSORS", hub_size)
        assert heterogeneity(memory, n) == pytest.approx([literal_h(arcs, key, n) for key in memory.keys])


@given(ARCS, st.integers(1, 3))
def test_neighbour_sets_and_their_dissimilarity(arcs, n):
    memory, (one, other) = memory_of(arcs), arcs[0]
    assert neighbour_set(memory, one, n).tolist() == sorted(literal_set(arcs, one, n))
    assert dissimilarity(memory, one, other, n) == len(literal_set(arcs, one, n) ^ literal_set(arcs, other, n))


@given(ARCS)
def test_combinations(arcs):
    memory = memory_of(arcs)
    first, third = (np.array([literal_h(arcs, key, n) for key in memory.keys]) for n in (1, 3))
    assert heterogeneity(memory, (1, 3)) == pytest.approx((first + third) / 2)
    assert heterogeneity(memory, (1, 3), combine="max") == pytest.approx(np.maximum(first, third))
    assert heterogeneity(memory, (1, 3), combine=(3, 1)) == pytest.approx(0.75 * first + 0.25 * third)


def test_a_state_with_ten_thousand_neighbours():
    leaves = range(1, 10_001)
    memory = memory_of([arc for leaf in leaves for arc in ((0, leaf), (leaf, 0), (leaf, leaf))])
    # Two leaves' N_1 differ in the leaves themselves. In three steps, every state reaches every state.
    assert heterogeneity(memory, 1)[0] == pytest.approx(2 * (1 - 1 / 10_000))
    assert not heterogeneity(memory, 3).any()


def test_an_empty_memory():
    assert heterogeneity(NeighbourMemory()).shape == (0,)


@pytest.mark.parametrize(
    "options", [{"n": 0}, {"n": 1.5}, {"n": 99}, {"n": ()}, {"combine": "sum"}, {"combine": (1, 2)}]
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        heterogeneity(memory_of([(0, 1)]), **options)
