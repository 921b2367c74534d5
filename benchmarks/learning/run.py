"""One run of one arm on one task."""

import dataclasses
import time
from collections import deque

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env

from benchmarks.learning.arms import make_arm
from benchmarks.learning.tasks import TASKS, count_envs, make_learner
from sb3_subgoals.envs import minigrid

WINDOW, NEEDED = 100, 90
EVALUATION_SEED = 1_000_000


def succeeded(task, reward, info):
    return bool(reward > 0 if task.success == "reward" else not info["TimeLimit.truncated"])


class Progress(BaseCallback):
    """Records every episode, and stops the run once it is solved; or, if ``lasting``, at twice those steps."""

    def __init__(self, task, lasting):
        super().__init__()
        self.task, self.lasting = task, lasting
        self.episodes, self.recent = [], deque(maxlen=WINDOW)
        self.solved_at = self.seconds_to_solve = self.when_solved = None
        self.started = time.process_time()

    def _on_step(self):
        for row in np.flatnonzero(self.locals["dones"]):
            info = self.locals["infos"][row]
            self.recent.append(succeeded(self.task, info.get("task_reward", self.locals["rewards"][row]), info))
            self.episodes.append((self.num_timesteps, self.recent[-1], info["episode"]["r"]))
            if self.task.success and not self.solved_at and len(self.recent) == WINDOW and sum(self.recent) >= NEEDED:
                self.solved_at, self.seconds_to_solve = self.num_timesteps, time.process_time() - self.started
                self.when_solved = evaluate(self.model, self.task) if self.lasting else None
        if self.solved_at:
            return self.lasting and self.num_timesteps < 2 * self.solved_at
        return self.num_timesteps < self.task.cap


def evaluate(model, task, episodes_per_env=5, n_envs=20):
    """Success rate and mean return on fresh envs with no plugin, acting as in training. These steps train nothing."""
    env = make_vec_env(task.make_env, n_envs, seed=EVALUATION_SEED)
    observations, results = env.reset(), [[] for _ in range(n_envs)]
    while min(map(len, results)) < episodes_per_env:
        observations, rewards, dones, infos = env.step(model.predict(observations)[0])
        for row in np.flatnonzero(dones):
            results[row].append((succeeded(task, rewards[row], infos[row]), infos[row]["episode"]["r"]))
    success, task_return = np.mean([episodes[:episodes_per_env] for episodes in results], axis=(0, 1))
    return {"success": success, "return": task_return}


def set_up(task, arm, seed):
    """The learner and the arm's callbacks."""
    if task.learner == "recipe":
        model = minigrid.make_learner(task.env_id, seed)
        env, callbacks = make_arm(arm)(model.env.venv, ignore=model.env.shaper.options.ignore)
        model.set_env(env)
        return model, callbacks
    env, callbacks = make_arm(arm)(make_vec_env(task.make_env, count_envs(task.learner)))
    return make_learner(task.learner, env, seed, 10_000 / (2 * task.cap)), callbacks


def run(task_name, arm, seed, lasting=False, cap=None):
    torch.set_num_threads(1)
    task = dataclasses.replace(TASKS[task_name], cap=cap or TASKS[task_name].cap)
    # SB3 seeds env i with seed + i, so runs with neighbouring seeds would share layouts.
    model, callbacks = set_up(task, arm, 100 * seed)
    progress = Progress(task, lasting)
    model.learn(2 * task.cap, callback=[*callbacks, progress])
    seconds = time.process_time() - progress.started
    judged = not task.success or (lasting and progress.solved_at)
    return {
        "task": task_name,
        "arm": arm,
        "seed": seed,
        "solved_at": progress.solved_at,
        "steps": model.num_timesteps,
        "seconds": progress.seconds_to_solve or seconds,
        "when_solved": progress.when_solved,
        "final": evaluate(model, task, task.evaluation_episodes) if judged else None,
        "episodes": progress.episodes,
    }
