"""ASCII layouts of grid worlds: reading them, and generating rooms joined by doors."""

import os
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from sb3_subgoals._support.checks import check_count
from sb3_subgoals.envs.map_files import has_header, parse_cells, parse_file, walls_of

Layout = str | Sequence[str] | os.PathLike[str]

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


def read_layout(layout: Layout) -> np.ndarray:
    """A 2-D array of characters, from a text, its lines, or the ``Path`` of a file.

    ``#`` is a wall, ``.`` or a space is floor, ``S`` a start and ``G`` a goal. ``D`` is floor that is marked as a door.
    Indentation, surrounding blank lines and a space between all cells are ignored. A Moving AI map is read too.

    >>> read_layout("S . #").tolist()
    [['S', '.', '#']]
    """
    if isinstance(layout, os.PathLike):
        return parse_file(layout, read_layout)
    text = layout if isinstance(layout, str) else "\n".join(line.rstrip("\r\n") for line in layout)
    if len(text) > 2 * MAX_CELLS:
        raise ValueError(f"a layout may have at most {MAX_CELLS:,} cells")
    text = text.removeprefix("\ufeff")
    cells = _map_cells(text) if has_header(text) else _drawn_cells(text)
    if cells.size > MAX_CELLS:
        raise ValueError(f"a layout may have at most {MAX_CELLS:,} cells")
    return cells


def _map_cells(text: str) -> np.ndarray:
    codes = parse_cells(text)[0]
    cells = np.where(walls_of(codes), WALL, FLOOR)
    for mark in (START, GOAL):  # in this format they are kinds of terrain, so only a lone one is taken as a mark
        if (marked := codes == ord(mark)).sum() == 1:
            cells[marked] = mark
    return cells


def _drawn_cells(text: str) -> np.ndarray:
    lines = text.splitlines()
    filled = [number for number, line in enumerate(lines) if line.strip()]
    if not filled:
        raise ValueError("the layout is empty")
    margin = min(len(lines[number]) - len(lines[number].lstrip()) for number in filled)
    end = max(len(lines[number].rstrip()) for number in filled)
    rows = [line[margin:end] for line in lines[filled[0] : filled[-1] + 1]]
    for number, row in enumerate(rows, start=filled[0] + 1):
        if unknown := set(row) - {WALL, FLOOR, START, GOAL, DOOR, " "}:
            raise ValueError(
                f"layout line {number} has {min(unknown)!r}; a layout is a text of '#', '.', ' ', 'S', 'G' and 'D', "
                "or the pathlib.Path of a file"
            )
    if _is_spaced(rows):
        rows = [row[::2] for row in rows]
    width = max(map(len, rows))
    for number, row in enumerate(rows, start=filled[0] + 1):
        if len(row) != width:
            raise ValueError(f"layout line {number} has {len(row)} cells, but the widest row has {width}")
    return np.array([row.replace(" ", FLOOR) for row in rows]).view("U1").reshape(len(rows), -1)


def _is_spaced(rows: list[str]) -> bool:
    """Whether every other column only parts the cells. With no dots and no broken wall, as in "S G", it is floor."""
    return not any(row[1::2].strip() for row in rows) and any(FLOOR in row or f"{WALL} {WALL}" in row for row in rows)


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
