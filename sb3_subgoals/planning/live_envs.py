"""Reading the envs that a planner acts in, alone or in a VecEnv, and the observations that it is shown."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces, wrappers
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv

from sb3_subgoals._support.extras import is_instance
from sb3_subgoals._support.internals import latest_observations, worker_envs
from sb3_subgoals._support.layers import layers
from sb3_subgoals.planning.simulators.actions import number_actions
from sb3_subgoals.planning.simulators.attributes import active_layers, held_objects
from sb3_subgoals.planning.simulators.finalizers import drop_finalizers

FOREIGN_OBSERVATION = (
    "The observation is not that of the planner's env. A Planner simulates from its own env's present state, so "
    "reset, step and evaluate the very env that was given to Planner(env)."
)


def check_env(env: Any) -> None:
    if not isinstance(env, gym.Env | VecEnv):
        raise TypeError(f"Planner needs a Gymnasium env or an SB3 VecEnv, not {type(env).__name__}.")
    number_actions(env.action_space)
    if isinstance(env, VecEnv):
        if not isinstance(env.unwrapped, DummyVecEnv | SubprocVecEnv):
            raise TypeError(f"Planner cannot copy the envs inside a {type(env.unwrapped).__name__}. Use DummyVecEnv.")
        if isinstance(env.unwrapped, SubprocVecEnv) and env.unwrapped.has_attr("_ezpickle_args"):
            raise TypeError("This env restarts when it is sent between processes. Plan on it in a DummyVecEnv.")


def live_envs(env: gym.Env | VecEnv) -> list[gym.Env]:
    """Each env in its present state. Those in other processes arrive as copies."""
    if not isinstance(env, VecEnv):
        return [env]
    inner = env.unwrapped
    if isinstance(inner, DummyVecEnv):
        return list(inner.envs)
    try:
        copies = worker_envs(inner)
    except EOFError as error:
        raise TypeError(
            "A worker of the SubprocVecEnv stopped while sending its env, most likely because pickle cannot take a "
            "part of it, such as a lambda. Make the envs again in a DummyVecEnv, and plan on that."
        ) from error
    drop_finalizers(held_objects(copies))
    return copies


def refuse_whole_result(observation: Any, space: spaces.Space) -> None:
    """Catch the slip of passing on all that ``reset`` or ``step`` returned."""
    if isinstance(observation, tuple) and len(observation) in (2, 5) and isinstance(observation[-1], dict):
        fits = isinstance(space, spaces.Tuple) and len(space) == len(observation) and isinstance(space[-1], spaces.Dict)
        if not fits:
            raise ValueError(
                "predict got a tuple that ends in an info dict, as reset and step return. Pass only the observation: "
                "observation, info = env.reset()."
            )


def is_batch(observation: Any, space: spaces.Space) -> bool:
    if isinstance(space, spaces.Dict) and isinstance(observation, dict):
        return any(is_batch(observation.get(key), part) for key, part in space.items())
    if isinstance(space, spaces.Tuple) and isinstance(observation, tuple):
        return any(map(is_batch, observation, space, strict=False))
    return space.shape is not None and np.ndim(observation) == len(space.shape) + 1


def split(batch: Any) -> list[Any]:
    """One observation for each row of a batch."""
    if isinstance(batch, dict):
        return [dict(zip(batch, row, strict=True)) for row in zip(*map(split, batch.values()), strict=True)]
    if isinstance(batch, tuple):
        return list(zip(*map(split, batch), strict=True))
    return list(batch)


def unwrapped_observations(env: gym.Env | VecEnv) -> list[Any] | None:
    """The sub-envs' latest observations, before any VecEnv wrapper has changed them, where they are on record."""
    inner = env.unwrapped
    return split(latest_observations(inner)) if isinstance(inner, DummyVecEnv) else None


def has_been_reset(live: gym.Env) -> bool:
    return all(layer.has_reset for layer in layers(live) if isinstance(layer, wrappers.OrderEnforcing))


def current_observation(live: gym.Env) -> Any:
    """What the env shows now, or None where only a step would tell."""
    *outer, base = active_layers(live)
    family = type(base).__module__
    if callable(getattr(base, "current_observation", None)):
        observation = base.current_observation()
    elif family.startswith("minigrid.envs.") and is_instance(base, "minigrid.minigrid_env", "MiniGridEnv"):
        observation = base.gen_obs()
    elif family == "ale_py.env":
        observation = base._get_obs()
    elif family.startswith("gymnasium.envs.toy_text."):
        observation = base.s if hasattr(base, "s") else base._get_obs()
    elif family.startswith("gymnasium.envs.classic_control."):
        observe = getattr(base, "_get_ob", None) or getattr(base, "_get_obs", None)
        observation = observe() if observe else base.state
    else:
        return None
    for layer in reversed(outer):
        if is_instance(layer, "minigrid.wrappers", "ImgObsWrapper"):
            observation = layer.observation(observation)
        elif not isinstance(layer, wrappers.TimeLimit):
            return None
    return observation


def same_observation(first: Any, second: Any) -> bool:
    """Equality, allowing for a cast to float32."""
    if isinstance(first, dict):
        return isinstance(second, dict) and all(same_observation(part, second.get(key)) for key, part in first.items())
    if isinstance(first, tuple) and isinstance(second, tuple):
        return len(first) == len(second) and all(map(same_observation, first, second, strict=True))
    first, second = np.asarray(first), np.asarray(second)
    if first.dtype.kind == second.dtype.kind == "f":
        first, second = first.astype(np.float32), second.astype(np.float32)
        return first.shape == second.shape and first.tobytes() == second.tobytes()
    return np.array_equal(first, second)
