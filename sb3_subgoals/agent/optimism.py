"""Where to explore when actions have several outcomes: values that expect a discovery from seldom tried actions.

They give a policy and not a plan, so it recovers from every slip, and it weighs a risky way to a new place against a
safe way to a less new one.
"""

import numpy as np

from sb3_subgoals._support.jit import kernel
from sb3_subgoals.agent.model import WorldModel

DISCOUNT = 0.99  # looks about 100 steps ahead
BACKUPS_PER_STEP = 20  # a fixed ration, so that a step's cost does not grow with the graph
FAILURE_WEIGHT = 0.4  # of a try, for one that ended its episode: that is where rare, large rewards tend to be


class OptimisticValues:
    """Each state's discounted chance of a discovery."""

    def __init__(self, model: WorldModel) -> None:
        self.model = model
        self._values, self._sums = np.ones(0), np.zeros(model.n_actions)
        self._cursor = 0

    def best_action(self, state: int, start: int, draw: float) -> int:
        """Back up a few states in turn, then this one. An episode's end leads to ``start``; ``draw`` breaks ties."""
        model = self.model
        if len(self._values) < len(model.tries):
            self._values = np.concatenate([self._values, np.ones(len(model.tries) - len(self._values))])
        action, self._cursor = _back_up_and_choose(
            *model.graph(), model.ended, model.tries, model.failures, model.masked, self._values, self._sums,
            state, max(start, 0), self._cursor, int(draw * model.n_actions),
        )  # fmt: skip
        return action


@kernel
def optimistic_value(onward: float, tries: int, failures: int) -> float:
    """Q(s, a): its own chance of a discovery, or that of where it leads, given as a sum over its tries.

    Adding the two would make many well-known states nearby worth more than new ones far off.

    >>> optimistic_value(0.0, 3, 0)
    0.25
    """
    return max(1 / (tries - (1 - FAILURE_WEIGHT) * failures + 1), DISCOUNT * onward / max(tries, 1))


@kernel
def _back_up_and_choose(
    states: np.ndarray, edges: np.ndarray, ended: np.ndarray, tries: np.ndarray, failures: np.ndarray,
    masked: np.ndarray, values: np.ndarray, sums: np.ndarray, here: int, start: int, cursor: int, first: int,
) -> tuple[int, int]:  # fmt: skip
    """The best action ``here``, where ties go to the ``first``, and the cursor for the next call."""
    best = first
    for turn in range(BACKUPS_PER_STEP + 1):
        state = here
        if turn < BACKUPS_PER_STEP:
            state = cursor = (cursor - 1) % len(states)
        sums.fill(0.0)
        index = states[state].first_out
        while index >= 0:
            edge = edges[index]
            sums[edge.action] += edge.count * values[start if ended[index] else edge.target]
            index = edge.next_out
        top = 0.0
        for offset in range(len(sums)):
            action = (first + offset) % len(sums)
            value = optimistic_value(sums[action], tries[state, action], failures[state, action])
            if value > top and not masked[state, action]:
                top, best = value, action
        values[state] = top
    return best, cursor
