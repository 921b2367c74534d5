"""Seeded built-in maps, of the competition's size and kinds."""

from dataclasses import replace

import numpy as np
from scipy import ndimage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import minimum_spanning_tree

from sb3_subgoals.envs.ptsp.maps import Map, clearance

SIDE = 512


def _open(rng: np.random.Generator) -> np.ndarray:
    return np.zeros((SIDE, SIDE), dtype=bool)


def _obstacles(rng: np.random.Generator) -> np.ndarray:
    walls = _open(rng)
    for _ in range(22):
        (x, y), (width, height) = rng.integers(0, SIDE - 20, 2), rng.integers(12, 80, 2)
        walls[y : y + height, x : x + width] = True
    return walls


def _caves(rng: np.random.Generator) -> np.ndarray:
    """Round chambers joined by tunnels, warped by smooth noise."""
    centres = _spread(rng.uniform(60, SIDE - 60, (200, 2)), 13)
    lengths = np.linalg.norm(centres[:, None] - centres, axis=-1)
    tunnels = [
        np.linspace(centres[first], centres[second], 200)
        for first, second in _connect(np.triu(lengths * (lengths < 260)), 0.5 * (lengths < 170), rng)
    ]
    rock = np.ones((SIDE, SIDE), dtype=bool)
    rock[tuple(np.concatenate(tunnels).astype(int).T)] = False
    walls = ndimage.distance_transform_edt(rock) > 16
    cells = np.indices(walls.shape)
    for centre in centres:
        walls &= np.hypot(*(cells - centre[:, None, None])) > rng.uniform(28, 48)
    warp = [ndimage.zoom(rng.normal(0, 8, (8, 8)), SIDE / 8) for _ in range(2)]
    return ndimage.map_coordinates(walls, cells + np.array(warp), order=0, cval=True)


def _maze(rng: np.random.Generator, rooms: int = 12) -> np.ndarray:
    """A grid of rooms with thin walls, opened along a spanning tree and here and there besides."""
    pitch = SIDE // rooms
    walls = _open(rng)
    walls[::pitch] = walls[:, ::pitch] = walls[rooms * pitch :] = walls[:, rooms * pitch :] = True
    corners = np.argwhere(np.ones((rooms, rooms))) * pitch
    adjacent = np.abs(corners[:, None] - corners).sum(axis=-1) == pitch
    for first, second in _connect(np.triu(adjacent * rng.uniform(1, 2, adjacent.shape)), 0.25 * adjacent, rng):
        (top, left), (bottom, right) = corners[min(first, second)], corners[max(first, second)] + pitch
        walls[top + 1 : bottom, left + 1 : right] = False
    return walls


def _connect(weights: np.ndarray, extra_chance: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The edges of a minimum spanning tree, and a few others that make loops."""
    tree = minimum_spanning_tree(coo_array(weights)).toarray() > 0
    return np.argwhere(tree | np.triu(rng.random(weights.shape) < extra_chance, 1))


def _spread(points: np.ndarray, count: int) -> np.ndarray:
    """Choose points one by one, each as far as possible from those before."""
    chosen, gaps = [0], np.full(len(points), np.inf)
    while len(chosen) < count:
        gaps = np.minimum(gaps, np.linalg.norm(points - points[chosen[-1]], axis=1))
        chosen.append(int(np.argmax(gaps)))
    return points[chosen]


BUILT_IN = {"open": _open, "obstacles": _obstacles, "caves": _caves, "maze": _maze}


def generate_map(kind: str, *, seed: int = 0, n_waypoints: int = 10) -> Map:
    """Generate a 512 by 512 map on which every waypoint can be reached.

    :param kind: "open", "obstacles", "caves" or "maze"

    >>> generate_map("open", n_waypoints=3).waypoints.shape
    (3, 2)
    """
    if kind not in BUILT_IN:
        raise ValueError(f"Unknown kind of map {kind!r}. The kinds are {', '.join(BUILT_IN)}.")
    rng = np.random.default_rng(seed)
    walls = np.pad(BUILT_IN[kind](rng)[4:-4, 4:-4], 4, constant_values=True)
    regions, _ = ndimage.label(clearance(walls) > 12)
    largest = 1 + np.argmax(np.bincount(regions.ravel())[1:])
    cells = np.argwhere(regions == largest)
    y, x = cells[rng.choice(len(cells))]
    empty = Map(walls, (int(x), int(y)), np.empty((0, 2), dtype=int))
    return replace(empty, waypoints=_spread(empty.random_waypoints(3 * n_waypoints, rng), n_waypoints))
