"""Run suites of tasks, arms and seeds in parallel, then write their tables and curves.

    python -m benchmarks.learning minigrid beyond --jobs 2

Each run is saved as it ends, so the same command carries on after an interruption.
"""

import argparse
import json
from itertools import product
from pathlib import Path

from joblib import Parallel, delayed

from benchmarks.learning.arms import ABLATIONS, ARMS
from benchmarks.learning.report import draw_curves, table
from benchmarks.learning.run import run
from benchmarks.learning.tasks import TASKS

MAIN = ["doorkey8", "keycorridor2", "multiroom4"]
BEYOND = ["fourrooms", "mountaincar", "mountaincar-continuous", "mountaincar-dqn", "doorkey6-dqn"]

# Tasks, arms and the number of seeds. Seeds start at 101; the defaults were tuned on others.
SUITES = {
    "minigrid": (MAIN, ["plain", "first-visit", "paper", "ours"], 5),
    "hard": (["doorkey16", "keycorridor3", "multiroom6"], ["ours"], 3),
    "beyond": (BEYOND, ["plain", "first-visit", "ours"], 5),
    "harm": (["cartpole", "pendulum", "frozenlake", "slippery-cliff"], ["plain", "ours"], 5),
    "scale": (["multiroom4-x0.01", "multiroom4", "multiroom4-x100"], ["ours"], 5),
    "bridge": (["doorkey8", "keycorridor3", "doorkey6-dqn"], ["ours", "planner-first"], 5),
    "ablation": (MAIN, ["ours", *ABLATIONS], 5),
}


def run_and_save(path, task, arm, seed, cap):
    result = run(task, arm, seed, lasting=arm == "ours" and task in MAIN, cap=cap)
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(result))
    partial.replace(path)
    return f"{task}, {arm}, seed {seed}: " + (
        f"solved at {result['solved_at']:,}" if result["solved_at"] else "ran to its cap"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suites", nargs="+", choices=SUITES)
    parser.add_argument("--arms", nargs="+", choices=ARMS, help="run only these; the report has all that are saved")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, help="run only these")
    parser.add_argument("--seeds", type=int, help="how many; 0 only writes the report")
    parser.add_argument("--cap", type=int, help="env steps after which a run counts as unsolved")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--out", type=Path, default=Path("out/learning"))
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)

    for suite in arguments.suites:
        tasks, arms, n_seeds = SUITES[suite]
        seeds = range(101, 101 + (n_seeds if arguments.seeds is None else arguments.seeds))
        runs = {
            arguments.out / f"{task}.{arm}.{seed}.json": (task, arm, seed)
            for seed, arm, task in product(seeds, arguments.arms or arms, arguments.tasks or tasks)
        }
        jobs = (delayed(run_and_save)(path, *which, arguments.cap) for path, which in runs.items() if not path.exists())
        for line in Parallel(arguments.jobs, return_as="generator_unordered")(jobs):
            print(line, flush=True)

        results = {
            task: {
                arm: [json.loads(path.read_text()) for path in sorted(arguments.out.glob(f"{task}.{arm}.*.json"))]
                for arm in ARMS
                if arm in arms
            }
            for task in tasks
        }
        (arguments.out / f"{suite}.md").write_text(table(results), encoding="utf-8")
        draw_curves(results).savefig(arguments.out / f"{suite}.png", dpi=80)
        print(table(results))


if __name__ == "__main__":
    main()
