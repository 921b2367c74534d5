"""The share of PPO's steps a second that the plugin keeps. Run: python -m benchmarks.throughput

Two runs of PPO soon differ in their episodes, and so in their speed, by more than the plugin costs. So this times one
run and charges the plugin for all the time spent in its wrapper and its callback, less the envs inside the wrapper.
It needs a core to itself, since it uses the wall clock: the CPU clock is too slow to read at every step.
"""

import argparse
import time

import ale_py
import gymnasium as gym
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack

from benchmarks.learning.tasks import TASKS, make_learner
from benchmarks.timing import print_table
from sb3_subgoals import SubgoalCallback, VecSubgoalReward


class Stopwatch:
    def __init__(self, owner, *methods):
        self.seconds = 0.0
        for name in methods:
            setattr(owner, name, self.timed(getattr(owner, name)))

    def timed(self, method):
        def call(*arguments, **options):
            started = time.perf_counter()
            result = method(*arguments, **options)
            self.seconds += time.perf_counter() - started
            return result

        return call


def minigrid():
    env = VecSubgoalReward(make_vec_env(TASKS["doorkey8"].make_env, 8))
    return env, make_learner("ppo", env, 7)


def atari():
    gym.register_envs(ale_py)
    env = VecSubgoalReward(make_atari_env("MontezumaRevengeNoFrameskip-v4", 8))
    return env, PPO("CnnPolicy", VecFrameStack(env, 4), n_steps=128, batch_size=256, n_epochs=4, seed=7)


def share_kept(build, steps, **options):
    env, model = build()
    callback = SubgoalCallback(**options)
    ours = Stopwatch(env, "step_async", "step_wait")
    inside = Stopwatch(env.venv, "step_async", "step_wait")
    hooks = Stopwatch(callback, "on_rollout_start", "on_step", "on_rollout_end", "update_locals", "on_training_end")
    whole = Stopwatch(model, "learn")
    model.learn(steps, callback)
    plugin = ours.seconds - inside.seconds + hooks.seconds
    return (
        f"{1 - plugin / whole.seconds:.1%} ({1e6 * plugin / steps:.0f} of {1e6 * whole.seconds / steps:.0f} µs a step)"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minigrid-steps", type=int, default=40_960)
    parser.add_argument("--atari-steps", type=int, default=6144)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    share_kept(minigrid, 8192)  # loads the compiled kernels
    tasks = {
        "DoorKey-8x8": (minigrid, arguments.minigrid_steps),
        "Montezuma's Revenge, frames": (atari, arguments.atari_steps),
    }
    print_table(
        ["Task", "Bonuses and rebuilds", "With guidance too"],
        ((name, share_kept(*task, guidance=False), share_kept(*task)) for name, task in tasks.items() if task[1]),
    )
