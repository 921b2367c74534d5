"""MiniGrid in a form that SB3's ``MlpPolicy`` can learn from, and a learner for it."""

from __future__ import annotations  # inspect.signature would look for names that only type checkers import

import warnings
from functools import partial
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from sb3_subgoals._support.checks import check_flag
from sb3_subgoals._support.extras import require
from sb3_subgoals.envs.missions import PHRASES, TEXT_SIZE, read_mission
from sb3_subgoals.envs.surroundings import SUMMARY_SIZE, summarise

if TYPE_CHECKING:
    from stable_baselines3 import PPO

# The mark on a cell that the mission describes. It is as large as the view's largest code, to weigh as much.
MARK = 10
# The height of a flag beside the view's codes, most of which are smaller.
FLAG = 5
DIRECTIONS, ACTIONS, LAST_MOVE = 4, 7, 2  # MiniGrid's actions up to 2 turn or walk


class FlatView(gym.ObservationWrapper, gym.utils.RecordConstructorArgs):
    """The agent's 7x7x3 view as 147 floats.

    SB3 cannot take MiniGrid's mission text. It would also treat the view as a picture, which is too small for its CNN,
    and divide its codes by 255.
    """

    def __init__(self, env: gym.Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        gym.ObservationWrapper.__init__(self, env)
        self.observation_space = gym.spaces.Box(0, 255, (int(np.prod(_view_shape(env))),), np.float32)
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
        width, height, channels = _view_shape(env)
        self.observation_space = gym.spaces.Box(
            0, 255, (width * height * (channels + PHRASES) + TEXT_SIZE,), np.float32
        )

    def observation(self, observation: dict[str, Any]) -> np.ndarray:
        view, mission = observation["image"], read_mission(observation["mission"])
        marks = MARK * mission.named[:, view[..., 0], view[..., 1]]
        return np.concatenate([view.ravel(), marks.ravel(), mission.text], dtype=np.float32)


class NavigationView(MissionView):
    """``MissionView``'s floats, then a summary of the surroundings, the direction faced and the last action.

    The direction lets a policy hold a course across a room that is wider than its view. The last action that turned,
    walked or changed the view is one step of memory, which stops the policy from turning back at once. It is no part of
    a state, so ``memory_columns`` lists its columns for ``ignore=``.
    """

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        size = self.observation_space.shape[0] + SUMMARY_SIZE + DIRECTIONS + ACTIONS  # type: ignore[index]
        self.observation_space = gym.spaces.Box(0, 255, (size,), np.float32)
        self.memory_columns = list(range(size - ACTIONS, size))
        self._last_action: int | None = None
        self._last_view = b""

    def reset(self, **arguments: Any) -> tuple[np.ndarray, dict[str, Any]]:
        observation, info = self.env.reset(**arguments)
        self._last_action, self._last_view = None, observation["image"].tobytes()
        return self.observation(observation), info

    def step(self, action: Any) -> tuple[Any, ...]:
        observation, *outcome = self.env.step(action)
        view = observation["image"].tobytes()
        if action <= LAST_MOVE or view != self._last_view:
            self._last_action, self._last_view = int(action), view
        return self.observation(observation), *outcome

    def observation(self, observation: dict[str, Any]) -> np.ndarray:
        flags = np.zeros(DIRECTIONS + ACTIONS, np.float32)
        flags[observation["direction"]] = FLAG
        if self._last_action is not None:
            flags[DIRECTIONS + self._last_action] = FLAG
        summary = summarise(observation["image"], read_mission(observation["mission"]))
        return np.concatenate([super().observation(observation), summary, flags])


def make_minigrid(env_id: str, *, mission: bool = False, **arguments: Any) -> gym.Env:
    """The MiniGrid or BabyAI env of that id inside ``FlatView``. The arguments go to ``gymnasium.make``.

    :param mission: Use ``MissionView``, so that the policy is told what to do.
    """
    require("minigrid", "minigrid")
    return (MissionView if check_flag("mission", mission) else FlatView)(gym.make(env_id, **arguments))


def make_navigation_env(env_id: str, **arguments: Any) -> NavigationView:
    """The env as ``make_learner``'s policy sees it, for evaluation. The arguments go to ``gymnasium.make``."""
    require("minigrid", "minigrid")
    return NavigationView(gym.make(env_id, **arguments))


def make_learner(env_id: str, seed: int | None = None) -> PPO:
    """Stock PPO on 8 wrapped envs, with one recipe for every MiniGrid and BabyAI task.

    Train it with ``.learn(steps, SubgoalCallback())``. Its ``env`` is the ``VecSubgoalReward``.
    """
    # Making an env must not load torch.
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from torch.nn import ReLU

    from sb3_subgoals.wrappers.vec import VecSubgoalReward

    envs = make_vec_env(partial(make_navigation_env, env_id), n_envs=8)
    env = VecSubgoalReward(envs, ignore=envs.get_attr("memory_columns", 0)[0])
    return PPO(
        "MlpPolicy", env, n_steps=128, batch_size=256, n_epochs=4, learning_rate=1e-3, ent_coef=0.01,
        policy_kwargs={"net_arch": [128, 128], "activation_fn": ReLU}, seed=seed,
    )  # fmt: skip


def _view_shape(env: gym.Env) -> Any:
    space = env.observation_space
    if not isinstance(space, gym.spaces.Dict) or "image" not in space.spaces:
        raise ValueError(f'This needs a MiniGrid or BabyAI env, whose observation has an "image"; got {space}')
    return space["image"].shape
