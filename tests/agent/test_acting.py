"""Acting through the hierarchy, and keys that leave things out or add to them."""

import gymnasium as gym
import numpy as np
import pytest

from benchmarks.agent.classic import expected_return
from benchmarks.agent.tasks import play
from sb3_subgoals import SubgoalAgent
from sb3_subgoals.agent.bisection import oscillation_medians
from sb3_subgoals.saving import SaveFileError
from tests.agent.support import rooms


class Errand(gym.Env):
    """From square 10 of 21. Square 8 pays ``tip`` once. Square 20 pays 5 and square 0 pays 1, and both end it."""

    action_space = gym.spaces.Discrete(2)
    observation_space = gym.spaces.Dict(state=gym.spaces.MultiDiscrete([21, 2]), clock=gym.spaces.Box(0, 1, (1,)))

    def __init__(self, tip):
        self.tip = tip

    def reset(self, *, seed=None, options=None):
        self.place, self.tipped, self.time = 10, 0, 0
        return self.observe(), {}

    def observe(self):
        return {"state": np.array([self.place, self.tipped]), "clock": np.float32([self.time / 60])}

    def step(self, action):
        self.place, self.time = self.place + 2 * int(action) - 1, self.time + 1
        reward = {0: 1, 20: 5, 8: self.tip * (not self.tipped)}.get(self.place, 0) - 0.1
        self.tipped |= self.place == 8
        return self.observe(), reward, self.place in (0, 20), self.time == 60, {}


@pytest.mark.parametrize(("tip", "steps"), [(1.0, 14), (0.2, 10)])
def test_the_top_level_weighs_a_detour_with_no_flat_values(tip, steps):
    agent = SubgoalAgent(Errand(tip), 0, ignore="clock").learn(600)
    agent.trainer.model.solve = agent.trainer.model.best_action = None
    assert play(agent, Errand(tip))[1] == steps


def test_the_way_to_a_goal_comes_from_the_hierarchy():
    agent = SubgoalAgent(rooms(), 0).learn(2000)
    agent.hierarchy.first_action = lambda state, goal: 3
    assert agent.predict(17)[0] == 3  # into the wall


def test_a_clock_is_left_out_unasked():
    assert play(SubgoalAgent(Errand(1.0), 0).learn(4000), Errand(1.0))[1] == 14


def test_ignore_is_saved_and_cannot_be_changed(tmp_path):
    SubgoalAgent(Errand(1.0), 0, ignore=["clock"]).learn(600).save(tmp_path / "agent")
    assert play(SubgoalAgent.load(tmp_path / "agent"), Errand(1.0))[1] == 14
    with pytest.raises(SaveFileError, match="ignore="):
        SubgoalAgent.load(tmp_path / "agent", ignore=None)


def test_only_swinging_columns_are_split():
    time, rng = np.arange(1000), np.random.default_rng(0)
    columns = np.column_stack([3 + np.sin(time / 7), time / 1000, rng.random(1000), time // 50 % 3])
    medians = oscillation_medians(columns[:, None], np.zeros((1000, 1), bool))
    assert medians[0] == pytest.approx(3, abs=0.05) and np.isnan(medians[1:]).all()


def test_split_keys_survive_saving(tmp_path):
    agent = SubgoalAgent("Acrobot-v1", 0).learn(2300)
    agent.save(tmp_path / "agent")
    rows = np.float32([[1, 0, 1, 0, 0, speed] for speed in (-0.5, 0.5)])
    keys = agent.observer.encoder.encode(rows).tolist()
    assert keys[0] != keys[1] and SubgoalAgent.load(tmp_path / "agent").observer.encoder.encode(rows).tolist() == keys


def test_it_finds_the_way_across_a_large_slippery_lake():
    policy, _ = SubgoalAgent("FrozenLake8x8-v1", 7).learn(50_000).predict(np.arange(64))
    assert expected_return(gym.make("FrozenLake8x8-v1"), policy) > 0.8


def test_it_swings_the_car_up_the_hill():
    assert play(SubgoalAgent("MountainCar-v0", 0).learn(40_000), gym.make("MountainCar-v0"), 0)[1] < 200
