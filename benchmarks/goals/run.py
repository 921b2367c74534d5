"""One run, until the policy succeeds in 90 of 100 new episodes without the plugin."""

import time
import warnings

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env

from benchmarks.goals.demonstrators import PLAYERS, record
from benchmarks.goals.tasks import LEARNERS, TASKS, make_learner
from benchmarks.learning.arms import make_arm
from benchmarks.learning.run import EVALUATION_SEED
from sb3_subgoals import SubgoalCallback, SubgoalWarning, VecSubgoalReward

EPISODES, NEEDED, EVALUATION_ENVS = 100, 90, 20
# Arms with five demonstrations, by the share of their actions that are random.
RANDOM_SHARES = {"clumsy": 1 / 3, "useless": 1.0}
RECORDING_SEED = 500_000


def evaluate(model, task, env, seed, whole=True):
    """Successes and mean return. Unless ``whole``, None as soon as too many episodes have failed."""
    env.seed(seed)
    observations, left = env.reset(), np.full(env.num_envs, EPISODES // env.num_envs)
    failures, returns = 0, []
    while left.any():
        observations, rewards, dones, infos = env.step(model.predict(observations, deterministic=task.deterministic)[0])
        for row in np.flatnonzero(dones & (left > 0)):
            left[row] -= 1
            failures += not infos[row].get("is_success", infos[row].get("success", rewards[row] > 0))
            returns.append(infos[row]["episode"]["r"])
        if failures > EPISODES - NEEDED and not whole:
            return None
    return {"successes": EPISODES - failures, "return": np.mean(returns)}


class UntilSolved(BaseCallback):
    """Tests the policy every ``task.period`` steps, or every tenth of the run so far if that is longer."""

    def __init__(self, task, cap):
        super().__init__()
        self.task, self.cap, self.next_test = task, cap, task.period
        self.env = make_vec_env(task.make_env, EVALUATION_ENVS)
        self.score, self.testing_seconds = None, 0.0

    def _on_step(self):
        steps = self.num_timesteps
        if steps >= min(self.next_test, self.cap):
            started = time.process_time()
            self.next_test += self.task.period * max(steps // (10 * self.task.period), 1)
            with torch.random.fork_rng():
                self.score = evaluate(self.model, self.task, self.env, EVALUATION_SEED + steps, steps >= self.cap)
            self.testing_seconds += time.process_time() - started
        return self.score is None


def run(task_name, learner, arm, seed, cap):
    torch.set_num_threads(1)
    task = TASKS[task_name]
    env, shown = make_vec_env(task.make_env, LEARNERS[learner].n_envs), {}
    if arm in RANDOM_SHARES:
        episodes = record(task.make_env(), PLAYERS[task_name], 5, RANDOM_SHARES[arm], RECORDING_SEED + 10 * seed)
        env, callbacks = VecSubgoalReward(env), [SubgoalCallback(demonstrations=episodes)]
        shown["recorded_steps"] = sum(len(episode["rewards"]) for episode in episodes)
        shown["recorded_return"] = np.mean([sum(episode["rewards"]) for episode in episodes])
    else:
        env, callbacks = make_arm(arm)(env)
    model, tests = make_learner(learner, env, 100 * seed), UntilSolved(task, cap)
    started = time.process_time()
    with warnings.catch_warnings(action="ignore", category=SubgoalWarning):
        model.learn(2 * cap, [*callbacks, tests])
    seconds = time.process_time() - started - tests.testing_seconds
    return {"steps": model.num_timesteps, "seconds": seconds, **tests.score, **shown}
