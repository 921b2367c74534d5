"""The options of both wrappers."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

from sb3_subgoals._support.checks import check_choice, check_count, check_flag, check_size
from sb3_subgoals.encoders.choice import EncoderOption
from sb3_subgoals.encoders.ignoring import IgnoreOption, plain_ignore
from sb3_subgoals.graph.memory import MAX_STATES

# What each scheme gives the options that are left at None.
SCHEMES = {
    "default": {"score": "separation", "visit_bonus": 0.005, "exploration_bonus": 0.0, "subgoal_bonus": 0.03},
    "paper": {"score": "heterogeneity", "visit_bonus": 0.0, "exploration_bonus": 0.02, "subgoal_bonus": 0.05},
}
BONUSES = ("visit_bonus", "exploration_bonus", "subgoal_bonus")


@dataclass(kw_only=True)
class Options:
    """Bonuses are in units of the task's typical reward, and 0 switches one off.

    :param encoder: A name from ``ENCODERS``, or a function from an observation to something hashable.
    :param ignore: What to leave out of a state: Dict keys, columns, or a dict of columns by key.
    :param success: What counts as a successful episode: a return of at least this number, or a function that takes the
        last step's ``info``. By default, ``info["is_success"]`` where the env gives it.
    :param scheme: ``"paper"`` takes the paper literally: its score, and bonuses that are not scaled, capped or faded.
    :param visit_bonus: For the first visit to a state in an episode.
    :param exploration_bonus: Per unit of change in a state's h_1 at the last rebuild, for the next visit to it.
    :param subgoal_bonus: For the first visit to a subgoal in an episode.
    :param score: What subgoals are peaks of. This, ``n``, ``combine`` and ``k`` are as in ``find_subgoals``.
    :param rebuild_freq: Timesteps between rebuilds of the scores and subgoals, summed over all envs.
    :param max_states: The memory's cap.
    :param evaluation: Pay no bonus and leave the memory alone.
    """

    encoder: EncoderOption = "auto"
    ignore: IgnoreOption = None
    success: float | Callable[[dict[str, Any]], bool] | None = None
    scheme: str = "default"
    visit_bonus: float | None = None
    exploration_bonus: float | None = None
    subgoal_bonus: float | None = None
    score: str | None = None
    n: int | list[int] = 3
    combine: str | list[float] = "mean"
    k: int | None = None
    rebuild_freq: int = 2048
    max_states: int = MAX_STATES
    evaluation: bool = False

    def __post_init__(self) -> None:
        for name, value in SCHEMES[check_choice("scheme", self.scheme, SCHEMES)].items():
            if getattr(self, name) is None:
                setattr(self, name, value)
        for name in BONUSES:
            setattr(self, name, check_size(name, getattr(self, name)))
        self.rebuild_freq = check_count("rebuild_freq", self.rebuild_freq)
        self.k = None if self.k is None else check_count("k", self.k, low=0)
        self.ignore = plain_ignore(self.ignore)
        check_flag("evaluation", self.evaluation)
        if isinstance(self.success, Real) and not isinstance(self.success, bool) and math.isfinite(self.success):
            self.success = float(self.success)
        elif not (self.success is None or callable(self.success)):
            raise ValueError(f"success must be a return to reach, or a function of info; got {self.success!r}")

    def verdict(self, task_return: float, info: dict[str, Any]) -> bool | None:
        """Whether an episode succeeded, by ``success`` or the env's word. None if there is neither."""
        if callable(self.success):
            return bool(self.success(info))
        if self.success is not None:
            return task_return >= self.success - 1e-6 * abs(self.success)  # VecEnvs round rewards to 32 bits
        return bool(info["is_success"]) if "is_success" in info else None
