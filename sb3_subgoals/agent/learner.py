"""Chooses what each episode is spent on, and learns from its steps. It sees only keys and action numbers."""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np

from sb3_subgoals.agent import behaviours
from sb3_subgoals.agent.archive import STEP, Archive
from sb3_subgoals.agent.episode import MAX_TRAIL, Episode
from sb3_subgoals.agent.frontier import Frontier
from sb3_subgoals.agent.go_explore import GoExplore, replay
from sb3_subgoals.agent.model import WorldModel
from sb3_subgoals.agent.optimism import OptimisticValues
from sb3_subgoals.agent.subgoal_policy import SubgoalPolicy
from sb3_subgoals.saving import Arrays
from sb3_subgoals.values.exploration import ExplorationValues

EXPLORATIONS = ("frontier", "heterogeneity")
RESET = -1
NO_HORIZON = 2**40

SLIGHT_BLUR = 0.1  # under this, an env counts as deterministic even before a replay has tested it
TOO_BLURRED = 0.25  # beyond this, plans on the graph fail too often, and replay takes over if the env allows
BACKUPS_PER_STEP = 100
FAILURES = 3
BARREN_STARTS = 30  # in a row, before exploring counts as done
# The share of steps spent on the best policy known: while exploring, then in a random env, and in an exact one.
EXPLORING_SHARE, RANDOM_SHARE, EXACT_SHARE = 0.05, 0.4, 0.8


class Learner:
    """One model and one archive, for any number of envs that each have an ``Episode``."""

    def __init__(self, model: WorldModel, rng: np.random.Generator, exploration: str) -> None:
        self.model, self.rng = model, rng
        self.frontier, self.optimism = Frontier(model), OptimisticValues(model)
        self._subgoal_policy: tuple[int, SubgoalPolicy] | None = None
        self.exploration_values = ExplorationValues(model.memory) if exploration == "heterogeneity" else None
        self.steps = self.episodes = 0
        self._solved_at = self._news_at = self._goals_backed_up = 0
        self._share, self._credit = EXPLORING_SHARE, 0.0
        self.meet_env()

    def meet_env(self) -> None:
        """Forget what may not hold for another env with the same states: its start, time limit and trails."""
        self.archive, self._inherited = Archive(), False
        self.horizon = NO_HORIZON
        self.start_key: int | None = None
        self._starts_vary, self._barren_streak = False, 0
        self._barren: dict[int, int] = {}  # starts with no untried action in reach, and the edges known then

    def change_env(self) -> None:
        """``meet_env``, but trails that are the policy are kept until one fails in the new env."""
        trails = self.archive if self.trusts_replay else None
        self.meet_env()
        if trails is not None:
            self.archive, self._inherited = trails, True

    @property
    def trusts_replay(self) -> bool:
        """Whether the best trail is a safer guide than the graph."""
        archive = self.archive
        likely = archive.replays > 0 or self.model.blur < SLIGHT_BLUR
        return archive.usable and likely and len(archive.best) > 1 and not self.model.is_exact

    def subgoal_policy(self) -> SubgoalPolicy:
        """For a model that is exact. It is rebuilt when stale."""
        if self._subgoal_policy is None or self._subgoal_policy[0] != self.steps:
            self._subgoal_policy = self.steps, SubgoalPolicy(self.model)
        return self._subgoal_policy[1]

    def begin(self, key: int, sight: int) -> Episode:
        """Start an episode."""
        if self.start_key not in (None, key):
            self._starts_vary = True
            self.archive.give_up()
        self.start_key = key
        episode = Episode(key, self.model.locate(key), sight)
        if episode.state >= 0:
            self.model.sights[episode.state] = sight
        episode.actions = self._spend(episode)
        return episode

    def act(self, episode: Episode, may_reset: bool, allowed: np.ndarray | None = None) -> int:
        """The next action, or ``RESET`` if the rest of the episode has nothing to teach.

        :param allowed: A flag for each action, if the env has a mask. A forbidden choice gives way to a random one.
        """
        if allowed is None:
            return self._choose(episode, may_reset)
        if episode.state >= 0:
            self.model.masked[episode.state] = ~allowed
        action = self._choose(episode, may_reset)
        return action if action == RESET or allowed[action] else int(self.rng.choice(np.flatnonzero(allowed)))

    def _choose(self, episode: Episode, may_reset: bool) -> int:
        action = next(episode.actions, RESET)
        if action == RESET and may_reset and not episode.steps:
            return behaviours.random_action(self.model, self.rng)  # resets alone would never use up the budget
        if action == RESET and not may_reset:
            episode.exploits, episode.actions = False, self._pass_time(episode)
            return next(episode.actions)
        return action

    def record(
        self, episode: Episode, action: int, key: int, sight: int, reward: float, terminated: bool, lives: float
    ) -> None:
        """Learn from a step."""
        model = self.model
        self.steps += 1
        if episode.steps >= self.horizon:
            self.horizon = NO_HORIZON
        if model.has_rewards:
            self._credit += self._share - episode.exploits
        if episode.replaying:
            _, state, expected_reward, _, _ = episode.replaying[episode.steps + 1]
            if reward == expected_reward and (state < 0 or key == model.memory.keys.item(state)):
                # The model has this step already; counting it again would make one path look like the rule.
                episode.advance(action, key, state, sight, reward, lives)
                episode.replayed = episode.steps
                self.archive.replays += episode.steps + 1 == len(episode.replaying)
                return
            episode.replaying = []
            self.archive.give_up()
            if self._inherited:  # that shows another env, not a random one
                self.meet_env()
        known = model.n_states
        state = model.record(episode.key, episode.state, action, key, reward, terminated)
        if state >= 0:
            model.sights[state] = sight
        if model.n_states > known:
            self._news_at = self.steps
            if episode.steps == 0 and (start := model.locate(episode.key)) >= 0:
                model.sights[start] = episode.trail[0][3]
                episode.trail[0] = (0, start, *episode.trail[0][2:])
        episode.advance(action, key, state, sight, reward, lives)
        if reward > 0 and len(model.goals) > 2 * self._goals_backed_up and episode.steps < MAX_TRAIL:
            self._goals_backed_up, trail = len(model.goals), np.array(episode.trail, STEP)
            model.back_up(trail["state"], trail["reward"])

    def finish(self, episode: Episode, *, terminated: bool = False, truncated: bool = False) -> None:
        """File an episode, whether it ended or was cut short."""
        self.episodes += 1
        if truncated and not terminated:
            self.horizon = episode.steps if self.horizon == NO_HORIZON else self.horizon
        if self.archive.usable and episode.steps:
            trail, ended = np.array(episode.trail, STEP), (terminated or truncated) and episode.steps < MAX_TRAIL
            self.archive.keep_if_best(trail, ended)
            self.archive.add(trail, episode.replayed, ended)

    def offer(self, episode: Episode) -> None:
        """Let an episode in progress count as the best, if it is."""
        if self.archive.usable and episode.steps:
            self.archive.keep_if_best(np.array(episode.trail, STEP), ended=False)

    def to_arrays(self) -> dict[str, np.ndarray]:
        counts = [self.steps, self.episodes, 0, 0, self._news_at]  # two places are no longer used
        return {"counts": np.array(counts), "start": np.array([] if self.start_key is None else [self.start_key], int)}

    def restore(self, arrays: Arrays) -> None:
        """Take back what ``to_arrays`` gave."""
        counts = arrays["counts"].astype(np.int64).tolist()
        self.steps, self.episodes, _, _, self._news_at = counts
        self.start_key = next(iter(arrays["start"].tolist()), None)
        self._goals_backed_up = len(self.model.goals)

    def _spend(self, episode: Episode) -> Iterator[int]:
        model, rng = self.model, self.rng
        if self.exploration_values is not None:
            yield from behaviours.follow_heterogeneity(episode, model, self.exploration_values, rng)
        elif self._credit > 0:
            yield from self._exploit(episode)
        elif self._should_revisit(episode):
            self._share = 0.0 if model.blur > TOO_BLURRED else EXPLORING_SHARE
            yield from GoExplore(episode, model, self.archive, rng)
        else:
            yield from self._explore(episode)

    def _should_revisit(self, episode: Episode) -> bool:
        model = self.model
        if model.is_exact or not self.archive.usable or not self.archive.trails:
            return False
        stalled = self._barren.get(episode.state) == model.n_edges or self.steps - self._news_at > 4 * model.n_states
        return model.blur > TOO_BLURRED or (stalled and self.rng.random() < 0.5)

    def _explore(self, episode: Episode) -> Iterator[int]:
        model, start = self.model, episode.state
        if model.blur > TOO_BLURRED and not self.archive.usable:
            self._share = RANDOM_SHARE
            yield from self._seek_news(episode)
            return
        if self._barren.get(start) != model.n_edges:
            # In a deterministic env, a step that keeps failing was spoiled earlier in this episode. A reset mends that.
            patience = FAILURES if self.archive.usable else math.inf
            for action in behaviours.explore(episode, self.frontier, self.rng, self.horizon, patience):
                self._share, self._barren_streak = EXPLORING_SHARE, 0
                yield action
                if model.blur > TOO_BLURRED:
                    return
            if episode.steps:
                return
            self._barren[start] = model.n_edges
        self._barren_streak += 1
        if self._starts_vary and self._barren_streak < BARREN_STARTS:  # another start may lead somewhere new
            return
        self._share = EXACT_SHARE if model.is_exact else RANDOM_SHARE
        if model.is_exact and not model.has_rewards and self.episodes % 4 == 0:
            yield from islice(behaviours.tour(episode, model, self.rng), self._stint())
        yield from self._seek_news(episode)

    def _seek_news(self, episode: Episode) -> Iterator[int]:
        """Sample the least tried actions: outcomes may be random, and rewards may have changed."""
        return islice(behaviours.seek_news(episode, self.optimism, self.rng), self._stint())

    def _exploit(self, episode: Episode) -> Iterator[int]:
        model, archive = self.model, self.archive
        episode.exploits = True
        if archive.usable and not model.is_exact and len(archive.best) > 1 and self.rng.random() < 0.5:
            yield from replay(episode, archive.best)
        if not (episode.steps and archive.usable):
            model.solve(BACKUPS_PER_STEP * (self.steps - self._solved_at))
            self._solved_at = self.steps
            yield from islice(behaviours.exploit(episode, model, self.rng), self._stint())

    def _pass_time(self, episode: Episode) -> Iterator[int]:
        """For an env that cannot be reset now."""
        while True:
            if self.model.blur <= TOO_BLURRED:
                yield from behaviours.explore(episode, self.frontier, self.rng, NO_HORIZON)
            # The search that found nothing was a long one.
            yield from islice(self._seek_news(episode), 20 + self.model.n_states // 50)

    def _stint(self) -> int:
        """How long to keep to one behaviour, since an episode might never end."""
        return max(1000, 2 * self.model.n_states)
