"""Planning for one env: keep up with it, search within the budget, and act."""

import time
from copy import deepcopy
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from sb3_subgoals.planning.archive.beam import Beam, Scales
from sb3_subgoals.planning.archive.calibration import calibrate
from sb3_subgoals.planning.archive.parallel import ParallelSearch
from sb3_subgoals.planning.archive.search import ArchiveSearch
from sb3_subgoals.planning.archive.storage import LOW_DIMENSIONS
from sb3_subgoals.planning.archive.table import SPARE_SLOT, TableSearch
from sb3_subgoals.planning.archive.tracking import TrackingSearch
from sb3_subgoals.planning.live_envs import FOREIGN_OBSERVATION, current_observation, has_been_reset, same_observation
from sb3_subgoals.planning.mcts.search import LONGEST_RUN, Limits, TreeSearch
from sb3_subgoals.planning.settings import MCTS, ArchiveSettings, Settings
from sb3_subgoals.planning.simulators.env_simulator import Hooks
from sb3_subgoals.planning.simulators.models import N_SLOTS, runs_compiled
from sb3_subgoals.planning.simulators.synchronisers import Synchroniser, make_synchroniser

MOST_CHANCE_CALLS = 1000
MAX_ACTIONS = N_SLOTS // 4  # a beam keeps two depths of offspring in the simulator's slots


class Controller:
    """Everything that a :class:`~sb3_subgoals.Planner` keeps for one of its envs."""

    def __init__(self, live: gym.Env, settings: Settings, hooks: Hooks, rng: np.random.Generator):
        self.settings, self.hooks, self.rng = settings, hooks, rng
        self._earlier_calls, self._cut_short = 0, False
        self._start_afresh(live)
        self._calls_per_second = 0.0
        self._numbered = isinstance(live.observation_space, gym.spaces.Discrete)

    @property
    def calls(self) -> int:
        return self._earlier_calls + (0 if self.sync.simulator is None else int(self.sync.simulator.calls()))

    def act(self, live: gym.Env, observation: Any, new_episode: bool, budget: int, deadline: float | None) -> int:
        """Choose an action, counted from 0, within ``budget`` model calls and by the deadline."""
        if self._cut_short:  # by Ctrl-C or an error, so the search may be half updated
            self._earlier_calls = self.calls
            self._start_afresh(live)
        self._cut_short = True
        first = self.search is None
        stop = self.calls + budget - 1  # the last call simulates the chosen action
        self._catch_up(live, observation, new_episode, budget)
        if first:  # the checks must not leave a small budget with nothing
            stop = max(stop, self.calls + budget // 2)
        keeps_plan = isinstance(self.search, ArchiveSearch | ParallelSearch)
        if deadline is not None:
            if keeps_plan:  # the plan of the step before, as time cannot be set aside afterwards
                affordable = int(self._calls_per_second * (deadline - time.perf_counter()) / 4)
                self._test_plan(min(affordable, stop - self.calls), budget)
            self._think_until(deadline, stop)
        elif keeps_plan:
            self.search.think(stop - self.calls - budget // 8, self.rng)
            self._test_plan(stop - self.calls, budget)
        self.search.think(stop - self.calls if deadline is None else 0, self.rng)
        action = self.search.act(self.rng)
        self.sync.expect(action, self.rng)
        self._cut_short = False
        return action

    def _start_afresh(self, live: gym.Env) -> None:
        self.sync: Synchroniser = make_synchroniser(live, self.hooks)
        self.search: Any = None
        self._observation: Any = None
        self._scales: Scales | None = None

    def _test_plan(self, calls: int, budget: int) -> None:
        """A beam would seize on a rare stroke of luck that the first checks missed, so new plans are replayed."""
        search = self.search.members[0] if isinstance(self.search, ParallelSearch) else self.search
        if search.unchecked:
            search.unchecked = False
            self.sync.test_for_chance(np.repeat(search.plan.actions, search.plan.ticks), calls // 2, self.rng)
            if self.sync.stochastic:
                self.search = self._beams(budget)
                self.search.restart(self.sync.simulator)

    def _catch_up(self, live: gym.Env, observation: Any, new_episode: bool, budget: int) -> None:
        if not has_been_reset(live):
            raise ValueError(f"The planner's env has never been reset. {FOREIGN_OBSERVATION}")
        shown = current_observation(live)
        if shown is not None and not same_observation(shown, observation):
            raise ValueError(FOREIGN_OBSERVATION)
        sync = self.sync
        state, stochastic = sync.state, sync.stochastic
        as_expected = sync.update(live, observation, budget // 2, self.rng)
        if not (as_expected or new_episode):
            sync.explain_surprise(budget // 4, self.rng)
        if shown is None:
            # With no observation to compare, a foreign one shows when it changes and the env does not.
            unmoved = sync.state == state and not (as_expected or new_episode)
            if unmoved and not same_observation(self._observation, observation):
                raise ValueError(FOREIGN_OBSERVATION)
            self._observation = deepcopy(observation)

        if self.search is None or stochastic != sync.stochastic:
            self.search = self._tree_search(self.settings) if isinstance(self.settings, MCTS) else self._beams(budget)
        elif as_expected and not new_episode:
            return
        elif stochastic and not new_episode and self.search.simulator is sync.simulator:
            self.search.drift()
            return
        self.search.restart(sync.simulator)

    def _beams(self, budget: int) -> ArchiveSearch | TrackingSearch | ParallelSearch:
        simulator, size = self.sync.simulator, self._behaviour_size()
        if simulator.n_actions > MAX_ACTIONS:
            raise ValueError(f"The archive search takes at most {MAX_ACTIONS} actions, not {simulator.n_actions}.")
        if self._scales is None:
            self._scales = calibrate(simulator, size, self.rng)
            self.sync.look_for_chance(min(budget // 4, MOST_CHANCE_CALLS), self.rng)
        affordable = max(budget // (8 * simulator.n_actions), 1)
        scales = self._scales._replace(repeat=int(self.settings.repeat or min(self._scales.repeat, affordable)))
        assert isinstance(self.settings, ArchiveSettings)
        width, policy = self.settings.width, self.hooks.rollout_policy is not None
        new_beam = partial(Beam, size, simulator.n_actions, self.sync.slots)
        if self.sync.stochastic and self._suits_a_table(scales):
            return TableSearch(Beam(size, simulator.n_actions, SPARE_SLOT), scales, self.sync.identity)
        if self.sync.stochastic:
            return TrackingSearch(new_beam(), scales, width, policy)
        threads = self.settings.threads if runs_compiled(simulator) else 1
        searches = [ArchiveSearch(new_beam(), scales, width, policy) for _ in range(threads)]
        return ParallelSearch(searches, self.rng) if threads > 1 else searches[0]

    def _suits_a_table(self, scales: Scales) -> bool:
        """Whether states look few, and the user has given nothing that only the other searches could use."""
        sync, hooks = self.sync, self.hooks
        few = scales.exact and (self._numbered or sync.behaviour_size <= LOW_DIMENSIONS)
        hints = hooks.rollout_policy or hooks.leaf_value or "heuristic" in getattr(sync.model, "own_methods", ())
        fits = sync.slots == N_SLOTS and sync.simulator.n_actions <= MAX_ACTIONS // 2
        return few and fits and not hints and self.settings == ArchiveSettings()

    def _tree_search(self, settings: MCTS) -> TreeSearch:
        model = self.sync.model
        own_methods = getattr(model, "own_methods", ())
        repeat = int(settings.repeat or getattr(model, "action_repeat", 1))
        expansion = settings.expansion(repeat, self.hooks.predicate is not None or "is_subgoal" in own_methods)
        if settings.pad_truncated and self._scales is None:
            self._scales = calibrate(self.sync.simulator, self.sync.behaviour_size, self.rng)
        step_reward = self._scales.baseline if self._scales else 0.0
        limits = Limits(
            int(settings.depth),
            float(settings.exploration),
            float(settings.discount),
            float(settings.rollout_discount),
            True,
            step_reward,
        )
        size = 0 if type(settings) is MCTS else self._behaviour_size()
        return TreeSearch(expansion, limits, getattr(settings, "macro_length", 1), size, self.sync.stochastic)

    def _behaviour_size(self) -> int:
        if self.sync.behaviour_size == 0:
            raise ValueError("The observation holds no numbers to tell states apart by. Give Planner a behaviour.")
        return self.sync.behaviour_size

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
