"""PTSP maps, and the competition's ``.map`` file format."""

import os
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import ndimage

from sb3_subgoals.envs.map_files import parse_cells, parse_file, walls_of
from sb3_subgoals.envs.ptsp.physics import PROBE_RADIUS, near_walls

MAX_WAYPOINTS = 10_000
_LEAST_CLEARANCE = PROBE_RADIUS + 2
_START, _WAYPOINT = "SC"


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

    def __deepcopy__(self, memo: dict[int, Any]) -> Map:
        return self

    @cached_property
    def near_wall(self) -> np.ndarray:
        return near_walls(self.walls)

    @cached_property
    def reachable(self) -> np.ndarray:
        """(x, y) of the cells that the ship can fly to from the start without touching a wall."""
        regions, count = ndimage.label(clearance(self.walls) > _LEAST_CLEARANCE)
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


def read_map(path: str | os.PathLike[str], *, needs_waypoints: bool = True) -> Map:
    """Read a ``.map`` file. A fault raises ValueError naming the file and the line.

    :param needs_waypoints: If false, the map may have none, as Moving AI's do not. It then needs no start either.
    """
    return parse_file(path, partial(parse_map, needs_waypoints=needs_waypoints))


def parse_map(text: str, *, needs_waypoints: bool = True) -> Map:
    r"""Parse the text of a ``.map`` file.

    >>> parse_map("type octile\nheight 2\nwidth 3\nmap\nS.@\n..C").waypoints.tolist()
    [[2, 1]]
    """
    cells, header = parse_cells(text)
    walls, span = walls_of(cells), f"lines {header + 1} to {header + len(cells)}"
    starts, waypoints = (np.argwhere(cells == ord(mark))[:, ::-1] for mark in (_START, _WAYPOINT))
    if len(waypoints) == 0:
        if needs_waypoints:
            raise ValueError(f"{span}: no waypoint (C). The env can draw some, with random_waypoints=True")
        if len(starts) != 1:  # several are Moving AI's swamp
            return Map(walls, _roomiest_cell(walls), waypoints)
    if len(starts) == 0:
        raise ValueError(f"{span}: no start (S)")
    if len(starts) > 1:
        raise ValueError(f"line {header + 1 + starts[1, 1]}: a second start (S)")
    if len(waypoints) > MAX_WAYPOINTS:
        raise ValueError(f"{span}: {len(waypoints)} waypoints, and the limit is {MAX_WAYPOINTS}")
    return Map(walls, (int(starts[0, 0]), int(starts[0, 1])), waypoints)


def _roomiest_cell(walls: np.ndarray) -> tuple[int, int]:
    """(x, y) of the cell farthest from walls, in the largest region that the ship can fly through."""
    room = clearance(walls)
    regions, count = ndimage.label(room > _LEAST_CLEARANCE)
    if not count:
        raise ValueError(f"the ship fits nowhere: it needs a cell more than {_LEAST_CLEARANCE} from every wall")
    largest = 1 + np.argmax(np.bincount(regions.ravel())[1:])
    y, x = divmod(int(np.argmax(room * (regions == largest))), walls.shape[1])
    return x, y
