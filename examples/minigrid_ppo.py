"""PPO on MiniGrid's DoorKey: fetch the key, open the door, reach the goal, on a new layout every episode."""

from pathlib import Path

from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from sb3_subgoals import SubgoalCallback, VecSubgoalReward, plots
from sb3_subgoals.envs.minigrid import make_minigrid

STEPS = 80_000


def make_env():
    return make_minigrid("MiniGrid-DoorKey-8x8-v0")


env = VecSubgoalReward(make_vec_env(make_env, n_envs=8))
model = PPO("MlpPolicy", env, n_steps=128, batch_size=256, n_epochs=4, learning_rate=1e-3, ent_coef=0.01, seed=0)
model.learn(STEPS, callback=SubgoalCallback(), progress_bar=True)

# The trained model is an ordinary PPO model, and needs no plugin. A partial view calls for sampled actions.
mean_return, _ = evaluate_policy(model, make_vec_env(make_env, n_envs=8, seed=1000), 40, deterministic=False)
print(f"Mean return on new layouts: {mean_return:.2f}")

Path("out").mkdir(exist_ok=True)
model.save("out/doorkey_ppo.zip")
figure = plots.new_figure(4, 4)
plots.draw_minigrid_events(figure.subplots(), model, make_env(), seed=1)
figure.savefig("out/doorkey_subgoals.png")
