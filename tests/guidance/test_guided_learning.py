from copy import deepcopy

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from minigrid.wrappers import ImgObsWrapper, RGBImgPartialObsWrapper
from sb3_contrib import QRDQN, MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from benchmarks.learning.run import evaluate
from benchmarks.learning.tasks import Task, make_learner
from sb3_subgoals import SubgoalCallback, SubgoalReward, VecSubgoalReward


def success_after(guidance=True, scale=1.0, normalise=False):
    task = Task("MiniGrid-MultiRoom-N4-S5-v1", 30_000, reward_scale=scale)
    env = VecSubgoalReward(make_vec_env(task.make_env, 8))
    model = make_learner("ppo", VecNormalize(env, norm_obs=False) if normalise else env, 0)
    model.learn(task.cap, callback=SubgoalCallback(guidance=guidance))
    return evaluate(model, task, episodes_per_env=2)["success"]


def test_guidance_solves_what_the_bonuses_alone_do_not():
    assert success_after() >= 0.8 and success_after(guidance=False) < 0.4


@pytest.mark.parametrize("change", [{"scale": 0.01}, {"scale": 100}, {"normalise": True}])
def test_the_scale_of_the_reward_needs_no_setting(change):
    assert success_after(**change) >= 0.7


class Ladder(gym.Env):
    """Only one action climbs, and the top pays."""

    def __init__(self, actions, climbs, as_dict=False):
        self.action_space, self.climbs, self.as_dict = actions, climbs, as_dict
        self.observation_space = spaces.Box(1, 10, (1,))
        if as_dict:
            self.observation_space = spaces.Dict(height=self.observation_space, odd=spaces.Discrete(2))

    def observe(self):
        height = np.array([self.height + 1], np.float32)
        return {"height": height, "odd": self.height % 2} if self.as_dict else height

    def reset(self, *, seed=None, options=None):
        self.height = self.time = 0
        return self.observe(), {}

    def step(self, action):
        self.height, self.time = self.height + int(self.climbs(action)), self.time + 1
        return self.observe(), float(self.height == 9), self.height == 9, self.time == 40, {}

    def action_masks(self):
        return np.ones(3, bool)


DISCRETE = spaces.Discrete(3), lambda action: action == 2
CONTINUOUS = spaces.Box(10, 20, (1,)), lambda action: action[0] > 16
ON, OFF = {"n_steps": 64}, {"buffer_size": 4096, "train_freq": 64, "learning_starts": 1024, "batch_size": 8}
ONCE = ON | {"n_epochs": 1, "batch_size": 256}
CASES = {
    "A2C": (A2C, ON, DISCRETE),
    "MaskablePPO": (MaskablePPO, ONCE, DISCRETE),
    "RecurrentPPO": (RecurrentPPO, ONCE | {"policy_kwargs": {"lstm_hidden_size": 16}}, DISCRETE),
    "DQN": (DQN, OFF, DISCRETE),
    "QR-DQN": (QRDQN, OFF | {"policy_kwargs": {"n_quantiles": 5}}, DISCRETE),
    "SAC": (SAC, OFF | {"policy_kwargs": {"net_arch": [32]}}, CONTINUOUS),
    "TD3": (TD3, OFF | {"policy_kwargs": {"net_arch": [32]}}, CONTINUOUS),
    "PPO, Box": (PPO, ONCE, (spaces.Box(-1, 1, (1,)), lambda action: action[0] > 0.4)),
    "PPO, gSDE": (
        PPO,
        ONCE | {"use_sde": True, "sde_sample_freq": 1, "policy_kwargs": {"squash_output": True}},
        CONTINUOUS,
    ),
    "PPO, MultiDiscrete": (PPO, ONCE, (spaces.MultiDiscrete([2, 3]), lambda action: tuple(action) == (0, 1))),
    "PPO, MultiBinary": (PPO, ONCE, (spaces.MultiBinary(2), lambda action: tuple(action) == (1, 0))),
    "PPO, Dict": (PPO, ONCE, (*DISCRETE, True)),
}


@pytest.mark.parametrize(("learner", "options", "ladder"), CASES.values(), ids=CASES)
def test_guidance_alone_teaches_every_kind_of_policy(learner, options, ladder):
    """The learner's own rate is 0."""
    env = VecSubgoalReward(make_vec_env(lambda: Ladder(*ladder), 4))
    policy = "MlpLstmPolicy" if learner is RecurrentPPO else "MultiInputPolicy" if len(ladder) == 3 else "MlpPolicy"
    model = learner(policy, env, learning_rate=0, seed=0, **options).learn(3072, callback=SubgoalCallback())
    assert evaluate_policy(model, make_vec_env(lambda: Ladder(*ladder)), 1, return_episode_rewards=True) == ([1], [9])


class Gamble(gym.Env):
    """Action 0 at the start wins at once 30% of the time, and otherwise loses. Action 1 four times always wins."""

    observation_space, action_space = spaces.Discrete(7), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0
        return 0, {}

    def step(self, action):
        if self.state == 0 and action == 0:
            won = self.np_random.random() < 0.3
            return 5 + won, float(won), True, False, {}
        self.state += 1 if action else -(self.state > 1)
        return self.state, float(self.state == 4), self.state == 4, False, {}


def test_a_lucky_shortcut_is_not_taught():
    model = PPO("MlpPolicy", VecSubgoalReward(make_vec_env(Gamble, 4)), learning_rate=0, seed=0, **ONCE)
    model.learn(2048, callback=SubgoalCallback())
    assert model.policy.get_distribution(torch.tensor([0])).distribution.probs[0, 1] > 0.8


def test_on_ice_the_guide_teaches_by_expected_values():
    model = PPO(
        "MlpPolicy",
        VecSubgoalReward(make_vec_env("FrozenLake-v1", 8)),
        learning_rate=0,
        seed=0,
        n_steps=128,
        n_epochs=1,
        batch_size=1024,
    )
    model.learn(16_000, callback=SubgoalCallback())
    # A shortest route wins under 5% of the time; the best policy wins 74%.
    assert evaluate_policy(model, make_vec_env("FrozenLake-v1", 20, seed=0), 200)[0] > 0.5


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Pendulum-v1"])
def test_dense_rewards_get_no_guidance(env_id):
    callback = SubgoalCallback()
    PPO("MlpPolicy", VecSubgoalReward(make_vec_env(env_id, 4)), seed=0, **ONCE).learn(3072, callback=callback)
    assert callback.guide.updates == 0


def test_guidance_ends_once_the_task_is_mastered():
    env, callback = VecSubgoalReward(make_vec_env(lambda: Ladder(*DISCRETE), 4)), SubgoalCallback()
    model = PPO("MlpPolicy", env, seed=0, **ONCE).learn(16_000, callback=callback)
    updates = callback.guide.updates
    model.learn(1000, callback=callback, reset_num_timesteps=False)
    assert callback.guide.updates == updates > 0 and env.shaper.price == 0


@pytest.mark.parametrize("reset", [False, True])
def test_guidance_runs_when_each_learn_is_one_rollout(reset):
    model = PPO("MlpPolicy", VecSubgoalReward(make_vec_env(lambda: Ladder(*DISCRETE), 4)), seed=0, **ONCE)
    for _ in range(5):
        callback = SubgoalCallback()
        model.learn(256, callback=callback, reset_num_timesteps=reset)
    assert callback.guide.updates >= 12 and set(callback.guide.to_groups()["rewarded"]["action"]) == {2}


def test_a_hole_that_ends_the_step_costs_is_not_taught():
    arguments = {"is_slippery": False, "reward_schedule": (1, -0.01, -0.01)}
    model = PPO(
        "MlpPolicy", VecSubgoalReward(make_vec_env("FrozenLake-v1", 4, env_kwargs=arguments)), seed=1, n_steps=64
    )
    model.learn(4000, callback=SubgoalCallback())
    assert evaluate_policy(model, make_vec_env("FrozenLake-v1", env_kwargs=arguments), 1)[0] > 0.9


def test_expected_values_are_saved_and_copied_without_the_learner(tmp_path):
    env = SubgoalReward(gym.make("FrozenLake-v1"))
    A2C("MlpPolicy", env, n_steps=128, seed=0).learn(2048, callback=SubgoalCallback())
    before = env.attachment.to_groups()["graph"]["outcomes"]
    deepcopy(env).save(tmp_path / "run")
    loaded = SubgoalReward.load(tmp_path / "run", gym.make("FrozenLake-v1"))
    A2C("MlpPolicy", loaded).learn(0, callback=SubgoalCallback())
    assert before[0].sum() > 1500 and np.array_equal(loaded.attachment.to_groups()["graph"]["outcomes"], before)


def test_stored_frames_stay_within_the_cap():
    def rendered():
        return ImgObsWrapper(RGBImgPartialObsWrapper(gym.make("MiniGrid-DoorKey-5x5-v0")))

    env = VecFrameStack(VecSubgoalReward(make_vec_env(rendered, 2, seed=0)), 2)
    callback = SubgoalCallback(route_memory_mb=4)
    DQN("CnnPolicy", env, buffer_size=100, learning_starts=10**6, seed=0).learn(600, callback=callback)
    assert callback.guide.updates > 0 and 2 << 20 < callback.guide.nbytes <= 4 << 20


def test_routes_are_saved_with_the_wrapper(tmp_path):
    def train(env, steps):
        callback = SubgoalCallback()
        PPO("MlpPolicy", env, seed=0, **ONCE).learn(steps, callback=callback)
        return callback.guide.to_groups()

    env = VecSubgoalReward(make_vec_env(lambda: Ladder(*DISCRETE), 4))
    before = train(env, 1024)
    env.save(tmp_path / "run")
    after = train(VecSubgoalReward.load(tmp_path / "run", env.venv), 0)
    assert len(before["rewarded"]["action"]) > 50
    np.testing.assert_equal(after, before)


def test_evaluating_on_the_training_env_joins_no_episodes():
    env, callback = VecSubgoalReward(make_vec_env(lambda: Ladder(*DISCRETE))), SubgoalCallback()
    PPO("MlpPolicy", env, seed=0, n_steps=256, n_epochs=1).learn(
        2048, callback=[callback, EvalCallback(env, n_eval_episodes=1, eval_freq=100, verbose=0)]
    )
    assert set(callback.guide.to_groups()["rewarded"]["action"]) == {2}
