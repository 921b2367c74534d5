"""The MiniGrid recipe: its observation, and what its learner finds."""

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import PPO
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from sb3_subgoals import SubgoalCallback, VecSubgoalReward, plots
from sb3_subgoals.envs.minigrid import make_learner, make_navigation_env
from sb3_subgoals.envs.missions import read_mission
from sb3_subgoals.envs.surroundings import summarise
from sb3_subgoals.saving import SaveFileError

DOOR_KEY = "MiniGrid-DoorKey-6x6-v0"


def test_the_summary_puts_each_thing_in_its_regions():
    view = np.ones((7, 7, 3), np.uint8) * np.uint8([1, 0, 0])
    view[3, 6], view[3, 5], view[0, 6], view[5, 1] = (5, 4, 0), (4, 4, 2), (6, 0, 0), (6, 2, 0)
    summary = summarise(view, read_mission("pick up the red ball")).reshape(7, 12)
    carried, in_front, ahead, left, right, level_left, level_right = (np.flatnonzero(row).tolist() for row in summary)
    locked_door, key, ball, named = 3, 4, 5, 9
    assert (carried, in_front, ahead) == ([key], [locked_door], [locked_door])
    assert (left, level_left, right, level_right) == ([ball, named], [ball, named], [ball], [])


def test_the_last_action_outlasts_one_that_does_nothing_but_not_a_reset():
    env = make_navigation_env("MiniGrid-Empty-5x5-v0")
    env.reset(seed=0)
    seen = [env.step(action)[0] for action in (1, 3, 2)] + [env.reset()[0]]  # turn right, pick up nothing, walk
    assert [np.flatnonzero(row[env.memory_columns]).tolist() for row in seen] == [[1], [1], [2], []]
    assert [np.flatnonzero(row[505:509]).tolist() for row in seen] == [[1], [1], [1], [0]]
    check_env(env)
    assert np.array_equal(gym.make(env.spec).reset(seed=3)[0], env.reset(seed=3)[0])


def test_another_kind_of_env_is_named_as_the_cause(tmp_path):
    with pytest.raises(ValueError, match="needs a MiniGrid or BabyAI env"):
        make_learner("CartPole-v1")
    make_learner(DOOR_KEY).env.save(tmp_path / "run")
    with pytest.raises(SaveFileError, match="was saved for the observation space"):
        VecSubgoalReward.load(tmp_path / "run", make_vec_env("CartPole-v1"))


def test_the_learner_is_stock_ppo_and_its_subgoals_are_the_key_and_the_door():
    model, env, axes = make_learner(DOOR_KEY, seed=0), make_navigation_env(DOOR_KEY), plots.new_figure(2, 2).subplots()
    with pytest.raises(ValueError, match="no subgoal events yet"):
        plots.draw_minigrid_events(axes, model, env)
    model.learn(14_000, SubgoalCallback())
    assert type(model) is PPO and evaluate_policy(model, env, 20, deterministic=False, warn=False)[0] > 0.7

    env.reset(seed=5)
    grid = env.unwrapped.grid
    things = {(x, y) for x, y in np.ndindex(6, 6) if grid.get(x, y) and grid.get(x, y).type in ("key", "door")}
    plots.draw_minigrid_events(axes, model, env, seed=5)
    assert set(map(tuple, axes.collections[0].get_offsets().tolist())) == things

    facing_door = []
    for seed in range(20):
        observation, over = env.reset(seed=seed)[0], False
        while not over:
            if observation[80] == 2 and observation[81] == 5:  # a locked door in front, and the key in hand
                facing_door.append(model.env.is_subgoal(observation))
            observation, _, terminated, truncated, _ = env.step(model.predict(observation)[0])
            over = terminated or truncated
    assert np.mean(facing_door) > 0.7
