"""PPO on MountainCarContinuous, from five recordings in which a third of the actions are random."""

import gymnasium as gym
import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from sb3_subgoals import SubgoalCallback, VecSubgoalReward

ENV_ID, STEPS = "MountainCarContinuous-v0", 4096

# A Minari data set would do in place of this list.
car, rng, episodes = gym.make(ENV_ID), np.random.default_rng(0), []
for seed in range(5):
    observation, over = car.reset(seed=seed)[0], False
    episode = {"observations": [observation], "actions": [], "rewards": [], "terminations": [], "truncations": []}
    while not over:
        action = rng.uniform(-1, 1, 1) if rng.random() < 1 / 3 else np.sign(observation[1:])  # push along the motion
        observation, reward, terminated, truncated, _ = car.step(action)
        for values, value in zip(episode.values(), (observation, action, reward, terminated, truncated), strict=True):
            values.append(value)
        over = terminated or truncated
    episodes.append(episode)
print(f"Mean return of the recordings: {np.mean([sum(episode['rewards']) for episode in episodes]):.1f}")

env = VecSubgoalReward(make_vec_env(ENV_ID, n_envs=8))
model = PPO("MlpPolicy", env, n_steps=128, seed=0)
model.learn(STEPS, callback=SubgoalCallback(demonstrations=episodes))

mean_return, _ = evaluate_policy(model, make_vec_env(ENV_ID, n_envs=10, seed=1000), 10)
print(f"Mean return of the policy: {mean_return:.1f}")
