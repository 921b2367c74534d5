"""Montezuma's Revenge. A run stops at ``--target`` points; then a saved and loaded agent plays a fresh env.

python -m benchmarks.agent.atari [--keys ram|pixels] [--sticky] [--steps 500000] [--seeds 0 1 2]
"""

import argparse
import time
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.agent.tasks import Tally, montezuma, play
from benchmarks.jobs import add_arguments, run_all
from benchmarks.timing import print_table
from sb3_subgoals import SubgoalAgent


def run(options, seed):
    env = Tally(montezuma(options.keys, options.sticky))
    agent, started = SubgoalAgent(env, seed), time.process_time()
    agent.learn(options.steps, lambda *_: env.best < options.target)
    own_seconds = time.process_time() - started - env.seconds
    with TemporaryDirectory() as folder:
        agent.save(f"{folder}/agent")
        agent, fresh = SubgoalAgent.load(f"{folder}/agent"), montezuma(options.keys, options.sticky)
    score = np.mean([play(agent, fresh, 1000 + episode)[0] for episode in range(5 if options.sticky else 1)])
    firsts = [f"{steps:,}" if steps < np.inf else "never" for steps in map(env.steps_to, (100, 400, 2500))]
    times = [f"{1e6 * seconds / env.steps:.0f}" for seconds in (own_seconds, env.seconds)]
    return [seed, f"{env.steps:,}", *firsts, f"{env.best:,.0f}", f"{score:,.0f}", f"{len(agent.memory):,}", *times]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--keys", choices=["ram", "pixels"], default="ram")
    parser.add_argument("--sticky", action="store_true")
    parser.add_argument("--steps", type=int, default=500_000)
    parser.add_argument("--target", type=int, default=2500)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    add_arguments(parser, "out/agent")
    options = parser.parse_args()
    header = ["Seed", "Steps", "To 100", "To 400", "To 2,500", "Best", "`predict`", "States", "Agent, µs", "Env, µs"]
    name = f"montezuma.{options.keys}.{options.sticky}.{options.steps}.{options.target}"
    print_table(header, run_all(run, {f"{name}.{seed}": (options, seed) for seed in options.seeds}, options).values())
