from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sb3_subgoals import NeighbourMemory
from tests.support import arcs_of, memory_of

KEYS = st.sampled_from([0, 1, -1, 2, 3, 2**63 - 1, -(2**63), 2**32, 2**40])


def counted(memory):
    keys, actions, next_keys, counts = (array.tolist() for array in memory.to_arrays().values())
    return dict(zip(zip(keys, actions, next_keys, strict=True), counts, strict=True))


@given(st.lists(st.tuples(KEYS, st.integers(-2, 2), KEYS), max_size=60), st.integers(1, 7))
def test_memory_counts_every_transition_in_any_batching(transitions, batch):
    memory = NeighbourMemory()
    for start in range(0, len(transitions), batch):
        memory.add(*zip(*transitions[start : start + batch], strict=True))
    assert counted(memory) == Counter(transitions)
    assert memory.keys.tolist() == list(dict.fromkeys(key for one, _, other in transitions for key in (one, other)))
    for state in memory.states:
        joined = {frozenset((one, other)) for one, _, other in transitions if one != other}
        assert state["degree"] == sum(state["key"] in pair for pair in joined)
        assert state["visits"] == sum(one == state["key"] for one, _, _ in transitions)


def test_growth_loses_nothing():
    keys, actions, next_keys = np.random.default_rng(0).integers(3000, size=(3, 20_000)) * [[2**33], [1], [2**33]]
    memory = NeighbourMemory()
    memory.add(keys, actions, next_keys)
    assert counted(memory) == Counter(zip(keys.tolist(), actions.tolist(), next_keys.tolist(), strict=True))
    assert np.array_equal(memory.keys[memory.index(keys)], keys)
    assert memory.index([5]).tolist() == [-1]


def test_at_the_cap_known_states_still_gain_edges():
    memory = memory_of([(0, 1), (1, 2), (2, 3), (3, 0), (2, 0)], max_states=3)
    assert arcs_of(memory) == {(0, 1), (1, 2), (2, 0)}
    assert memory.dropped == 2


def test_edges_are_capped_too():
    memory = NeighbourMemory(max_states=2)
    memory.add(np.zeros(100, int), np.arange(100), np.ones(100, int))
    assert (len(memory.edges), memory.dropped) == (32, 68)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([1, 2], [0], [2, 3]), "equal lengths"),
        (([1.5], [0], [2]), "keys must be a 1-D array of integers"),
        (([[1]], [0], [2]), "1-D"),
        (([1], [2**40], [2]), "32 bits"),
        (([1], [0], np.array([2**63], np.uint64)), "next_keys must fit"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(arguments, cause):
    memory = memory_of([(0, 1)])
    with pytest.raises(ValueError, match=cause):
        memory.add(*arguments)
    assert counted(memory) == {(0, 0, 1): 1}


def test_keys_cannot_be_edited():
    with pytest.raises(ValueError, match="read-only"):
        memory_of([(0, 1)]).keys[0] = 5
