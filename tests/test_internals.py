"""What ``_support/internals.py`` relies on. A failure here means that SB3, Gymnasium, rl_zoo3 or numba has changed."""

import runpy
from typing import NamedTuple

import gymnasium as gym
import numba
import numpy as np
import pytest
from stable_baselines3 import A2C, DQN
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnvWrapper, VecMonitor, VecNormalize

from sb3_subgoals._support import internals
from sb3_subgoals.planning.compiling import compiled_methods
from tests.support import Track

needs_jit = pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")


class Probe(gym.Wrapper):
    """Notes what it can learn of its callers."""

    def __init__(self, env):
        super().__init__(env)
        self.learners, self.for_evaluation = set(), internals.is_zoo_evaluation()

    def reset(self, **arguments):
        self.around = internals.enclosing_layers(self)
        return super().reset(**arguments)

    def step(self, action):
        self.learners.add(internals.collecting_learner())
        return super().step(action)


class VecProbe(VecEnvWrapper):
    def reset(self):
        self.around = internals.enclosing_layers(self)
        return self.venv.reset()

    def step_wait(self):
        return self.venv.step_wait()


def test_the_layers_that_sb3_adds_are_found():
    A2C("MlpPolicy", probe := Probe(Track())).env.reset()
    assert list(map(type, probe.around)) == [Monitor, DummyVecEnv]
    VecNormalize(VecMonitor(probe := VecProbe(DummyVecEnv([Track] * 2)))).reset()
    assert list(map(type, probe.around)) == [VecMonitor, VecNormalize]


@pytest.mark.parametrize("learner", [A2C, DQN])
def test_a_learner_is_found_while_it_collects_and_not_while_it_evaluates(learner):
    training, evaluation = Probe(Track()), Probe(Track())
    model = learner("MlpPolicy", training).learn(4, EvalCallback(Monitor(evaluation), eval_freq=2, verbose=0))
    assert training.learners == {model} and evaluation.learners == {None}


def test_rl_zoo3s_evaluation_envs_are_told_from_its_training_envs(tmp_path):
    from rl_zoo3.exp_manager import ExperimentManager
    from rl_zoo3.utils import create_test_env

    manager = ExperimentManager(None, "ppo", "CartPole-v1", str(tmp_path), verbose=0)
    manager.env_wrapper = Probe
    assert manager.create_envs(1, no_log=True).get_attr("for_evaluation") == [False]
    assert manager.create_envs(1, eval_env=True).get_attr("for_evaluation") == [True]
    settings = {"env_wrapper": f"{__name__}.Probe"}
    assert create_test_env("CartPole-v1", hyperparams=settings).get_attr("for_evaluation") == [True]


@pytest.mark.parametrize("kind", [Monitor, gym.wrappers.RecordEpisodeStatistics])
def test_a_hidden_bonus_is_left_out_of_a_monitors_return(kind):
    monitor = kind(Track(length=2, reward=5))
    monitor.reset()
    for bonus in 0.5, 1.5:
        internals.hide_bonus(monitor, 0, bonus)
        info = monitor.step(0)[-1]
    assert internals.is_monitor(monitor) and (info["episode"]["r"], info["episode"]["l"]) == (3, 2)


def test_a_hidden_bonus_is_left_out_of_one_row_of_a_vec_monitor():
    monitor = VecMonitor(DummyVecEnv([lambda: Track(length=1, reward=5)] * 2))
    monitor.reset()
    internals.hide_bonus(monitor, 1, 2.0)
    assert internals.is_monitor(monitor) and [info["episode"]["r"] for info in monitor.step([0, 0])[-1]] == [5, 3]


def test_a_terminal_observation_outlasts_the_reset_of_its_buffer():
    venv = DummyVecEnv([lambda: Track(length=1, reuse_buffer=True)])
    internals.protect_terminal_observations(venv)
    venv.reset()
    assert venv.step([0])[-1][0]["terminal_observation"].tolist() == [1]


@pytest.mark.filterwarnings("error")
def test_resets_are_counted_whoever_makes_them_and_the_env_checker_is_content():
    counter = internals.count_resets(Monitor(env := gym.make("CartPole-v1")))
    DummyVecEnv([lambda: env]).reset()
    env.reset(seed=1)
    assert counter.count == 2 and internals.count_resets(env) is counter


def test_the_latest_observations_are_read_from_under_a_wrapper():
    venv = VecNormalize(inner := DummyVecEnv([Track] * 2))
    venv.reset()
    assert venv.step([0, 0])[0].tolist() != internals.latest_observations(inner).tolist() == [[1], [1]]


@pytest.mark.parametrize("monitored", [False, True])
def test_a_workers_env_is_copied_in_its_present_state(monitored, tmp_path):
    venv = SubprocVecEnv([lambda: Monitor(Track(), str(tmp_path)) if monitored else Track()])
    try:
        venv.reset()
        venv.step([1])
        assert [(env.time, env.received) for env in internals.worker_envs(venv)] == [(1, [1])]
    finally:
        venv.close()


@needs_jit
def test_code_without_reference_counts_cannot_allocate():
    with pytest.raises(Exception, match="NRT"):
        numba.njit(**internals.reference_counting(False))(lambda: np.empty(1).size)()


@needs_jit
def test_the_disk_cache_goes_by_the_name_that_it_is_given(tmp_path):
    (source := tmp_path / "kernels.py").write_text("def one():\n    return 1\n")

    def is_loaded_as(name):
        function = runpy.run_path(str(source), run_name=__name__)["one"]
        internals.name_cache_files(function, name)
        (compiled := numba.njit(cache=True)(function))()
        return bool(compiled.stats.cache_hits)

    assert [is_loaded_as(name) for name in ("old", "old", "new")] == [False, True, False]


@needs_jit
def test_machine_code_keeps_the_types_that_it_was_made_for():
    same = numba.njit(lambda number: number)
    result = internals.machine_code(same, 1.0)(2)
    assert type(result) is float and result == 2 and len(same.signatures) == 1


@needs_jit
@pytest.mark.parametrize("other", [1.0, 1], ids=["one type", "two types"])
def test_a_field_may_have_the_name_of_a_compiled_method(other):
    @compiled_methods("step")
    class Model(NamedTuple):
        def step(self, state, action, rng):
            return 0.0, False, False

    class Stranger(NamedTuple):
        step: float
        other: float

    assert numba.njit(lambda stranger: stranger.step + 1)(Stranger(2.0, other)) == 3
