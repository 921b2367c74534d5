"""Planning speed through Planner.predict, in CPU time: against the bare physics, and against an env's own steps."""

import resource
import subprocess
import sys
import time
from functools import wraps
from itertools import product

import ale_py
import gymnasium as gym
import minigrid  # noqa: F401
import numpy as np

from sb3_subgoals import Planner
from sb3_subgoals.envs.ptsp.generator import BUILT_IN
from sb3_subgoals.planning import ArchiveSettings
from sb3_subgoals.planning.compiling import jitable
from sb3_subgoals.planning.mcts.search import rollout
from sb3_subgoals.planning.simulators.models import LIVE, N_SLOTS, ModelSimulator, runtime

gym.register_envs(ale_py)
SEARCHES = ("mcts", "s-mcts", "qd-s-mcts", "archive")
START_UP = """
import time, gymnasium as gym
from sb3_subgoals import Planner
started = time.process_time()
env = gym.make("sb3_subgoals/PTSP-v0")
Planner(env).predict(env.reset()[0])
print(f"{time.process_time() - started:.2f}")
"""


@jitable
def bare_rollouts(simulator, count, rng):
    for _ in range(count):
        simulator.load(LIVE)
        rollout(simulator, 25, 15, 1.0, rng)


def compiled_rates(search: str, ticks: int = 60) -> tuple[float, float]:
    """Model calls a second: of a search, and of random rollouts with no search from the same states."""
    calls, seconds, rng = np.zeros(2), np.zeros(2), np.random.default_rng(0)
    for kind in BUILT_IN:
        env = gym.make("sb3_subgoals/PTSP-v0", map=kind, map_seed=5)
        observation, _ = env.reset(seed=0)
        planner, model, state = (
            Planner(env, search, 70_000, 0),
            env.unwrapped.forward_model(),
            env.unwrapped.model_state(),
        )
        bare = ModelSimulator(model, 6, state.copy(), np.zeros((N_SLOTS, len(state) + 1)), np.zeros(2, dtype=np.int64))
        roll = runtime(bare_rollouts, bare)
        for tick in range(ticks):
            bare.slots[LIVE] = *state, 1e9
            before, started = (planner.model_calls, bare.calls()), time.process_time()
            action, _ = planner.predict(observation)
            middle = time.process_time()
            roll(bare, 100, rng)
            if tick:
                seconds += middle - started, time.process_time() - middle
                calls += np.subtract((planner.model_calls, bare.calls()), before)
            observation = env.step(action)[0]
    return tuple(calls / seconds)


def share_in_steps(name: str, search: str, budget: int, steps: int, **options) -> float:
    """The share of predict's time that is spent inside the env's own step method.

    It uses the wall clock, as reading the CPU clock is a system call that is slow beside a MiniGrid step.
    """
    env = gym.make(name, **options)
    observation, _ = env.reset(seed=0)
    planner, kind, inside = Planner(env, search, budget, 0), type(env.unwrapped), [0.0]
    observation = env.step(int(planner.predict(observation)[0]))[0]
    step = kind.step

    @wraps(step)  # the planner tells MiniGrid's own step from a user's by its module
    def timed(self, action):
        started = time.perf_counter()
        result = step(self, action)
        inside[0] += time.perf_counter() - started
        return result

    kind.step, started = timed, time.perf_counter()
    for _ in range(steps):
        observation = env.step(int(planner.predict(observation)[0]))[0]
    kind.step = step
    return inside[0] / (time.perf_counter() - started)


def real_time(threads: int) -> tuple[float, float]:
    """Model calls a tick, and steps per waypoint, when each tick may take 2 ms. It needs two idle cores."""
    calls, ticks, paces = 0, 0, []
    for kind, seed in product(BUILT_IN, range(2)):
        env = gym.make("sb3_subgoals/PTSP-v0", map=kind, map_seed=20 + seed)
        planner = Planner(env, ArchiveSettings(threads=threads), seed=seed, milliseconds=2)
        (observation, _), steps, over = env.reset(seed=seed), 0, False
        while not over:
            observation, _, terminated, truncated, info = env.step(planner.predict(observation)[0])
            steps, over = steps + 1, terminated or truncated
        calls, ticks = calls + planner.model_calls, ticks + steps
        paces.append(steps / (info["waypoints"] + 1))
    return calls / ticks, float(np.mean(paces))


def resident_megabytes(ticks: int = 12_000) -> list[int]:
    """The process's peak memory at each quarter of a long game."""
    env = gym.make("sb3_subgoals/PTSP-v0", map="open", n_waypoints=100)
    observation, _ = env.reset(seed=0)
    planner, peaks = Planner(env, "qd-s-mcts", 3000, 0), []
    for tick in range(1, ticks + 1):
        observation, _, terminated, truncated, _ = env.step(planner.predict(observation)[0])
        if terminated or truncated:
            observation, _ = env.reset()
        if tick % (ticks // 4) == 0:
            peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)
    return peaks


if __name__ == "__main__":
    print("Peak MB at each quarter of 12,000 ticks:", resident_megabytes())
    print("search | million calls a second | bare physics | ratio | MiniGrid share | ALE share")
    for search in SEARCHES:
        searching, bare = compiled_rates(search)
        grid = share_in_steps("MiniGrid-DoorKey-16x16-v0", search, 1500, 10)
        atari = share_in_steps("ALE/MontezumaRevenge-v5", search, 400, 3, repeat_action_probability=0.0)
        print(
            f"{search} | {searching / 1e6:.1f} | {bare / 1e6:.1f} | {searching / bare:.2f} | {grid:.0%} | {atari:.0%}"
        )
    for threads in 1, 2:
        calls, pace = real_time(threads)
        print(f"{threads} threads at 2 ms: {calls:,.0f} calls a tick, {pace:.1f} steps per waypoint")
    seconds = subprocess.run([sys.executable, "-c", START_UP], capture_output=True, text=True, check=True).stdout
    print("Seconds from the imports to a new process's first action:", seconds.strip())
