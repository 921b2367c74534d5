"""The default search where chance plays a part and there are few states: sample each action in each, and solve.

Averages over fixed action sequences undervalue a plan that reacts to each outcome. Values on a table of states do not.
"""

from typing import Any

import numpy as np

from sb3_subgoals.graph.memory import NeighbourMemory
from sb3_subgoals.planning.elites import advantage, ending_value
from sb3_subgoals.planning.models import FIRST_FREE_SLOT, LIVE, RUNNING, TERMINATED
from sb3_subgoals.planning.tracking import TrackingSearch
from sb3_subgoals.values.expected import ExpectedValues

DISCOUNT = 0.99
MAX_STATES, MAX_SAMPLES = 2000, 1000  # the samples are of one action in one state
MAX_SWEEPS, BACKUPS_PER_CALL = 300, 50
SURVIVAL = 1e-9  # for each step, so that the agent keeps clear of endings while it knows of no prize
ENDED = -1  # the state after an ending or a prize


class Table:
    """Outcomes sampled from kept states. None looks past a prize, which may change what behaviours do not show."""

    def __init__(self, simulator: Any, behaviour_size: int, baseline: float):
        self.simulator, self.baseline = simulator, baseline
        self.numbers: dict[bytes, int] = {}
        self.expected = ExpectedValues(NeighbourMemory(), DISCOUNT)
        self.prized: set[tuple[int, int]] = set()  # the states and actions that have paid
        self._behaviour = np.empty(behaviour_size)
        self._samples = np.zeros(MAX_STATES, np.int64)  # by state, over all actions
        self._pending: list[tuple[int, int, int, float]] = []

    @property
    def is_full(self) -> bool:
        return len(self.numbers) == MAX_STATES

    def number(self, *, renew: bool = False) -> int:
        """Of the simulator's working state, which is kept if it is the first with its behaviour."""
        self.simulator.describe(self._behaviour)
        known = len(self.numbers)
        number = self.numbers.setdefault(self._behaviour.tobytes(), known)
        if renew or number == known:
            self.simulator.save(FIRST_FREE_SLOT + number)
        return number

    def sample(self, calls: int, rng: np.random.Generator) -> None:
        """Try the least sampled states first, and of those the first found."""
        n_actions = self.simulator.n_actions
        while calls > 0 and not self.is_full:
            state = int(self._samples[: len(self.numbers)].argmin())
            done = int(self._samples[state])
            if done == MAX_SAMPLES * n_actions:
                return
            for action in range(done % n_actions, n_actions)[:calls]:
                self._try(state, action, rng)
                calls -= 1

    def best_action(self, state: int) -> int:
        """Solve for what has been sampled; -1 if nothing is known of ``state``."""
        expected, memory = self.expected, self.expected.memory
        if self._pending:
            *transitions, gains = map(np.array, zip(*self._pending, strict=True))
            self._pending.clear()
            memory.add(*transitions)
            expected.observe(memory.edge_index(*transitions), gains, transitions[2] == ENDED)
            backups = min(MAX_SWEEPS * len(memory), BACKUPS_PER_CALL * len(gains) + len(memory))
            expected.sweep(np.full(len(memory), SURVIVAL), backups)
        index = memory.index([state])[0]
        return int(expected.best[index]) if index >= 0 and memory.states["visits"][index] else -1

    def _try(self, state: int, action: int, rng: np.random.Generator) -> None:
        self.simulator.load(FIRST_FREE_SLOT + state)
        reward, steps, outcome = self.simulator.advance(action, 1, rng)
        self._samples[state] += 1
        gain = advantage(reward, steps, self.baseline)
        if gain > 0 and outcome == RUNNING:
            self.prized.add((state, action))
        if outcome == TERMINATED or gain > 0:
            self._pending.append((state, action, ENDED, gain + (outcome == TERMINATED) * self._ending))
        elif outcome == RUNNING and not self.is_full:  # a time limit says nothing of the state
            self._pending.append((state, action, self.number(), gain))
        elif gain < 0:
            self._pending.append((state, action, ENDED, gain))

    @property
    def _ending(self) -> float:
        return ending_value(self.baseline, DISCOUNT)


class TableSearch(TrackingSearch):
    """Acts on a table, and goes over to tracking routes for good if the states prove too many."""

    _table: Table | None = None
    _too_many = False

    def restart(self, simulator: Any) -> None:
        super().restart(simulator)
        self._too_many |= self.sweep.slots <= FIRST_FREE_SLOT + MAX_STATES
        self._table = None

    def think(self, calls: int, rng: np.random.Generator, last: bool = True) -> None:
        if self._too_many:
            return super().think(calls, rng, last)
        if self._table is None:
            self._table = Table(self.simulator, self.sweep.tree.behaviours.shape[1], self.scales.baseline)
        self.simulator.load(LIVE)
        self._state = self._table.number(renew=True)
        self._table.sample(calls, rng)
        self._too_many = self._table.is_full

    def act(self, rng: np.random.Generator) -> int:
        if self._table is None:
            return super().act(rng)
        action = self._table.best_action(self._state)
        if self._too_many or (self._state, action) in self._table.prized:
            self._table = None
        return action if action >= 0 else super().act(rng)
