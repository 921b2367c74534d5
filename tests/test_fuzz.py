"""Mangled maps, layouts and save files give a clear error, or something that works. FUZZ_ROUNDS lengthens the run."""

import json
import os
from contextlib import suppress
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import PPO

from sb3_subgoals import SubgoalAgent, SubgoalCallback, VecSubgoalReward
from sb3_subgoals.saving import SaveFileError
from tests.support import FOUR_ROOMS, roaming

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 1))
MAP = b"type octile\nheight 4\nwidth 5\nmap\n@...C\n.S..@\n.....\nC...T\n"
LAYOUT = b"S.#..\n..D..\n..#.G\n"
PIECES = [b"", b"\n", b"\r", b" ", b"\t", b"\0", b"S", b"C", b"G", b"#", b"@", b".", b"9", b"-", b"\xff", "é²".encode()]


def mangled(text, rng):
    for _ in range(rng.integers(1, 4)):
        start = rng.integers(len(text) + 1)
        text = text[:start] + PIECES[rng.integers(len(PIECES))] + text[start + rng.integers(2) :]
    return text


@pytest.mark.parametrize("kind", ["map", "layout"])
def test_mangled_text(kind, tmp_path):
    rng, path, accepted = np.random.default_rng(0), tmp_path / "some.map", 0
    for _ in range(400 * ROUNDS):
        path.write_bytes(text := mangled(MAP if kind == "map" else LAYOUT, rng))
        options = {"map": path} if kind == "map" else {"layout": text.decode(errors="replace")}
        try:
            env = gym.make("sb3_subgoals/PTSP-v0" if kind == "map" else FOUR_ROOMS, **options).unwrapped
        except ValueError as error:
            assert kind in str(error)
            continue
        accepted += 1
        env.reset(seed=0)
        assert all(env.step(int(action))[0] in env.observation_space for action in rng.integers(4, size=10))
    assert 0 < accepted < 200 * ROUNDS


def altered(value, rng):
    """Another header value or array, in a file whose checksums are right."""
    if isinstance(value, dict) and value and rng.random() < 0.9:
        name = list(value)[rng.integers(len(value))]
        return value | {name: altered(value[name], rng)}
    if not isinstance(value, np.ndarray):
        return [None, -1, 2**70, 0.5, "x", [], {}, float("nan")][rng.integers(8)]
    if value.size and value.dtype.kind in "iuf" and rng.random() < 0.5:
        value = value.copy()
        value.flat[rng.integers(value.size)] = np.array(rng.choice([-1, -(2**30), 2**30, 300])).astype(value.dtype)
        return value
    if value.size and value.dtype.names and rng.random() < 0.7:
        name, value = rng.choice(value.dtype.names), value.copy()
        value[name] = rng.choice([-9, 2**30])
        return value
    flat = value.reshape(-1) if value.ndim == 0 else value
    return [flat[:0], flat[: len(flat) // 2], np.concatenate([flat] * 3), flat[None], np.array("x")][rng.integers(5)]


def alterations(path, count):
    with np.load(path) as archive:
        arrays = dict(archive)
    rng, header = np.random.default_rng(0), json.loads(arrays["header"].item())
    for _ in range(count):
        name = rng.choice([*arrays, *["header"] * 8])
        value = json.dumps(altered(header, rng)) if name == "header" else altered(arrays[name], rng)
        with Path(path).open("wb") as file:
            np.savez(file, **arrays | {name: value})
        yield name


@pytest.mark.parametrize("slip", [0, 0.6], ids=["routes", "expected values"])
def test_an_altered_wrapper_file(slip, tmp_path):
    def learn(env, steps):
        return PPO("MlpPolicy", env, n_steps=64, batch_size=256, n_epochs=1, seed=0).learn(steps, SubgoalCallback())

    env, worked = VecSubgoalReward(roaming(4, slip=slip), rebuild_freq=256), 0
    learn(env, 2048)
    env.save(path := tmp_path / "run.npz")
    for name in alterations(path, 40 * ROUNDS):
        print(name)
        with suppress(SaveFileError):
            learn(VecSubgoalReward.load(path, roaming(4, slip=slip)), 512)
            worked += 1
    assert 0 < worked < 40 * ROUNDS


def test_an_altered_agent_file(tmp_path):
    def env():  # keys that hide part of the state make the agent keep trajectories
        return gym.wrappers.TransformObservation(gym.make(FOUR_ROOMS), lambda cell: cell // 2, gym.spaces.Discrete(128))

    SubgoalAgent(env(), seed=0).learn(3000).save(path := tmp_path / "agent.zip")
    worked = 0
    for name in alterations(path, 80 * ROUNDS):
        print(name)
        with suppress(SaveFileError):
            SubgoalAgent.load(path, env()).learn(200).predict(8)
            worked += 1
    assert 0 < worked < 80 * ROUNDS
