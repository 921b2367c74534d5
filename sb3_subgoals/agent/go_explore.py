"""Exploring a deterministic env whose keys hide too much for plans: return to a state by replay, then wander."""

from collections import defaultdict
from collections.abc import Generator
from itertools import pairwise

import numpy as np

from sb3_subgoals.agent.archive import DOOMED_STEPS, Archive, trail_cost
from sb3_subgoals.agent.behaviours import Actions, random_action
from sb3_subgoals.agent.episode import Episode
from sb3_subgoals.agent.model import WorldModel

Attempt = Generator[int, None, bool]  # yields actions, and returns whether it succeeded

SHORTENING_SHARE = 0.4  # of the returns along a trail with detours
FEW_STEPS = 60  # not worth saving, cheap to replay, and long enough to wait for progress
STRAY_STEPS = 12
MIN_PATIENCE, PATIENCE_PER_STEP = 100, 0.6
FEARS = (0.5, 3.0, 3.0)  # some moves that often cost a life are the only way on, so some episodes are reckless


def replay(episode: Episode, trail: np.ndarray) -> Actions:
    """Repeat a trail from reset. Whoever records the steps clears ``episode.replaying`` if they go astray."""
    episode.replaying = trail.tolist()
    while episode.steps + 1 < len(episode.replaying):
        yield episode.replaying[episode.steps + 1][0]
    episode.replaying = []


class Demonstration:
    """A trail to imitate from any state on it. On entering a state, it skips to a later entry into that state."""

    def __init__(self, trail: np.ndarray, rng: np.random.Generator) -> None:
        self.actions, self.states, self.rng = trail["action"].tolist(), trail["state"].tolist(), rng
        self._entries: dict[tuple[int, int], list[int]] = defaultdict(list)
        for place, (before, state) in enumerate(pairwise([-1, *self.states])):
            if before != state:
                for way_in in {before, -1}:
                    self._entries[way_in, state].append(place)

    def place_of(self, state: int, before: int = -1) -> int:
        """Where the trail enters ``state``, if possible from ``before``; mostly the last time. -1 if it never does."""
        places = self._entries.get((before, state)) or self._entries.get((-1, state))
        return places[-min(self.rng.geometric(0.75), len(places))] if places else -1

    def follow(self, episode: Episode, place: int) -> Attempt:
        """Imitate from ``place`` to the end, unless the episode strays or makes no progress."""
        furthest, deadline, strayed = place, episode.steps + FEW_STEPS, 0
        while place + 1 < len(self.actions) and strayed < STRAY_STEPS and episode.steps < deadline:
            before, place = episode.state, place + 1
            yield self.actions[place]
            entry = self.place_of(episode.state, before) if episode.state != before else -1
            if entry > place or (entry >= 0 and episode.state != self.states[place]):
                place = entry
            strayed = 0 if episode.state == self.states[place] else strayed + 1
            if place > furthest and not strayed:
                furthest, deadline = place, episode.steps + FEW_STEPS
        return place + 1 >= len(self.actions)


class GoExplore:
    """One episode: go to a promising state, and wander from there."""

    def __init__(self, episode: Episode, model: WorldModel, archive: Archive, rng: np.random.Generator) -> None:
        self.episode, self.model, self.archive, self.rng = episode, model, archive, rng
        self.fear = rng.choice(FEARS)

    def __iter__(self) -> Actions:
        trail = self.archive.choose(self.rng)
        savings = self.archive.savings(trail)
        if savings.max(initial=0) < FEW_STEPS or self.rng.random() > SHORTENING_SHARE:
            yield from replay(self.episode, trail)
        elif not (yield from self._shorten(trail, savings)):
            return
        yield from self._wander()

    def _shorten(self, trail: np.ndarray, savings: np.ndarray) -> Attempt:
        """Take the cheapest way to some state on the trail, and follow the rest of it without its loops.

        Every return costs its steps, and a trail found by wandering is full of detours. Even a failure is of use,
        since the archive keeps the part that went well.
        """
        episode, demonstration, odds = self.episode, Demonstration(trail, self.rng), (savings / savings.max()) ** 4
        place = int(self.rng.choice(len(trail), p=odds / odds.sum()))
        yield from replay(episode, self.archive.trail_to(trail["state"][place]))
        while not (yield from demonstration.follow(episode, place)):
            place, deadline = -1, episode.steps + FEW_STEPS
            while place < 0 and episode.steps < deadline:
                yield from [self._choose_action()] * self.rng.geometric(0.3)
                place = demonstration.place_of(episode.state)
            if place < 0 or trail_cost(episode.steps, episode.losses) >= trail_cost(place, trail["losses"][place]):
                return False
        return True

    def _wander(self) -> Actions:
        """Hold random actions, for as long as that brings news: a state, or a score in it, that no trail has."""
        episode, archive, rng = self.episode, self.archive, self.rng
        patience, lost_on_the_way = max(MIN_PATIENCE, PATIENCE_PER_STEP * episode.steps), episode.losses
        # The more a key hides, the longer an action must be held to make a difference.
        mean_hold = 1 + 10 * min(self.model.blur, 0.6)
        deadline, scores = episode.steps + patience, dict[int, float]()
        while episode.steps < deadline and archive.usable:
            action, losses, release = (
                self._choose_action(),
                episode.losses,
                episode.steps + rng.geometric(1 / mean_hold),
            )
            while episode.steps < release and episode.losses == losses:
                before = episode.state
                yield action
                if (state := episode.state) < 0:
                    continue
                if episode.score > scores.get(state, -np.inf) and archive.is_news(state, episode.score):
                    deadline, scores[state] = episode.steps + patience, episode.score
                    release = max(release, episode.steps + rng.geometric(0.5))
                if state != before and self._flinches(action):
                    break
            if episode.losses > losses:
                self._blame_last_steps()
            if episode.losses > lost_on_the_way and archive.return_cost(episode.state) < FEW_STEPS:
                return  # a reset gets here cheaply, with all lives

    def _choose_action(self) -> int:
        """A random action, more likely one that was seldom tried here and seldom cost a life."""
        if (state := self.episode.state) < 0:
            return random_action(self.model, self.rng)
        weights = np.cumsum(self._safety() * ~self.model.masked[state] / (self.model.tries[state] + 1.0) ** 0.25)
        return int(weights.searchsorted(self.rng.random() * weights[-1]))

    def _flinches(self, action: int) -> bool:
        safety = self._safety()
        return self.rng.random() * safety.max() > safety[action]

    def _safety(self) -> np.ndarray:
        """A weight for each action here, which falls with the share of its tries that cost a life."""
        model, state = self.model, self.episode.state
        return np.maximum(1 - model.losses[state] / (model.tries[state] + 1.0), 0.2) ** self.fear

    def _blame_last_steps(self) -> None:
        """A fall begins some steps before it costs a life."""
        model, episode = self.model, self.episode
        steps = episode.trail[-DOOMED_STEPS - 1 :] if episode.steps + 1 == len(episode.trail) else []
        for (_, state, *_), (action, *_) in pairwise(steps):
            if state >= 0 and model.losses[state, action] < model.tries[state, action]:
                model.losses[state, action] += 1
