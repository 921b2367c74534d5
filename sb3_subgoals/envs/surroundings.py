"""What lies where in a MiniGrid view, by region and not by cell.

An MLP learns each cell of the view apart, so a key seen two cells to the left teaches it nothing of one three cells to
the left. A summary by region carries that over.
"""

import numpy as np

from sb3_subgoals._support.jit import kernel
from sb3_subgoals.envs.missions import PHRASES, Mission

# By MiniGrid's codes for an object and its state: a wall, an open, closed or locked door, a key, ball, box, goal or
# lava. Anything else is -1.
THINGS = np.full((11, 3), -1)
THINGS[2], THINGS[4], THINGS[5:10] = 0, (1, 2, 3), np.arange(4, 9)[:, None]
N_THINGS = 9
CARRIED, IN_FRONT, AHEAD, LEFT, RIGHT, LEVEL_LEFT, LEVEL_RIGHT = REGIONS = range(7)
SUMMARY_SIZE = len(REGIONS) * (N_THINGS + PHRASES)
PRESENT = 3  # about the size of the view's own codes


def summarise(view: np.ndarray, mission: Mission) -> np.ndarray:
    """For each region: whether it holds each kind of thing, and something that each phrase of the mission describes."""
    return _summarise(view, THINGS, mission.named).ravel()


@kernel
def _summarise(view: np.ndarray, things: np.ndarray, named: np.ndarray) -> np.ndarray:
    """The agent stands in the middle of the last row, and that cell shows what it carries."""
    summary = np.zeros((LEVEL_RIGHT + 1, N_THINGS + PHRASES), np.float32)
    middle, level = view.shape[0] // 2, view.shape[1] - 1
    for x in range(view.shape[0]):
        for y in range(view.shape[1]):
            kind, colour, state = view[x, y, 0], view[x, y, 1], view[x, y, 2]
            if things[kind, state] < 0:
                continue
            if x == middle:
                wide = CARRIED if y == level else AHEAD
                narrow = IN_FRONT if y == level - 1 else wide
            else:
                wide = LEFT if x < middle else RIGHT
                narrow = wide if y < level else LEVEL_LEFT if x < middle else LEVEL_RIGHT
            for region in (wide, narrow):
                summary[region, things[kind, state]] = PRESENT
                for phrase in range(PHRASES):
                    if named[phrase, kind, colour]:
                        summary[region, N_THINGS + phrase] = PRESENT
    return summary
