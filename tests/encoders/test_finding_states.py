"""The default encoder on a grid world whose true states are known, with one thing after another added to it."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3.common.env_util import make_vec_env

from sb3_subgoals import SubgoalReward, VecSubgoalReward
from sb3_subgoals.encoders import make_encoder
from sb3_subgoals.encoders.codebook import DIMENSIONS, Codebook, slow_features
from sb3_subgoals.saving import SaveFileError

SIDE, IDLE = 12, 4
MOVES = np.array([(0, 1), (1, 0), (0, -1), (-1, 0), (0, 0)])


class Field(gym.Env):
    """``look(env)`` is the observation. ``move(env)`` may replace the step that the action asks for."""

    action_space = spaces.Discrete(len(MOVES))

    def __init__(self, look, move=lambda env: MOVES[env.action]):
        self.look, self.move = look, move
        self.observation_space = spaces.Box(-np.inf, np.inf, self.reset(seed=0)[0].shape)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell, self.time, self.action, self.extra = self.np_random.integers(SIDE, size=2), 0, 0, np.zeros(3)
        return np.float32(self.look(self)), {}

    def step(self, action):
        self.action = action
        self.cell, self.time = np.clip(self.cell + self.move(self), 0, SIDE - 1), self.time + 1
        return np.float32(self.look(self)), 0.0, False, self.time == 100, {}


def beside(extra):
    def look(env):
        env.extra = np.atleast_1d(extra(env))
        return np.append(env.cell, env.extra)

    return look


def watched(make, n_envs=4, **options):
    """The wrapper after it has fitted its keys, and the key and the cell of each later observation."""
    env, rng, pairs = VecSubgoalReward(make_vec_env(make, n_envs, seed=3), **options), np.random.default_rng(3), []
    env.reset()
    for step in range(4096 // n_envs):
        observations = env.step(rng.integers(len(MOVES), size=n_envs))[0]
        if step * n_envs > 2100:
            pairs += zip(env.encoder.encode(observations).tolist(), map(tuple, env.get_attr("cell")), strict=True)
    return env, pairs


def counts(pairs):
    """Distinct keys, cells, and pairs of them. All three are equal if keys and cells match one to one."""
    return len({key for key, _ in pairs}), len({cell for _, cell in pairs}), len(set(pairs))


NUISANCES = {
    "time left": beside(lambda env: 1 - env.time / 100),
    "odometer": beside(lambda env: env.extra[0] + (env.action == 1) + (env.action == 2)),
    "dice": beside(lambda env: env.np_random.integers(6, size=3)),
    "static": beside(lambda env: env.np_random.random(50)),
    "a screen that an action redraws": beside(lambda env: env.np_random.random(3) if env.action == IDLE else env.extra),
    "bits that an action redraws": beside(lambda e: e.np_random.integers(2, size=3) if e.action == IDLE else e.extra),
    "a wave": beside(lambda env: np.sin(0.37 * env.time)),
    "a cycle of frames": beside(lambda env: np.eye(6)[env.time % 6]),
    "a sparkle that an action sets off": beside(lambda env: 6 if env.action == IDLE else max(env.extra[0] - 1, 0)),
    "drift": beside(lambda env: env.extra + env.np_random.normal(size=3)),
    "sensor noise": lambda env: env.cell + env.np_random.normal(0, 0.08, 2),
    "noise on a one-hot": lambda env: np.eye(SIDE)[env.cell].ravel() + env.np_random.normal(0, 0.08, 2 * SIDE),
}


@pytest.mark.parametrize("name", NUISANCES)
def test_keys_are_the_cells_whatever_is_added(name):
    keys, cells, pairs = counts(watched(lambda: Field(NUISANCES[name]))[1])
    assert cells > 100 and keys == cells == pairs


def test_one_env_is_enough():
    keys, cells, pairs = counts(watched(lambda: Field(NUISANCES["dice"]), n_envs=1)[1])
    assert keys == cells == pairs


@pytest.mark.parametrize(
    "signal", [lambda env: env.np_random.integers(4), lambda env: env.time % 4], ids=["random", "periodic"]
)
def test_a_signal_that_turns_the_moves_is_kept(signal):
    look = beside(lambda env: [signal(env), env.time])
    env, _ = watched(lambda: Field(look, lambda env: MOVES[(env.action + int(env.extra[0])) % len(MOVES)]))
    assert env.encoder.key([3, 3, 1, 10]) == env.encoder.key([3, 3, 1, 70]) != env.encoder.key([3, 3, 2, 10])
    assert "column 3: left out, as a clock" in env.report()


def test_a_signal_that_comes_to_matter_is_taken_back():
    look, stage = beside(lambda env: env.np_random.integers(4)), {"matters": 0}
    env, _ = watched(lambda: Field(look, lambda e: MOVES[(e.action + stage["matters"] * int(e.extra[0])) % len(MOVES)]))
    assert env.encoder.key([3, 3, 1]) == env.encoder.key([3, 3, 2])
    stage["matters"] = 1
    for actions in np.random.default_rng(0).integers(len(MOVES), size=(1700, 4)):
        env.step(actions)
    assert env.encoder.key([3, 3, 1]) != env.encoder.key([3, 3, 2])


@pytest.mark.parametrize("make", ["CartPole-v1", "Pendulum-v1", "MountainCar-v0", "Acrobot-v1"])
def test_positions_that_actions_move_only_through_speeds_are_kept(make):
    env = SubgoalReward(gym.make(make))
    env.reset(seed=0), env.action_space.seed(0)
    for _ in range(2100):
        if any(env.step(env.action_space.sample())[2:4]):
            env.reset()
    assert repr(env.encoder) == "LearnedEncoder(all: read on a grid)"


def lifted(env, weights=np.random.default_rng(0).normal(0, 0.2, (2, 300))):  # noqa: B008
    """A place that drifts a little, seen through 300 noisy features."""
    env.extra = 0.9 * env.extra + env.np_random.normal(0, 0.1, 3)
    return np.sin((env.cell + env.extra[:2]) @ weights) + env.np_random.normal(0, 0.01, 300)


def test_many_continuous_columns_give_small_neighbourhoods():
    env, pairs = watched(lambda: Field(lifted))
    keys, cells = (np.array(side) for side in zip(*pairs, strict=True))
    spread = np.mean([np.ptp(cells[keys == key], axis=0).max() for key in set(keys)])
    assert "embedding" in env.report() and 30 < len(set(keys)) < 200 and spread < 2.5


@pytest.mark.parametrize("look", [lifted, NUISANCES["noise on a one-hot"], NUISANCES["dice"]])
def test_fitted_keys_are_saved(look, tmp_path):
    env, _ = watched(lambda: Field(look))
    env.save(tmp_path / "run")
    loaded = VecSubgoalReward.load(tmp_path / "run", env.venv)
    observations = np.concatenate([env.venv.reset() for _ in range(20)])
    assert np.array_equal(loaded.encoder.encode(observations), env.encoder.encode(observations))
    assert repr(loaded.encoder) == repr(env.encoder)
    with pytest.raises(ValueError, match="NaN"):
        loaded.encoder.encode(observations * np.nan)


def test_the_slowest_feature_is_the_one_that_drifts():
    rng = np.random.default_rng(0)
    drift, flicker = np.sin(np.arange(2000) / 100), rng.normal(size=2000)
    values = np.c_[drift + flicker, drift - flicker]
    points = values @ slow_features(values, np.arange(1999))
    assert abs(np.corrcoef(points[:, 0], drift)[0, 1]) > 0.999 and points[:, 1].std() < 0.02 * points[:, 0].std()


def test_a_point_keeps_its_first_prototype():
    points = np.zeros((4, DIMENSIONS))
    points[:, 0] = 0, 0.9, 1.2, 0.9
    assert Codebook().cells(points).tolist() == [0, 0, 1, 0]


PARTS = spaces.Dict(place=spaces.MultiDiscrete([9, 9, 9]), clock=spaces.Box(0, 99, (1,)))


@pytest.mark.parametrize(
    ("ignore", "same"),
    [(None, [0, 0]), ("clock", [1, 0]), (["clock"], [1, 0]), ({"clock": None, "place": [-1]}, [1, 1])],
)
def test_ignore_leaves_out_keys_and_columns(ignore, same):
    key = make_encoder(PARTS, ignore=ignore).key
    first = key({"place": [1, 2, 3], "clock": [4]})
    assert [first == key({"place": [1, 2, 3], "clock": [5]}), first == key({"place": [1, 2, 4], "clock": [4]})] == same
    assert first != key({"place": [1, 3, 3], "clock": [4]})


@pytest.mark.parametrize(
    ("space", "options", "message"),
    [
        (PARTS, {"ignore": ["time"]}, r"'time'.*\['clock', 'place'\]|'time'.*\['place', 'clock'\]"),
        (PARTS, {"ignore": {"place": [3]}}, r"\['place'\] is an array with the columns 0 to 2"),
        (PARTS, {"ignore": ["clock", "place"]}, "No part"),
        (PARTS, {"ignore": [0.5]}, "Dict keys, column numbers"),
        (PARTS, {"ignore": "clock", "encoder": str}, "no effect"),
        (spaces.Box(0, 255, (42, 42, 3), np.uint8), {"ignore": [0]}, "pixels"),
    ],
)
def test_a_wrong_ignore_is_named(space, options, message):
    with pytest.raises(ValueError, match=message):
        make_encoder(space, **options)


def test_ignore_is_saved_and_cannot_be_replaced(tmp_path):
    env = SubgoalReward(gym.make("CartPole-v1"), ignore=np.arange(2))
    env.save(tmp_path / "run")
    loaded = SubgoalReward.load(tmp_path / "run", gym.make("CartPole-v1"))
    assert loaded.encoder.key([2.1, 1.1, 0.1, 0.1]) == loaded.encoder.key([-2.1, -1.1, 0.1, 0.1])
    with pytest.raises(SaveFileError, match="ignore"):
        SubgoalReward.load(tmp_path / "run", gym.make("CartPole-v1"), ignore=[3])
