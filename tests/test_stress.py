"""Ctrl-C, a killed process, many envs, and seeds across processes."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import DQN, PPO

from sb3_subgoals import Planner, SubgoalAgent, SubgoalCallback, VecSubgoalReward, find_subgoals
from tests.support import FOUR_ROOMS, roaming

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 1))
LONG_RUN = 100_000  # far beyond any interrupt, yet a lost one fails its test and does not hang it


@contextmanager
def ctrl_c_after(lines):
    """Sends a real SIGINT once that many of the package's lines have run."""

    def trace(frame, event, _):
        nonlocal lines
        if not frame.f_globals.get("__name__", "").startswith("sb3_subgoals"):
            return None
        # Other events also come from a generator that is being discarded, where Python ignores exceptions.
        if event == "line" and (lines := lines - 1) == 0:
            signal.raise_signal(signal.SIGINT)
        return trace

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.settrace(trace)
    try:
        with pytest.raises(KeyboardInterrupt):
            yield
    finally:
        sys.settrace(None)
        signal.signal(signal.SIGINT, handler)


def has_only_true_edges(memory):
    arrays, successors = memory.to_arrays(), gym.make(FOUR_ROOMS).unwrapped.successors
    return len(memory) > 100 and np.array_equal(successors[arrays["keys"], arrays["actions"]], arrays["next_keys"])


@pytest.mark.parametrize("learner", [PPO, DQN])
def test_learning_goes_on_after_ctrl_c(learner):
    env, callback = VecSubgoalReward(roaming(4), rebuild_freq=32), SubgoalCallback()
    settings = {"n_steps": 16, "n_epochs": 1} if learner is PPO else {"train_freq": 16, "buffer_size": 10_000}
    model = learner("MlpPolicy", env, seed=0, **settings).learn(2048, callback)
    for lines in np.random.default_rng(0).integers(1, 20_000, 60 * ROUNDS).tolist():
        with ctrl_c_after(lines):
            model.learn(LONG_RUN, callback, reset_num_timesteps=False)
    updates = callback.guide.updates
    model.learn(1024, callback, reset_num_timesteps=False)
    assert has_only_true_edges(env.memory) and env.subgoals.tolist() == find_subgoals(env.memory).tolist()
    assert callback.guide.updates > updates or not env.shaper.help


def test_the_agent_goes_on_after_ctrl_c():
    SubgoalAgent(FOUR_ROOMS, seed=0).learn(50)  # loads the kernels
    agent = SubgoalAgent(FOUR_ROOMS, seed=0)
    for lines in np.random.default_rng(0).integers(1, 2000, 60 * ROUNDS).tolist():
        with ctrl_c_after(lines):
            agent.learn(LONG_RUN, reset_num_timesteps=False)
    agent.learn(3000, reset_num_timesteps=False)
    assert has_only_true_edges(agent.memory) and len(agent.route(17, 238)) == 26


@pytest.mark.parametrize("search", ["archive", "qd-s-mcts"])
def test_a_search_goes_on_after_ctrl_c(search):
    env = gym.make(FOUR_ROOMS, layout="S....\n####.\n##G..")
    planner, (observation, _), calls = Planner(env, search, 3000, seed=0), env.reset(seed=0), 0
    Planner(env, search, 3000).predict(observation)
    for lines in np.random.default_rng(0).integers(1, 12_000, 20 * ROUNDS).tolist():
        with ctrl_c_after(lines):
            for _ in range(1000):
                planner.predict(observation)
        assert calls <= (calls := planner.model_calls)
    terminated = truncated = False
    while not (terminated or truncated):
        observation, _, terminated, truncated, _ = env.step(int(planner.predict(observation)[0]))
    assert terminated


def train_until_killed(folder, renames):
    """Dies by SIGKILL just before that many files would have been put in place."""
    replace = os.replace

    def counted(*paths):
        nonlocal renames
        if not (renames := renames - 1):
            os.kill(os.getpid(), signal.SIGKILL)
        replace(*paths)

    os.replace = counted
    model = PPO("MlpPolicy", VecSubgoalReward(roaming(64)), n_steps=4, n_epochs=1, seed=0)
    model.learn(10_000, SubgoalCallback(save_freq=512, save_path=folder))


@pytest.mark.parametrize("renames", [3, 4], ids=["in the model", "in the memory"])
def test_64_envs_resume_after_a_kill_during_a_checkpoint(renames, tmp_path):
    program = f"from tests.test_stress import *; train_until_killed({str(tmp_path)!r}, {renames})"
    assert subprocess.run([sys.executable, "-c", program]).returncode == -signal.SIGKILL
    (path,) = tmp_path.glob("subgoals_*.npz")
    env = VecSubgoalReward.load(path, roaming(64))
    model = PPO.load(tmp_path / "model_512.zip", env)
    model.learn(512, SubgoalCallback(save_freq=512, save_path=tmp_path), reset_num_timesteps=False)
    assert VecSubgoalReward.load(tmp_path / "subgoals_1024.npz", roaming(1)).memory.edges["count"].sum() == 1024


def seeded_results():
    env = VecSubgoalReward(roaming(4))
    model = PPO("MlpPolicy", env, n_steps=64, n_epochs=1, seed=3).learn(1024, SubgoalCallback())
    agent = SubgoalAgent(gym.make(FOUR_ROOMS, slip=0.2), seed=3).learn(1000)
    game = gym.make("sb3_subgoals/PTSP-v0", map="open")
    planner, (observation, _) = Planner(game, budget=2000, seed=3), game.reset(seed=3)
    for _ in range(100):
        observation = game.step(planner.predict(observation)[0])[0]
    arrays = model.policy.parameters_to_vector(), env.subgoals, agent.memory.edges["count"], observation
    return [array.tobytes().hex() for array in arrays]


def test_one_seed_gives_one_result_across_processes():
    program = "import torch; torch.set_num_threads(1); from tests.test_stress import *; print(*seeded_results())"
    ours = seeded_results()
    theirs = subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": "7"})
    assert theirs.decode().split() == " ".join(ours).split()
