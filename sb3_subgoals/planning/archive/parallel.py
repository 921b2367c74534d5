"""Several archive searches in threads, sharing one best plan. Compiled beams release the GIL."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from sb3_subgoals.planning.archive.search import ArchiveSearch
from sb3_subgoals.planning.search import Search
from sb3_subgoals.planning.simulators.models import LIVE, ModelSimulator
from sb3_subgoals.planning.simulators.synchronisers import Synchroniser
from sb3_subgoals.planning.tree import Tree


class ParallelSearch(Search):
    """The first member runs in the caller's thread, on the caller's simulator, which is charged for all calls."""

    def __init__(self, members: list[ArchiveSearch], rng: np.random.Generator):
        self.members = members
        self._streams = rng.spawn(len(members) - 1)
        self._pool = ThreadPoolExecutor(len(members) - 1)

    @property
    def tree(self) -> Tree:
        return self.members[0].tree

    @property
    def least_calls(self) -> int:
        return sum(member.least_calls for member in self.members)

    @property
    def keeps_plan(self) -> bool:
        return True

    def test_plan(self, sync: Synchroniser, calls: int, rng: np.random.Generator) -> None:
        self.members[0].test_plan(sync, calls, rng)

    def restart(self, simulator: ModelSimulator) -> None:
        self.simulator = simulator
        self.members[0].restart(simulator)
        for member in self.members[1:]:
            # Padding keeps the arrays that each thread writes at every step off the others' cache lines.
            state, counters = (np.pad(array, 16)[16:-16] for array in (simulator.state, simulator.counters))
            member.restart(simulator._replace(state=state, counters=counters, slots=np.zeros(simulator.slots.shape)))

    def think(self, calls: int, rng: np.random.Generator, last: bool = True) -> None:
        leader, *helpers = self.members
        before = sum(helper.simulator.calls() for helper in helpers)
        share, jobs = calls // len(self.members), []
        for helper, stream in zip(helpers, self._streams, strict=True):
            helper.simulator.slots[LIVE] = self.simulator.slots[LIVE]
            jobs.append(self._pool.submit(helper.think, share, stream))
        leader.think(share, rng)
        for job in jobs:
            job.result()
        made = sum(helper.simulator.calls() for helper in helpers) - before
        self.simulator.counters[0] += made
        leader.calls_at_step += made

    def act(self, rng: np.random.Generator) -> int:
        for member in self.members:
            member.settle_plan()
        best = max(self.members, key=lambda one: (one.plan_value(), one.plan.steps.sum()))
        for member in self.members:
            if member is not best:
                member.take_plan(best.plan)
        actions = [member.pop_action(rng) for member in self.members]
        return actions[0]
