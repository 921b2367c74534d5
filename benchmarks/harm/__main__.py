"""The final policy's return with and without the plugin.

    python -m benchmarks.harm mdps    # generated MDPs, valued exactly
    python -m benchmarks.harm cases   # tasks that tempt guidance; point-maze needs gymnasium-robotics

Each run is saved as it ends, so the same command carries on after an interruption.
"""

import argparse
from itertools import product

import numpy as np

from benchmarks.harm.cases import CASES
from benchmarks.harm.mdps import KINDS
from benchmarks.harm.run import run_case, run_mdp
from benchmarks.jobs import add_arguments, run_all
from benchmarks.timing import print_table

# The defaults were tuned on the MDPs below 3000, and on seeds below 100.
FIRST_MDP, FIRST_SEED = 3000, 101
LEARNERS, ARMS = ("ppo", "dqn"), (0, 1)
# A task that comes out this much worse is run again on more seeds, to tell harm from luck.
WORSE, RERUNS = 0.1, 5


def scores(function, cases, options):
    """By each case's arguments."""
    named = {".".join(map(str, case)): case for case in cases}
    return dict(zip(named.values(), run_all(function, named, options).values(), strict=True))


def report_mdps(options):
    numbers = range(FIRST_MDP, FIRST_MDP + options.count)
    first = scores(run_mdp, product(numbers, LEARNERS, ARMS, [FIRST_SEED]), options)
    kinds = {kind: [n for n in numbers if KINDS[n % len(KINDS)] == kind] for kind in KINDS} | {"all": numbers}

    def means(chosen):
        return [f"{np.mean([first[n, *arm, FIRST_SEED] for n in chosen]):.2f}" for arm in product(LEARNERS, ARMS)]

    print_table(
        ["Kind", "PPO", "with the plugin", "DQN", "with the plugin"],
        ([kind, *means(chosen)] for kind, chosen in kinds.items() if chosen),
    )

    worse = [
        task for task in product(numbers, LEARNERS) if first[*task, 1, FIRST_SEED] < first[*task, 0, FIRST_SEED] - WORSE
    ]
    seeds = range(FIRST_SEED + 1, FIRST_SEED + 1 + RERUNS)
    again = scores(run_mdp, ((*task, arm, seed) for task in worse for arm in ARMS for seed in seeds), options)
    print_table(
        ["Worse at first", f"Plain, on {RERUNS} new seeds", "With the plugin"],
        ([task, *(f"{np.mean([again[*task, arm, seed] for seed in seeds]):.2f}" for arm in ARMS)] for task in worse),
    )


def report_cases(options):
    seeds = range(FIRST_SEED, FIRST_SEED + options.seeds)
    results = scores(run_case, product(options.cases, ARMS, seeds), options)

    def cell(name, arm):
        low, median, high = np.quantile([results[name, arm, seed] for seed in seeds], (0, 0.5, 1))
        return f"{median:.3g} ({low:.3g} to {high:.3g})"

    print_table(["Case", "Plain", "With the plugin"], ([name, cell(name, 0), cell(name, 1)] for name in options.cases))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", choices=("mdps", "cases"))
    parser.add_argument("--count", type=int, default=102, help="how many MDPs")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--seeds", type=int, default=10, help="how many, for each case")
    add_arguments(parser, "out/harm")
    arguments = parser.parse_args()
    (report_mdps if arguments.suite == "mdps" else report_cases)(arguments)
