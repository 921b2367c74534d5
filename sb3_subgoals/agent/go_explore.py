"""Go-Explore (Ecoffet et al., 2021) with no snapshots: return to a state by replay, then take random actions."""

from collections import defaultdict
from collections.abc import Generator
from itertools import pairwise

import numpy as np

from sb3_subgoals.agent.episode import Actions, Episode
from sb3_subgoals.agent.model import WorldModel
from sb3_subgoals.agent.strategies import random_action
from sb3_subgoals.agent.trajectories import DYING_STEPS, TrajectoryArchive, trajectory_cost

Attempt = Generator[int, None, bool]  # yields actions, and returns whether it succeeded

FEW_STEPS = 60  # not worth saving, cheap to replay, and long enough to wait for progress

# Shortening a trajectory.
SHORTENING_SHARE = 0.4  # of the returns along one with detours; the others explore, which is the aim
SAVINGS_POWER = 4  # so that the short cuts that save most are nearly always the ones tried
LAST_ENTRY_CHANCE = 0.75  # skipping to a state's last entry cuts most, but may skip something that the key hides
MAX_STRAY_STEPS = 12  # off the trajectory's states, before its actions no longer fit
RELEASE_CHANCE_WHEN_LOST = 0.3  # short holds stay near the trajectory

# Exploring after the return.
MIN_PATIENCE, PATIENCE_PER_STEP = 100, 0.6  # steps with no improvement; a long return is worth a long stay
HOLD_PER_ALIASING, MAX_ALIASING = 10, 0.6  # the more a key hides, the longer an action takes to make a difference
RELEASE_CHANCE_ON_IMPROVEMENT = 0.5  # an action that has just found something is held a little longer
TRIES_POWER = 0.25  # only a mild taste for seldom tried actions, since the key hides where they were tried
RISK_AVERSIONS = (0.5, 3.0, 3.0)  # some moves that often cost a life are the only way on, so some episodes dare them
MIN_SAFETY = 0.2  # so that no action is ruled out


def replay(episode: Episode, trajectory: np.ndarray) -> Actions:
    """Repeat a trajectory from reset. Whoever records the steps clears ``episode.replaying`` if they go astray."""
    episode.replaying = trajectory.tolist()
    while episode.steps + 1 < len(episode.replaying):
        action, *_ = episode.replaying[episode.steps + 1]
        yield action
    episode.replaying = []


class LoopCutter:
    """Imitates a trajectory from any state on it. On entering a state, it skips to a later entry into that state."""

    def __init__(self, trajectory: np.ndarray, rng: np.random.Generator) -> None:
        self.actions, self.states, self.rng = trajectory["action"].tolist(), trajectory["state"].tolist(), rng
        self._entries: dict[tuple[int, int], list[int]] = defaultdict(list)  # by the state before, or -1 for any
        for index, (before, state) in enumerate(pairwise([-1, *self.states])):
            if before != state:
                for way_in in {before, -1}:
                    self._entries[way_in, state].append(index)

    def entry_into(self, state: int, before: int = -1) -> int:
        """An index at which the trajectory enters ``state``, if possible from ``before``; -1 if it never does."""
        entries = self._entries.get((before, state)) or self._entries.get((-1, state))
        return entries[-min(self.rng.geometric(LAST_ENTRY_CHANCE), len(entries))] if entries else -1

    def follow(self, episode: Episode, index: int) -> Attempt:
        """Imitate from ``index`` to the end, unless the episode strays or makes no progress."""
        furthest, deadline, strayed = index, episode.steps + FEW_STEPS, 0
        while index + 1 < len(self.actions) and strayed < MAX_STRAY_STEPS and episode.steps < deadline:
            before, index = episode.state, index + 1
            yield self.actions[index]
            entry = self.entry_into(episode.state, before) if episode.state != before else -1
            if entry > index or (entry >= 0 and episode.state != self.states[index]):
                index = entry
            strayed = 0 if episode.state == self.states[index] else strayed + 1
            if index > furthest and not strayed:
                furthest, deadline = index, episode.steps + FEW_STEPS
        return index + 1 >= len(self.actions)


class GoExplore:
    """One episode: return to a promising state, and explore from there."""

    def __init__(
        self, episode: Episode, model: WorldModel, archive: TrajectoryArchive, rng: np.random.Generator
    ) -> None:
        self.episode, self.model, self.archive, self.rng = episode, model, archive, rng
        self.risk_aversion = rng.choice(RISK_AVERSIONS)

    def __iter__(self) -> Actions:
        trajectory = self.archive.choose(self.rng)
        savings = self.archive.savings(trajectory)
        if savings.max(initial=0) < FEW_STEPS or self.rng.random() > SHORTENING_SHARE:
            yield from replay(self.episode, trajectory)
        elif not (yield from self._shorten(trajectory, savings)):
            return
        yield from self._explore()

    def _shorten(self, trajectory: np.ndarray, savings: np.ndarray) -> Attempt:
        """Take the cheapest way to some state on the trajectory, and follow the rest of it without its loops.

        Every return costs its steps, and a trajectory of random actions is full of detours. Even a failure is of use,
        since the archive keeps the part that went well.
        """
        episode, cutter = self.episode, LoopCutter(trajectory, self.rng)
        weights = (savings / savings.max()) ** SAVINGS_POWER
        index = int(self.rng.choice(len(trajectory), p=weights / weights.sum()))
        yield from replay(episode, self.archive.trajectory_to(trajectory["state"][index]))
        while not (yield from cutter.follow(episode, index)):
            index, deadline = -1, episode.steps + FEW_STEPS
            while index < 0 and episode.steps < deadline:
                yield from [self._choose_action()] * self.rng.geometric(RELEASE_CHANCE_WHEN_LOST)
                index = cutter.entry_into(episode.state)
            cost = trajectory_cost(episode.steps, episode.lives_lost)
            if index < 0 or cost >= trajectory_cost(index, trajectory["lives_lost"][index]):
                return False
        return True

    def _explore(self) -> Actions:
        """Hold random actions, for as long as they reach states, or scores in them, that the archive lacks."""
        episode, archive, rng = self.episode, self.archive, self.rng
        patience, lost_on_return = max(MIN_PATIENCE, PATIENCE_PER_STEP * episode.steps), episode.lives_lost
        mean_hold = 1 + HOLD_PER_ALIASING * min(self.model.aliasing_rate, MAX_ALIASING)
        deadline, best_scores = episode.steps + patience, dict[int, float]()
        while episode.steps < deadline and archive.usable:
            action, lost_before = self._choose_action(), episode.lives_lost
            release = episode.steps + rng.geometric(1 / mean_hold)
            while episode.steps < release and episode.lives_lost == lost_before:
                before = episode.state
                yield action
                if (state := episode.state) < 0:
                    continue
                if episode.score > best_scores.get(state, -np.inf) and archive.is_improvement(state, episode.score):
                    deadline, best_scores[state] = episode.steps + patience, episode.score
                    release = max(release, episode.steps + rng.geometric(RELEASE_CHANCE_ON_IMPROVEMENT))
                if state != before and self._is_too_risky(action):
                    break
            if episode.lives_lost > lost_before:
                self._blame_last_steps()
            if episode.lives_lost > lost_on_return and archive.return_cost(episode.state) < FEW_STEPS:
                return  # a reset gets here cheaply, with all lives

    def _choose_action(self) -> int:
        """A random action, more likely one that was seldom tried here and seldom cost a life."""
        model, state = self.model, self.episode.state
        if state < 0:
            return random_action(model, self.rng)
        weights = np.cumsum(self._safety() * ~model.masked[state] / (model.tries[state] + 1.0) ** TRIES_POWER)
        return int(weights.searchsorted(self.rng.random() * weights[-1]))

    def _is_too_risky(self, action: int) -> bool:
        """A draw: the less safe an action is beside the safest here, the likelier it is to be released."""
        safety = self._safety()
        return self.rng.random() * safety.max() > safety[action]

    def _safety(self) -> np.ndarray:
        """A weight for each action here, which falls with the share of its tries that cost a life."""
        model, state = self.model, self.episode.state
        return np.maximum(1 - model.failures[state] / (model.tries[state] + 1.0), MIN_SAFETY) ** self.risk_aversion

    def _blame_last_steps(self) -> None:
        """A fall begins some steps before it costs a life."""
        model, episode = self.model, self.episode
        steps = episode.transitions[-DYING_STEPS - 1 :] if episode.is_fully_recorded else []
        for (_, state, *_), (action, *_) in pairwise(steps):
            if state >= 0 and model.failures[state, action] < model.tries[state, action]:
                model.failures[state, action] += 1
