"""Walking a stack of wrappers, without importing SB3."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym

from sb3_subgoals._support.extras import is_instance

VEC_ENVS = "stable_baselines3.common.vec_env"


def layers(env: Any) -> Iterator[Any]:
    """``env`` and all that it wraps. A ``DummyVecEnv`` of one env leads on to that env."""
    while env is not None:
        yield env
        if isinstance(env, gym.Env):
            env = env.env if isinstance(env, gym.Wrapper) else None
        elif is_instance(env, VEC_ENVS, "DummyVecEnv") and len(env.envs) == 1:
            env = env.envs[0]
        else:
            env = vars(env).get("venv")


def wrapped_in(env: Any, kind: type[gym.Wrapper]) -> list[bool]:
    """Whether a Gymnasium env, or each env of a VecEnv, has a wrapper of that kind."""
    if isinstance(env, gym.Env):
        return [any(isinstance(layer, kind) for layer in layers(env))]
    return env.env_is_wrapped(kind)
