"""PPO on PointMaze: a ball must roll to a goal that is new in every episode, and is paid only when it gets there."""

from pathlib import Path

import gymnasium as gym
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from sb3_subgoals import SubgoalCallback, VecSubgoalReward, plots

STEPS = 20_000


def make_env():
    return gym.make("gymnasium_robotics:PointMaze_Medium-v3", continuing_task=False)


# The observations have achieved_goal and desired_goal, so routes to goals are taught without being asked for.
env = VecSubgoalReward(make_vec_env(make_env, n_envs=8))
model = PPO("MultiInputPolicy", env, n_steps=128, batch_size=256, n_epochs=4, learning_rate=1e-3, seed=0)
model.learn(STEPS, callback=SubgoalCallback())
print(env.report())

success, _ = evaluate_policy(model, make_vec_env(make_env, n_envs=10, seed=1000), 50)
print(f"Goals reached without the plugin: {success:.0%}")

Path("out").mkdir(exist_ok=True)
plots.plot_goal_routes(env, goal=(2.5, -2.5), start=(-2.5, 2.5)).savefig("out/goal-routes.png")
