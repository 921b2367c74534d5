"""What a goal-conditioned task's rewards mean: which steps reach their goal, and which are losses."""

import numpy as np

from sb3_subgoals.guidance.goals.steps import GoalSteps
from sb3_subgoals.guidance.transitions import transition_keys
from sb3_subgoals.shaping.rewards import TaskRewards

# Rewards are judged on a sample of about this many steps.
JUDGED_STEPS = 2048


class Outcomes:
    """Reads the stored rewards against those of steps far from their goals, which show what a step ordinarily pays.

    ``tolerance`` is how near a goal counts as reaching it. ``delays`` has, for each stored step, the steps of detour
    that it would have been worth to avoid its losses.
    """

    def __init__(self, steps: GoalSteps, discount: float) -> None:
        table = steps.table
        distances, ended = table["distance"], table["terminated"]
        rows = np.flatnonzero(distances >= np.quantile(distances, 0.99) / 2)
        far = table[rows[:: len(rows) // JUDGED_STEPS + 1]]
        self.usual = TaskRewards()
        self.usual.judge(far["reward"], far["effort"], transition_keys(far["source"], far["target"]))
        self.scale = float(np.abs(table["reward"]).max()) or 1.0
        # Where only time is charged, the goal shows as an ending nearer to it than any step that went on.
        only_charged = self.usual.step_cost > 0 and not (self._excess(table) > 0).any()
        self._ending_radius = distances[~ended].min(initial=np.inf) if only_charged else 0.0

        reached, excess = self.reached(table), self._excess(table)
        self.tolerance = float(np.median(distances[reached])) if reached.any() else 0.0
        prize = excess[reached].mean() if reached.any() else self.scale
        self.delays = np.maximum(-excess, 0) / (self.usual.step_cost + (1 - discount) * prize)
        # An ending short of the goal loses the whole prize.
        self.delays += (ended & ~reached & (distances > self.tolerance)) / (1 - discount)

    def reached(self, table: np.ndarray) -> np.ndarray:
        """Which rows of a ``GoalSteps`` table are at their goal."""
        excess = self._excess(table)
        return (excess > 0) | (table["terminated"] & (table["distance"] < self._ending_radius) & (excess == 0))

    def _excess(self, table: np.ndarray) -> np.ndarray:
        """What steps paid beyond the running cost; 0 if that is only rounding."""
        excess = table["reward"] + self.usual.effort_cost * table["effort"] + self.usual.step_cost
        return excess * (np.abs(excess) > 1e-3 * self.scale)
