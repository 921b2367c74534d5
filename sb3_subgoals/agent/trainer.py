"""Chooses what each episode is spent on, and learns from its steps. It sees only keys and action numbers.

An episode explores by the frontier while plans on the graph work. Where they do not, it uses Go-Explore if replays
are exact, and optimistic values otherwise. Once there are rewards, a share of the episodes exploit what is known.
"""

import math
from itertools import islice

import numpy as np

from sb3_subgoals.agent import strategies
from sb3_subgoals.agent.episode import Actions, Episode
from sb3_subgoals.agent.frontier import Frontier
from sb3_subgoals.agent.go_explore import GoExplore, replay
from sb3_subgoals.agent.model import WorldModel
from sb3_subgoals.agent.optimism import OptimisticValues
from sb3_subgoals.agent.subgoal_policy import SubgoalPolicy
from sb3_subgoals.agent.trajectories import TrajectoryArchive
from sb3_subgoals.saving import Arrays
from sb3_subgoals.values.exploration import ExplorationValues

EXPLORATIONS = ("frontier", "heterogeneity")
RESET = -1
NO_HORIZON = 2**40

SLIGHT_ALIASING = 0.1  # under this, an env counts as deterministic even before a replay has tested it
HEAVY_ALIASING = 0.25  # beyond this, plans on the graph fail too often
BACKUPS_PER_STEP = 100  # value iteration is rationed, so that a step's cost does not grow with the graph
MAX_MISSES = 3  # in a deterministic env, a step that keeps missing was spoiled earlier in the episode
EXHAUSTED_STARTS = 30  # in a row, before exploring counts as done: another start may lead somewhere new
STALL_STEPS_PER_STATE = 4  # with no new state, time enough to have crossed the graph a few times
TOUR_PERIOD = 4  # in episodes; the others look for rewards that may have appeared
# The share of steps that exploit. It is small while there is a frontier. After that, a stochastic env still needs
# samples of every action, and a deterministic one only a watch for changes.
EXPLORING_SHARE, STOCHASTIC_SHARE, DETERMINISTIC_SHARE = 0.05, 0.4, 0.8


class Trainer:
    """One model and one archive, for any number of envs that each have an ``Episode``."""

    archive: TrajectoryArchive
    horizon: int  # the env's time limit, as far as is known
    start_key: int | None

    def __init__(self, model: WorldModel, rng: np.random.Generator, exploration: str) -> None:
        self.model, self.rng = model, rng
        self.frontier, self.optimism = Frontier(model), OptimisticValues(model)
        self.exploration_values = ExplorationValues(model.memory) if exploration == "heterogeneity" else None
        self.steps = self.episodes = 0
        self._subgoal_policy: tuple[int, SubgoalPolicy] | None = None
        self._solved_at = self._discovered_at = self._goals_backed_up = 0
        self._exploit_share, self._exploit_steps_due = EXPLORING_SHARE, 0.0
        self._forget_env()

    @property
    def trusts_replay(self) -> bool:
        """Whether the best trajectory is a safer guide than the graph."""
        archive = self.archive
        likely_exact = archive.replays > 0 or self.model.aliasing_rate < SLIGHT_ALIASING
        return archive.usable and likely_exact and len(archive.best) > 1 and not self.model.is_deterministic

    def change_env(self) -> None:
        """Go on in another env with the same states. Trajectories that are the policy are kept until one fails."""
        archive = self.archive if self.trusts_replay else None
        self._forget_env()
        if archive is not None:
            self.archive, self._archive_is_inherited = archive, True

    def subgoal_policy(self) -> SubgoalPolicy:
        """For a deterministic model. It is rebuilt when stale."""
        if self._subgoal_policy is None or self._subgoal_policy[0] != self.steps:
            self._subgoal_policy = self.steps, SubgoalPolicy(self.model)
        return self._subgoal_policy[1]

    def begin(self, key: int, obs_key: int) -> Episode:
        """Start an episode."""
        if self.start_key not in (None, key):
            self._starts_vary = True
            self.archive.give_up()
        self.start_key = key
        episode = Episode(key, self.model.locate(key), obs_key)
        if episode.state >= 0:
            self.model.obs_keys[episode.state] = obs_key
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

    def record(
        self, episode: Episode, action: int, key: int, obs_key: int, reward: float, terminated: bool, lives: float
    ) -> None:
        """Learn from a step."""
        model = self.model
        self.steps += 1
        if episode.steps >= self.horizon:  # so that was no fixed time limit
            self.horizon = NO_HORIZON
        if model.has_rewards:
            self._exploit_steps_due += self._exploit_share - episode.exploits
        # The model has a replayed step already. Counting it again would make one path look like the rule.
        if episode.replaying and self._record_replayed(episode, action, key, obs_key, reward, lives):
            return
        known = model.n_states
        state = model.record(episode.key, episode.state, action, key, reward, terminated)
        if state >= 0:
            model.obs_keys[state] = obs_key
        if model.n_states > known:
            self._discovered_at = self.steps
            if episode.steps == 0 and (start := model.locate(episode.key)) >= 0:
                model.obs_keys[start] = episode.start_obs_key
                episode.set_start_state(start)
        episode.advance(action, key, state, obs_key, reward, lives)
        # Only when the goals have doubled, or an env that pays everywhere would do this at every step.
        if reward > 0 and len(model.goals) > 2 * self._goals_backed_up and episode.is_fully_recorded:
            self._goals_backed_up, trajectory = len(model.goals), episode.trajectory()
            model.back_up(trajectory["state"], trajectory["reward"])

    def finish(self, episode: Episode, *, terminated: bool = False, truncated: bool = False) -> None:
        """File an episode, whether it ended or was cut short."""
        self.episodes += 1
        if truncated and not terminated and self.horizon == NO_HORIZON:
            self.horizon = episode.steps
        if self.archive.usable and episode.steps:
            trajectory, ended = episode.trajectory(), (terminated or truncated) and episode.is_fully_recorded
            self.archive.keep_if_best(trajectory, ended)
            self.archive.add(trajectory, episode.replayed, ended)

    def keep_if_best(self, episode: Episode) -> None:
        """Let an episode in progress count as the best, if it is."""
        if self.archive.usable and episode.steps:
            self.archive.keep_if_best(episode.trajectory(), ended=False)

    def to_arrays(self) -> dict[str, np.ndarray]:
        counts = [self.steps, self.episodes, 0, 0, self._discovered_at]  # the format has two spare places
        return {"counts": np.array(counts), "start": np.array([] if self.start_key is None else [self.start_key], int)}

    def restore(self, arrays: Arrays) -> None:
        """Take back what ``to_arrays`` gave."""
        self.steps, self.episodes, _, _, self._discovered_at = arrays["counts"].astype(np.int64).tolist()
        self.start_key = next(iter(arrays["start"].tolist()), None)
        self._goals_backed_up = len(self.model.goals)

    @property
    def _plans_fail(self) -> bool:
        return self.model.aliasing_rate > HEAVY_ALIASING

    def _forget_env(self) -> None:
        """Forget what may not hold for another env with the same states: its start, time limit and trajectories."""
        self.archive, self._archive_is_inherited = TrajectoryArchive(), False
        self.horizon = NO_HORIZON
        self.start_key = None
        self._starts_vary, self._exhausted_streak = False, 0
        self._exhausted: dict[int, int] = {}  # starts with no untried action in reach, and the edges known then

    def _record_replayed(
        self, episode: Episode, action: int, key: int, obs_key: int, reward: float, lives: float
    ) -> bool:
        """Advance a replay and say so, or end it if the step did not go as recorded."""
        _, state, expected_reward, _, _ = episode.replaying[episode.steps + 1]
        if reward == expected_reward and (state < 0 or key == self.model.memory.keys.item(state)):
            episode.advance(action, key, state, obs_key, reward, lives)
            episode.replayed = episode.steps
            self.archive.replays += episode.steps + 1 == len(episode.replaying)
            return True
        episode.replaying = []
        self.archive.give_up()
        if self._archive_is_inherited:  # that shows another env, not a random one
            self._forget_env()
        return False

    def _choose(self, episode: Episode, may_reset: bool) -> int:
        action = next(episode.actions, RESET)
        if action == RESET and may_reset and not episode.steps:
            return strategies.random_action(self.model, self.rng)  # resets alone would never use up the budget
        if action == RESET and not may_reset:
            episode.exploits, episode.actions = False, self._explore_until_done(episode)
            return next(episode.actions)
        return action

    def _spend(self, episode: Episode) -> Actions:
        if self.exploration_values is not None:
            yield from strategies.follow_heterogeneity(episode, self.model, self.exploration_values, self.rng)
        elif self._exploit_steps_due > 0:
            yield from self._exploit(episode)
        elif self._should_go_explore(episode):
            self._exploit_share = 0.0 if self._plans_fail else EXPLORING_SHARE
            yield from GoExplore(episode, self.model, self.archive, self.rng)
        elif self._plans_fail and not self.archive.usable:
            self._exploit_share = STOCHASTIC_SHARE
            yield from self._explore_optimistically(episode)
        else:
            yield from self._explore_graph(episode)

    def _should_go_explore(self, episode: Episode) -> bool:
        """Always if plans fail, and in every other episode if they have stopped finding states."""
        model = self.model
        if model.is_deterministic or not self.archive.usable or not self.archive.trajectories:
            return False
        stalled = self.steps - self._discovered_at > STALL_STEPS_PER_STATE * model.n_states
        return self._plans_fail or ((stalled or self._is_exhausted(episode.state)) and self.rng.random() < 0.5)

    def _is_exhausted(self, start: int) -> bool:
        return self._exhausted.get(start) == self.model.n_edges

    def _explore_graph(self, episode: Episode) -> Actions:
        """Go to the frontier. If there is none, sample again: outcomes may be random, and rewards may have changed."""
        model, start = self.model, episode.state
        if not self._is_exhausted(start):
            patience = MAX_MISSES if self.archive.usable else math.inf
            for action in strategies.explore_frontier(episode, self.frontier, self.rng, self.horizon, patience):
                self._exploit_share, self._exhausted_streak = EXPLORING_SHARE, 0
                yield action
                if self._plans_fail:
                    return
            if episode.steps:
                return
            self._exhausted[start] = model.n_edges
        self._exhausted_streak += 1
        if self._starts_vary and self._exhausted_streak < EXHAUSTED_STARTS:
            return
        self._exploit_share = DETERMINISTIC_SHARE if model.is_deterministic else STOCHASTIC_SHARE
        if model.is_deterministic and not model.has_rewards and self.episodes % TOUR_PERIOD == 0:
            yield from self._for_a_while(strategies.tour_subgoals(episode, model, self.rng))
        yield from self._explore_optimistically(episode)

    def _explore_optimistically(self, episode: Episode) -> Actions:
        return self._for_a_while(strategies.explore_optimistically(episode, self.optimism, self.rng))

    def _explore_until_done(self, episode: Episode) -> Actions:
        """For an env that cannot be reset now."""
        while True:
            if not self._plans_fail:
                yield from strategies.explore_frontier(episode, self.frontier, self.rng, NO_HORIZON)
            # A search that finds no frontier covers the whole graph, so the wait for the next grows with that.
            yield from islice(self._explore_optimistically(episode), 20 + self.model.n_states // 50)

    def _exploit(self, episode: Episode) -> Actions:
        """Follow the expected values. Where keys hide part of the state, every other episode replays the best."""
        model, archive = self.model, self.archive
        episode.exploits = True
        if archive.usable and not model.is_deterministic and len(archive.best) > 1 and self.rng.random() < 0.5:
            yield from replay(episode, archive.best)
        if not (episode.steps and archive.usable):
            model.solve(BACKUPS_PER_STEP * (self.steps - self._solved_at))
            self._solved_at = self.steps
            yield from self._for_a_while(strategies.exploit(episode, model, self.rng))

    def _for_a_while(self, actions: Actions) -> Actions:
        """Long enough to cross the graph and come back. The episode itself might never end."""
        return islice(actions, max(1000, 2 * self.model.n_states))
