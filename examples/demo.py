"""Train PPO on four rooms with and without the plugin, and draw the subgoals and both learning curves."""

from pathlib import Path

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env

from sb3_subgoals import SubgoalCallback, VecSubgoalReward, plots

STEPS = 60_000
ENV_ID = "sb3_subgoals/FourRooms-v0"
PICTURE = Path("out/demo.png")


class Curve(BaseCallback):
    """The share of the last 100 episodes that reached the goal, after each rollout."""

    def __init__(self):
        super().__init__()
        self.points = [(0, 0.0)]

    def _on_step(self):
        return True

    def _on_rollout_end(self):
        self.points.append((self.num_timesteps, np.mean([episode["r"] for episode in self.model.ep_info_buffer])))


def train(name, env, *callbacks):
    print(name)
    curve = Curve()
    model = PPO("MlpPolicy", env, n_steps=128, batch_size=256, n_epochs=4, learning_rate=1e-3, ent_coef=0.01, seed=0)
    model.learn(STEPS, callback=[*callbacks, curve], progress_bar=True)
    solved = [steps for steps, success in curve.points if success >= 0.9]
    print(f"  90% success after {solved[0]:,} steps" if solved else f"  Not solved in {STEPS:,} steps")
    curves.plot(*np.transpose(curve.points), label=name)


torch.set_num_threads(1)
figure = plots.new_figure(10, 3.8)
rooms, curves = figure.subplots(1, 2, width_ratios=(1, 1.3))

train("PPO", make_vec_env(ENV_ID, n_envs=8))
env = VecSubgoalReward(make_vec_env(ENV_ID, n_envs=8))
train("PPO with sb3_subgoals", env, SubgoalCallback())

plots.draw_map(rooms, env.get_attr("cells")[0], env.memory.keys, env.shaper.discovery.scores, env.subgoals)
rooms.set_title("Separation score, and the subgoals found")
curves.set(title="From the top left to the bottom right", xlabel="env steps", ylabel="success rate")
curves.legend()
PICTURE.parent.mkdir(exist_ok=True)
figure.savefig(PICTURE, dpi=90)
print(f"Wrote {PICTURE}")
