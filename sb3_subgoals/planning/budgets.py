"""The budget of a planner that is given none."""

import time

import numpy as np

from sb3_subgoals.planning.simulators.models import LIVE, START, Simulator, runs_compiled

COMPILED_BUDGET = 50_000  # a few milliseconds
PYTHON_BUDGET = 4_000  # under a second on most envs
LEAST_BUDGET = 62  # six halvings; with less, a search sees nothing
SECONDS = 1.0  # the longest that a user should wait for an action unasked
TIMED_CALLS = 8  # enough for one to go uninterrupted


def default_budget(simulator: Simulator) -> int:
    """A fixed number, so that a seed repeats a run. Only for a slow simulator is it halved, until it takes a second."""
    if runs_compiled(simulator):
        return COMPILED_BUDGET
    rng, seconds, budget = np.random.default_rng(0), [], PYTHON_BUDGET
    for call in range(TIMED_CALLS):
        started = time.perf_counter()
        simulator.load(LIVE)
        simulator.advance(call % simulator.n_actions, 1, rng)
        simulator.save(START)
        seconds.append(time.perf_counter() - started)
    while budget * min(seconds) > SECONDS and budget > LEAST_BUDGET:  # the least is the one that nothing interrupted
        budget //= 2
    return budget
