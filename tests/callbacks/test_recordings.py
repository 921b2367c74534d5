"""Learning from recorded episodes."""

from types import SimpleNamespace

import gymnasium as gym
import minari
import numpy as np
import pytest
import torch
from minari.data_collector import EpisodeBuffer
from stable_baselines3 import DQN, PPO, SAC, HerReplayBuffer
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from benchmarks.goals.demonstrators import record, swing
from sb3_subgoals import SubgoalCallback, SubgoalReward, VecSubgoalReward
from tests.goal_envs import GoalGrid, success_rate
from tests.support import Corridor, Track


def play(env, actions):
    observations, steps = [env.reset(seed=0)[0]], []
    for action in actions:
        observation, *outcome, _ = env.step(action)
        observations.append(observation)
        steps.append(outcome)
    rewards, terminations, truncations = map(list, zip(*steps, strict=True))
    return {
        "observations": observations, "actions": actions, "rewards": rewards,
        "terminations": terminations, "truncations": truncations,
    }  # fmt: skip


def shown(learner, env, episodes, **settings):
    """A learner that has had the demonstrations, and no step of its own."""
    policy = "MultiInputPolicy" if isinstance(env.observation_space, gym.spaces.Dict) else "MlpPolicy"
    return learner(policy, env, seed=0, **settings).learn(0, SubgoalCallback(demonstrations=episodes))


@pytest.mark.filterwarnings("ignore:.*is set to None")
@pytest.mark.parametrize("by_id", [False, True])
def test_a_minari_data_set_of_clumsy_episodes_gives_a_better_policy(by_id, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env = gym.make("MountainCarContinuous-v0")
    episodes = record(env, swing, 5, random_share=1 / 3, seed=0)
    buffers = [EpisodeBuffer(**{name: np.array(values) for name, values in each.items()}) for each in episodes]
    data_set = minari.create_dataset_from_buffers("car/clumsy-v0", buffers, env=env)
    wrapper = VecSubgoalReward(make_vec_env("MountainCarContinuous-v0", 2))
    model = shown(PPO, wrapper, "car/clumsy-v0" if by_id else data_set)
    (own,) = record(env, lambda car: model.predict(np.float32(car.state), deterministic=True)[0], 1, 0, seed=9)
    assert sum(own["rewards"]) > np.mean([sum(each["rewards"]) for each in episodes]) > 80
    assert model.num_timesteps == 0 and wrapper.memory.edges["count"].sum() == data_set.total_steps
    assert wrapper.shaper.progress.goals == 0  # the learner has had none


@pytest.mark.parametrize("learner", [PPO, DQN])
@pytest.mark.parametrize("form", [list, iter, lambda episodes: [SimpleNamespace(**each) for each in episodes]])
def test_a_recording_that_mostly_goes_the_wrong_way_teaches_its_shortest_route(learner, form):
    model = shown(learner, SubgoalReward(Corridor()), form([play(Corridor(), [0] * 9 + [1, 0] * 5 + [1] * 6)]))
    assert model.predict(np.float32([[0], [1], [2], [3], [4], [5]]), deterministic=True)[0].tolist() == [1] * 6


def test_two_failed_recordings_are_joined_into_a_route_to_a_goal():
    first = play(GoalGrid(start=(1, 0), goal=(4, 7)), [3] * 6 + [1])
    second = play(GoalGrid(start=(2, 6), goal=(0, 0)), [1] + [2] * 6)
    model = shown(PPO, VecSubgoalReward(make_vec_env(GoalGrid, 2)), [first, second])
    assert success_rate(model, GoalGrid(start=(1, 0), goal=(3, 0)), episodes=1) == 1


def test_useless_recordings_do_not_stop_learning():
    env = VecSubgoalReward(make_vec_env(Corridor, 4))
    callback = SubgoalCallback(demonstrations=[play(Corridor(), [0] * 40)] * 5)
    model = PPO("MlpPolicy", env, n_steps=64, seed=0).learn(2048, callback)
    assert model.predict(np.float32([[0], [1], [2], [3], [4], [5]]), deterministic=True)[0].tolist() == [1] * 6


def test_a_replay_buffer_gets_the_steps_once_in_equal_runs():
    def make_env():
        return Track(actions=gym.spaces.Box(0, 4, (1,)))

    callback = SubgoalCallback(demonstrations=[play(make_env(), [np.float32([3])] * 5)] * 3)
    model = SAC("MlpPolicy", VecNormalize(VecSubgoalReward(make_vec_env(make_env, 2))), buffer_size=100)
    buffer = model.learn(0, callback).learn(0, callback).replay_buffer
    assert buffer.pos == 7 and (buffer.actions[:7] == 0.5).all()
    assert buffer.observations[:7, :, 0].T.tolist() == [[0, 1, 2, 3, 4, 0, 1], [2, 3, 4, 0, 1, 2, 3]]
    assert np.argwhere(buffer.rewards[:7].T).tolist() == [[0, 4], [1, 2]]
    assert np.argwhere(buffer.dones[:7].T).tolist() == [[0, 4], [0, 6], [1, 2], [1, 6]]
    assert np.argwhere(buffer.timeouts[:7].T).tolist() == [[0, 6], [1, 6]]


def test_her_can_sample_the_recordings():
    episodes = [play(GoalGrid(start=(0, 0), goal=(4, 7)), [3] * 5)]
    model = shown(DQN, SubgoalReward(GoalGrid()), episodes, replay_buffer_class=HerReplayBuffer, buffer_size=50)
    assert model.replay_buffer.sample(200).rewards.any()  # only a goal put in by HER pays


def test_a_frame_stack_outside_gives_recordings_what_it_gives_the_learner():
    env = VecFrameStack(VecSubgoalReward(make_vec_env(Track)), 3)
    buffer = shown(DQN, env, [play(Track(), [0] * 5)], buffer_size=50).replay_buffer
    live = [env.reset()[0].tolist()] + [env.step(np.array([0]))[0][0].tolist() for _ in range(4)]
    assert buffer.observations[:5, 0].tolist() == live


def test_recordings_return_to_the_memory_when_the_encoder_changes_its_keys():
    env, callback = SubgoalReward(Corridor()), SubgoalCallback(demonstrations=[play(Corridor(), [1] * 6)])
    model = PPO("MlpPolicy", env, n_steps=2, batch_size=2).learn(0, callback)
    env.shaper.discovery = type(env.shaper.discovery)(env.shaper.options)
    model.learn(2, callback, reset_num_timesteps=False)
    assert len(env.memory) == 7


FAULTS = {
    "has no rewards": {"rewards": None},
    "one row more": {"observations": np.zeros((6, 1))},
    r"shape \(7, 1\)": {"observations": np.zeros((7, 2))},
    "hold 9.0 at step 0": {"observations": np.full((7, 1), 9.0)},
    "finite": {"observations": np.full((7, 1), np.nan)},
    "observation wrappers": {"observations": {"image": np.zeros((7, 1))}},
    "hold 2 at step 5": {"actions": [1] * 5 + [2]},
    "hold 0.5": {"actions": [0.5] * 6},
    "same shape": {"actions": [1] * 5 + [[1, 1]]},
    "ends at step 2": {"terminations": [0, 0, 1, 0, 0, 1]},
}


@pytest.mark.parametrize("fault", FAULTS)
def test_an_episode_that_does_not_fit_is_refused_before_anything_changes(fault):
    good, env = play(Corridor(), [1] * 6), SubgoalReward(Corridor())
    model = DQN("MlpPolicy", env, buffer_size=50)
    weights = torch.nn.utils.parameters_to_vector(model.policy.parameters())
    with pytest.raises(ValueError, match=f"Demonstration 1 .*{fault}"):
        model.learn(10, SubgoalCallback(demonstrations=[good, good | FAULTS[fault]]))
    assert len(env.memory) == model.replay_buffer.pos == env.shaper.rewards.gains == 0
    assert torch.equal(weights, torch.nn.utils.parameters_to_vector(model.policy.parameters()))


def test_what_is_not_a_set_of_episodes_is_refused():
    with pytest.raises(TypeError, match=r"pass \[episode\]"):
        SubgoalCallback(demonstrations=play(Corridor(), [1]))
    with pytest.raises(ValueError, match="no steps"):
        shown(PPO, SubgoalReward(Corridor()), [])
