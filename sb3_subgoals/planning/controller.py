"""Planning for one env: keep up with it, search within the budget, and act."""

import time
from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np

from sb3_subgoals.planning.archive.calibration import Scales, calibrate
from sb3_subgoals.planning.budgets import default_budget
from sb3_subgoals.planning.choice import choose_search
from sb3_subgoals.planning.live_envs import FOREIGN_OBSERVATION, current_observation, has_been_reset, same_observation
from sb3_subgoals.planning.mcts.search import LONGEST_RUN
from sb3_subgoals.planning.search import Search
from sb3_subgoals.planning.settings import ArchiveSettings, Settings
from sb3_subgoals.planning.simulators.env_simulator import Hooks
from sb3_subgoals.planning.simulators.synchronisers import Synchroniser, make_synchroniser

MOST_CHANCE_CALLS = 1000  # for the first look; chance that it misses is caught when plans are replayed


class Controller:
    """Everything that a :class:`~sb3_subgoals.Planner` keeps for one of its envs."""

    search: Search
    budget: int

    def __init__(self, live: gym.Env, settings: Settings, hooks: Hooks, rng: np.random.Generator):
        self.settings, self.hooks, self.rng = settings, hooks, rng
        self._earlier_calls, self._cut_short = 0, False
        self._start_afresh(live)
        self._calls_per_second = 0.0

    @property
    def calls(self) -> int:
        return self._earlier_calls + (0 if self.sync.simulator is None else int(self.sync.simulator.calls()))

    def act(
        self, live: gym.Env, observation: Any, new_episode: bool, budget: int | None, deadline: float | None
    ) -> int:
        """Choose an action's number, within ``budget`` model calls (None for the default) and by the deadline."""
        if self._cut_short:  # by Ctrl-C or an error, so the search may be half updated
            self._earlier_calls = self.calls
            self._start_afresh(live)
        self._cut_short = True
        first, begun = self._chosen_for is None, self.calls
        try:
            self._catch_up(live, observation, new_episode, budget)
            stop = begun + self.budget - 1  # the last call simulates the chosen action
            if first:  # the checks must not leave a small budget with nothing
                stop = max(stop, self.calls + self.budget // 2)
            self._think(stop, deadline)
            action = self.search.act(self.rng)
            self.sync.expect(action, self.rng)
        finally:
            self.sync.release()
        self._cut_short = False
        return action

    def _start_afresh(self, live: gym.Env) -> None:
        self.sync: Synchroniser = make_synchroniser(live, self.hooks)
        self._chosen_for: tuple[bool, bool] | None = None
        self._observation: Any = None
        self._scales: Scales | None = None

    def _think(self, stop: int, deadline: float | None) -> None:
        if deadline is not None:
            if self.search.keeps_plan:  # the plan of the step before, as time cannot be set aside afterwards
                affordable = int(self._calls_per_second * (deadline - time.perf_counter()) / 4)
                self._test_plan(min(affordable, stop - self.calls))
            self._think_until(deadline, stop)
        elif self.search.keeps_plan:
            self.search.think(stop - self.calls - self.budget // 8, self.rng)
            self._test_plan(stop - self.calls)
        self.search.think(stop - self.calls if deadline is None else 0, self.rng)

    def _test_plan(self, calls: int) -> None:
        """A beam would seize on a rare outcome that the first checks missed, so new plans are replayed."""
        self.search.test_plan(self.sync, calls // 2, self.rng)
        self._choose_again()

    def _catch_up(self, live: gym.Env, observation: Any, new_episode: bool, budget: int | None) -> None:
        if not has_been_reset(live):
            raise ValueError(f"The planner's env has never been reset. {FOREIGN_OBSERVATION}")
        shown = current_observation(live)
        if shown is not None and not same_observation(shown, observation):
            raise ValueError(FOREIGN_OBSERVATION)
        sync, state = self.sync, self.sync.state
        as_expected = sync.update(live, observation, (budget or 0) // 2, self.rng)
        self.budget = budget or default_budget(sync.simulator)
        if not (as_expected or new_episode):
            sync.explain_surprise(self.budget // 4, self.rng)
        if shown is None:
            # With no observation to compare, a foreign one shows when it changes and the env does not.
            unmoved = sync.state == state and not (as_expected or new_episode or sync.noisy)
            if unmoved and not same_observation(self._observation, observation):
                raise ValueError(FOREIGN_OBSERVATION)
            self._observation = deepcopy(observation)

        if self._choose_again() or (as_expected and not new_episode):
            return
        if sync.stochastic and not new_episode and self._simulator is sync.simulator:
            self.search.drift()
        else:
            self._restart()

    def _choose_again(self) -> bool:
        """Start a search, unless nothing new is known about chance. Say whether one was started."""
        if self._chosen_for == self._chance():
            return False
        self.search = choose_search(self.settings, self.hooks, self.sync, self._calibrated, self.budget, self.rng)
        self._chosen_for = self._chance()
        self._restart()
        return True

    def _chance(self) -> tuple[bool, bool]:
        return self.sync.stochastic, self.sync.draws and isinstance(self.settings, ArchiveSettings)

    def _restart(self) -> None:
        self._simulator = self.sync.simulator
        self.search.restart(self._simulator)

    def _calibrated(self) -> Scales:
        if self._scales is None:
            self._scales = calibrate(self.sync.simulator, self.sync.behaviour_size, self.sync.draws, self.rng)
            if isinstance(self.settings, ArchiveSettings):
                self.sync.look_for_chance(min(self.budget // 4, MOST_CHANCE_CALLS), self.rng)
        return self._scales

    def _think_until(self, deadline: float, stop: int) -> None:
        """Search in slices, each sized to take half of the time that is left, since compiled code sees no clock."""
        begun = self.calls
        while (now := time.perf_counter()) < deadline and (before := self.calls) < stop:
            calls = max(min(int(self._calls_per_second * (deadline - now) / 2), LONGEST_RUN), self.search.least_calls)
            if self._calls_per_second * (deadline - now) < calls and before > begun:
                break
            self.search.think(min(calls, stop - before), self.rng, last=False)
            if self.calls == before:
                break
            self._calls_per_second = (self.calls - before) / (time.perf_counter() - now)
