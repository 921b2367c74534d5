"""MiniGrid's and BabyAI's missions in the observation."""

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import PPO
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.env_util import make_vec_env

from sb3_subgoals import SubgoalCallback, VecSubgoalReward
from sb3_subgoals.envs.minigrid import make_minigrid
from sb3_subgoals.envs.missions import read_mission


def test_the_map_marks_the_objects_that_babyai_would_accept():
    env, marked = make_minigrid("BabyAI-PickupDist-v0", mission=True), 0
    for seed in range(30):
        observation, level = env.reset(seed=seed)[0], env.unwrapped
        places = [place for place in level.instrs.desc.obj_poss if level.grid.get(*place).type != "wall"]
        seen = {level.relative_coords(*place) for place in places if level.agent_sees(*place)}
        assert set(map(tuple, np.argwhere(observation[147:196].reshape(7, 7)).tolist())) == seen
        marked += len(seen)
    assert marked > 10


@pytest.mark.parametrize("env_id", ["BabyAI-BossLevel-v0", "MiniGrid-LockedRoom-v0", "MiniGrid-PutNear-8x8-N3-v1"])
def test_different_missions_get_different_numbers(env_id):
    env = make_minigrid(env_id, mission=True)
    missions = {env.reset(seed=seed) and env.unwrapped.mission for seed in range(60)}
    assert len({read_mission(mission).text.tobytes() for mission in missions}) == len(missions) > 20


@pytest.mark.parametrize(
    "pair", [("put a ball next to a key", "put a key next to a ball"), ("kick the ball", "throw the ball")]
)
def test_the_order_of_phrases_and_unknown_words_count(pair):
    assert (read_mission(pair[0]).text != read_mission(pair[1]).text).any()


def test_one_view_under_two_missions_is_two_states_even_after_the_encoder_has_adapted():
    env = VecSubgoalReward(make_vec_env(lambda: make_minigrid("BabyAI-GoToLocal-v0", mission=True), 8, seed=0))
    PPO("MlpPolicy", env, n_steps=128, batch_size=1024, n_epochs=1, seed=0).learn(6144, SubgoalCallback())
    view = make_minigrid("BabyAI-GoToLocal-v0", mission=True)
    nothing = np.zeros((7, 7, 3), np.uint8)  # so that only the words differ
    missions = [f"go to the {colour} {kind}" for colour in ("red", "blue", "grey") for kind in ("ball", "box", "key")]
    assert len({env.encoder.key(view.observation({"image": nothing, "mission": text})) for text in missions}) == 9


def test_the_env_passes_the_checker_and_can_be_made_from_its_spec():
    env = make_minigrid("MiniGrid-Fetch-5x5-N2-v0", mission=True)
    check_env(env)
    assert np.array_equal(gym.make(env.spec).reset(seed=3)[0], env.reset(seed=3)[0])
    with pytest.raises(ValueError, match="True or False"):
        make_minigrid("MiniGrid-Fetch-5x5-N2-v0", mission="yes")
