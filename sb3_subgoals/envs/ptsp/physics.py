"""The rules of the PTSP competition (Perez, Rohlfshagen and Lucas, 2012), as a compiled forward model.

A head-on approach at 60 degrees ties with the collision threshold, so the order of the arithmetic here decides games.
"""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from sb3_subgoals.planning.compiling import compiled_methods, jitable
from sb3_subgoals.planning.simulators.models import forward_model, random_index

N_ACTIONS = 6
CLOCK = 1000
THRUST = 0.025
FRICTION = 0.99
BOUNCE = 0.25
PROBE_RADIUS = 4.5
WAYPOINT_RADIUS = 7.0
WAYPOINT_REWARD = 10.0
TOP_SPEED = THRUST * FRICTION / (1 - FRICTION)

# The state vector. From VISITED on, each element holds one bit for each of 32 waypoints.
X, Y, VELOCITY_X, VELOCITY_Y, HEADING_X, HEADING_Y, TICKS_LEFT, REACHED, VISITED = range(9)
ALL_PROBES, NEAR_WAYPOINT = 0xFFFF, 0x10000

_TURNS = (0.0, -math.pi / 60, math.pi / 60) * 2
_TURN_COS = np.array([math.cos(turn) for turn in _TURNS])
_TURN_SIN = np.array([math.sin(turn) for turn in _TURNS])


@jitable
def rotate(x: float, y: float, cos: float, sin: float) -> tuple[float, float]:
    return x * cos - y * sin, x * sin + y * cos


def _probe_offsets(count: int = 16) -> np.ndarray:
    offsets = [(0.0, -PROBE_RADIUS)]
    while len(offsets) < count:
        offsets.append(rotate(*offsets[-1], math.cos(2 * math.pi / count), math.sin(2 * math.pi / count)))
    return np.array(offsets)


def _probes_ahead(octant: int) -> int:
    """One bit for each probe that is within 60 degrees of some course in an octant of :func:`probes_ahead`."""
    x, y = (1.0, math.tan(math.pi / 8))[:: -1 if octant & 4 else 1]
    middle = np.array([-x if octant & 1 else x, -y if octant & 2 else y])
    cosines = _PROBES @ middle / (PROBE_RADIUS * np.linalg.norm(middle))
    return int((1 << np.flatnonzero(cosines > math.cos(math.radians(60 + 22.5 + 1)))).sum())


_PROBES = _probe_offsets()
_PROBES_AHEAD = np.array([_probes_ahead(octant) for octant in range(8)])
_LOWEST_BIT = np.array([(byte & -byte).bit_length() - 1 for byte in range(256)], dtype=np.int8)


@jitable
def probes_ahead(x: float, y: float) -> int:
    return _PROBES_AHEAD[int(x < 0) + 2 * int(y < 0) + 4 * int(abs(y) > abs(x))]


@jitable
def on_map(grid: np.ndarray, column: int, row: int) -> bool:
    return 0 <= row < grid.shape[0] and 0 <= column < grid.shape[1]


@jitable
def is_wall(walls: np.ndarray, column: int, row: int) -> bool:
    return on_map(walls, column, row) and walls[row, column]


@jitable
def is_blocked(walls: np.ndarray, column: int, row: int) -> bool:
    return not on_map(walls, column, row) or walls[row, column]


@jitable
def unit(x: float, y: float) -> tuple[float, float]:
    length = math.sqrt(x * x + y * y)
    return (x, y) if length < 0.0001 else (x / length, y / length)


@jitable
def heads_for(velocity_x: float, velocity_y: float, offset_x: float, offset_y: float) -> bool:
    """Whether the course is within 60 degrees of a probe. Only a close call needs the rules' square roots."""
    dot, speed_squared = velocity_x * offset_x + velocity_y * offset_y, velocity_x**2 + velocity_y**2
    margin = dot * abs(dot) - speed_squared * (0.5 * PROBE_RADIUS) ** 2
    if abs(margin) > 1e-6:  # which also leaves the crawling ship to the rules
        return margin > 0
    course_x, course_y = unit(velocity_x, velocity_y)
    bearing_x, bearing_y = unit(offset_x, offset_y)
    return course_x * bearing_x + course_y * bearing_y > 0.5


@jitable
def reflects_x(walls: np.ndarray, column: int, row: int) -> bool:
    """Whether a hit on this cell flips the x component of the velocity, rather than the y component."""
    vertical = int(is_wall(walls, column, row - 1)) + int(is_wall(walls, column, row + 1))
    horizontal = int(is_wall(walls, column - 1, row)) + int(is_wall(walls, column + 1, row))
    return not on_map(walls, column, row) or vertical > horizontal


@jitable
def bounce(
    walls: np.ndarray, state: np.ndarray, probes: int, x: float, y: float, velocity_x: float, velocity_y: float
) -> bool:
    """Reflect the ship's velocity if one of the probes (a bit each) hits from the trial position; say if one did."""
    while probes:
        probe = _LOWEST_BIT[probes & 255] if probes & 255 else 8 + _LOWEST_BIT[probes >> 8]
        probes &= probes - 1
        probe_x, probe_y = x + _PROBES[probe, 0], y + _PROBES[probe, 1]
        column, row = math.floor(probe_x + 0.5), math.floor(probe_y + 0.5)
        if is_blocked(walls, column, row) and heads_for(velocity_x, velocity_y, probe_x - x, probe_y - y):
            flip = -1.0 if reflects_x(walls, column, row) else 1.0
            state[VELOCITY_X] *= flip * BOUNCE
            state[VELOCITY_Y] *= -flip * BOUNCE
            return True
    return False


@jitable
def is_visited(state: np.ndarray, waypoint: int) -> bool:
    return int(state[VISITED + waypoint // 32]) >> (waypoint % 32) & 1 == 1


@jitable
def collect(waypoints: np.ndarray, state: np.ndarray) -> int:
    """Mark the waypoints that the ship now reaches, and count them."""
    count = 0
    for waypoint in range(len(waypoints)):
        dx, dy = waypoints[waypoint, 0] - state[X], waypoints[waypoint, 1] - state[Y]
        if dx * dx + dy * dy < WAYPOINT_RADIUS * WAYPOINT_RADIUS and not is_visited(state, waypoint):
            state[VISITED + waypoint // 32] += 1 << (waypoint % 32)
            count += 1
    return count


@jitable
def noisy(action: int, noise: float, rng: np.random.Generator) -> int:
    return random_index(N_ACTIONS, rng) if noise > 0.0 and rng.random() < noise else action


@compiled_methods("tick")
@forward_model()
class Physics(NamedTuple):
    """One map with its waypoints. Build it with :func:`build_physics`."""

    walls: np.ndarray
    nearby: np.ndarray  # per cell, a bit for each probe that may hit and one for a waypoint: most ticks test nothing
    waypoints: np.ndarray
    action_noise: float
    action_repeat: int = 15  # the paper's, for searches that are given none

    def step(self, state: np.ndarray, action: int, rng: np.random.Generator) -> tuple[float, bool, bool]:
        return self.tick(state, noisy(action, self.action_noise, rng))

    def tick(self, state: np.ndarray, action: int) -> tuple[float, bool, bool]:
        action = min(max(action, 0), N_ACTIONS - 1)
        heading_x, heading_y = rotate(state[HEADING_X], state[HEADING_Y], _TURN_COS[action], _TURN_SIN[action])
        thrust = THRUST if action >= 3 else 0.0
        velocity_x = (state[VELOCITY_X] + thrust * heading_x) * FRICTION
        velocity_y = (state[VELOCITY_Y] + thrust * heading_y) * FRICTION
        x, y = state[X] + velocity_x, state[Y] + velocity_y
        state[HEADING_X], state[HEADING_Y] = heading_x, heading_y

        column, row = int(x), int(y)
        nearby = ALL_PROBES | NEAR_WAYPOINT
        if on_map(self.nearby, column, row):
            nearby = int(self.nearby[row, column])
        probes = nearby & probes_ahead(velocity_x, velocity_y) if nearby else 0
        if not (probes and bounce(self.walls, state, probes, x, y, velocity_x, velocity_y)):
            state[X], state[Y], state[VELOCITY_X], state[VELOCITY_Y] = x, y, velocity_x, velocity_y
        if nearby & NEAR_WAYPOINT:
            count = collect(self.waypoints, state)
            if count:
                state[REACHED] += count
                state[TICKS_LEFT] = CLOCK - 1
                return count * WAYPOINT_REWARD, state[REACHED] == len(self.waypoints), False
        state[TICKS_LEFT] -= 1
        return -1.0, False, state[TICKS_LEFT] <= 0

    def behaviour(self, state: np.ndarray) -> tuple[float, float]:
        """The ship's position, as in the paper."""
        return state[X], state[Y]


def near_walls(walls: np.ndarray) -> np.ndarray:
    """For each cell, one bit for each probe that can touch a wall or leave the map from somewhere in the cell."""
    margin = math.ceil(PROBE_RADIUS + 2)
    blocked = np.pad(walls, margin, constant_values=True)
    height, width = walls.shape
    probes = np.zeros(walls.shape, dtype=np.uint32)
    for probe, offset in enumerate(_PROBES + margin + 0.5):
        # The slack covers rounding. In the first row and column, int() also admits coordinates above -1.
        (left, top), (right, bottom) = (offset - 1e-6).astype(int), (offset + 1 + 1e-6).astype(int)
        for row, column in product(range(top, bottom + 1), range(left, right + 1)):
            probes |= blocked[row : row + height, column : column + width] * np.uint32(1 << probe)
    probes[0] = probes[:, 0] = ALL_PROBES
    return probes


def build_physics(walls: np.ndarray, near_wall: np.ndarray, waypoints: np.ndarray, action_noise: float) -> Physics:
    nearby = near_wall.copy()
    # The flag is read at the trial position, and after a bounce the ship is up to one tick's travel from there.
    reach = math.ceil(WAYPOINT_RADIUS + TOP_SPEED)
    for x, y in waypoints:
        nearby[max(y - reach, 0) : y + reach + 1, max(x - reach, 0) : x + reach + 1] |= NEAR_WAYPOINT
    return Physics(walls, nearby, np.array(waypoints, dtype=np.float64, order="C"), float(action_noise))


def initial_state(start: tuple[int, int], n_waypoints: int) -> np.ndarray:
    state = np.zeros(VISITED + math.ceil(n_waypoints / 32))
    state[[X, Y, HEADING_Y, TICKS_LEFT]] = *start, -1.0, CLOCK
    return state
