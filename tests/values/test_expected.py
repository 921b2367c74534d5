import gymnasium as gym
import numpy as np
import pytest

from sb3_subgoals import NeighbourMemory
from sb3_subgoals.values.expected import ExpectedValues


def test_values_equal_value_iteration_on_the_true_model():
    model = gym.make("FrozenLake-v1").unwrapped.P
    rows = [(state, action, *outcome[1:]) for state in model for action in range(4) for outcome in model[state][action]]
    keys, actions, next_keys, rewards, ends = map(np.array, zip(*rows, strict=True))
    memory = NeighbourMemory()
    memory.add(keys, actions, next_keys)
    values = ExpectedValues(memory, 0.9)
    values.observe(memory.edge_index(keys, actions, next_keys), rewards, ends)
    values.sweep(np.zeros(16), 16 * 200)

    true = np.zeros(16)
    for _ in range(300):
        q = np.array(
            [
                [sum(p * (r + 0.9 * true[s] * (not end)) for p, s, r, end in model[state][a]) for a in range(4)]
                for state in model
            ]
        )
        true = q.max(axis=1)
    assert values.values[:16] == pytest.approx(true[memory.keys], abs=1e-5)
    assert q[memory.keys, values.best[:16]] == pytest.approx(true[memory.keys], abs=1e-5)
