"""The default planner on the no-harm benchmark's generated MDPs, scored from 0 for random to 1 for optimal.

An episode's score comes from the exact value that each of its actions gives up. Its mean is that of the return, without
the noise of the lotteries.
"""

import argparse

import numpy as np

from benchmarks.harm.mdps import KINDS, MDPEnv, generate
from benchmarks.jobs import add_arguments, run_all
from benchmarks.timing import print_table
from sb3_subgoals import Planner


def optimal_action_values(mdp):
    """Q*, by step, state and action."""
    values, tables = np.zeros(len(mdp.terminal)), []
    for _ in range(mdp.horizon):
        tables.append((mdp.chances * (mdp.rewards + values[mdp.targets])).sum(axis=2))
        values = tables[-1].max(axis=1) * ~mdp.terminal
    return tables[::-1]


def score(number, budget, seed=0):
    """One episode's score, and its model calls."""
    env = MDPEnv(mdp := generate(number))
    observation, planner, regret = env.reset(seed=seed)[0], Planner(env, budget=budget, seed=seed), 0.0
    for table in optimal_action_values(mdp):
        action = int(planner.predict(observation)[0])
        regret += table[env.state].max() - table[env.state, action]
        observation, _, terminated, _, _ = env.step(action)
        if terminated:
            break
    return 1 - regret / (mdp.value() - mdp.random_value()), planner.model_calls


def summary(scores):
    """Rows of a table, from scores by the MDP's number."""
    groups = {kind: [scores[number] for number in scores if KINDS[number % len(KINDS)] == kind] for kind in KINDS}
    groups["all"] = list(scores.values())
    return [[kind, len(group), f"{np.mean(group):.3f}", f"{min(group):.2f}"] for kind, group in groups.items() if group]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mdps", nargs=2, type=int, default=[1000, 1060], help="the first, and one past the last")
    parser.add_argument("--budget", type=int, default=2000)
    add_arguments(parser, "out/planning")
    options = parser.parse_args()
    numbers = range(*options.mdps)
    played = run_all(score, {f"mdp.{number}.{options.budget}": (number, options.budget) for number in numbers}, options)
    scores, calls = zip(*played.values(), strict=True)
    print_table(["Kind", "MDPs", "Mean score", "Worst"], summary(dict(zip(numbers, scores, strict=True))))
    print(f"Mean model calls an episode: {np.mean(calls):,.0f}")
