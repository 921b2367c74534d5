"""The default search where chance plays a part and there are few states: sample each action in each, and solve.

Averages over fixed action sequences undervalue a plan that reacts to each outcome. Values on a table of states do not.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np

from sb3_subgoals.graph.memory import NeighbourMemory
from sb3_subgoals.planning.archive.beam import Beam, Scales
from sb3_subgoals.planning.archive.elites import advantage, ending_value
from sb3_subgoals.planning.archive.tracking import TrackingSearch
from sb3_subgoals.planning.simulators.models import LIVE, N_SLOTS, RUNNING, TERMINATED, TRUNCATED, random_index
from sb3_subgoals.values.expected import ExpectedValues

DISCOUNT = 0.99
MAX_STATES = 2000
MAX_CLOCKED_STATES = 64  # while no step has led back, as none can in an env that counts its steps
FIRST_SLOT = N_SLOTS - MAX_STATES
SPARE_SLOT = FIRST_SLOT - 1  # those before it are the beam's
LEAST_SAMPLES, MAX_SAMPLES = 6, 1000  # of each action in each state
MAX_SWEEPS, BACKUPS_PER_CALL = 300, 50
AUDIT_SHARE = 0.2  # of the calls, while step counters are left out of the states
ENDED = -1

Identity = tuple[Any, ...]


def find_counters(identities: Sequence[Identity], depths: Sequence[float]) -> frozenset[int]:
    """The positions of the numbers that depend on the depth alone, and rise or fall with every step.

    >>> set(find_counters([(5, 0), (4, 1), (6, 1), (7, 2)], [0, 1, 1, 2]))
    {1}
    """

    def counts(values: Identity) -> bool:
        if not all(isinstance(value, Real) for value in values):
            return False
        readings = sorted(set(zip(depths, values, strict=True)))
        directions = {later > earlier if later != earlier else None for (_, earlier), (_, later) in pairwise(readings)}
        return len(readings) == len(set(depths)) > 2 and directions in ({True}, {False})

    return frozenset(position for position, values in enumerate(zip(*identities, strict=False)) if counts(values))


class Table:
    """Outcomes sampled from kept states.

    :param identity: Tells the simulator's working state from all others. A behaviour would not, as it may hide a key.
    """

    def __init__(self, simulator: Any, identity: Callable[[], Identity], baseline: float):
        self._simulator, self._identity, self._baseline = simulator, identity, baseline
        self._numbers: dict[Identity, int] = {}
        self._expected = ExpectedValues(NeighbourMemory(), DISCOUNT)
        self._samples = np.zeros(MAX_STATES, np.int64)  # by state, over all actions
        self._depths = np.full(MAX_STATES, np.nan)  # steps from the first state, by the way that found each
        self._depths[0], self._leads_back = 0, False
        self._pending: list[tuple[int, int, int, float]] = []
        self._walking = False
        self._streams = np.random.default_rng(0), np.random.default_rng(0)

    @property
    def is_full(self) -> bool:
        return len(self._numbers) >= (MAX_STATES if self._leads_back else MAX_CLOCKED_STATES)

    @property
    def is_ready(self) -> bool:
        """Whether every state that has been reached is well sampled."""
        return bool(self._samples[: len(self._numbers)].min() >= LEAST_SAMPLES * self._simulator.n_actions)

    def counters(self) -> frozenset[int]:
        """The parts of an identity that only count steps."""
        depths = {identity: depth for identity, depth in zip(self._numbers, self._depths, strict=False) if depth >= 0}
        return frozenset() if self._leads_back else find_counters(list(depths), list(depths.values()))

    def audit(self, calls: int, rng: np.random.Generator) -> bool:
        """Walk at random, and say whether each state acts as the kept one with its identity does, given the same luck.

        The two differ in their counters. An episode that ends in only the walk, at the usual reward, ran out of time.
        """
        simulator, (ours, theirs) = self._simulator, self._streams
        for _ in range(calls // 2):
            simulator.load(SPARE_SLOT if self._walking else LIVE)
            state, action = self._numbers.get(self._identity()), random_index(simulator.n_actions, rng)
            ours.bit_generator.state = theirs.bit_generator.state = np.random.PCG64(rng.integers(2**63)).state
            reward, _, outcome = simulator.advance(action, 1, ours)
            simulator.save(SPARE_SLOT)
            reached, self._walking = self._identity(), outcome == RUNNING
            # Even with nothing to compare: an env's own generators are reseeded only when the stream changes.
            simulator.load(LIVE if state is None else FIRST_SLOT + state)
            kept_reward, _, kept_outcome = simulator.advance(action, 1, theirs)
            timed_out = not self._walking or kept_outcome == TRUNCATED
            same_way = timed_out or (kept_outcome == RUNNING and self._identity() == reached)
            if state is not None and not (same_way and reward == kept_reward):
                return False
        return True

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
    """Tracks routes on half of the calls until the table is ready, and on all for good if the states prove too many.

    An env's own step counters would make every state new. They are left out for as long as they make no difference.
    """

    def __init__(self, beam: Beam, scales: Scales, identity: Callable[[], Identity]):
        super().__init__(beam, scales, None)
        self._whole_identity, self._given_up = identity, False
        self._counters: frozenset[int] = frozenset()
        self._behaviour = np.zeros(len(beam.archive.cell_size))

    def restart(self, simulator: Any) -> None:
        super().restart(simulator)
        self._table = Table(simulator, self._identity, self.scales.baseline)

    def think(self, calls: int, rng: np.random.Generator, last: bool = True) -> None:
        stop = self.simulator.calls() + calls
        if not self._given_up:
            self._sample(calls, rng)
            if self._given_up and not self._counters and (counters := self._table.counters()):
                self._counters, self._table = counters, Table(self.simulator, self._identity, self.scales.baseline)
                self._sample(stop - self.simulator.calls(), rng)
        if not self._trusts_table:
            super().think(stop - self.simulator.calls(), rng, last)

    def act(self, rng: np.random.Generator) -> int:
        tracked = super().act(rng)
        return self._table.best_action(self._state) if self._trusts_table else tracked

    @property
    def _trusts_table(self) -> bool:
        return not self._given_up and self._table.is_ready

    def _identity(self) -> Identity:
        whole = self._whole_identity()
        if not self._counters:
            return whole
        self.simulator.describe(self._behaviour)  # a counter that the env shows is there to be acted on
        rest = (value for position, value in enumerate(whole) if position not in self._counters)
        return (self._behaviour.tobytes(), *rest)

    def _sample(self, calls: int, rng: np.random.Generator) -> None:
        table, stop = self._table, self.simulator.calls() + calls
        self.simulator.load(LIVE)
        self._state = table.keep()
        table.sample(calls // 2, rng)
        sound = table.is_full or not self._counters or table.audit(int(calls * AUDIT_SHARE), rng)
        if sound and table.is_ready:
            table.sample(stop - self.simulator.calls(), rng)
        self._given_up = table.is_full or not sound
