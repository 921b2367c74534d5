"""The subgoal set G (section 3.2): local maxima of a score that stand out from the rest."""

from collections.abc import Sequence

import numpy as np

from sb3_subgoals._support.checks import check_choice, check_count
from sb3_subgoals._support.jit import kernel
from sb3_subgoals.graph.memory import NeighbourMemory, grown
from sb3_subgoals.graph.neighbours import MAX_DEGREE, UNDIRECTED
from sb3_subgoals.graph.scores import Heterogeneity, Separation, affected_states, newly_linked, supporting_region

SCORES = ("separation", "heterogeneity")

# A peak's prominence is how far it lies from the median score (0) to the highest possible (1). Transitions not yet
# seen make peaks too, so a state needs either a clear peak with room on two sides, or enough visits to have settled.
CLEAR_PROMINENCE, CLEAR_ROOM = 0.7, 6
SETTLED_PROMINENCE, SETTLED_ROOM, SETTLED_VISITS = 0.27, 3, 20
HETEROGENEITY_PROMINENCE = 0.5


def find_subgoals(
    memory: NeighbourMemory,
    k: int | None = None,
    *,
    score: str = "separation",
    n: int | Sequence[int] = 3,
    combine: str | Sequence[float] = "mean",
) -> np.ndarray:
    """The keys of the subgoals, best first.

    :param k: Take the ``k`` highest local maxima, if there are that many. By default, take those that stand out.
    :param score: ``"separation"``, or the paper's ``"heterogeneity"`` with its ``n`` and ``combine``.
    """
    return SubgoalFinder(memory, score=score, n=n, combine=combine).find(k)


class SubgoalFinder:
    """``find_subgoals`` for a memory that keeps growing: each call redoes only the neighbourhoods that changed."""

    def __init__(
        self,
        memory: NeighbourMemory,
        *,
        score: str = "separation",
        n: int | Sequence[int] = 3,
        combine: str | Sequence[float] = "mean",
    ) -> None:
        self.memory = memory
        papers = check_choice("score", score, SCORES) == "heterogeneity"
        self.score = Heterogeneity(memory, n, combine=combine) if papers else Separation(memory)
        # h_n has broad hills. Separation has sharp peaks, so it can tell apart doors two steps from each other.
        self._spacing = 3 if papers else 1
        self._is_peak = np.zeros(0, bool)
        self._edges_seen = 0

    def find(self, k: int | None = None) -> np.ndarray:
        """The keys of the subgoals, best first. ``k`` is as in ``find_subgoals``."""
        k = None if k is None else check_count("k", k, low=0)
        self._update_peaks()
        peaks = np.flatnonzero(self._is_peak)
        if k is None and len(peaks):
            peaks = peaks[self._stands_out(peaks)]
        keys = self.memory.keys[peaks]
        return keys[np.lexsort((keys, -self._heights(peaks)))][:k]

    def _update_scores(self) -> np.ndarray:
        """Returns the states that may have become peaks, or ceased to be."""
        memory = self.memory
        rescored, _ = self.score.update()
        rescored = rescored[memory.states["degree"][rescored] <= MAX_DEGREE]
        changed = np.concatenate([rescored, newly_linked(memory, memory.edges[self._edges_seen :])])
        self._edges_seen = len(memory.edges)
        return affected_states(memory, changed, self._spacing, UNDIRECTED)

    def _update_peaks(self) -> None:
        memory, stale = self.memory, self._update_scores()
        self._is_peak = grown(self._is_peak, len(memory), memory.max_states)
        self._is_peak[stale] = False
        region, n_rows = supporting_region(memory, stale, self._spacing, UNDIRECTED)
        heights = np.where(memory.states["degree"][region.states] > MAX_DEGREE, -1, self._heights(region.states))
        best = highest_within(region.starts, region.neighbours, heights, memory.keys[region.states], self._spacing)
        self._is_peak[region.states[:n_rows]] = (best[:n_rows] == np.arange(n_rows)) & (heights[:n_rows] > 0)

    def _heights(self, states: np.ndarray) -> np.ndarray:
        heights = self.score.values[states].astype(float)
        if isinstance(self.score, Separation):
            heights *= 1 + self.score.surroundings[states] * 1e-10  # breaks ties in a corridor towards its mouths
        return heights

    def _stands_out(self, peaks: np.ndarray) -> np.ndarray:
        values = self.score.values
        if not isinstance(self.score, Separation):
            return prominence(values[peaks], values, values[peaks].max()) >= HETEROGENEITY_PROMINENCE
        rise, room = prominence(values[peaks], values, 1.0), self.score.room[peaks]
        settled = self.memory.states["visits"][peaks] >= SETTLED_VISITS
        clear = (rise >= CLEAR_PROMINENCE) & (room >= CLEAR_ROOM)
        return clear | (settled & (rise >= SETTLED_PROMINENCE) & (room >= SETTLED_ROOM))


def prominence(peaks: np.ndarray, values: np.ndarray, top: float) -> np.ndarray:
    """Where each peak lies between the median of the positive ``values`` (0) and ``top`` (1)."""
    sample = values[:: len(values) // 4096 + 1]
    median = float(np.median(sample[sample > 0])) if sample.any() else 0.0
    return (peaks - median) / max(top - median, 1e-6)


@kernel
def highest_within(
    starts: np.ndarray, neighbours: np.ndarray, heights: np.ndarray, keys: np.ndarray, steps: int
) -> np.ndarray:
    """For each state, the highest within ``steps``; the lower key wins a tie. A negative height blocks the way."""
    best = np.arange(len(heights), dtype=np.int32)
    for _ in range(steps):
        before = best.copy()
        for state in range(len(heights)):
            if heights[state] < 0:
                continue
            winner = before[state]
            for entry in range(starts[state], starts[state + 1]):
                rival = before[neighbours[entry]]
                if heights[rival] > heights[winner] or (
                    heights[rival] == heights[winner] and keys[rival] < keys[winner]
                ):
                    winner = rival
            best[state] = winner
    return best
