"""The default search where chance plays a part and there are few states: sample each action in each, and solve.

Averages over fixed action sequences undervalue a plan that reacts to each outcome. Values on a table of states do not.
"""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from sb3_subgoals.graph.memory import NeighbourMemory
from sb3_subgoals.planning.elites import advantage, ending_value
from sb3_subgoals.planning.models import LIVE, N_SLOTS, RUNNING, TERMINATED
from sb3_subgoals.planning.sweep import Scales, Sweep
from sb3_subgoals.planning.tracking import TrackingSearch
from sb3_subgoals.values.expected import ExpectedValues

DISCOUNT = 0.99
MAX_STATES = 2000
MAX_CLOCKED_STATES = 64  # while no step has led back, as none can in an env that counts its steps
FIRST_SLOT = N_SLOTS - MAX_STATES  # those before it are the sweep's
LEAST_SAMPLES, MAX_SAMPLES = 6, 1000  # of each action in each state
MAX_SWEEPS, BACKUPS_PER_CALL = 300, 50
ENDED = -1


class Table:
    """Outcomes sampled from kept states.

    :param identity: Tells the simulator's working state from all others. A behaviour would not, as it may hide a key.
    """

    def __init__(self, simulator: Any, identity: Callable[[], Hashable], baseline: float):
        self._simulator, self._identity, self._baseline = simulator, identity, baseline
        self._numbers: dict[Hashable, int] = {}
        self._expected = ExpectedValues(NeighbourMemory(), DISCOUNT)
        self._samples = np.zeros(MAX_STATES, np.int64)  # by state, over all actions
        self._depths = np.full(MAX_STATES, np.nan)  # steps from the first state, by the way that found each
        self._depths[0], self._leads_back = 0, False
        self._pending: list[tuple[int, int, int, float]] = []

    @property
    def is_full(self) -> bool:
        return len(self._numbers) >= (MAX_STATES if self._leads_back else MAX_CLOCKED_STATES)

    @property
    def is_ready(self) -> bool:
        """Whether every state that has been reached is well sampled."""
        return bool(self._samples[: len(self._numbers)].min() >= LEAST_SAMPLES * self._simulator.n_actions)

    def keep(self) -> int:
        """The number of the simulator's working state, which is saved if it is new."""
        known = len(self._numbers)
        number = self._numbers.setdefault(self._identity(), known)
        if number == known:
            self._simulator.save(FIRST_SLOT + number)
        return number

    def sample(self, calls: int, rng: np.random.Generator) -> None:
        """Try the least sampled states first, and of those the first found."""
        n_actions = self._simulator.n_actions
        while calls > 0 and not self.is_full:
            state = int(self._samples[: len(self._numbers)].argmin())
            done = int(self._samples[state])
            if done == MAX_SAMPLES * n_actions:
                return
            for action in range(done % n_actions, n_actions)[:calls]:
                self._try(state, action, rng)
                calls -= 1

    def best_action(self, state: int) -> int:
        """Solve for what has been sampled. The table must be ready."""
        expected, memory = self._expected, self._expected.memory
        if self._pending:
            sources, actions, targets, gains = map(np.array, zip(*self._pending, strict=True))
            self._pending.clear()
            memory.add(sources, actions, targets)
            expected.observe(memory.edge_index(sources, actions, targets), gains, targets == ENDED)
            backups = min(MAX_SWEEPS * len(memory), BACKUPS_PER_CALL * len(gains) + len(memory))
            expected.sweep(np.zeros(len(memory)), backups)
        return int(expected.best[memory.index([state])[0]])

    def _try(self, state: int, action: int, rng: np.random.Generator) -> None:
        self._simulator.load(FIRST_SLOT + state)
        reward, steps, outcome = self._simulator.advance(action, 1, rng)
        self._samples[state] += 1
        gain = advantage(reward, steps, self._baseline)
        if outcome == TERMINATED:
            gain, target = gain + ending_value(self._baseline, DISCOUNT), ENDED
        elif outcome == RUNNING and not self.is_full:
            known, target = len(self._numbers), self.keep()
            if target == known:
                self._depths[target] = self._depths[state] + 1
            self._leads_back |= bool(self._depths[target] <= self._depths[state])
        else:  # a time limit is no part of a state's identity
            target = self._numbers.get(self._identity(), ENDED)
        self._pending.append((state, action, target, gain))


class TableSearch(TrackingSearch):
    """Tracks routes on half of the calls until the table is ready, and on all for good if the states prove too many."""

    def __init__(self, sweep: Sweep, scales: Scales, identity: Callable[[], Hashable]):
        super().__init__(sweep, scales, None)
        self._identity, self._too_many = identity, False

    def restart(self, simulator: Any) -> None:
        super().restart(simulator)
        self._table = Table(simulator, self._identity, self.scales.baseline)

    def think(self, calls: int, rng: np.random.Generator, last: bool = True) -> None:
        stop = self.simulator.calls() + calls
        if not self._too_many:
            self.simulator.load(LIVE)
            self._state = self._table.keep()
            self._table.sample(calls // 2, rng)
            if self._table.is_ready:
                self._table.sample(stop - self.simulator.calls(), rng)
            self._too_many = self._table.is_full
        if not self._trusts_table:
            super().think(stop - self.simulator.calls(), rng, last)

    def act(self, rng: np.random.Generator) -> int:
        tracked = super().act(rng)
        return self._table.best_action(self._state) if self._trusts_table else tracked

    @property
    def _trusts_table(self) -> bool:
        return not self._too_many and self._table.is_ready
