"""Run suites of tasks, arms and seeds in parallel, then write their tables and curves.

    python -m benchmarks.learning minigrid beyond
    python -m benchmarks.learning minigrid --sweep visit_bonus=0 visit_bonus=0.02

Each run is saved as it ends, so the same command carries on after an interruption.
"""

import argparse
import json
from itertools import product

from benchmarks.jobs import add_arguments, run_all
from benchmarks.learning.arms import ABLATIONS, ARMS
from benchmarks.learning.nuisances import NUISANCES
from benchmarks.learning.report import draw_curves, table
from benchmarks.learning.run import run
from benchmarks.learning.tasks import TASKS

MAIN = ["doorkey8", "keycorridor2", "multiroom4"]
BEYOND = ["fourrooms", "mountaincar", "mountaincar-continuous", "mountaincar-dqn", "doorkey6-dqn"]
RECIPE = [name for name, task in TASKS.items() if task.learner == "recipe"]
DEFAULTS = [name for name, task in TASKS.items() if task.learner.startswith("default")]

# Tasks, arms and the number of seeds. Seeds start at 101; the defaults were tuned on others.
SUITES = {
    "minigrid": (MAIN, ["plain", "first-visit", "paper", "ours"], 5),
    "lava": (["lavacrossing"], ["first-visit", "ours"], 5),
    "defaults": (DEFAULTS, ["plain", "ours"], 5),
    "nuisances": ([f"{task}-{name}" for task in MAIN[:2] for name in NUISANCES], ["ours"], 5),
    "pixels": (["doorkey6-pixels", "doorkey6-noisy-pixels"], ["first-visit", "ours"], 3),
    "camera": (["mywayhome", "freeway"], ["plain", "ours"], 3),
    "recipe": (RECIPE[:4], ["ours", "no-subgoals", "random-subgoals", "first-visit"], 3),
    "hardest": (RECIPE[4:], ["ours"], 3),
    "networks": (["keycorridor3", "keycorridor3-one-hot", "keycorridor3-pixels"], ["ours"], 3),
    "hard": (["doorkey16", "keycorridor3", "multiroom6"], ["ours"], 3),
    "beyond": (BEYOND, ["plain", "first-visit", "ours"], 5),
    "harm": (["cartpole", "pendulum", "frozenlake", "slippery-cliff"], ["plain", "ours"], 10),
    "scale": (["multiroom4-x0.01", "multiroom4", "multiroom4-x100"], ["ours"], 5),
    "bridge": (["doorkey8", "keycorridor3", "doorkey6-dqn"], ["ours", "planner-first"], 5),
    "ablation": (MAIN, ["ours", *ABLATIONS], 5),
}


def run_case(task, arm, seed, cap):
    return run(task, arm, seed, lasting=arm == "ours" and task in MAIN, cap=cap)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suites", nargs="+", choices=SUITES)
    parser.add_argument("--arms", nargs="+", choices=ARMS, help="run only these; the report has all that are saved")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, help="run only these")
    parser.add_argument("--seeds", type=int, help="how many; 0 only writes the report")
    parser.add_argument("--cap", type=int, help="env steps after which a run counts as unsolved")
    parser.add_argument(
        "--sweep", nargs="+", default=[], metavar="OPTION=VALUE", help="arms with these wrapper options"
    )
    add_arguments(parser, "out/learning")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)

    for suite in arguments.suites:
        tasks, arms, n_seeds = SUITES[suite]
        seeds = range(101, 101 + (n_seeds if arguments.seeds is None else arguments.seeds))
        chosen = [*(arguments.arms or []), *arguments.sweep]
        cases = {
            f"{task}.{arm}.{seed}": (task, arm, seed, arguments.cap)
            for seed, arm, task in product(seeds, chosen or arms, arguments.tasks or tasks)
        }
        run_all(run_case, cases, arguments)

        results = {task: {arm: [] for arm in [*arms, *chosen]} for task in tasks}
        for result in (json.loads(path.read_bytes()) for path in sorted(arguments.out.glob("*.json"))):
            results.get(result["task"], {}).get(result["arm"], []).append(result)
        (arguments.out / f"{suite}.md").write_text(table(results), encoding="utf-8")
        draw_curves(results).savefig(arguments.out / f"{suite}.png", dpi=80)
        print(table(results))


if __name__ == "__main__":
    main()
