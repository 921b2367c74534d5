"""Which steps of a walk are worth imitating.

Every lesson comes from one walk's own graph, so it never mixes two layouts. It aims at the walk's reward, or else at
its deepest state, and gives every state that can get there the first step of a shortest route: the inverse model
T(s, s') of section 3.4.2, with the reward backed up along the whole trajectory as in section 3.4.1.
"""

from typing import NamedTuple

import numpy as np

from sb3_subgoals.graph.memory import NeighbourMemory, grown
from sb3_subgoals.graph.routes import best_steps, expected_tries, shorten_depths, shortest_route

# The weight of a step that leads no deeper.
NO_DEEPER = 0.3

# An action that has ended badly in more than this share of its tries in a state is never taught there.
MAX_RISK = 0.1
MAX_HAZARDS = 100_000

# Routes are trusted while a step, taken again within a walk, leads somewhere else less often than this.
MAX_DISAGREEMENT = 0.3

_UNKNOWN_DEPTH = 2**30


class Walk(NamedTuple):
    """The steps of one env since a reset or a reward."""

    slots: np.ndarray  # where its steps are stored
    keys: np.ndarray  # one more than there are steps
    actions: list[int]
    setbacks: np.ndarray  # for each step, whether it ended the episode in failure or cost more than usual
    rewarded: bool  # by its last step
    from_start: bool  # False if it carries on a walk that was too long to keep
    ongoing: bool = False  # its steps will come again, in a longer walk


class Lesson(NamedTuple):
    steps: np.ndarray
    weights: np.ndarray


class Teacher:
    """Draws lessons from walks.

    A state's depth is the fewest steps from any start in which it has been reached, by joining up the walks so far.
    A state that is deep in one walk by aimless wandering is shallow in another, so depth marks what is hard to get to.
    """

    def __init__(self) -> None:
        self._memory: NeighbourMemory | None = None
        self._depths = np.zeros(0, np.int32)  # depth + 1, aligned with memory.keys; 0 is unknown
        self._hazards: dict[tuple[int, int], list[int]] = {}  # setbacks and tries, from the first setback on
        self._repeats = np.zeros(2)  # fading counts of repeated steps, and of those that led somewhere else

    @property
    def routes_repeat(self) -> bool:
        """Whether taking a route's actions again would follow the route."""
        return bool(self._repeats[1] <= MAX_DISAGREEMENT * self._repeats[0] + 10)

    def lesson(self, walk: Walk, memory: NeighbourMemory, off_route: float) -> Lesson:
        """The lesson of a walk whose transitions ``memory`` has seen. It may be empty.

        :param off_route: The weight of a step that is not on the route from the walk's first state.
        """
        keys, states = np.unique(walk.keys, return_inverse=True)
        depths = self._update_depths(memory, keys, states, walk.from_start)
        allowed = self._safe_steps(walk)
        actions = np.array(walk.actions)
        if not walk.ongoing:
            self._count_repeats(states, actions)
        last = len(allowed) - 1
        if walk.rewarded:
            # A reward belongs to a step: the state that it reached may look like any other.
            target = states[last]
        else:
            reached = states[1:][allowed]
            target = reached[depths[reached].argmax()] if len(reached) else states[0]

        # Where two places share a key, a step that seldom leads where it did here would pass for a short cut.
        tries = expected_tries(memory, memory.edge_index(walk.keys[:-1], actions, walk.keys[1:]))
        best = best_steps(states, np.where(allowed, tries, np.inf), target)
        steps = np.sort(best[best >= 0])
        if walk.rewarded and allowed[last]:
            steps = np.append(steps, last)
        on_route = np.zeros(len(allowed), bool)
        on_route[shortest_route(states, best)] = True
        on_route[last] |= walk.rewarded
        deeper = depths[states[steps + 1]] > depths[states[steps]]
        # A route to a reward needs less second-guessing than one to a state that only looks promising.
        no_deeper = NO_DEEPER**0.5 if walk.rewarded else NO_DEEPER
        return Lesson(steps, np.where(on_route[steps], 1, off_route) * np.where(deeper, 1, no_deeper))

    def to_arrays(self) -> dict[str, np.ndarray]:
        hazards = [(*pair, *counts) for pair, counts in self._hazards.items()]
        return {"depths": self._depths, "repeats": self._repeats, "hazards": np.array(hazards, np.int64).reshape(-1, 4)}

    def restore(self, arrays: dict[str, np.ndarray], memory: NeighbourMemory) -> None:
        self._memory, self._depths = memory, arrays["depths"].astype(np.int32).ravel()
        self._repeats = arrays["repeats"].astype(float).reshape(2)
        self._hazards = {(key, action): [bad, tries] for key, action, bad, tries in arrays["hazards"].tolist()}

    def _update_depths(
        self, memory: NeighbourMemory, keys: np.ndarray, states: np.ndarray, from_start: bool
    ) -> np.ndarray:
        """Take in one walk, and return the depth of each of its ``keys``."""
        if memory is not self._memory:  # the encoder has changed its keys
            self._memory, self._depths, self._hazards = memory, np.zeros(0, np.int32), {}
        self._depths = grown(self._depths, len(memory) + 1, memory.max_states + 1)
        indices = memory.index(keys)
        known = indices >= 0
        depths = np.where(known & (self._depths[indices] > 0), self._depths[indices], _UNKNOWN_DEPTH)
        if from_start or depths[states[0]] == _UNKNOWN_DEPTH:
            depths[states[0]] = 1
        shorten_depths(states, depths)
        self._depths[indices[known]] = depths[known]
        return depths

    def _count_repeats(self, states: np.ndarray, actions: np.ndarray) -> None:
        order = np.lexsort((actions, states[:-1]))
        again = (np.diff(states[order]) == 0) & (np.diff(actions[order]) == 0)
        elsewhere = again & (np.diff(states[order + 1]) != 0)
        self._repeats = self._repeats * 0.9998 ** again.sum() + (again.sum(), elsewhere.sum())

    def _safe_steps(self, walk: Walk) -> np.ndarray:
        """Which steps may be taught. Getting away with a gamble is no lesson."""
        allowed = ~walk.setbacks
        if self._hazards or not allowed.all():
            pairs = zip(walk.keys[:-1].tolist(), walk.actions, strict=True)
            for step, (pair, setback) in enumerate(zip(pairs, walk.setbacks.tolist(), strict=True)):
                if setback and not walk.ongoing and len(self._hazards) < MAX_HAZARDS:
                    self._hazards.setdefault(pair, [0, 0])
                if counts := self._hazards.get(pair):
                    if not walk.ongoing:
                        counts[0] += setback
                        counts[1] += 1
                    allowed[step] &= counts[0] <= MAX_RISK * counts[1]
        return allowed
