"""Envs as people write them: with closures, tensors, pygame rectangles, log files and subclasses."""

import gc
from functools import partial
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pygame
import pytest
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecNormalize

from sb3_subgoals import Planner
from sb3_subgoals.envs.ptsp import PTSPEnv
from sb3_subgoals.planning import MCTS
from sb3_subgoals.planning.simulators.env_simulator import value_of
from sb3_subgoals.planning.simulators.fingerprints import fingerprint


class Line(gym.Env):
    """Pays its position, so going right is best."""

    action_space, observation_space = gym.spaces.Discrete(2), gym.spaces.Box(-99, 99, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.player = pygame.Rect(0, 0, 1, 1)
        return self.observe(), {}

    def observe(self):
        self.current_observation = np.array([self.player.x], np.float32)
        return self.current_observation

    def step(self, action):
        self.player.x += 2 * int(action) - 1
        return self.observe(), float(self.player.x), False, False, {}


def play(env, steps=4, search=None, budget=40):
    planner, observation, actions = Planner(env, search or MCTS(depth=2), budget, 0), env.reset(seed=0)[0], []
    for _ in range(steps):
        actions.append(int(planner.predict(observation)[0]))
        observation = env.step(actions[-1])[0]
    return actions


class Closures(Line):
    def __init__(self):
        self.moves = [lambda: Line.step(self, 0), lambda: Line.step(self, 1)]

    def step(self, action):
        return self.moves[action]()


def test_closures_act_on_the_copy():
    env = Closures()
    assert play(env) == [1] * 4 and env.player.x == 4
    line = Line()
    assert play(gym.wrappers.TransformReward(line, lambda _: -line.player.x)) == [0] * 4


def test_a_search_that_moves_the_live_env_is_refused():
    outside = [Line()]
    with pytest.raises(RuntimeError, match="changed the live env"):
        play(gym.wrappers.TransformReward(outside[0], lambda _: outside[0].step(1)[1]))


class Ruled(gym.Wrapper):
    """Pays what the function that ``find`` takes out of ``rules`` says."""

    def __init__(self, env, rules, find):
        super().__init__(env)
        self.rules, self.find = rules, find

    def step(self, action):
        observation, _, *rest = self.env.step(action)
        return observation, self.find(self.rules)(), *rest


@pytest.mark.parametrize("sign", [-1, 1])
@pytest.mark.parametrize("way", ["table", "object", "partial", "helper", "default", "global"])
def test_a_function_reads_the_copy_however_it_is_held(way, sign):
    line = Line()

    def pay():
        return sign * line.player.x

    rules, find = {
        "table": ([("pay", pay)], lambda rules: rules[0][1]),
        "object": (SimpleNamespace(by_name={"pay": [pay]}), lambda rules: rules.by_name["pay"][0]),
        "partial": (partial(pay), lambda rule: rule),
        "helper": (lambda: 2 * pay(), lambda rule: rule),
        "default": (lambda env=line: sign * env.player.x, lambda rule: rule),
        "global": (eval("lambda: sign * env.player.x", {"env": line, "sign": sign}), lambda rule: rule),
    }[way]
    assert play(Ruled(line, rules, find), steps=6) == [int(sign > 0)] * 6


def test_a_function_that_holds_a_part_of_the_live_state_is_refused():
    class Aliased(Line):
        def reset(self, **arguments):
            result, player = super().reset(**arguments), self.player
            self.pay = lambda: player.x
            return result

        def step(self, action):
            return super().step(action)[0], self.pay(), False, False, {}

    with pytest.raises(RuntimeError, match="a part of the live env's state directly"):
        play(Aliased())


def test_a_copy_writes_nothing_to_the_envs_log(tmp_path):
    class Logged(gym.Wrapper):
        def step(self, action):
            self.file.write("step\n")
            return self.env.step(action)

    env = Logged(Line())
    with (tmp_path / "log").open("w") as env.file:
        assert play(env) == [1] * 4
    assert (tmp_path / "log").read_text() == "step\n" * 4


@pytest.mark.parametrize("make", [torch.tensor, bytearray, pygame.Vector2])
def test_state_in_other_containers_is_seen(make):
    assert fingerprint(make([1, 2])) == fingerprint(make([1, 2])) != fingerprint(make([1, 3]))


def test_a_subclass_with_its_own_step_is_not_planned_on_the_inherited_model():
    class CostlyThrust(PTSPEnv):
        def step(self, action):
            observation, reward, *rest = super().step(action)
            return observation, reward - 100 * (action >= 3), *rest

    assert max(play(CostlyThrust(), 20, "archive", 200)) < 3


def test_a_value_learned_on_normalised_rewards_is_scaled_back():
    env = VecNormalize(make_vec_env(Line))
    value, observation = value_of(PPO("MlpPolicy", env, seed=0)), np.ones(1, np.float32)
    unit = value(observation)
    env.ret_rms.var = 100.0
    assert unit != 0 and value(observation) == pytest.approx(10 * unit, rel=1e-4)


def test_vecnormalize_over_worker_processes():
    env = VecNormalize(make_vec_env("CartPole-v1", vec_env_cls=SubprocVecEnv))
    planner, observations = Planner(env, MCTS(depth=2), 20, 0), env.reset()
    for _ in range(3):
        observations = env.step(planner.predict(observations)[0])[0]
    env.close()
    assert planner.model_calls > 0


class Scratch:
    def __init__(self, path):
        self.path = path
        path.touch()

    def __del__(self):
        self.path.unlink(missing_ok=True)


class Tidy(Scratch, Line):
    def __init__(self, folder):
        super().__init__(folder / "own")
        self.helpers = {"cache": Scratch(folder / "helper")}


@pytest.mark.parametrize("vectorise", [DummyVecEnv, lambda makers: SubprocVecEnv(makers, "fork")], ids=["here", "sent"])
def test_copies_do_not_clean_up_after_the_live_env(vectorise, tmp_path):
    env = vectorise([lambda: Tidy(tmp_path)])
    assert Planner(env, MCTS(depth=2), 40, 0).predict(env.reset())[0] == [1]
    gc.collect()
    assert {path.name for path in tmp_path.iterdir()} == {"own", "helper"}
    env.close()


def test_the_live_env_still_cleans_up_after_a_failed_copy(tmp_path):
    env = Tidy(tmp_path)
    env.stream = (number for number in range(3))
    with pytest.raises(TypeError, match="cannot be copied"):
        play(env)
    gc.collect()
    assert len(list(tmp_path.iterdir())) == 2
    del env
    gc.collect()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("mode", [None, "rgb_array"])
def test_the_search_carries_on_beside_an_env_that_is_drawn(mode):
    env = gym.make("CartPole-v1", render_mode="rgb_array")
    env = gym.wrappers.AddRenderObservation(env) if mode else env
    planner, observation = Planner(env, MCTS(depth=4), 12, 0), env.reset(seed=0)[0]
    env.render()
    copies = []
    for _ in range(3):
        observation = env.step(int(planner.predict(observation)[0]))[0]
        copies.append(planner._controllers[0].sync.simulator.copy)
    assert copies[0] is copies[-1] and copies[0].base.render_mode == mode
