"""A beam's path as a route to follow under chance, and a simulator whose leaf value is the progress along it.

A route is a row of points in behaviour space, one action apart. Its *targets* are the points where it gains.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from sb3_subgoals.planning.archive.cells import cells_apart
from sb3_subgoals.planning.archive.rewards import advantage, ending_value
from sb3_subgoals.planning.compiling import compiled_methods, lean_kernel
from sb3_subgoals.planning.simulators.models import RUNNING, TERMINATED

ACTION_DISCOUNT = 0.9  # steep, so that one action's progress shows above the noise of a few samples
DETOUR_COST = 1.5  # in actions, for each action's distance off the route; above 1, so that cutting corners never pays
LOOKAHEAD = 3  # points that one action may advance by; one further on might lie through a wall
MAX_POINTS = 4096  # the arrays are of a fixed size; a longer path is followed this far

# How far along the route a state is: its point, its next target, and the actions to go to that.
# When no target is left, ``target`` is the route's length.
PROGRESS = np.dtype([("point", "i8"), ("target", "i8"), ("to_go", "f8")])
WORKING, ACTUAL = range(2)  # its rows: for the simulator's working state, and for the live env
ROUTE = np.dtype(
    [
        ("length", "i8"),
        ("action_length", "f8"),  # in cells
        ("baseline", "f8"),  # the usual reward of a step
        ("ending_value", "f8"),
        ("reward_scale", "f8"),
    ]
)
# A target's value is its gain and the discounted value of the next.
POINT = np.dtype([("gain", "f8"), ("value", "f8"), ("next_target", "i8")])


@lean_kernel
def move_along(
    progress: np.ndarray, positions: np.ndarray, cell_size: np.ndarray, action_length: float, behaviour: np.ndarray
) -> None:
    """Move the working state to the point just ahead from which its target is nearest, but not past the target."""
    now = progress[WORKING]
    now.to_go = math.inf
    for point in range(now.point, min(now.point + LOOKAHEAD, now.target + 1)):
        detour = DETOUR_COST * cells_apart(behaviour, positions[point], cell_size) / action_length
        to_go = now.target + 1 - point + detour
        if to_go < now.to_go:
            now.point, now.to_go = point, to_go


@compiled_methods("calls", "load", "save", "advance", "locate", "rollout_action", "leaf_value")
class RouteSimulator(NamedTuple):
    """A simulator whose rewards are scaled advantages, and whose leaf value is that of the route's next target."""

    inner: Any
    n_actions: int
    route: np.ndarray  # (1,) of ROUTE
    progress: np.ndarray  # (2,) of PROGRESS
    points: np.ndarray  # of POINT
    positions: np.ndarray  # each point's behaviour
    cell_size: np.ndarray
    behaviour: np.ndarray  # scratch space

    def calls(self) -> int:
        return self.inner.calls()

    def load(self, slot: int) -> None:
        """Every simulation starts from the live state."""
        self.inner.load(slot)
        self.progress[WORKING] = self.progress[ACTUAL]

    def save(self, slot: int) -> None:
        self.inner.save(slot)

    def advance(self, action: int, repeat: int, rng: np.random.Generator) -> tuple[float, int, int]:
        route, now = self.route[0], self.progress[WORKING]
        reward, steps, outcome = self.inner.advance(action, repeat, rng)
        gain = advantage(reward, steps, route["baseline"])
        if outcome == TERMINATED:
            gain += route["ending_value"]
        target = self.points[now["target"]]
        # Half will do, since the beam's gain was that of a lucky sample.
        if now["target"] < route["length"] and gain >= target["gain"] / 2:
            now["point"], now["target"] = now["target"], target["next_target"]
        if now["target"] < route["length"] and outcome == RUNNING:
            self.locate()
        return gain * route["reward_scale"], steps, outcome

    def locate(self) -> None:
        """Bring the working state's progress up to date with its behaviour."""
        self.inner.describe(self.behaviour)
        move_along(self.progress, self.positions, self.cell_size, self.route[0]["action_length"], self.behaviour)

    def rollout_action(self, rng: np.random.Generator) -> int:
        return self.inner.rollout_action(rng)

    def leaf_value(self) -> float:
        now = self.progress[WORKING]
        return self.route[0]["reward_scale"] * self.points[now["target"]]["value"] * ACTION_DISCOUNT ** now["to_go"]


def new_route(inner: Any, behaviour_size: int, baseline: float, repeat: int) -> RouteSimulator:
    """One with no points yet."""
    route = np.zeros(1, ROUTE)
    route["action_length"], route["baseline"] = 1.0, baseline
    route["ending_value"] = ending_value(baseline * repeat, ACTION_DISCOUNT)
    return RouteSimulator(
        inner=inner,
        n_actions=inner.n_actions,
        route=route,
        progress=np.zeros(2, PROGRESS),
        points=np.zeros(MAX_POINTS + 1, POINT),
        positions=np.zeros((MAX_POINTS, behaviour_size)),
        cell_size=np.ones(behaviour_size),
        behaviour=np.zeros(behaviour_size),
    )


def set_route(simulator: RouteSimulator, positions: np.ndarray, gains: np.ndarray) -> None:
    """Put the live env at the start of a new route, given each point's behaviour and gain."""
    points, length = simulator.points, len(gains)
    simulator.route["length"], simulator.positions[:length] = length, positions
    points[: length + 1] = 0, 0, length
    points["gain"][:length] = gains
    following = length
    for target in np.flatnonzero(gains)[::-1].tolist():
        value = gains[target] + ACTION_DISCOUNT ** (following - target) * points["value"][following]
        points["value"][target], points["next_target"][target], following = value, following, target
    actual = simulator.progress[ACTUAL]
    actual["point"], actual["target"] = 0, following
