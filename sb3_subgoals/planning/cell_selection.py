"""Where return-then-explore returns to. The planner gets there by a snapshot, and the agent by replaying actions."""

from typing import Any

from sb3_subgoals.planning.compiling import jitable


@jitable
def selection_weight(seen: Any, chosen: Any) -> Any:
    """For a cell, or arrays of them: higher if it has seldom been seen, and seldom explored from.

    >>> selection_weight(15, 1)
    0.0625
    """
    return 1 / ((seen + 1) ** 0.75 * (chosen + 1))
