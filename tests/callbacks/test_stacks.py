"""Guidance under the wrappers, spaces and learners that users put around it."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces, wrappers
from sb3_contrib import CrossQ
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import SubprocVecEnv, VecEnvWrapper, VecFrameStack, VecNormalize

from sb3_subgoals import Planner, SubgoalCallback, SubgoalReward, VecSubgoalReward
from sb3_subgoals.callbacks import replay
from tests.support import Corridor, Spy, Track

UNAIDED = {"learning_rate": 0, "n_steps": 128, "batch_size": 128, "n_epochs": 1, "seed": 0}


def stored(callback):
    experience = callback.guide.experience
    slots = experience.latest(experience.count)
    return experience.rows(slots), experience.steps[slots]


def test_dqn_on_a_dict_with_a_discrete_entry():
    space = spaces.Dict(x=Corridor.observation_space, far=spaces.Discrete(2))
    venv = make_vec_env(
        lambda: wrappers.TransformObservation(Corridor(), lambda x: {"x": x, "far": int(x[0] > 2)}, space)
    )
    callback = SubgoalCallback()
    DQN("MultiInputPolicy", VecSubgoalReward(venv), learning_starts=64, buffer_size=999, seed=0).learn(512, callback)
    rows, _ = stored(callback)
    assert callback.guide.updates > 0 and np.array_equal(rows["observation far"], rows["observation x"][:, 0] > 2)


def test_guidance_waits_while_the_actor_is_frozen():
    model, callback = PPO("MlpPolicy", VecSubgoalReward(make_vec_env(Corridor, 2)), **UNAIDED), SubgoalCallback()
    before = model.policy.parameters_to_vector()
    for part in model.policy.mlp_extractor.policy_net, model.policy.action_net:
        part.requires_grad_(False)
    with pytest.warns(UserWarning, match="frozen"):
        model.learn(1024, callback)
    assert callback.guide.updates == 0 and np.array_equal(model.policy.parameters_to_vector(), before)
    model.policy.requires_grad_(True)
    model.learn(1024, callback)
    assert evaluate_policy(model, Corridor(), 1, warn=False)[0] == 1 and "frozen" not in callback.wrapper.report()


OUTER = {
    "a frame skip": lambda env: wrappers.MaxAndSkipObservation(env, 2),
    "swapped actions": lambda env: wrappers.TransformAction(env, lambda action: 1 - action, env.action_space),
    "continuous actions": lambda env: wrappers.TransformAction(env, lambda a: int(a[0] < 0), spaces.Box(-1, 1)),
    "a time limit": lambda env: wrappers.TimeLimit(env, 12),
}


@pytest.mark.parametrize("outer", OUTER.values(), ids=OUTER)
def test_guidance_teaches_through_outer_wrappers_and_the_log_has_the_tasks_returns(outer):
    inner = SubgoalReward(Corridor())
    model = PPO("MlpPolicy", outer(inner), **UNAIDED).learn(512, SubgoalCallback())
    returns = [episode["r"] for episode in model.ep_info_buffer]
    assert set(np.round(returns, 4)) <= {0, 1}
    assert [task_return for task_return, _ in inner.shaper.recent_returns] == pytest.approx(returns, abs=1e-4)
    model.learn(2048, SubgoalCallback())
    assert evaluate_policy(model, outer(Corridor()), 1, warn=False)[0] == 1


@pytest.mark.parametrize(("scheme", "expires"), [("default", True), ("paper", False)])
def test_stored_bonuses_expire_under_a_frame_skip_unless_they_are_the_papers(monkeypatch, scheme, expires):
    monkeypatch.setattr(replay, "BONUS_LIFETIME", 64)
    inner = SubgoalReward(Track(length=20, reward=0), scheme=scheme, visit_bonus=0.01, rebuild_freq=64)
    model = DQN("MlpPolicy", wrappers.MaxAndSkipObservation(inner, 2), learning_starts=999, buffer_size=999)
    rewards = model.learn(256, SubgoalCallback()).replay_buffer.rewards[:256, 0]
    assert rewards[-10:].min() > 0.019 and (rewards[:128].max() < 1e-7 if expires else rewards[:128].min() > 0.019)


def test_a_reloaded_normaliser_is_followed(tmp_path):
    wrapper, callback = VecSubgoalReward(make_vec_env(Track, env_kwargs={"length": 8})), SubgoalCallback()
    model = PPO("MlpPolicy", VecNormalize(wrapper), **UNAIDED).learn(128, callback)
    model.get_env().save(tmp_path / "statistics")
    model.set_env(VecNormalize.load(tmp_path / "statistics", wrapper))
    model.learn(128, callback)
    assert stored(callback)[0]["observation"].ravel().tolist() == list(range(8)) * 32


class WholeAtFirst(Track):
    def observe(self):
        return np.array([self.time / 2]) if self.time else np.array([0])


def test_observations_are_stored_in_their_spaces_type():
    env, callback = VecSubgoalReward(make_vec_env(WholeAtFirst, vec_env_cls=SubprocVecEnv)), SubgoalCallback()
    PPO("MlpPolicy", env, **UNAIDED).learn(128, callback)
    env.close()
    assert stored(callback)[0]["observation"][:5].ravel().tolist() == [0, 0.5, 1, 1.5, 2]


def test_no_episode_spans_the_reset_of_a_second_learn():
    env, callback = (
        VecFrameStack(VecSubgoalReward(make_vec_env(Track, env_kwargs={"length": 200})), 2),
        SubgoalCallback(),
    )
    PPO("MlpPolicy", env, **UNAIDED).learn(128, callback).learn(128, callback)
    experience = callback.guide.experience
    episodes = experience.read_episodes(ongoing=True)
    assert experience.columns["observation"][episodes.slots, -1].tolist() == list(range(128))


def test_batch_norm_statistics_are_left_to_the_learner():
    env = wrappers.TransformAction(Corridor(), lambda action: int(action[0] > 0), spaces.Box(-1, 1))
    model = CrossQ(
        "MlpPolicy", SubgoalReward(env), learning_starts=10**6, buffer_size=999, policy_kwargs={"net_arch": [8]}
    )
    before, callback = [buffer.clone() for buffer in model.policy.buffers()], SubgoalCallback()
    model.learn(768, callback)
    assert before and callback.guide.updates > 0 and all(map(torch.equal, before, model.policy.buffers(), strict=True))


def test_a_demonstrator_may_take_actions_that_the_policy_cannot():
    env = SubgoalReward(wrappers.TransformAction(Corridor(), lambda action: action == 2, spaces.Discrete(2, start=1)))
    model = PPO("MlpPolicy", env, **UNAIDED)
    callback = SubgoalCallback(demonstrator=Planner(model.get_env(), budget=200, seed=0), demonstration_steps=32)
    model.learn(256, callback)
    assert env.shaper.rewards.gains >= 4 and 2 not in callback.guide.to_groups()["rewarded"].get("action", [])


class Foreign(VecEnvWrapper):
    """As SuperSuit's: it wraps something that is no VecEnv, and its dones are integers."""

    def __init__(self, venv):
        super().__init__(venv)
        self.hidden, self.venv = venv, gym.Env()
        self.step_async, self.get_attr, self.env_is_wrapped = venv.step_async, venv.get_attr, venv.env_is_wrapped

    def reset(self):
        return self.hidden.reset()

    def step_wait(self):
        observations, rewards, dones, infos = self.hidden.step_wait()
        return observations, rewards, dones.astype(np.uint8), infos

    def getattr_depth_check(self, name, already_found):
        return None


def test_a_vec_env_that_cannot_be_asked_for_attributes():
    env, spy = VecSubgoalReward(Foreign(make_vec_env(Corridor, 2))), Spy()
    model = PPO("MlpPolicy", env, **UNAIDED | {"seed": None}).learn(2048, [SubgoalCallback(), spy])
    assert spy.column("visit_bonus").any() and evaluate_policy(model, Corridor(), 1, warn=False)[0] == 1
