"""Planning on other people's envs: the copy is faithful, the live env is untouched, and luck is not foreseen."""

import copy
import random

import ale_py
import gymnasium as gym
import minigrid  # noqa: F401
import numpy as np
import pytest
import torch
from gymnasium.utils import EzPickle
from minigrid.core.world_object import Box, Key
from minigrid.envs import EmptyEnv
from minigrid.wrappers import FullyObsWrapper, PositionBonus
from stable_baselines3.common.atari_wrappers import AtariWrapper
from stable_baselines3.common.monitor import Monitor

from sb3_subgoals import Planner
from sb3_subgoals.planning import MCTS
from sb3_subgoals.planning.simulators.env_simulator import EnvSimulator, Hooks
from sb3_subgoals.planning.simulators.fingerprints import env_fingerprint, fingerprint
from sb3_subgoals.planning.simulators.models import LIVE, RUNNING, START, TERMINATED

gym.register_envs(ale_py)


def steady_atari(game="Breakout", **options):
    return gym.make(f"ALE/{game}-v5", repeat_action_probability=0.0, **options)


def simulator_of(env, observation):
    simulator = EnvSimulator(env, Hooks())
    simulator.copy_from(env, observation)
    return simulator


class Counter(EzPickle, gym.Env):
    """Keeps its state in nested, mutable containers, reuses its observation array, and restarts when pickled."""

    action_space = gym.spaces.Discrete(2)
    observation_space = gym.spaces.Box(-1e6, 1e6, (1,))

    def __init__(self):
        EzPickle.__init__(self)
        self.book, self.shown = {"entries": []}, np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        self.book["entries"].clear()
        self.shown[0] = 0
        return self.shown, {}

    def step(self, action):
        self.book["entries"].append(int(action))
        self.shown[0] = sum(self.book["entries"]) + self.extra()
        return self.shown, float(action), False, False, {}

    def extra(self):
        return 0


class Holder(gym.Env):
    """Passes everything on to an env that it holds, without being a wrapper."""

    def __init__(self, inner):
        self.parts, self.action_space, self.observation_space = [inner], inner.action_space, inner.observation_space

    def reset(self, *, seed=None, options=None):
        return self.parts[0].reset(seed=seed)

    def step(self, action):
        return self.parts[0].step(action)


def rendered(name, **options):
    return gym.wrappers.AddRenderObservation(gym.make(name, render_mode="rgb_array", **options))


ENVS = {
    **{
        name: lambda name=name: gym.make(name)
        for name in ("CartPole-v1", "MountainCar-v0", "Acrobot-v1", "Taxi-v4", "CliffWalking-v1")
    },
    **{
        name: lambda name=name: gym.make(name)
        for name in ("MiniGrid-KeyCorridorS3R3-v0", "MiniGrid-ObstructedMaze-1Dlhb-v0", "BabyAI-PutNextLocal-v0")
    },
    "stateful MiniGrid wrappers": lambda: PositionBonus(FullyObsWrapper(gym.make("MiniGrid-DoorKey-5x5-v0"))),
    "frame stack": lambda: gym.wrappers.FrameStackObservation(gym.make("MountainCar-v0"), 3),
    "EzPickle": Counter,
    "inner EzPickle": lambda: Holder(gym.wrappers.TimeLimit(Counter(), 30)),
    "rendered by pygame": lambda: rendered("FrozenLake-v1", is_slippery=False),
    "rendered and flattened": lambda: gym.wrappers.FlattenObservation(rendered("sb3_subgoals/FourRooms-v0")),
    "ALE": steady_atari,
    "AtariWrapper": lambda: AtariWrapper(steady_atari("Pong", frameskip=1)),
}


@pytest.mark.parametrize("make", ENVS.values(), ids=ENVS)
def test_a_restored_copy_repeats_what_the_live_env_then_does(make):
    env, rng = make(), np.random.default_rng(0)
    env.reset(seed=0)
    for action in (1, 0, 1):
        observation = env.step(action)[0]
    simulator = simulator_of(env, observation)
    for action in rng.integers(env.action_space.n, size=40).tolist():
        simulator.save(START)
        for detour in rng.integers(env.action_space.n, size=4).tolist():
            if simulator.advance(detour, 1, rng)[2] != RUNNING:
                break
        simulator.load(START)
        assert fingerprint(simulator.observation) == fingerprint(observation)
        reward, _, outcome = simulator.advance(action, 1, rng)
        observation, live_reward, terminated, truncated, _ = env.step(action)
        assert (fingerprint(simulator.observation), reward) == (fingerprint(observation), live_reward)
        if outcome != RUNNING:
            break
        assert not (terminated or truncated)


@pytest.mark.parametrize("name", ["FrozenLake-v1", "Blackjack-v1", "MiniGrid-Dynamic-Obstacles-6x6-v0", "ALE/Pong-v5"])
def test_a_search_leaves_the_live_env_and_its_luck_untouched(name, tmp_path):
    watched, control = (
        Monitor(gym.make(name, max_episode_steps=4), str(tmp_path / "log")),
        gym.make(name, max_episode_steps=4),
    )
    observation, _ = watched.reset(seed=3)
    control.reset(seed=3)
    planner, over = Planner(watched, MCTS(depth=3), 20, seed=3), False
    while not over:
        action = int(planner.predict(observation)[0])
        observation, *result, _ = watched.step(action)
        assert fingerprint([observation, *result]) == fingerprint(control.step(action)[:4])
        over = any(result[1:])
    assert watched.get_total_steps() == watched.get_episode_lengths()[0] <= 4
    assert watched.np_random.random() == control.np_random.random()


@pytest.mark.parametrize("name", ["CartPole-v1", "Taxi-v4", "MiniGrid-Empty-5x5-v0"])
def test_planning_after_rendering_to_a_window(name, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setenv("SDL_AUDIODRIVER", "dummy")
    env = gym.make(name, render_mode="human")
    observation, _ = env.reset(seed=0)
    monkeypatch.setattr(type(env.unwrapped), "render", lambda self: pytest.fail("a simulation was drawn"))
    assert env.action_space.contains(int(Planner(env, "mcts", 100).predict(observation)[0]))
    env.close()


def test_simulations_do_not_foresee_a_slippery_step():
    env, foreseen = gym.make("FrozenLake-v1"), 0
    for seed in range(60):
        observation, _ = env.reset(seed=seed)
        planner = Planner(env, MCTS(depth=1), 2, seed=seed)
        action = int(planner.predict(observation)[0])
        foreseen += planner._controllers[0].sync.simulator.observation == env.step(action)[0]
    assert 12 < foreseen < 40  # a third to five ninths agree by chance


class TorchDice:
    def __init__(self, seed):
        self.generator = torch.Generator().manual_seed(seed)

    def random(self):
        return float(torch.rand(1, generator=self.generator))


class BitDice:
    def __init__(self, seed):
        self.bits = np.random.PCG64(seed)

    def random(self):
        return self.bits.random_raw() / 2**64


@pytest.mark.parametrize("source", [np.random.default_rng, np.random.RandomState, random.Random, TorchDice, BitDice])
def test_an_envs_own_generators_are_reseeded_and_not_advanced(source):
    class Noisy(Counter):
        def extra(self):
            return self.book["dice"].random()

    env = Noisy()
    env.book["dice"] = source(0)
    simulator, rng, seen = simulator_of(env, env.reset()[0]), np.random.default_rng(0), set()
    for _ in range(5):
        simulator.load(LIVE)
        simulator.advance(0, 1, rng)
        seen.add(float(simulator.observation[0]))
    assert env.step(0)[0][0] == np.float32(source(0).random())
    assert len(seen | {float(env.shown[0])}) == 6
    planner = Planner(env, "mcts", 20, seed=0)
    planner.predict(env.shown)
    assert planner.stochastic


def test_state_that_a_copy_would_share_is_refused():
    steps = []

    class Leaky(Counter):
        def extra(self):
            steps.append(1)
            return len(steps)

    env = Leaky()
    with pytest.raises(RuntimeError, match="did not repeat its steps"):
        Planner(env, "mcts", 50).predict(env.reset()[0])


def test_an_inner_env_gets_fresh_luck_and_is_part_of_the_state():
    class Dice(Counter):
        def extra(self):
            return self.np_random.random()

    env = Holder(Dice())
    planner = Planner(env, "mcts", 50, seed=0)
    planner.predict(env.reset()[0])
    before = env_fingerprint(env)
    env.step(0)
    assert planner.stochastic and env_fingerprint(env) != before


def test_an_inner_emulator_is_refused():
    env = Holder(steady_atari())
    with pytest.raises(TypeError, match="holds an Atari env"):
        Planner(env).predict(env.reset()[0])


def test_an_engines_pointers_are_refused():
    class Nameless(type):
        @property
        def __module__(cls):  # as for SWIG's types, which Box2D uses
            raise AttributeError("__module__")

    class Pointer(metaclass=Nameless):
        def __reduce_ex__(self, protocol):
            raise TypeError("cannot pickle a pointer")

    env = Counter()
    env.world = Pointer()
    with pytest.raises(TypeError, match=r"cannot be copied \(cannot pickle a pointer"):
        Planner(env).predict(env.reset()[0])


def test_state_that_cannot_be_copied_is_refused():
    env = Counter()
    env.stream = (number for number in range(3))
    with pytest.raises(TypeError, match="Counter: its state cannot be copied"):
        Planner(env).predict(env.reset()[0])


def test_minigrid_snapshots_keep_box_contents_and_the_step_count():
    env, rng = EmptyEnv(size=5, max_steps=3), np.random.default_rng(0)
    env.reset()
    env.grid.set(2, 1, Box("red", Key("blue")))
    simulator = simulator_of(env, env.gen_obs())
    for _ in range(3):
        simulator.load(LIVE)
        outcomes = [simulator.advance(action, 1, rng)[2] for action in (5, 3, 6)]
        assert (simulator.copy.base.carrying.color, outcomes) == ("blue", [0, 0, 2])
    assert env.grid.get(2, 1).type == "box"


def test_sticky_actions_are_modelled_outside_the_emulator():
    env = gym.make("ALE/Pong-v5", frameskip=1)
    simulator, rng, stuck = simulator_of(env, env.reset(seed=0)[0]), np.random.default_rng(0), 0
    for _ in range(400):
        simulator.load(LIVE)
        simulator.advance(2, 1, rng)
        stuck += simulator.copy.ale.held == 0
    assert stuck == pytest.approx(100, abs=25)
    assert simulator.copy.ale.getFloat("repeat_action_probability") == 0


def test_a_lost_life_ends_a_simulation():
    env = steady_atari("MontezumaRevenge")
    simulator = simulator_of(env, env.reset(seed=0)[0])
    assert simulator.advance(4, 100, np.random.default_rng(0))[2] == TERMINATED
    assert simulator.copy.ale.lives() == env.unwrapped.ale.lives() - 1


def test_every_simulated_step_is_counted():
    steps = []

    class Counted(gym.Wrapper):
        def step(self, action):
            steps.append(action)
            return super().step(action)

    for search in ("archive", "mcts", "s-mcts", "qd-s-mcts"):
        steps.clear()
        env = Counted(gym.make("FrozenLake-v1"))
        planner = Planner(env, search, 400, seed=0)
        planner.predict(copy.copy(env.reset(seed=0)[0]))
        assert planner.model_calls == len(steps) <= 400
