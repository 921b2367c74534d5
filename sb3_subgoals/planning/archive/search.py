"""The default search where nothing is left to chance: follow the best plan so far while beams try to beat it."""

from typing import Any

import numpy as np

from sb3_subgoals.planning.archive.beam import UNGUIDED_PERIOD, Beam
from sb3_subgoals.planning.archive.calibration import Scales
from sb3_subgoals.planning.archive.cell_graph import MAX_SITES
from sb3_subgoals.planning.archive.go_explore import GoExplore
from sb3_subgoals.planning.archive.paths import Path, empty_path
from sb3_subgoals.planning.archive.rewards import DISCOUNT, ROUNDING, advantage
from sb3_subgoals.planning.archive.storage import is_high_dimensional
from sb3_subgoals.planning.search import Search
from sb3_subgoals.planning.simulators.models import LIVE, RUNNING, TERMINATED, play, runtime
from sb3_subgoals.planning.simulators.synchronisers import Synchroniser
from sb3_subgoals.planning.tree import Tree

LEAST_WIDTH = 128  # where the budget allows; narrower beams often drop the only way on
# The first guided beams are narrow and quick, so as to settle the order of the rewards before the agent has gone far.
FIRST_GUIDED_WIDTH, WIDENING = 32, 1.15
LEAD_SHARE = 0.02  # of the remaining plan, which the agent uses up while one beam runs: many beams then get a turn
SLACK = 1.2  # on the estimate of how long a beam takes, and again whenever one comes too late
PATIENCE = 16  # steps with no reward in sight, before Go-Explore takes over; it doubles whenever that finds nothing


class ArchiveSearch(Search):
    """A beam starts from an *anchor*: a point of the plan that the agent will reach about when the beam is over.

    The plan beyond the anchor is replaced only by a better one. If the agent gets there first and the beam is ahead,
    the agent follows it, and the beam goes on with the states that can still be reached.

    :param width: Of every beam; None to fit it to the budget
    :param has_policy: Whether the simulator has a user's policy, whose actions are then the first plan
    """

    def __init__(self, beam: Beam, scales: Scales, width: int | None, has_policy: bool = False):
        self.scales, self.fixed_width, self.has_policy = scales, width, has_policy
        self.beam = self._plain_beam = beam
        self._untested = False  # the plan has changed since it was last tested for chance
        self._calls_per_step = 0  # on offer, whether used or not

    @property
    def tree(self) -> Tree:
        return self.beam.tree

    @property
    def least_calls(self) -> int:
        return 8 * self.scales.repeat  # a few offspring

    @property
    def keeps_plan(self) -> bool:
        return True

    def test_plan(self, sync: Synchroniser, calls: int, rng: np.random.Generator) -> None:
        sync.draws |= self._plain_beam.drew
        # Only a plain beam watches for random draws, so any other's plan may hold some.
        if self._untested and (sync.draws or self.beam is not self._plain_beam or self.has_policy):
            self._untested = False
            sync.test_for_chance(self.plan.step_actions(), calls, rng)

    def restart(self, simulator: Any) -> None:
        self.simulator, self._play = simulator, runtime(play, simulator)
        self._calls_this_step, self.calls_at_step = 0, simulator.calls()
        self.beam = self._plain_beam
        self.beam.use(simulator)
        may_get_lost = is_high_dimensional(self.beam.archive) and self.scales.never_rests and self.scales.baseline <= 0
        self._go_explore = GoExplore(self.beam) if may_get_lost else None
        self._unrewarded_steps, self._patience = 0, PATIENCE
        self.plan, self._needs_policy_plan = empty_path(self.tree.behaviours.shape[1]), self.has_policy
        self._anchor: int | None = None  # how many of the plan's actions come before the running beam
        self._following_beam = False
        self._beams = self._failed_beams = 0  # the second counts those in a row that found no reward
        self._slack = SLACK

    def think(self, calls: int, rng: np.random.Generator, last: bool = True) -> None:
        stop = self.simulator.calls() + calls
        self._calls_per_step = max(self._calls_per_step, calls, 1)
        self._calls_this_step = max(self._calls_this_step, stop - self.calls_at_step)
        if self._needs_policy_plan and calls > 1:
            self.plan, self._needs_policy_plan = self._policy_path(calls // 2, rng), False
        while self._anchor is not None or self._begin_beam(stop - self.simulator.calls(), rng):
            if not self.beam.grow(stop - self.simulator.calls(), rng):
                break
            self._adopt_if_better()
            self._anchor = None
            self._failed_beams = 0 if self.plan_value() > 0 else self._failed_beams + 1
            status = self.beam.status
            if self.beam.variants == 1 and (status["steps"] <= 2 * self.scales.repeat or status["full_depths"] == 0):
                break  # it saw all there was to see, and so would another

    def act(self, rng: np.random.Generator) -> int:
        self.settle_plan()
        return self.pop_action(rng)

    def plan_value(self) -> float:
        return self.plan.value(self.scales.baseline)

    def settle_plan(self) -> None:
        """End a step's thinking. If the agent has come to the anchor, follow the beam or give it up."""
        self._calls_per_step, self._calls_this_step = self._calls_this_step, 0
        self.calls_at_step = self.simulator.calls()
        if self._anchor == 0:
            if self._adopt_if_better():
                self.beam.follow()
                self._anchor, self._following_beam = 1, True
            else:
                self._anchor = None
                self._slack *= SLACK
        if self._go_explore:
            self._count_unrewarded_steps()

    def pop_action(self, rng: np.random.Generator) -> int:
        """Take the next step off the plan."""
        if len(self.plan.actions) == 0:
            return int(rng.integers(self.simulator.n_actions))
        action = int(self.plan.actions[0])
        self.plan.steps[0] -= 1
        if self.plan.steps[0] == 0:
            self.plan = self.plan.cut(1, None)
            if self._anchor is not None:
                self._anchor -= 1
        return action

    def take_plan(self, plan: Path) -> None:
        """Go over to another search's plan. The running beam survives if its anchor is on that plan too."""
        if self._anchor is not None:
            ours, theirs = self.plan.cut(None, self._anchor), plan.cut(None, self._anchor)
            if not (np.array_equal(ours.actions, theirs.actions) and np.array_equal(ours.steps, theirs.steps)):
                self._anchor = None
        self._following_beam = False
        self._untested |= not np.array_equal(plan.actions, self.plan.actions)
        self.plan = plan._replace(steps=plan.steps.copy())

    def _count_unrewarded_steps(self) -> None:
        if self.plan_value() > 0:
            self._unrewarded_steps, self._patience = 0, PATIENCE
        elif self.beam is self._plain_beam:
            self._unrewarded_steps += 1
            if self._unrewarded_steps >= self._patience:
                self._anchor = None

    def _adopt_if_better(self) -> bool:
        """Replace the plan beyond the anchor with the beam's best, if that gains more, or as much and sees further."""
        found, held = self.beam.best_path(), self.plan.cut(self._anchor, None)
        horizon = max(found.steps.sum(), held.steps.sum())
        margin = self._value_until(found, horizon) - self._value_until(held, horizon)
        better = margin > ROUNDING or (margin > -ROUNDING and found.steps.sum() > held.steps.sum())
        # Following a beam, the plan is only that beam's earlier guess.
        if len(found.actions) and (better or self._following_beam or len(held.actions) == 0):
            self.plan, self._untested = self.plan.cut(None, self._anchor).then(found), True
            return True
        return False

    def _value_until(self, path: Path, horizon: int) -> float:
        """A path that stops short is taken to go on as its last quarter does, sparse rewards aside."""
        value, steps = path.value(self.scales.baseline), int(path.steps.sum())
        if not 0 < steps < horizon or path.terminates[-1]:
            return value
        last = path.cut(-max(len(path.steps) // 4, 1), None)
        rate = last.advantages @ ~self._sparse_rewards(last) / last.steps.sum()
        return value + rate * (DISCOUNT**steps - DISCOUNT**horizon) / (1 - DISCOUNT)

    def _sparse_rewards(self, path: Path) -> np.ndarray:
        return self.beam.sparse_rewards(path, self.scales.baseline)

    def _begin_beam(self, calls: int, rng: np.random.Generator) -> bool:
        """Start a beam, unless the calls do not reach to its anchor or the plan ends before it."""
        if self.scales.baseline <= 0 and self.plan_value() == 0:
            self.plan = self.plan.cut(None, 1)  # it leads to nothing, and need not be kept
        guided = bool(self._sparse_rewards(self.plan).any()) and (self._beams + 1) % UNGUIDED_PERIOD != 0
        width = self.fixed_width or self._choose_width(guided)
        if (anchor := self._choose_anchor(width, calls)) is None:
            return False
        self.simulator.load(LIVE)
        if self._play(self.simulator, self.plan.cut(None, anchor).step_actions(), 1, rng)[1] != RUNNING:
            return False
        if self._go_explore and self._unrewarded_steps >= self._patience:
            self.beam, repeat = self._go_explore, self.scales.repeat
            self._unrewarded_steps, self._patience = 0, 2 * self._patience
        else:  # each beam that finds nothing tries finer actions next, down to single steps and round again
            halvings = self._failed_beams % self.scales.repeat.bit_length()
            self.beam, repeat = self._plain_beam, self.scales.repeat >> halvings
        sites = self._sites_after(anchor) if guided else self.plan.behaviours[:0]
        self.beam.begin(self.scales._replace(repeat=repeat), width, sites, rng)
        self._beams, self._anchor, self._following_beam = self._beams + 1, anchor, False
        return True

    def _choose_width(self, guided: bool) -> int:
        """As wide as the budget allows while the beam stays well ahead of the agent; wider if nothing was found."""
        breakeven = self._calls_per_step / self.simulator.n_actions  # a beam this wide only keeps pace with the agent
        width = max(LEAD_SHARE * breakeven, min(LEAST_WIDTH, breakeven / 4)) * 2 ** min(self._failed_beams, 8)
        if guided:
            width = min(width, FIRST_GUIDED_WIDTH * WIDENING ** min(self._beams, 100))  # the cap prevents overflow
        return max(int(min(width, breakeven / 2)), 1)

    def _choose_anchor(self, width: int, calls: int) -> int | None:
        """How many of the plan's actions the agent will take while a beam runs; None if no beam can start there."""
        ends = np.cumsum(self.plan.steps)
        if not len(ends):
            return 0
        lead = self._slack * ends[-1] * width * self.simulator.n_actions / self._calls_per_step  # in env steps
        if lead * self._calls_per_step < calls:  # the beam will be over before the next action is due
            return 0
        anchor = int(np.searchsorted(ends, min(lead, ends[-1] / 2, self._calls_per_step / 2))) + 1
        return None if ends[anchor - 1] >= calls or (anchor == len(ends) and self.plan.terminates[-1]) else anchor

    def _sites_after(self, anchor: int) -> np.ndarray:
        """Where the plan wins sparse rewards: half way along each such action, once for each reward."""
        rewarded = np.flatnonzero(self._sparse_rewards(self.plan)[anchor:]) + anchor
        if len(rewarded) == 0:
            return self.plan.behaviours[:0]
        gains = self.plan.advantages[rewarded]
        rewarded = np.repeat(rewarded, np.rint(gains / gains.min()).clip(1, MAX_SITES).astype(int))
        return (self.plan.behaviours[rewarded] + self.plan.behaviours[rewarded - 1]) / 2

    def _policy_path(self, steps: int, rng: np.random.Generator) -> Path:
        """What the user's policy would do: the plan for the beams to beat."""
        rows: list[tuple[Any, ...]] = []
        outcome = RUNNING
        self.simulator.load(LIVE)
        while len(rows) < steps and outcome == RUNNING:
            action = self.simulator.policy_action()
            reward, _, outcome = self.simulator.advance(action, 1, rng)
            self.simulator.describe(behaviour := np.empty(self.tree.behaviours.shape[1]))
            rows.append((action, 1, advantage(reward, 1, self.scales.baseline), outcome == TERMINATED, behaviour))
        return Path(*map(np.array, zip(*rows, strict=True)))
