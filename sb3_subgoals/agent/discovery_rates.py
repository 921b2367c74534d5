"""How often the first try of an action has found a new state. The frontier estimates the next one's chance from it."""

import numpy as np

from sb3_subgoals._support.jit import kernel

TRIED, FOUND, DELAY = range(3)  # the last axis of the counts
ANY = -1  # the index of the sums over actions

MAX_PHASES = 64  # the counts are of a fixed size; later discoveries stay in their phase
RARE_DISCOVERY = 0.1  # an action that finds states less often than this is no ordinary move
MAX_DELAY = 100  # so that one long walk does not condemn the action before it


class DiscoveryRates:
    """Counts of first tries, and of those that found a new state.

    ``by_entry[entry, action]`` holds them by the action that first led to the state.

    ``by_phase[phase, action]`` adds the delay: the steps from each first try to the next. A *phase* is the part of the
    graph beyond a rare discovery, such as picking up a key: actions that did nothing before it may matter there.
    """

    def __init__(self, n_actions: int) -> None:
        self.by_entry = np.zeros((n_actions + 1, n_actions + 1, 2), np.int64)
        self.by_phase = np.zeros((MAX_PHASES, n_actions, 3), np.int64)
        self.n_phases = 1
        self.delay = 0  # steps since the last first try
        self._last = (0, 0)  # its phase and action

    def penalise_setback(self) -> None:
        """The last first try led back to an earlier phase, as dropping the key would."""
        self.by_phase[*self._last, DELAY] += MAX_DELAY

    def count(self, phase: int, entry: int, action: int, found: bool) -> int:
        """Note a first try. Returns the phase of the state that it ``found``."""
        if self.delay:
            self.by_phase[*self._last, DELAY] += min(self.delay, MAX_DELAY)
        self._last, self.delay = (phase, action), 0
        if _count(self.by_entry, self.by_phase, phase, entry, action, found) and self.n_phases < MAX_PHASES:
            self.n_phases += 1
            return self.n_phases - 1
        return phase


@kernel
def _count(by_entry: np.ndarray, by_phase: np.ndarray, phase: int, entry: int, action: int, found: bool) -> bool:
    """Says whether this was a rare discovery."""
    for column in range(1 + found):  # TRIED, and perhaps FOUND
        by_phase[phase, action, column] += 1
        by_entry[entry, action, column] += 1
        by_entry[ANY, action, column] += 1
        by_entry[entry, ANY, column] += 1
    return found and by_entry[ANY, action, FOUND] < RARE_DISCOVERY * by_entry[ANY, action, TRIED]
