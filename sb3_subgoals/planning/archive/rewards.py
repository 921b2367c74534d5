"""What rewards are worth beside the *baseline*, the usual reward of a step. Functions take numbers or arrays."""

from typing import Any

from sb3_subgoals.planning.compiling import jitable

DISCOUNT = 1 - 1e-4  # per env step: all but undiscounted, yet sooner is better
SPARSE_FACTOR = 4.0  # a sparse reward is this many times the mean advantage, which a dense one seldom is
ROUNDING = 1e-9  # a relative difference this small is no gain


@jitable
def advantage(reward: Any, steps: Any, baseline: float) -> Any:
    """Reward beyond what that many steps usually pay.

    >>> advantage(7.0, 4, baseline=-1.0)
    11.0
    """
    excess = reward - steps * baseline
    return excess * (abs(excess) > ROUNDING * abs(reward))


@jitable
def is_sparse(excess: Any, steps: Any, baseline: float, mean_advantage: float) -> Any:
    """Whether an advantage is a rare and large one, and more than a saving on the cost of a step.

    :param mean_advantage: The mean size of a step's advantage, which is near 0 unless rewards are dense
    """
    return (excess > SPARSE_FACTOR * mean_advantage * steps) & (excess >= -baseline * (1 - ROUNDING))


@jitable
def is_cheaper(cost: float, other: float) -> bool:
    return cost < other * (1 - ROUNDING)


@jitable
def ending_value(baseline: float, discount: float) -> float:
    """Termination stops the usual step reward: a gain if steps cost, and a loss if they pay.

    >>> ending_value(-1.0, discount=0.5)
    2.0
    """
    return -baseline / (1 - discount)
