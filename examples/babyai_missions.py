"""PPO on BabyAI's PickupDist: of five objects, pick up one that the mission describes."""

from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from sb3_subgoals import SubgoalCallback, VecSubgoalReward
from sb3_subgoals.envs.minigrid import make_minigrid

STEPS = 30_000


def make_env():
    return make_minigrid("BabyAI-PickupDist-v0", mission=True)


env = VecSubgoalReward(make_vec_env(make_env, n_envs=8))
model = PPO("MlpPolicy", env, n_steps=128, batch_size=256, n_epochs=4, learning_rate=1e-3, ent_coef=0.01, seed=0)
model.learn(STEPS, callback=SubgoalCallback())

# A partial view calls for sampled actions.
mean_return, _ = evaluate_policy(model, make_vec_env(make_env, n_envs=8, seed=1000), 80, deterministic=False)
print(f"Mean return on new missions: {mean_return:.2f}")
