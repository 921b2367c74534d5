"""Following a route under chance. Values are worked out with a discount of 0.9 and a detour cost of 1.5."""

import numpy as np
import pytest

from sb3_subgoals.planning.archive.beam import Beam
from sb3_subgoals.planning.archive.calibration import Scales
from sb3_subgoals.planning.archive.route import ACTUAL, WORKING, new_route, set_route
from sb3_subgoals.planning.archive.tracking import TrackingSearch
from sb3_subgoals.planning.simulators.models import LIVE
from tests.planning.support import simulator_of

RIGHT, LEFT, UP = range(3)
POINTS = np.array([(x, 0) for x in range(6)], float)


def plane(rewards):
    """A walk from the origin. ``rewards`` holds what each place pays."""

    def step(state, action):
        state += [(1, 0), (-1, 0), (0, 1)][action]
        return rewards.get(tuple(state), 0.0), False

    return simulator_of(step, lambda state: state, 2, 3)


def walk(actions, rewards):
    """On a route along the x axis that counts on 10 at point 2, and on 20 at point 5."""
    simulator = new_route(plane(rewards), 2, baseline=0.0, repeat=1)
    simulator.route["reward_scale"] = 1
    set_route(simulator, POINTS, np.array([0, 0, 10, 0, 0, 20.0]))
    simulator.load(LIVE)
    simulator.locate()
    for action in actions:
        simulator.advance(action, 1, None)
    return simulator


FIRST_VALUE = 10 + 0.9**3 * 20


@pytest.mark.parametrize(
    ("actions", "paid", "progress", "value"),
    [
        pytest.param([], 10, (0, 2, 3), FIRST_VALUE, id="at the start"),
        pytest.param([RIGHT], 10, (1, 2, 2), FIRST_VALUE, id="a step on"),
        pytest.param([RIGHT, LEFT], 10, (1, 2, 2 + 1.5), FIRST_VALUE, id="and back"),
        pytest.param([UP], 10, (1, 2, 2 + 1.5 * 2**0.5), FIRST_VALUE, id="off the route"),
        pytest.param([RIGHT, RIGHT], 5, (2, 5, 4), 20, id="half the gain will do"),
        pytest.param([RIGHT] * 3, 4, (2, 2, 1 + 1.5), FIRST_VALUE, id="less will not"),
    ],
)
def test_the_leaf_value_is_the_next_targets_discounted_by_the_way_to_it(actions, paid, progress, value):
    simulator = walk(actions, {(2, 0): paid})
    assert simulator.progress[WORKING].item() == pytest.approx(progress)
    assert simulator.leaf_value() == pytest.approx(value * 0.9 ** progress[2])


def test_a_finished_route_is_worth_nothing_and_the_next_simulation_starts_afresh():
    simulator = walk([RIGHT] * 5, {(2, 0): 10, (5, 0): 20})
    assert simulator.leaf_value() == 0
    simulator.load(LIVE)
    assert simulator.progress[WORKING].item()[:2] == simulator.progress[ACTUAL].item()[:2] == (0, 2)


def test_ending_an_episode_whose_steps_cost_gains_all_their_costs():
    simulator = new_route(simulator_of(lambda state, action: (-1.0, True), lambda state: state, 1, 2), 1, -1.0, 1)
    simulator.route["reward_scale"] = 1
    simulator.load(LIVE)
    assert simulator.advance(0, 1, None)[0] == pytest.approx(1 / (1 - 0.9))


def test_the_search_heads_for_a_reward_beyond_the_depth_of_its_tree():
    simulator, rng = plane({(-8, 0): 1.0}), np.random.default_rng(0)
    search = TrackingSearch(Beam(2, 3, len(simulator.slots), 1), Scales(1, 0.0, True, False, np.zeros(2)), None)
    search.restart(simulator)
    actions = []
    for _ in range(8):
        search.think(1500, rng)
        actions.append(search.act(rng))
        simulator.load(LIVE)
        simulator.advance(actions[-1], 1, rng)
        simulator.save(LIVE)
    assert actions == [LEFT] * 8
