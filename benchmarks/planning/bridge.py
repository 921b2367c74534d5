"""S-MCTS on maps of nine rooms, with the subgoals that the plugin found in a random walk, and with others."""

import argparse

import gymnasium as gym
import numpy as np

from benchmarks.jobs import add_arguments, run_all
from benchmarks.timing import print_table
from sb3_subgoals import Planner, SubgoalReward
from sb3_subgoals.envs.layouts import generate_rooms
from sb3_subgoals.planning import MCTS, SMCTS

WALK, BUDGET, LIMIT, DEPTH = 20_000, 1000, 400, 400
SEARCH = SMCTS(macro_length=30, depth=DEPTH, samples=100, horizon_states=False)


def explore(layout, score, seed):
    """A wrapper that has seen random walks from random starts, with no reward."""
    unrewarded = gym.make("sb3_subgoals/FourRooms-v0", layout=layout.replace("G", "."), random_start=True)
    env, rng = SubgoalReward(unrewarded, score=score), np.random.default_rng(seed)
    env.reset(seed=seed)
    for action in rng.integers(4, size=WALK).tolist():
        if env.step(action)[3]:
            env.reset()
    env.rebuild()
    return env


def steps_to_goal(layout, seed, search, **options):
    env = gym.make("sb3_subgoals/FourRooms-v0", layout=layout, max_episode_steps=10 * LIMIT)
    planner, (observation, _) = Planner(env, search, BUDGET, seed, **options), env.reset(seed=seed)
    for step in range(1, LIMIT + 1):
        observation, _, terminated, _, _ = env.step(int(planner.predict(observation)[0]))
        if terminated:
            return step
    return np.inf


def compare(seed):
    layout = generate_rooms(3, 3, sides=(4, 7), seed=seed)
    found, papers = explore(layout, "separation", seed), explore(layout, "heterogeneity", seed)
    arbitrary = set(np.random.default_rng(seed).choice(found.memory.keys, len(found.subgoals), replace=False).tolist())
    predicates = {"default": found.is_subgoal, "h_3": papers.is_subgoal, "random": arbitrary.__contains__}
    steps = {
        f"S-MCTS, {name} subgoals": steps_to_goal(layout, seed, SEARCH, predicate=predicate, behaviour=np.ravel)
        for name, predicate in predicates.items()
    }
    return steps | {"MCTS": steps_to_goal(layout, seed, MCTS(depth=DEPTH))}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", nargs=2, type=int, default=[100, 110], help="the first, and one past the last")
    add_arguments(parser, "out/planning")
    options = parser.parse_args()
    games = list(run_all(compare, {f"bridge.{seed}": [seed] for seed in range(*options.seeds)}, options).values())
    steps = {name: np.array([game[name] for game in games]) for name in games[0]}
    rows = ([name, f"{np.isfinite(row).sum()} of {len(row)}", f"{np.median(row):.0f}"] for name, row in steps.items())
    print_table(["Search", "Solved", "Median steps"], rows)
