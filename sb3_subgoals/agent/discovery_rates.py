"""What first tries of each action have brought, and so what the next one promises."""

import numpy as np

from sb3_subgoals._support.jit import kernel

MAX_PHASES = 64
RARE = 0.1
LONGEST_DELAY = 100


class DiscoveryRates:
    """Counts of first tries, and of those that found a new state.

    ``by_entry[entry, action]`` holds them by the action that first led to the state; index -1 holds the sums.

    ``by_phase[phase, action]`` adds the steps from each first try to the next. A phase is the part of the graph beyond
    a rare success, such as picking up a key: actions that did nothing before it may matter there.
    """

    def __init__(self, n_actions: int) -> None:
        self.by_entry = np.zeros((n_actions + 1, n_actions + 1, 2), np.int64)
        self.by_phase = np.zeros((MAX_PHASES, n_actions, 3), np.int64)
        self.n_phases = 1
        self.delay = 0
        self._last = (0, 0)

    def set_back(self) -> None:
        """The last first try led back to an earlier phase, as dropping the key would."""
        self.by_phase[*self._last, 2] += LONGEST_DELAY

    def count(self, phase: int, entry: int, action: int, found: bool) -> int:
        """Note a first try. Returns the phase of the state that it ``found``."""
        if self.delay:
            self.by_phase[*self._last, 2] += min(self.delay, LONGEST_DELAY)
        self._last, self.delay = (phase, action), 0
        if _count(self.by_entry, self.by_phase, phase, entry, action, found) and self.n_phases < MAX_PHASES:
            self.n_phases += 1
            return self.n_phases - 1
        return phase


@kernel
def _count(by_entry: np.ndarray, by_phase: np.ndarray, phase: int, entry: int, action: int, found: bool) -> bool:
    """Says whether this was a rare success."""
    for column in range(1 + found):
        by_phase[phase, action, column] += 1
        by_entry[entry, action, column] += 1
        by_entry[-1, action, column] += 1
        by_entry[entry, -1, column] += 1
    return found and by_entry[-1, action, 1] < RARE * by_entry[-1, action, 0]
