"""Lessons from expected values, for envs where a route cannot be walked twice.

With slippery moves, or keys much coarser than the true state, the shortest route through a walk is mostly luck.
The actions worth imitating are then those that do best on average over the whole graph.
"""

import numpy as np

from sb3_subgoals.graph.memory import NeighbourMemory
from sb3_subgoals.guidance.experience import Experience
from sb3_subgoals.rewards import TaskRewards
from sb3_subgoals.saving import Arrays
from sb3_subgoals.values.expected import ExpectedValues

DISCOUNT = 0.97
# What staying for ever in a state never seen before would be worth, beside a typical reward of 1.
CURIOSITY = 0.5
MAX_SWEEPS, BACKUPS_PER_STEP = 30, 20
RECENT_STEPS = 4096
TOTALS = ("count", "reward", "ends")


class Forecast:
    """Keeps expected values up to date with a learner's experience."""

    def __init__(self, experience: Experience) -> None:
        self._experience, self._seen = experience, 0
        self._values: ExpectedValues | None = None

    def best_recent_steps(self, memory: NeighbourMemory, task: TaskRewards, curiosity: float) -> np.ndarray:
        """The slots of the recent steps that took their state's best action.

        :param curiosity: From 0 to 1, how much rarely visited states still attract.
        """
        if self._values is None or self._values.memory is not memory:
            self._values, self._seen = ExpectedValues(memory, DISCOUNT), 0
        experience, values = self._experience, self._values
        slots, self._seen = experience.latest(experience.count - self._seen), experience.count
        steps = experience.steps[slots]
        # Ending a run of costs is an achievement that pays nothing itself.
        rewards = np.where(steps["achieved"] & (task.gains == 0), 1, experience.surprises(slots) / task.scale)
        edges = memory.edge_index(steps["source"], experience.action_codes(slots), steps["target"])
        values.observe(edges, rewards, steps["terminated"])
        bonus = curiosity * CURIOSITY * (1 - DISCOUNT) * rarity(memory.states["visits"])
        values.sweep(bonus, min(MAX_SWEEPS * len(memory), BACKUPS_PER_STEP * len(slots)))

        slots = experience.latest(RECENT_STEPS)
        states = memory.index(experience.steps["source"][slots])
        return slots[(states >= 0) & (values.best[states] == experience.action_codes(slots))]

    def to_arrays(self) -> dict[str, np.ndarray]:
        if self._values is None:
            return {}
        memory, outcomes = self._values.memory, self._values.outcomes
        totals = np.array([outcomes[name][: len(memory.edges)] for name in TOTALS])
        return {"outcomes": totals, "values": self._values.values[: len(memory)]}

    def restore(self, arrays: Arrays, memory: NeighbourMemory) -> None:
        """Take back what ``to_arrays`` gave, unless the encoder has since emptied the memory."""
        if (
            "outcomes" not in arrays
            or arrays["outcomes"].shape[1] > len(memory.edges)
            or len(arrays["values"]) > len(memory)
        ):
            return
        self._values = values = ExpectedValues(memory, DISCOUNT)
        values.observe(np.zeros(0, np.int64), np.zeros(0), np.zeros(0, bool))
        outcomes = values.outcomes[: arrays["outcomes"].shape[1]]
        for name, totals in zip(TOTALS, arrays["outcomes"], strict=True):
            outcomes[name] = totals
        np.add.at(outcomes["tries"], outcomes["choice"], outcomes["count"])
        values.values[: len(arrays["values"])] = arrays["values"]


def rarity(visits: np.ndarray) -> np.ndarray:
    """1 for a state never left, falling with the logarithm of its visits to 0 for the most visited."""
    logs = np.log1p(visits, dtype=np.float32)
    return 1 - logs / logs.max(initial=1)
