"""What to teach: for a stored observation and any goal, the action that heads for the next subgoal on the route."""

from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from sb3_subgoals.guidance.goals.cells import CellGraph
from sb3_subgoals.guidance.goals.grid import Grid, fit_grid
from sb3_subgoals.guidance.goals.inverse import InverseModel
from sb3_subgoals.guidance.goals.outcomes import Outcomes
from sb3_subgoals.guidance.goals.steps import ACHIEVED, DESIRED, GoalSteps, flat
from sb3_subgoals.guidance.transitions import transition_keys

# The grid is fitted again when the steps have grown by this factor.
REFIT_GROWTH = 1.2
# The inverse model is fitted on a sample of this many steps: by many updates at first, and by fewer as steps gather.
INVERSE_ROWS, INVERSE_UPDATES, LEAST_INVERSE_UPDATES = 8192, 200, 8
# Labels come in sets of this many for one goal. A large graph gets larger sets, to search no more links than this.
ROWS_PER_GOAL, MAX_SEARCHED_LINKS = 32, 2**20
# This share of the goals are those that the latest steps asked for. The others are places that have been reached.
ASKED_SHARE, RECENT_STEPS = 0.5, 4096
# On the way, the inverse model is asked for this many times the change to the subgoal. Past motion was slower than
# it could have been.
HASTE = 2.0


class Labels(NamedTuple):
    observations: np.ndarray  # records, as in ``GoalSteps``
    actions: np.ndarray


class GoalTeacher:
    """Studies stored steps, and labels them for other goals."""

    def __init__(
        self, steps: GoalSteps, space: spaces.Dict, action_space: spaces.Space, rng: np.random.Generator
    ) -> None:
        self._steps, self._rng = steps, rng
        self._action_space = action_space
        n_inputs = sum(int(np.prod(space[name].shape or ())) for name in (*steps.state_names, ACHIEVED))
        self.inverse = InverseModel(n_inputs, action_space, int(rng.integers(2**31)))
        self.graph: CellGraph | None = None
        self.known_share = 0.0  # of the labels for goals lately asked for, those whose route arrives
        self._grid, self._studied, self._refit_at = Grid(1.0, 1.0), 0, 0.0

    def study(self, outcomes: Outcomes, new_steps: int) -> None:
        """Bring the graph and the inverse model up to date, after ``new_steps`` have been stored."""
        steps, rng = self._steps, self._rng
        new_steps = min(new_steps, len(steps))
        self._studied += new_steps
        if self._studied >= self._refit_at:
            self._grid = fit_grid(flat(steps.observations[ACHIEVED]), flat(steps.table["arrival"]))
            self._refit_at = self._studied + (REFIT_GROWTH - 1) * len(steps)
        self.graph = CellGraph(steps, self._grid, outcomes, discrete=not isinstance(self._action_space, spaces.Box))
        if self.graph.exact:
            return
        unseen = np.arange(len(steps) - new_steps, len(steps))
        if not self.inverse.is_fitted:  # there has been no fit to test, so half of the steps are held out of one
            seen, unseen = np.array_split(unseen, 2)
            self._fit(seen, INVERSE_UPDATES)
        if moves := self._moves(unseen[-INVERSE_ROWS:]):
            self.inverse.test(*moves, rng)
        updates = max(INVERSE_UPDATES * new_steps // len(steps), LEAST_INVERSE_UPDATES)
        self._fit(rng.integers(len(steps), size=INVERSE_ROWS), updates)

    def label(self, count: int) -> Labels:
        """About ``count`` observations, each with a goal put in, and the action for that goal."""
        graph, steps, rng = self.graph, self._steps, self._rng
        assert graph is not None
        observations, stored = steps.observations, len(graph.cell_of)
        n_goals = max(min(count // ROWS_PER_GOAL, MAX_SEARCHED_LINKS // len(graph.targets)), 4)
        n_asked, size = round(ASKED_SHARE * n_goals), count // n_goals
        recent = np.arange(max(stored - RECENT_STEPS, 0), stored)
        recent_goals = flat(observations[DESIRED][recent])
        reached = graph.draw_rows(rng.choice(np.flatnonzero(graph.visits), n_goals - n_asked), rng)
        goals = np.r_[observations[DESIRED][rng.choice(recent, n_asked)], steps.table["arrival"][reached]]
        parts = []
        for number, goal in enumerate(flat(goals)):
            routes = graph.routes(goal, explore=number < n_asked)
            rows = graph.draw_rows_on(routes, size, rng)
            if number < n_asked and len(rows):
                # The policy's own mistakes lie where it went when it was asked for this goal.
                rows[: size // 2] = rng.choice(recent[(recent_goals == goal).all(axis=1)], size // 2)
            cells = graph.cell_of[rows]
            subgoals = graph.subgoals(routes, cells, goal)
            parts.append((rows, np.full(len(rows), number), routes.links[cells], routes.arrives[cells], subgoals))

        rows, numbers, links, arrives, subgoals = map(np.concatenate, zip(*parts, strict=True))
        self.known_share = float(arrives[numbers < n_asked].sum() / max((numbers < n_asked).sum(), 1))
        labelled, arrived = observations[rows], arrives & (links < 0)
        labelled[DESIRED] = goals[numbers]
        if graph.exact:
            return self._recorded_labels(graph, labelled, graph.cell_of[rows], links, arrived)
        return self._predicted_labels(graph, labelled, subgoals, arrived)

    def _recorded_labels(
        self, graph: CellGraph, observations: np.ndarray, cells: np.ndarray, links: np.ndarray, arrived: np.ndarray
    ) -> Labels:
        """Follow the link, stay at the goal, or try something new at the frontier."""
        actions, can_stay = graph.staying_actions(cells)
        at_frontier = ~arrived & (links < 0)
        actions[at_frontier] = graph.least_tried_actions(cells[at_frontier], self._rng)
        actions[links >= 0] = graph.recorded_actions(links[links >= 0])
        usable = can_stay | ~arrived
        if isinstance(self._action_space, spaces.Discrete):  # SB3's policies count from 0, whatever the space does
            usable &= (actions >= 0) & (actions < self._action_space.n)
        return Labels(observations[usable], actions[usable])

    def _predicted_labels(
        self, graph: CellGraph, observations: np.ndarray, subgoals: np.ndarray, arrived: np.ndarray
    ) -> Labels:
        if not len(observations):
            return Labels(observations, self._steps.table["action"][:0])
        changes = subgoals - flat(observations[ACHIEVED])
        reach = max(graph.lookahead * graph.grid.width, graph.grid.step)
        changes *= reach / np.maximum(np.linalg.norm(changes, axis=1, keepdims=True), reach)
        changes[~arrived] *= HASTE
        return Labels(observations, self.inverse.predict(self._steps.states(observations), changes))

    def _fit(self, rows: np.ndarray, updates: int) -> None:
        if moves := self._moves(rows):
            self.inverse.fit(*moves, updates, self._rng)

    def _moves(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        """The state, the change in the achieved goal over the horizon, and the action, of rows that go on so long."""
        steps = self._steps
        # A policy that goes round in circles would otherwise make its actions look like a matter of the state alone.
        distinct = np.unique(transition_keys(steps.table["source"][rows], steps.table["target"][rows]), True)[1]
        rows = self._rng.permutation(rows[distinct])
        ends = steps.later(rows, self._grid.horizon - 1)
        rows, ends = rows[ends >= 0], ends[ends >= 0]
        if not len(rows):
            return None
        observations = steps.observations[rows]
        changes = flat(steps.table["arrival"][ends]) - flat(observations[ACHIEVED])
        return steps.states(observations), changes, steps.table["action"][rows]
