"""The default planner on PTSP: as it comes, with random waypoints, on a tenth of the budget, and with action noise."""

import argparse

from benchmarks.jobs import add_arguments
from benchmarks.planning.games import Trial, report, results

STEADY = [Trial("archive", 50_000), Trial("archive", 50_000, random_waypoints=True), Trial("archive", 5_000)]
NOISY = [Trial("archive", 50_000, action_noise=noise) for noise in (0.1, 0.2, 0.5)]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--games", type=int, default=10, help="on each map")
    parser.add_argument("--noisy-games", type=int, default=4, help="on each map, at each level of noise")
    add_arguments(parser, "out/planning")
    options = parser.parse_args()
    played = results(STEADY, options.games, options)
    if options.noisy_games:
        played |= results(NOISY, options.noisy_games, options)
    report(played)
