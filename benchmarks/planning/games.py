"""Playing and recording PTSP games for the benchmarks."""

import os
import time
from dataclasses import asdict, astuple, dataclass
from itertools import product
from pathlib import Path

import gymnasium as gym
import numpy as np

from benchmarks.jobs import run_all
from sb3_subgoals import Planner
from sb3_subgoals.envs.ptsp.generator import BUILT_IN


@dataclass(frozen=True)
class Trial:
    search: str
    budget: int
    random_waypoints: bool = False
    action_noise: float = 0.0
    n_waypoints: int | None = None


def maps() -> list[str]:
    """The competition's maps if PTSP_DATA names their folder, or else the built-in ones."""
    if "PTSP_DATA" not in os.environ:
        return list(BUILT_IN)
    return sorted(map(str, Path(os.environ["PTSP_DATA"], "maps").glob("*.map")))


def play(trial: Trial, map_name: str, seed: int) -> dict:
    options = {"random_waypoints": trial.random_waypoints, "action_noise": trial.action_noise}
    env = gym.make("sb3_subgoals/PTSP-v0", map=map_name, n_waypoints=trial.n_waypoints, **options)
    observation, _ = env.reset(seed=seed)
    planner = Planner(env, trial.search, trial.budget, seed)
    seconds, terminated, truncated = [], False, False
    while not (terminated or truncated):
        started = time.process_time()
        action, _ = planner.predict(observation)
        seconds.append(time.process_time() - started)
        observation, _, terminated, truncated, info = env.step(action)
    return {
        "trial": asdict(trial),
        "map": Path(map_name).stem,
        "seed": seed,
        "waypoints": info["waypoints"],
        "complete": terminated,
        "ticks": len(seconds),
        "calls": planner.model_calls,
        "mean_ms": 1000 * float(np.mean(seconds[1:])),
        "worst_ms": 1000 * max(seconds[1:]),
    }


def results(trials: list[Trial], games: int, options) -> dict[Trial, list[dict]]:
    """Every game of every trial on every map."""
    cases = {
        ".".join(map(str, (*astuple(trial), Path(map_name).stem, seed))): (trial, map_name, seed)
        for seed, trial, map_name in product(range(games), trials, maps())
    }
    played = run_all(play, cases, options).values()
    return {trial: [game for game in played if game["trial"] == asdict(trial)] for trial in trials}


def steps_per_waypoint(game: dict) -> float:
    """The paper's measure."""
    return game["ticks"] / (game["waypoints"] + 1)


def mean_and_error(values: list[float]) -> str:
    return f"{np.mean(values):.2f} ± {np.std(values, ddof=1) / np.sqrt(len(values)):.2f}"


def report(played: dict[Trial, list[dict]]) -> None:
    print("search | budget | random | noise | placed | complete | waypoints | steps per waypoint | mean ms | worst ms")
    for trial, games in played.items():
        print(
            *asdict(trial).values(),
            f"{sum(game['complete'] for game in games)} of {len(games)}",
            mean_and_error([game["waypoints"] for game in games]),
            mean_and_error([steps_per_waypoint(game) for game in games]),
            f"{np.mean([game['mean_ms'] for game in games]):.2f}",
            f"{max(game['worst_ms'] for game in games):.1f}",
            sep=" | ",
        )
