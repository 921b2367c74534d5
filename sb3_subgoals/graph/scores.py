"""Local scores that follow a growing memory, at a cost that depends on what changed."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from sb3_subgoals.graph.heterogeneity import check_combination, combined_heterogeneity
from sb3_subgoals.graph.memory import NeighbourMemory, grown
from sb3_subgoals.graph.neighbours import (
    BACKWARD,
    FORWARD,
    MAX_DEGREE,
    UNDIRECTED,
    Region,
    region_around,
    whole_graph,
)
from sb3_subgoals.graph.separation import RADIUS, separation


class LocalScore(ABC):
    """A number per state that depends on its neighbourhood only. ``update`` gives what a fresh start would."""

    def __init__(self, memory: NeighbourMemory) -> None:
        self.memory = memory
        self._values = np.zeros(0, np.float32)
        self._edges_seen = self._states_seen = 0

    @property
    def values(self) -> np.ndarray:
        """The scores as of the last update, aligned with the start of ``memory.keys``."""
        return self._values[: self._states_seen]

    def update(self) -> tuple[np.ndarray, np.ndarray]:
        """Score the states that new edges can affect. Returns their indices, and how much each score changed."""
        self._values = grown(self._values, len(self.memory), self.memory.max_states)
        states, values = self._rescore(self.memory.edges[self._edges_seen :])
        change = values.astype(np.float32) - self._values[states]
        self._values[states] = values
        self._edges_seen, self._states_seen = len(self.memory.edges), len(self.memory)
        return states, change

    def start_from(self, values: np.ndarray) -> None:
        """Measure the first update's changes from saved ``values``."""
        self._values, self._states_seen = values.astype(np.float32), len(values)

    @abstractmethod
    def _rescore(self, new_edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...


class Heterogeneity(LocalScore):
    """The paper's h_n, or a combination of several. The arguments are those of ``heterogeneity``."""

    def __init__(
        self, memory: NeighbourMemory, n: int | Sequence[int] = 3, *, combine: str | Sequence[float] = "mean"
    ) -> None:
        super().__init__(memory)
        self._steps, self._weights = check_combination(n, combine)

    def _rescore(self, new_edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # h_n looks n steps ahead to the neighbours, and n more to theirs.
        reach = 2 * max(self._steps)
        sources = new_edges["source"][new_edges["opens_arc"]]
        if not len(sources):
            return sources, np.zeros(0)
        stale = affected_states(self.memory, sources, reach - 1, BACKWARD)
        region, n_rows = supporting_region(self.memory, stale, reach, FORWARD)
        return region.states[:n_rows], combined_heterogeneity(region, n_rows, self._steps, self._weights)


class Separation(LocalScore):
    """The default score. ``surroundings`` and ``room`` hold the other two results of ``separation``."""

    def __init__(self, memory: NeighbourMemory) -> None:
        super().__init__(memory)
        self.surroundings, self.room = np.zeros(0, np.uint8), np.zeros(0, np.uint8)

    def _rescore(self, new_edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self.surroundings = grown(self.surroundings, len(self.memory), self.memory.max_states)
        self.room = grown(self.room, len(self.memory), self.memory.max_states)
        stale = affected_states(self.memory, newly_linked(self.memory, new_edges), RADIUS, UNDIRECTED)
        region, n_rows = supporting_region(self.memory, stale, RADIUS + 1, UNDIRECTED)
        states = region.states[:n_rows]
        values, self.surroundings[states], self.room[states] = separation(region.starts, region.neighbours, n_rows)
        left_out = stale[self.memory.states["degree"][stale] > MAX_DEGREE] if n_rows < len(stale) else stale[:0]
        return np.concatenate([states, left_out]), np.concatenate([values, np.zeros(len(left_out), np.float32)])


def newly_linked(memory: NeighbourMemory, new_edges: np.ndarray) -> np.ndarray:
    """The states that gained a neighbour, except those that were hubs already: nothing sees past them."""
    links = new_edges["opens_link"]
    ends = np.concatenate([new_edges["source"][links], new_edges["target"][links]])
    if _is_most_of(memory, len(ends) / 4):
        return np.arange(len(memory), dtype=np.int32)
    ends, gained = np.unique(ends, return_counts=True)
    return ends[memory.states["degree"][ends] - gained <= MAX_DEGREE]


def affected_states(memory: NeighbourMemory, changed: np.ndarray, steps: int, direction: int) -> np.ndarray:
    """The states within ``steps`` of those that changed; or all states, when finding out would cost more."""
    if _is_most_of(memory, len(changed)):
        return np.arange(len(memory), dtype=np.int32)
    return region_around(memory, np.unique(changed), steps, direction).states


def supporting_region(memory: NeighbourMemory, states: np.ndarray, steps: int, direction: int) -> tuple[Region, int]:
    """A region that holds everything within ``steps`` of ``states``, and how many of its first rows cover them."""
    if _is_most_of(memory, len(states)):
        return whole_graph(memory, direction), len(memory)
    if direction == UNDIRECTED:
        states = states[memory.states["degree"][states] <= MAX_DEGREE]
    return region_around(memory, states, steps, direction), len(states)


def _is_most_of(memory: NeighbourMemory, n_states: float) -> bool:
    return 2 * n_states > len(memory)
