import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env as gymnasium_check
from stable_baselines3 import PPO
from stable_baselines3.common.env_checker import check_env as sb3_check
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecMonitor

from sb3_subgoals import SubgoalReward, VecSubgoalReward
from tests.support import DOORS, FOUR_ROOMS, PARTS, Track, roaming, wander


def totals(infos):
    return {name: np.array([[info[name] for info in step] for step in infos]) for name in PARTS}


@pytest.mark.parametrize("off", [None, *PARTS[1:]])
def test_each_bonus_is_reported_apart_and_can_be_switched_off(off):
    options = dict.fromkeys(PARTS[1:], 0.01) | ({off: 0} if off else {})
    rewards, infos = wander(VecSubgoalReward(roaming(), rebuild_freq=512, **options), 1000)
    parts = totals(infos)
    assert rewards == pytest.approx(sum(parts.values()))
    assert [name for name in PARTS if not parts[name].any()] == ([off] if off else [])


def test_a_subgoal_pays_once_an_episode():
    env = SubgoalReward(gym.make(FOUR_ROOMS, random_start=True), scheme="paper", score="separation")
    wander(DummyVecEnv([lambda: env]), 8192)
    assert set(env.subgoals) == DOORS
    env.unwrapped._starts = np.array([4 * 16 + 7])
    for _ in range(2):
        env.reset()
        assert [env.step(action)[4]["subgoal_bonus"] for action in (1, 3, 1, 1)] == [0.05, 0, 0, 0]


def test_a_change_in_heterogeneity_pays_its_size_once():
    env = SubgoalReward(gym.make(FOUR_ROOMS, layout=".S."), scheme="paper")
    env.reset()
    for action in 1, 1, 3, 3, 1:
        env.step(action)
    env.rebuild()
    # N_1(1) = {0, 2}, with N_1(0) = {1} and N_1(2) = {1, 2}: h = 2/4. N_1(2) = {1, 2}, two apart: h = 4/4.
    bonuses = [env.step(action)[4]["exploration_bonus"] for action in (1, 3, 1, 3, 3)]
    assert bonuses == pytest.approx([0.02, 0.01, 0, 0, 0])


@pytest.mark.parametrize("scale", [0.01, 1, 100])
def test_bonuses_cannot_outweigh_the_goal_at_any_scale(scale):
    env = VecSubgoalReward(make_vec_env(Track, env_kwargs={"length": 900, "reward": scale}))
    rewards, _ = wander(env, 1800)
    assert rewards[900:-1].sum() == pytest.approx(0.5 * scale, rel=1e-4)


def test_bonuses_end_once_the_task_is_learned():
    rewards, _ = wander(VecSubgoalReward(make_vec_env(Track, env_kwargs={"length": 2})), 6000)
    assert rewards[0] > 0 and rewards[-10:, 0].tolist() == [0, 1] * 5


def test_rewards_are_a_fresh_float32_array():
    env = VecSubgoalReward(make_vec_env(Track, 2, vec_env_cls=SubprocVecEnv))
    env.reset()
    first, second = env.step(np.array([0, 0]))[1], env.step(np.array([0, 0]))[1]
    env.close()
    assert first.dtype == np.float32 and first.all() and not np.shares_memory(first, second)


STACKS = {
    "added by SB3": lambda: SubgoalReward(Track()),
    "Monitor outside": lambda: Monitor(SubgoalReward(Track())),
    "Monitor inside": lambda: SubgoalReward(Monitor(Track())),
    "VecMonitor outside": lambda: VecMonitor(VecSubgoalReward(DummyVecEnv([Track, Track]))),
    "VecMonitor outside a single": lambda: VecMonitor(DummyVecEnv([lambda: SubgoalReward(Track())])),
    "make_vec_env": lambda: VecSubgoalReward(make_vec_env(Track, 2)),
}


@pytest.mark.parametrize("stack", STACKS.values(), ids=STACKS)
def test_logged_and_evaluated_returns_are_the_tasks(stack):
    model = PPO("MlpPolicy", stack(), n_steps=32, batch_size=32, n_epochs=1).learn(64)
    assert model.rollout_buffer.rewards.all()
    assert [episode["r"] for episode in model.ep_info_buffer] == pytest.approx([1] * 12)
    assert {episode["l"] for episode in model.ep_info_buffer} == {5}
    assert evaluate_policy(model, model.get_env(), 4) == pytest.approx((1, 0), abs=1e-6)


def test_evaluation_mode_pays_nothing_and_records_nothing():
    env = VecSubgoalReward(roaming(), evaluation=True)
    rewards, infos = wander(env, 300)
    assert np.array_equal(rewards, totals(infos)["task_reward"]) and len(env.memory) == 0
    env.set_evaluation(False)
    assert (wander(env, 20, reset=False)[0] > 0).sum() > 20 and len(env.memory) > 0


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped")
@pytest.mark.parametrize("check", [gymnasium_check, sb3_check])
def test_both_env_checkers_pass_in_evaluation_mode(check):
    env = SubgoalReward(gym.make(FOUR_ROOMS), evaluation=True)
    check(env)
    env.set_evaluation(False)
    assert type(env.step(1)[1]) is float


def test_the_spec_makes_the_same_wrapper():
    env = SubgoalReward(gym.make(FOUR_ROOMS), visit_bonus=0.25, n=[1, 2])
    copy = gym.make(gym.envs.registration.EnvSpec.from_json(env.spec.to_json()))
    copy.reset()
    assert isinstance(copy, SubgoalReward) and copy.step(1)[1] == 0.25
