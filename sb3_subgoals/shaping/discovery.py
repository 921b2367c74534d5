"""A memory that grows during a run, with its current subgoals and changes in heterogeneity."""

import numpy as np

from sb3_subgoals.graph.memory import NeighbourMemory
from sb3_subgoals.graph.scores import Heterogeneity
from sb3_subgoals.graph.subgoals import SubgoalFinder
from sb3_subgoals.saving import Arrays
from sb3_subgoals.shaping.options import Options

GALLERY_SIZE = 24


class Discovery:
    """Collects transitions cheaply, and turns them into subgoals when asked to ``rebuild``.

    ``log`` takes key, action and next key, end to end. ``changes`` holds |dh_1| at the last rebuild, by key.
    ``frames`` holds a picture of each of the best subgoals, taken when it was next seen. ``event_states``,
    if guidance has found any, take the place of the graph's subgoals.
    """

    def __init__(self, options: Options) -> None:
        assert options.score is not None
        self._k = options.k
        self._memory = NeighbourMemory(max_states=options.max_states)
        self._finder = SubgoalFinder(self._memory, score=options.score, n=options.n, combine=options.combine)
        self._h_1 = Heterogeneity(self._memory, n=1) if options.exploration_bonus else None
        self.log: list[int] = []
        self.changes: dict[int, float] = {}
        self.frames: dict[int, np.ndarray] = {}
        self.event_states = np.zeros(0, np.int64)
        self._set_subgoals(np.zeros(0, np.int64))

    @property
    def memory(self) -> NeighbourMemory:
        """The memory, with every transition logged so far."""
        if self.log:
            transitions = np.array(self.log, np.int64).reshape(-1, 3).T
            self.log.clear()
            self._memory.add(*transitions)
        return self._memory

    @property
    def scores(self) -> np.ndarray:
        """The subgoal score as of the last rebuild, aligned with the start of ``memory.keys``."""
        # A load, and a rebuild from events, leave the scores for later.
        if len(self.event_states) or len(self._finder.score.values) < len(self.subgoals):
            self._finder.find()
        return self._finder.score.values

    def rebuild(self) -> None:
        memory = self.memory
        events = self.event_states[memory.index(self.event_states) >= 0][: self._k]
        self._set_subgoals(events if len(events) else self._finder.find(self._k))
        if self._h_1 is not None:
            states, change = self._h_1.update()
            moved = change != 0
            self.changes = dict(zip(memory.keys[states[moved]].tolist(), np.abs(change[moved]).tolist(), strict=True))

    def to_arrays(self) -> dict[str, np.ndarray]:
        return self.memory.to_arrays() | {
            "dropped": np.array(self._memory.dropped),
            "subgoals": self.subgoals,
            "event_states": self.event_states,
            "h_1": np.zeros(0, np.float32) if self._h_1 is None else self._h_1.values,
            "changed_keys": np.array(list(self.changes), np.int64),
            "changes": np.array(list(self.changes.values()), float),
            "frame_keys": np.array(list(self.frames), np.int64),
            "frames": np.array(list(self.frames.values())),
        }

    def restore(self, arrays: Arrays) -> None:
        """Fill an empty discovery with what ``to_arrays`` gave."""
        self._memory.add_arrays(arrays)
        self._memory.dropped += int(arrays["dropped"])
        self.frames = dict(zip(arrays["frame_keys"].tolist(), arrays["frames"], strict=True))
        self._set_subgoals(arrays["subgoals"].astype(np.int64, casting="equiv"))
        self.event_states = arrays.get("event_states", self.event_states).astype(np.int64, casting="equiv").ravel()
        self.changes = dict(zip(arrays["changed_keys"].tolist(), arrays["changes"].tolist(), strict=True))
        if self._h_1 is not None:
            self._h_1.start_from(arrays["h_1"])

    def _set_subgoals(self, keys: np.ndarray) -> None:
        keys.flags.writeable = False
        self.subgoals, self.subgoal_set = keys, frozenset(keys.tolist())
        best = keys[:GALLERY_SIZE].tolist()
        self.frames = {key: self.frames[key] for key in best if key in self.frames}
        self.frames_wanted = set(best) - self.frames.keys()
