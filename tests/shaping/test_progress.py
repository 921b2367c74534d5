"""What counts as success, how long help lasts, and which tasks are dense."""

import numpy as np
import pytest
from stable_baselines3.common.env_util import make_vec_env

from sb3_subgoals import SubgoalReward, VecSubgoalReward
from sb3_subgoals.saving import SaveFileError
from sb3_subgoals.shaping.progress import HELP_PATIENCE, Progress
from sb3_subgoals.shaping.running_cost import fit_running_cost, is_dense
from tests.support import Track, wander


class Scripted(Track):
    """Pays ``rewards`` in turn, and ends with ``info``."""

    def __init__(self, rewards, truncate=False, info=None):
        super().__init__(length=len(rewards), truncate=truncate)
        self.rewards, self.info = rewards, info or {}

    def step(self, action):
        observation, _, terminated, truncated, _ = super().step(action)
        return observation, self.rewards[self.time - 1], terminated, truncated, dict(self.info)


def after_many_episodes(rewards, truncate=False, info=None, **options):
    env = VecSubgoalReward(make_vec_env(lambda: Scripted([0] * 9 + rewards, truncate, info), 8), **options)
    wander(env, 1000)
    return env


@pytest.mark.parametrize(
    ("arguments", "mastered"),
    [
        ({"rewards": [1]}, True),
        ({"rewards": [0]}, False),
        ({"rewards": [0.01, 0], "truncate": True}, False),  # a side reward, and then the time limit
        ({"rewards": [-1] * 30}, False),  # an end to the running cost that needs no learning may be a trap
        ({"rewards": [-1] * 30 + [-100]}, False),  # a crash
        ({"rewards": [1], "info": {"is_success": False}}, False),
        ({"rewards": [0], "truncate": True, "info": {"is_success": np.float32(1)}}, True),
        ({"rewards": [1], "success": 2}, False),
        ({"rewards": [0.7], "success": 0.7, "info": {"is_success": False}}, True),
        ({"rewards": [0], "info": {"doors": 3}, "success": lambda info: info["doors"] > 2}, True),
        ({"rewards": [1], "info": {"doors": 2}, "success": lambda info: info["doors"] > 2}, False),
    ],
)
def test_help_ends_with_success_and_not_before(arguments, mastered):
    shaper = after_many_episodes(**arguments).shaper
    assert (shaper.help, shaper.help_limit) == ((0, "mastered") if mastered else (1, "none"))
    assert (shaper.price == 0) == mastered


@pytest.mark.parametrize("success", [True, "1", float("nan"), [1]])
def test_a_bad_success_is_named(success):
    with pytest.raises(ValueError, match="success must be"):
        SubgoalReward(Track(), success=success)


def test_a_success_threshold_is_saved_and_a_function_is_asked_for(tmp_path):
    SubgoalReward(Track(), success=0.5).save(tmp_path / "number")
    SubgoalReward(Track(), success=bool).save(tmp_path / "function")
    assert SubgoalReward.load(tmp_path / "number", Track()).shaper.options.success == 0.5
    assert SubgoalReward.load(tmp_path / "function", Track(), success=bool).shaper.options.success is bool
    with pytest.raises(SaveFileError, match="success="):
        SubgoalReward.load(tmp_path / "function", Track())


def test_ending_the_running_cost_is_success_if_it_had_to_be_learned():
    progress = Progress(steps=10_000, states=10)
    for _ in range(200):
        progress.finish_episode(-150, 0, True, None)
    assert progress.need == 0


def test_numpy_flags_from_the_env_can_be_saved(tmp_path):
    class Flags(Track):
        def step(self, action):
            observation, reward, terminated, truncated, info = super().step(action)
            return observation, np.float32(reward), np.bool_(terminated), np.bool_(truncated), info

    env = SubgoalReward(Flags(length=1, truncate=True))
    env.reset(), env.step(0), env.save(tmp_path / "run")
    assert SubgoalReward.load(tmp_path / "run", Flags()).shaper.progress == env.shaper.progress


def test_lucky_short_episodes_do_not_use_help_up():
    progress = Progress(states=10)
    for episode in range(30_000):
        progress.steps += 3
        won = episode % 3 == 0
        progress.finish_episode(won, won, won, None)
    assert progress.goals == 10_000 and min(progress.need, progress.patience) == 1


def test_a_larger_reward_makes_the_smaller_one_a_failure():
    progress = Progress(states=10)
    for gain in [0.1] * 200 + [1] + [0.1] * 200:
        progress.finish_episode(gain, gain, True, None)
    assert progress.failure_rate > 0.99


@pytest.mark.parametrize("rising", [False, True])
def test_help_fades_only_when_the_return_has_stopped_rising(rising):
    progress = Progress(states=10)
    for episode in range(1, 3001):
        progress.steps += HELP_PATIENCE // 1000
        progress.finish_episode(episode if rising else 1, 0, False, None)
    assert progress.patience == rising


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Pendulum-v1"])
def test_dense_tasks_get_no_bonuses(env_id):
    _, infos = wander(VecSubgoalReward(make_vec_env(env_id, 4)), 800)
    assert not any(info[name] for step in infos[4:] for info in step for name in ("visit_bonus", "subgoal_bonus"))


@pytest.mark.parametrize("others", [2, 100])
def test_sitting_on_a_small_reward_does_not_make_a_task_dense(others):
    transitions, rewards = np.r_[1 + np.arange(100) % others, np.zeros(900)], np.r_[np.zeros(100), np.full(900, 0.01)]
    assert not is_dense(rewards, 0 * rewards, transitions, fit_running_cost(rewards, 0 * rewards))


@pytest.mark.parametrize("scale", [0.01, 100])
def test_costs_of_time_and_effort_are_not_dense_rewards(scale):
    rng = np.random.default_rng(0)
    efforts, goal = rng.random(1000), 100 * (np.arange(1000) == 500)
    cases = [
        (goal, (0, 0)),
        (goal - 1, (1, 0)),
        (goal - 0.1 * efforts, (0, 0.1)),
        (np.ones(1000), None),
        (-rng.random(1000), None),
    ]
    for rewards, expected in cases:
        rewards = (scale * rewards).astype(np.float32).astype(float)
        cost = fit_running_cost(rewards, efforts)
        assert is_dense(rewards, efforts, np.arange(1000), cost) == (expected is None)
        assert expected is None or cost == pytest.approx(scale * np.array(expected), rel=1e-3)
