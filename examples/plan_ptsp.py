"""Play a PTSP map with a planner, and draw the route, the search tree and a GIF into out/."""

import argparse
from pathlib import Path

import gymnasium as gym
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.collections import LineCollection
from PIL import Image
from tqdm import tqdm

from sb3_subgoals import Planner

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--map", default="caves", help="open, obstacles, caves, maze, or a .map file")
parser.add_argument("--search", default="archive", help="archive, mcts, s-mcts, qd-s-mcts, ...")
parser.add_argument("--budget", type=int, default=50_000)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--out", type=Path, default=Path("out"))
options = parser.parse_args()

env = gym.make("sb3_subgoals/PTSP-v0", map=options.map, render_mode="rgb_array")
observation, info = env.reset(seed=options.seed)
planner = Planner(env, search=options.search, budget=options.budget, seed=options.seed)
background = env.render()

route, frames, tree, over = [info["position"]], [], None, False
with tqdm(total=env.unwrapped.n_waypoints, unit="waypoint") as progress:
    while not over:
        action, _ = planner.predict(observation)
        if len(route) <= 15:  # the largest tree from the start of the game
            tree = max(filter(None, (tree, planner.tree())), key=lambda one: len(one.nodes))
        observation, _, terminated, truncated, info = env.step(action)
        over = terminated or truncated
        route.append(info["position"])
        if len(route) % 12 == 0 or over:
            frames.append(Image.fromarray(env.render()).quantize(8))
            progress.set_postfix(tick=len(route) - 1, refresh=False)
            progress.update(info["waypoints"] - progress.n)

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 5.2), layout="constrained")
left.plot(*np.transpose(route))
left.set_title(f"{options.search}: {info['waypoints']} waypoints in {len(route) - 1} ticks")
edges = tree.edges()
right.add_collection(LineCollection(edges, linewidths=0.4, array=np.arange(len(edges)), cmap="viridis"))
right.set_title("Subgoal tree at the start" if len(edges) else "This search has no subgoals")
for panel in (left, right):
    panel.imshow(background)
    panel.set_axis_off()

options.out.mkdir(parents=True, exist_ok=True)
figure.savefig(options.out / "planning-route.png", dpi=80)
frames[0].save(options.out / "planning-game.gif", save_all=True, append_images=frames[1:], duration=60, loop=0)
print(f"{left.get_title()}, {planner.model_calls:,} model calls. Pictures are in {options.out}/")
