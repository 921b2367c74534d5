"""Small envs and helpers that several test files use."""

import gymnasium as gym
import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env

from sb3_subgoals import NeighbourMemory

# The module prefix makes a worker process import the package, which registers the env.
FOUR_ROOMS = "sb3_subgoals:sb3_subgoals/FourRooms-v0"
DOORS = {4 * 16 + 8, 12 * 16 + 8, 8 * 16 + 4, 8 * 16 + 12}
PARTS = ("task_reward", "visit_bonus", "exploration_bonus", "subgoal_bonus")


class Track(gym.Env):
    """Observes 0, 1, 2, ... whatever the action, and ends with a reward after ``length`` steps."""

    def __init__(
        self, length=5, actions=None, reward=1, truncate=False, reuse_buffer=False, dtype=np.float32, nan_at=None
    ):
        self.observation_space = gym.spaces.Box(0, 1000, (1,), np.float32)
        self.action_space = actions or gym.spaces.Discrete(2)
        self.length, self.reward, self.truncate, self.nan_at = length, reward, truncate, nan_at
        self.reuse_buffer, self.buffer, self.received = reuse_buffer, np.zeros(1, dtype), []

    def observe(self):
        self.buffer[0] = np.nan if self.time == self.nan_at else self.time
        return self.buffer if self.reuse_buffer else self.buffer.copy()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe(), {}

    def step(self, action):
        self.time += 1
        self.received.append(action)
        over = self.time == self.length
        return self.observe(), self.reward if over else 0, over and not self.truncate, over and self.truncate, {}

    def action_masks(self):
        return np.array([True, False])


class Spy(BaseCallback):
    """Keeps every step's infos."""

    def __init__(self):
        super().__init__()
        self.infos = []

    def _on_step(self):
        self.infos.append([dict(info) for info in self.locals["infos"]])
        return True

    def column(self, *names):
        return np.array([[sum(info[name] for name in names) for info in step] for step in self.infos])


def roaming(n_envs=4, **arguments):
    """Four rooms with random starts."""
    return make_vec_env(FOUR_ROOMS, n_envs, seed=0, env_kwargs={"random_start": True, **arguments})


def wander(venv, steps, seed=0, reset=True):
    """Take seeded random steps; return the rewards and infos of each."""
    venv.action_space.seed(seed)
    if reset:
        venv.seed(seed)
        venv.reset()
    results = [venv.step(np.array([venv.action_space.sample() for _ in range(venv.num_envs)])) for _ in range(steps)]
    return np.array([result[1] for result in results]), [result[3] for result in results]


def memory_of(arcs, **options):
    memory = NeighbourMemory(**options)
    sources, targets = np.array(arcs, np.int64).reshape(-1, 2).T
    memory.add(sources, np.zeros_like(sources), targets)
    return memory


def arcs_of(memory):
    arrays = memory.to_arrays()
    return set(zip(arrays["keys"].tolist(), arrays["next_keys"].tolist(), strict=True))


class Corridor(gym.Env):
    """Action 1 goes right and any other left. Cell 6 pays 1 and ends the episode."""

    observation_space, action_space = gym.spaces.Box(0, 6, (1,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = self.time = 0
        return np.float32([0]), {}

    def step(self, action):
        self.cell, self.time = max(self.cell + (1 if action == 1 else -1), 0), self.time + 1
        return np.float32([self.cell]), float(self.cell == 6), self.cell == 6, self.time == 40 and self.cell < 6, {}
