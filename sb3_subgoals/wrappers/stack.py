"""The wrappers around ours and inside it: their order, the monitors among them, and Atari's lives."""

import math
from collections.abc import Mapping
from typing import Any

import gymnasium as gym

from sb3_subgoals._support.internals import enclosing_layers, is_monitor
from sb3_subgoals._support.layers import wrapped_in
from sb3_subgoals.encoders import StateKey
from sb3_subgoals.encoders.batches import counts_frames_first
from sb3_subgoals.encoders.choice import EncoderOption

ORDER = (
    "The order, from the inside out, is: Monitor, AtariWrapper or other reward wrappers, the subgoal wrapper, "
    "VecNormalize, VecFrameStack. "
    "For example: VecFrameStack(VecNormalize(VecSubgoalReward(make_vec_env(...))), 4)."
)


class WrapperOrderError(ValueError):
    """Wrappers are stacked in an order that would lose the bonus or corrupt the memory."""

    def __str__(self) -> str:
        return f"{self.args[0]} {ORDER}"


def outer_monitors(wrapper: Any) -> list[Any]:
    """The monitors around ``wrapper``, which must be in its ``reset``. Refuses layers that would distort its bonus."""
    monitors, normaliser = [], None
    for layer in enclosing_layers(wrapper):
        name = type(layer).__name__
        if isinstance(layer, gym.RewardWrapper):
            raise WrapperOrderError(f"{name} lies outside the subgoal wrapper, and would clip or rescale its bonus.")
        if isinstance(layer, gym.wrappers.NormalizeReward) or vars(layer).get("norm_reward"):
            normaliser = name
        if is_monitor(layer):
            if normaliser:
                raise WrapperOrderError(f"{name} lies outside {normaliser}, so it cannot log the task's return.")
            monitors.append(layer)
    return monitors


def check_inner_layers(env: Any, ours: type[gym.Wrapper]) -> None:
    """Refuse Gymnasium wrappers that must not lie inside ours."""
    faults = {
        gym.wrappers.NormalizeObservation: (
            "NormalizeObservation lies inside the subgoal wrapper, so a state's key would drift."
        ),
        gym.wrappers.Autoreset: "Autoreset lies inside the subgoal wrapper, so a reset would look like a step.",
        ours: "The env has a SubgoalReward already. Use one subgoal wrapper, not two.",
    }
    for kind, fault in faults.items():
        if any(wrapped_in(env, kind)):
            raise WrapperOrderError(fault)


def encoder_for(env: Any, option: EncoderOption) -> EncoderOption:
    """The ``encoder`` option, where "auto" gives way to the keys of a ``StateKey`` wrapper."""
    return "info" if option == "auto" and all(wrapped_in(env, StateKey)) else option


def stacks_frames(env: Any) -> bool:
    """Whether the first axis of each observation of an env or a VecEnv counts frames."""
    if not all(wrapped_in(env, gym.wrappers.FrameStackObservation)):
        return False
    frames = env.get_wrapper_attr("stack_size") if isinstance(env, gym.Env) else env.get_attr("stack_size")[0]
    return counts_frames_first(env.observation_space, frames)


def has_attribute(venv: Any, name: str) -> bool:
    """Whether a VecEnv's envs have it. ``get_attr`` would kill a worker that lacks it."""
    try:
        return bool(venv.has_attr(name))
    except AttributeError:  # some VecEnvs, such as SuperSuit's, cannot be asked
        return False


def refuse_vector_env(env: Any) -> None:
    if isinstance(env, gym.vector.VectorEnv):
        raise TypeError(
            "Gymnasium's vector envs add a false transition at each reset, and SB3 does not accept them. "
            "Use VecSubgoalReward(make_vec_env(...)), with make_vec_env from stable_baselines3.common.env_util."
        )


class Lives:
    """Tells a lost life from the end of a game, where ``EpisodicLifeEnv`` reports both as the end of an episode."""

    def __init__(self, n_envs: int) -> None:
        self._lives = [math.inf] * n_envs

    def game_goes_on(self, row: int, terminated: bool, info: Mapping[str, Any]) -> bool:
        """Call this at every step."""
        lives, before = info.get("lives", 0), self._lives[row]
        self._lives[row] = lives or math.inf
        return terminated and 0 < lives < before
