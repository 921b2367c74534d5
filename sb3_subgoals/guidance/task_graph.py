"""The graph of all of a learner's steps, and the evidence in it that one action is better than another."""

from typing import NamedTuple

import numpy as np

from sb3_subgoals.graph.memory import NeighbourMemory
from sb3_subgoals.guidance.evidence import FadingRatio, confidence, pooled_means
from sb3_subgoals.guidance.objective import Objective
from sb3_subgoals.saving import Arrays
from sb3_subgoals.values.expected import ExpectedValues

BACKUPS_PER_STEP, MAX_SWEEPS = 64, 1000
SETTLING_WORK = 2048  # a full solution has at least the backups of this many steps
# Solving reads every edge, so a large graph is solved less often: once for each so many edges' worth of new steps.
EDGES_PER_STEP = 64
# An uncertain reward is raised by this many standard errors, so that a good bet that starts badly is tried again.
OPTIMISM = 1.5
# The best action's own luck counts as doubt only until it has had about this many tries. If it is still overrated,
# teaching it will show that; and waiting to take it is no better than taking it, however uncertain it is.
WELL_TRIED = 20
TOTALS = ("count", "reward", "ends", "squares")


class ActionValues(NamedTuple):
    """A *choice* is an action in a state, known by the first of its edges. Each array but the last has one per edge."""

    q: np.ndarray
    variance: np.ndarray  # of one try's outcome
    bonus: np.ndarray  # what ``q`` adds to the mean outcome
    mean: np.ndarray  # ``q`` over all the tries in the choice's state
    inferiority: np.ndarray  # the confidence that the state's best action is better
    evidence: np.ndarray  # for each state, the mean inferiority of its other actions


class TaskGraph:
    """Every step by the learner's own actions, with the size and chance of each outcome.

    It is apart from the wrapper's memory, because wrappers between the two may repeat or change the actions.
    """

    def __init__(self, max_states: int) -> None:
        self.memory = NeighbourMemory(max_states=max_states)
        self.expected = ExpectedValues(self.memory, discount=0)
        self.realised = FadingRatio(span=1000)  # of the advantages that were claimed before the steps were seen
        self.foreseen = FadingRatio(span=2048)  # of the steps, those along an edge that was already there
        self._actions: ActionValues | None = None
        self._objective, self._unsolved_steps = Objective(0, 0, 0), 0

    @property
    def reliability(self) -> float:
        """From 0 to 1, the share of new steps that it foresees, times that of its claims which they bear out."""
        return self.realised.value(prior=0.5, weight=10) * self.foreseen.value(prior=1, weight=1)

    def add(self, steps: np.ndarray) -> np.ndarray:
        """Take in ``STEP`` records, and return the edge of each; -1 if the memory is full."""
        known = len(self.memory.edges)
        self.memory.add(steps["source"], steps["action"], steps["target"])
        edges = self.memory.edge_index(steps["source"], steps["action"], steps["target"])
        self.expected.observe(edges, steps["reward"], steps["terminated"])
        self.foreseen.add(int((edges >= 0).sum()) - (len(self.memory.edges) - known), len(steps))
        self._unsolved_steps += len(steps)
        if self._actions is not None:
            self._test_claims(self._actions, edges[edges >= 0], steps[edges >= 0])
        return edges

    def solve(self, objective: Objective, exact: float = 1.0, *, fully: bool = False) -> None:
        """Bring the values up to date with the steps so far: by work in proportion to the new ones, or ``fully``.

        :param exact: From 0 to 1, how far each state has only one observation.
        """
        memory, expected = self.memory, self.expected
        if fully:
            self._unsolved_steps = max(len(memory.edges), SETTLING_WORK)
            # Values that are too high fall only by the discount in each sweep, and until then favour loops.
            np.minimum(expected.values, 0, out=expected.values)
        if not len(memory) or self._unsolved_steps * EDGES_PER_STEP < len(memory.edges):
            return
        outcomes, discount = expected.outcomes[: len(memory.edges)], objective.discount
        tries = np.maximum(outcomes["tries"].astype(float), 1)
        ends = self._by_choice(outcomes["ends"]) / tries
        bonus = objective.excess(np.zeros(1), ends)
        bonus += objective.prize * novelty(tries, exact) * (1 - discount * (1 - ends))
        count, reward, squares = (outcomes[name].astype(float) for name in ("count", "reward", "squares"))
        means, spread, draws = pooled_means(count, reward, squares, 2 * memory.edges["target"] + (outcomes["ends"] > 0))
        bonus -= self._by_choice(outcomes["ends"] * objective.false_saving(means)) / tries
        means += objective.retries_bets * OPTIMISM * spread / np.sqrt(draws + 4)
        bonus += self._by_choice(count * means - reward) / tries
        unknown = (memory.states["visits"] == 0) * objective.prize * (1 - discount)
        expected.discount = discount
        expected.sweep(unknown, min(MAX_SWEEPS * len(memory), BACKUPS_PER_STEP * self._unsolved_steps), bonus)
        self._objective, self._unsolved_steps = objective, 0
        self._actions = self._compare_actions(bonus - ends * objective.end_value)

    def forget_values(self) -> None:
        """For when the graph is not being solved, so that its old claims are not held against it."""
        self._actions = None

    def advice(self, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For steps along ``edges``: the best action's code, how sure it is to beat the one taken, and the others."""
        best, inferiority, evidence = np.zeros(len(edges), np.int64), np.zeros(len(edges)), np.zeros(len(edges))
        if self._actions is not None:
            known = (edges >= 0) & (edges < len(self._actions.q))
            states = self.memory.edges["source"][edges[known]]
            best[known], evidence[known] = self.expected.best[states], self._actions.evidence[states]
            inferiority[known] = self._actions.inferiority[self.expected.outcomes["choice"][edges[known]]]
        return best, inferiority, evidence

    def mean_outcomes(self, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean reward, and the chance of an ending, over all tries of each step's action in its state."""
        rewards, ends, known = steps["reward"].copy(), steps["terminated"].astype(float), steps["edge"] >= 0
        rewards[known], ends[known] = self.expected.mean_outcomes(steps["edge"][known])
        return rewards, ends

    def surprises(self, steps: np.ndarray, stages: np.ndarray) -> tuple[float, float, int]:
        """Of the steps whose action was also tried in that state both in their own stage of an episode and elsewhere:
        how many other tries of each kind led to another state, in expectation, and the number of such steps."""
        edges, stages, outcomes = steps["edge"][steps["edge"] >= 0], stages[steps["edge"] >= 0], self.expected.outcomes
        choices = outcomes["choice"][edges]
        count, tries = (_repeats(stages * len(outcomes) + numbers) for numbers in (edges, choices))
        other_count, other_tries = outcomes["count"][edges] - count, outcomes["tries"][choices] - tries
        both = (tries > 1) & (other_tries > 0)
        within, between = (count - 1)[both] / (tries - 1)[both], other_count[both] / other_tries[both]
        return float((1 - within).sum()), float((1 - between).sum()), int(both.sum())

    def to_arrays(self) -> dict[str, np.ndarray]:
        outcomes = self.expected.outcomes[: len(self.memory.edges)]
        return self.memory.to_arrays() | {
            "outcomes": np.array([outcomes[name] for name in TOTALS]),
            "values": self.expected.values[: len(self.memory)],
            "ratios": np.array([(ratio.numerator, ratio.denominator) for ratio in (self.realised, self.foreseen)]),
        }

    def restore(self, arrays: Arrays) -> None:
        """Fill an empty graph with what ``to_arrays`` gave."""
        self.memory.add_arrays(arrays)
        self.expected.observe(np.zeros(0, np.int64), np.zeros(0), np.zeros(0))
        outcomes = self.expected.outcomes[: len(self.memory.edges)]
        for name, totals in zip(TOTALS, arrays["outcomes"], strict=True):
            outcomes[name] = totals
        if not (outcomes["count"] >= outcomes["ends"]).all() or (outcomes["ends"] < 0).any():
            raise ValueError("a transition must have ended between none and all of its episodes")
        outcomes["tries"] = self._by_choice(outcomes["count"])
        self.expected.values[: len(self.memory)] = arrays["values"]
        for ratio, sums in zip((self.realised, self.foreseen), arrays["ratios"], strict=True):
            ratio.restore(sums)
        self._unsolved_steps = len(outcomes)

    def _by_choice(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.expected.outcomes["choice"][: len(values)], values, len(values))

    def _compare_actions(self, bonus: np.ndarray) -> ActionValues:
        edges, n_states, objective = self.memory.edges, len(self.memory), self._objective
        outcomes, states = self.expected.outcomes[: len(edges)], edges["source"]
        count, reward, ends, squares, tried = (outcomes[name].astype(float) for name in (*TOTALS, "tries"))
        tries, is_choice = np.maximum(tried, 1), tried > 0

        # An outcome is the reward, plus the value of the next state or of an ending.
        onward = objective.discount * self.expected.values[edges["target"]].astype(float)
        later = (count - ends) * onward + ends * objective.end_value
        later_squares = (count - ends) * onward**2 + ends * objective.end_value**2
        mean = self._by_choice(reward + later) / tries
        total_squares = self._by_choice(squares + 2 * reward * later / np.maximum(count, 1) + later_squares)
        deviations = np.maximum(total_squares - tried * mean**2, 0)
        # An action tried once shows no spread of its own, so each borrows one try's worth from its state.
        repeats = np.bincount(states, tried - is_choice, n_states)
        variance = (deviations + (np.bincount(states, deviations, n_states) / np.maximum(repeats, 1))[states]) / tries

        q, best = mean + bonus, np.zeros(n_states, np.int64)
        is_best = is_choice & (edges["action"] == self.expected.best[states])
        best[states[is_best]] = np.flatnonzero(is_best)
        rival = best[states]
        # A gap of a tenth of a step's discount is a tie.
        tie = (0.1 * (1 - objective.discount) * q[rival]) ** 2
        gap = q[rival] - q
        doubt = np.minimum(variance[rival], WELL_TRIED * gap**2) / tries[rival]
        inferiority = confidence(gap, variance / tries + doubt + tie) * is_choice
        others = np.maximum(np.bincount(states, is_choice, n_states) - 1, 1)
        state_mean = np.bincount(states, tried * q, n_states) / np.maximum(np.bincount(states, tried, n_states), 1)
        return ActionValues(
            q, variance, bonus, state_mean[states], inferiority, np.bincount(states, inferiority, n_states) / others
        )

    def _test_claims(self, actions: ActionValues, edges: np.ndarray, steps: np.ndarray) -> None:
        """Compare the advantages that ``actions`` claimed with the outcomes of steps that it had not seen."""
        choices, objective = self.expected.outcomes["choice"][edges], self._objective
        foreseen = choices < len(actions.q)
        choices, edges, steps = choices[foreseen], self.memory.edges[edges[foreseen]], steps[foreseen]
        onward = np.where(edges["target"] < len(actions.evidence), self.expected.values[edges["target"]], np.nan)
        later = np.where(steps["terminated"], objective.end_value, objective.discount * onward)
        claimed = actions.q[choices] - actions.mean[choices]
        realised = steps["reward"] + later + actions.bonus[choices] - actions.mean[choices]
        realised = np.nan_to_num(realised)  # a step to a state never seen bears nothing out
        # Each step counts by how far its claim stands out from chance, and no one step can outweigh three.
        weights = actions.evidence[edges["source"]] * claimed / (claimed**2 + actions.variance[choices] + 1e-300)
        self.realised.add((weights * realised).clip(-3, 3).sum(), (weights * claimed).sum())


def _repeats(values: np.ndarray) -> np.ndarray:
    _, kinds, counts = np.unique(values, return_inverse=True, return_counts=True)
    return counts[kinds]


def novelty(tries: np.ndarray, exact: float) -> np.ndarray:
    """The share of the prize that an action tried so often may still lead to.

    A few tries exhaust an exact state. A coarse one stands for many places, and is new only beside the most tried.
    """
    return exact / np.sqrt(tries) + (1 - exact) * (1 - np.log(tries) / np.log(tries.max() + 1))
