"""The report, and the one warning for each thing that stops the plugin from helping."""

import warnings

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from sb3_subgoals import SubgoalCallback, SubgoalWarning, VecSubgoalReward
from sb3_subgoals.envs.minigrid import make_minigrid
from tests.support import FOUR_ROOMS, Corridor, Spy, Track, wander


def learn(make_env, steps, callback=True, **options):
    env = VecSubgoalReward(make_vec_env(make_env, 8), **options)
    model = PPO("MlpPolicy", env, n_steps=128, batch_size=1024, n_epochs=1, seed=0)
    model.learn(steps, SubgoalCallback() if callback else None)
    return env


def noise(values, columns):
    space = spaces.MultiDiscrete([values] * columns, seed=0)
    return lambda: gym.wrappers.TransformObservation(Track(length=50, reward=0), lambda _: space.sample(), space)


PROBLEMS = {
    "rewards are dense": lambda: learn("CartPole-v1", 6144),
    "never seen before": lambda: learn(noise(50, 6), 6144, encoder="exact"),
    "does not predict": lambda: learn(noise(20, 2), 16_384, encoder="exact"),
    "exploration has stopped": lambda: learn(lambda: Track(reward=0), 22_528),
    "Raise max_states": lambda: learn(FOUR_ROOMS, 5120, max_states=60),
    "too many actions": lambda: learn(lambda: Track(50, spaces.Box(-1, 1, (4,)), reward=0), 6144),
    "without the callback": lambda: learn(Corridor, 1024, callback=False),
    "evaluation mode, which": lambda: learn(Corridor, 1024, evaluation=True),
}


@pytest.mark.parametrize("cause", PROBLEMS)
def test_a_problem_is_said_once_and_stands_in_the_report(cause):
    with pytest.warns(SubgoalWarning) as caught:
        env = PROBLEMS[cause]()
    assert sum(cause in str(warning.message) for warning in caught) == 1 and cause in env.report()


def test_ordinary_use_gives_no_warning_and_the_report_says_what_is_taught():
    with warnings.catch_warnings(action="error", category=SubgoalWarning):
        wander(VecSubgoalReward(make_vec_env(Corridor)), 100)
        env, held_out = (
            VecSubgoalReward(make_vec_env(FOUR_ROOMS, 8)),
            VecSubgoalReward(make_vec_env(FOUR_ROOMS), evaluation=True),
        )
        model, callback = PPO("MlpPolicy", env, n_steps=128, n_epochs=1, seed=0), SubgoalCallback()
        model.learn(
            5120, [callback, EvalCallback(held_out, n_eval_episodes=1, eval_freq=300, verbose=0)], log_interval=99
        )
        logged = model.logger.name_to_value
        assert 40 < logged["subgoals/updates"] <= callback.guide.updates and logged["subgoals/teach_values"] > 0.5
        evaluate_policy(model, env, 1)
    report = env.report()
    assert f"States: {len(env.memory)} " in report and f"Guidance: {callback.guide.updates} updates" in report
    assert "better in expected return" in report and "Problem" not in report


def test_a_learner_that_guidance_cannot_train_gets_the_bonuses_and_a_message():
    class Elsewhere(torch.nn.Module):
        """As SBX's policies: a module whose weights are not torch's."""

        def __init__(self, policy):
            super().__init__()
            vars(self).update(forward=policy.forward, predict_values=policy.predict_values)

        def set_training_mode(self, mode):
            pass

    model, spy = PPO("MlpPolicy", VecSubgoalReward(make_vec_env(Corridor)), n_steps=64), Spy()
    model.policy, model.train = Elsewhere(model.policy), lambda: None
    model.policy.obs_to_tensor = lambda observation: (torch.as_tensor(np.array([observation])), None)
    with pytest.warns(SubgoalWarning, match="bonuses only"):
        model.learn(256, [SubgoalCallback(), spy])
    assert spy.column("visit_bonus").any()


def test_the_minigrid_recipe_says_when_it_drops_a_mission_that_changes():
    with pytest.warns(UserWarning, match="mission changes") as caught:
        for env in make_minigrid("BabyAI-GoToLocal-v0"), make_minigrid("MiniGrid-DoorKey-5x5-v0"):
            for seed in range(9):
                env.reset(seed=seed)
    assert len(caught) == 1
