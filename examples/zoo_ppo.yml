# Hyperparameters for rl_zoo3:
#   python -m rl_zoo3.train --algo ppo --env MiniGrid-DoorKey-8x8-v0 --conf-file examples/zoo_ppo.yml
#   python -m rl_zoo3.enjoy --algo ppo --env MiniGrid-DoorKey-8x8-v0 --folder logs --no-render

MountainCar-v0: &plugin
  vec_env_wrapper: sb3_subgoals.VecSubgoalReward
  callback: sb3_subgoals.SubgoalCallback
  policy: MlpPolicy
  n_timesteps: 40000
  n_envs: 8
  n_steps: 128
  batch_size: 256
  n_epochs: 4
  learning_rate: 0.001
  ent_coef: 0.01

MiniGrid-DoorKey-8x8-v0:
  <<: *plugin
  env_wrapper: sb3_subgoals.envs.minigrid.FlatView
  n_timesteps: 80000

# Options go below the class. This env also needs --gym-packages sb3_subgoals.
sb3_subgoals/FourRooms-v0:
  <<: *plugin
  vec_env_wrapper:
    - sb3_subgoals.VecSubgoalReward:
        max_states: 10000
  callback:
    - sb3_subgoals.SubgoalCallback:
        rebuild_freq: 1024
  n_timesteps: 20000
