"""The default search where chance plays a part and there are few states: sample each action in each, and solve.

Averages over fixed action sequences undervalue a plan that reacts to each outcome. Values on a table of states do not.
States are told apart by the simulator's own state, so the observation may be of any type, noisy or partial.
"""

from collections import Counter
from typing import Any

import numpy as np
from scipy import sparse

from sb3_subgoals.planning.archive.abstraction import (
    WALK_CALLS,
    WALK_SLOT,
    WALKS,
    Abstraction,
    Audit,
    Identity,
    propose_abstractions,
)
from sb3_subgoals.planning.search import Search
from sb3_subgoals.planning.simulators.models import LIVE, N_SLOTS, RUNNING, TERMINATED
from sb3_subgoals.planning.simulators.synchronisers import Synchroniser
from sb3_subgoals.planning.tree import Tree

TABLE_DISCOUNT = 0.999  # all but undiscounted, yet sooner is better
# The table is solved again at every env step, so its size and the steps solved for are capped.
MAX_STATES, MAX_PAIRS, LONGEST_HORIZON = 2000, 100_000, 300
# With this many states, this share of samples must have met a known one. Otherwise states are taken never to recur.
TRIAL_STATES, LEAST_RECURRENCE = 256, 0.1
LEAST_SAMPLES = 2  # of an action that draws random numbers, before the table is used
MAX_SAMPLES = 300  # of such an action with no risk: its outcomes' chances are then known to about 0.03
RISK_WEIGHT = 8  # more samples go where an outcome ends the episode or changes the reward, as errors there cost most
BATCH_CALLS = 256  # between checks, so that a table that will fail wastes few
AUDIT_SHARE, AUDIT_CALLS = 0.2, 10_000  # the audit takes a share of the calls, until it has had enough to be trusted

PAIR = np.dtype([("samples", np.int64), ("endings", np.int64), ("rewards", float), ("squares", float), ("drew", bool)])


def table_capacity(sync: Synchroniser) -> int:
    """How many states a table may keep, leaving a beam room for two depths of one state's offspring."""
    n_actions = sync.simulator.n_actions
    capacity = min(MAX_STATES, MAX_PAIRS // n_actions, sync.slots // 2)
    return capacity if 2 * n_actions < min(sync.slots, N_SLOTS) - capacity - 8 else 0


def backward_induction(transitions: Any, rewards: np.ndarray, steps: int, final_reward: float) -> np.ndarray:
    """Q(s, a) with ``steps`` to go.

    :param transitions: (states x actions, states): of going on from each state. What a row lacks of 1 ends the episode.
    :param rewards: (states, actions): the mean, or -inf for an action that is not known

    >>> backward_induction(np.array([[1.0], [0.0]]), np.array([[1.0, 2.5]]), 2, 0.0).round(2).tolist()
    [[3.5, 2.5]]
    """
    values = np.full(len(rewards), final_reward)
    for _ in range(steps):
        action_values = rewards + TABLE_DISCOUNT * (transitions @ values).reshape(rewards.shape)
        values, before = action_values.max(axis=1), values
        values[values == -np.inf] = 0.0
        if (values == before).all():
            break
    return action_values


class Table:
    """Outcomes sampled from kept states. An action that draws no random number needs one sample."""

    def __init__(self, sync: Synchroniser, abstraction: Abstraction, capacity: int):
        self._sync, self._abstraction, self._capacity = sync, abstraction, capacity
        self._numbers: dict[Identity, int] = {}
        self._pairs = np.zeros((capacity, sync.simulator.n_actions), PAIR)
        self._arrivals: Counter[tuple[int, int]] = Counter()  # by pair and next state
        self._best = np.zeros(0, np.int64)
        self._overflowed = False

    @property
    def is_too_large(self) -> bool:
        """Whether the states are too many, or never recur."""
        states = len(self._numbers)
        return self._overflowed or (states >= TRIAL_STATES and states > (1 - LEAST_RECURRENCE) * self._arrivals.total())

    @property
    def is_closed(self) -> bool:
        """Whether every action has been sampled in every state that has been reached."""
        return not self._lacking().any()

    def keep(self) -> int:
        """The number of the simulator's working state, which is saved if it is new; -1 if there is no room."""
        identity = self._abstraction(self._sync.identity())
        if (number := self._numbers.get(identity, -1)) < 0:
            self._overflowed |= len(self._numbers) == self._capacity
            if not self._overflowed:
                number = self._numbers[identity] = len(self._numbers)
                self._sync.simulator.save(self._slot(number))
        return number

    def representative(self) -> tuple[int, int]:
        """The slot of the kept state that represents the working state, and its best action; each -1 if unknown."""
        number = self._find()
        return self._slot(number) if number >= 0 else -1, self.best_action(number)

    def best_action(self, state: int) -> int:
        """As of the last ``solve``; -1 if none is known."""
        return int(self._best[state]) if 0 <= state < len(self._best) else -1

    def sample(self, calls: int, rng: np.random.Generator) -> bool:
        """Take up to ``calls`` samples where they are most needed, and say whether any was."""
        wanted = self._lacking()
        if not wanted.any():
            wanted = self._shares(calls)
        chosen = np.repeat(np.arange(wanted.size), wanted.ravel())[:calls]
        for pair in chosen.tolist():
            self._try(pair, rng)
        return len(chosen) > 0

    def solve(self, steps: int, final_reward: float) -> None:
        pairs = self._pairs[: len(self._numbers)]
        samples = pairs["samples"]
        sources, targets = np.array(list(self._arrivals), np.int64).reshape(-1, 2).T
        shares = np.fromiter(self._arrivals.values(), float) / samples.ravel()[sources]
        transitions = sparse.csr_array((shares, (sources, targets)), shape=(pairs.size, len(pairs)))
        rewards = np.where(samples > 0, pairs["rewards"] / samples.clip(1), -np.inf)
        best = backward_induction(transitions, rewards, steps, final_reward).argmax(axis=1)
        self._best = np.where(samples.any(axis=1), best, -1)

    def _lacking(self) -> np.ndarray:
        pairs = self._pairs[: len(self._numbers)]
        unsampled = pairs["samples"] == 0
        return (unsampled if unsampled.any() else pairs["drew"] & (pairs["samples"] < LEAST_SAMPLES)).astype(np.int64)

    def _shares(self, calls: int) -> np.ndarray:
        """The samples to take of each pair, so that all end up in proportion to their weights."""
        pairs = self._pairs[: len(self._numbers)]
        samples, drew = pairs["samples"], pairs["drew"]
        spread = np.sqrt(np.maximum(pairs["squares"] / samples - (pairs["rewards"] / samples) ** 2, 0))
        spread *= spread > 1e-6 * np.abs(pairs["rewards"] / samples)
        weights = drew * (1 + RISK_WEIGHT * (pairs["endings"] / samples + spread / (spread.max() or 1)))
        level = min((samples[drew].sum() + calls) / (weights.sum() or 1), MAX_SAMPLES)
        return np.ceil(level * weights - samples).clip(0).astype(np.int64)

    def _try(self, pair: int, rng: np.random.Generator) -> None:
        simulator = self._sync.simulator
        state, action = divmod(pair, simulator.n_actions)
        samples, endings, rewards, squares, drew = self._pairs[state, action].item()
        simulator.load(self._slot(state))
        before = None if drew else simulator.randomness(rng)
        reward, _, outcome = simulator.advance(action, 1, rng)
        drew = drew or simulator.randomness(rng) != before
        # A representative's time may run out where that of the states it stands for does not.
        ended = outcome == TERMINATED or not self._abstraction.left_out
        target = self.keep() if outcome == RUNNING else -1 if ended else self._find()
        if target >= 0:
            self._arrivals[pair, target] += 1
        self._pairs[state, action] = samples + 1, endings + (target < 0), rewards + reward, squares + reward**2, drew

    def _find(self) -> int:
        return self._numbers.get(self._abstraction(self._sync.identity()), -1)

    def _slot(self, state: int) -> int:
        return WALK_SLOT - 1 - state


class TableSearch(Search):
    """Shares the calls with another search until the table is closed, and gives way to it if states are too many."""

    def __init__(self, sync: Synchroniser, fallback: Search, capacity: int, rng: np.random.Generator):
        self._sync, self.fallback, self._capacity = sync, fallback, capacity
        # With its own stream and a fixed share, a table that comes to nothing leaves no mark on the other search.
        (self._rng,) = rng.spawn(1)
        self.abstractions: list[Abstraction] | None = None  # those not yet refuted; the first is in use
        self.table: Table | None = None
        self.uses_table = False

    @property
    def tree(self) -> Tree:
        return self.fallback.tree

    @property
    def least_calls(self) -> int:
        return self.fallback.least_calls

    @property
    def keeps_plan(self) -> bool:
        return self.fallback.keeps_plan and not self.uses_table

    def restart(self, simulator: Any) -> None:
        self.simulator, self._time = simulator, 0
        self.table, self.uses_table = None, False
        self._counters: list[list[float]] = []  # their last three readings
        self.fallback.restart(simulator)

    def drift(self) -> None:
        self.fallback.drift()

    def test_plan(self, sync: Synchroniser, calls: int, rng: np.random.Generator) -> None:
        if not self.uses_table:
            self.fallback.test_plan(sync, calls, rng)

    def think(self, calls: int, rng: np.random.Generator, last: bool = True) -> None:
        stop, left = self.simulator.calls() + calls, calls
        if self.abstractions is None and calls >= 2 * WALKS * WALK_CALLS:
            self.abstractions = propose_abstractions(self._sync, self._rng)
        if self.abstractions and self._was_reset():
            self.restart(self.simulator)
        if self.abstractions:
            left = calls // 2
        while self.abstractions and not self._fill(stop - left, stop, self._rng):
            assert self.table is not None
            self.abstractions = [] if self.table.is_too_large else self.abstractions[1:]  # the others are finer still
            if self.uses_table:
                self.fallback.restart(self.simulator)
            self.table, self.uses_table = None, False
        if not self.uses_table:
            self.fallback.think(min(left, stop - self.simulator.calls()), rng, last)

    def act(self, rng: np.random.Generator) -> int:
        if self.table and self.uses_table:
            self._solve()
            action = self.table.best_action(self._state)
        else:
            action = self.fallback.act(rng)
        self._time += 1
        return action if action >= 0 else int(rng.integers(self.simulator.n_actions))

    def _was_reset(self) -> bool:
        """Whether a step counter has turned back, as after a reset that nobody announced."""
        assert self.abstractions
        self.simulator.load(LIVE)
        counters = self.abstractions[0].counters
        reading = [value for position, value in enumerate(self._sync.identity()) if position in counters]
        if reading not in self._counters[-1:]:
            self._counters = [*self._counters[-2:], reading]
        triples = zip(*self._counters, strict=False) if len(self._counters) == 3 else ()
        return any((second > first) != (third > second) for first, second, third in triples)

    def _fill(self, share: int, stop: int, rng: np.random.Generator) -> bool:
        """Sample and audit until ``share`` calls, or ``stop`` once it is used. Say whether the abstraction holds."""
        assert self.abstractions
        simulator, abstraction = self.simulator, self.abstractions[0]
        if self.table is None:
            self.table, self._audit = Table(self._sync, abstraction, self._capacity), Audit(self._sync, abstraction)
        table, audit = self.table, self._audit
        simulator.load(LIVE)
        self._state, busy = table.keep(), True
        while busy and (calls := min((stop if self.uses_table else share) - simulator.calls(), BATCH_CALLS)) > 0:
            auditing = bool(abstraction.left_out) and (audit.calls < AUDIT_CALLS or not self.uses_table)
            audited = int(calls * AUDIT_SHARE) * auditing
            busy = table.sample(calls - audited, rng)
            if table.is_too_large:
                return False
            closing = not self.uses_table and table.is_closed
            if closing:
                self._solve()
            if not audit.run(table.representative, self._time, audited if busy else calls * auditing, rng):
                return False
            self.uses_table, busy = self.uses_table or closing, busy or auditing
        return not table.is_too_large

    def _solve(self) -> None:
        assert self.table is not None
        left = LONGEST_HORIZON + 1 if self._audit.horizon is None else max(self._audit.horizon - self._time, 1)
        self.table.solve(min(left, LONGEST_HORIZON), self._audit.final_reward * (left <= LONGEST_HORIZON))
