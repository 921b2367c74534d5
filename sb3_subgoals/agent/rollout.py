"""Steps the envs for a learner."""

import math
from collections import deque
from typing import Any

from sb3_subgoals.agent.feeds import Feed, Senses, Step, VecFeed
from sb3_subgoals.agent.learner import RESET, Learner
from sb3_subgoals.agent.trip import Trip
from sb3_subgoals.planning.actions import ActionList


class ResetCounter:
    """Stands in for an env's ``reset``."""

    def __init__(self, reset: Any) -> None:
        self.reset, self.count = reset, 0

    def __call__(self, **kwargs: Any) -> Any:
        self.count += 1
        return self.reset(**kwargs)


def _reset_counters(feed: Feed) -> list[ResetCounter]:
    """One for each env in this process."""
    envs: Any = getattr(feed.venv.unwrapped, "envs", ()) if isinstance(feed, VecFeed) else [feed.env]
    for env in envs:
        if not isinstance(env.unwrapped.reset, ResetCounter):
            env.unwrapped.reset = ResetCounter(env.unwrapped.reset)
    return [env.unwrapped.reset for env in envs]


class Rollout:
    """``recent`` holds the return and length of the last episodes that ran to their end."""

    def __init__(self, feed: Feed, senses: Senses, actions: list[Any], seed: int | None) -> None:
        self.feed, self.senses, self.actions = feed, senses, actions
        self.trips: list[Trip] = []
        self.recent: deque[tuple[float, int]] = deque(maxlen=100)
        self._seed, self._allowed = seed, ActionList(feed.action_space).allowed
        self._counters, self._resets = _reset_counters(feed), 0

    def step(self, learner: Learner, early_resets: bool) -> tuple[list[Any], Step, bool]:
        """Take one step in every env.

        :return: The actions, their results, and whether the encoder has now changed all keys.
        """
        feed, senses = self.feed, self.senses
        may_reset = early_resets and feed.may_reset
        if self._resets != sum(counter.count for counter in self._counters):
            self.trips = []  # someone else, such as an evaluation, has used the env since
        if not self.trips:
            self._reset(learner)
        choices = self._choose(learner, may_reset)
        if choices[0] == RESET:
            learner.finish(self.trips[0])
            self._reset(learner)
            choices = self._choose(learner, may_reset)
        actions = [self.actions[choice] for choice in choices]
        # If the env or the encoder raises, the next step starts afresh and no false edge is recorded.
        trips, self.trips = self.trips, []
        step = feed.step(actions)
        if not math.isfinite(sum(step.rewards)):
            raise ValueError(f"The env returned a reward that is not finite: {step.rewards}")
        keys, sights = senses.read(step.batch, self._current_infos(step))
        for row, trip in enumerate(trips):
            terminated, truncated, info = step.terminated[row], step.truncated[row], step.infos[row]
            key, sight, over = keys[row], sights[row], terminated or truncated
            if over and feed.resets_itself:
                (key,), (sight,) = senses.read(senses.as_batch(info["terminal_observation"])[0], [info])
            learner.record(trip, choices[row], key, sight, step.rewards[row], terminated, info.get("lives", 0))
            if over:
                self.recent.append((trip.score, trip.steps))
                learner.finish(trip, terminated=terminated, truncated=truncated)
                trips[row : row + 1] = [learner.begin(keys[row], sights[row])] if feed.resets_itself else []
        self.trips, self._resets = trips, sum(counter.count for counter in self._counters)
        return actions, step, senses.encoder.adapt(step.batch)

    def _choose(self, learner: Learner, may_reset: bool) -> list[int]:
        if (masks := self.feed.masks()) is None:
            return [learner.act(trip, may_reset) for trip in self.trips]
        return [learner.act(trip, may_reset, self._allowed(mask)) for trip, mask in zip(self.trips, masks, strict=True)]

    def _reset(self, learner: Learner) -> None:
        self.trips = []
        keys, sights = self.senses.read(*self.feed.reset(self._seed))
        self.trips, self._seed = [learner.begin(*seen) for seen in zip(keys, sights, strict=True)], None

    def _current_infos(self, step: Step) -> list[dict[str, Any]]:
        """The infos that belong to ``step.batch``."""
        if not (isinstance(self.feed, VecFeed) and self.senses.privileged):
            return step.infos
        rows = zip(step.infos, self.feed.reset_infos, step.terminated, step.truncated, strict=True)
        return [fresh if terminated or truncated else info for info, fresh, terminated, truncated in rows]
