import numpy as np
import pytest

from sb3_subgoals import NeighbourMemory


@pytest.mark.parametrize("max_states", [50, 10_000])
def test_one_at_a_time_equals_a_batch(max_states):
    rows = np.random.default_rng(0).integers([400, 2, 400], size=(3000, 3))
    single, batch = NeighbourMemory(max_states=max_states), NeighbourMemory(max_states=max_states)
    edges, targets, _ = np.array([single.add_one(*row) for row in rows.tolist()]).T
    batch.add(*rows.T)
    assert single.edges.tolist() == batch.edges.tolist() and single.dropped == batch.dropped
    assert (edges == batch.edge_index(*rows.T)).all()
    assert (targets == batch.index(rows[:, 2]))[edges >= 0].all()
