"""The shaper behind both wrappers: batched transitions in, bonuses out."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from sb3_subgoals._support.interrupts import HeldInterrupt
from sb3_subgoals.encoders import make_encoder
from sb3_subgoals.encoders.actions import ActionCoder
from sb3_subgoals.encoders.base import Infos
from sb3_subgoals.shaping.diagnostics import Diagnostics
from sb3_subgoals.shaping.discovery import Discovery
from sb3_subgoals.shaping.options import Options
from sb3_subgoals.shaping.progress import Progress
from sb3_subgoals.shaping.rewards import TaskRewards
from sb3_subgoals.shaping.running_cost import effort, loss_threshold
from sb3_subgoals.shaping.time_limit import TimeLimit

# An episode's bonuses add up to at most this share of one typical reward, so finishing the task always pays more.
EPISODE_BUDGET = 0.5
# The task is judged on its last so many steps, as often as that, and sooner at the start of a run.
REVIEW_STEPS = 1024


@dataclass(slots=True)
class Episode:
    """What one env has done since its last reset."""

    started_at: int = 0  # in calls to ``Shaper.step``
    key: int | None = None  # None when the current state is unknown, so that no false edge is recorded
    visited: set[int] = field(default_factory=set)
    budget: float = EPISODE_BUDGET
    running: bool = False  # it has taken a step, and not finished
    gain: float = 0.0
    task_return: float = 0.0
    bonus_return: float = 0.0


class Step(NamedTuple):
    """One step of every env. A key is None if it is unknown."""

    source: Sequence[int | None]
    target: Sequence[int | None]
    reward: Sequence[float]
    terminated: Sequence[bool]
    effort: Sequence[float]
    shaped: Sequence[float]
    subgoal_bonus: Sequence[float]


class Shaper:
    """Records the transitions of ``n_envs`` envs in one memory, and prices each.

    ``price`` is what a bonus of 1 is worth now, in the task's units. ``history`` ends with the last of ``calls`` calls
    to ``step``. ``resets`` counts those of every env. ``timed_out`` lists the envs whose termination at the last call
    was really a time limit.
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
        self.encoder = make_encoder(observation_space, options.encoder, stacked=stacked, ignore=options.ignore)
        self.discovery = Discovery(options)
        self.rewards = TaskRewards()
        self.progress = Progress()
        self.diagnostics = Diagnostics()
        self.episodes = [Episode() for _ in range(n_envs)]
        self.recent_returns: deque[tuple[float, float]] = deque(maxlen=100)
        self.history: deque[Step] = deque(maxlen=max(REVIEW_STEPS // n_envs, 2))
        self.calls = self.resets = 0
        self.timed_out: Sequence[int] = ()
        self.time_limit = TimeLimit()
        self.price, self._price_is_stale = 1.0, True
        self.pays_bonuses = True
        self.rebuilds = 0
        self.steps_since_rebuild = 0
        self.code_actions = ActionCoder(action_space)
        self._no_efforts = None if isinstance(action_space, spaces.Box) else [0.0] * n_envs

    @property
    def help(self) -> float:
        """From 0 to 1, the share of help that the task now gets."""
        return min(self._help_limits().values())

    @property
    def help_limit(self) -> str:
        """What holds ``help`` down most."""
        return min(self._help_limits().items(), key=lambda limit: limit[1])[0]

    def encode(
        self, observations: Any, infos: Infos, actions: list[int] | None = None, firsts: Any = True, rewards: Any = 0.0
    ) -> list[int]:
        """Keys for the batch that the envs just returned: by default from a reset, or else as for ``Encoder.adapt``."""
        keys = self.encoder.encode(observations, infos).tolist()
        if self.encoder.adapt(observations, actions, firsts, rewards):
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
        self.resets += 1
        if not same_game:
            self.episodes[row] = Episode(started_at=self.calls)
        self.episodes[row].key = key
        self.episodes[row].visited.add(key)

    def finish(self, row: int, info: dict[str, Any]) -> None:
        """Note that one env's game is over, after a step with that ``info``."""
        episode, step, rewards = self.episodes[row], self.history[-1], self.rewards
        # Where nothing pays, ending the running cost is the goal, unless the ending itself costs more than a step.
        escaped = not rewards.gains and rewards.step_cost > 0 and step.reward[row] >= loss_threshold(rewards.step_cost)
        reached_goal = bool(step.terminated[row] and (step.reward[row] > 0 or escaped))
        self.time_limit.observe(self.calls - episode.started_at, truncated=not step.terminated[row])
        success = self.options.verdict(episode.task_return, info)
        self.progress.finish_episode(episode.task_return, episode.gain, reached_goal, success)
        self._price_is_stale = True
        self.recent_returns.append((episode.task_return, episode.bonus_return))
        episode.running = False

    def step(
        self,
        actions: Any,
        codes: list[int],
        arrivals: Sequence[int | None],
        rewards: Sequence[float],
        terminated: Sequence[bool],
        infos: Sequence[dict[str, Any]],
    ) -> list[float]:
        """Record one step of every env, write each part of its reward to ``infos``, and return the shaped rewards.

        :param codes: Those of the ``actions``.
        :param arrivals: The key reached, before any reset; None if it is unknown.
        """
        if any(rewards):
            self.rewards.observe(rewards)
            self._price_is_stale = True
        sources = [episode.key for episode in self.episodes]
        self.timed_out = self._find_timeouts(terminated, rewards) if any(terminated) else ()
        if self.timed_out:
            terminated = [ended and row not in self.timed_out for row, ended in enumerate(terminated)]
        efforts = self._no_efforts or effort(np.asarray(actions)).tolist()
        shaped, subgoal_bonuses = list(rewards), [0.0] * len(rewards)
        self.history.append(Step(sources, arrivals, rewards, terminated, efforts, shaped, subgoal_bonuses))
        self.calls += 1
        progress = self.progress
        progress.steps += len(rewards)
        if progress.steps >= progress.counted_at + min(progress.counted_at, REVIEW_STEPS):
            self._review()
        if self._price_is_stale and self.options.scheme != "paper":
            self.price, self._price_is_stale = self.rewards.unit * self.help * progress.exploration, False

        price, log, changes = self.price * self.pays_bonuses, self.discovery.log, self.discovery.changes
        rows = zip(self.episodes, codes, arrivals, rewards, infos, strict=True)
        for row, (episode, action, key, reward, info) in enumerate(rows):
            visit = exploration = subgoal = 0.0
            if key is not None:
                if episode.key is not None:
                    log += episode.key, action, key
                if price and episode.budget > 0 and (key not in episode.visited or key in changes):
                    visit, exploration, subgoal = self._bonuses(episode, key, price)
                    episode.bonus_return += visit + exploration + subgoal
                    shaped[row], subgoal_bonuses[row] = reward + visit + exploration + subgoal, subgoal
            episode.key, episode.running = key, True
            if reward:
                episode.task_return += reward
                episode.gain += max(reward, 0)
            info["task_reward"] = reward
            info["visit_bonus"], info["exploration_bonus"], info["subgoal_bonus"] = visit, exploration, subgoal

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

    def _find_timeouts(self, terminated: Sequence[bool], rewards: Sequence[float]) -> list[int]:
        """Of the envs that terminate on no more than a step's usual cost, those that only ran out of time."""
        lengths = {
            row: self.calls + 1 - episode.started_at
            for row, episode in enumerate(self.episodes)
            if terminated[row] and loss_threshold(self.rewards.step_cost) <= rewards[row] <= 0
        }
        for row, length in lengths.items():
            key = self.episodes[row].key
            revisited = any(step.source[row] == key for step in islice(reversed(self.history), length - 1))
            self.time_limit.observe_termination(length, key, revisited=revisited)
        return [row for row, length in lengths.items() if self.time_limit.explains(length)]

    def _help_limits(self) -> dict[str, float]:
        rewards, progress = self.rewards, self.progress
        # Where the only reward is a loss that most episodes meet, the learner has its signal and nothing to seek.
        seeking = progress.success_is_given or not rewards.only_losses
        return {
            "none": 1.0,
            "dense": float(not rewards.dense),
            "survival": 1.0 if seeking else 1 - progress.losing,
            "stalled": progress.patience,
            "mastered": progress.need,
        }

    def _review(self) -> None:
        """Judge the task's rewards and the search for new states by the latest steps."""
        self.progress.count_states(len(self.discovery.memory))
        self._price_is_stale = True
        # Steps that end an episode say nothing of the usual step. A sparse task's other steps mostly pay nothing.
        paying = [step for step in self.history if any(step.reward)]
        if any(
            reward and not ended for step in paying for reward, ended in zip(step.reward, step.terminated, strict=True)
        ):
            sources, targets, rewards, ends, efforts = (
                list(chain.from_iterable(step[column] for step in self.history)) for column in range(5)
            )
            transitions = [hash((source or 0, target or 0)) for source, target in zip(sources, targets, strict=True)]
            self.rewards.judge(*(np.array(column)[~np.array(ends)] for column in (rewards, efforts, transitions)))
        else:
            self.rewards.step_cost, self.rewards.effort_cost, self.rewards.dense = 0.0, 0.0, False
        if self.options.scheme != "paper":
            self.diagnostics.review_task(self.rewards, self.progress, self.discovery.memory.dropped > 0)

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
