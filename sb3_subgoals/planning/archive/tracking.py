"""The default search where chance plays a part.

A beam keeps its luckiest samples, so its plan is no more than a route that *might* be flown. Here the route only
gives leaf values. Every action comes from the mean returns of a short UCT search on fresh samples.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from sb3_subgoals.planning.archive.beam import Beam, Path, Scales
from sb3_subgoals.planning.archive.cells import cells_apart
from sb3_subgoals.planning.archive.elites import advantage, ending_value
from sb3_subgoals.planning.compiling import compiled_methods, jitable, kernel
from sb3_subgoals.planning.mcts.expansions import ActionExpansion
from sb3_subgoals.planning.mcts.search import Limits, search
from sb3_subgoals.planning.search import Search
from sb3_subgoals.planning.simulators.models import LIVE, RUNNING, TERMINATED, runtime
from sb3_subgoals.planning.tree import ROOT, Tree, clear, new_tree, select_child

DECAY = 0.9  # the discount for one action
DETOUR = 1.5  # actions charged for each action's distance off the route
LOOKAHEAD = 3
MAX_ROUTE = 4096
LIMITS = Limits(depth=5, exploration=0.7, discount=DECAY, rollout_discount=1.0, rollouts=False, step_reward=0.0)
WIDTH = 64

ROUTE = np.dtype(
    [(name, np.float64) for name in ("prize", "baseline", "scale", "stride", "to_go", "live_to_go")]
    + [(name, np.int64) for name in ("length", "place", "live_place", "repeat")]
)


@kernel
def move_along(route: np.ndarray, points: np.ndarray, cell_size: np.ndarray, behaviour: np.ndarray) -> None:
    """Advance the place on the route, but never by much, as that might be through a wall; update the actions to go."""
    status = route[0]
    status.to_go = math.inf
    for place in range(status.place, min(status.place + LOOKAHEAD, status.length)):
        to_go = status.length - place + DETOUR * cells_apart(behaviour, points[place], cell_size) / status.stride
        if to_go < status.to_go:
            status.place, status.to_go = place, to_go


@jitable
def action_worth(excess: float, terminated: bool, baseline: float, repeat: int) -> float:
    return excess + ending_value(baseline * repeat, DECAY) if terminated else excess


@compiled_methods("calls", "load", "save", "advance", "rollout_action", "leaf_value")
class RouteSimulator(NamedTuple):
    """A simulator whose leaf value is the route's prize, discounted by the actions still to go."""

    inner: Any
    n_actions: int
    route: np.ndarray  # (1,) of ROUTE
    points: np.ndarray
    cell_size: np.ndarray
    behaviour: np.ndarray

    def calls(self) -> int:
        return self.inner.calls()

    def load(self, slot: int) -> None:
        self.inner.load(slot)
        status = self.route[0]
        status["place"], status["to_go"] = status["live_place"], status["live_to_go"]

    def save(self, slot: int) -> None:
        self.inner.save(slot)

    def advance(self, action: int, ticks: int, rng: np.random.Generator) -> tuple[float, int, int]:
        status = self.route[0]
        reward, steps, outcome = self.inner.advance(action, ticks, rng)
        excess = advantage(reward, steps, status["baseline"])
        gain = action_worth(excess, outcome == TERMINATED, status["baseline"], status["repeat"])
        if gain >= status["prize"] / 2:
            status["to_go"] = math.inf  # the prize is won, and must not be counted again at the leaf
        elif status["to_go"] < math.inf and outcome == RUNNING:
            self.inner.describe(self.behaviour)
            move_along(self.route, self.points, self.cell_size, self.behaviour)
        return gain * status["scale"], steps, outcome

    def rollout_action(self, rng: np.random.Generator) -> int:
        return self.inner.rollout_action(rng)

    def leaf_value(self) -> float:
        status = self.route[0]
        return status["scale"] * status["prize"] * DECAY ** status["to_go"]


class TrackingSearch(Search):
    """Spends half of each step's calls on beams for a shorter route, and the rest on choosing the action."""

    def __init__(self, beam: Beam, scales: Scales, width: int | None, policy: bool = False):
        self.beam, self.scales, self.width, self.policy = beam, scales, width or WIDTH, policy
        self._tree, self._expansion = new_tree(1, 0), ActionExpansion(scales.repeat)

    @property
    def tree(self) -> Tree:
        return self._tree

    @property
    def least_calls(self) -> int:
        return 4 * LIMITS.depth * self.scales.repeat

    def restart(self, simulator: Any) -> None:
        self.simulator = simulator
        self.beam.use(simulator)
        size = len(self.beam.archive.cell_size)
        arrays = np.zeros(1, dtype=ROUTE), np.zeros((MAX_ROUTE, size)), np.ones(size), np.zeros(size)
        self._guided: Any = RouteSimulator(simulator, simulator.n_actions, *arrays)
        self._route = self._guided.route[0]
        self._route["baseline"], self._route["repeat"] = self.scales.baseline, self.scales.repeat
        self._route["prize"] = self._route["stride"] = 1.0
        self._search = runtime(search, simulator)
        self._growing = self._promising = self._located = False
        self._due = 0.0  # actions until the route's prize, had all gone to plan
        clear(self.tree)

    def think(self, calls: int, rng: np.random.Generator, last: bool = True) -> None:
        stop = self.simulator.calls() + calls
        if not self._located:
            clear(self.tree)
            self._locate()
        if not self._growing:
            self.simulator.load(LIVE)
            self.beam.begin(self.scales, self.width, self._guided.points[:0], rng)
        self._growing = not self.beam.grow(calls // 2, rng, enough=1e-9)
        if not self._growing or self._route["length"] == 0:
            self._consider(self.beam.best_path())
        calls = stop - self.simulator.calls()
        limits = LIMITS._replace(
            depth=max(min(LIMITS.depth, calls // (4 * self.scales.repeat)), 1), rollouts=self.policy
        )
        self._search(self._guided, self.tree, self._expansion, limits, np.empty(0, np.int64), True, calls, last, rng)

    def act(self, rng: np.random.Generator) -> int:
        self._located = False
        self._due -= 1 / self.scales.repeat
        if self.tree.nodes[ROOT]["children"] == 0:
            return int(rng.integers(self.simulator.n_actions))
        return int(self.tree.actions[select_child(self.tree.nodes, ROOT, 0.0, rng.random()), 0])

    def _locate(self) -> None:
        """Find the live env's place on the route."""
        guided, route = self._guided, self._route
        guided.load(LIVE)
        self.simulator.describe(guided.behaviour)
        move_along(guided.route, guided.points, guided.cell_size, guided.behaviour)
        route["live_place"], route["live_to_go"] = route["place"], min(route["to_go"], MAX_ROUTE)
        # UCT's formula adds 1 to the range of returns, so they are scaled to be large beside that.
        route["scale"] = 1000 / (route["prize"] * DECAY ** min(route["to_go"], 200))
        self._located = True

    def _consider(self, path: Path) -> None:
        """Take a path as the route, up to its first prize, if it is shorter or the present route has failed."""
        route, repeat, baseline = self._route, self.scales.repeat, self.scales.baseline
        gains = path.advantages + path.terminates * ending_value(baseline * repeat, DECAY)
        promising = bool((gains > 0).any())
        length = min(int(np.argmax(gains > 0)) + 1 if promising else len(gains), MAX_ROUTE - 1)
        lateness = max(route["live_to_go"] - self._due, 0)
        spent = route["live_place"] >= route["length"] - 1 or lateness > 2 * LOOKAHEAD
        better = promising and (not self._promising or length <= route["live_to_go"] + lateness / 2)
        if length == 0 or not ((spent and (promising or not self._promising or lateness > 20)) or better):
            return
        points = self._guided.points
        points[0], points[1 : length + 1] = self.beam.tree.behaviours[ROOT], path.behaviours[:length]
        if promising and repeat > 1:  # the prize lies somewhere along the last action
            points[length] = (points[length] + points[length - 1]) / 2
        self._guided.cell_size[:] = self.beam.archive.cell_size
        route["stride"], route["length"], route["live_place"] = self.beam.status["stride"], length + 1, 0
        route["prize"] = gains[length - 1] if promising else 0.01 * (abs(baseline) or 1.0)
        self._promising, self._due = promising, length + 1
        clear(self.tree)
        self._locate()
