"""Four rooms: how soon every cell is seen, and how good the routes are after one reward. Then planning on large maps.

python -m benchmarks.agent.grids [coverage] [one_shot] [planning]
"""

import heapq
import sys
from collections import defaultdict

import gymnasium as gym
import numpy as np
from scipy import sparse

from benchmarks.agent.tasks import FOUR_ROOMS
from benchmarks.timing import cpu_seconds, print_table
from sb3_subgoals import SubgoalAgent
from sb3_subgoals._support.jit import kernel
from sb3_subgoals.envs.layouts import FOUR_ROOMS as LAYOUT
from sb3_subgoals.envs.layouts import generate_rooms
from sb3_subgoals.graph.hierarchy import Hierarchy

SEEDS = range(10)
NO_GOAL = LAYOUT.replace("G", ".")
GAMMA = 0.995


class Recorder(gym.Wrapper):
    """Keeps every transition as (cell, action, reward, next cell, terminated)."""

    def __init__(self, env):
        super().__init__(env)
        self.steps = []

    def reset(self, **arguments):
        self.cell, info = self.env.reset(**arguments)
        return self.cell, info

    def step(self, action):
        result = self.env.step(action)
        self.steps.append((self.cell, action, result[1], result[0], result[2]))
        self.cell = result[0]
        return result


def cells_seen(explorer, seed, steps=5000):
    """The number of cells seen after each step. ``explorer`` is "random" or the agent's ``exploration``."""
    env = Recorder(gym.make(FOUR_ROOMS, layout=NO_GOAL))
    if explorer == "random":
        for step, action in enumerate(np.random.default_rng(seed).integers(4, size=steps)):
            if step % 100 == 0:
                env.reset()
            env.step(action)
    else:
        SubgoalAgent(env, seed, exploration=explorer).learn(steps)
    seen = {env.steps[0][0]}
    return np.array([len(seen.add(step[3]) or seen) for step in env.steps])


def coverage():
    rows = []
    for explorer in ("random", "heterogeneity", "frontier"):
        curves = np.array([cells_seen(explorer, seed) for seed in SEEDS])
        done = [int(np.argmax(curve == 173)) + 1 for curve in curves if curve[-1] == 173]
        span = f"{min(done):,} to {max(done):,}" if done else ""
        rows.append([explorer, curves[:, 999].mean(), (curves[:, 999] == 173).sum(), len(done), span])
    print_table(["Explorer", "Mean cells at 1,000", "All by 1,000", "All by 5,000", "Steps to see all"], rows)


def q_learning(steps):
    values = np.zeros((256, 4))
    for cell, action, reward, next_cell, terminated in steps:
        values[cell, action] = reward + GAMMA * (not terminated) * values[next_cell].max()
    return values.argmax(axis=1)


def prioritised_sweeping(steps, backups):
    values, model, ways_in, queue = np.zeros((256, 4)), {}, defaultdict(set), []

    def error(cell, action):
        reward, next_cell, terminated = model[cell, action]
        return reward + GAMMA * (not terminated) * values[next_cell].max() - values[cell, action]

    def consider(pair):
        if size := abs(error(*pair)):
            heapq.heappush(queue, (-size, pair))

    for cell, action, *outcome in steps:
        model[cell, action] = outcome
        ways_in[outcome[1]].add((cell, action))
        consider((cell, action))
        for _ in range(backups):
            if not queue:
                break
            pair = heapq.heappop(queue)[1]
            before = values[pair[0]].max()
            values[pair] += error(*pair)
            for earlier in ways_in[pair[0]] if values[pair[0]].max() != before else ():
                consider(earlier)
    return values.argmax(axis=1)


def true_distances(env, goal):
    moves = env.unwrapped.successors
    free = np.flatnonzero(env.unwrapped.cells != "#")
    arcs = sparse.coo_array((np.ones(4 * len(free)), (free.repeat(4), moves[free].ravel())), (len(moves),) * 2)
    return sparse.csgraph.shortest_path(arcs.T.tocsr(), unweighted=True, indices=goal)


def stretches(policy, env, goal):
    """For each start, the length of the policy's route over the shortest. A route that never arrives is infinite."""
    shortest, ratios = true_distances(env, goal), []
    for start in np.flatnonzero((shortest > 0) & (shortest < np.inf)):
        cell, length = start, 0
        while cell != goal and length < 200:
            cell, length = env.unwrapped.successors[cell, policy[cell]], length + 1
        ratios.append(length / shortest[start] if cell == goal else np.inf)
    return np.array(ratios)


def one_shot():
    """The goal is a random cell. The baselines learn from the very transitions that the agent saw."""
    results = defaultdict(list)
    for seed in SEEDS:
        empty = Recorder(gym.make(FOUR_ROOMS, layout=NO_GOAL))
        agent = SubgoalAgent(empty, seed).learn(2000)
        cells = empty.unwrapped.cells.copy()
        cells.flat[goal := np.random.default_rng(seed).choice(np.flatnonzero(cells == "."))] = "G"
        env = Recorder(gym.make(FOUR_ROOMS, layout=["".join(row) for row in cells]))
        agent.set_env(env)
        agent.learn(100_000, lambda variables, _: not variables["rewards"][0])
        steps = empty.steps + env.steps
        policies = {
            "SubgoalAgent": agent.predict(np.arange(256))[0],
            "Q-learning": q_learning(steps),
            "Prioritised sweeping, 10 backups a step": prioritised_sweeping(steps, 10),
            "Prioritised sweeping, until it settles": prioritised_sweeping(steps, 10**9),
        }
        for name, policy in policies.items():
            results[name].append(stretches(policy, env, goal))
    rows = [[name, f"{np.mean(np.array(runs) <= 1.1):.1%}", f"{np.max(runs):.2f}"] for name, runs in results.items()]
    print_table(["Learner", "Starts within 10% of the shortest route", "Worst ratio"], rows)


@kernel
def value_iteration(moves, goal):
    """Flat, in place, and sweeping in alternate directions until nothing changes."""
    values, changed, order = np.zeros(len(moves)), True, np.arange(len(moves))
    values[goal] = 1
    while changed:
        changed, order = False, order[::-1].copy()
        for state in order:
            best = 0.0
            for action in range(moves.shape[1]):
                best = max(best, GAMMA * values[moves[state, action]])
            if best > values[state]:
                values[state], changed = best, True
    return values


def explored_rooms(side, seed):
    """An agent that has tried every action on a map of ``side`` by ``side`` rooms, and that env."""
    env = gym.make(FOUR_ROOMS, layout=generate_rooms(side, side, seed=seed).replace("G", "."), max_episode_steps=5000)
    agent, n_pairs = SubgoalAgent(env, seed), 4 * (env.unwrapped.cells != "#").sum()
    while len(agent.memory.edges) < n_pairs:
        agent.learn(1000, reset_num_timesteps=False)
    return agent, env


def planning_times(side, seed):
    agent, _ = explored_rooms(side, seed)
    memory, edges = agent.memory, agent.memory.edges
    building, hierarchy = cpu_seconds(lambda: Hierarchy(memory), repeats=2)
    moves = np.empty((len(memory), 4), np.int32)
    moves[edges["source"], edges["action"]] = edges["target"]
    arcs = sparse.csr_array((np.ones(len(edges)), (edges["target"], edges["source"])))
    pairs = np.random.default_rng(seed).integers(len(memory), size=(30, 2)).tolist()
    ours, routes = cpu_seconds(lambda: [hierarchy.route(*pair) for pair in pairs])
    flat, values = cpu_seconds(lambda: [value_iteration(moves, goal)[start] for start, goal in pairs], repeats=2)
    search, _ = cpu_seconds(lambda: [sparse.csgraph.dijkstra(arcs, indices=goal) for _, goal in pairs], repeats=2)
    assert np.allclose(values, [GAMMA ** len(route) for route in routes]), "a route is not the shortest"
    sizes = " > ".join(f"{len(hierarchy.subgoals(level)):,}" for level in range(hierarchy.depth + 1))
    times = [f"{1000 * seconds / len(pairs):.2f}" for seconds in (ours, flat, search)]
    return [seed, f"{agent.num_timesteps:,}", sizes, f"{1000 * building:.0f}", *times, f"{flat / ours:.0f}"]


def planning():
    header = ["Seed", "Steps", "States by level", "Build, ms", "Route, ms", "Value iteration", "Dijkstra", "Speed-up"]
    print_table(header, (planning_times(15, seed) for seed in SEEDS))


if __name__ == "__main__":
    for name in sys.argv[1:] or ["coverage", "one_shot", "planning"]:
        {"coverage": coverage, "one_shot": one_shot, "planning": planning}[name]()
