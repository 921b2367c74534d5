"""Expected values on the whole graph, for where one action in one state has several outcomes."""

import numpy as np

from sb3_subgoals.graph.memory import NeighbourMemory, grown
from sb3_subgoals.jit import kernel

# ``choice`` is the first edge with this edge's source and action; that edge holds their ``tries`` and ``value``.
OUTCOME = np.dtype(
    [("choice", "i4"), ("count", "f4"), ("reward", "f4"), ("ends", "f4"), ("tries", "f4"), ("value", "f4")]
)


class ExpectedValues:
    """V(s) and the best action, under the outcome frequencies, rewards and endings that ``observe`` was given."""

    def __init__(self, memory: NeighbourMemory, discount: float) -> None:
        self.memory, self.discount = memory, discount
        self.outcomes = np.zeros(0, OUTCOME)
        self.values = np.zeros(0, np.float32)
        self.best = np.zeros(0, np.int32)  # each state's best action
        self._edges_seen = self._cursor = 0

    def observe(self, edges: np.ndarray, rewards: np.ndarray, terminated: np.ndarray) -> None:
        """Count transitions, given by their indices in ``memory.edges``. An index of -1 is passed over."""
        memory = self.memory
        self.outcomes = grown(self.outcomes, len(memory.edges), 2**31)
        self.values, self.best = grown(self.values, len(memory), 2**31), grown(self.best, len(memory), 2**31)
        _group_by_action(memory.states, memory.edges, self.outcomes, self._edges_seen)
        self._edges_seen = len(memory.edges)
        _count(self.outcomes, edges, rewards.astype(float), terminated)

    def sweep(self, bonus: np.ndarray, backups: int) -> None:
        """Back up that many states in turn, newest first. ``bonus`` is paid for being in each state."""
        memory = self.memory
        self._cursor = _sweep(
            memory.states,
            memory.edges,
            self.outcomes,
            self.values,
            self.best,
            bonus,
            self.discount,
            self._cursor,
            backups,
        )


@kernel
def _group_by_action(states: np.ndarray, edges: np.ndarray, outcomes: np.ndarray, start: int) -> None:
    for index in range(start, len(edges)):
        earlier = edges[index].next_out
        while earlier >= 0 and edges[earlier].action != edges[index].action:
            earlier = edges[earlier].next_out
        outcomes[index].choice = outcomes[earlier].choice if earlier >= 0 else index


@kernel
def _count(outcomes: np.ndarray, edges: np.ndarray, rewards: np.ndarray, terminated: np.ndarray) -> None:
    for row in range(len(edges)):
        if edges[row] >= 0:
            outcome = outcomes[edges[row]]
            outcome.count += 1
            outcome.reward += rewards[row]
            outcome.ends += terminated[row]
            outcomes[outcome.choice].tries += 1


@kernel
def _sweep(
    states: np.ndarray, edges: np.ndarray, outcomes: np.ndarray, values: np.ndarray, best: np.ndarray,
    bonus: np.ndarray, discount: float, state: int, backups: int,
) -> int:  # fmt: skip
    for _ in range(backups if len(states) else 0):
        state = state - 1 if state else len(states) - 1
        top = -np.inf
        index = states[state].first_out
        while index >= 0:
            outcome = outcomes[index]
            choice = outcomes[outcome.choice]
            choice.value += outcome.reward + discount * (outcome.count - outcome.ends) * values[edges[index].target]
            if outcome.choice == index and choice.tries:  # the oldest edge comes last, so the sum is whole
                if choice.value / choice.tries > top:
                    top, best[state] = choice.value / choice.tries, edges[index].action
                choice.value = 0
            index = edges[index].next_out
        values[state] = bonus[state] + top if top > -np.inf else bonus[state] / (1 - discount)
    return state
