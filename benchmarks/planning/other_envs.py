"""The default planner against plain MCTS at equal budgets, on envs that it is told nothing about."""

import argparse
from itertools import product

import gymnasium as gym
import numpy as np

from benchmarks.jobs import add_arguments, run_all
from benchmarks.timing import print_table
from sb3_subgoals import Planner

# The env's id and options, the budget, the steps allowed, and the games. Success is a positive reward, or the summit.
TASKS = {
    "mountaincar": ("MountainCar-v0", {}, 500, 200, 5),
    "doorkey8": ("minigrid:MiniGrid-DoorKey-8x8-v0", {}, 1000, 100, 5),
    "keycorridor3": ("minigrid:MiniGrid-KeyCorridorS3R3-v0", {}, 1000, 100, 5),
    "frozenlake": ("FrozenLake-v1", {}, 1000, 100, 40),
    "montezuma": ("ale_py:ALE/MontezumaRevenge-v5", {"repeat_action_probability": 0.0}, 500, 400, 3),
}


def play(task, search, seed):
    """Whether the episode succeeded, its steps, and the model calls."""
    name, options, budget, limit, _ = TASKS[task]
    env = gym.make(name, max_episode_steps=limit, **options)
    observation, _ = env.reset(seed=seed)
    planner, steps = Planner(env, search, budget, seed), 0
    while True:
        observation, reward, terminated, truncated, _ = env.step(int(planner.predict(observation)[0]))
        steps += 1
        success = reward > 0 or (terminated and reward < 0)
        if success or terminated or truncated:
            return success, steps, planner.model_calls


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", default=list(TASKS), choices=list(TASKS))
    parser.add_argument("--searches", nargs="+", default=["archive", "mcts"])
    add_arguments(parser, "out/planning")
    options, rows = parser.parse_args(), []
    for task, search in product(options.tasks, options.searches):
        *_, budget, limit, count = TASKS[task]
        cases = {f"{task}.{search}.{seed}": (task, search, seed) for seed in range(10, 10 + count)}
        games = np.array(list(run_all(play, cases, options).values()))
        won = games[games[:, 0] > 0]
        steps = f"{won[:, 1].mean():.0f}" if len(won) else ""
        rows.append([task, search, budget, limit, f"{len(won)} of {count}", steps, f"{games[:, 2].mean():,.0f}"])
    print_table(["Task", "Search", "Calls a step", "Steps allowed", "Solved", "Steps when solved", "Mean calls"], rows)
