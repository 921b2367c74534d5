"""Envs that save and restore themselves."""

import copy
import sqlite3

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.evaluation import evaluate_policy

from sb3_subgoals import Planner


class Ledger(gym.Env):
    """Its place is in a database, which cannot be copied. Square 5 pays 1. ``time`` is no part of ``get_state``."""

    observation_space, action_space = gym.spaces.Discrete(6), gym.spaces.Discrete(2)

    def __init__(self):
        self.database, self.log = sqlite3.connect(":memory:"), []
        self.database.execute("create table agent as select 0 as place")

    def read(self):
        return self.database.execute("select place from agent").fetchone()[0]

    def write(self, place):
        self.database.execute("update agent set place = ?", [place])

    def reset(self, *, seed=None, options=None):
        self.write(0)
        self.time = 0
        return 0, {}

    def step(self, action):
        self.write(place := max(self.read() + 2 * int(action) - 1, 0))
        self.log.append(place)
        self.time += 1
        return place, float(place == 5), place == 5, self.time == 8, {}


class SavingLedger(Ledger):
    get_state, set_state = Ledger.read, Ledger.write


class Saver(gym.Wrapper):
    def get_state(self):
        return self.unwrapped.read()

    def set_state(self, state):
        self.unwrapped.write(state)


def test_an_env_that_cannot_be_copied_is_told_of_the_protocol():
    with pytest.raises(TypeError, match=r"get_state\(\) and set_state\(state\)"):
        Planner(env := Ledger()).predict(env.reset()[0])


@pytest.mark.parametrize("search", ["archive", "mcts"])
@pytest.mark.parametrize(
    "make", [SavingLedger, lambda: Saver(gym.wrappers.TimeLimit(Ledger(), 5))], ids=["env", "wrapper"]
)
def test_a_shared_engine_is_planned_on_and_put_back(make, search):
    env = make()
    assert evaluate_policy(Planner(env, search, 600, seed=0), env, 2, warn=False)[0] == 1
    assert search == "mcts" or env.unwrapped.log == [1, 2, 3, 4, 5] * 2


def test_the_engine_is_put_back_after_an_error():
    def fail_far_away(place):
        return [1 / (place - 3)]

    env = SavingLedger()
    with pytest.raises(ZeroDivisionError):
        Planner(env, budget=100, behaviour=fail_far_away).predict(env.reset()[0])
    assert env.read() == 0


class Coins(gym.Env):
    """Call 40 coins, each tossed after the call. Its state holds its generator, in one way or another."""

    observation_space, action_space = gym.spaces.Discrete(41), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=0)
        self.game = {"tossed": 0, "dice": np.random.default_rng(1)}
        return 0, {}

    def step(self, action):
        self.game["tossed"] += 1
        return self.game["tossed"], float(self.dice().integers(2) == action), self.game["tossed"] == 40, False, {}


class SavesBits(Coins):
    def dice(self):
        return self.np_random

    def get_state(self):
        return self.game["tossed"], self.np_random.bit_generator.state

    def set_state(self, state):
        self.game["tossed"], self.np_random.bit_generator.state = state


class SavesGenerator(Coins):
    def dice(self):
        return self.game["dice"]

    def get_state(self):
        return copy.deepcopy(self.game)

    def set_state(self, state):
        self.game = state


@pytest.mark.parametrize("kind", [SavesBits, SavesGenerator])
def test_a_state_that_holds_a_generator_foretells_nothing_and_leaves_it_alone(kind):
    env, twin = kind(), kind()
    planner, observation, rewards = Planner(env, "mcts", 30, seed=0), env.reset()[0], []
    twin.reset()
    for _ in range(40):
        action = planner.predict(observation)[0]
        observation, reward, *_ = env.step(action)
        assert twin.step(action)[1] == reward
        rewards.append(reward)
    assert planner.stochastic and sum(rewards) < 30
