"""The recency-weighted choice of the next subgoal (section 3.4)."""

import numpy as np

VALUE_FLOOR = 1e-3


class RecencyWeights:
    """The weights w of one episode, which start uniform.

    >>> recency = RecencyWeights(3)
    >>> recency.note_target(0)
    >>> recency.weights.round(2).tolist()
    [0.2, 0.4, 0.4]

    :param divisor: The paper's d, which divides the latest target's weight.
    :param recovery: Its epsilon, which earlier targets regain at each choice.
    """

    def __init__(self, n_subgoals: int, *, divisor: float = 2.0, recovery: float = 0.01) -> None:
        self.divisor, self.recovery = divisor, recovery
        self.weights = np.full(n_subgoals, 1 / max(n_subgoals, 1))
        self._was_target = np.zeros(n_subgoals, bool)

    def probabilities(self, values: np.ndarray) -> np.ndarray:
        """p(g) in proportion to w_g U(g, s). U is floored, since it can be negative; NaN rules a subgoal out."""
        odds = np.nan_to_num(self.weights * np.maximum(values, VALUE_FLOOR))
        return odds / odds.sum() if odds.any() else odds

    def choose(self, values: np.ndarray, rng: np.random.Generator) -> int:
        """Draw the next target and note it; -1 if all are ruled out."""
        probabilities = self.probabilities(values)
        if not probabilities.any():
            return -1
        target = int(rng.choice(len(probabilities), p=probabilities))
        self.note_target(target)
        return target

    def note_target(self, target: int) -> None:
        # An earlier target recovers no further than the subgoals never chosen.
        recovered = np.minimum(self.weights + self.recovery, self.weights.max())
        self._was_target[target] = False
        self.weights[self._was_target] = recovered[self._was_target]
        self.weights[target] /= self.divisor
        self.weights /= self.weights.sum()
        self._was_target[target] = True
