"""The default planner against plain MCTS at equal budgets, on envs that it is told nothing about."""

import argparse

import ale_py
import gymnasium as gym
import minigrid  # noqa: F401
import numpy as np

from sb3_subgoals import Planner

gym.register_envs(ale_py)

# The env's options, the budget, and the steps allowed. Success is a positive reward, or the top of the mountain.
TASKS = {
    "MountainCar-v0": ({}, 500, 200),
    "MiniGrid-DoorKey-8x8-v0": ({}, 1000, 50),
    "MiniGrid-KeyCorridorS3R3-v0": ({}, 1000, 50),
    "FrozenLake-v1": ({}, 300, 100),
    "ALE/MontezumaRevenge-v5": ({"repeat_action_probability": 0.0}, 4000, 400),
}


def play(name: str, search: str, seed: int, thinking_steps: int | None) -> tuple[bool, int, int]:
    """Whether the episode succeeded, its steps, and the model calls."""
    options, budget, limit = TASKS[name]
    env = gym.make(name, max_episode_steps=limit, **options)
    observation, _ = env.reset(seed=seed)
    planner, steps = Planner(env, search, budget, seed), 0
    while True:
        if steps == thinking_steps:
            planner.budget = 1
        observation, reward, terminated, truncated, _ = env.step(int(planner.predict(observation)[0]))
        steps += 1
        success = reward > 0 or (terminated and reward < 0)
        if success or terminated or truncated:
            return success, steps, planner.model_calls


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--envs", nargs="+", default=list(TASKS)[:-1], choices=list(TASKS))
    parser.add_argument("--searches", nargs="+", default=["archive", "mcts"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--thinking-steps", type=int, help="stop searching after this many steps, and follow the plan")
    options = parser.parse_args()
    print("env | search | budget | solved | mean steps | mean calls")
    for name in options.envs:
        for search in options.searches:
            games = np.array([play(name, search, 10 + seed, options.thinking_steps) for seed in range(options.seeds)])
            solved = f"{games[:, 0].sum()} of {len(games)}"
            print(name, search, TASKS[name][1], solved, *games[:, 1:].mean(axis=0).round(), sep=" | ", flush=True)
