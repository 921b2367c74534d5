"""The inverse model T(s, s') (section 3.4.2), read from the memory. States are indices into ``memory.keys``."""

from collections import Counter

import numpy as np

from sb3_subgoals.graph.memory import NeighbourMemory


def edges_out(memory: NeighbourMemory, state: int) -> np.ndarray:
    """The ``EDGE`` records that leave ``state``; none for a state of -1."""
    following, indices = memory.edges["next_out"], []
    index = memory.states["first_out"][state] if state >= 0 else -1
    while index >= 0:
        indices.append(index)
        index = following[index]
    return memory.edges[np.array(indices, np.int64)]


def reliable_action(memory: NeighbourMemory, state: int, successor: int) -> int:
    """T(s, s'): the action that most reliably led from ``state`` to ``successor``, or -1 if none has.

    >>> memory = NeighbourMemory()
    >>> memory.add([0, 0, 0], [4, 4, 5], [1, 2, 1], counts=[6, 6, 2])
    >>> reliable_action(memory, 0, 1)
    5
    """
    outcomes = edges_out(memory, state)[["action", "target", "count"]].tolist()
    tries = Counter[int]()
    for action, _, count in outcomes:
        tries[action] += count
    # The extra try keeps one lucky outcome from beating a long record.
    rates = [(count / (tries[action] + 1), action) for action, target, count in outcomes if target == successor]
    return max(rates, default=(0, -1))[1]
