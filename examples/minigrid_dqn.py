"""DQN on MiniGrid's DoorKey. The two lines that add the plugin are the same as for PPO."""

from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from sb3_subgoals import SubgoalCallback, VecSubgoalReward
from sb3_subgoals.envs.minigrid import make_minigrid

STEPS = 40_000


def make_env():
    return make_minigrid("MiniGrid-DoorKey-6x6-v0")


model = DQN(
    "MlpPolicy",
    VecSubgoalReward(make_vec_env(make_env, n_envs=8)),
    learning_rate=1e-3,
    buffer_size=100_000,
    learning_starts=1000,
    batch_size=128,
    train_freq=1,
    n_steps=3,
    target_update_interval=1000,
    exploration_fraction=0.25,
    seed=0,
)
model.learn(STEPS, callback=SubgoalCallback(), progress_bar=True)

mean_return, _ = evaluate_policy(model, make_vec_env(make_env, n_envs=8, seed=1000), 40, deterministic=False)
print(f"Mean return on new layouts: {mean_return:.2f}")
