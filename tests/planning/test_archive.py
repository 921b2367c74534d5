"""The default search."""

from typing import NamedTuple

import ale_py  # noqa: F401
import gymnasium as gym
import minigrid  # noqa: F401
import numpy as np
import pytest
from scipy.sparse.csgraph import dijkstra

from sb3_subgoals import Planner
from sb3_subgoals.planning import ArchiveSettings, forward_model
from sb3_subgoals.planning.archive.go_explore import GoExplore
from sb3_subgoals.planning.simulators.behaviours import derive_behaviour


def play(env, planner, seed=0, after_predict=lambda: None):
    """The episode's rewards, and whether it terminated."""
    observation, rewards, terminated, truncated = env.reset(seed=seed)[0], [], False, False
    while not (terminated or truncated):
        action = int(planner.predict(observation)[0])
        after_predict()
        observation, reward, terminated, truncated, _ = env.step(action)
        rewards.append(reward)
    return rewards, terminated


class Gamble(gym.Env):
    """Action 0 pays 4 for sure. Action 1 pays 10, but only now and then. Both take effect one step later."""

    action_space = gym.spaces.Discrete(2)
    observation_space = gym.spaces.Discrete(3)

    def __init__(self, chance):
        self.chance = chance

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.choice = 2
        return self.choice, {}

    def step(self, action):
        if self.choice == 2:
            self.choice = action
            return self.choice, 0.0, False, False, {}
        return 0, 10.0 * (self.np_random.random() < self.chance) if self.choice else 4.0, True, False, {}


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("kind", ["caves", "maze"])
def test_a_whole_tour_is_flown_and_never_lost_once_found(kind, threads):
    env = gym.make("sb3_subgoals/PTSP-v0", map=kind, map_seed=7, n_waypoints=5)
    planner, promises = Planner(env, ArchiveSettings(threads=threads), 10_000, seed=0), []

    def note_the_promised_end():
        search = planner._controllers[0].search
        plan = getattr(search, "members", [search])[0].plan
        promises.append(len(promises) + 1 + plan.steps.sum() if plan.terminates[-1:].any() else np.inf)

    rewards, terminated = play(env, planner, after_predict=note_the_promised_end)
    promises = np.array(promises[:-1])
    promises = promises[np.argmax(promises < np.inf) :]
    assert terminated
    assert promises[0] > promises[-1] == len(rewards) > promises.size > len(rewards) / 2
    assert np.diff(promises).max() <= 16  # a slightly later end may buy earlier waypoints
    assert planner.model_calls <= 10_000 * len(rewards)


@pytest.mark.parametrize("name", ["MountainCar-v0", "MiniGrid-DoorKey-6x6-v0", "Taxi-v4"])
def test_sparse_tasks_are_solved_given_only_a_budget(name):
    env = gym.make(name)
    planner = Planner(env, budget=400, seed=0)
    assert play(env, planner)[1]
    assert not planner.stochastic


def test_where_steps_pay_the_episode_is_kept_going():
    env = gym.make("CartPole-v1", max_episode_steps=150)
    assert len(play(env, Planner(env, budget=300, seed=0))[0]) == 150


@pytest.mark.parametrize("scale", [1e3, 1e-3])
def test_the_units_of_behaviour_and_reward_do_not_matter(scale):
    env = gym.wrappers.TransformReward(gym.make("MountainCar-v0"), lambda reward: reward * scale)
    assert play(env, Planner(env, budget=300, seed=0, behaviour=lambda observation: observation / scale))[1]


@pytest.mark.parametrize(("chance", "best"), [(0.2, 0), (0.7, 1)])
def test_a_gamble_is_judged_by_its_mean_and_not_by_its_luckiest_sample(chance, best):
    env = Gamble(chance)
    for seed in range(5):
        planner = Planner(env, budget=2000, seed=seed)
        assert planner.predict(env.reset(seed=seed)[0])[0] == best
        assert planner.stochastic


def test_rare_noise_is_noticed_when_it_strikes():
    env = gym.make("sb3_subgoals/PTSP-v0", map="open", action_noise=0.01, n_waypoints=3)
    planner, seen = Planner(env, budget=4000, seed=4), []
    assert play(env, planner, after_predict=lambda: seen.append(planner.stochastic))[1]
    assert seen[-1]


def test_a_tour_is_completed_under_heavy_noise():
    env = gym.make("sb3_subgoals/PTSP-v0", map="obstacles", map_seed=7, action_noise=0.5, n_waypoints=3)
    assert play(env, Planner(env, budget=20_000, seed=0))[1]


@pytest.mark.parametrize("shape", [(64, 48, 3), (64, 48), (4, 64, 48), (2, 64, 48, 3)])
def test_images_are_shrunk_to_levels_of_block_means(shape):
    image = np.random.default_rng(0).integers(0, 256, shape, dtype=np.uint8)
    size, write = derive_behaviour(gym.spaces.Box(0, 255, shape, np.uint8))
    write(image, behaviour := np.empty(size))
    frame = image[-1] if shape[0] < 5 else image
    means = frame.reshape(16, 4, 16, 3, -1).mean(axis=(1, 3))
    assert np.abs(behaviour - means.ravel() * 12 / 255).max() <= 0.5 + 1e-6


def test_go_explore_finds_the_first_key_of_montezumas_revenge():
    env = gym.make(
        "ALE/MontezumaRevenge-v5", repeat_action_probability=0.0, obs_type="grayscale", max_episode_steps=600
    )
    planner = Planner(env, budget=400, seed=0)

    def stop_thinking_once_it_is_found():
        if (planner._controllers[0].search.plan.advantages > 0).any():
            planner.budget = 1

    assert max(play(env, planner, after_predict=stop_thinking_once_it_is_found)[0]) == 100


def test_more_actions_than_a_beam_can_store_are_refused():
    env = Gamble(1.0)
    env.action_space = gym.spaces.Discrete(20_000)
    with pytest.raises(ValueError, match="at most 8192 actions"):
        Planner(env).predict(env.reset()[0])


class Ledge(gym.Env):
    """Chance picks a side, and only the matching action then pays 1. Leaving at once pays 0.7."""

    action_space = gym.spaces.Discrete(2)
    observation_space = gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = 2
        return self.side, {}

    def step(self, action):
        if self.side == 2 and action:
            self.side = int(self.np_random.integers(2))
            return self.side, 0.0, False, False, {}
        return 2, 0.7 if self.side == 2 else float(action == self.side), True, False, {}


def test_a_plan_may_react_to_chance():
    env = Ledge()
    assert [play(env, Planner(env, budget=600, seed=seed), seed)[0] for seed in range(4)] == [[0, 1]] * 4


def test_a_coin_that_the_observation_does_not_show_is_not_sought_twice():
    class Coins(gym.Env):
        action_space, observation_space = gym.spaces.Discrete(2), gym.spaces.Discrete(9)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.place, self.coins = 2, {1, 8}
            return self.place, {}

        def step(self, action):
            self.place = min(max(self.place + (2 * action - 1) * (self.np_random.random() < 0.7), 0), 8)
            reward, self.coins = float(self.place in self.coins), self.coins - {self.place}
            return self.place, reward, not self.coins, False, {}

    env = gym.wrappers.TimeLimit(Coins(), 40)
    assert play(env, Planner(env, budget=400, seed=0))[1]


def test_under_chance_a_hidden_key_is_fetched_and_bait_is_left():
    class Hall(gym.Env):
        """From square 3: a key at 0 opens the goal at 5, worth 3. Square 6 pays 2, and then forces a loss of 10."""

        action_space, observation_space = gym.spaces.Discrete(3), gym.spaces.Discrete(7)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.place, self.key = 3, False
            return self.place, {}

        def step(self, action):
            if self.place == 6:
                return 6, -10.0, True, False, {}
            moved = min(max(self.place + (2 * action - 1) * (self.np_random.random() < 0.8), 0), 5)
            self.place = 6 if action == 2 else int(moved)
            self.key |= self.place == 0
            won = self.key and self.place == 5
            return self.place, 2.0 * (self.place == 6) + 3 * won, won, False, {}

    env = gym.wrappers.TimeLimit(Hall(), 30)
    assert [sum(play(env, Planner(env, budget=1000, seed=seed), seed)[0]) for seed in range(3)] == [3, 3, 3]


def test_go_explore_grows_the_same_tree_compiled_and_not(monkeypatch):
    class Flicker(NamedTuple):
        length: int

        def step(self, state, action, rng):
            state[0] = max(state[0] + (action == 0) - (action == 1), 0)
            state[1:] = (5 * state[1:] + action + np.arange(9)) % 7
            return 1.0 * (state[0] == self.length), state[0] == self.length, False

    class FlickerEnv(gym.Env):
        action_space, observation_space = gym.spaces.Discrete(4), gym.spaces.Box(0, 99, (10,), np.float64)

        def reset(self, *, seed=None, options=None):
            self.state = np.zeros(10)
            return self.state.copy(), {}

        def step(self, action):
            result = self.forward_model().step(self.state, action, None)
            return self.state.copy(), *result, {}

        def forward_model(self):
            return Flicker(99)

        def model_state(self):
            return self.state

    forward_model()(Flicker)
    monkeypatch.setattr("sb3_subgoals.planning.archive.search.PATIENCE", 1)
    trees = []
    for hooks in {}, {"behaviour": lambda observation: observation}:
        env = FlickerEnv()
        planner, (observation, _) = Planner(env, budget=100, seed=0, **hooks), env.reset()
        for _ in range(6):
            observation = env.step(int(planner.predict(observation)[0]))[0]
        assert isinstance(planner._controllers[0].search.beam, GoExplore)
        trees.append(planner.tree().behaviours)
    assert len(trees[0]) > 20 and np.array_equal(*trees)


class Terrain(gym.Env):
    """Walk from the top left to the top right. Each square has its own cost."""

    action_space = gym.spaces.Discrete(4)

    def __init__(self, costs):
        self.costs, self.observation_space = costs, gym.spaces.MultiDiscrete(costs.shape)

    def reset(self, *, seed=None, options=None):
        self.place = np.zeros(2, int)
        return self.place, {}

    def step(self, action):
        move = [(0, 1), (0, -1), (1, 0), (-1, 0)][action]
        self.place = np.clip(self.place + move, 0, np.subtract(self.costs.shape, 1))
        return self.place, -self.costs[*self.place], self.place.tolist() == [0, self.costs.shape[1] - 1], False, {}

    def least_cost(self):
        squares = np.argwhere(self.costs)
        adjacent = np.abs(squares[:, None] - squares).sum(axis=-1) == 1
        return dijkstra(adjacent * self.costs.ravel(), indices=0)[self.costs.shape[1] - 1]


@pytest.mark.parametrize("budget", [1000, 10_000])
@pytest.mark.parametrize(
    "costs",
    [
        np.array([[3.0] * 12, [1.0] * 12]),
        np.pad(np.full((6, 3), 9.0), ((0, 1), (1, 1)), constant_values=1),
        np.random.default_rng(0).uniform(0.1, 3, (6, 6)),
    ],
    ids=["dear start", "long detour", "rough"],
)
def test_the_cheapest_way_is_taken_and_not_the_shortest(costs, budget):
    env = gym.wrappers.TimeLimit(Terrain(costs), 50)
    assert -sum(play(env, Planner(env, budget=budget, seed=0))[0]) == pytest.approx(env.unwrapped.least_cost())


def test_grid_squares_are_stepped_singly_whatever_else_is_observed():
    space = gym.spaces.Tuple([gym.spaces.MultiDiscrete([8, 8]), gym.spaces.Discrete(9)])
    env = gym.wrappers.TransformObservation(Terrain(np.ones((8, 8))), lambda place: (place, 0), space)
    planner = Planner(env, budget=500, seed=0)
    assert (len(play(env, planner)[0]), planner._controllers[0].search.scales.repeat) == (7, 1)


class Wager(gym.Env):
    """Counts down its own time. Square 0 pays 1. Square 12, as near, pays 8 half of the time from step ``opens`` on."""

    action_space, observation_space = gym.spaces.Discrete(2), gym.spaces.Discrete(13)

    def __init__(self, opens=0, ends=False):
        self.opens, self.ends = opens, ends

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.clock = 6, {"left": 50, "seconds": 0.0}
        return self.place, {}

    def step(self, action):
        self.clock = {"left": self.clock["left"] - 1, "seconds": self.clock["seconds"] + 0.1}
        self.place += (2 * action - 1) * (self.np_random.random() < 0.9)
        won = self.place == 12 and 50 - self.clock["left"] >= self.opens and self.np_random.random() < 0.5
        late, over = self.clock["left"] == 0, self.place in (0, 12)
        return self.place, 8.0 * won + (self.place == 0), over or (late and self.ends), late and not self.ends, {}


@pytest.mark.parametrize("ends", [False, True], ids=["truncates", "terminates"])
def test_a_good_bet_is_taken_in_an_env_that_counts_its_steps(ends):
    env = Wager(ends=ends)
    for seed in range(3):
        play(env, Planner(env, budget=1000, seed=seed), seed)
        assert env.place == 12


def test_a_counter_that_matters_is_not_left_out():
    env = Wager(opens=20)
    planner, observation = Planner(env, budget=4000, seed=0), env.reset(seed=0)[0]
    for _ in range(4):
        observation = env.step(int(planner.predict(observation)[0]))[0]
    search = planner._controllers[0].search
    assert [abstraction.left_out for abstraction in search.abstractions] == [set()] and search.uses_table
