import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy import ndimage

from sb3_subgoals.envs.four_rooms import FourRoomsEnv
from sb3_subgoals.envs.layouts import generate_rooms, read_layout
from tests.support import DOORS, FOUR_ROOMS


def test_it_is_the_papers_grid():
    env = gym.make(FOUR_ROOMS)
    cells = env.unwrapped.cells
    assert (cells.shape, (cells != "#").sum(), env.spec.max_episode_steps) == ((16, 16), 173, 100)
    assert set(np.flatnonzero(cells == "D")) == DOORS
    check_env(env.unwrapped)


def test_a_shortest_route_reaches_the_goal():
    env = gym.make(FOUR_ROOMS)
    env.reset()
    assert env.step(0)[0] == 17  # a wall
    steps = [env.step(action) for action in [2] * 3 + [1] * 11 + [2] * 10 + [1] * 2]
    assert [step[1] for step in steps] == [0] * 25 + [1]
    assert steps[-1][2] and steps[-1][4]["position"] == (14, 14)


def test_slip_replaces_some_actions():
    env = FourRoomsEnv(layout="...\n.S.\n...", slip=0.4)
    moved_right = [(env.reset(seed=seed), env.step(1))[1][0] == 5 for seed in range(1000)]
    assert np.mean(moved_right) == pytest.approx(0.7, abs=0.05)


def test_rendering_shows_the_agent():
    text, picture = FourRoomsEnv(layout="S.G", render_mode="ansi"), FourRoomsEnv(layout="S.G", render_mode="rgb_array")
    for env in text, picture:
        env.reset()
        env.step(1)
    assert text.render() == "SAG"
    assert picture.render()[0, [0, 127, -1]].argmax(axis=1).tolist() == [0, 0, 1]
    assert picture.render()[0, 127, 1] < 100


@pytest.mark.parametrize(
    "text",
    [
        "#S#\r\n#.G\r\n",
        "\ufeff#S#\n#.G",
        "\n    #S#\n    #.G\n\n  ",
        "#S#  \n# G",
        ["#S#\n", "#.G\n"],
        "#S#\r#.G",
        "\t# S #\n\t# . G ",
    ],
)
def test_layouts_read_as_people_save_them(text):
    assert read_layout(text).tolist() == [["#", "S", "#"], ["#", ".", "G"]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("###\n##", "line 2 has 2 cells"),
        ("##\n#x", "line 2 has 'x'"),
        ("rooms.txt", "pathlib.Path"),
        (" \n", "empty"),
        ("##", "no floor"),
        ("." * 9_000_000, "at most"),
    ],
    ids=["ragged", "unknown", "file name", "empty", "solid", "huge"],
)
def test_bad_layouts_are_named(text, cause):
    with pytest.raises(ValueError, match=cause):
        FourRoomsEnv(layout=text)


@pytest.mark.parametrize("seed", range(5))
def test_generated_rooms_are_joined_by_their_doors(seed):
    cells = read_layout(generate_rooms(3, 4, seed=seed))
    assert (cells == "D").sum() == 3 * 3 + 2 * 4
    assert ndimage.label(cells != "#")[1] == 1
    assert ndimage.label((cells != "#") & (cells != "D"))[1] == 12


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("S. \n..G", ["S..", "..G"]),
        ("S..\n   \n..G", ["S..", "...", "..G"]),
        ("# # # #\n# S   G", ["####", "#S.G"]),
        ("S G", ["S.G"]),
        ("type octile\nheight 2\nwidth 4\nmap\n@OTW\nSS.G\n", ["####", "...G"]),
    ],
)
def test_spaces_and_map_files_are_read_as_meant(text, rows, tmp_path):
    (path := tmp_path / "layout").write_text(text)
    for layout in text, path:
        assert list(map("".join, gym.make(FOUR_ROOMS, layout=layout).unwrapped.cells)) == rows


def test_a_fault_in_a_file_names_the_file(tmp_path):
    (path := tmp_path / "rooms.txt").write_text("S.\n.x")
    with pytest.raises(ValueError, match=r"rooms\.txt: layout line 2"):
        FourRoomsEnv(layout=path)
