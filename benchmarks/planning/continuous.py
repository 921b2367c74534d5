"""The default planner on envs with Box actions, given nothing but a budget."""

import argparse

import gymnasium as gym
import numpy as np

from benchmarks.jobs import add_arguments, run_all
from benchmarks.timing import print_table
from sb3_subgoals import Planner

# The env's id and options, the budget, and the episodes.
TASKS = {
    "mountaincar": ("MountainCarContinuous-v0", {}, 500, 10),
    "pendulum": ("Pendulum-v1", {}, 500, 20),
    "pointmaze": ("gymnasium_robotics:PointMaze_Medium-v3", {"continuing_task": False}, 2000, 10),
    "reacher": ("Reacher-v5", {}, 2000, 5),
}


def play(task, seed):
    """The return, the steps and the model calls."""
    name, options, budget, _ = TASKS[task]
    env = gym.make(name, **options)
    observation, planner, rewards, over = env.reset(seed=seed)[0], Planner(env, budget=budget, seed=seed), [], False
    while not over:
        observation, reward, terminated, truncated, _ = env.step(planner.predict(observation)[0])
        rewards.append(float(reward))
        over = terminated or truncated
    return sum(rewards), len(rewards), planner.model_calls


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", default=list(TASKS), choices=list(TASKS))
    add_arguments(parser, "out/planning")
    options, rows = parser.parse_args(), []
    for task in options.tasks:
        *_, budget, count = TASKS[task]
        cases = {f"continuous.{task}.{seed}": (task, seed) for seed in range(10, 10 + count)}
        returns, steps, calls = np.array(list(run_all(play, cases, options).values())).T
        figures = f"{returns.mean():.1f}", f"{returns.min():.1f}", f"{steps.mean():.0f}", f"{calls.mean():,.0f}"
        rows.append([task, budget, count, *figures])
    print_table(["Task", "Calls a step", "Episodes", "Mean return", "Worst", "Mean steps", "Mean calls"], rows)
