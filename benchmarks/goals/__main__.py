"""Env steps until the policy succeeds in 90 of 100 new episodes, without the plugin.

    python -m benchmarks.goals mazes her missions demonstrations
    python -m benchmarks.goals arms   # Fetch needs a mujoco below 4

Each run is saved as it ends, so the same command carries on after an interruption.
"""

import argparse
from itertools import product

import numpy as np

from benchmarks.goals.run import NEEDED, run
from benchmarks.jobs import add_arguments, run_all
from benchmarks.timing import print_table

FIRST_SEED = 101  # the defaults were tuned on seeds below 100
# Each row has a task, a learner, an arm, and the steps at which it stops.
SUITES = {
    "mazes": [
        *product(["medium"], ["ppo", "default-ppo", "sac"], ["ours"], [30_000]),
        ("medium-continuing", "ppo", "ours", 30_000),
        *product(["large"], ["ppo", "sac"], ["ours"], [100_000]),
        *product(["far-corner", "other-corner"], ["ppo"], ["ours"], [200_000]),
    ],
    "her": [
        *product(["medium"], ["sac-her", "sac-her-fast", "sac-her-short"], ["plain"], [120_000]),
        *product(["bits"], ["dqn-her"], ["plain", "ours"], [40_000]),
    ],
    "arms": list(product(["reach", "push"], ["sac-her"], ["plain", "ours"], [10_000])),
    "missions": list(product(["go-to", "pick-up"], ["ppo"], ["plain", "first-visit", "ours"], [200_000])),
    "demonstrations": list(product(["keycorridor3", "mountaincar"], ["ppo"], ["ours", "clumsy", "useless"], [200_000])),
}


def summary(runs):
    steps = [f"{run['steps']:,}" if run["successes"] >= NEEDED else f"{run['successes']}% at the cap" for run in runs]
    medians = [np.median([run.get(name, np.nan) for run in runs]) for name in ("seconds", "return", "recorded_return")]
    return ["; ".join(steps), *(f"{median:.3g}" for median in medians)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suites", nargs="+", choices=SUITES)
    parser.add_argument("--seeds", type=int, default=5, help="how many")
    add_arguments(parser, "out/goals")
    options = parser.parse_args()
    rows, seeds = (
        [row for suite in options.suites for row in SUITES[suite]],
        range(FIRST_SEED, FIRST_SEED + options.seeds),
    )
    cases = {".".join([*row[:3], str(seed)]): (*row[:3], seed, row[3]) for row in rows for seed in seeds}
    results = list(run_all(run, cases, options).values())
    print_table(
        ["Task", "Learner", "Arm", "Steps, by seed", "CPU seconds", "Return", "The demonstrations' return"],
        ([*row[:3], *summary(results[n * len(seeds) : (n + 1) * len(seeds)])] for n, row in enumerate(rows)),
    )
