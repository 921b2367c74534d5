"""Box actions, MuJoCo, and the default budget."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box
from stable_baselines3 import SAC
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from sb3_subgoals import Planner
from sb3_subgoals.planning.simulators.actions import VARIANTS, ContinuousActions
from sb3_subgoals.planning.simulators.env_simulator import EnvSimulator, Hooks
from sb3_subgoals.planning.simulators.models import LIVE


class Dial(gym.Env):
    """Pays for each action's nearness to ``target``, ten times."""

    observation_space, action_space = Box(-99, 99, (1,)), Box(-1, 1, (1,))

    def __init__(self, target):
        self.target = target

    def reset(self, *, seed=None, options=None):
        self.total, self.time = 0.0, 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.total, self.time = self.total + float(action[0]), self.time + 1
        return np.float32([self.total]), -abs(float(action[0]) - self.target), False, self.time == 10, {}


def score(env, budget, **options):
    env.reset(seed=0)
    return evaluate_policy(Planner(env, budget=budget, seed=0, **options), env, 1, warn=False)[0]


@pytest.mark.parametrize(
    "space",
    [
        Box(-1, 3, (2,)),
        Box(0, 1, (2, 3), np.float64),
        Box(-np.inf, np.inf, (1,)),
        Box(5, np.inf, (3,)),
        Box(0, 9, (), int),
    ],
    ids=str,
)
def test_every_number_is_in_the_box_and_the_coarse_actions_span_it(space):
    actions = ContinuousActions(space)
    assert all(space.contains(np.asarray(actions[number])) for number in range(actions.count * VARIANTS))
    coarse = np.array([np.ravel(actions[number]) for number in range(actions.count)], float)
    assert np.linalg.matrix_rank(coarse - coarse.mean(axis=0)) == space.low.size


def test_a_distant_goal_is_worth_the_price_of_effort():
    assert score(gym.make("MountainCarContinuous-v0"), 300) > 90


def test_a_pendulum_is_swung_up_and_held():
    env = gym.make("Pendulum-v1", max_episode_steps=100)
    planner, observation, heights = Planner(env, budget=400, seed=0), env.reset(seed=3)[0], []
    assert observation[0] < -0.8
    for _ in range(100):
        observation = env.step(planner.predict(observation)[0])[0]
        heights.append(observation[0])
    assert min(heights[-15:]) > 0.9


def test_actions_between_the_coarse_ones_are_found():
    assert score(Dial(0.4), 2000) > -2  # the best of -1, 0 and 1 gives -4


def test_a_policys_actions_are_taken_exactly():
    assert score(Dial(0.4321), 200, rollout_policy=lambda _: [0.4321]) == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("search", ["archive", "mcts", "qd-s-mcts"])
def test_a_vec_env_gets_a_row_for_each_env(search):
    env = make_vec_env("Pendulum-v1", 2)
    actions, _ = Planner(env, search, 60, rollout_policy=SAC("MlpPolicy", env, buffer_size=9)).predict(env.reset())
    assert actions.shape == (2, 1) and all(map(env.action_space.contains, actions))


@pytest.mark.parametrize("name", ["Ant-v5", "Reacher-v5", "gymnasium_robotics:PointMaze_UMaze-v3"])
def test_a_restored_mujoco_copy_does_what_the_live_env_then_does(name):
    pytest.importorskip("gymnasium_robotics" if ":" in name else "mujoco")
    env, rng = gym.make(name), np.random.default_rng(0)
    simulator, observation = EnvSimulator(env, Hooks()), env.reset(seed=0)[0]
    for _ in range(15):
        observation = env.step(simulator.actions[1])[0]
    simulator.copy_from(env, observation)
    for action in rng.integers(simulator.n_actions, size=10).tolist():
        simulator.load(LIVE)
        simulator.advance(2, 3, rng)
        simulator.load(LIVE)
        reward = simulator.advance(action, 1, rng)[0]
        simulator.save(LIVE)
        observation, real_reward, *_ = env.step(simulator.actions[action])
        np.testing.assert_equal((simulator.observation, reward), (observation, real_reward))


@pytest.mark.parametrize(("seconds", "budget"), [(1e-5, 4000), (1.5e-3, 500), (1.0, 62)])
def test_the_default_budget_is_halved_until_it_takes_a_second(seconds, budget, monkeypatch):
    now = [0.0]

    class Slow(gym.Wrapper):
        def step(self, action):
            now[0] += seconds
            return super().step(action)

    monkeypatch.setattr("time.perf_counter", lambda: now[0])
    planner = Planner(env := Slow(Dial(0)))
    planner.predict(env.reset()[0])
    assert planner.budget == budget


def test_a_compiled_model_gets_the_papers_budget():
    planner = Planner(env := gym.make("sb3_subgoals/PTSP-v0"))
    planner.predict(env.reset()[0])
    assert planner.budget == 50_000
