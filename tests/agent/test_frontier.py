"""The frontier's plans, on graphs small enough to search by hand."""

import numpy as np
import pytest

from sb3_subgoals.agent.discovery_rates import ANY, DiscoveryRates
from sb3_subgoals.agent.frontier import Frontier, Plan, discovery_promise
from sb3_subgoals.agent.model import WorldModel

LEFT, RIGHT = range(2)
# Only state 3 has an untried action.
CORRIDOR = [(0, RIGHT, 1), (1, RIGHT, 2), (2, RIGHT, 3), (0, LEFT, 0), (1, LEFT, 0), (2, LEFT, 1), (3, LEFT, 2)]


def frontier_of(steps, fatal=()):
    """Steps are (state, action, next state), and states first appear in order. Every first try has a promise of 1/2."""
    model = WorldModel(n_actions=2, gamma=0.99, max_states=100)
    for step in steps:
        state, action, reached = step
        model.record(state, model.locate(state), action, reached, 0.0, step in fatal)
    model.rates = DiscoveryRates(2)
    return Frontier(model)


def test_the_promise_of_a_first_try():
    rates = DiscoveryRates(2)
    assert discovery_promise(rates.by_entry, rates.by_phase, LEFT, 0, RIGHT) == 1 / 2
    rates.by_phase[0, RIGHT] = 6, 3, 9  # tried, found, delay: a chance of 4/8, halved by a delay of 9/9
    rates.by_entry[ANY, RIGHT] = 6, 3
    rates.by_entry[LEFT, RIGHT] = 2, 0  # half as good after going left: (0 + 1) / (2 * 4/8 + 1)
    rates.by_entry[RIGHT, ANY] = 4, 1  # the 3 states that it found led to 1: (1 + 2) / (3 + 2), squared
    assert discovery_promise(rates.by_entry, rates.by_phase, LEFT, 0, RIGHT) == pytest.approx(0.6**2 / 8)


def test_a_plan_walks_to_the_untried_action_if_it_is_within_reach():
    frontier = frontier_of(CORRIDOR)
    assert frontier.plan(0, reach=3) is None
    assert frontier.plan(0, reach=4) == Plan(dict.fromkeys(range(4), RIGHT), last=3, expansions=4)


def test_a_masked_action_is_no_target():
    frontier = frontier_of(CORRIDOR)
    frontier.model.masked[3, RIGHT] = True
    assert frontier.plan(0, reach=99) is None


@pytest.mark.parametrize(("failed_tries", "last"), [(5, 0), (7, 3)])
def test_a_longer_walk_needs_a_greater_promise(failed_tries, last):
    """Going right in state 3 promises 1/2 for 4 steps. Going left here promises 1 / (failed_tries + 2) for 1."""
    frontier = frontier_of([step for step in CORRIDOR if step != (0, LEFT, 0)])
    frontier.model.rates.by_phase[0, LEFT] = failed_tries, 0, 0
    assert frontier.plan(0, reach=99).last == last


@pytest.mark.parametrize(
    ("misses", "is_fatal", "action"),
    [(1, False, LEFT), (3, False, RIGHT), (1, True, RIGHT)],
    ids=["2 steps", "4 steps", "32 steps"],
)
def test_an_unsure_shortcut_is_weighed_against_three_sure_steps(misses, is_fatal, action):
    miss = 0, LEFT, 0
    frontier = frontier_of([*CORRIDOR, (0, LEFT, 3), *[miss] * (misses - 1)], fatal=[miss] * is_fatal)
    assert frontier.plan(0, reach=99).actions[0] == action


def test_a_slip_off_the_plan_is_mended_by_the_shortest_way_back():
    frontier = frontier_of(CORRIDOR)
    plan = frontier.plan(2, reach=99)
    assert not frontier.rejoin(0, plan, reach=2) and set(plan.actions) == {2, 3}
    assert frontier.rejoin(0, plan, reach=3) and plan.actions == dict.fromkeys(range(4), RIGHT)
    assert frontier.plan(0, reach=99).actions == plan.actions  # the search left no marks behind


def test_a_rare_discovery_begins_a_phase():
    rates = DiscoveryRates(2)
    assert rates.count(0, LEFT, RIGHT, found=True) == 0
    assert not np.any([rates.count(0, LEFT, LEFT, found=False) for _ in range(10)])
    assert rates.count(0, LEFT, LEFT, found=True) == 1
