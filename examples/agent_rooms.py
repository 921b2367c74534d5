"""The paper's Figures 2 and 3, and the hierarchy of a map of 225 rooms. The pictures go to out/."""

from pathlib import Path

import gymnasium as gym
import numpy as np

from sb3_subgoals import SubgoalAgent
from sb3_subgoals.agent.plots import plot_coverage, plot_hierarchy, plot_subgoal_values
from sb3_subgoals.envs.layouts import FOUR_ROOMS, generate_rooms

OUT = Path("out")
OUT.mkdir(exist_ok=True)


def without_reward(layout, episode_steps):
    return gym.make("sb3_subgoals/FourRooms-v0", layout=layout.replace("G", "."), max_episode_steps=episode_steps)


def agent_coverage(seed, exploration):
    agent, sizes = SubgoalAgent(env, seed, exploration=exploration), []
    agent.learn(5000, lambda *_: sizes.append(len(agent.memory)) or True)
    return sizes


def random_coverage(seed):
    seen, sizes = set(), []
    for episode in np.random.default_rng(seed).integers(4, size=(50, 100)):
        seen.add(env.reset()[0])
        for action in episode:
            seen.add(env.step(action)[0])
            sizes.append(len(seen))
    return sizes


env = without_reward(FOUR_ROOMS, 100)
agent = SubgoalAgent(env, seed=0).learn(2000)
plot_subgoal_values(agent, env.unwrapped.cells).savefig(OUT / "agent-values.png", dpi=70)

curves = {
    "frontier (the default)": np.array([agent_coverage(seed, "frontier") for seed in range(10)]),
    "the paper's E": np.array([agent_coverage(seed, "heterogeneity") for seed in range(10)]),
    "random": np.array([random_coverage(seed) for seed in range(10)]),
}
plot_coverage(curves).savefig(OUT / "agent-coverage.png", dpi=90)

env = without_reward(generate_rooms(15, 15, seed=0), 5000)
agent = SubgoalAgent(env, seed=0).learn(100_000)
plot_hierarchy(agent, env.unwrapped.cells).savefig(OUT / "agent-hierarchy.png", dpi=70)
start, goal = agent.memory.keys[[0, -1]]
print(f"{len(agent.memory):,} states in {agent.hierarchy.depth} levels of subgoals")
print(f"The route to the last state found has {len(agent.route(start, goal))} steps. See {OUT}/agent-*.png")
