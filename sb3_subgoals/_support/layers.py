"""Walking a stack of wrappers. Classes go by name, so that this needs no SB3."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym


def layers(env: Any) -> Iterator[Any]:
    """``env`` and all that it wraps. A ``DummyVecEnv`` of one env leads on to that env."""
    while env is not None:
        yield env
        if isinstance(env, gym.Env):
            env = env.env if isinstance(env, gym.Wrapper) else None
        else:
            env = env.envs[0] if is_named(env, {"DummyVecEnv"}) and len(env.envs) == 1 else vars(env).get("venv")


def is_named(layer: Any, names: set[str]) -> bool:
    return any(kind.__name__ in names for kind in type(layer).__mro__)
