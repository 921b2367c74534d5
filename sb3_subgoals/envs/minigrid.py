"""MiniGrid in a form that SB3's ``MlpPolicy`` can learn from."""

import warnings
from typing import Any

import gymnasium as gym
import numpy as np

from sb3_subgoals.extras import require


class FlatView(gym.ObservationWrapper, gym.utils.RecordConstructorArgs):
    """The agent's 7x7x3 view as 147 floats.

    SB3 cannot take MiniGrid's mission text. It would also treat the view as a picture, which is too small for its CNN,
    and divide its codes by 255.
    """

    def __init__(self, env: gym.Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        gym.ObservationWrapper.__init__(self, env)
        view = env.observation_space["image"]  # type: ignore[index]
        self.observation_space = gym.spaces.Box(0, 255, (int(np.prod(view.shape)),), np.float32)
        self._missions: set[str] = set()

    def observation(self, observation: dict[str, Any]) -> np.ndarray:
        if len(self._missions) < 2 and observation.get("mission", "") not in self._missions:
            self._missions.add(observation.get("mission", ""))
            if len(self._missions) == 2:
                warnings.warn(
                    "This env's mission changes between episodes, and FlatView leaves it out. If the view alone does "
                    "not show what to do, use minigrid.wrappers.FlatObsWrapper instead.",
                    stacklevel=2,
                )
        return observation["image"].astype(np.float32).ravel()


def make_minigrid(env_id: str, **arguments: Any) -> gym.Env:
    """The MiniGrid env of that id inside ``FlatView``. The arguments go to ``gymnasium.make``."""
    require("minigrid", "minigrid")
    return FlatView(gym.make(env_id, **arguments))
