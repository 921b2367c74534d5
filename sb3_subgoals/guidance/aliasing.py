"""Telling apart places that look alike, so that an episode's graph has no short cuts that the env lacks.

A partial view is *aliased* if several places give it. That shows when one action from it leads to two different views
within an episode. From then on, in every episode, it is known by the step that led into it.
"""

import numpy as np

from sb3_subgoals.graph.memory import NeighbourMemory, grown

_MIX = np.int64(0x2545F4914F6CDD1D), np.int64(0x1B873593CC9E2D51)


class Aliasing:
    """``flags`` says which of a memory's states are aliased."""

    def __init__(self, memory: NeighbourMemory) -> None:
        self._memory, self.flags = memory, np.zeros(0, bool)

    def places(self, steps: np.ndarray, starts: np.ndarray, episode: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Take in episodes, end to end, and return ``split_places`` of them."""
        memory, known = self._memory, steps["edge"] >= 0
        self.flags = grown(self.flags, len(memory), memory.max_states)
        self.flags[memory.edges["source"][steps["edge"][known][conflicting_steps(steps[known], episode[known])]]] = True
        aliased = known.copy()
        aliased[known] = self.flags[memory.edges["target"][steps["edge"][known]]]
        return split_places(steps, starts, aliased)


def conflicting_steps(steps: np.ndarray, episode: np.ndarray) -> np.ndarray:
    """Of ``STEP`` records, some that show their source to be aliased: at least one for each such source."""
    choices = _combine(steps["source"], steps["action"], episode)
    order = np.argsort(choices)
    return order[1:][(np.diff(choices[order]) == 0) & (np.diff(steps["target"][order]) != 0)]


def split_places(steps: np.ndarray, starts: np.ndarray, aliased: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each step's source and target as places. A step that keeps its view keeps its place.

    :param starts: Where each episode begins in ``steps``.
    :param aliased: Whether each step's target is.
    """
    moved = steps["source"] != steps["target"]
    places = np.where(aliased & moved, _combine(steps["source"], steps["action"], steps["target"]), steps["target"])
    moved[starts] = True
    targets = places[np.maximum.accumulate(np.where(moved, np.arange(len(steps)), 0))]
    sources = np.roll(targets, 1)
    sources[starts] = steps["source"][starts]
    return sources, targets


def _combine(first: np.ndarray, second: np.ndarray, third: np.ndarray) -> np.ndarray:
    return (first * _MIX[0] + second) * _MIX[1] + third
