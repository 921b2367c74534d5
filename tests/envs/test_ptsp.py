import csv
import math
import os
from itertools import pairwise
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common.env_checker import check_env as sb3_check_env

import sb3_subgoals  # noqa: F401
from sb3_subgoals.envs.ptsp import PTSPEnv

COAST, LEFT, RIGHT, THRUST = range(4)


def room(tmp_path, start, waypoints, walls=(), side=80, **options):
    cells = np.full((side, side), ".")
    for mark, places in (("@", walls), ("C", waypoints), ("S", [start])):
        for x, y in places:
            cells[y, x] = mark
    path = tmp_path / "room.map"
    path.write_text(f"type octile\nheight {side}\nwidth {side}\nmap\n" + "\n".join(map("".join, cells)))
    env = PTSPEnv(map=path, **options)
    env.reset(seed=0)
    return env


def fly(env, actions):
    return [env.step(action) for action in actions]


def reference_flight(walls, start, actions):
    """The rules read literally, with every probe tried at every tick."""

    def turned(x, y, angle):
        return x * math.cos(angle) - y * math.sin(angle), x * math.sin(angle) + y * math.cos(angle)

    def normalised(x, y):
        length = math.sqrt(x * x + y * y)
        return (x / length, y / length) if length >= 0.0001 else (x, y)

    def inside(x, y):
        return 0 <= x < walls.shape[1] and 0 <= y < walls.shape[0]

    def count_walls(*cells):
        return sum(inside(x, y) and int(walls[y, x]) for x, y in cells)

    (x, y), (vx, vy), heading = start, (0.0, 0.0), (0.0, -1.0)
    for action in actions:
        heading = turned(*heading, (0, -math.pi / 60, math.pi / 60)[action % 3])
        tx, ty = ((v + 0.025 * h * (action > 2)) * 0.99 for v, h in zip((vx, vy), heading, strict=True))
        offset = (0.0, -4.5)
        for _ in range(16):
            px, py = x + tx + offset[0], y + ty + offset[1]
            cx, cy = math.floor(px + 0.5), math.floor(py + 0.5)
            course, bearing = normalised(tx, ty), normalised(px - (x + tx), py - (y + ty))
            if (not inside(cx, cy) or walls[cy, cx]) and course[0] * bearing[0] + course[1] * bearing[1] > 0.5:
                upright = count_walls((cx, cy - 1), (cx, cy + 1)) > count_walls((cx - 1, cy), (cx + 1, cy))
                vx, vy = (-vx / 4, vy / 4) if upright or not inside(cx, cy) else (vx / 4, -vy / 4)
                break
            offset = turned(*offset, 2 * math.pi / 16)
        else:
            x, y, vx, vy = x + tx, y + ty, tx, ty
        yield x, y


def test_thrust_from_rest_follows_the_geometric_series(tmp_path):
    *_, (_, reward, _, _, info) = fly(room(tmp_path, (40, 70), [(5, 5)]), [THRUST] * 30)
    distance = sum(0.025 * 0.99 * (1 - 0.99**tick) / 0.01 for tick in range(1, 31))
    assert info["position"] == pytest.approx((40, 70 - distance))
    assert reward == -1


@pytest.mark.parametrize(("turn", "sign"), [(LEFT, -1), (RIGHT, 1)])
def test_thirty_turns_make_a_right_angle(tmp_path, turn, sign):
    info = fly(room(tmp_path, (40, 40), [(5, 5)]), [turn] * 30 + [THRUST])[-1][4]
    assert info["position"] == pytest.approx((40 + sign * 0.025 * 0.99, 40))


def test_a_wall_stops_the_ship_and_returns_a_quarter_of_its_speed(tmp_path):
    env = room(tmp_path, (40, 40), [(5, 70)], walls=[(x, 20) for x in range(80)])
    speeds = np.diff([step[4]["position"][1] for step in fly(env, [THRUST] * 25 + [COAST] * 40)])
    hit = list(speeds).index(0)
    assert speeds[hit + 1] == pytest.approx(-speeds[hit - 1] * 0.25 * 0.99)


@pytest.mark.parametrize("seed", range(6))
def test_flights_among_walls_equal_the_literal_rules(tmp_path, seed):
    rng = np.random.default_rng(seed)
    corners = rng.integers(0, 56, (14, 2))
    walls = [(x + i * (x % 2), y + i * (y % 2)) for x, y in corners for i in range(4)]
    env = room(tmp_path, (30, 30) if seed else (0, 0), [(59, 59)], walls=walls, side=60)
    actions = np.repeat(rng.integers(6, size=90), 10).tolist()
    expected = list(reference_flight(env.map.walls, env.map.start, actions))
    assert [step[4]["position"] for step in fly(env, actions)] == expected
    assert any(a == b for a, b in pairwise(expected[100:])), "no wall was hit"


def test_waypoints_pay_once_and_the_last_ends_the_game(tmp_path):
    steps = fly(room(tmp_path, (40, 75), [(40, 60), (46, 30)]), [THRUST] * 70)
    paid = [step for step in steps if step[1] != -1]
    assert [(step[1], step[2], step[4]["waypoints"]) for step in paid] == [(10, False, 1), (10, True, 2)]
    assert 66 < paid[0][4]["position"][1] < 67


def test_the_clock_runs_out_1000_ticks_after_the_last_waypoint(tmp_path):
    assert [step[3] for step in fly(room(tmp_path, (40, 40), [(47, 40)]), [COAST] * 1000)].index(True) == 999
    steps = fly(room(tmp_path, (40, 75), [(40, 60), (5, 70)]), [THRUST] * 30 + [COAST] * 1100)
    assert [step[3] for step in steps].index(True) - [step[1] for step in steps].index(10) == 999


def test_more_waypoints_than_fit_in_one_word(tmp_path):
    steps = fly(room(tmp_path, (40, 79), [(40, y) for y in range(70)]), [THRUST] * 100)
    assert steps[-1][4]["waypoints"] == 70
    assert sum(step[1] for step in steps if step[1] > 0) == 700


def test_the_observation_is_in_the_ships_frame(tmp_path):
    observation, _ = room(tmp_path, (40, 40), [(40, 10), (60, 40)], walls=[(25, 40)]).reset()
    assert observation[:2].tolist() == [0.5, 0.5]
    assert observation[8:17] == pytest.approx([0, 1, 100 / 120, 1, 0, 100 / 130, 0, 0, 0])
    assert observation[17::2] == pytest.approx([0.41, 0.40, 0.40, 0.15])


def test_action_noise_replaces_the_stated_share_of_actions(tmp_path):
    env = room(tmp_path, (40, 40), [(5, 5)], action_noise=0.3)
    headings = np.array([step[0][2:4] for step in fly(env, [COAST] * 3000)])
    assert np.diff(headings, axis=0).any(axis=1).mean() == pytest.approx(0.3 * 4 / 6, abs=0.025)


def test_random_waypoints_follow_the_seed():
    env = PTSPEnv(map="open", random_waypoints=True, n_waypoints=4)
    first, again, other = (env.reset(seed=seed) and env.forward_model().waypoints.tolist() for seed in (1, 1, 2))
    assert first == again != other
    assert len(first) == 4


def test_both_env_checkers_pass_and_the_spec_round_trips():
    env = gym.make("sb3_subgoals/PTSP-v0", random_waypoints=True, action_noise=0.1)
    check_env(env.unwrapped)
    sb3_check_env(env)
    assert gym.make(type(env.spec).from_json(env.spec.to_json())).unwrapped.action_noise == 0.1


def test_frames_show_the_ship_and_which_waypoints_are_left(tmp_path):
    env = room(tmp_path, (40, 75), [(40, 60), (5, 5)], render_mode="rgb_array")
    before = env.render()
    fly(env, [THRUST] * 60)
    after = env.render()
    assert before.shape == (80, 80, 3)
    assert [np.array_equal(before[y, x], after[y, x]) for x, y in [(40, 75), (40, 60), (5, 5)]] == [False, False, True]


@pytest.mark.parametrize(
    "options", [{"n_waypoints": 0}, {"n_waypoints": 2.5}, {"action_noise": 2}, {"action_noise": math.nan}]
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        PTSPEnv(**options)


@pytest.mark.parametrize("action", [-1, 6, 0.5])
def test_bad_actions_are_refused(tmp_path, action):
    with pytest.raises(ValueError, match="from 0 to 5"):
        room(tmp_path, (40, 40), [(5, 5)]).step(action)


@pytest.mark.skipif("PTSP_DATA" not in os.environ, reason="PTSP_DATA does not name the competition's maps and games")
def test_the_published_games_replay_to_their_waypoints_and_ticks():
    folder = Path(os.environ["PTSP_DATA"])
    games = list(csv.DictReader((folder / "routes.tsv").read_text().splitlines(), delimiter="\t"))
    envs = {name: PTSPEnv(map=folder / "maps" / name) for name in {game["map"] for game in games}}
    assert len(games) == 400
    for game in games:
        env, actions, ticks, over = envs[game["map"]], iter(game["actions"]), 0, False
        env.reset()
        while not over:
            _, _, terminated, truncated, info = env.step(int(next(actions)))
            ticks, over = ticks + 1, terminated or truncated
        assert (info["waypoints"], ticks) == (int(game["waypoints"]), int(game["ticks"]))
