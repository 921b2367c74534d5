import csv

import numpy as np
import pytest
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import VecNormalize
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from sb3_subgoals import SubgoalCallback, SubgoalReward, VecSubgoalReward
from tests.support import Track, roaming


@pytest.mark.parametrize("learner", [A2C, DQN, PPO])
@pytest.mark.parametrize("n_envs", [1, 4])
def test_rebuilds_follow_timesteps_whatever_the_learner(learner, n_envs):
    env = VecSubgoalReward(roaming(n_envs))
    learner("MlpPolicy", env, **({"n_steps": 400 // n_envs, "batch_size": 400} if learner is PPO else {})).learn(
        400, callback=SubgoalCallback(rebuild_freq=100)
    )
    assert env.shaper.rebuilds == 4


@pytest.mark.parametrize("learner", [A2C, DQN])
def test_the_log_has_numbers_and_a_figure(tmp_path, learner):
    model = learner("MlpPolicy", SubgoalReward(Track()))
    model.set_logger(configure(str(tmp_path), ["csv", "log", "tensorboard"]))
    model.learn(100, callback=SubgoalCallback(rebuild_freq=50), log_interval=2)
    *_, last = csv.DictReader((tmp_path / "progress.csv").read_text().splitlines())
    assert (last["subgoals/states"], last["subgoals/count"], last["subgoals/task_return"]) == ("6", "0", "1.0")
    assert float(last["subgoals/bonus_return"]) == pytest.approx(5 * 0.005)
    assert (last["subgoals/help"], last["subgoals/help_limit"]) == ("1.0", "none")
    assert EventAccumulator(str(tmp_path)).Reload().Tags()["images"] == ["subgoals/figure"]


def test_evalcallback_under_vecnormalize():
    env = VecNormalize(VecSubgoalReward(make_vec_env(Track)))
    held_out = VecNormalize(VecSubgoalReward(make_vec_env(Track), evaluation=True), training=False)
    evaluation = EvalCallback(held_out, eval_freq=20, verbose=0)
    A2C("MlpPolicy", env).learn(40, callback=[SubgoalCallback(), evaluation])
    assert evaluation.last_mean_reward == 1 and len(held_out.memory) == 0
    assert env.memory.edges["count"].sum() == 40


@pytest.mark.parametrize("reset", [True, False])
def test_a_second_learn_keeps_the_memory(reset):
    env, callback = VecSubgoalReward(make_vec_env(Track, env_kwargs={"length": 7})), SubgoalCallback()
    A2C("MlpPolicy", env).learn(10, callback=callback).learn(10, callback=callback, reset_num_timesteps=reset)
    assert env.memory.states["visits"][:7].tolist() == ([4, 4, 4, 2, 2, 2, 2] if reset else [3, 3, 3, 3, 3, 3, 2])


def test_training_resumes_from_a_checkpoint(tmp_path):
    callback = SubgoalCallback(save_freq=600, save_path=tmp_path / "run", rebuild_freq=200)
    env = VecNormalize(VecSubgoalReward(roaming()), norm_obs=False)
    A2C("MlpPolicy", env, seed=0).learn(1200, callback=callback)
    assert len(list((tmp_path / "run").iterdir())) == 6

    resumed = VecSubgoalReward.load(tmp_path / "run/subgoals_1200.npz", roaming())
    assert np.array_equal(resumed.memory.edges, env.memory.edges) and np.array_equal(resumed.subgoals, env.subgoals)
    model = A2C.load(
        tmp_path / "run/model_1200.zip", VecNormalize.load(tmp_path / "run/vecnormalize_1200.pkl", resumed)
    )
    model.learn(600, callback=callback, reset_num_timesteps=False)
    assert resumed.memory.edges["count"].sum() == 1800 and (tmp_path / "run/subgoals_1800.npz").exists()


def test_half_a_checkpoint_setting_is_an_error():
    with pytest.raises(ValueError, match="both save_freq and save_path"):
        SubgoalCallback(save_freq=100)
