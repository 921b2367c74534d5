"""Stock PPO as the top level, choosing among moves and "go to subgoal" options on a map of 16 rooms."""

import gymnasium as gym
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

from sb3_subgoals import SubgoalAgent, SubgoalOptions
from sb3_subgoals.envs.layouts import generate_rooms

LAYOUT = generate_rooms(4, 4, seed=0)


def rooms():
    return gym.make("sb3_subgoals/FourRooms-v0", layout=LAYOUT, max_episode_steps=300)


agent = SubgoalAgent(rooms(), seed=0).learn(10_000)
for name, env in {"moves only": rooms(), "with options": SubgoalOptions(rooms(), agent)}.items():
    monitor = Monitor(env)
    model = PPO("MlpPolicy", monitor, n_steps=256, learning_rate=1e-3, seed=0, device="cpu").learn(4096)
    success, _ = evaluate_policy(model, monitor, n_eval_episodes=20, deterministic=False)
    print(f"PPO, {name}: {success:.0%} of episodes reach the goal")
