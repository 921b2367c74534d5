import ale_py
import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from sb3_contrib import ARS, QRDQN, MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack, VecNormalize

from sb3_subgoals import SubgoalCallback, SubgoalReward, VecSubgoalReward
from sb3_subgoals.callbacks import replay
from sb3_subgoals.envs.minigrid import make_minigrid
from tests.support import PARTS, Spy, Track, roaming

gym.register_envs(ale_py)

ON_POLICY = {"n_steps": 16, "batch_size": 16, "n_epochs": 1}
OFF_POLICY = {"buffer_size": 2000, "learning_starts": 8, "batch_size": 8, "train_freq": 4}
LEARNERS = {
    PPO: ON_POLICY,
    A2C: {"n_steps": 16},
    MaskablePPO: ON_POLICY,
    RecurrentPPO: ON_POLICY,
    DQN: OFF_POLICY,
    QRDQN: OFF_POLICY,
    SAC: OFF_POLICY,
    TD3: OFF_POLICY,
}


def make(learner, env, **options):
    options |= {"policy_kwargs": {"net_arch": [8]}, "seed": 0}
    return learner("MlpLstmPolicy" if learner is RecurrentPPO else "MlpPolicy", env, **LEARNERS[learner] | options)


@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize("n_envs", [1, 3])
@pytest.mark.parametrize("vec_env", [DummyVecEnv, SubprocVecEnv])
def test_every_learner_receives_the_bonus(vec_env, n_envs, continuous):
    actions = spaces.Box(-1, 1, (2,)) if continuous else None
    venv = make_vec_env(Track, n_envs, env_kwargs={"actions": actions}, vec_env_cls=vec_env)
    for learner in [SAC, TD3, PPO] if continuous else [PPO, A2C, MaskablePPO, RecurrentPPO, DQN, QRDQN]:
        model, spy = make(learner, VecSubgoalReward(venv)), Spy()
        model.learn(16 * n_envs, callback=[SubgoalCallback(), spy])
        buffer = getattr(model, "replay_buffer", None) or model.rollout_buffer
        assert buffer.rewards[:16] == pytest.approx(spy.column(*PARTS)), learner
        assert (buffer.rewards[:16] > spy.column("task_reward")).all(), learner
    venv.close()


def test_earlier_actions_get_credit_for_the_bonus():
    env = VecSubgoalReward(make_vec_env(Track, env_kwargs={"length": 3}), visit_bonus=0.1)
    model = make(PPO, env, n_steps=3, batch_size=3, gamma=0.5, gae_lambda=0.5)
    model.learn(3, callback=SubgoalCallback())
    first, second, third = model.rollout_buffer.values.ravel()
    errors = 0.1 + 0.5 * second - first, 0.1 + 0.5 * third - second, 1.1 - third
    expected = errors[0] + errors[1] / 4 + errors[2] / 16, errors[1] + errors[2] / 4, errors[2]
    assert model.rollout_buffer.advantages.ravel() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("truncate", [False, True])
def test_a_time_limit_is_not_a_terminal_state(truncate):
    model = make(DQN, VecSubgoalReward(make_vec_env(Track, env_kwargs={"truncate": truncate})))
    model.learn(20, callback=SubgoalCallback())
    assert model.replay_buffer.sample(200).dones.any() != truncate


def test_the_bonus_reaches_a_replay_buffer_under_vecnormalize():
    model, spy = make(DQN, VecNormalize(VecSubgoalReward(make_vec_env(Track)))), Spy()
    model.learn(16, callback=[SubgoalCallback(), spy])
    assert model.replay_buffer.rewards[:16] == pytest.approx(spy.column(*PARTS))


@pytest.mark.parametrize("n_steps", [1, 3])
def test_old_bonuses_leave_the_replay_buffer(monkeypatch, n_steps):
    monkeypatch.setattr(replay, "BONUS_LIFETIME", 1024)
    env = VecSubgoalReward(roaming(goal_reward=0.01), rebuild_freq=256, subgoal_bonus=0.05, k=8)
    model, spy = make(DQN, env, n_steps=n_steps, buffer_size=4000, train_freq=64, exploration_final_eps=1), Spy()
    model.learn(3072, callback=[SubgoalCallback(), spy])
    buffer, task = model.replay_buffer, spy.column("task_reward")[:767]
    bonus = buffer.rewards[:767] - task
    assert type(buffer).__name__ == ("NStepReplayBuffer" if n_steps == 3 else "ReplayBuffer")
    assert np.abs(bonus[:500]).max() < 1e-8 and 0 < bonus[512:].max() < 0.001

    was_subgoal = spy.column("subgoal_bonus")[512:767] > 0
    still_is = np.isin(buffer.next_observations[512:767, :, 0], env.subgoals)
    assert (was_subgoal & ~still_is).any()
    assert np.array_equal(bonus[512:] > 0.05 * 0.01, was_subgoal & still_is)


def test_learners_that_drop_the_bonus_are_refused():
    with pytest.raises(ValueError, match="never see the bonus"):
        ARS("LinearPolicy", VecSubgoalReward(make_vec_env(Track))).learn(10, callback=SubgoalCallback())


@pytest.mark.parametrize("vec_env", [DummyVecEnv, SubprocVecEnv])
@pytest.mark.parametrize(("wrapper", "cause"), [(SubgoalReward, "private memory"), (None, "no subgoal wrapper")])
def test_a_missing_or_private_wrapper_is_named(vec_env, wrapper, cause):
    venv = make_vec_env(Track, 2, wrapper_class=wrapper, vec_env_cls=vec_env)
    with pytest.raises(ValueError, match=f"{cause}.*VecSubgoalReward"):
        make(PPO, venv).learn(10, callback=SubgoalCallback())
    assert venv.get_attr("length") == [5, 5]  # the workers live
    venv.close()


@pytest.mark.parametrize("learner", [PPO, DQN])
def test_training_on_minigrid(learner):
    env = VecSubgoalReward(make_vec_env(lambda: make_minigrid("MiniGrid-DoorKey-5x5-v0"), 4, seed=0))
    spy = Spy()
    make(learner, env).learn(2560, callback=[SubgoalCallback(), spy])
    assert 20 < len(env.memory) < 1000 and spy.column("visit_bonus").any() and env.memory.edges["count"].sum() == 2560


@pytest.mark.parametrize("learner", [PPO, DQN])
def test_training_on_atari(learner):
    env = VecFrameStack(VecSubgoalReward(make_atari_env("BreakoutNoFrameskip-v4", 2, seed=0), rebuild_freq=64), 4)
    spy = Spy()
    learner("CnnPolicy", env, seed=0, **LEARNERS[learner]).learn(256, callback=[SubgoalCallback(), spy])
    assert 5 < len(env.memory) < 256 and spy.column("visit_bonus").any()
    assert (spy.column(*PARTS[1:]) < 0.1).all()
