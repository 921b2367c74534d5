"""The two methods together: discovered subgoals guide a tree search, and a planner's episodes warm-start PPO."""

import gymnasium as gym
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from sb3_subgoals import Planner, SubgoalCallback, SubgoalReward, VecSubgoalReward
from sb3_subgoals.envs.minigrid import make_minigrid
from sb3_subgoals.planning import SMCTS

STEPS = 10_000
DEMONSTRATION_STEPS = 512

# A random walk, with no reward, shows where the doors are.
explorer = SubgoalReward(gym.make("sb3_subgoals/FourRooms-v0", random_start=True, goal_reward=0))
explorer.action_space.seed(0)
explorer.reset(seed=0)
for _ in range(10_000):
    _, _, terminated, truncated, _ = explorer.step(explorer.action_space.sample())
    if terminated or truncated:
        explorer.reset()

# S-MCTS then searches from door to door.
rooms = gym.make("sb3_subgoals/FourRooms-v0", max_episode_steps=1000)
search = SMCTS(macro_length=30, depth=200, samples=100, horizon_states=False)
planner = Planner(rooms, search, budget=1000, seed=0, predicate=explorer.is_subgoal)
_, lengths = evaluate_policy(planner, rooms, 1, return_episode_rewards=True, warn=False)
print(f"S-MCTS crossed the rooms in {lengths[0]} steps, with {len(explorer.subgoals)} subgoals")


def make_env():
    return make_minigrid("MiniGrid-DoorKey-8x8-v0")


# The default planner takes PPO's first steps, and PPO imitates its routes.
env = VecSubgoalReward(make_vec_env(make_env, n_envs=8))
model = PPO("MlpPolicy", env, n_steps=128, batch_size=256, n_epochs=4, learning_rate=1e-3, ent_coef=0.01, seed=0)
planner = Planner(env, budget=500, seed=0)
model.learn(STEPS, callback=SubgoalCallback(demonstrator=planner, demonstration_steps=DEMONSTRATION_STEPS))
mean_return, _ = evaluate_policy(model, make_vec_env(make_env, n_envs=8, seed=1000), 40, deterministic=False)
print(f"Mean return on new layouts: {mean_return:.2f}, after {planner.model_calls:,} model calls")
