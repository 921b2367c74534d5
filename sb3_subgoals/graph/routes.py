"""Routes through the graph of one walk. Step t of a walk led from ``states[t]`` to ``states[t + 1]``."""

import numpy as np

from sb3_subgoals.jit import kernel


@kernel
def best_steps(states: np.ndarray, allowed: np.ndarray, target: int) -> np.ndarray:
    """For each state, the allowed step that starts a shortest route to ``target``; -1 if it has none, or is the target.

    >>> best_steps(np.array([0, 1, 0, 2, 3]), np.ones(4, bool), 2).tolist()
    [2, 1, -1, -1]
    """
    n_states = states.max() + 1
    last_arrival, earlier_arrival = np.full(n_states, -1), np.empty(len(allowed), np.int64)
    for step in range(len(allowed)):
        if allowed[step]:
            earlier_arrival[step], last_arrival[states[step + 1]] = last_arrival[states[step + 1]], step
    best, queue = np.full(n_states, -1), np.empty(n_states, np.int64)
    queue[0], n_queued, position = target, 1, 0
    while position < n_queued:
        step = last_arrival[queue[position]]
        while step >= 0:
            if best[states[step]] < 0 and states[step] != target:
                best[states[step]], queue[n_queued] = step, states[step]
                n_queued += 1
            step = earlier_arrival[step]
        position += 1
    return best


@kernel
def shortest_route(states: np.ndarray, best: np.ndarray) -> np.ndarray:
    """The steps, in order, that ``best`` takes from the walk's first state."""
    route, length, state = np.empty(len(best), np.int64), 0, states[0]
    while best[state] >= 0:
        route[length], state = best[state], states[best[state] + 1]
        length += 1
    return route[:length]


@kernel
def shorten_depths(states: np.ndarray, depths: np.ndarray) -> None:
    """Lower ``depths`` until no step of the walk leads to a state more than one deeper than the last."""
    changed = True
    while changed:
        changed = False
        for step in range(len(states) - 1):
            if depths[states[step]] + 1 < depths[states[step + 1]]:
                depths[states[step + 1]] = depths[states[step]] + 1
                changed = True
