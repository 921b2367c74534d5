"""The scales that the default search finds for itself, on motions whose answers can be worked out."""

import numpy as np
import pytest

from sb3_subgoals.planning.archive.calibration import ONE_CELL, calibrate
from tests.planning.support import simulator_of


def scales_of(behaviour, reward=lambda action, time: 0.0, ends_at=None, noisy=False, n_actions=2):
    """``behaviour`` and ``reward`` are functions of the action that is held, and of the steps so far."""
    size = len(behaviour(0, 0))

    def step(state, action):
        state[:] = action, state[1] + 1
        return reward(*state), state[1] == ends_at

    simulator = simulator_of(step, lambda state: behaviour(*state), 2, n_actions)
    return calibrate(simulator, size, noisy, np.random.default_rng(0)), simulator.calls()


def glide(action, time):
    return [0.3 * action * time]


@pytest.mark.parametrize(
    ("task", "repeat"),
    [
        pytest.param({"behaviour": lambda action, time: [action * time]}, 1, id="grid squares"),
        pytest.param({"behaviour": glide}, 16, id="steady motion"),
        pytest.param({"behaviour": lambda action, time: glide(action, min(time, 5))}, 4, id="a wall after 5 steps"),
        pytest.param({"behaviour": glide, "reward": lambda action, time: -time}, 4, id="dense rewards"),
        pytest.param({"behaviour": glide, "ends_at": 9}, 2, id="4 decisions in 9 steps"),
        pytest.param({"behaviour": lambda action, time: 9 * glide(action, time)}, 4, id="many axes"),
    ],
)
def test_an_action_is_held_as_long_as_that_keeps_it_moving_and_the_task_allows(task, repeat):
    assert scales_of(**task)[0].repeat == repeat


def test_the_baseline_leaves_out_effort_and_rare_rewards():
    scales, _ = scales_of(glide, lambda action, time: 50.0 if time == 3 else -1.5 + 0.5 * action)
    assert scales.baseline == -1


def test_a_clock_is_one_cell_and_is_no_motion():
    scales, _ = scales_of(lambda action, time: [action * time, 0.01 * time])
    assert scales.least_sizes.tolist() == [0, ONE_CELL]
    assert scales.whole_numbers and scales.repeat == 1


@pytest.mark.parametrize(("noisy", "size"), [(True, 2 * 6 * 0.25), (False, 0)])
def test_jitter_gets_a_cell_that_holds_it_only_under_chance(noisy, size):
    scales, _ = scales_of(lambda action, time: [*glide(action + 1, time), 0.25 * (time % 2)], noisy=noisy)
    assert scales.least_sizes.tolist() == [0, size]


def test_an_env_rests_if_any_action_holds_it_still():
    assert not scales_of(glide)[0].never_rests
    assert scales_of(lambda action, time: glide(action + 1, time))[0].never_rests


def test_many_actions_are_sampled():
    assert scales_of(glide, n_actions=500)[1] == 12 * 16


def test_a_behaviour_that_is_not_finite_is_refused():
    with pytest.raises(ValueError, match="NaN or infinity"):
        scales_of(lambda action, time: [np.inf if time == 7 else 0.0])
