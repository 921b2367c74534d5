"""MiniGrid in a form that SB3's ``MlpPolicy`` can learn from."""

import warnings
from typing import Any

import gymnasium as gym
import numpy as np

from sb3_subgoals._support.checks import check_flag
from sb3_subgoals._support.extras import require
from sb3_subgoals.envs.missions import PHRASES, TEXT_SIZE, read_mission

# The mark on a cell that the mission describes. It is as large as the view's largest code, to weigh as much.
MARK = 10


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
                    "not show what to do, use make_minigrid(env_id, mission=True) or MissionView instead.",
                    stacklevel=2,
                )
        return observation["image"].astype(np.float32).ravel()


class MissionView(gym.ObservationWrapper, gym.utils.RecordConstructorArgs):
    """``FlatView``'s floats, then a map of the view for each phrase of the mission, then the mission's words.

    A map marks the cells that hold an object of the phrase's kind and colour. An MLP would need millions of steps to
    learn that match for each cell. The words are part of the observation, and so of each state's key.
    """

    def __init__(self, env: gym.Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        gym.ObservationWrapper.__init__(self, env)
        width, height, channels = env.observation_space["image"].shape  # type: ignore[index]
        self.observation_space = gym.spaces.Box(
            0, 255, (width * height * (channels + PHRASES) + TEXT_SIZE,), np.float32
        )

    def observation(self, observation: dict[str, Any]) -> np.ndarray:
        view, mission = observation["image"], read_mission(observation["mission"])
        marks = MARK * mission.named[:, view[..., 0], view[..., 1]]
        return np.concatenate([view.ravel(), marks.ravel(), mission.text], dtype=np.float32)


def make_minigrid(env_id: str, *, mission: bool = False, **arguments: Any) -> gym.Env:
    """The MiniGrid or BabyAI env of that id inside ``FlatView``. The arguments go to ``gymnasium.make``.

    :param mission: Use ``MissionView``, so that the policy is told what to do.
    """
    require("minigrid", "minigrid")
    return (MissionView if check_flag("mission", mission) else FlatView)(gym.make(env_id, **arguments))
