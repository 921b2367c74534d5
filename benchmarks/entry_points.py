"""CPU time of every public entry point, on a small input and on a large one, each beside a baseline.

python -m benchmarks.entry_points [encoders wrappers callback agent planners files imports]
"""

import pickle
import resource
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_util import make_vec_env

from benchmarks.timing import cpu_seconds, print_table
from sb3_subgoals import Planner, SubgoalAgent, SubgoalCallback, SubgoalReward, VecSubgoalReward
from sb3_subgoals.encoders import make_encoder
from sb3_subgoals.envs.layouts import generate_rooms
from sb3_subgoals.envs.minigrid import make_minigrid

GRID = "MiniGrid-LavaCrossingS11N5-v0"


def row(name, unit, baseline_name, ours, baseline, count=1):
    """Both are functions to time, and ``count`` is the units in one call."""
    times = [1e6 * cpu_seconds(function, 2)[0] / count for function in (ours, baseline)]
    return [name, unit, f"{times[0]:,.1f}", baseline_name, f"{times[1]:,.1f}", f"{times[0] / times[1]:.2f}"]


def repeat(function, *arguments, times=200):
    return lambda: [function(*arguments) for _ in range(times)]


def rooms(side):
    return gym.make("sb3_subgoals/FourRooms-v0", layout=generate_rooms(side, side, seed=77), max_episode_steps=5000)


def encoders():
    vector, frame = gym.spaces.Box(-1, 1, (24,)), gym.spaces.Box(0, 255, (96, 96, 3), np.uint8)
    spaces = {"auto": vector, "exact": frame, "grid": vector, "image": frame, "projection": frame, "function": vector}
    for name, space in spaces.items():
        encode = make_encoder(space, np.ndarray.tobytes if name == "function" else name).encode
        for size in 8, 80:
            batch = np.stack([space.sample() for _ in range(size)])
            hashes = repeat(lambda rows: [hash(one.tobytes()) for one in rows], batch)
            label = f"`{name}` encoder, {size} of shape {space.shape}"
            yield row(label, "row", "`hash` of its bytes", repeat(encode, batch), hashes, 200 * size)


def wrappers():
    def walk(env, steps):
        env.action_space.seed(0)
        env.reset(seed=0)
        for action in np.random.default_rng(0).integers(3, size=steps).tolist():
            if True in env.step(action)[2:4]:
                env.reset()

    def walk_all(venv, steps):
        venv.seed(0)
        venv.reset()
        for actions in np.random.default_rng(0).integers(3, size=(steps // venv.num_envs, venv.num_envs)):
            venv.step(actions)

    make = partial(make_minigrid, GRID)
    for steps in 3000, 30_000:
        ours, plain = partial(walk, SubgoalReward(make()), steps), partial(walk, make(), steps)
        yield row(f"`SubgoalReward`, {steps:,} steps", "step", "the env", ours, plain, steps)
    for n_envs in 8, 80:
        envs = VecSubgoalReward(make_vec_env(make, n_envs)), make_vec_env(make, n_envs)
        ours, plain = (partial(walk_all, venv, 16_000) for venv in envs)
        yield row(f"`VecSubgoalReward`, {n_envs} envs", "step", "the envs", ours, plain, 16_000)


def callback():
    def learn(learner, n_envs, guided):
        venv = make_vec_env(lambda: make_minigrid(GRID), n_envs, seed=0)
        settings = {"n_steps": 128} if learner is PPO else {"buffer_size": 20_000}
        model = learner("MlpPolicy", VecSubgoalReward(venv) if guided else venv, seed=0, **settings)
        model.learn(10_240, SubgoalCallback() if guided else None)

    for learner in PPO, DQN:
        for n_envs in 8, 80:
            ours, plain = (partial(learn, learner, n_envs, guided) for guided in (True, False))
            yield row(f"`SubgoalCallback`, {learner.__name__}, {n_envs} envs", "step", "without", ours, plain, 10_240)


def agent():
    def learn(side, steps):
        SubgoalAgent(rooms(side), seed=0).learn(steps)

    def q_learning(side, steps):
        env, rng = rooms(side), np.random.default_rng(0)
        values, (state, _) = np.zeros((env.observation_space.n, 4)), env.reset()
        for _ in range(steps):
            action = int(rng.integers(4) if rng.random() < 0.1 else values[state].argmax())
            reached, reward, terminated, truncated, _ = env.step(action)
            values[state, action] += 0.5 * (reward + 0.99 * values[reached].max() - values[state, action])
            state = env.reset()[0] if terminated or truncated else reached

    for side, steps in (3, 5000), (20, 100_000):
        ours, plain = partial(learn, side, steps), partial(q_learning, side, steps)
        yield row(f"`SubgoalAgent.learn`, {side**2} rooms", "step", "tabular Q-learning", ours, plain, steps)
        trained, network = SubgoalAgent(rooms(side), seed=0).learn(3 * steps), PPO("MlpPolicy", rooms(3))
        ours, plain = repeat(trained.predict, trained.memory.keys[0]), repeat(network.predict, 0)
        yield row(f"`SubgoalAgent.predict`, {side**2} rooms", "call", "`PPO.predict`", ours, plain, 200)


def planners():
    def play(planner, env, steps):
        observation, before = env.reset(seed=0)[0], planner.model_calls
        for _ in range(steps):
            observation = env.step(int(planner.predict(observation)[0]))[0]
        return planner.model_calls - before

    def step_env(env, steps=3000):
        for action in np.random.default_rng(0).integers(env.action_space.n, size=steps).tolist():
            if True in env.step(action)[2:4]:
                env.reset()

    game = partial(gym.make, "sb3_subgoals/PTSP-v0", map="maze", map_seed=77)
    tasks = [("PTSP", game, budget, 20) for budget in (5000, 500_000)]
    tasks += [("Acrobot", partial(gym.make, "Acrobot-v1"), budget, 20_000 // budget) for budget in (1000, 10_000)]
    for name, make, budget, steps in tasks:
        for search in "archive", "mcts", "s-mcts", "qd-s-mcts":
            planner = Planner(env := make(), search, budget, seed=0)
            play(planner, env, 1)
            seconds, calls = cpu_seconds(partial(play, planner, env, steps), 1)
            times = 1e6 * seconds / calls, 1e6 * cpu_seconds(partial(step_env, env))[0] / 3000
            label = f"`{search}`, {name}, budget {budget:,}"
            yield [
                label,
                "model call",
                f"{times[0]:.3g}",
                "`env.step`",
                f"{times[1]:.1f}",
                f"{times[0] / times[1]:.2g}",
            ]


def files():
    with TemporaryDirectory() as folder:
        for side in 5, 50:
            trained = SubgoalAgent(rooms(side), seed=0).learn(100 * side**2)
            wrapper = SubgoalReward(rooms(side))
            wrapper.memory.merge(trained.memory)
            wrapper.rebuild()
            rows = zip(*(column.tolist() for column in trained.memory.to_arrays().values()), strict=True)
            table, path, plain = {row[:3]: row[3] for row in rows}, Path(folder, "ours.zip"), Path(folder, "plain")
            write, read = partial(write_pickle, plain, table), partial(read_pickle, plain)
            for thing, arguments in (wrapper, [rooms(side)]), (trained, []):
                label, load = f"{type(thing).__name__}.{{}}`, {len(trained.memory):,} states", type(thing).load
                timings = {"save": (partial(thing.save, path), write), "load": (partial(load, path, *arguments), read)}
                for verb, pair in timings.items():
                    yield row("`" + label.format(verb), "transition", "a pickled dict", *pair, len(table))


def write_pickle(path, table):
    path.write_bytes(pickle.dumps(table))


def read_pickle(path):
    return pickle.loads(path.read_bytes())


def imports():
    def seconds(program):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run([sys.executable, "-c", program], check=True)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    plain = min(seconds("import stable_baselines3") for _ in range(2))
    for program in "import sb3_subgoals", "from sb3_subgoals import *":
        ours = min(seconds(program) for _ in range(2))
        yield [
            f"`{program}`",
            "process",
            f"{1e6 * ours:,.0f}",
            "importing SB3",
            f"{1e6 * plain:,.0f}",
            f"{ours / plain:.2f}",
        ]


if __name__ == "__main__":
    torch.set_num_threads(1)
    parts = {part.__name__: part for part in (encoders, wrappers, callback, agent, planners, files, imports)}
    rows = (row for name in sys.argv[1:] or parts for row in parts[name]())
    print_table(["Entry point", "Unit", "µs a unit", "Baseline", "Its µs", "Ratio"], rows)
