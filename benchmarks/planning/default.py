"""The default planner on PTSP: as it comes, with random waypoints, on a tenth of the budget, and with action noise."""

import argparse

from benchmarks.planning.games import Trial, report, results

STEADY = [Trial("archive", 50_000), Trial("archive", 50_000, random_waypoints=True), Trial("archive", 5_000)]
NOISY = [Trial("archive", 50_000, action_noise=noise) for noise in (0.1, 0.2, 0.5)]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--games", type=int, default=10, help="on each map")
    parser.add_argument("--noisy-games", type=int, default=4, help="on each map, at each level of noise")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    played = results("default", STEADY, options.games, options.jobs)
    if options.noisy_games:
        played |= results("default", NOISY, options.noisy_games, options.jobs)
    report(played)
