"""The default search where chance plays a part and states are many.

A beam keeps its luckiest samples, so its path is no more than a route that *might* be followed. Here the route only
gives leaf values. Every action comes from the mean returns of a short UCT search on fresh samples.
"""

from typing import Any

import numpy as np

from sb3_subgoals.planning.archive.beam import UNGUIDED_PERIOD, Beam
from sb3_subgoals.planning.archive.calibration import Scales
from sb3_subgoals.planning.archive.paths import Path
from sb3_subgoals.planning.archive.route import (
    ACTION_DISCOUNT,
    ACTUAL,
    DETOUR_COST,
    LOOKAHEAD,
    MAX_POINTS,
    new_route,
    set_route,
)
from sb3_subgoals.planning.mcts.expansions import ActionExpansion
from sb3_subgoals.planning.mcts.search import Limits, search
from sb3_subgoals.planning.search import Search
from sb3_subgoals.planning.simulators.models import LIVE, runtime
from sb3_subgoals.planning.tree import ROOT, Tree, clear, new_tree, select_child

# Shallow and greedy, since the leaf value looks further and the samples must average out the noise.
UCT = Limits(depth=5, exploration=0.7, discount=ACTION_DISCOUNT, rollout_discount=1.0, rollouts=False, step_reward=0.0)
LEAST_SIMULATIONS = 4  # a small budget buys a shallower tree rather than fewer
RETURN_SCALE = 1000  # UCT's formula adds 1 to the range of returns, so they are made large beside that
WIDTH = 64  # narrow, since a route is of use only while the agent is near its start
STALLED_ACTIONS = 5  # without moving one action's distance, before as many of a fresh route's are played as they are
STALE_ACTIONS = 3  # a beam that has run for longer gives way to one from the present state, if there is a route
LATE_ACTIONS = 2 * LOOKAHEAD  # behind a route's schedule, before any rewarded path replaces it
HOPELESS_ACTIONS = 20  # the same, before even a path with no reward does
EXPLORING_GAIN = 0.01  # for the end of a path with no reward, in usual steps: any real reward outweighs it
SAME_GAIN = 1e-6  # a relative difference that is only rounding


class TrackingSearch(Search):
    """Spends half of each step's calls on beams for a better route, and the rest on choosing the action."""

    def __init__(self, beam: Beam, scales: Scales, width: int | None, has_policy: bool = False):
        self.beam, self.scales, self.width, self.has_policy = beam, scales, width or WIDTH, has_policy
        self._tree, self._expansion = new_tree(1, 0), ActionExpansion(scales.repeat)

    @property
    def tree(self) -> Tree:
        return self._tree

    @property
    def least_calls(self) -> int:
        return LEAST_SIMULATIONS * UCT.depth * self.scales.repeat

    def restart(self, simulator: Any) -> None:
        self.simulator, self._search = simulator, runtime(search, simulator)
        self.beam.use(simulator)
        size = len(self.beam.archive.cell_size)
        self._on_route: Any = new_route(simulator, size, self.scales.baseline, self.scales.repeat)
        self._route, (self._working, self._actual) = self._on_route.route[0], self._on_route.progress
        self._beam_is_running = self._route_is_rewarded = self._located = False
        self._sites = np.zeros(0, np.int64)  # the targets that are sparse rewards
        self._beams = self._stalled_steps = 0
        self._stalled_at, self._queued = np.zeros(size), list[int]()
        self._due = 0.0  # actions until the route's end, had all gone to plan
        self._beam_age = 0.0  # in actions
        clear(self.tree)

    def think(self, calls: int, rng: np.random.Generator, last: bool = True) -> None:
        stop = self.simulator.calls() + calls - 1  # one call is for act
        if not self._located:
            clear(self.tree)
            self._locate()
        self._improve_route(calls // 2, rng)
        calls = stop - self.simulator.calls()
        depth = max(min(UCT.depth, calls // (LEAST_SIMULATIONS * self.scales.repeat)), 1)
        limits = UCT._replace(depth=depth, rollouts=self.has_policy)
        self._search(self._on_route, self.tree, self._expansion, limits, np.empty(0, np.int64), True, calls, last, rng)

    def act(self, rng: np.random.Generator) -> int:
        self._located = False
        self._due -= 1 / self.scales.repeat
        self._beam_age += 1 / self.scales.repeat
        self._watch_for_stall()
        if self._queued:
            action = self._queued.pop(0)
        elif self.tree.nodes[ROOT]["children"]:
            action = int(self.tree.actions[select_child(self.tree.nodes, ROOT, 0.0, rng.random()), 0])
        else:
            return int(rng.integers(self.simulator.n_actions))
        # The planner is not told the real step's reward, so a sample of it says whether the target is reached.
        self._on_route.load(LIVE)
        self._on_route.advance(action, 1, rng)
        actual = self._actual
        if self._working["target"] != actual["target"]:
            self._beam_is_running &= actual["target"] not in self._sites  # the beam still counts on that reward
            actual["point"], actual["target"] = actual["target"], self._working["target"]
        return action

    @property
    def _is_stalled(self) -> bool:
        """Never for single steps, whose noise does not average out: waiting may be what is best."""
        return self.scales.repeat > 1 and self._stalled_steps > STALLED_ACTIONS * self.scales.repeat

    def _watch_for_stall(self) -> None:
        """Some moves, such as turning on the spot, show no progress within the depth of the tree."""
        self.simulator.load(LIVE)
        self.simulator.describe(behaviour := np.empty_like(self._stalled_at))
        was_stalled, self._stalled_steps = self._is_stalled, self._stalled_steps + 1
        self._beam_is_running &= was_stalled == self._is_stalled  # the way out must start from here
        moved = np.linalg.norm((behaviour - self._stalled_at) / self._on_route.cell_size)
        if self._queued or moved > self._route["action_length"]:
            self._stalled_at, self._stalled_steps = behaviour, 0

    def _locate(self) -> None:
        """Find the live env's progress along the route."""
        on_route, now = self._on_route, self._working
        on_route.load(LIVE)
        now["to_go"] = 0.0
        if now["target"] < self._route["length"]:
            on_route.locate()
        on_route.progress[ACTUAL] = now["point"], now["target"], min(now["to_go"], MAX_POINTS)
        discount = ACTION_DISCOUNT ** min(now["to_go"], 200)  # the cap prevents overflow
        self._route["reward_scale"] = RETURN_SCALE / ((on_route.points["value"][now["target"]] or 1.0) * discount)
        self._located = True

    def _improve_route(self, calls: int, rng: np.random.Generator) -> None:
        """Go on with a beam. Look at its best path when it is over or stale, or if there is no route to wait on."""
        if not self._beam_is_running:
            self._beams, self._beam_age = self._beams + 1, 0.0
            sites = self._sites[(self._sites >= self._actual["target"]) & (self._beams % UNGUIDED_PERIOD != 0)]
            self.simulator.load(LIVE)
            self.beam.begin(self.scales, self.width, self._on_route.positions[sites], rng)
        self._beam_is_running = not self.beam.grow(calls, rng)
        stale = self._beam_age > STALE_ACTIONS
        needed = self._is_stalled or not self._route_is_rewarded or self._actual["target"] == self._route["length"]
        if not self._beam_is_running or stale or needed:
            self._consider(self.beam.best_path().cut(None, MAX_POINTS - 1))
            self._beam_is_running &= not (stale and self._route_is_rewarded)

    def _consider(self, path: Path) -> None:
        """Take a path as the route, up to its last gain, if it is better or the present one has failed."""
        gains = np.maximum(path.advantages + path.terminates * self._route["ending_value"], 0)
        rewarded = bool(gains.any())
        length = int(np.flatnonzero(gains)[-1]) + 1 if rewarded else len(gains)
        if rewarded and self._is_stalled:
            self._queued, wanted = path.step_actions()[: STALLED_ACTIONS * self.scales.repeat].tolist(), True
        elif rewarded:
            wanted = self._has_failed() or self._is_beaten_by(gains.sum(), length)
        else:
            wanted = self._has_failed() and (not self._route_is_rewarded or self._lateness() > HOPELESS_ACTIONS)
        if wanted and length:
            self._route_is_rewarded, self._due = rewarded, length + 1 - self._beam_age
            self._adopt(path.cut(None, length), gains[:length])

    def _actions_to_end(self) -> float:
        return self._actual["to_go"] + self._route["length"] - 1 - self._actual["target"]

    def _lateness(self) -> float:
        return max(self._actions_to_end() - self._due, 0)

    def _has_failed(self) -> bool:
        """Whether the agent is at the route's end, far behind its schedule, or far off it."""
        point, target, to_go = self._actual.item()
        astray = to_go - (target + 1 - point) > DETOUR_COST * LOOKAHEAD
        return point >= self._route["length"] - 1 or self._lateness() > LATE_ACTIONS or astray

    def _is_beaten_by(self, gain: float, length: int) -> bool:
        """Whether a path gains more than the rest of the route, or as much and sooner. A late route may slip again."""
        ahead = self._on_route.points["gain"][self._actual["target"] : self._route["length"]]
        left = ahead.sum() if self._route_is_rewarded else 0.0
        sooner = length - self._beam_age <= self._actions_to_end() + self._lateness() / 2
        return gain > left * (1 - SAME_GAIN if sooner else 1 + SAME_GAIN)

    def _adopt(self, path: Path, gains: np.ndarray) -> None:
        positions, gains = np.vstack([self.beam.tree.behaviours[ROOT], path.behaviours]), np.append(0.0, gains)
        self._sites = sites = 1 + np.flatnonzero(self.beam.sparse_rewards(path, self.scales.baseline))
        if self.scales.repeat > 1:  # a reward lies somewhere along its action
            positions[sites] = (positions[sites] + positions[sites - 1]) / 2
        if not self._route_is_rewarded:
            gains[-1] = EXPLORING_GAIN * (abs(self.scales.baseline) or 1.0)
        set_route(self._on_route, positions, gains)
        self._on_route.cell_size[:] = self.beam.archive.cell_size
        self._route["action_length"] = self.beam.status["action_length"]
        clear(self.tree)
        for _ in range(1 + int(self._beam_age) // LOOKAHEAD):  # the agent has moved on since the beam began
            self._locate()
