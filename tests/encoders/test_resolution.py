import ale_py
import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

from sb3_subgoals import SubgoalReward, VecSubgoalReward
from sb3_subgoals.encoders import AtariRam, MiniGridPose, make_encoder
from sb3_subgoals.envs.minigrid import make_minigrid
from tests.support import wander

gym.register_envs(ale_py)


def adapted(space, observations):
    """The encoder after watching ``observations``, and their number of distinct keys before and after."""
    encoder, observations = make_encoder(space), observations.astype(space.dtype)
    before = len(set(encoder.encode(observations)))
    changes = sum(encoder.adapt(observation[None]) for observation in observations)
    assert changes <= 1
    return encoder, before, len(set(encoder.encode(observations)))


def walk(columns, step):
    return np.random.default_rng(0).normal(0, step, (2048, columns)).cumsum(axis=0)


def test_too_coarse_a_grid_is_refined():
    _, before, after = adapted(spaces.Box(-1000, 1000, (2,)), walk(2, 0.01))
    assert before <= 4 and 50 < after < 200


@pytest.mark.parametrize("columns", [3, 100])
def test_too_fine_a_grid_is_coarsened(columns):
    _, before, after = adapted(spaces.Box(-np.inf, np.inf, (columns,)), walk(columns, 50))
    assert before > 2000 and 50 < after < 200


def test_scaled_symbols_become_exact():
    symbols = np.random.default_rng(0).integers(1, 4, size=(2048, 5))
    _, before, after = adapted(spaces.Box(0, 1, (5,)), symbols / 255)
    assert (before, after) == (1, len(np.unique(symbols, axis=0)))


def test_continuous_values_that_recur_are_not_symbols():
    points = walk(2, 1)
    points[1400:] = points[:648]
    assert adapted(spaces.Box(-np.inf, np.inf, (2,)), points)[2] < 200


def test_a_clock_is_ignored():
    place = (walk(1, 0.3) % 200).astype(int)
    noise = np.random.default_rng(1).integers(256, size=(2048, 3))
    encoder, before, after = adapted(spaces.Box(0, 255, (4,), np.uint8), np.hstack([place, noise]))
    assert before > 2000 and after < 600
    assert encoder.key([20, 100, 100, 100]) == encoder.key([20, 101, 102, 103]) != encoder.key([190, 100, 100, 100])


def test_minigrid_keys_stay_exact():
    env = VecSubgoalReward(make_vec_env(lambda: make_minigrid("MiniGrid-DoorKey-8x8-v0"), 4, seed=0))
    first = env.reset()
    keys = env.encoder.encode(first)
    wander(env, 600, reset=False)
    assert np.array_equal(env.encoder.encode(first), keys) and env.memory.states["visits"].sum() == 2400


def test_montezumas_ram_stops_counting_its_clock():
    env = SubgoalReward(gym.make("ALE/MontezumaRevenge-v5", obs_type="ram"))
    wander(DummyVecEnv([lambda: env]), 2100)
    env.reset(seed=0)
    assert len({env.encoder.key(env.step(0)[0]) for _ in range(200)}) < 40


def test_chosen_ram_bytes_ignore_the_clock():
    game = gym.make("ALE/MontezumaRevenge-v5", repeat_action_probability=0)
    env = SubgoalReward(AtariRam(game, addresses=[3, 42, 43], divisors=[1, 8, 16]))
    env.reset(seed=0)
    for _ in range(200):
        env.step(0)
    assert len(env.memory) == 1
    for _ in range(6):
        env.step(3)
    assert len(env.memory) > 1


@pytest.mark.parametrize("vec_env", [DummyVecEnv, SubprocVecEnv])
def test_poses_are_read_at_both_ends_of_an_episode(vec_env):
    """The first pose comes from ``reset_infos`` and the last from the step's info."""
    venv = make_vec_env(lambda: MiniGridPose(make_minigrid("MiniGrid-Empty-5x5-v0")), 1, vec_env_cls=vec_env)
    env = VecSubgoalReward(venv)
    env.reset()
    for action in [2, 2, 1, 2, 2] * 2:
        env.step(np.array([action]))
    env.close()
    assert [MiniGridPose.cell(key) for key in env.memory.keys] == [(1, 1), (2, 1), (3, 1), (3, 1), (3, 2), (3, 3)]
    assert env.memory.edges["count"].tolist() == [2] * 5


def test_privileged_keys_need_their_env():
    with pytest.raises(TypeError, match="MiniGrid"):
        MiniGridPose(gym.make("CartPole-v1"))
    with pytest.raises(ValueError, match="StateKey"):
        SubgoalReward(gym.make("CartPole-v1"), encoder="info").reset()
