"""What real observations carry besides the state, as wrappers for a task whose observation is one array."""

import gymnasium as gym
import numpy as np


class Nuisance(gym.ObservationWrapper):
    """It draws from a generator of its own, so that the task's layouts are the same with and without it."""

    def reset(self, *, seed=None, options=None):
        if seed is not None or not hasattr(self, "rng"):
            self.rng = np.random.default_rng(None if seed is None else [seed, *type(self).__name__.encode()])
        self.time = 0
        return super().reset(seed=seed, options=options)

    def step(self, action):
        self.time += 1
        return super().step(action)


class SensorNoise(Nuisance):
    def __init__(self, env, size=0.1):
        super().__init__(env)
        self.size, space = size, env.observation_space
        if space.dtype != np.uint8:
            self.observation_space = gym.spaces.Box(-np.inf, np.inf, space.shape, space.dtype)

    def observation(self, observation):
        noisy, space = observation + self.rng.normal(0, self.size, observation.shape), self.observation_space
        return noisy.clip(space.low, space.high).astype(space.dtype)


class Appended(Nuisance):
    """Adds the ``columns`` numbers of ``extra()`` to the observation."""

    def __init__(self, env, columns, high):
        super().__init__(env)
        space, self.columns = env.observation_space, columns
        low, high = np.append(space.low, [0] * columns), np.append(space.high, [high] * columns)
        self.observation_space = gym.spaces.Box(np.float32(low), np.float32(high))

    def observation(self, observation):
        return np.concatenate([observation, self.extra()], dtype=np.float32)


class TimeLeft(Appended):
    def __init__(self, env):
        super().__init__(env, 1, 1)

    def extra(self):
        return [1 - self.time / self.unwrapped.max_steps]


class RandomIntegers(Appended):
    def __init__(self, env, columns=4):
        super().__init__(env, columns, 9)

    def extra(self):
        return self.rng.integers(10, size=self.columns)


NUISANCES = {
    "noise": SensorNoise,
    "clock": TimeLeft,
    "random": RandomIntegers,
    "all": lambda env: RandomIntegers(TimeLeft(SensorNoise(env))),
}
