"""Planning under chance, however the env is observed and whoever counts its steps."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from benchmarks.planning.mdps import score
from sb3_subgoals import Planner
from tests.planning.test_archive import play

VIEWS = {
    "number": (Discrete(13), lambda env: env.place),
    "real": (Box(0, 1, (1,)), lambda env: np.float32([env.place / 12.5])),
    "noisy": (Box(-9, 99, (2,)), lambda env: np.float32(env.np_random.normal([env.place, 0], 0.1))),
    "clock": (Box(0, 99, (2,)), lambda env: np.float32([env.place, env.time / 7])),
    "picture": (Box(0, 255, (39, 39), np.uint8), lambda env: np.diag(np.arange(39) // 3 == env.place) * np.uint8(255)),
}


class Bet(gym.Env):
    """From square 4, square 0 pays 1. Square 12 pays 40 one time in ten. It keeps its last view and a running total."""

    action_space = Discrete(2)

    def __init__(self, view, limit=None):
        self.observation_space, self.view, self.limit = *VIEWS[view], limit

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.time, self.fuel = 4, 0, 0.0
        self.last = self.view(self)
        return self.last, {}

    def step(self, action):
        self.place, self.time, self.fuel = self.place + 2 * action - 1, self.time + 1, self.fuel + 1 + action
        reward = 40.0 * (self.np_random.random() < 0.1) if self.place == 12 else float(self.place == 0)
        self.last = self.view(self)
        return self.last, reward, self.place in (0, 12), self.time == self.limit, {}


@pytest.mark.parametrize("view", VIEWS)
def test_a_distant_lottery_is_valued_by_its_mean(view):
    env = Bet(view, limit=30)
    assert len(play(env, Planner(env, budget=600, seed=0))[0]) <= 12 and env.place == 12


class Lottery(gym.Env):
    """Each step pays 1 half of the time. Action 1 leaves with 3, so it is best to stay until the last step."""

    observation_space, action_space = Discrete(1), Discrete(2)

    def __init__(self, limit=None, terminates=False):
        self.limit, self.terminates = limit, terminates

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time += 1
        late, reward = self.time == self.limit, 3.0 if action else float(self.np_random.random() < 0.5)
        return 0, reward, bool(action) or (late and self.terminates), late and not self.terminates, {}


@pytest.mark.parametrize(
    "env", [gym.wrappers.TimeLimit(Lottery(), 25), Lottery(25), Lottery(25, True)], ids=["wrapper", "own", "terminates"]
)
def test_the_time_left_is_used_whoever_counts_it(env):
    planner = Planner(env, budget=400, seed=0)
    for seed in range(2):  # the second reset is not announced
        rewards, _ = play(env, planner, seed)
        assert (len(rewards), rewards[-1]) == (25, 3)


@pytest.mark.parametrize("number", [0, 1, 3, 4])
def test_generated_mdps_are_played_near_their_optimum(number):
    assert score(number, 1000)[0] > 0.95
