"""Everything that relies on how SB3, rl_zoo3 or numba work inside. Each says why no public way will do.

``tests/test_internals.py`` checks each against the installed library. Nothing here imports torch.
"""

import inspect
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial
from types import FrameType
from typing import Any

import gymnasium as gym
from numba import typeof, types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr

from sb3_subgoals._support.extras import is_instance
from sb3_subgoals._support.layers import VEC_ENVS, layers

MONITOR = "stable_baselines3.common.monitor", "Monitor"


# SB3 and rl_zoo3


def enclosing_layers(wrapper: Any) -> list[Any]:
    """The wrappers whose ``reset`` led to the ``reset`` of ``wrapper`` now running, innermost first.

    A wrapper has no link to those around it, and SB3 adds some itself, so the call stack is the only place to look.
    """
    found: list[Any] = []
    in_reset = False
    for frame in _callers():
        if frame.f_code.co_name == "reset":
            in_reset, layer = True, frame.f_locals.get("self")
            is_env = isinstance(layer, gym.Env) or is_instance(layer, VEC_ENVS, "VecEnv")
            if is_env and any(inner is wrapper for inner in layers(layer)):
                found = list(layers(layer))
        elif in_reset:
            break
    return found[: found.index(wrapper)][::-1] if found else []


def collecting_learner() -> Any:
    """The SB3 learner that is stepping an env now to collect its rollouts, if any. An evaluation is not that.

    Without a callback, a learner tells its env nothing.
    """
    for frame in _callers():
        if frame.f_code.co_name == "collect_rollouts":
            return frame.f_locals.get("self")
        if frame.f_code.co_name in ("on_step", "on_rollout_start", "on_rollout_end", "predict"):
            break
    return None


def is_zoo_evaluation() -> bool:
    """Whether rl_zoo3 is building an env to evaluate on. It gives that the training env's wrappers and options."""
    return any(
        frame.f_globals.get("__name__", "").startswith("rl_zoo3.")
        and (frame.f_code.co_name == "create_test_env" or frame.f_locals.get("eval_env") is True)
        for frame in _callers()
    )


def _callers() -> Iterator[FrameType]:
    """Innermost first. ``traceback.walk_stack`` would also work out line numbers, at every reset."""
    frame = inspect.currentframe()
    while frame and (frame := frame.f_back):
        yield frame


def is_monitor(layer: Any) -> bool:
    """Whether this is one of the wrappers that log returns, and that ``hide_bonus`` can correct."""
    return (
        isinstance(layer, gym.wrappers.RecordEpisodeStatistics)
        or is_instance(layer, *MONITOR)
        or is_instance(layer, VEC_ENVS, "VecMonitor")
    )


def hide_bonus(monitor: Any, row: int, bonus: float) -> None:
    """Take from an outer monitor's running return the bonus that it is about to add, so that it logs the task's.

    Correcting ``info["episode"]`` afterwards would be too late for the monitor's file.
    """
    if not bonus:
        return
    if isinstance(monitor, gym.wrappers.RecordEpisodeStatistics):
        monitor.episode_returns -= bonus
    elif is_instance(monitor, *MONITOR):
        if not isinstance(monitor.rewards, _RewardsWithoutBonus):
            monitor.rewards = _RewardsWithoutBonus(monitor.rewards)
        monitor.rewards.bonus += bonus
    else:
        monitor.episode_returns[row] -= bonus


class _RewardsWithoutBonus(list[float]):
    """A Monitor's rewards. Their count is the episode's length, so a correction cannot be an entry of its own."""

    bonus = 0.0

    def append(self, reward: float) -> None:
        super().append(reward - self.bonus)
        self.bonus = 0.0


def protect_terminal_observations(venv: Any) -> None:
    """Have a ``DummyVecEnv`` copy each terminal observation before its reset, in case the env reuses its buffer.

    A wrapper would hide each ``venv.envs[row]``, such as a Monitor, from its user.
    """
    for row, env in enumerate(venv.envs):
        env.reset = partial(_reset_keeping_terminal, env.reset, venv.buf_infos, row)


def _reset_keeping_terminal(reset: Callable[..., Any], infos: list[dict[str, Any]], row: int, **arguments: Any) -> Any:
    if "terminal_observation" in infos[row]:
        infos[row]["terminal_observation"] = deepcopy(infos[row]["terminal_observation"])
    return reset(**arguments)


class ResetCounter:
    """Takes the place of an env's ``reset``. A wrapper would miss the resets of others who hold the same env."""

    def __init__(self, reset: Callable[..., Any]) -> None:
        self.reset, self.count = reset, 0

    def __call__(self, *args: Any, **kwargs: Any) -> Any:  # Gymnasium's checker warns unless it finds "kwargs"
        self.count += 1
        return self.reset(*args, **kwargs)


def count_resets(env: gym.Env) -> ResetCounter:
    """The env's one counter, which is installed on first use."""
    base: Any = env.unwrapped
    if not isinstance(base.reset, ResetCounter):
        base.reset = ResetCounter(base.reset)
    return base.reset


def latest_observations(venv: Any) -> Any:
    """A ``DummyVecEnv``'s last batch, before any wrapper around it has changed it."""
    from stable_baselines3.common.vec_env.util import dict_to_obs

    return dict_to_obs(venv.observation_space, venv.buf_obs)


def worker_envs(venv: Any) -> list[gym.Env]:
    """Copies of a ``SubprocVecEnv``'s envs. It sends only attributes, but a bound method brings its env along."""
    from stable_baselines3.common.monitor import Monitor

    if venv.get_attr("__class__", 0)[0] is Monitor:  # its open file cannot be sent
        return venv.get_attr("env")
    return [step.__self__ for step in venv.get_attr("step")]


# numba


def reference_counting(on: bool) -> dict[str, Any]:
    """Compiler options. Code that keeps no reference counts hands on arrays for free, but cannot allocate any."""
    return {"_nrt": on}


def name_cache_files(function: Callable[..., Any], name: str) -> None:
    """numba's disk cache misses edits in other files, so a name that follows them is what keeps it fresh."""
    function.__qualname__ = name


def machine_code(dispatcher: Any, *arguments: Any) -> Callable[..., Any]:
    """Compile or load a function for such arguments. The result does not look at their types again."""
    return dispatcher.compile(tuple(map(typeof, arguments)))


def _field_type(template: Any, named_tuple: Any, name: str) -> Any:
    return named_tuple[named_tuple.fields.index(name)] if name in named_tuple.fields else None


def let_fields_shadow_methods() -> None:
    """``overload_method`` offers a method on every NamedTuple in the process, even one with a field of that name."""
    for kind in (types.NamedTuple, types.NamedUniTuple):
        infer_getattr(type("FieldsFirst", (AttributeTemplate,), {"key": kind, "generic_resolve": _field_type}))
