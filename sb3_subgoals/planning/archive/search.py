"""The default search where nothing is left to chance: follow the best plan so far while beams try to beat it."""

from typing import Any

import numpy as np

from sb3_subgoals.planning.archive.beam import BLIND_EVERY, Beam, Path, Scales
from sb3_subgoals.planning.archive.cell_graph import MAX_SITES
from sb3_subgoals.planning.archive.elites import DISCOUNT, advantage, ending_value, is_prize
from sb3_subgoals.planning.archive.go_explore import GoExplore
from sb3_subgoals.planning.archive.storage import is_wide
from sb3_subgoals.planning.search import Search
from sb3_subgoals.planning.simulators.models import LIVE, RUNNING, TERMINATED, play, runtime
from sb3_subgoals.planning.simulators.synchronisers import Synchroniser
from sb3_subgoals.planning.tree import Tree

LEAST_WIDTH = 128
FIRST_GUIDED_WIDTH, WIDENING = 32, 1.15
LEAD_SHARE = 0.02  # of the remaining plan: how long the agent flies on while one beam runs
PATIENCE = 16  # steps with no reward in sight, before Go-Explore takes over; it doubles whenever one finds nothing


def worth(path: Path, baseline: float) -> float:
    """The path's discounted return, less that of endless usual steps."""
    ends = np.cumsum(path.ticks)
    gain = float(path.advantages @ DISCOUNT ** (ends - path.ticks))
    return gain + DISCOUNT ** int(ends[-1]) * ending_value(baseline, DISCOUNT) if path.terminates[-1:].any() else gain


def join(first: Path, second: Path) -> Path:
    return Path(*map(np.concatenate, zip(first, second, strict=True)))


class ArchiveSearch(Search):
    """A beam starts from an *anchor*: a point of the plan that the agent will reach about when the beam is over.

    The plan beyond the anchor is replaced only by a better one. If the agent gets there first and the beam is ahead,
    the agent follows it, and the beam goes on with the states that can still be reached.
    """

    def __init__(self, beam: Beam, scales: Scales, width: int | None, policy: bool = False):
        self.scales, self.fixed_width, self.policy = scales, width, policy
        self.beam = self._plain_beam = beam
        self._untested = False  # the plan has changed since it was last tested for chance
        self._calls_per_step = 0  # on offer, whether used or not

    @property
    def tree(self) -> Tree:
        return self.beam.tree

    @property
    def least_calls(self) -> int:
        return 8 * self.scales.repeat

    @property
    def keeps_plan(self) -> bool:
        return True

    def test_plan(self, sync: Synchroniser, calls: int, rng: np.random.Generator) -> None:
        sync.draws |= self._plain_beam.drew
        if self._untested and (sync.draws or self.beam is not self._plain_beam or self.policy):
            self._untested = False
            sync.test_for_chance(np.repeat(self.plan.actions, self.plan.ticks), calls, rng)

    def restart(self, simulator: Any) -> None:
        self.simulator = simulator
        self._calls_this_step, self.calls_at_step = 0, simulator.calls()
        self.beam = self._plain_beam
        self.beam.use(simulator)
        may_go_explore = is_wide(self.beam.archive) and self.scales.restless and self.scales.baseline <= 0
        self._go_explore = GoExplore(self.beam) if may_go_explore else None
        self._unrewarded, self._patience = 0, PATIENCE
        self._play = runtime(play, simulator)
        whole = np.empty(0, dtype=np.int64)
        self.plan = Path(whole, whole, np.empty(0), np.empty(0, dtype=bool), self.tree.behaviours[:0])
        self._anchor: int | None = None  # how many of the plan's actions come before the running beam
        self._following = False
        self._seeded = not self.policy
        self._fruitless = self._beams = 0
        self._slack = 1.2  # on the estimate of how long a beam takes

    def think(self, calls: int, rng: np.random.Generator, last: bool = True) -> None:
        stop = self.simulator.calls() + calls
        self._calls_per_step = max(self._calls_per_step, calls, 1)
        self._calls_this_step = max(self._calls_this_step, self.simulator.calls() - self.calls_at_step + calls)
        if not self._seeded and calls > 1:
            self.plan, self._seeded = self._policy_path(calls // 2, rng), True
        while self._anchor is not None or self._begin(stop - self.simulator.calls(), rng):
            if not self.beam.grow(stop - self.simulator.calls(), rng):
                break
            self._adopt_if_better()
            self._anchor = None
            promising = worth(self.plan, self.scales.baseline) > 0
            self._fruitless = 0 if promising else self._fruitless + 1
            status = self.beam.status
            if self.beam.variants == 1 and (status["ticks"] <= 2 * self.scales.repeat or status["saturated"] == 0):
                break  # it saw all there was to see, and so would another

    def act(self, rng: np.random.Generator) -> int:
        self.settle()
        return self.step(rng)

    def settle(self) -> None:
        """If the agent has come to the anchor, follow the beam or give it up."""
        self._calls_per_step, self._calls_this_step = self._calls_this_step, 0
        self.calls_at_step = self.simulator.calls()
        if self._anchor == 0:
            if self._adopt_if_better():
                self.beam.follow()
                self._anchor, self._following = 1, True
            else:
                self._anchor = None
                self._slack *= 1.2
        if self._go_explore:
            self._count_unrewarded_steps()

    def step(self, rng: np.random.Generator) -> int:
        """Take the next step off the plan."""
        if len(self.plan.actions) == 0:
            return int(rng.integers(self.simulator.n_actions))
        action = int(self.plan.actions[0])
        self.plan.ticks[0] -= 1
        if self.plan.ticks[0] == 0:
            self.plan = self.plan.cut(1, None)
            if self._anchor is not None:
                self._anchor -= 1
        return action

    def take_plan(self, plan: Path) -> None:
        """Go over to another search's plan. The running beam survives if its anchor is on that plan too."""
        if self._anchor is not None:
            ours, theirs = self.plan.cut(None, self._anchor), plan.cut(None, self._anchor)
            if not (np.array_equal(ours.actions, theirs.actions) and np.array_equal(ours.ticks, theirs.ticks)):
                self._anchor = None
        self._following = False
        self._untested |= not np.array_equal(plan.actions, self.plan.actions)
        self.plan = plan._replace(ticks=plan.ticks.copy())

    def _count_unrewarded_steps(self) -> None:
        if worth(self.plan, self.scales.baseline) > 0:
            self._unrewarded, self._patience = 0, PATIENCE
        elif self.beam is self._plain_beam:
            self._unrewarded += 1
            if self._unrewarded >= self._patience:
                self._anchor = None

    def _adopt_if_better(self) -> bool:
        """Replace the plan beyond the anchor with the beam's best, if that gains more, or as much and sees further."""
        found, held = self.beam.best_path(), self.plan.cut(self._anchor, None)
        horizon = max(found.ticks.sum(), held.ticks.sum())
        margin = self._worth_until(found, horizon) - self._worth_until(held, horizon)
        # Following a beam, the plan is only that beam's earlier guess.
        guess = self._following or len(held.actions) == 0
        if len(found.actions) and (guess or margin > 1e-9 or (margin > -1e-9 and found.ticks.sum() > held.ticks.sum())):
            self._untested = True
            self.plan = join(self.plan.cut(None, self._anchor), found)
            return True
        return False

    def _prizes(self, path: Path) -> np.ndarray:
        return is_prize(path.advantages, path.ticks, self.scales.baseline, self._plain_beam.status["spread"])

    def _worth_until(self, path: Path, horizon: int) -> float:
        """A path that stops short is taken to go on as its last quarter does, prizes aside."""
        value, ticks = worth(path, self.scales.baseline), int(path.ticks.sum())
        if not 0 < ticks < horizon or path.terminates[-1]:
            return value
        last = path.cut(-max(len(path.ticks) // 4, 1), None)
        rate = last.advantages @ ~self._prizes(last) / last.ticks.sum()
        return value + rate * (DISCOUNT**ticks - DISCOUNT**horizon) / (1 - DISCOUNT)

    def _begin(self, calls: int, rng: np.random.Generator) -> bool:
        """Start a beam, unless the calls do not reach to its anchor or the plan ends before it."""
        if self.scales.baseline <= 0 and worth(self.plan, self.scales.baseline) == 0:
            self.plan = self.plan.cut(None, 1)  # it leads to nothing, and need not be kept
        # Each beam that finds nothing tries finer actions next, down to single steps and round again.
        halvings = self._fruitless % self.scales.repeat.bit_length()
        scales = self.scales._replace(repeat=self.scales.repeat >> halvings)
        guided = bool(self._prizes(self.plan).any()) and (self._beams + 1) % BLIND_EVERY != 0
        width = self.fixed_width or self._width(guided)
        ends = np.cumsum(self.plan.ticks)
        anchor = 0
        if len(ends):
            lead = self._slack * ends[-1] * width * self.simulator.n_actions / self._calls_per_step
            anchor = int(np.searchsorted(ends, min(lead, ends[-1] / 2, self._calls_per_step / 2))) + 1
            if lead * self._calls_per_step < calls:  # the beam will be over before the next action is due
                anchor = 0
            elif ends[anchor - 1] >= calls or (anchor == len(ends) and self.plan.terminates[-1]):
                return False
        head = self.plan.cut(None, anchor)
        self.simulator.load(LIVE)
        if self._play(self.simulator, np.repeat(head.actions, head.ticks), 1, rng)[1]:
            return False
        self._beams += 1
        self.beam = self._plain_beam
        if self._go_explore and self._unrewarded >= self._patience:
            self.beam = self._go_explore
            scales, self._unrewarded, self._patience = self.scales, 0, 2 * self._patience
        self.beam.begin(scales, width, self._sites(anchor if guided else len(ends)), rng)
        self._anchor, self._following = anchor, False
        return True

    def _sites(self, anchor: int) -> np.ndarray:
        """Where the plan gains rewards after the anchor: half way along each such action, once for each reward."""
        rewarded = np.flatnonzero(self._prizes(self.plan)[anchor:]) + anchor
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

    def _width(self, guided: bool) -> int:
        """As wide as the budget allows while the beam stays well ahead of the agent; wider if nothing was found."""
        breakeven = self._calls_per_step / self.simulator.n_actions
        width = max(LEAD_SHARE * breakeven, min(LEAST_WIDTH, breakeven / 4)) * 2 ** min(self._fruitless, 8)
        if guided:  # the first are narrow and quick, so as to settle the order before the agent has gone far
            width = min(width, FIRST_GUIDED_WIDTH * WIDENING ** min(self._beams, 100))
        return max(int(min(width, breakeven / 2)), 1)
