"""Planner as users call it."""

import subprocess
import sys
from typing import NamedTuple

import gymnasium as gym
import numba
import numpy as np
import pytest
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack, VecNormalize

from sb3_subgoals import Planner
from sb3_subgoals.planning import MCTS, QDSMCTS, SMCTS, ArchiveSettings, compiling, forward_model, tree

SEARCHES = ["archive", "mcts", "s-mcts", "qd-s-mcts"]


def lake(**options):
    return gym.make("FrozenLake-v1", is_slippery=False, **options)


def walk(self, state, action, rng):
    state[0] += np.array([-1.0, 1.0])[action]  # allocates, as a user's model may
    return 1.0 * (state[0] == self.goal), state[0] == self.goal, False


@forward_model()
class CompiledWalk(NamedTuple):
    goal: int
    step = walk


@forward_model()
class DescribedWalk(NamedTuple):
    goal: int
    step = walk

    def behaviour(self, state):
        return np.array([2 * state[0], 1.0])


@forward_model(compiled=False)
class PythonWalk:
    step = walk

    def __init__(self, goal):
        self.goal = goal


class WalkEnv(gym.Env):
    action_space = gym.spaces.Discrete(2, start=5)
    observation_space = gym.spaces.Box(-1e3, 1e3, (1,), np.float64)

    def __init__(self, model):
        self.model, self.state = model, np.zeros(1)

    def reset(self, *, seed=None, options=None):
        self.state = np.zeros(1)
        return self.state.copy(), {}

    def step(self, action):
        result = self.model.step(self.state, {5: 0, 6: 1}[int(action)], None)
        return self.state.copy(), *result, {}

    def forward_model(self):
        return self.model

    def model_state(self):
        return self.state


def episodes(planner, count=1):
    return evaluate_policy(planner, planner.env, count, return_episode_rewards=True, warn=False)


def test_evaluate_policy_on_an_env_finds_the_shortest_path_every_episode():
    assert episodes(Planner(Monitor(lake()), budget=1000, seed=0), 3) == ([1, 1, 1], [6, 6, 6])


@pytest.mark.parametrize(
    "wrap", [lambda venv: venv, lambda venv: VecFrameStack(VecNormalize(venv, norm_reward=False), 2)]
)
def test_evaluate_policy_on_a_vec_env(wrap):
    venv = wrap(make_vec_env("CartPole-v1", 2, seed=0, env_kwargs={"max_episode_steps": 30}))
    assert episodes(Planner(venv, budget=300, seed=0), 4)[0] == [30] * 4


def test_evaluate_policy_on_envs_in_other_processes(tmp_path):
    options = {"vec_env_cls": SubprocVecEnv, "vec_env_kwargs": {"start_method": "fork"}, "monitor_dir": str(tmp_path)}
    venv = make_vec_env(lake, 2, **options)
    assert episodes(Planner(venv, budget=1000, seed=0), 2) == ([1, 1], [6, 6])
    venv.close()


def test_actions_are_shaped_as_sb3s():
    env = gym.make("Blackjack-v1")
    assert Planner(env, "mcts", 30).predict(env.reset()[0])[0].shape == ()
    venv = DummyVecEnv([lake] * 3)
    assert Planner(venv, "mcts", 30).predict(venv.reset())[0].shape == (3,)


@pytest.mark.parametrize(
    "make",
    [
        lambda: gym.make("CartPole-v1"),
        lambda: gym.make("sb3_subgoals/PTSP-v0", map="open", random_waypoints=True),
        lambda: gym.wrappers.NormalizeObservation(gym.make("MountainCar-v0")),
        lambda: make_vec_env("CartPole-v1", 2),
    ],
)
def test_evaluating_on_another_env_is_noticed(make):
    env = make()
    planner = Planner(env, "mcts", 30)
    env.reset()
    with pytest.raises(ValueError, match="not that of the planner's env"):
        evaluate_policy(planner, make(), 2, warn=False)


def test_an_env_that_was_never_reset_is_noticed():
    with pytest.raises(ValueError, match="never been reset"):
        Planner(lake()).predict(0)


def test_an_overruled_action_or_an_unannounced_reset_is_planned_around():
    env = lake()
    observation, planner = env.reset()[0], Planner(env, budget=1000, seed=0)
    for _ in range(3):
        observation = env.step(int(planner.predict(observation)[0]))[0]
    planner.predict(env.reset()[0])
    observation = env.step(0)[0]
    for _ in range(6):
        observation, reward, *_ = env.step(int(planner.predict(observation)[0]))
    assert (reward, planner.stochastic) == (1, False)


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("budget", [1, 7, 100, 3000])
@pytest.mark.parametrize("noise", [0.0, 0.5])
def test_any_budget_is_kept_and_gives_legal_actions(search, budget, noise):
    env = gym.make("sb3_subgoals/PTSP-v0", map="open", action_noise=noise)
    observation, planner, calls = env.reset(seed=0)[0], Planner(env, search, budget, seed=0), []
    for _ in range(70):
        observation = env.step(planner.predict(observation)[0])[0]
        calls.append(planner.model_calls)
    assert calls[0] <= max(budget, 320 + budget)
    assert 1 <= np.diff(calls).min() <= np.diff(calls).max() <= budget


@pytest.mark.parametrize("search", SEARCHES)
def test_a_time_limit_is_kept_on_a_clock_that_counts_steps(search, monkeypatch):
    now = [0.0]

    class Slow(gym.Wrapper):
        def step(self, action):
            now[0] += 1e-3
            return super().step(action)

    monkeypatch.setattr("time.perf_counter", lambda: now[0])
    env = Slow(gym.make("MountainCar-v0"))
    observation, planner = env.reset(seed=0)[0], Planner(env, search, milliseconds=600, seed=0)
    for _ in range(3):
        before = planner.model_calls
        observation = env.step(int(planner.predict(observation)[0]))[0]
        assert 400 < planner.model_calls - before <= 601


@pytest.mark.parametrize("search", SEARCHES)
def test_a_full_tree_stops_growing(search, monkeypatch):
    monkeypatch.setattr(tree, "MAX_NODES", 1024)
    env = gym.make("sb3_subgoals/PTSP-v0", map="open")
    observation, planner, sizes = env.reset()[0], Planner(env, search, 100_000, seed=0), []
    for _ in range(70):
        observation = env.step(planner.predict(observation)[0])[0]
        sizes.append(len(planner.tree().nodes))
    assert 600 < max(sizes) < 1024


@pytest.mark.parametrize("model", [CompiledWalk(-4), PythonWalk(-4)], ids=["compiled", "python"])
def test_a_users_model_with_actions_that_start_at_five(model):
    assert episodes(Planner(WalkEnv(model), "mcts", 3000, seed=0)) == ([1], [4])


@pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")
def test_compiling_a_search_is_announced_once(monkeypatch, caplog):
    @forward_model()
    class NewWalk(NamedTuple):
        goal: int
        step = walk

    monkeypatch.setattr(compiling._notice, "given", False)
    with compiling.announcing_compilation():
        numba.njit(lambda: 0)()  # no part of a search
    assert not caplog.records
    episodes(Planner(WalkEnv(NewWalk(2)), "mcts", 100, seed=0))
    (record,) = caplog.records
    assert record.levelname == "WARNING" and "compiling its search" in record.message


def test_a_time_limit_wrapper_bounds_a_models_simulations():
    env = gym.wrappers.TimeLimit(WalkEnv(PythonWalk(4)), 3)
    planner = Planner(env, "mcts", 500, seed=0)
    planner.predict(env.reset()[0])
    assert planner.tree().nodes["highest"].max() == 0


def test_a_reward_wrapper_is_obeyed_although_the_env_has_a_model():
    env = gym.wrappers.TransformReward(WalkEnv(PythonWalk(1)), lambda reward: -reward)
    assert Planner(env, MCTS(depth=2), 300, seed=0).predict(env.reset()[0])[0] == 5


def test_fields_named_like_model_methods_still_work_in_other_compiled_code():
    class Record(NamedTuple):
        step: int
        distance: float

    assert numba.njit(lambda record: record.step + record.distance)(Record(1, 2.5)) == 3.5


def test_a_second_process_compiles_nothing_and_does_not_meet_users_models():
    program = """
import gymnasium as gym
from numba.core import event
from sb3_subgoals import Planner
with event.install_recorder("numba:compile") as compiled:
    env = gym.make("sb3_subgoals/PTSP-v0", map="open")
    Planner(env, "mcts", 1000).predict(env.reset()[0])
print(len(compiled.buffer))
"""
    Planner(env := gym.make("sb3_subgoals/PTSP-v0", map="open"), "mcts", 1000).predict(env.reset()[0])
    Planner(env := WalkEnv(CompiledWalk(1)), "mcts", 100).predict(env.reset()[0])
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert run.stdout == "0\n" and "compiling" not in run.stderr


@pytest.mark.parametrize("search", [MCTS(depth=3), ArchiveSettings(width=1)], ids=repr)
def test_a_heuristic_leads_to_a_goal_beyond_the_horizon(search):
    env = gym.wrappers.TimeLimit(WalkEnv(PythonWalk(-20)), 20)
    planner = Planner(env, search, 60, seed=0, leaf_value=lambda place: 0.9 ** abs(place[0] + 20))
    assert episodes(planner, 3)[0] == [1, 1, 1]


@pytest.mark.parametrize("algorithm", [PPO, DQN])
@pytest.mark.parametrize("search", [MCTS(depth=25), ArchiveSettings(width=1)], ids=repr)
@pytest.mark.parametrize("goal", [-9, 9])
def test_an_sb3_model_drives_the_rollouts(algorithm, search, goal):
    env = gym.wrappers.TimeLimit(WalkEnv(PythonWalk(goal)), 11)
    shifted = gym.wrappers.TransformAction(env, lambda action: action + 5, gym.spaces.Discrete(2))
    model = algorithm("MlpPolicy", shifted, seed=0)
    head = model.policy.action_net if algorithm is PPO else model.q_net.q_net[-1]
    head.bias.data[int(goal > 0)] = 100
    assert episodes(Planner(shifted, search, 100, seed=0, rollout_policy=model))[0] == [1]


@pytest.mark.parametrize("algorithm", [PPO, DQN])
def test_an_sb3_model_values_the_leaves(algorithm):
    env = gym.wrappers.TransformAction(WalkEnv(PythonWalk(99)), lambda action: action + 5, gym.spaces.Discrete(2))
    model = algorithm("MlpPolicy", env, policy_kwargs={"net_arch": []})
    head = model.policy.value_net if algorithm is PPO else model.q_net.q_net[-1]
    for slope, action in [(-1, 0), (1, 1)]:
        head.weight.data[:] = slope
        assert Planner(env, MCTS(depth=1), 100, leaf_value=model).predict(env.reset()[0])[0] == action


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Planner("CartPole-v1"), "Gymnasium env or an SB3 VecEnv"),
        (lambda: Planner(gym.make_vec("CartPole-v1", 2)), "Gymnasium env or an SB3 VecEnv"),
        (lambda: Planner(gym.wrappers.TransformAction(lake(), len, gym.spaces.Text(3))), "Discrete action space"),
        (lambda: Planner(lake(), "uct"), "qd-s-mcts"),
        (lambda: Planner(lake(), budget=0), "budget"),
        (lambda: Planner(lake(), budget=2.5), "budget"),
        (lambda: Planner(lake(), milliseconds=-1), "milliseconds"),
        (lambda: Planner(lake(), behaviour="position"), "behaviour must be a function"),
        (lambda: Planner(lake(), "mcts", predicate=bool), "predicate"),
        (lambda: episodes(Planner(lake(), behaviour=lambda state: [np.nan])), "NaN"),
        (lambda: episodes(Planner(lake(), "mcts", rollout_policy=lambda state: 4)), "rollout_policy chose 4"),
        (lambda: Planner(env := lake()).predict(env.reset()), "Pass only the observation"),
        (lambda: Planner(env := gym.make("Blackjack-v1")).predict(env.reset()), "Pass only the observation"),
        (lambda: Planner(env := gym.make("sb3_subgoals/FourRooms-v0")).predict(env.reset()[0] + 999), "not in its"),
        (lambda: MCTS(depth=0), "depth"),
        (lambda: MCTS(depth=1.5), "depth"),
        (lambda: SMCTS(spacing=np.nan), "spacing"),
        (lambda: QDSMCTS(share=2), "share"),
        (lambda: forward_model()(WalkEnv), "NamedTuple"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()


@pytest.mark.parametrize(("model", "row"), [(CompiledWalk(3), [3]), (DescribedWalk(3), [6, 1])])
def test_the_default_search_takes_a_compiled_model_whose_behaviour_is_an_array(model, row):
    env = WalkEnv(model)
    planner = Planner(env, budget=200, seed=0)
    assert planner.predict(env.reset()[0])[0] == 6
    assert row in planner.tree().behaviours.tolist()


@forward_model()
class Abyss(NamedTuple):
    reward: float

    def step(self, state, action, rng):
        state[0] += 1
        return self.reward if state[0] == 30 else 0.0, False, False


@pytest.mark.parametrize("reward", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("wrap", [lambda env: env, gym.Wrapper], ids=["model", "copy"])
def test_a_reward_that_is_not_finite_is_refused_however_late_it_comes(reward, wrap):
    env = wrap(WalkEnv(Abyss(reward)))
    with pytest.raises(ValueError, match="gives a reward of"):
        Planner(env, MCTS(depth=40), 500, seed=0).predict(env.reset()[0])


def test_a_model_that_disagrees_with_its_env_is_reported():
    class Striding(WalkEnv):
        def forward_model(self):
            return PythonWalk(9)

        def step(self, action):
            super().step(action)
            return super().step(action)

    env = gym.wrappers.TimeLimit(Striding(PythonWalk(9)), 6)
    with pytest.warns(UserWarning, match="PythonWalk disagrees with its env") as caught:
        episodes(Planner(env, "mcts", 100, seed=0))
    assert len(caught) == 1


def test_a_sound_model_is_not_blamed_for_overruled_actions_and_resets(recwarn):
    env = gym.wrappers.TimeLimit(WalkEnv(PythonWalk(3)), 20)
    planner = Planner(env, "mcts", 200, seed=0)
    for _ in range(4):
        observation = env.reset()[0]
        for _ in range(3):
            observation = env.step(11 - int(planner.predict(observation)[0]))[0]
    assert not recwarn
