"""``NUMBA_DISABLE_JIT=1``, which debuggers and coverage use, changes no result."""

import json
import os
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numba
import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

from sb3_subgoals import Planner, SubgoalAgent, SubgoalCallback, VecSubgoalReward, heterogeneity
from sb3_subgoals._support.jit import interpreted
from sb3_subgoals.encoders import make_encoder
from sb3_subgoals.planning import QDSMCTS

ROOMS = {"id": "sb3_subgoals/FourRooms-v0", "layout": "S..#...\n.......\n...#..G"}
ROW = np.dtype([("size", "i4"), ("count", "u4"), ("share", "f4")])


def keys():
    for space, name in [
        (gym.spaces.Box(-1, 1, (3,)), "auto"),
        (gym.spaces.Box(-1, 1, (20,)), "projection"),
        (gym.spaces.Box(-(2**62), 2**62, (2,), np.int64), "exact"),
        (gym.spaces.Box(0, 255, (32, 32, 3), np.uint8), "auto"),
    ]:
        space.seed(0)
        yield make_encoder(space, name).key(space.sample())


def training():
    env = VecSubgoalReward(make_vec_env(lambda: gym.make(**ROOMS), 2, seed=0))
    model = PPO("MlpPolicy", env, n_steps=64, n_epochs=1, seed=0).learn(384, SubgoalCallback())
    return env.memory.edges.tolist(), model.policy.action_net.bias.tolist()


def mapping():
    agent = SubgoalAgent(gym.make(**ROOMS, slip=0.1), seed=0).learn(400)
    action, values = int(agent.predict(0)[0]), agent.trainer.model.expected.values.tolist()
    return action, values, agent.subgoals.tolist(), agent.route(0, 20), heterogeneity(agent.memory).tolist()


def planning(env, search, budget):
    planner, observation, steps = Planner(env, search, budget, seed=0), env.reset(seed=0)[0], []
    for _ in range(3):
        observation, *result, _ = env.step(int(planner.predict(observation)[0]))
        steps.append([np.asarray(observation).tolist(), *result])
    return steps, planner.model_calls, planner.tree().behaviours.tolist()


def results():
    ship = gym.make("sb3_subgoals/PTSP-v0", map="open")
    return {
        "keys": list(keys()),
        "training": training(),
        "agent": mapping(),
        "archive": planning(ship, "archive", 3000),
        "qd-s-mcts": planning(ship, QDSMCTS(samples=10), 3000),
        "chance": planning(gym.make(**ROOMS, slip=0.3), "archive", 400),
    }


def test_the_package_gives_the_same_results_and_no_warnings():
    program = (
        "import json, torch, tests.test_without_jit as t; torch.set_num_threads(1); print(json.dumps(t.results()))"
    )
    run = subprocess.run(
        [sys.executable, "-W", "error::RuntimeWarning", "-c", program],
        env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
        cwd=Path(__file__).parent.parent,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr
    assert json.loads(run.stdout) == json.loads(json.dumps(results()))


def test_any_kernel_keeps_numbas_rules():
    def probe(rows, factor):
        made = np.zeros(1, ROW)
        made[0] = rows[0]
        for row in made:
            row.size += 1
        wrapped = made[0].size * factor * factor + 1
        return made[0].size, rows[0].count - 1, rows.size, wrapped, 0.1 * rows[0].share, rows[0].share / made.share[0]

    rows = np.array([(2**31 - 1, 0, 0.3)], ROW)
    compiled, plain = numba.njit(probe)(rows, 3**30), interpreted(probe)(rows, 3**30)
    assert plain == compiled and list(map(type, plain)) == list(map(type, compiled))
