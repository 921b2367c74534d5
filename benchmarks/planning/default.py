"""The default planner on PTSP: on the maps' waypoints, on random ones, on many, and with action noise."""

import argparse

from benchmarks.jobs import add_arguments
from benchmarks.planning.games import Trial, report, results

GAMES = {  # on each map
    Trial("archive", 50_000): 10,
    Trial("archive", 50_000, random_waypoints=True): 5,
    Trial("archive", 50_000, random_waypoints=True, n_waypoints=20): 1,
    Trial("archive", 50_000, random_waypoints=True, n_waypoints=50): 1,
    Trial("archive", 50_000, random_waypoints=True, action_noise=0.2): 3,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--games", type=int, help="on each map; by default from 1 to 10, by the task")
    add_arguments(parser, "out/planning")
    options = parser.parse_args()
    report({trial: results([trial], options.games or games, options)[trial] for trial, games in GAMES.items()})
