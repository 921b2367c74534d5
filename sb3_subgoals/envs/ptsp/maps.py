"""PTSP maps, and the competition's ``.map`` file format."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from sb3_subgoals.envs.ptsp.physics import PROBE_RADIUS, near_walls

MAX_SIDE = 4096
MAX_WAYPOINTS = 10_000
_MAX_BYTES = (MAX_SIDE + 8) ** 2
_WALLS, _START, _WAYPOINT, _FREE = "@TE", "S", "C", "."


@dataclass(frozen=True, eq=False)
class Map:
    """Walls, start and waypoints. x is the column and y the row, growing downwards.

    :param walls: Boolean array, (height, width)
    :param start: (x, y)
    :param waypoints: Integer array, (waypoints, 2), of (x, y)
    """

    walls: np.ndarray
    start: tuple[int, int]
    waypoints: np.ndarray

    def __deepcopy__(self, memo: dict[int, Any]) -> "Map":
        return self

    @cached_property
    def near_wall(self) -> np.ndarray:
        return near_walls(self.walls)

    @cached_property
    def reachable(self) -> np.ndarray:
        """(x, y) of the cells that the ship can fly to from the start without touching a wall."""
        regions, count = ndimage.label(clearance(self.walls) > PROBE_RADIUS + 2)
        cells = np.argwhere(regions)
        if count:  # the start itself may lie against a wall
            nearest = cells[np.argmin(np.square(cells - self.start[::-1]).sum(axis=1))]
            cells = np.argwhere(regions == regions[tuple(nearest)])
        return cells[:, ::-1]

    def random_waypoints(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Distinct reachable cells, drawn uniformly, none so near the start as to be reached without moving."""
        cells = self.reachable[np.square(self.reachable - self.start).sum(axis=1) > 20**2]
        if count > len(cells):
            raise ValueError(f"The map has room for {len(cells)} waypoints, and {count} were asked for.")
        return cells[rng.choice(len(cells), count, replace=False)]


def clearance(walls: np.ndarray) -> np.ndarray:
    """Each cell's distance to the nearest wall or to the outside."""
    return ndimage.distance_transform_edt(np.pad(~walls, 1))[1:-1, 1:-1]


def read_map(path: str | os.PathLike[str]) -> Map:
    """Read a competition ``.map`` file. A fault raises ValueError naming the file and the line."""
    path = Path(path)
    if path.stat().st_size > _MAX_BYTES:
        raise ValueError(f"{path} is too large to be a map of at most {MAX_SIDE} by {MAX_SIDE} cells.")
    try:
        return parse_map(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def parse_map(text: str) -> Map:
    r"""Parse the text of a ``.map`` file.

    >>> parse_map("type octile\nheight 2\nwidth 3\nmap\nS.@\n..C").waypoints.tolist()
    [[2, 1]]
    """
    lines = [line.strip() for line in text.rstrip().splitlines()]
    height, width, header = _parse_header(lines)
    rows = lines[header:]
    for number, row in enumerate(rows, header + 1):
        if len(row) != width:
            raise ValueError(f"line {number}: the row has {len(row)} cells, but the width is {width}")
        if unknown := row.strip(_WALLS + _START + _WAYPOINT + _FREE):
            raise ValueError(f"line {number}: unknown cell {unknown[0]!r}; a cell is one of . S C @ T E")
    if len(rows) != height:
        number = header + min(len(rows), height + 1)
        raise ValueError(f"line {number}: the map has {len(rows)} rows, but the height is {height}")

    cells = np.frombuffer("".join(rows).encode(), dtype=np.uint8).reshape(height, width)
    starts, waypoints = (np.argwhere(cells == ord(mark))[:, ::-1] for mark in (_START, _WAYPOINT))
    span = f"lines {header + 1} to {len(lines)}"
    if len(starts) == 0:
        raise ValueError(f"{span}: no start (S)")
    if len(starts) > 1:
        raise ValueError(f"line {header + 1 + starts[1, 1]}: a second start (S)")
    if len(waypoints) == 0:
        raise ValueError(f"{span}: no waypoint (C)")
    if len(waypoints) > MAX_WAYPOINTS:
        raise ValueError(f"{span}: {len(waypoints)} waypoints, and the limit is {MAX_WAYPOINTS}")
    return Map(np.isin(cells, list(_WALLS.encode())), (int(starts[0, 0]), int(starts[0, 1])), waypoints)


def _parse_header(lines: list[str]) -> tuple[int, int, int]:
    """Return the height, the width and the number of header lines."""
    sizes = {}
    for number, line in enumerate(lines, 1):
        match line.lower().split():
            case [] | ["type", _]:
                pass
            case ["height" | "width" as name, value]:
                if not (value.isdecimal() and len(value) < 10 and 1 <= int(value) <= MAX_SIDE):
                    raise ValueError(f"line {number}: the {name} must be from 1 to {MAX_SIDE}, not {value[:20]}")
                sizes[name] = int(value)
            case ["map"]:
                if len(sizes) < 2:
                    raise ValueError(f"line {number}: 'height' and 'width' must come before 'map'")
                return sizes["height"], sizes["width"], number
            case _:
                raise ValueError(f"line {number}: expected 'type', 'height', 'width' or 'map', not {line[:20]!r}")
    raise ValueError(f"line {max(len(lines), 1)}: the file ends before the line 'map'")
