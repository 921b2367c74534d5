"""Time limits that an env reports as terminations."""

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

from sb3_subgoals import SubgoalCallback, SubgoalReward, VecSubgoalReward
from sb3_subgoals.guidance.objective import Objective
from sb3_subgoals.shaping.time_limit import TimeLimit


class Ring(gym.Env):
    """A walk round 9 cells at a cost for each step. It has no goal, and terminates after 20 steps."""

    action_space = gym.spaces.Discrete(2)

    def __init__(self, shows_time=False):
        self.shows_time, self.observation_space = shows_time, gym.spaces.Discrete(9 * 21)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = self.time = 0
        return 0, {}

    def step(self, action):
        self.cell, self.time = (self.cell + 2 * int(action) - 1) % 9, self.time + 1
        return self.cell + 9 * self.time * self.shows_time, -0.01, self.time == 20, False, {}


@pytest.mark.parametrize("single", [False, True])
@pytest.mark.parametrize("shows_time", [False, True])
def test_running_out_of_time_is_no_ending_unless_time_is_part_of_the_state(single, shows_time):
    env = SubgoalReward(Ring(shows_time)) if single else VecSubgoalReward(make_vec_env(lambda: Ring(shows_time), 4))
    callback = SubgoalCallback()
    PPO("MlpPolicy", env, n_steps=200, batch_size=200, n_epochs=1, seed=0).learn(800, callback)
    experience = callback.guide.experience
    endings = experience.steps["terminated"][experience.latest(400)]
    assert np.count_nonzero(endings) == (400 // 20 if shows_time else 0)


def test_one_exit_or_a_longer_episode_rules_a_limit_out():
    limit = TimeLimit()
    for _ in range(3):
        limit.observe_termination(30, 7, revisited=True)
    assert not limit.explains(30)
    limit.observe_termination(30, 8, revisited=False)
    assert limit.explains(30) and not limit.explains(29)
    limit.observe(31)
    assert not limit.explains(30) and not limit.explains(31)


def test_a_death_saves_running_costs_only_until_the_time_limit():
    limit = TimeLimit()
    limit.observe(2, truncated=True)
    objective = Objective(0.5, 1, 0, time_limit=limit.steps)
    assert (objective.end_value - objective.false_saving(np.array([-10, -1, 5]))).tolist() == [0.5 + 0.25, 1, 1]
    limit.observe(3)  # so the first episode was cut short by something else
    assert Objective(0.5, 1, 0, time_limit=limit.steps).false_saving(np.array([-10])) == 0
