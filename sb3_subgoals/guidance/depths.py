"""How hard each state is to get to."""

import numpy as np

from sb3_subgoals._support.jit import kernel
from sb3_subgoals.graph.memory import NeighbourMemory, grown

_UNKNOWN = 2**30


class Depths:
    """A state's depth is one more than the fewest steps in which it has been reached, by joining up the episodes.

    A state that one episode reaches late by aimless wandering, another reaches early. So it is not deep.
    """

    def __init__(self, memory: NeighbourMemory) -> None:
        self._memory = memory
        self.values = np.zeros(0, np.int32)  # aligned with memory.keys; 0 is unknown

    def update(self, steps: np.ndarray, starts: np.ndarray, from_reset: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Take in episodes, as ``EpisodeGraphs`` does, and return the depths of each step's source and target.

        :param from_reset: For each episode; False if it carries on one that was too long to keep.
        """
        self.values = grown(self.values, len(self._memory) + 1, self._memory.max_states + 1)
        keys, states = np.unique(np.concatenate([steps["source"], steps["target"]]), return_inverse=True)
        sources, targets = states.reshape(2, -1)
        indices = self._memory.index(keys)
        known = indices >= 0
        depths = np.where(known & (self.values[indices] > 0), self.values[indices], _UNKNOWN)
        first = sources[starts]
        depths[first[from_reset | (depths[first] == _UNKNOWN)]] = 1
        _shorten(sources, targets, depths)
        self.values[indices[known]] = depths[known]
        return depths[sources], depths[targets]


@kernel
def _shorten(sources: np.ndarray, targets: np.ndarray, depths: np.ndarray) -> None:
    """Lower ``depths`` until no step leads to a state more than one deeper than the last."""
    changed = True
    while changed:
        changed = False
        for step in range(len(sources)):
            if depths[sources[step]] + 1 < depths[targets[step]]:
                depths[targets[step]] = depths[sources[step]] + 1
                changed = True
