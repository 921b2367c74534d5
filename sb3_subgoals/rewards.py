"""What a task's own rewards say: how large they are, which of them mean success, and when help should end."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

# Help shrinks to nothing as the share of recent episodes that fail falls between these two.
FAILING, MASTERED = 0.1, 0.02
# However many still fail, it starts to fade once this many have succeeded, and is gone for good at twice as many.
FADE_AFTER = 1000
# Likewise after this many steps, for tasks in which nothing ever succeeds or ends.
FADE_AFTER_STEPS = 5_000_000
# The first steps of a run show what an untrained policy gets for free.
PROBATION = 1000


@dataclass
class TaskRewards:
    """Running totals over every step of a run."""

    steps: int = 0
    gains: int = 0
    gain_total: float = 0.0
    costs: int = 0
    cost_total: float = 0.0
    early_ends: int = 0
    successes: int = 0
    failure_rate: float = 1.0
    _probation = PROBATION

    def observe(self, reward: float, terminated: bool) -> bool:
        """Count one step, and say whether it achieved something.

        A positive reward does. In a task that has shown nothing but costs, so does a free step, or a cheap end.
        """
        if not math.isfinite(reward):
            raise ValueError(f"The env returned a reward of {reward}.")
        self.steps += 1
        if reward > 0:
            if not self.gains:  # the task has a real reward, so the ends that seemed successes were not
                self.successes, self.failure_rate = 0, 1.0
            self.gains += 1
            self.gain_total += reward
            return True
        if reward < 0:
            self.costs += 1
            self.cost_total -= reward
            if not terminated or -reward > 2 * self.cost_total / self.costs:
                return False
        if self.steps <= self._probation:
            self.early_ends += terminated and 2 * self.costs > self.steps
            return False
        return self.costs > 0.9 * self.steps and not self.gains and not self.is_ambiguous

    def observe_all(self, rewards: Sequence[float], terminated: Sequence[bool]) -> list[bool]:
        """``observe`` for several envs, with a short cut for the usual step of a sparse task."""
        if self.costs or any(rewards):
            return list(map(self.observe, rewards, terminated))
        self.steps += len(rewards)
        return [False] * len(rewards)

    def finish_episode(self, succeeded: bool) -> None:
        self.successes += succeeded
        self.failure_rate += 0.03 * ((not succeeded) - self.failure_rate)

    @contextmanager
    def demonstration(self) -> Iterator[None]:
        """For steps that the learner did not choose. They say what pays, but not what it can do, or gets for free."""
        before, self._probation = vars(self).copy(), 0
        try:
            yield
        finally:
            vars(self).update(before, gains=self.gains, gain_total=self.gain_total, _probation=PROBATION)

    @property
    def is_ambiguous(self) -> bool:
        """Whether costs are easy to end, and nothing has paid yet. Such an end may be the goal, or a hole."""
        return self.early_ends >= 3 and not self.gains

    @property
    def scale(self) -> float:
        """The mean positive reward; until there is one, the mean cost; until there is one of those, 1."""
        if self.gains:
            return self.gain_total / self.gains
        return self.cost_total / self.costs if self.costs else 1.0

    @property
    def strength(self) -> float:
        """The share of help given now. It ends, so that the final policy answers to the task alone."""
        need = (self.failure_rate - MASTERED) / (FAILING - MASTERED)
        return max(min(need, self._life_left, 1.0), 0.0)

    @property
    def help_is_over(self) -> bool:
        return self._life_left <= 0

    @property
    def _life_left(self) -> float:
        return 2 - max(self.successes / FADE_AFTER, self.steps / FADE_AFTER_STEPS)
