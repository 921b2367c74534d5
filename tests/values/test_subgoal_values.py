import numpy as np
import pytest
import torch

from sb3_subgoals import NeighbourMemory
from sb3_subgoals.graph.hierarchy import Hierarchy
from sb3_subgoals.values.exploration import ExplorationValues
from sb3_subgoals.values.neural import InverseNetwork, SubgoalNetwork, landmark_features
from sb3_subgoals.values.recency import RecencyWeights
from sb3_subgoals.values.subgoal import SubgoalValues
from tests.agent.support import mapped
from tests.support import memory_of


@pytest.fixture(scope="module")
def world():
    memory, env = mapped()
    return memory, memory.index(env.successors[memory.keys].ravel()).reshape(-1, 4), Hierarchy(memory)


def test_the_table_is_where_the_papers_update_settles(world):
    _, successors, hierarchy = world
    values = np.zeros(173)
    for _ in range(300):
        values = 0.5 * values + 0.5 * (-0.001 + 0.95 * values[successors].max(axis=1))
        values[40] = 1
    assert SubgoalValues(hierarchy)(40) == pytest.approx(values)
    assert SubgoalValues(hierarchy)(40, level=1) == pytest.approx(values[hierarchy.subgoals(1)])


def test_the_network_leads_to_goals_it_never_trained_on(world):
    _, successors, hierarchy = world
    trained, unseen = np.split(np.random.default_rng(0).permutation(173)[:60], [40])
    network = SubgoalNetwork(landmark_features(hierarchy, trained[:12])).fit(hierarchy, trained, steps=400)
    arrivals = []
    for goal in unseen:
        greedy, states = successors[np.arange(173), network.values(goal)[successors].argmax(axis=1)], np.arange(173)
        greedy[goal] = goal
        for _ in range(40):
            states = greedy[states]
        arrivals.append(np.mean(states == goal))
    assert np.mean(arrivals) > 0.8


def test_the_classifier_names_the_action_for_pairs_it_never_saw(world):
    memory, _, _ = world
    arrays, part = memory.to_arrays(), NeighbourMemory()
    moves = np.flatnonzero(arrays["keys"] != arrays["next_keys"])
    seen, unseen = np.split(np.random.default_rng(0).permutation(moves), [-60])
    part.add_arrays({name: array[seen] for name, array in arrays.items()})
    before = torch.get_rng_state()
    network = InverseNetwork(np.stack(np.divmod(part.keys, 16), axis=1), 4).fit(part, steps=60)
    guesses = network.actions(part.index(arrays["keys"][unseen]), part.index(arrays["next_keys"][unseen]))
    assert (guesses == arrays["actions"][unseen]).all() and torch.equal(before, torch.get_rng_state())


def test_a_target_is_halved_and_then_recovers():
    recency = RecencyWeights(3, recovery=0.1)
    recency.note_target(0)
    recency.note_target(1)
    assert recency.weights == pytest.approx(np.array([0.3, 0.2, 0.4]) / 0.9)
    assert recency.probabilities(np.array([1, -5, np.nan])) == pytest.approx(np.array([0.3, 0.0002, 0]) / 0.3002)
    assert recency.choose(np.full(3, np.nan), np.random.default_rng(0)) == -1


def test_a_change_in_heterogeneity_pays_once_and_attracts():
    # State 1 has h_1 = 1, and state 2 has none.
    memory, rng = memory_of([(0, 1), (0, 2), (1, 3), (1, 4), (3, 5), (4, 6)]), np.random.default_rng(0)
    values = ExplorationValues(memory, alpha=0.5, period=1)
    values.step(1, rng)
    assert values.values[1] == 0.5
    values.step(1, rng)
    assert values.values[1] == 0.25 and values.step(0, rng) == 1
