"""Frames of a PTSP game, drawn with numpy alone."""

import numpy as np

from sb3_subgoals.envs.ptsp import physics
from sb3_subgoals.envs.ptsp.physics import Physics, is_visited

FLOOR, WALL = (246, 244, 238), (62, 68, 81)
WAYPOINT, VISITED_WAYPOINT = (214, 69, 65), (160, 200, 160)
SHIP, NOSE = (31, 119, 180), (255, 170, 0)


def draw_disc(frame: np.ndarray, centre: np.ndarray, radius: float, colour: tuple[int, int, int]) -> None:
    left, top = np.maximum(centre - radius, 0).astype(int)
    patch = frame[top : top + int(2 * radius) + 2, left : left + int(2 * radius) + 2]
    rows, columns = np.indices(patch.shape[:2])
    patch[np.hypot(columns + left - centre[0], rows + top - centre[1]) <= radius] = colour


def draw_frame(model: Physics, state: np.ndarray) -> np.ndarray:
    """An RGB image with one pixel to a cell."""
    frame = np.array([FLOOR, WALL], dtype=np.uint8).take(model.walls.view(np.uint8), axis=0)
    for index, waypoint in enumerate(model.waypoints):
        draw_disc(frame, waypoint, 5, VISITED_WAYPOINT if is_visited(state, index) else WAYPOINT)
    position, heading = state[[physics.X, physics.Y]], state[[physics.HEADING_X, physics.HEADING_Y]]
    draw_disc(frame, position, physics.PROBE_RADIUS, SHIP)
    draw_disc(frame, position + physics.PROBE_RADIUS * heading, 2, NOSE)
    return frame
