"""The graph of the places that have been reached, and the routes in it to any goal.

A search backwards from a goal g gives every cell s its cost to go, and so its U(g, s) of section 3.3. Searches are
made as needed and not kept, so memory is linear in the cells.
"""

from typing import NamedTuple

import numpy as np

from sb3_subgoals.graph.memory import NeighbourMemory
from sb3_subgoals.graph.routes import Rows, expected_tries, new_scratch, search
from sb3_subgoals.guidance.goals.grid import FRESH_CROSSINGS, SPATIAL_AXES, Grid, place_keys, states_recur
from sb3_subgoals.guidance.goals.outcomes import Outcomes
from sb3_subgoals.guidance.goals.steps import ACHIEVED, GoalSteps, cell_keys, flat

# A move that has only been seen the other way costs this many times as much, and more as it keeps failing to happen.
UNSEEN_COST, UNSEEN_DEPARTURES = 2.0, 16
# In seeking the frontier, a step already spent in a place counts as this many steps of the way there.
CROWDING_COST = 4.0
# From the frontier, the way on is outwards as well as towards the goal. This is the weight of the first.
OUTWARDS = 2.0


class Routes(NamedTuple):
    """Every cell's way to one goal."""

    cells: np.ndarray  # those that arrive at it, or all if none does; nearest the end of the route first
    links: np.ndarray  # for each cell, the first link of its route; -1 where the route ends
    arrives: np.ndarray  # for each cell, whether its route ends at the goal and not at the frontier


class CellGraph:
    """Stored steps as links between cells.

    Where the actions are discrete and whole states recur, the graph is ``exact``: each cell is a state, and each link
    has its action. Otherwise cells are those of ``place_keys``. Costs are in steps.
    """

    def __init__(self, steps: GoalSteps, grid: Grid, outcomes: Outcomes, *, discrete: bool) -> None:
        table, self.grid, self._tolerance = steps.table, grid, outcomes.tolerance
        starts, ends = flat(steps.observations[ACHIEVED]), flat(table["arrival"])
        self.exact = discrete and states_recur(table)
        if self.exact:
            keys = np.stack([table["source"], table["target"]])
            _, examples, codes = np.unique(cell_keys(flat(table["action"]), 1), True, True)
            self._actions = table["action"][examples]
        else:
            keys, codes = place_keys(steps, grid), np.zeros(len(table), np.int64)
        self.memory = memory = NeighbourMemory(max_states=2 * len(table))
        memory.add(keys[0], codes, keys[1])
        step_edges = memory.edge_index(keys[0], codes, keys[1])
        self.cell_of = memory.edges["source"][step_edges]
        cells = np.r_[self.cell_of, memory.edges["target"][step_edges]]
        sums = np.stack([np.bincount(cells, axis) for axis in np.r_[starts, ends].T], axis=1)
        self.positions = sums / np.bincount(cells)[:, None]
        self.visits = memory.states["visits"].astype(np.int64)
        self._rows_by_cell = np.argsort(self.cell_of, kind="stable")
        self._first_rows = np.cumsum(self.visits) - self.visits
        # An exact graph sees a blocked step as a try that failed. A cell's are lost time.
        blocked = (starts == ends).all(axis=1) & ~outcomes.reached(table) & (not self.exact)
        self._outwards = np.zeros_like(self.positions)
        self._link(np.bincount(step_edges, outcomes.delays + blocked))
        self._scratch = new_scratch(len(self))

    def __len__(self) -> int:
        return len(self.memory)

    @property
    def nbytes(self) -> int:
        """Bytes held for the cells, their links and a search."""
        arrays = self.positions, self.visits, self._first_rows, self.crowding, self._outwards, self.targets, self._codes
        return self.memory.nbytes + sum(array.nbytes for array in (*arrays, *self._backwards, *self._scratch))

    def routes(self, goal: np.ndarray, *, explore: bool = True) -> Routes:
        """The cheapest routes to ``goal``.

        :param explore: Lead cells that have none to the frontier: to seldom visited cells that are near the goal.
        """
        distances = np.linalg.norm(self.positions - goal, axis=1) / self.grid.step
        nearest, tolerance = distances.min(), self._tolerance / self.grid.step + 1e-3
        totals, links, found = self._scratch
        totals[:], links[:] = np.inf, -1

        def search_from(seeds: np.ndarray, costs: np.ndarray) -> np.ndarray:
            return search(self._backwards, seeds, costs, np.zeros_like(links), 1, totals, links, found).copy()

        cells = np.zeros(0, np.int64)
        if nearest <= tolerance + (0 if self.exact else self.grid.width / self.grid.step / np.sqrt(2)):
            seeds = np.flatnonzero(distances <= max(tolerance, nearest + 1e-3))
            cells = search_from(seeds, distances[seeds])
        arrives = np.isfinite(totals)
        if explore and not arrives.all():
            totals[cells], seeds = -np.inf, np.flatnonzero(~arrives)  # so that the routes found stay as they are
            others = search_from(seeds, distances[seeds] + CROWDING_COST * self.crowding[seeds])
            cells = cells if len(cells) else others
        return Routes(cells, links.copy(), arrives)

    def subgoals(self, routes: Routes, cells: np.ndarray, goal: np.ndarray) -> np.ndarray:
        """The point to head for from each of ``cells``: a little way along its route, ``goal`` at the end of it, or
        somewhere beyond the frontier."""
        for _ in range(self.lookahead):
            links = routes.links[cells]
            cells = np.where(links >= 0, self.targets[links], cells)
        points, arrives, at_end = self.positions[cells], routes.arrives[cells], routes.links[cells] < 0
        points[at_end & arrives] = goal
        if (beyond := (links < 0) & ~arrives).any():
            to_goal = goal - points[beyond]
            to_goal *= self.grid.step / np.maximum(np.linalg.norm(to_goal, axis=1, keepdims=True), self.grid.step)
            points[beyond] += self.lookahead * (self.grid.horizon * to_goal + OUTWARDS * self._outwards[cells[beyond]])
        return points

    @property
    def lookahead(self) -> int:
        """The links to a subgoal. Where a link takes several steps, a second one smooths the turns."""
        return min(self.grid.horizon, 2)

    def recorded_actions(self, links: np.ndarray) -> np.ndarray:
        """T(s, s') of section 3.4.2, for links of an exact graph."""
        return self._actions[self._codes[links]]

    def staying_actions(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For cells of an exact graph: the action that has most reliably stayed there, and whether any has."""
        return self._actions[self._stays[cells]], self._stays[cells] >= 0

    def least_tried_actions(self, cells: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """For cells of an exact graph."""
        distinct, places = np.unique(cells, return_inverse=True)
        edges = self.memory.edges[np.isin(self.memory.edges["source"], distinct)]
        tries = rng.random((len(distinct), len(self._actions)))
        np.add.at(tries, (np.searchsorted(distinct, edges["source"]), edges["action"]), edges["count"])
        return self._actions[tries.argmin(axis=1)[places]]

    def draw_rows(self, cells: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A random stored step out of each of ``cells``, which must have one."""
        return self._rows_by_cell[self._first_rows[cells] + rng.integers(self.visits[cells])]

    def draw_rows_on(self, routes: Routes, count: int, rng: np.random.Generator) -> np.ndarray:
        """Steps out of cells that have a route, and more of those near its end, where a policy must be precise."""
        cells = routes.cells[self.visits[routes.cells] > 0]
        return self.draw_rows(cells[(len(cells) * rng.random(count if len(cells) else 0) ** 2).astype(int)], rng)

    def _link(self, delays: np.ndarray) -> None:
        """:param delays: The summed delays of each edge's steps."""
        edges = self.memory.edges
        moves = np.flatnonzero(edges["source"] != edges["target"])
        # An action in a cell answers for all that has come of it, whichever link it was meant for.
        choices = np.unique(edges["source"].astype(np.int64) << 32 | edges["action"], return_inverse=True)[1]
        departures = np.bincount(choices[moves], edges["count"][moves], choices.max() + 1)
        hazards = (np.bincount(choices, delays) / np.maximum(departures, 1))[choices[moves]]
        sources, targets, self._codes = (edges[name][moves].astype(np.int64) for name in ("source", "target", "action"))
        if self.exact:
            costs, self.crowding = expected_tries(self.memory, moves) + hazards, self.visits.astype(float)
            loops = np.flatnonzero(edges["source"] == edges["target"])
            loops = loops[np.argsort(-expected_tries(self.memory, loops) - delays[loops] / edges["count"][loops])]
            self._stays = np.full(len(self), -1)
            self._stays[edges["source"][loops]] = edges["action"][loops]  # the last, and so the best, prevails
        else:
            lengths = self._lengths(sources, targets)
            failures = np.bincount(sources, edges["count"][moves], len(self))[targets]
            costs = np.r_[lengths + hazards, lengths * (UNSEEN_COST + failures / UNSEEN_DEPARTURES) + hazards]
            sources, targets = np.r_[sources, targets], np.r_[targets, sources]
            self.crowding = self._crowding(sources, targets)
            self._outwards = self._away_from_neighbours(sources, targets)
        ends = (self.visits == 0) & (np.bincount(edges["target"], delays, len(self)) > 0)
        self.crowding[ends] = self.visits.sum()  # nothing lies beyond a trap
        order = np.argsort(targets, kind="stable")
        starts = np.searchsorted(targets[order], np.arange(len(self) + 1))
        self._backwards = Rows(starts, sources[order], costs[order], order)
        self.targets = np.r_[targets, 0]  # the last is for links of -1

    def _lengths(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """In steps, and more beside a wall, where a policy that is slightly out gets stuck."""
        degrees = np.maximum(self.memory.states["degree"], 1)
        confinement = np.maximum(np.quantile(degrees, 0.9) / np.minimum(degrees[sources], degrees[targets]), 1)
        return confinement * np.linalg.norm(self.positions[sources] - self.positions[targets], axis=1) / self.grid.step

    def _crowding(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The steps spent around each cell. Its own would not do: a sliver beside a wall is seldom visited."""
        around = np.bincount(sources, self.visits[targets], len(self)) + self.visits
        mean = around / (np.bincount(sources, minlength=len(self)) + 1)
        return np.maximum(mean - FRESH_CROSSINGS * self.grid.horizon, 0)

    def _away_from_neighbours(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Each cell's offset from the steps around it. With many axes, that would only undo the last move."""
        offsets, weights = np.zeros_like(self.positions), self.visits[targets] + 1.0
        if offsets.shape[1] <= SPATIAL_AXES:
            np.add.at(offsets, sources, weights[:, None] * (self.positions[sources] - self.positions[targets]))
        return offsets / np.maximum(np.bincount(sources, weights, len(self)), 1)[:, None]
