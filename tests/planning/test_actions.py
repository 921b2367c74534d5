"""Planning with joint actions, masks, and spaces that do not start at 0."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Discrete, MultiBinary, MultiDiscrete
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv

from sb3_subgoals import Planner
from sb3_subgoals.encoders.actions import ActionList, mask_method
from sb3_subgoals.planning.simulators.actions import allowed_number
from sb3_subgoals.planning.simulators.env_simulator import policy_of
from tests.planning.support import LOCKS, Lock, MaskedLock


def score(env, search="archive", **options):
    return evaluate_policy(Planner(env, search, 300, seed=0, **options), env, 2, warn=False)[0]


@pytest.mark.parametrize("search", ["archive", "mcts", "s-mcts"])
@pytest.mark.parametrize("kind", [Lock, MaskedLock])
@pytest.mark.parametrize(("space", "code"), LOCKS, ids=str)
def test_a_lock_is_opened_with_allowed_actions_only(search, kind, space, code):
    assert score(DummyVecEnv([lambda: kind(space, code)] * 2), search) == 1


def test_a_mask_from_a_wrapper_hides_the_best_action():
    assert score(ActionMasker(Lock(Discrete(3), [2]), lambda env: [True, True, False])) == 0


def test_a_mask_for_other_actions_is_left_alone():
    env = MaskedLock(*LOCKS[0])
    assert mask_method(gym.Wrapper(env)) == env.action_masks
    assert mask_method(gym.wrappers.TransformAction(env, abs, Discrete(7))) is None


def test_a_mask_of_the_wrong_length_is_named():
    with pytest.raises(ValueError, match="needs 3 flags, not 2"):
        score(ActionMasker(Lock(Discrete(3), [2]), lambda env: [True, True]))


def test_forbidden_numbers_are_shared_out_evenly():
    allowed = ActionList(Discrete(6)).allowed([0, 1, 0, 1, 0, 0])
    assert np.bincount([allowed_number(number, allowed) for number in range(6)]).tolist() == [0, 3, 0, 3]


def test_too_many_joint_actions_are_refused():
    with pytest.raises(ValueError, match="at most 65,536 joint actions"):
        Planner(Lock(MultiBinary(80), []))


def test_a_policy_may_choose_joint_actions():
    env = Lock(MultiDiscrete([9, 9]), [[8, 1], [3, 3], [0, 7]])
    assert score(env, rollout_policy=lambda place: env.code[place]) == 1


@pytest.mark.parametrize(("trained_on", "sent"), [(Discrete(3, start=-1), 1), (Discrete(3), 0)], ids=str)
def test_an_sb3_model_sends_the_action_that_it_was_trained_to(trained_on, sent):
    model = PPO("MlpPolicy", Lock(trained_on, [1]))
    model.policy.action_net.bias.data[1] = 100
    assert policy_of(model, Discrete(3, start=-1))(0) == sent
