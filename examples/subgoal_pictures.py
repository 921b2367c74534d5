"""Subgoals from random walks alone: the paper's Figure 1, MiniGrid's four rooms, and Montezuma's Revenge."""

from pathlib import Path

import ale_py
import gymnasium as gym

from sb3_subgoals import SubgoalReward, plots
from sb3_subgoals.encoders import AtariRam, MiniGridPose
from sb3_subgoals.envs.minigrid import make_minigrid

STEPS = 20_000
OUT = Path("out")
OUT.mkdir(exist_ok=True)


def wander(env, steps, repeat=1, layout_seed=None):
    env.action_space.seed(0)
    env.reset(seed=layout_seed or 0)
    for step in range(steps):
        if step % repeat == 0:
            action = env.action_space.sample()
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset(seed=layout_seed)
    env.rebuild()
    return env


# The paper's budget: 50 episodes of 100 steps, from random starts.
rooms = wander(SubgoalReward(gym.make("sb3_subgoals/FourRooms-v0", random_start=True)), 5000)
plots.plot_heterogeneity(rooms.memory, rooms.unwrapped.cells).savefig(OUT / "heterogeneity.png", dpi=70)

# One fixed layout, keyed by the agent's cell. Most of MiniGrid's actions do not move it, so this takes more steps.
grid = MiniGridPose(make_minigrid("MiniGrid-FourRooms-v0", max_steps=10**6), cell_only=True)
grid = wander(SubgoalReward(grid), 10 * STEPS, layout_seed=1)
plots.plot_minigrid(grid, grid.subgoals).savefig(OUT / "minigrid_subgoals.png", dpi=70)

# Keyed by the room and the player's place in it.
gym.register_envs(ale_py)
game = AtariRam(gym.make("ALE/MontezumaRevenge-v5"), addresses=[3, 42, 43], divisors=[1, 8, 16])
game = wander(SubgoalReward(game, k=6), STEPS, repeat=8)
plots.plot_subgoals(game).savefig(OUT / "montezuma_subgoals.png", dpi=70)
