"""What a task's own rewards are like: how large, how costly a step is, and whether they are dense."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from sb3_subgoals.shaping.running_cost import fit_running_cost, is_dense

# Where only losses have been seen, no known reward is worth a risk. Exploring is valued at this share of a loss.
UNIT_PER_LOSS = 0.02


@dataclass
class TaskRewards:
    """Totals of the positive rewards (gains) and negative ones (costs), and the verdict on the latest steps."""

    gains: int = 0
    gain_total: float = 0.0
    costs: int = 0
    cost_total: float = 0.0
    step_cost: float = 0.0
    effort_cost: float = 0.0
    dense: bool = False

    def observe(self, rewards: Iterable[float]) -> None:
        for reward in rewards:
            if not math.isfinite(reward):
                raise ValueError(f"The env returned a reward of {reward}.")
            if reward > 0:
                self.gains += 1
                self.gain_total += reward
            elif reward < 0:
                self.costs += 1
                self.cost_total -= reward

    def judge(self, rewards: np.ndarray, efforts: np.ndarray, transitions: np.ndarray) -> None:
        """Fit the running cost to recent steps that ended no episode. The arguments are those of ``is_dense``."""
        self.step_cost, self.effort_cost = cost = fit_running_cost(rewards, efforts)
        self.dense = is_dense(rewards, efforts, transitions, cost)

    @property
    def only_losses(self) -> bool:
        """Whether the only rewards so far are occasional negative ones."""
        return self.costs > 0 and not (self.gains or self.step_cost or self.effort_cost)

    @property
    def unit(self) -> float:
        """What bonuses, and the prize of exploring, are measured in."""
        return self.scale * (UNIT_PER_LOSS if self.only_losses else 1)

    @property
    def scale(self) -> float:
        """The mean positive reward; until there is one, the mean cost; until there is one of those, 1."""
        if self.gains:
            return self.gain_total / self.gains
        return self.cost_total / self.costs if self.costs else 1.0
