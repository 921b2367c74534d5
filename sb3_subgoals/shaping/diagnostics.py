"""What the plugin tells its user: what it is teaching, and what stops it from helping."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from sb3_subgoals.shaping.progress import Progress
from sb3_subgoals.shaping.rewards import TaskRewards

# No verdict on the task is announced before this many steps. The encoder corrects itself within them.
SETTLING_STEPS = 4096
# With more new states than this for each step, next to nothing recurs.
NO_RECURRENCE = 0.7


class SubgoalWarning(UserWarning):
    """The plugin cannot help, or is set up so that it does not."""


@dataclass
class GuidanceStatus:
    """Shares from 0 to 1, but for ``updates``. ``teaching`` has the strength of each source of demonstrations."""

    updates: int = 0
    teaching: dict[str, float] = field(default_factory=dict)
    reliability: float = 0.0
    episode_share: float = 0.0
    describe_events: Callable[[], list[str]] = list

    def __getstate__(self) -> dict[str, object]:
        """A copy keeps the events' words, since the function leads to the learner."""
        return vars(self) | {"describe_events": partial(list, self.describe_events())}


@dataclass
class Diagnostics:
    """``problems`` holds those that stand now, by kind. Each kind is announced once."""

    problems: dict[str, str] = field(default_factory=dict)
    guidance: GuidanceStatus | None = None
    has_callback: bool = False
    goals: str = ""  # goal guidance's account of itself, on a task with goals
    goal_guided: bool = False  # it then has a graph of its own, and judges the task for itself
    _announced: set[str] = field(default_factory=set)

    def note(self, kind: str, stands: bool, message: str) -> None:
        if not stands:
            self.problems.pop(kind, None)
            return
        self.problems[kind] = message
        if kind not in self._announced:
            self._announced.add(kind)
            warnings.warn(f"sb3_subgoals: {message}", SubgoalWarning, stacklevel=2)

    def review_task(self, rewards: TaskRewards, progress: Progress, memory_is_full: bool) -> None:
        if progress.steps < SETTLING_STEPS or self.goal_guided:
            return
        self.note(
            "dense",
            rewards.dense,
            "This task's rewards are dense, so it gets no bonuses and no guidance. The learner trains as it would "
            "alone; the wrapper and the callback can be removed.",
        )
        self.note(
            "no recurrence",
            not rewards.dense and progress.new_state_share > NO_RECURRENCE,
            "Nearly every step reaches a state never seen before, so there is no graph to learn from. Name what "
            "never repeats in ignore=, or pass a function as encoder= that keeps only what matters.",
        )
        self.note(
            "exhausted",
            not (rewards.dense or rewards.gains or progress.goals or progress.finding or memory_is_full),
            "No reward has been found and no new state appears, so exploration has stopped. If the task has a goal, "
            "check that an episode is long enough to reach it, and that the encoder tells the states on the way apart.",
        )
        self.note(
            "full",
            memory_is_full,
            "The memory is full, so new states are no longer recorded. Raise max_states, or pass a coarser encoder=.",
        )
