"""The wrappers around ours and inside it: their order, the monitors among them, and Atari's lives."""

import inspect
import math
import traceback
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym

from sb3_subgoals._support.layers import is_named, layers

ORDER = (
    "The order, from the inside out, is: Monitor, AtariWrapper or other reward wrappers, the subgoal wrapper, "
    "VecNormalize, VecFrameStack. "
    "For example: VecFrameStack(VecNormalize(VecSubgoalReward(make_vec_env(...))), 4)."
)
# Wrappers go by name, so that this module needs no SB3.
MONITORS = {"Monitor", "VecMonitor", "RecordEpisodeStatistics"}


class WrapperOrderError(ValueError):
    """Wrappers are stacked in an order that would lose the bonus or corrupt the memory."""

    def __str__(self) -> str:
        return f"{self.args[0]} {ORDER}"


def enclosing_layers(wrapper: Any) -> list[Any]:
    """The wrappers whose ``reset`` led to the ``reset`` of ``wrapper`` now running, innermost first.

    A wrapper has no link to those around it, and SB3 adds some itself, so the call stack is the only place to look.
    """
    frame = inspect.currentframe()
    while frame is not None and frame.f_code.co_name != "reset":
        frame = frame.f_back
    found: list[Any] = []
    while frame is not None and frame.f_code.co_name == "reset":
        layer = frame.f_locals.get("self")
        if is_named(layer, {"Env", "VecEnv"}) and any(inner is wrapper for inner in layers(layer)):
            found = list(layers(layer))
        frame = frame.f_back
    return found[: found.index(wrapper)][::-1] if found else []


def outer_monitors(wrapper: Any) -> list[Any]:
    """The monitors around ``wrapper``, which must be in its ``reset``. Refuses layers that would distort its bonus."""
    monitors, normaliser = [], None
    for layer in enclosing_layers(wrapper):
        name = type(layer).__name__
        if isinstance(layer, gym.RewardWrapper):
            raise WrapperOrderError(f"{name} lies outside the subgoal wrapper, and would clip or rescale its bonus.")
        if isinstance(layer, gym.wrappers.NormalizeReward) or vars(layer).get("norm_reward"):
            normaliser = name
        if is_named(layer, MONITORS):
            if normaliser:
                raise WrapperOrderError(f"{name} lies outside {normaliser}, so it cannot log the task's return.")
            monitors.append(layer)
    return monitors


def hide_bonus(monitor: Any, row: int, bonus: float) -> None:
    """Take from an outer monitor's running return the bonus that it is about to add, so that it logs the task's."""
    if not bonus:
        return
    if not isinstance(monitor, gym.Wrapper):
        monitor.episode_returns[row] -= bonus
    elif isinstance(monitor, gym.wrappers.RecordEpisodeStatistics):
        monitor.episode_returns -= bonus
    else:
        if not isinstance(monitor.rewards, _Rewards):  # type: ignore[attr-defined]
            monitor.rewards = _Rewards(monitor.rewards)  # type: ignore[attr-defined]
        monitor.rewards.bonus += bonus  # type: ignore[attr-defined]


class _Rewards(list[float]):
    """A Monitor's rewards. Their count is the episode's length, so a correction cannot be an entry of its own."""

    bonus = 0.0

    def append(self, reward: float) -> None:
        super().append(reward - self.bonus)
        self.bonus = 0.0


def check_inner_layers(is_wrapped: Callable[[type[gym.Wrapper]], bool], ours: type[gym.Wrapper]) -> None:
    """Refuse Gymnasium wrappers that must not lie inside ours."""
    if is_wrapped(gym.wrappers.NormalizeObservation):
        raise WrapperOrderError("NormalizeObservation lies inside the subgoal wrapper, so a state's key would drift.")
    if is_wrapped(gym.wrappers.Autoreset):
        raise WrapperOrderError("Autoreset lies inside the subgoal wrapper, so a reset would look like a step.")
    if is_wrapped(ours):
        raise WrapperOrderError("The env has a SubgoalReward already. Use one subgoal wrapper, not two.")


def is_zoo_evaluation() -> bool:
    """Whether rl_zoo3 is building an env to evaluate on. It wraps that as for training, and sums its rewards."""
    return any(
        frame.f_globals.get("__name__", "").startswith("rl_zoo3.")
        and (frame.f_code.co_name == "create_test_env" or frame.f_locals.get("eval_env") is True)
        for frame, _ in traceback.walk_stack(inspect.currentframe())
    )


def collecting_learner() -> Any:
    """The SB3 learner that is stepping an env now to collect its rollouts, if any. An evaluation is not that."""
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if frame.f_code.co_name == "collect_rollouts":
            return frame.f_locals.get("self")
        if frame.f_code.co_name in ("on_step", "on_rollout_start", "on_rollout_end", "predict"):
            break
    return None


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
