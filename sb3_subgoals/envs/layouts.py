"""ASCII layouts of grid worlds: reading them, and generating rooms joined by doors."""

import textwrap
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from sb3_subgoals.checks import check_count

MAX_CELLS = 4_000_000
WALL, FLOOR, START, GOAL, DOOR = "#.SGD"

FOUR_ROOMS = """
################
#S......#......#
#.......#......#
#.......#......#
#.......D......#
#.......#......#
#.......#......#
#.......#......#
####D#######D###
#.......#......#
#.......#......#
#.......#......#
#.......D......#
#.......#......#
#.......#.....G#
################
"""


def read_layout(layout: str | Sequence[str]) -> np.ndarray:
    """A 2-D array of characters, from a text or its lines.

    ``#`` is a wall, ``.`` or a space is floor, ``S`` a start and ``G`` a goal. ``D`` is floor that is marked as a door.
    Indentation and surrounding blank lines are ignored.
    """
    text = layout if isinstance(layout, str) else "\n".join(line.rstrip("\r\n") for line in layout)
    if len(text) > 2 * MAX_CELLS:
        raise ValueError(f"a layout may have at most {MAX_CELLS:,} cells")
    lines = textwrap.dedent("\n".join(text.removeprefix("\ufeff").splitlines())).splitlines()
    filled = [number for number, line in enumerate(lines) if line.strip()]
    if not filled:
        raise ValueError("the layout is empty")
    rows = [line.rstrip() for line in lines[filled[0] : filled[-1] + 1]]
    for number, row in enumerate(rows, start=filled[0] + 1):
        if unknown := set(row) - {WALL, FLOOR, START, GOAL, DOOR, " "}:
            raise ValueError(
                f"layout line {number} has {min(unknown)!r}; a layout is a text of '#', '.', ' ', 'S', 'G' and 'D'"
            )
        if len(row) != len(rows[0]):
            raise ValueError(f"layout line {number} has {len(row)} cells, but the first row has {len(rows[0])}")
    if len(rows) * len(rows[0]) > MAX_CELLS:
        raise ValueError(f"a layout may have at most {MAX_CELLS:,} cells")
    return np.array([row.replace(" ", FLOOR) for row in rows]).view("U1").reshape(len(rows), -1)


def generate_rooms(rows: int, columns: int, *, sides: tuple[int, int] = (4, 11), seed: int | None = None) -> str:
    """A layout of ``rows`` by ``columns`` rooms of unequal size, with a door at a random place in each inner wall.

    >>> print(generate_rooms(1, 2, sides=(1, 1)))
    #####
    #SDG#
    #####

    :param sides: The least and greatest length of a room's side.
    """
    shortest = check_count("sides[0]", sides[0])
    longest = check_count("sides[1]", sides[1], low=shortest)
    counts = check_count("rows", rows, high=MAX_CELLS), check_count("columns", columns, high=MAX_CELLS)
    rng = np.random.default_rng(seed)
    ys, xs = (np.cumsum([0, *rng.integers(shortest, longest + 1, count) + 1]) for count in counts)
    if (ys[-1] + 1) * (xs[-1] + 1) > MAX_CELLS:
        raise ValueError(f"a layout may have at most {MAX_CELLS:,} cells")
    cells = np.full((ys[-1] + 1, xs[-1] + 1), FLOOR)
    cells[ys] = cells[:, xs] = WALL
    for grid, walls, crossings in ((cells, ys, xs), (cells.T, xs, ys)):
        for low, high in pairwise(crossings):
            grid[walls[1:-1], rng.integers(low + 1, high, len(walls) - 2)] = DOOR
    cells[1, 1], cells[-2, -2] = START, GOAL
    return "\n".join("".join(row) for row in cells)
