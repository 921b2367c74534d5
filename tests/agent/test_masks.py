"""The agent on envs that forbid actions. ``MaskedLock`` raises if it is sent one."""

import gymnasium as gym
import numpy as np
import pytest
from sb3_contrib.common.maskable.evaluation import evaluate_policy as evaluate_with_masks
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

from sb3_subgoals import SubgoalAgent, SubgoalOptions
from tests.agent.support import NO_GOAL, rooms
from tests.planning.support import LOCKS, MaskedLock


class NoBumps(gym.Wrapper):
    def action_masks(self):
        return self.unwrapped.successors[self.unwrapped._cell] != self.unwrapped._cell

    def step(self, action):
        assert self.action_masks()[action]
        return self.env.step(action)


@pytest.mark.parametrize("exploration", ["frontier", "heterogeneity"])
@pytest.mark.parametrize(("space", "code"), LOCKS, ids=str)
def test_a_lock_is_opened_with_allowed_actions_only(space, code, exploration):
    agent = SubgoalAgent(MaskedLock(space, code), 0, exploration=exploration).learn(300)
    assert evaluate_policy(agent, MaskedLock(space, code), 2, warn=False)[0] == 1


@pytest.mark.parametrize("vectorise", [DummyVecEnv, lambda makers: SubprocVecEnv(makers, "fork")], ids=["here", "sent"])
def test_each_env_of_a_vec_env_has_its_own_mask(vectorise):
    env = vectorise([lambda: MaskedLock(*LOCKS[0])] * 2)
    assert evaluate_with_masks(SubgoalAgent(env, 0).learn(200), env, 2, warn=False)[0] == 1
    env.close()


def test_forbidden_actions_do_not_hold_up_exploring():
    assert len(SubgoalAgent(NoBumps(rooms()), 0).learn(2000).memory) == 173


def test_a_loaded_agent_with_no_goal_wanders_within_the_masks(tmp_path):
    env = NoBumps(rooms(NO_GOAL))
    SubgoalAgent(env, 0).learn(2500).save(tmp_path / "agent")
    agent = SubgoalAgent.load(tmp_path / "agent")
    assert {int(agent.predict(17)[0]) for _ in range(40)} == {1, 2}  # the top left corner


def test_a_mask_given_to_predict_overrules_the_best_action():
    agent = SubgoalAgent(rooms("S.G"), 0).learn(100)
    masks = np.array([[1, 1, 1, 1], [0, 0, 0, 1]])
    assert agent.predict(np.array([0, 0]), action_masks=masks)[0].tolist() == [1, 3]


def test_options_pass_the_envs_mask_on():
    env = NoBumps(rooms())
    options = SubgoalOptions(env, SubgoalAgent(env, 0).learn(2000), subgoals=[17, 19])
    options.reset()
    assert options.action_masks().tolist() == [False, True, True, False, False, True]
    assert options.step(4)[4]["env_steps"] == 2  # it is there already, so it steps right and comes back
