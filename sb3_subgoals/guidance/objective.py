"""What guidance maximises: the learner's discounted return, plus the prize that exploring may find."""

import math
from typing import NamedTuple

import numpy as np

from sb3_subgoals.shaping.running_cost import loss_threshold
from sb3_subgoals.shaping.shaper import Shaper

# Without any discount, a route that dawdles would be as good as the shortest.
MAX_DISCOUNT = 0.999
# The prize, in typical rewards: while a better reward may be near, and while few episodes have reached a goal.
CURIOUS_PRIZE, INEXPERIENCED_PRIZE = 1.5, 0.5
# Beside a reward that an untrained policy finds, it is that many times as much again.
EASY_REWARD_PRIZES = 2


class Objective(NamedTuple):
    """Values are measured from that of wandering for ever at the running cost, so an unknown state is worth 0."""

    discount: float
    step_cost: float
    prize: float
    retries_bets: bool = True  # an uncertain reward gets the benefit of the doubt
    time_limit: float = math.inf

    @property
    def end_value(self) -> float:
        """The running costs that an ending saves."""
        return self.discount * self.step_cost / (1 - self.discount)

    def false_saving(self, rewards: np.ndarray) -> np.ndarray:
        """For endings that pay ``rewards``: of a loss, the part of ``end_value`` that lies beyond the time limit.

        Those costs would never be paid, and saving them would make a death seem cheap. Other endings keep all of it,
        since it is what makes each step of delay cost a step.
        """
        return (rewards < loss_threshold(self.step_cost)) * self.end_value * self.discount**self.time_limit

    def excess(self, rewards: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """What steps pay beyond the running cost, given whether they end the episode, or the chance that they do."""
        return rewards + self.step_cost + ends * self.end_value

    def pays(self, rewards: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Whether steps gain something: a reward, or an ending that saves more than it costs."""
        return (self.excess(rewards, ends) > 0) & ((rewards >= 0) | ends)


def current_objective(shaper: Shaper, gamma: float) -> Objective:
    rewards, progress = shaper.rewards, shaper.progress
    objective = Objective(min(gamma, MAX_DISCOUNT), rewards.step_cost, 0.0, time_limit=shaper.time_limit.steps)
    hope = max(CURIOUS_PRIZE * progress.curiosity, INEXPERIENCED_PRIZE * progress.inexperience)
    hope *= 1 + EASY_REWARD_PRIZES * progress.ease
    # A small reward that can be had again and again is worth more than its size.
    typical = max(rewards.unit, progress.recent_gain)
    return objective._replace(prize=(typical + objective.end_value) * hope * progress.finding)
