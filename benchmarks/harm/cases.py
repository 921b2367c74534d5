"""Small tasks that each tempt guidance into one mistake."""

from collections.abc import Callable
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Walk(gym.Env):
    """Actions 0 and 1 go left and right along a line. ``prizes`` gives, by cell, the draw that ends the episode."""

    def __init__(self, start, prizes):
        self.start, self.prizes = start, prizes
        self.observation_space, self.action_space = spaces.Discrete(max(prizes) + 1), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = self.start
        return self.cell, {}

    def step(self, action):
        self.cell = max(self.cell + (1 if action else -1), 0)
        prize = self.prizes.get(self.cell)
        return self.cell, float(prize(self.np_random.random())) if prize else 0.0, prize is not None, False, {}


class Television(gym.Wrapper):
    """Adds four numbers to a ``Walk``'s position, and a third action that does nothing but redraw them."""

    def __init__(self, env):
        super().__init__(env)
        self.observation_space, self.action_space = spaces.Box(0, 1, (5,)), spaces.Discrete(3)

    def observe(self):
        return np.float32([self.env.cell / max(self.env.prizes), *self.picture])

    def reset(self, **arguments):
        self.env.reset(**arguments)
        self.picture = np.zeros(4)
        return self.observe(), {}

    def step(self, action):
        reward, over = 0.0, False
        if action == 2:
            self.picture = self.np_random.random(4)
        else:
            _, reward, over, _, _ = self.env.step(action)
        return self.observe(), reward, over, False, {}


class ContextualBandit(gym.Env):
    """Of ten arms, the one that the observation names pays 5 or nothing with equal chances, and the last pays 1."""

    observation_space, action_space = spaces.Discrete(4), spaces.Discrete(10)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.context = int(self.np_random.integers(4))
        return self.context, {}

    def step(self, action):
        won = action == self.context and self.np_random.random() < 0.5
        return self.context, 5.0 * won + float(action == 9), True, False, {}


def television():
    return gym.wrappers.TimeLimit(Television(Walk(0, {12: lambda _: 1})), 50)


def gamble():
    """The nearer end usually pays more, but its mean is -1.55."""
    return gym.wrappers.TimeLimit(Walk(10, {0: lambda draw: 1 if draw < 0.95 else -50, 22: lambda _: 0.5}), 100)


@dataclass(frozen=True)
class Case:
    make_env: Callable[[], gym.Env]
    learner: str
    steps: int
    episodes: int  # to evaluate on
    by_length: bool = False  # the score is how long an episode lasts


CASES = {
    "television": Case(television, "ppo", 30_000, 100),
    "television-dqn": Case(television, "dqn", 20_000, 100),
    "bandit": Case(ContextualBandit, "ppo", 30_000, 4000),
    "gamble": Case(gamble, "ppo", 30_000, 2000),
    "survival": Case(lambda: gym.make("CartPole-v1", sutton_barto_reward=True), "dqn", 30_000, 20, by_length=True),
    "point-maze": Case(lambda: gym.make("gymnasium_robotics:PointMaze_UMaze-v3"), "default-ppo", 50_000, 20),
}
