"""Expected values on the whole graph, for where one action in one state has several outcomes."""

import numpy as np

from sb3_subgoals._support.jit import kernel
from sb3_subgoals.graph.memory import NeighbourMemory, grown

# ``choice`` is the first edge with this edge's source and action; that edge holds their ``tries`` and ``value``.
# ``reward``, ``squares`` and ``ends`` are sums over the edge's ``count`` steps.
OUTCOME = np.dtype(
    [("choice", "i4"), *((name, "f4") for name in ("count", "reward", "squares", "ends", "tries", "value"))]
)
_NO_BONUS = np.zeros(0)


class ExpectedValues:
    """V(s) and the best action, under the outcome frequencies, rewards and endings that ``observe`` was given."""

    def __init__(self, memory: NeighbourMemory, discount: float) -> None:
        self.memory, self.discount = memory, discount
        self.outcomes = np.zeros(0, OUTCOME)
        self.values = np.zeros(0, np.float32)
        self.best = np.zeros(0, np.int32)  # each state's best action
        self._edges_seen = self._cursor = 0

    def observe(self, edges: np.ndarray, rewards: np.ndarray, terminated: np.ndarray) -> None:
        """Count transitions, given by their indices in ``memory.edges``. An index of -1 is passed over.

        :param terminated: Whether each ended its episode, or the chance that it does.
        """
        memory = self.memory
        self.outcomes = grown(self.outcomes, len(memory.edges), 2**31)
        self.values, self.best = grown(self.values, len(memory), 2**31), grown(self.best, len(memory), 2**31)
        _group_by_action(memory.states, memory.edges, self.outcomes, self._edges_seen)
        self._edges_seen = len(memory.edges)
        _count(self.outcomes, edges, rewards.astype(float), terminated.astype(float))

    def mean_outcomes(self, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean reward, and the chance of an ending, of each edge's action in its source."""
        choices, inverse = np.unique(self.outcomes["choice"][edges], return_inverse=True)
        rewards, ends = _mean_outcomes(self.memory.states, self.memory.edges, self.outcomes, choices)
        return rewards[inverse], ends[inverse]

    def sweep(self, bonus: np.ndarray, backups: int, action_bonus: np.ndarray = _NO_BONUS) -> None:
        """Back up that many states in turn, newest first.

        :param bonus: Paid for being in each state. A state that was never left is worth staying in for ever.
        :param action_bonus: Paid for each action in each state, by its ``choice``.
        """
        self._cursor = _sweep(
            self.memory.states, self.memory.edges, self.outcomes, self.values, self.best,
            bonus, action_bonus, self.discount, self._cursor, backups,
        )  # fmt: skip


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
            outcome.squares += rewards[row] ** 2
            outcome.ends += terminated[row]
            outcomes[outcome.choice].tries += 1


@kernel
def _mean_outcomes(states: np.ndarray, edges: np.ndarray, outcomes: np.ndarray, choices: np.ndarray) -> np.ndarray:
    means = np.zeros((2, len(choices)))
    for row, choice in enumerate(choices):
        index = states[edges[choice].source].first_out
        while index >= choice:
            if outcomes[index].choice == choice:
                means[0, row] += outcomes[index].reward
                means[1, row] += outcomes[index].ends
            index = edges[index].next_out
        means[:, row] /= max(outcomes[choice].tries, 1.0)
    return means


@kernel
def _sweep(
    states: np.ndarray, edges: np.ndarray, outcomes: np.ndarray, values: np.ndarray, best: np.ndarray,
    bonus: np.ndarray, action_bonus: np.ndarray, discount: float, state: int, backups: int,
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
                value = choice.value / choice.tries + (action_bonus[index] if len(action_bonus) else 0.0)
                if value > top:
                    top, best[state] = value, edges[index].action
                choice.value = 0
            index = edges[index].next_out
        values[state] = bonus[state] + top if top > -np.inf else bonus[state] / (1 - discount)
    return state
