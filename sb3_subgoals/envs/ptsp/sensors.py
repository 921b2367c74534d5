"""The ship's observation: mostly in its own frame, so that what a policy learns holds all over the map."""

import math

import numpy as np

from sb3_subgoals.envs.ptsp import physics
from sb3_subgoals.envs.ptsp.physics import Physics, is_blocked, is_visited, rotate, unit
from sb3_subgoals.planning.compiling import jitable

N_TARGETS = 3
N_RAYS = 8
RAY_LENGTH = 100
_TARGETS = 8
_RAYS = _TARGETS + 3 * N_TARGETS
OBSERVATION_SIZE = _RAYS + N_RAYS


@jitable
def next_nearest(waypoints: np.ndarray, state: np.ndarray, distance: float, waypoint: int) -> tuple[float, int]:
    """The unvisited waypoint that follows (distance, waypoint) in order of distance; its index is -1 if none does."""
    best = (math.inf, -1)
    for other in range(len(waypoints)):
        gap = math.hypot(waypoints[other, 0] - state[physics.X], waypoints[other, 1] - state[physics.Y])
        if (distance, waypoint) < (gap, other) < best and not is_visited(state, other):
            best = (gap, other)
    return best


@jitable
def free_distance(walls: np.ndarray, x: float, y: float, direction_x: float, direction_y: float) -> int:
    for distance in range(RAY_LENGTH):
        if is_blocked(
            walls, math.floor(x + distance * direction_x + 0.5), math.floor(y + distance * direction_y + 0.5)
        ):
            return distance
    return RAY_LENGTH


@jitable
def sense(model: Physics, state: np.ndarray, observation: np.ndarray) -> None:
    """Fill a zeroed observation. Every element lies in [-1, 1]."""
    x, y, cos, sin = state[physics.X], state[physics.Y], state[physics.HEADING_X], state[physics.HEADING_Y]
    forward, rightward = rotate(state[physics.VELOCITY_X], state[physics.VELOCITY_Y], cos, -sin)
    observation[0], observation[1] = x / model.walls.shape[1], y / model.walls.shape[0]
    observation[2], observation[3] = cos, sin
    observation[4], observation[5] = forward / physics.TOP_SPEED, rightward / physics.TOP_SPEED
    observation[6] = state[physics.TICKS_LEFT] / physics.CLOCK
    observation[7] = state[physics.REACHED] / len(model.waypoints)

    distance, waypoint = -1.0, -1
    for first in range(_TARGETS, _RAYS, 3):
        distance, waypoint = next_nearest(model.waypoints, state, distance, waypoint)
        if waypoint < 0:
            break
        bearing_x, bearing_y = unit(model.waypoints[waypoint, 0] - x, model.waypoints[waypoint, 1] - y)
        observation[first], observation[first + 1] = rotate(bearing_x, bearing_y, cos, -sin)
        observation[first + 2] = RAY_LENGTH / (RAY_LENGTH + distance)

    for ray in range(N_RAYS):
        angle = 2 * math.pi * ray / N_RAYS
        direction_x, direction_y = rotate(cos, sin, math.cos(angle), math.sin(angle))
        observation[_RAYS + ray] = free_distance(model.walls, x, y, direction_x, direction_y) / RAY_LENGTH
