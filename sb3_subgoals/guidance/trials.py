"""Trying each action that works on objects in each new situation, such as facing a locked door with a key in hand.

Routes hold only steps that did something. So a policy learns to turn from a door that has never opened, and chance
alone would seldom have it try again once it has the key.
"""

from collections import Counter

import numpy as np

from sb3_subgoals.encoders.hashing import stable_key

# An action has been tried in a situation after this many steps, since one may have slipped.
ENOUGH_TRIES = 2
# With more pairs of situation and action than this, situations do not recur, and no trials are asked for.
MAX_PAIRS = 32_768
# At one time, trials are asked for in the commonest situations only, so that they do not crowd out the routes.
MAX_TRIALS = 64


class Trials:
    """Counts tries by situation and action. A *situation* is the values of the few columns that events change."""

    def __init__(self) -> None:
        self._tries: Counter[tuple[int, int]] = Counter()

    def wanted(self, situations: np.ndarray, taken: np.ndarray, actions: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """Take in steps, and return some of them, each with one of ``actions`` that its situation has yet to see.

        :param situations: Integers, with a row for each step.
        :param taken: Each step's own action.
        """
        pairs: list[tuple[int, int]] = []
        if len(self._tries) < MAX_PAIRS:
            rows = np.ascontiguousarray(situations).view(f"V{situations[0].nbytes}").ravel()
            distinct, steps, numbers = np.unique(rows, return_index=True, return_inverse=True)
            visits = np.bincount(numbers)[numbers]
            keys = [stable_key(row.tobytes()) for row in distinct]
            for action in actions:
                counts = np.bincount(numbers[taken == action], minlength=len(keys))
                for key, step, count in zip(keys, steps.tolist(), counts.tolist(), strict=True):
                    self._tries[key, action] += count
                    if self._tries[key, action] < ENOUGH_TRIES:
                        pairs.append((step, action))
            pairs = sorted(pairs, key=lambda pair: -visits[pair[0]])[:MAX_TRIALS]
        steps, untried = np.array(pairs, np.int64).reshape(-1, 2).T
        return steps, untried
