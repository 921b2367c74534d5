"""MiniGrid on fixed layouts, classic control, and Taxi, FrozenLake and generated MDPs against their exact optima.

python -m benchmarks.agent.classic minigrid [--keys ahead pose view grid] [--seeds 0 10]
python -m benchmarks.agent.classic toy_text|control|mdps
"""

import argparse

import gymnasium as gym
import numpy as np

from benchmarks.agent.tasks import Tally, fixed_minigrid, play
from benchmarks.harm.mdps import MDPEnv, generate
from benchmarks.jobs import add_arguments, run_all
from benchmarks.planning.mdps import summary
from benchmarks.timing import print_table
from sb3_subgoals import SubgoalAgent

MINIGRID = ["MiniGrid-DoorKey-16x16-v0", "MiniGrid-KeyCorridorS3R3-v0", "MiniGrid-MultiRoom-N6-v0"]
TOY_TEXT = {"Taxi-v4": 15_000, "FrozenLake-v1": 10_000, "FrozenLake8x8-v1": 100_000}
CONTROL = {"MountainCar-v0": 100_000, "Acrobot-v1": 100_000}
MDP_NUMBERS, MDP_STEPS = range(1000, 1060), 20_000


def steps_to_solve(env_id, keys, seed, cap):
    """Steps until ``predict`` solves the layout on a fresh env. It is tried every 250 steps once a reward was seen."""
    env = Tally(fixed_minigrid(env_id, seed, keys))
    agent = SubgoalAgent(env, seed)
    while env.steps < cap:
        agent.learn(250, reset_num_timesteps=False)
        if env.best > 0 and play(agent, fixed_minigrid(env_id, seed, keys))[0] > 0:
            return env.steps
    return np.inf


def minigrid_row(env_id, keys, options):
    cap = options.cap
    cases = {f"{env_id}.{keys}.{cap}.{seed}": (env_id, keys, seed, cap) for seed in range(*options.seeds)}
    steps = np.array(list(run_all(steps_to_solve, cases, options).values()))
    figures = (f"{value:,.0f}" if value <= cap else f"over {cap:,}" for value in (np.median(steps), steps.max()))
    return [env_id, keys, f"{np.isfinite(steps).sum()} of {len(steps)}", *figures]


def expected_return(env, policy=None):
    """Exact, within the time limit and from the env's own transition table. Without a policy: the best possible."""
    table = env.unwrapped.P
    rows = [(state, action, *row) for state in table for action in table[state] for row in table[state][action]]
    state, action, chance, next_state, reward, ended = map(np.array, zip(*rows, strict=True))
    values = np.zeros(len(table))
    for _ in range(env.spec.max_episode_steps):
        returns = np.zeros((len(table), env.action_space.n))
        np.add.at(returns, (state, action), chance * (reward + ~ended * values[next_state]))
        values = returns.max(axis=1) if policy is None else returns[np.arange(len(table)), policy]
    return env.unwrapped.initial_state_distrib @ values


def learned_return(env_id, steps, seed):
    env = gym.make(env_id)
    return expected_return(env, SubgoalAgent(env_id, seed).learn(steps).predict(np.arange(env.observation_space.n))[0])


def toy_text_row(env_id, steps, options):
    cases = {f"{env_id}.{steps}.{seed}": (env_id, steps, seed) for seed in range(*options.seeds)}
    env, returns = gym.make(env_id), list(run_all(learned_return, cases, options).values())
    return [env_id, f"{steps:,}", *(f"{value:.3f}" for value in (expected_return(env), np.mean(returns), min(returns)))]


def control_episodes(env_id, steps, seed):
    """The returns and lengths of 20 episodes of ``predict``."""
    agent, env = SubgoalAgent(env_id, seed).learn(steps), gym.make(env_id)
    return [play(agent, env, 1000 + episode) for episode in range(20)]


def control_row(env_id, steps, options):
    cases = {f"{env_id}.{steps}.{seed}": (env_id, steps, seed) for seed in range(*options.seeds)}
    returns, lengths = np.array(list(run_all(control_episodes, cases, options).values())).T
    arrived = f"{(lengths < gym.spec(env_id).max_episode_steps).sum()} of {lengths.size}"
    return [env_id, f"{steps:,}", arrived, f"{returns.mean():.0f}", f"{returns.mean(axis=0).min():.0f}"]


def mdp_score(number):
    mdp = generate(number)
    return mdp.normalised_return(SubgoalAgent(MDPEnv(mdp), 0).learn(MDP_STEPS))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("suite", choices=["minigrid", "toy_text", "control", "mdps"])
    parser.add_argument("--keys", nargs="+", default=["ahead"])
    parser.add_argument("--seeds", nargs=2, type=int, default=[0, 10], help="the first, and one past the last")
    parser.add_argument("--cap", type=int, default=30_000)
    add_arguments(parser, "out/agent")
    options = parser.parse_args()
    if options.suite == "minigrid":
        rows = [minigrid_row(env_id, keys, options) for keys in options.keys for env_id in MINIGRID]
        print_table(["Env", "Keys", "Solved", "Median steps", "Most"], rows)
    elif options.suite == "control":
        rows = [control_row(env_id, steps, options) for env_id, steps in CONTROL.items()]
        print_table(["Env", "Steps", "Episodes that arrive", "Mean return", "Worst seed"], rows)
    elif options.suite == "mdps":
        scores = run_all(mdp_score, {f"mdp.{number}": (number,) for number in MDP_NUMBERS}, options).values()
        print_table(["Kind", "MDPs", "Mean score", "Worst"], summary(dict(zip(MDP_NUMBERS, scores, strict=True))))
    else:
        rows = [toy_text_row(env_id, steps, options) for env_id, steps in TOY_TEXT.items()]
        print_table(["Env", "Steps", "Optimal return", "Mean", "Worst seed"], rows)
