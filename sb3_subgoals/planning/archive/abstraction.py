"""State abstraction for the table: which parts of an env's state to leave out, and a running test that this is sound.

Step counters, running totals and stored noise make every state new, though they seldom change what happens next.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from sb3_subgoals.planning.simulators.models import LIVE, N_SLOTS, RUNNING, TRUNCATED, random_index
from sb3_subgoals.planning.simulators.synchronisers import Synchroniser

WALK_SLOT = N_SLOTS - 1  # the table's slots lie below it, and a beam's below those
WALKS, WALK_CALLS = 2, 20  # two tell a counter from a position; they are short, since the audit catches mistakes
LEAST_CHANGES = 6  # fewer values may all differ by chance
LONGEST_WALK = 1000  # of the audit; a time limit that is further off hardly affects the next action
MAX_ENDINGS = 12  # in a row, before the audit takes a state for a dead end

Identity = tuple[Any, ...]
Walks = Sequence[Sequence[Identity]]


def find_counters(walks: Walks) -> frozenset[int]:
    """The positions of the numbers that depend on the step alone, and rise or fall with every step.

    >>> set(find_counters([[(5, 0), (6, 1), (7, 2)], [(5, 0), (4, 1)]]))
    {1}
    """

    def counts(series: Sequence[Identity]) -> bool:
        longest = max(series, key=len)
        if not all(isinstance(value, Real) for value in longest) or any(one != longest[: len(one)] for one in series):
            return False
        return len(longest) > 2 and {np.sign(float(b) - float(a)) for a, b in pairwise(longest)} in ({1}, {-1})

    return _positions(walks, counts)


def find_transients(walks: Walks) -> frozenset[int]:
    """The positions of the values that change on most steps, and never come back.

    >>> set(find_transients([[(step % 2, step > 3, step**2 % 17) for step in range(8)]]))
    {2}
    """

    def passes(series: Sequence[Identity]) -> bool:
        changes = sum(a != b for one in series for a, b in pairwise(one))
        fresh = sum(len(set(one)) - 1 for one in series)
        return changes == fresh >= max(LEAST_CHANGES, sum(len(one) - 1 for one in series) / 2)

    return _positions(walks, passes)


def _positions(walks: Walks, test: Callable[[Sequence[Identity]], bool]) -> frozenset[int]:
    columns = zip(*(zip(*walk, strict=False) for walk in walks), strict=False)
    return frozenset(position for position, series in enumerate(columns) if test(series))


class Abstraction(NamedTuple):
    left_out: frozenset[int]  # positions in a synchroniser's identity
    counters: frozenset[int]  # those that count steps, whether left out or not
    clocks: list[int]  # axes of the behaviour that count steps

    def __call__(self, identity: Identity) -> Identity:
        return tuple([value for position, value in enumerate(identity) if position not in self.left_out])


def propose_abstractions(sync: Synchroniser, rng: np.random.Generator) -> list[Abstraction]:
    """From random walks: the abstractions worth trying, coarsest first. The last leaves nothing out."""
    simulator, behaviour = sync.simulator, np.zeros(sync.behaviour_size)
    identities: list[list[Identity]] = [[] for _ in range(WALKS)]
    behaviours: list[list[Identity]] = [[] for _ in range(WALKS)]
    for walk, shown in zip(identities, behaviours, strict=True):
        simulator.load(LIVE)
        for call in range(WALK_CALLS + 1):
            if call and simulator.advance(random_index(simulator.n_actions, rng), 1, rng)[2] != RUNNING:
                simulator.load(WALK_SLOT)
                continue
            simulator.save(WALK_SLOT)
            simulator.describe(behaviour)
            walk.append(sync.identity())
            shown.append(tuple(behaviour.tolist()))
    counters, clocks = find_counters(identities), sorted(find_counters(behaviours))
    choices = dict.fromkeys([counters | find_transients(identities), counters, frozenset[int]()])
    return [Abstraction(left_out, counters, clocks) for left_out in choices]


class Audit:
    """Walks on from the live state, and tests that each state acts as its representative in the table does.

    Both take the same action with the same random numbers. If only the walk's episode ends, its time has run out.
    That must always happen at one time, the ``horizon``, and add one ``final_reward``.
    """

    def __init__(self, sync: Synchroniser, abstraction: Abstraction):
        self._sync, self._abstraction = sync, abstraction
        self.horizon: int | None = None
        self.final_reward = 0.0
        self.calls = 0
        self._streams = np.random.default_rng(0), np.random.default_rng(0)
        self._behaviour = np.zeros(sync.behaviour_size)
        self._time = self._latest = self._endings = 0
        self._walking = self._greedy = False

    def run(
        self, representative: Callable[[], tuple[int, int]], now: int, calls: int, rng: np.random.Generator
    ) -> bool:
        """Go on for ``calls`` model calls, and say whether all agreed. Every other walk follows the table's policy.

        :param representative: Gives the slot that represents the working state, and its best action; -1 if unknown
        :param now: The live env's steps so far
        """
        simulator = self._sync.simulator
        self.calls += calls
        for _ in range(calls // 2):
            simulator.load(WALK_SLOT if self._walking else LIVE)
            if not self._walking:
                simulator.save(WALK_SLOT)
                self._time, self._walking, self._greedy, self._endings = now, True, not self._greedy, 0
            slot, action = representative()
            if action < 0 or not self._greedy:
                action = random_index(simulator.n_actions, rng)
            if not self._compare(slot, action, rng):
                return False
            patience = 1 if self._greedy else MAX_ENDINGS
            self._walking &= self._endings < patience and self._time < now + LONGEST_WALK
        return True

    def _compare(self, slot: int, action: int, rng: np.random.Generator) -> bool:
        simulator, (ours, theirs), time = self._sync.simulator, self._streams, self._time + 1
        ours.bit_generator.state = theirs.bit_generator.state = np.random.PCG64(rng.integers(2**63)).state
        reward, outcome, reached = self._step(action, ours)
        if outcome == RUNNING:
            simulator.save(WALK_SLOT)
            self._time, self._latest, self._endings = time, max(self._latest, time), 0
        else:  # the walk tries another action from the same state, so as to last until the horizon
            self._endings += 1
        # Even with nothing to compare: an env's own generators are reseeded only when the stream changes.
        simulator.load(LIVE if slot < 0 else slot)
        kept_reward, kept_outcome, kept_reached = self._step(action, theirs)
        if slot < 0 or kept_outcome == TRUNCATED:
            return True
        if outcome == RUNNING or kept_outcome != RUNNING:
            alike = (reward, outcome, reached) == (kept_reward, kept_outcome, kept_reached)
            return alike or time == self.horizon or (outcome == TRUNCATED and reward == kept_reward)
        self._walking = False
        if self.horizon is None:
            self.horizon, self.final_reward = time, reward - kept_reward
        return self._latest < time == self.horizon and bool(np.isclose(reward - kept_reward, self.final_reward))

    def _step(self, action: int, rng: np.random.Generator) -> tuple[float, int, Any]:
        simulator = self._sync.simulator
        reward, _, outcome = simulator.advance(action, 1, rng)
        if outcome != RUNNING:
            return reward, outcome, None
        simulator.describe(self._behaviour)
        self._behaviour[self._abstraction.clocks] = 0
        return reward, outcome, (self._abstraction(self._sync.identity()), self._behaviour.tobytes())
