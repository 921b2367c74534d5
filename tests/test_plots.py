import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv

from sb3_subgoals import SubgoalReward, VecSubgoalReward, heterogeneity, plots
from sb3_subgoals.encoders import MiniGridPose, make_encoder
from sb3_subgoals.envs.layouts import FOUR_ROOMS as LAYOUT
from sb3_subgoals.envs.minigrid import make_minigrid
from tests.support import FOUR_ROOMS, roaming, wander


def rings(figure):
    return {tuple(point) for point in figure.axes[0].collections[0].get_offsets().tolist()}


def test_grid_maps(tmp_path):
    env = VecSubgoalReward(roaming(8))
    wander(env, 1024)
    assert rings(plots.plot_subgoals(env)) == {(8, 4), (8, 12), (4, 8), (12, 8)}
    figure = plots.plot_heterogeneity(env.memory, LAYOUT)
    assert np.array_equal(figure.axes[2].images[1].get_array().ravel()[env.memory.keys], heterogeneity(env.memory, 3))
    figure.savefig(tmp_path / "map.png")


def test_minigrid_gaps_are_ringed():
    maze = MiniGridPose(make_minigrid("MiniGrid-FourRooms-v0", max_steps=10**6), cell_only=True)
    env = SubgoalReward(maze)
    rng = np.random.default_rng(0)
    for _ in range(40):
        env.reset(seed=3)
        maze.unwrapped.np_random = rng
        env.shaper.lose_track()
        maze.unwrapped.place_agent()
        for action in rng.choice([0, 1, 2, 2], 400):
            env.step(action)
    grid = maze.unwrapped.grid
    gaps = {(x, y) for x, y in np.ndindex(19, 19) if 9 in (x, y) and grid.get(x, y) is None}
    assert rings(plots.plot_minigrid(env, env.subgoals[:4])) == gaps


def test_minigrid_views_are_ringed_where_they_can_be_seen():
    env = make_minigrid("MiniGrid-DoorKey-8x8-v0")
    encoder = make_encoder(env.observation_space)
    key = encoder.key(env.reset(seed=1)[0])
    pose = tuple(env.unwrapped.agent_pos)
    assert pose in rings(plots.plot_minigrid(env, [key], encoder)) and tuple(env.unwrapped.agent_pos) == pose


def test_the_gallery_shows_the_agent_in_each_door(tmp_path):
    def make():
        env = gym.make(FOUR_ROOMS, random_start=True, render_mode="rgb_array")
        return gym.wrappers.ResizeObservation(gym.wrappers.AddRenderObservation(env), (32, 32))

    def red_cell(frame):
        return int((frame[::2, ::2, 0].astype(int) - frame[::2, ::2, 1]).argmax())

    env = VecSubgoalReward(make_vec_env(make, 8, seed=0), encoder=red_cell)
    wander(env, 1000)
    assert {red_cell(frame) for frame in env.frames.values()} >= {72, 200, 132, 140}
    assert len(plots.plot_subgoals(env).axes) == len(env.frames)
    env.save(tmp_path / "run")
    assert (
        VecSubgoalReward.load(tmp_path / "run", DummyVecEnv([make]), encoder=red_cell).frames.keys()
        == env.frames.keys()
    )
    with pytest.raises(ValueError, match="no frames"):
        plots.plot_gallery({})
