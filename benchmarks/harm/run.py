"""One run, with or without the plugin, and the score of its final policy."""

import warnings

import numpy as np
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from benchmarks.harm.cases import CASES
from benchmarks.harm.mdps import MDPEnv, generate
from benchmarks.learning.tasks import count_envs, make_learner
from sb3_subgoals import SubgoalCallback, SubgoalWarning, VecSubgoalReward

MDP_STEPS = 20_000
EXPLORING_SHARE = 0.4  # of a DQN run, over which epsilon falls


def train(make_env, learner, plugin, seed, steps):
    torch.set_num_threads(1)
    env = make_vec_env(make_env, count_envs(learner))
    model = make_learner(learner, VecSubgoalReward(env) if plugin else env, 100 * seed, EXPLORING_SHARE)
    with warnings.catch_warnings(action="ignore", category=SubgoalWarning):
        return model.learn(steps, SubgoalCallback() if plugin else None)


def run_mdp(number, learner, plugin, seed, steps=MDP_STEPS):
    mdp = generate(number)
    return mdp.normalised_return(train(lambda: MDPEnv(mdp), learner, plugin, seed, steps))


def run_case(name, plugin, seed):
    case = CASES[name]
    model = train(case.make_env, case.learner, plugin, seed, case.steps)
    env = make_vec_env(case.make_env, 10, seed=1_000_000)
    returns, lengths = evaluate_policy(model, env, case.episodes, return_episode_rewards=True)
    return np.mean(lengths if case.by_length else returns)
