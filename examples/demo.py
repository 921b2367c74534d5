"""Train one PPO on MiniGrid's DoorKey with and without the plugin, and draw its subgoals and both learning curves."""

from pathlib import Path

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback

from sb3_subgoals import SubgoalCallback, plots
from sb3_subgoals.envs.minigrid import make_learner, make_navigation_env

STEPS = 50_000
ENV_ID = "MiniGrid-DoorKey-8x8-v0"
PICTURE = Path("out/demo.png")


class Curve(BaseCallback):
    """The share of the last 100 episodes that reached the goal, after each rollout."""

    def __init__(self):
        super().__init__()
        self.points = [(0, 0.0)]

    def _on_step(self):
        return True

    def _on_rollout_end(self):
        if episodes := self.model.ep_info_buffer:
            self.points.append((self.num_timesteps, np.mean([episode["r"] > 0 for episode in episodes])))


def train(name, model, *callbacks):
    print(name)
    curve = Curve()
    model.learn(STEPS, callback=[*callbacks, curve], progress_bar=True)
    print(f"  {curve.points[-1][1]:.0%} of the last episodes reached the goal")
    curves.plot(*np.transpose(curve.points), label=name)


torch.set_num_threads(1)
figure = plots.new_figure(10, 3.8)
layout, curves = figure.subplots(1, 2, width_ratios=(1, 1.5))

plain = make_learner(ENV_ID, seed=0)
plain.set_env(plain.env.venv)  # the same learner and envs, without the wrapper
train("PPO", plain)

model = make_learner(ENV_ID, seed=0)
train("PPO with sb3_subgoals", model, SubgoalCallback())

plots.draw_minigrid_events(layout, model, make_navigation_env(ENV_ID), seed=1000)
layout.set_title("The subgoals that it found, on a new layout")
curves.set(title="Fetch the key, open the door, reach the goal", xlabel="env steps", ylabel="success rate")
curves.legend()
PICTURE.parent.mkdir(exist_ok=True)
figure.savefig(PICTURE, dpi=90)
print(f"Wrote {PICTURE}")
