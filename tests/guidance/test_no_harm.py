"""A few of the no-harm benchmark's tasks."""

import gymnasium as gym
import numpy as np
import pytest

from benchmarks.harm.cases import CASES
from benchmarks.harm.mdps import KINDS, MDP, MDPEnv, generate
from benchmarks.harm.run import run_case, run_mdp, train
from tests.support import FOUR_ROOMS


def test_exact_values_by_hand():
    """Action 0 ends with 1. Action 1 pays 4 and ends half of the time, and otherwise stays."""
    chances, targets = np.full((2, 2, 2), 0.5), np.array([[[1, 1], [1, 0]], [[1, 1], [1, 1]]])
    rewards = np.array([[[1, 1], [4, 0]], [[9, 9], [9, 9]]])
    mdp = MDP("", chances, targets, rewards, np.array([False, True]), 2, None)
    assert (mdp.value(), mdp.random_value()) == (2 + 0.5 * 2, 1.5 + 0.25 * 1.5)


@pytest.mark.parametrize("number", range(len(KINDS)), ids=KINDS)
def test_exact_values_agree_with_playing(number):
    mdp, returns = generate(number), np.zeros(400)
    env, rng = MDPEnv(mdp), np.random.default_rng(0)
    for episode in range(len(returns)):
        over = not env.reset(seed=episode)
        while not over:
            _, reward, terminated, truncated, _ = env.step(rng.integers(env.action_space.n))
            returns[episode] += reward
            over = terminated or truncated
    assert returns.mean() == pytest.approx(mdp.random_value(), abs=4 * returns.std() / 20)


@pytest.mark.parametrize(("number", "learner"), [(8, "ppo"), (15, "ppo"), (28, "ppo"), (16, "dqn"), (31, "dqn")])
def test_generated_tasks_on_which_the_plain_learner_gets_a_third_at_most(number, learner):
    """DQN's score varies with the seed, from 0.8 to 1 on the last task."""
    assert run_mdp(number, learner, plugin=True, seed=1) > {"ppo": 0.85, "dqn": 0.75}[learner]


def test_exploration_stops_where_ending_the_running_cost_is_all_there_is():
    assert run_mdp(1025, "ppo", plugin=True, seed=1) > 0.85


@pytest.mark.parametrize(("name", "least"), [("television", 0.99), ("bandit", 2.35), ("gamble", 0.49)])
def test_tempting_tasks_are_played_optimally(name, least):
    assert run_case(name, plugin=True, seed=1) > least


@pytest.mark.parametrize(
    ("make_env", "learner"),
    [(CASES["survival"].make_env, "dqn"), (lambda: gym.make("CartPole-v1"), "ppo")],
    ids=["survival", "dense"],
)
def test_a_task_with_its_own_signal_is_learned_exactly_as_without_the_plugin(make_env, learner):
    plain, ours = (train(make_env, learner, plugin, 1, 3072).policy.parameters_to_vector() for plugin in (False, True))
    assert np.array_equal(plain, ours)


class SideReward(gym.Wrapper):
    """A cell five steps from the start pays 0.05, once, and may end the episode."""

    def __init__(self, ends):
        super().__init__(gym.make(FOUR_ROOMS))
        self.ends = ends

    def reset(self, **arguments):
        self.paid = False
        return self.env.reset(**arguments)

    def step(self, action):
        cell, reward, terminated, truncated, info = self.env.step(action)
        if cell == 3 * 16 + 4 and not self.paid:
            self.paid, reward, terminated = True, 0.05, self.ends
        return cell, reward, terminated, truncated, info


@pytest.mark.parametrize("ends", [False, True])
def test_a_side_reward_does_not_end_the_search_for_a_large_one(ends):
    model = train(lambda: SideReward(ends), "ppo", True, 1, 30_000)
    assert np.mean([episode["r"] for episode in model.ep_info_buffer]) > 0.8
