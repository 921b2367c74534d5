"""Figures 2 and 3 of Jeurissen et al. (2021), with the tuned planners beside the paper's."""

import argparse

import matplotlib.pyplot as plt
import numpy as np

from benchmarks.jobs import add_arguments
from benchmarks.planning.games import Trial, report, results, steps_per_waypoint

# Each has the budget of its published runs.
TRIALS = [Trial(search, 70_000) for search in ("mcts", "s-mcts", "qd-s-mcts")]
TRIALS += [Trial(search, 50_000) for search in ("mcts-tuned", "qd-s-mcts-tuned")]


def draw(played: dict[Trial, list[dict]], folder) -> None:
    measures = {"Waypoints reached": lambda game: game["waypoints"], "Steps per waypoint": steps_per_waypoint}
    figure, panels = plt.subplots(2, figsize=(10, 6.5), layout="constrained")
    for panel, (title, measure) in zip(panels, measures.items(), strict=True):
        for column, (trial, games) in enumerate(played.items()):
            names = sorted({game["map"] for game in games})
            means = [np.mean([measure(game) for game in games if game["map"] == name]) for name in names]
            width = 0.8 / len(played)
            places = np.arange(len(names)) - 0.4 + (column + 0.5) * width
            panel.bar(places, means, width, label=f"{trial.search}: {np.mean(means):.2f}")
        panel.set_xticks(range(len(names)), [name.removeprefix("ptsp_") for name in names])
        panel.set_ylabel(title)
        panel.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    figure.savefig(folder / "planning-paper.png", dpi=80)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--games", type=int, default=10, help="on each map")
    parser.add_argument("--tuned", action="store_true", help="only the tuned planners")
    add_arguments(parser, "out/planning")
    options = parser.parse_args()
    played = results(TRIALS[3 * options.tuned :], options.games, options)
    report(played)
    draw(played, options.out)
