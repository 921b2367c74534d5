"""The default search where chance plays a part.

A beam keeps its luckiest samples, so its plan is no more than a route that *might* be flown. Here the route only
gives leaf values. Every action comes from the mean returns of a short UCT search on fresh samples.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from sb3_subgoals.planning.archive.beam import BLIND_EVERY, Beam, Path, Scales
from sb3_subgoals.planning.archive.cells import cells_apart
from sb3_subgoals.planning.archive.elites import advantage, ending_value, is_prize
from sb3_subgoals.planning.compiling import compiled_methods, jitable, lean_kernel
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
STALLED_ACTIONS = 5  # without moving one action's distance, before as many of a fresh route's are played as they are
STALE_ACTIONS = 3  # a beam that has run for longer gives way to one from the present state, if there is a route

# A *gate* is a place on the route where it gains. "gate" is the next one, or "length" when none is left.
ROUTE = np.dtype(
    [(name, np.float64) for name in ("baseline", "scale", "stride", "to_go", "live_to_go")]
    + [(name, np.int64) for name in ("length", "place", "gate", "live_place", "live_gate", "repeat")]
)
# "worth" is a gate's gain and the discounted worth of the next, which is at "following".
PLACE = np.dtype([("gain", np.float64), ("worth", np.float64), ("following", np.int64)])


@lean_kernel
def move_along(route: np.ndarray, points: np.ndarray, cell_size: np.ndarray, behaviour: np.ndarray) -> None:
    """Advance the place on the route, but never by much, as that might be through a wall, nor past the gate.

    It also updates the actions to go to the gate.
    """
    status = route[0]
    status.to_go = math.inf
    for place in range(status.place, min(status.place + LOOKAHEAD, status.gate + 1)):
        to_go = status.gate + 1 - place + DETOUR * cells_apart(behaviour, points[place], cell_size) / status.stride
        if to_go < status.to_go:
            status.place, status.to_go = place, to_go


@jitable
def action_worth(excess: float, terminated: bool, baseline: float, repeat: int) -> float:
    return excess + ending_value(baseline * repeat, DECAY) if terminated else excess


@compiled_methods("calls", "load", "save", "advance", "rollout_action", "leaf_value")
class RouteSimulator(NamedTuple):
    """A simulator whose leaf value is the worth of the route's next gate, discounted by the actions still to go."""

    inner: Any
    n_actions: int
    route: np.ndarray  # (1,) of ROUTE
    places: np.ndarray  # of PLACE
    points: np.ndarray
    cell_size: np.ndarray
    behaviour: np.ndarray

    def calls(self) -> int:
        return self.inner.calls()

    def load(self, slot: int) -> None:
        self.inner.load(slot)
        status = self.route[0]
        status["place"], status["gate"], status["to_go"] = (
            status["live_place"],
            status["live_gate"],
            status["live_to_go"],
        )

    def save(self, slot: int) -> None:
        self.inner.save(slot)

    def advance(self, action: int, ticks: int, rng: np.random.Generator) -> tuple[float, int, int]:
        status = self.route[0]
        reward, steps, outcome = self.inner.advance(action, ticks, rng)
        excess = advantage(reward, steps, status["baseline"])
        gain = action_worth(excess, outcome == TERMINATED, status["baseline"], status["repeat"])
        gate = self.places[status["gate"]]
        if status["gate"] < status["length"] and gain >= gate["gain"] / 2:
            status["place"], status["gate"] = status["gate"], gate["following"]
        if status["gate"] < status["length"] and outcome == RUNNING:
            self.inner.describe(self.behaviour)
            move_along(self.route, self.points, self.cell_size, self.behaviour)
        return gain * status["scale"], steps, outcome

    def rollout_action(self, rng: np.random.Generator) -> int:
        return self.inner.rollout_action(rng)

    def leaf_value(self) -> float:
        status = self.route[0]
        return status["scale"] * self.places[status["gate"]]["worth"] * DECAY ** status["to_go"]


class TrackingSearch(Search):
    """Spends half of each step's calls on beams for a better route, and the rest on choosing the action."""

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
        arrays = np.zeros(1, ROUTE), np.zeros(MAX_ROUTE + 1, PLACE), np.zeros((MAX_ROUTE, size)), np.ones(size)
        self._guided: Any = RouteSimulator(simulator, simulator.n_actions, *arrays, np.zeros(size))
        self._route = self._guided.route[0]
        self._route["baseline"], self._route["repeat"] = self.scales.baseline, self.scales.repeat
        self._route["stride"] = 1.0
        self._search = runtime(search, simulator)
        self._growing = self._promising = self._located = False
        self._sites = np.zeros(0, np.int64)  # the gates that are prizes
        self._beams = self._stalled_steps = 0
        self._resting_place, self._queued = np.zeros(size), list[int]()
        self._due = self._age = 0.0  # actions until the route's end, had all gone to plan; and since the beam began
        clear(self.tree)

    def think(self, calls: int, rng: np.random.Generator, last: bool = True) -> None:
        stop, route = self.simulator.calls() + calls - 1, self._route  # one call is for act
        if not self._located:
            clear(self.tree)
            self._locate()
        if not self._growing:
            self._beams, self._age = self._beams + 1, 0.0
            sites = self._sites[(self._sites >= route["live_gate"]) & (self._beams % BLIND_EVERY != 0)]
            self.simulator.load(LIVE)
            self.beam.begin(self.scales, self.width, self._guided.points[sites], rng)
        self._growing = not self.beam.grow(calls // 2, rng)
        stale = self._age > STALE_ACTIONS
        needed = self._is_stalled or not self._promising or route["live_gate"] == route["length"]
        if not self._growing or stale or needed:
            self._consider(self.beam.best_path())
            self._growing &= not (stale and self._promising)
        calls = stop - self.simulator.calls()
        limits = LIMITS._replace(
            depth=max(min(LIMITS.depth, calls // (4 * self.scales.repeat)), 1), rollouts=self.policy
        )
        self._search(self._guided, self.tree, self._expansion, limits, np.empty(0, np.int64), True, calls, last, rng)

    def act(self, rng: np.random.Generator) -> int:
        route, self._located = self._route, False
        self._due, self._age = self._due - 1 / self.scales.repeat, self._age + 1 / self.scales.repeat
        self._watch_for_stall()
        if self._queued:
            action = self._queued.pop(0)
        elif self.tree.nodes[ROOT]["children"]:
            action = int(self.tree.actions[select_child(self.tree.nodes, ROOT, 0.0, rng.random()), 0])
        else:
            return int(rng.integers(self.simulator.n_actions))
        # The planner is not told the real step's reward, so a sample of it says whether the gate is passed.
        self._guided.load(LIVE)
        self._guided.advance(action, 1, rng)
        if route["gate"] != route["live_gate"]:
            self._growing &= route["live_gate"] not in self._sites  # the beam still counts on that prize
            route["live_place"], route["live_gate"] = route["live_gate"], route["gate"]
        return action

    @property
    def _is_stalled(self) -> bool:
        """Never for single steps, whose noise does not average out: waiting may be what is best."""
        return self._stalled_steps > STALLED_ACTIONS * self.scales.repeat > STALLED_ACTIONS

    def _watch_for_stall(self) -> None:
        """Some moves, such as turning on the spot, show no progress within the depth of the tree."""
        guided = self._guided
        guided.load(LIVE)
        self.simulator.describe(guided.behaviour)
        was_stalled, self._stalled_steps = self._is_stalled, self._stalled_steps + 1
        self._growing &= was_stalled == self._is_stalled  # the way out must start from here
        if (
            self._queued
            or np.linalg.norm((guided.behaviour - self._resting_place) / guided.cell_size) > self._route["stride"]
        ):
            self._resting_place, self._stalled_steps = guided.behaviour.copy(), 0

    def _locate(self) -> None:
        """Find the live env's place on the route."""
        guided, route = self._guided, self._route
        guided.load(LIVE)
        route["to_go"] = 0.0
        if route["gate"] < route["length"]:
            self.simulator.describe(guided.behaviour)
            move_along(guided.route, guided.points, guided.cell_size, guided.behaviour)
        route["live_place"], route["live_to_go"] = route["place"], min(route["to_go"], MAX_ROUTE)
        # UCT's formula adds 1 to the range of returns, so they are scaled to be large beside that.
        route["scale"] = 1000 / ((guided.places["worth"][route["gate"]] or 1.0) * DECAY ** min(route["to_go"], 200))
        self._located = True

    def _consider(self, path: Path) -> None:
        """Take a path as the route, up to its last gain, if it gains more or sooner, or the present one has failed."""
        route, path = self._route, path.cut(None, MAX_ROUTE - 1)
        ending = ending_value(self.scales.baseline * self.scales.repeat, DECAY)
        gains = np.maximum(path.advantages + path.terminates * ending, 0)
        promising = bool(gains.any())
        length = int(np.flatnonzero(gains)[-1]) + 1 if promising else len(gains)
        to_go = route["live_to_go"] + route["length"] - 1 - route["live_gate"]
        lateness = max(to_go - self._due, 0)
        astray = route["live_to_go"] - (route["live_gate"] + 1 - route["live_place"]) > DETOUR * LOOKAHEAD
        spent = route["live_place"] >= route["length"] - 1 or lateness > 2 * LOOKAHEAD or astray
        left = self._guided.places["gain"][route["live_gate"] : route["length"]].sum() * self._promising
        sooner = length - self._age <= to_go + lateness / 2
        better = promising and (gains.sum() > left * (1 + 1e-6) or (gains.sum() > left * (1 - 1e-6) and sooner))
        if promising and self._is_stalled:
            repeat = self.scales.repeat
            self._queued, better = np.repeat(path.actions, path.ticks)[: STALLED_ACTIONS * repeat].tolist(), True
        if length and ((spent and (promising or not self._promising or lateness > 20)) or better):
            self._promising, self._due = promising, length + 1 - self._age
            self._lay_route(path.cut(None, length), gains[:length])

    def _lay_route(self, path: Path, gains: np.ndarray) -> None:
        route, places, points, length = self._route, self._guided.places, self._guided.points, len(gains) + 1
        points[0], points[1:length] = self.beam.tree.behaviours[ROOT], path.behaviours
        prizes = is_prize(path.advantages, path.ticks, self.scales.baseline, self.beam.status["spread"])
        self._sites = 1 + np.flatnonzero(prizes)
        if self.scales.repeat > 1:  # a prize lies somewhere along its action
            points[self._sites] = (points[self._sites] + points[self._sites - 1]) / 2
        places[: length + 1] = 0, 0, length
        places["gain"][1:length] = gains
        if not self._promising:  # then the route only leads to new ground
            places["gain"][length - 1] = 0.01 * (abs(self.scales.baseline) or 1.0)
        following = length
        for gate in np.flatnonzero(places["gain"][:length])[::-1].tolist():
            worth = places["gain"][gate] + DECAY ** (following - gate) * places["worth"][following]
            places["worth"][gate], places["following"][gate], following = worth, following, gate
        self._guided.cell_size[:] = self.beam.archive.cell_size
        route["stride"], route["length"] = self.beam.status["stride"], length
        route["live_place"], route["live_gate"] = 0, following
        clear(self.tree)
        for _ in range(1 + int(self._age) // LOOKAHEAD):  # the agent has moved on since the beam began
            self._locate()
