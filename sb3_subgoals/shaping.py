"""The shaper behind both wrappers: batched transitions in, bonuses out."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gymnasium import spaces

from sb3_subgoals.discovery import Discovery
from sb3_subgoals.encoders import make_encoder
from sb3_subgoals.encoders.actions import ActionCoder
from sb3_subgoals.encoders.base import Infos
from sb3_subgoals.interrupts import HeldInterrupt
from sb3_subgoals.options import Options
from sb3_subgoals.rewards import TaskRewards

# An episode's bonuses add up to at most this share of one typical reward, so finishing the task always pays more.
EPISODE_BUDGET = 0.5


@dataclass(slots=True)
class Episode:
    """What one env has done since its last reset."""

    key: int | None = None  # None when the current state is unknown, so that no false edge is recorded
    visited: set[int] = field(default_factory=set)
    budget: float = EPISODE_BUDGET
    succeeded: bool = False
    task_return: float = 0.0
    bonus_return: float = 0.0


class Step(NamedTuple):
    """One step of every env. A key is None if it is unknown."""

    number: int
    source: Sequence[int | None]
    target: Sequence[int | None]
    reward: Sequence[float]
    achieved: Sequence[bool]
    terminated: Sequence[bool]


class Shaper:
    """Records the transitions of ``n_envs`` envs in one memory, and prices each.

    ``price`` is what a bonus of 1 was worth at ``last_step``, in the task's units.
    """

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        n_envs: int,
        options: Options,
        *,
        stacked: bool = False,
    ) -> None:
        self.options = options
        self.encoder = make_encoder(observation_space, options.encoder, stacked=stacked)
        self.discovery = Discovery(options)
        self.rewards = TaskRewards()
        self.episodes = [Episode() for _ in range(n_envs)]
        self.recent_returns: deque[tuple[float, float]] = deque(maxlen=100)
        self.last_step = Step(0, [], [], [], [], [])
        self.price, self._price_is_stale = 1.0, True
        self.rebuilds = 0
        self.steps_since_rebuild = 0
        self._code_actions = ActionCoder(action_space)

    def encode(self, observations: Any, infos: Infos) -> list[int]:
        """Keys for the batch that the envs just returned."""
        keys = self.encoder.encode(observations, infos).tolist()
        if self.encoder.adapt(observations):
            self.discovery = Discovery(self.options)
            self.lose_track()
            keys = self.encoder.encode(observations, infos).tolist()
        for key in self.discovery.frames_wanted.intersection(keys):
            self.discovery.frames_wanted.remove(key)
            if (frame := self.encoder.frame(observations, keys.index(key))) is not None:
                self.discovery.frames[key] = frame
        return keys

    def lose_track(self) -> None:
        """Note that the envs have moved unrecorded."""
        for episode in self.episodes:
            episode.key = None

    def begin(self, row: int, key: int, *, same_game: bool = False) -> None:
        """Note that one env was reset to ``key``. After a lost life it is the ``same_game``, and nothing pays again."""
        if not same_game:
            self.episodes[row] = Episode()
        self.episodes[row].key = key
        self.episodes[row].visited.add(key)

    def finish(self, row: int) -> None:
        """Note that one env's game is over."""
        episode = self.episodes[row]
        self.rewards.finish_episode(episode.succeeded)
        self._price_is_stale = True
        self.recent_returns.append((episode.task_return, episode.bonus_return))

    def step(
        self,
        actions: Any,
        arrivals: Sequence[int | None],
        rewards: Sequence[float],
        terminated: Sequence[bool],
        infos: Sequence[dict[str, Any]],
    ) -> list[float]:
        """Record one step of every env, write each part of its reward to ``infos``, and return the shaped rewards.

        :param arrivals: The key reached, before any reset; None if it is unknown.
        """
        achieved = self.rewards.observe_all(rewards, terminated)
        sources = [episode.key for episode in self.episodes]
        self.last_step = Step(self.last_step.number + 1, sources, arrivals, rewards, achieved, terminated)
        if (self._price_is_stale or any(rewards)) and self.options.scheme != "paper":
            self.price, self._price_is_stale = self.rewards.scale * self.rewards.strength, False
        price, log, changes = self.price, self.discovery.log, self.discovery.changes
        shaped = []
        rows = zip(self.episodes, self._code_actions(actions), arrivals, rewards, achieved, infos, strict=True)
        for episode, action, key, reward, did_achieve, info in rows:
            visit = exploration = subgoal = 0.0
            if key is not None:
                if episode.key is not None:
                    log += episode.key, action, key
                if price and episode.budget > 0 and (key not in episode.visited or key in changes):
                    visit, exploration, subgoal = self._bonuses(episode, key, price)
                    episode.bonus_return += visit + exploration + subgoal
            episode.key = key
            episode.succeeded |= did_achieve
            episode.task_return += reward
            info["task_reward"] = reward
            info["visit_bonus"], info["exploration_bonus"], info["subgoal_bonus"] = visit, exploration, subgoal
            shaped.append(reward + visit + exploration + subgoal)

        self.steps_since_rebuild += len(shaped)
        if self.steps_since_rebuild >= self.options.rebuild_freq:
            self.rebuild()
        return shaped

    def rebuild(self) -> None:
        """Bring the scores and subgoals up to date."""
        with HeldInterrupt():
            self.discovery.rebuild()
        self.rebuilds += 1
        self._price_is_stale = True
        self.steps_since_rebuild = 0

    def _bonuses(self, episode: Episode, key: int, price: float) -> tuple[float, float, float]:
        options: Any = self.options
        visit = subgoal = 0.0
        change = self.discovery.changes.pop(key, 0.0)  # dh, by its magnitude and paid once
        if key not in episode.visited:
            visit = options.visit_bonus
            if key in self.discovery.subgoal_set:
                subgoal = options.subgoal_bonus  # pr
            if visit or subgoal:
                episode.visited.add(key)
        if options.scheme == "paper":
            return visit, options.exploration_bonus * change, subgoal
        exploration = options.exploration_bonus * min(change, 1.0)  # beside a hub, h changes by hundreds
        total = visit + exploration + subgoal
        if total > episode.budget:
            price *= episode.budget / total
        episode.budget -= total
        return price * visit, price * exploration, price * subgoal


def report_no_bonus(rewards: Sequence[float], infos: Sequence[dict[str, Any]]) -> None:
    """Give an evaluation step's ``infos`` the entries that a training step's have."""
    for reward, info in zip(rewards, infos, strict=True):
        info.update(task_reward=reward, visit_bonus=0.0, exploration_bonus=0.0, subgoal_bonus=0.0)
