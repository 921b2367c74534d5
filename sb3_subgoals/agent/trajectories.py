"""Go-Explore's archive: the best action sequence from reset to each state.

It serves deterministic envs whose keys hide part of the state, where a replay is exact and a plan on the graph is not.
"""

from typing import Any

import numpy as np

from sb3_subgoals._support.checks import check_indices
from sb3_subgoals.agent.episode import TRANSITION
from sb3_subgoals.graph.memory import grown
from sb3_subgoals.planning.cell_selection import selection_weight
from sb3_subgoals.saving import Arrays

MAX_STORED_STEPS = 4_000_000  # about 110 MB
LIFE_COST = 300  # in steps: a safe detour beats a short cut that costs a life
DYING_STEPS = 15  # a state this close before a lost life is probably past saving
DYING_COST = 0.9  # in lives: nearly as bad as the loss itself

# Factors on the chance that a state is chosen to explore from.
DYING_WEIGHT = 0.03  # not 0, since another action may yet save it
LOST_LIFE_WEIGHT, MAX_LIVES_COUNTED = 0.6, 10  # for each life: fewer are left to explore with
LOWER_SCORE_WEIGHT = 0.1  # for each score above its own: progress is made from the best states
MAX_SCORE_LEVELS = 4  # step costs make many scores, which then share this many of those factors
EXPLORING_STEPS = 100  # spent after any return, so that a very short return is not much cheaper

# The best way known to a state: the first ``length`` steps of a trajectory. Trajectory 0 means none.
CELL = np.dtype(
    [
        ("trajectory", "i8"),
        ("length", "i8"),
        ("score", "f8"),
        ("lives_lost", "i8"),
        ("dying", "?"),
        ("chosen", "i8"),  # times explored from
        ("seen", "i8"),  # episodes that came here
    ]
)
_NAMES_IN_FILES = {"trajectory": "trail", "obs_key": "sight", "lives_lost": "losses", "dying": "doomed"}


def trajectory_cost(length: Any, lives_lost: Any, dying: Any = False) -> Any:
    """Of two trajectories with one score, the cheaper is kept.

    >>> trajectory_cost(50, lives_lost=1)
    350.0
    """
    return length + LIFE_COST * (lives_lost + DYING_COST * dying)


class TrajectoryArchive:
    """Keeps the best trajectory to each state, and the ``best`` of all. ``usable`` ends when a replay goes astray."""

    def __init__(self) -> None:
        self.cells = np.zeros(0, CELL)
        self.trajectories: dict[int, np.ndarray] = {}
        self.best = np.zeros(0, TRANSITION)
        self.best_rank = (-np.inf, False, 0)
        self.usable = True
        self.replays = 0  # that went as recorded
        self._stored = 0

    def give_up(self) -> None:
        """The env is random, so no trajectory is worth keeping."""
        self.usable, self.cells, self.trajectories, self.best = False, self.cells[:0], {}, self.best[:0]

    def is_improvement(self, state: int, score: float) -> bool:
        """Whether no trajectory reaches ``state`` with that score."""
        return not self._reaches(state) or score > self.cells["score"][state]

    def return_cost(self, state: int) -> float:
        """The steps that a replay to ``state`` would take."""
        return self.cells["length"][state] if self._reaches(state) else np.inf

    def trajectory_to(self, state: int) -> np.ndarray:
        return self.trajectories[self.cells["trajectory"][state]][: self.cells["length"][state] + 1]

    def keep_if_best(self, trajectory: np.ndarray, ended: bool) -> None:
        """The best has the highest score; then it is one that ``ended``, and then the shortest."""
        scores = np.cumsum(trajectory["reward"])
        # An episode cut short still had its remaining costs to pay, so it counts only if it met none.
        if ended or (scores[-1] > 0 and trajectory["reward"].min() >= 0):
            length = len(trajectory) if ended else int(np.argmax(scores)) + 1
            if (rank := (float(scores[-1]), ended, -length)) > self.best_rank:
                self.best, self.best_rank = trajectory[:length], rank

    def add(self, trajectory: np.ndarray, replayed: int, ended: bool) -> None:
        """File an episode, whose first ``replayed`` steps are in the archive already."""
        times = np.arange(replayed + (replayed > 0), len(trajectory) - ended)
        times = times[trajectory["state"][times] >= 0]
        if not len(times):
            return
        states, offers = _best_visits(trajectory, times)
        cells = self.cells = grown(self.cells, states.max() + 1, 2**31)
        cells["seen"][states] += 1
        held = cells[states]
        higher = (held["trajectory"] == 0) | (offers["score"] > held["score"])
        better = higher | ((offers["score"] == held["score"]) & (_cost(offers) < _cost(held)))
        if not better.any():
            return
        # A higher score, or a way in that is not fatal, makes a state worth exploring afresh.
        renewed = higher | (held["dying"] & ~offers["dying"])
        offers["chosen"], offers["seen"] = np.where(renewed, 0, held["chosen"]), np.where(renewed, 1, held["seen"])
        offers["trajectory"] = number = next(reversed(self.trajectories), 0) + 1
        cells[states[better]] = offers[better]
        self.trajectories[number] = trajectory[: offers["length"][better].max() + 1].copy()
        self._stored += len(self.trajectories[number])
        if self._stored > MAX_STORED_STEPS:
            self._prune(MAX_STORED_STEPS // 2)

    def choose(self, rng: np.random.Generator) -> np.ndarray:
        """The trajectory to a state worth exploring from."""
        states = np.flatnonzero(self.cells["trajectory"])
        if not len(states):
            return self.best[:0]
        state = int(rng.choice(states, p=_selection_chances(self.cells[states])))
        self.cells["chosen"][state] += 1
        return self.trajectory_to(state)

    def savings(self, trajectory: np.ndarray) -> np.ndarray:
        """For each step of ``trajectory``, how much cheaper its state can be reached now, with no lower score."""
        states = trajectory["state"]
        cells = self.cells[np.clip(states, 0, len(self.cells) - 1)]
        known = (states >= 0) & (states < len(self.cells)) & (cells["trajectory"] > 0) & ~cells["dying"]
        saved = trajectory_cost(np.arange(len(trajectory)), trajectory["lives_lost"]) - _cost(cells)
        return np.where(known & (cells["score"] >= np.cumsum(trajectory["reward"])), np.maximum(saved, 0), 0)

    def to_arrays(self) -> dict[str, np.ndarray]:
        self._prune(MAX_STORED_STEPS)
        return {
            "cells": self.cells.view(_in_files(CELL)),
            "steps": np.concatenate([self.best, *self.trajectories.values()]).view(_in_files(TRANSITION)),
            "lengths": np.array([len(self.best), *map(len, self.trajectories.values())]),
            "numbers": np.array(list(self.trajectories), np.int64),
            "tallies": np.array([*self.best_rank, self.usable, self.replays], float),
        }

    def restore(self, arrays: Arrays, n_states: int, n_actions: int) -> None:
        """Fill an empty archive with what ``to_arrays`` gave."""
        steps = arrays["steps"].astype(_in_files(TRANSITION), casting="equiv").view(TRANSITION)
        self.cells = arrays["cells"].astype(_in_files(CELL), casting="equiv").view(CELL)
        check_indices("trajectories' actions", steps["action"], n_actions)
        check_indices("trajectories' states", steps["state"], n_states, low=-1)
        self.best, *trajectories = np.split(steps, np.cumsum(arrays["lengths"])[:-1])
        self.trajectories = dict(zip(arrays["numbers"].tolist(), trajectories, strict=True))
        if not set(self.cells["trajectory"].tolist()) <= {0, *self.trajectories}:
            raise ValueError("a trajectory is missing")
        score, ended, brevity, usable, replays = arrays["tallies"].tolist()
        self.best_rank, self.usable, self.replays = (score, bool(ended), int(brevity)), bool(usable), int(replays)
        self._stored = len(steps)

    def _reaches(self, state: int) -> bool:
        return 0 <= state < len(self.cells) and self.cells["trajectory"][state] != 0

    def _prune(self, limit: int) -> None:
        """Drop the trajectories that no state needs, and then the oldest, down to ``limit`` steps."""
        needed, self._stored = set(self.cells["trajectory"].tolist()), 0
        for number, trajectory in reversed(list(self.trajectories.items())):
            if number in needed and self._stored + len(trajectory) <= limit:
                self._stored += len(trajectory)
            else:
                del self.trajectories[number]
        self.cells["trajectory"][~np.isin(self.cells["trajectory"], list(self.trajectories))] = 0


def _best_visits(trajectory: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The states at those times, and a ``CELL`` for each one's best visit: the highest score, then the least cost."""
    lost, states = trajectory["lives_lost"], trajectory["state"][times]
    visits = np.zeros(len(times), CELL)
    visits["length"], visits["score"], visits["lives_lost"] = times, np.cumsum(trajectory["reward"])[times], lost[times]
    visits["dying"] = lost[np.minimum(times + DYING_STEPS, len(lost) - 1)] > lost[np.maximum(times - 1, 0)]
    order = np.lexsort((_cost(visits), -visits["score"], states))
    states, firsts = np.unique(states[order], return_index=True)
    return states, visits[order[firsts]]


def _cost(cells: np.ndarray) -> np.ndarray:
    return trajectory_cost(cells["length"], cells["lives_lost"], cells["dying"])


def _selection_chances(cells: np.ndarray) -> np.ndarray:
    """Highest for cells that are safe, seldom seen or chosen, cheap to reach, and high in score."""
    lives_lost = np.minimum(cells["lives_lost"], MAX_LIVES_COUNTED)
    weights = np.where(cells["dying"], DYING_WEIGHT, 1) * LOST_LIFE_WEIGHT**lives_lost
    weights *= selection_weight(cells["seen"], cells["chosen"]) / np.sqrt(cells["length"] + EXPLORING_STEPS)
    scores, level = np.unique(-cells["score"], return_inverse=True)
    # The root keeps a score that many cells have from crowding out one that few have.
    crowding = np.sqrt(np.bincount(level, weights)[level])
    weights *= LOWER_SCORE_WEIGHT ** (level * min(1, MAX_SCORE_LEVELS / len(scores))) / crowding
    return weights / weights.sum()


def _in_files(dtype: np.dtype) -> np.dtype:
    return np.dtype([(_NAMES_IN_FILES.get(name, name), dtype[name]) for name in dtype.names or ()])
