"""Exact action sequences from reset, for deterministic envs whose keys hide part of the state."""

from typing import Any

import numpy as np

from sb3_subgoals.agent.model import check_indices
from sb3_subgoals.graph.memory import grown
from sb3_subgoals.planning.cell_selection import selection_weight
from sb3_subgoals.saving import Arrays

MAX_STORED_STEPS = 4_000_000
LIFE_COST = 300  # in steps
DOOMED_STEPS = 15  # a state this close before a lost life is probably past saving

# One step of a trail. Row 0 stands for the reset; in other rows, all but the action are what came of it.
STEP = np.dtype([("action", "i4"), ("state", "i4"), ("reward", "f8"), ("sight", "i8"), ("losses", "i4")])
# The best way known to a state: the first ``length`` steps of a trail. A ``trail`` of 0 means none.
CELL = np.dtype(
    [
        ("trail", "i8"),
        ("length", "i8"),
        ("score", "f8"),
        ("losses", "i8"),
        ("doomed", "?"),
        ("chosen", "i8"),
        ("seen", "i8"),
    ]
)


class Archive:
    """Keeps the best trail to each state, and the best of all. ``usable`` ends when a replay goes astray."""

    def __init__(self) -> None:
        self.cells = np.zeros(0, CELL)
        self.trails: dict[int, np.ndarray] = {}
        self.best = np.zeros(0, STEP)
        self.best_rank = (-np.inf, False, 0)
        self.usable = True
        self.replays = 0  # that went as recorded
        self._stored = 0

    def give_up(self) -> None:
        """The env is random, so no trail is worth keeping."""
        self.usable, self.cells, self.trails, self.best = False, self.cells[:0], {}, self.best[:0]

    def is_news(self, state: int, score: float) -> bool:
        """Whether no trail reaches ``state`` with that score."""
        return state >= len(self.cells) or not self.cells["trail"][state] or score > self.cells["score"][state]

    def return_cost(self, state: int) -> float:
        """The steps that a replay to ``state`` would take."""
        return self.cells["length"][state] if 0 <= state < len(self.cells) and self.cells["trail"][state] else np.inf

    def keep_if_best(self, trail: np.ndarray, ended: bool) -> None:
        """The best walk has the highest score; then it is one that ``ended``, and then the shortest."""
        scores = np.cumsum(trail["reward"])
        # An episode cut short still had its remaining costs to pay, so it counts only if it met none.
        if ended or (scores[-1] > 0 and trail["reward"].min() >= 0):
            length = len(trail) if ended else int(np.argmax(scores)) + 1
            if (rank := (float(scores[-1]), ended, -length)) > self.best_rank:
                self.best, self.best_rank = trail[:length], rank

    def add(self, trail: np.ndarray, replayed: int, ended: bool) -> None:
        """File a walk from reset, whose first ``replayed`` steps followed a trail."""
        scores = np.cumsum(trail["reward"])
        doomed = _doomed(trail["losses"])
        times = np.arange(replayed + (replayed > 0), len(trail) - ended)
        times = times[trail["state"][times] >= 0]
        if not len(times):
            return
        states = trail["state"][times]
        cells = self.cells = grown(self.cells, states.max() + 1, 2**31)
        cells["seen"][np.unique(states)] += 1
        costs = trail_cost(times, trail["losses"][times], doomed[times])
        order = np.lexsort((costs, -scores[times], states))
        states, firsts = np.unique(states[order], return_index=True)
        times, costs, old = times[order[firsts]], costs[order[firsts]], cells[states]
        higher = (old["trail"] == 0) | (scores[times] > old["score"])
        better = higher | (
            (scores[times] == old["score"]) & (costs < trail_cost(old["length"], old["losses"], old["doomed"]))
        )
        if not better.any():
            return
        fresh = states[higher | (better & old["doomed"] & ~doomed[times])]
        cells["chosen"][fresh], cells["seen"][fresh] = 0, 1
        states, times, number = states[better], times[better], next(reversed(self.trails), 0) + 1
        cells["trail"][states], cells["length"][states], cells["score"][states] = number, times, scores[times]
        cells["losses"][states], cells["doomed"][states] = trail["losses"][times], doomed[times]
        self.trails[number] = trail[: times.max() + 1].copy()
        self._stored += len(self.trails[number])
        if self._stored > MAX_STORED_STEPS:
            self._prune(MAX_STORED_STEPS // 2)

    def choose(self, rng: np.random.Generator) -> np.ndarray:
        """The trail to a state worth exploring from: seldom seen or chosen, high in score, and cheap to reach."""
        states = np.flatnonzero(self.cells["trail"])
        if not len(states):
            return self.best[:0]
        cells = self.cells[states]
        levels, level = np.unique(-cells["score"], return_inverse=True)
        weights = np.where(cells["doomed"], 0.03, 1) * 0.6 ** np.minimum(cells["losses"], 10)
        weights *= selection_weight(cells["seen"], cells["chosen"]) / (cells["length"] + 100) ** 0.5
        # Each lower score is a tenth as likely. Step costs make many scores, so the factor is then spread over all.
        weights *= 0.1 ** (level * min(1, 4 / len(levels))) / np.bincount(level, weights)[level] ** 0.5
        state = rng.choice(states, p=weights / weights.sum())
        self.cells["chosen"][state] += 1
        return self.trail_to(state)

    def trail_to(self, state: int) -> np.ndarray:
        return self.trails[self.cells["trail"][state]][: self.cells["length"][state] + 1]

    def savings(self, trail: np.ndarray) -> np.ndarray:
        """For each step of ``trail``, how much cheaper its state can be reached now, with no lower score."""
        states = trail["state"]
        cells = self.cells[np.clip(states, 0, len(self.cells) - 1)]
        known = (states >= 0) & (states < len(self.cells)) & (cells["trail"] > 0) & ~cells["doomed"]
        saved = trail_cost(np.arange(len(trail)), trail["losses"]) - trail_cost(cells["length"], cells["losses"])
        return np.where(known & (cells["score"] >= np.cumsum(trail["reward"])), np.maximum(saved, 0), 0)

    def to_arrays(self) -> dict[str, np.ndarray]:
        self._prune(MAX_STORED_STEPS)
        return {
            "cells": self.cells,
            "steps": np.concatenate([self.best, *self.trails.values()]),
            "lengths": np.array([len(self.best), *map(len, self.trails.values())]),
            "numbers": np.array(list(self.trails), np.int64),
            "tallies": np.array([*self.best_rank, self.usable, self.replays], float),
        }

    def restore(self, arrays: Arrays, n_states: int, n_actions: int) -> None:
        """Fill an empty archive with what ``to_arrays`` gave."""
        steps, self.cells = arrays["steps"].astype(STEP, casting="equiv"), arrays["cells"].astype(CELL, casting="equiv")
        check_indices("trails' actions", steps["action"], n_actions)
        check_indices("trails' states", steps["state"], n_states, low=-1)
        self.best, *trails = np.split(steps, np.cumsum(arrays["lengths"])[:-1])
        self.trails = dict(zip(arrays["numbers"].tolist(), trails, strict=True))
        if not set(self.cells["trail"].tolist()) <= {0, *self.trails}:
            raise ValueError("a trail is missing")
        score, whole, brevity, usable, replays = arrays["tallies"].tolist()
        self.best_rank, self.usable, self.replays = (score, bool(whole), int(brevity)), bool(usable), int(replays)
        self._stored = len(steps)

    def _prune(self, limit: int) -> None:
        """Drop the trails that no state needs, and then the oldest, down to ``limit`` steps."""
        needed, self._stored = set(self.cells["trail"].tolist()), 0
        for number in reversed(list(self.trails)):
            if number in needed and self._stored + len(self.trails[number]) <= limit:
                self._stored += len(self.trails[number])
            else:
                del self.trails[number]
        self.cells["trail"][~np.isin(self.cells["trail"], list(self.trails))] = 0


def _doomed(losses: np.ndarray) -> np.ndarray:
    """Which steps come shortly before a lost life, or at it."""
    times = np.arange(len(losses))
    later = losses[np.minimum(times + DOOMED_STEPS, len(losses) - 1)]
    return later > losses[np.maximum(times - 1, 0)]


def trail_cost(length: Any, losses: Any, doomed: Any = False) -> Any:
    """Of two trails with one score, the cheaper is kept. A life is worth many steps."""
    return length + LIFE_COST * (losses + 0.9 * doomed)
