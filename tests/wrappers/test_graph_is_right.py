import ale_py
import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack, VecNormalize

from sb3_subgoals import SubgoalReward, VecSubgoalReward
from tests.support import DOORS, Track, arcs_of, roaming, wander

gym.register_envs(ale_py)


def chain(env, length):
    keys = [env.encoder.key([time]) for time in range(length + 1)]
    return {(keys[time], keys[time + 1]) for time in range(length)}


@pytest.mark.parametrize("n_envs", [1, 3])
@pytest.mark.parametrize("quirk", [{}, {"truncate": True}, {"dtype": np.float64}, {"reuse_buffer": True}])
def test_no_edge_crosses_a_reset_and_terminal_states_keep_their_key(quirk, n_envs):
    env = VecSubgoalReward(make_vec_env(Track, n_envs, env_kwargs=quirk))
    wander(env, 12)
    assert arcs_of(env.memory) == chain(env, 5)


def test_a_terminal_state_that_a_worker_overwrote_is_left_out():
    env = VecSubgoalReward(make_vec_env(Track, 1, env_kwargs={"reuse_buffer": True}, vec_env_cls=SubprocVecEnv))
    wander(env, 12)
    env.close()
    assert arcs_of(env.memory) == chain(env, 4)


def test_both_wrappers_give_the_same_rewards_and_memory():
    single = SubgoalReward(roaming(1).envs[0], rebuild_freq=500)
    vec = VecSubgoalReward(roaming(1), rebuild_freq=500)
    assert np.array_equal(wander(DummyVecEnv([lambda: single]), 3000)[0], wander(vec, 3000)[0])
    assert np.array_equal(single.memory.edges, vec.memory.edges)
    assert np.array_equal(single.subgoals, vec.subgoals) and len(vec.subgoals)


def test_the_wrapper_alone_finds_the_doors():
    env = VecSubgoalReward(roaming(8))
    wander(env, 1024)
    assert set(env.subgoals) == DOORS


def test_a_reset_in_mid_episode_clears_only_the_episode():
    env = VecSubgoalReward(make_vec_env(Track))
    first, _ = wander(env, 3)
    again, _ = wander(env, 3)
    assert np.array_equal(first, again) and first.all()
    assert arcs_of(env.memory) == chain(env, 3) and env.memory.edges["count"].tolist() == [2, 2, 2]


@pytest.mark.parametrize("wrap", [lambda env: VecSubgoalReward(DummyVecEnv([lambda: env])), SubgoalReward])
def test_a_nan_is_an_error_and_leaves_the_memory_whole(wrap):
    env = wrap(Track(length=9, nan_at=3))
    env.reset()
    action = 0 if isinstance(env, gym.Env) else np.array([0])
    env.step(action), env.step(action)
    with pytest.raises(ValueError, match="NaN"):
        env.step(action)
    env.step(action), env.step(action)
    assert arcs_of(env.memory) == chain(env, 2) | (chain(env, 5) - chain(env, 4))


def test_actions_are_filed_as_the_env_received_them():
    env = VecSubgoalReward(make_vec_env(Track, env_kwargs={"actions": spaces.Discrete(2, start=5)}))
    env.reset()
    for action in 5, 6, 0, 1:
        env.step(np.array([action]))
    assert env.memory.edges["action"].tolist() == env.unwrapped.envs[0].unwrapped.received == [5, 6, 0, 1]


@pytest.mark.parametrize(
    ("actions", "edges"),
    [
        (spaces.Box(-1, 1, (4,)), 5),
        (spaces.Box(-1, 1, (1,)), 15),
        (spaces.MultiDiscrete([2, 3], start=[4, -1]), 30),
        (spaces.MultiBinary(2), 20),
    ],
)
def test_other_action_spaces(actions, edges):
    env = VecSubgoalReward(make_vec_env(Track, 2, env_kwargs={"actions": actions}))
    wander(env, 200)
    assert arcs_of(env.memory) == chain(env, 5) and len(env.memory.edges) == edges


def test_normalising_and_stacking_outside_leave_the_keys_alone():
    env = VecFrameStack(VecNormalize(VecSubgoalReward(make_vec_env(Track, 2))), 4)
    wander(env, 50)
    assert len(env.memory) == 6


def test_a_gymnasium_frame_stack_inside_is_keyed_by_its_newest_frame():
    def make():
        return gym.wrappers.FrameStackObservation(gym.make("FrozenLake-v1"), 3)

    env = VecSubgoalReward(make_vec_env(make, 2))
    wander(env, 500)
    assert 10 <= len(env.memory) <= 16


def test_a_flattened_frame_stack_keeps_all_of_its_values():
    env = SubgoalReward(gym.wrappers.FlattenObservation(gym.wrappers.FrameStackObservation(gym.make("CartPole-v1"), 2)))
    assert env.encoder.key([0, 0, 0, 0, 1, 0, 0, 0]) != env.encoder.key([0, 0, 0, 0, 0, 1, 0, 0])


def test_a_life_is_not_a_game():
    env = VecSubgoalReward(make_atari_env("BreakoutNoFrameskip-v4", 1, seed=0))
    infos = [step[0] for step in wander(env, 500)[1]]
    games = [time for time, info in enumerate(infos) if "episode" in info]
    lives = [time for time, info in enumerate(infos) if "terminal_observation" in info]
    assert len(env.shaper.recent_returns) == len(games) >= 1 and len(lives) >= 5 * len(games)
    assert env.shaper.recent_returns[0][1] == pytest.approx(
        sum(info["visit_bonus"] + info["exploration_bonus"] + info["subgoal_bonus"] for info in infos[: games[0] + 1])
    )


def test_training_goes_on_at_the_cap():
    env = VecSubgoalReward(roaming(), max_states=50, rebuild_freq=256)
    rewards, _ = wander(env, 500)
    assert len(env.memory) == 50 and env.memory.dropped + env.memory.edges["count"].sum() == 2000
    assert rewards[-100:].any() and set(env.subgoals) <= set(env.memory.keys)


def test_wrapping_takes_no_env_step():
    track = Track()
    VecSubgoalReward(DummyVecEnv([lambda: track]))
    SubgoalReward(track)
    assert not hasattr(track, "time")
