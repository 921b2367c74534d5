"""Subgoal events: steps that open the way to new states, such as taking a key, recognised again in other layouts.

A state's key differs from layout to layout, but what such a step *changes* does not. An event is a step to a state that
is new in its episode, by an action that mostly does nothing and otherwise changes the same few columns. Its *kind* is
that action, with those columns' values before and after.
"""

from collections import defaultdict
from heapq import nlargest
from typing import NamedTuple

import numpy as np

from sb3_subgoals.guidance.action_effects import MAX_ACTIONS, ActionEffects, first_in_episode
from sb3_subgoals.guidance.experience import Experience
from sb3_subgoals.guidance.reversals import Effects, needless_reversals, setbacks
from sb3_subgoals.saving import Arrays

MAX_COLUMNS, MAX_KINDS, STILL_STEPS = 2048, 128, 64
# A new kind counts as leading on until it has been seen about this often.
PRIOR_USES = 2
NO_EVENT = -1
# This many of the states before and after events serve as subgoals. Ten times as many are remembered.
MAX_STATES = 200


class Kinds(NamedTuple):
    """One row for each kind of event. ``before`` and ``after`` are the observations at its first."""

    actions: np.ndarray
    before: np.ndarray
    after: np.ndarray
    counts: np.ndarray
    uses: np.ndarray  # how many of them led on to another event, or to a reward
    required: np.ndarray  # which columns were as in ``before`` at every one


class SubgoalEvents:
    """Finds the events in a learner's episodes, and keeps count of their kinds."""

    def __init__(self, experience: Experience) -> None:
        self._experience = experience
        size = experience.row_size - int(np.prod(experience.columns["action"].shape[1:]))
        self._columns = np.sort(np.random.RandomState(0).permutation(size)[:MAX_COLUMNS])
        blank = np.zeros((0, len(self._columns)), np.float32)
        self.kinds = Kinds(np.zeros(0, np.int64), blank, blank, np.zeros(0), np.zeros(0), blank > 0)
        self.actions = ActionEffects(len(self._columns))
        self._state_worth: dict[int, float] = defaultdict(float)

    def find(self, slots: np.ndarray, episode: np.ndarray, paid: np.ndarray, fresh: np.ndarray) -> np.ndarray:
        """The kind of each step of some episodes, end to end, or ``NO_EVENT``.

        :param paid: Which steps gained a reward.
        :param fresh: Which have not been counted yet. An episode that is under way may be given more than once.
        """
        steps, kinds = self._experience.steps[slots], np.full(len(slots), NO_EVENT)
        actions, moved = steps["action"], steps["source"] != steps["target"]
        if actions.min() < 0 or actions.max() >= MAX_ACTIONS:
            return kinds
        self.actions.observe_tries(steps, episode, fresh)
        # The last step's next observation is another episode's.
        goes_on = np.diff(episode, append=-1) == 0
        still = np.flatnonzero(~moved & goes_on)[-STILL_STEPS:]
        self.actions.observe_stillness(self._observe(slots[still + 1]) - self._observe(slots[still]))

        rows = np.flatnonzero(moved & goes_on & self.actions.can_be_event[actions])
        before, after = self._observe(slots[rows]), self._observe(slots[rows + 1])
        changed, cores = np.abs(after - before) > self.actions.tolerance, np.zeros(before.shape, bool)
        for action in np.unique(actions[rows]):
            own = actions[rows] == action
            self.actions.observe_changes(action, changed[own])
            if len(core := self.actions.core(action)):
                kinds[rows[own]] = self._classify(action, core, before[own], after[own])
                cores[np.ix_(own, core)] = True

        local = kinds[rows] != NO_EVENT
        rows = rows[local]
        effects = Effects(kinds[rows], episode[rows], before[local], after[local], (cores & changed)[local])
        self._note_requirements(effects)
        starts = self._observe(slots[np.searchsorted(episode, effects.episode)])
        lasting = self._lasting(effects, starts, first_in_episode(steps["target"], episode)[rows])
        kinds[rows[~lasting]] = NO_EVENT

        marks = np.flatnonzero((kinds != NO_EVENT) | paid)
        followed = kinds[marks[:-1][(np.diff(episode[marks]) == 0) & fresh[marks[1:]]]]
        counted = rows[lasting & fresh[rows]]
        np.add.at(self.kinds.counts, kinds[counted], 1)
        np.add.at(self.actions.events, actions[counted], 1)
        np.add.at(self.kinds.uses, followed[followed != NO_EVENT], 1)
        self._credit_states(steps[counted], self.worth(kinds[counted]))
        return kinds

    def situations(self, slots: np.ndarray) -> np.ndarray:
        """Each step's values in the cores of the actions on objects, as integers that ignore noise."""
        columns = np.unique(np.concatenate([self.actions.core(action) for action in self.actions.on_objects]))
        widths = np.maximum(2 * self.actions.tolerance[columns], 1e-3)
        return np.rint(self._observe(slots)[:, columns] / widths).astype(int)

    def recognises(self, before: np.ndarray, action: int, after: np.ndarray) -> bool:
        """Whether a step between two array observations changes what a known kind of event does."""
        core = self.actions.core(action)
        known = (self.kinds.actions == action) & (self.kinds.counts > 0)
        for examples, observation in (self.kinds.before, before), (self.kinds.after, after):
            values = observation.ravel()[self._columns[core]]
            known &= (np.abs(examples[:, core] - values) <= self.actions.tolerance[core]).all(axis=1)
        return bool(self.actions.can_be_event[action] and len(core) and known.any())

    def worth(self, kinds: np.ndarray) -> np.ndarray:
        """The weight of each event, which is greater for a kind that is rare, or often leads on. 0 for ``NO_EVENT``."""
        counts = np.maximum(self.kinds.counts, 1)
        leading = (self.kinds.uses + PRIOR_USES) / (counts + PRIOR_USES)
        return np.append(np.sqrt(counts.sum() / counts) * leading / leading.max(initial=1e-12), 0)[kinds]

    def states(self) -> np.ndarray:
        """The keys of the states that events have begun or ended in, by those events' summed worth."""
        return np.array(self._best_states(MAX_STATES), np.int64)

    def forget_states(self) -> None:
        """For when the encoder has changed its keys. The kinds are observations, and stay good."""
        self._state_worth.clear()

    def describe(self, limit: int = 6) -> list[str]:
        """The commonest kinds, in words."""
        lines, tolerance = [], self.actions.tolerance
        for kind in np.argsort(-self.kinds.counts)[:limit]:
            action, before, after, count, uses, _ = (column[kind] for column in self.kinds)
            core = [
                index for index in self.actions.core(action) if abs(after[index] - before[index]) > tolerance[index]
            ]
            changes = [
                f"column {self._columns[index]} from {before[index]:.3g} to {after[index]:.3g}" for index in core
            ]
            if changes and count and self.actions.can_be_event[action]:
                more = f" and {len(changes) - 3} more" if len(changes) > 3 else ""
                seen = f"{count:,.0f} times, {uses / count:.0%} led on"
                lines.append(f"action {action} changes {', '.join(changes[:3])}{more} ({seen})")
        return lines

    def to_arrays(self) -> dict[str, np.ndarray]:
        return (
            self.kinds._asdict()
            | self.actions.to_arrays()
            | {
                "states": np.array(list(self._state_worth), np.int64),
                "state_worth": np.array(list(self._state_worth.values()), float),
            }
        )

    def restore(self, arrays: Arrays) -> None:
        """Take back what ``to_arrays`` gave, unless it was for other observations than this learner's."""
        if arrays["changes"].shape != (MAX_ACTIONS, len(self._columns)):
            return
        actions = np.arange(MAX_ACTIONS)[arrays["actions"].ravel()]
        before, after = (arrays[name].reshape(len(actions), len(self._columns)) for name in ("before", "after"))
        counts, uses = (arrays[name].astype(float).reshape(len(actions)) for name in ("counts", "uses"))
        self.kinds = Kinds(actions, before, after, counts, uses, arrays["required"].astype(bool).reshape(before.shape))
        self.actions.restore(arrays, np.bincount(actions, counts, MAX_ACTIONS))
        self._state_worth.update(zip(arrays["states"].tolist(), arrays["state_worth"].tolist(), strict=True))
        if not (self.kinds.counts >= 0).all() or (self.kinds.uses < 0).any():
            raise ValueError("a count cannot be negative")

    def _note_requirements(self, effects: Effects) -> None:
        same = np.abs(effects.before - self.kinds.before[effects.kinds]) <= self.actions.tolerance
        for kind in np.unique(effects.kinds):
            self.kinds.required[kind] &= same[effects.kinds == kind].all(axis=0)

    def _lasting(self, effects: Effects, starts: np.ndarray, new: np.ndarray) -> np.ndarray:
        """Which steps are progress: they reach a ``new`` state, and neither undo work in vain nor make that good."""
        shared, restored = effects.changed[1:] & effects.changed[:-1], np.abs(effects.after[1:] - effects.before[:-1])
        restores = shared.any(axis=1) & ~(shared & (restored > self.actions.tolerance)).any(axis=1)
        undoing = setbacks(effects.kinds, effects.episode, restores)
        self.actions.observe_setbacks(self.kinds.actions[effects.kinds[undoing]])
        lasting = new & ~(undoing | np.roll(undoing, 1))
        left = Effects(*(column[lasting] for column in effects))
        lasting[lasting] = ~needless_reversals(left, starts[lasting], self.kinds.required, self.actions.tolerance)
        return lasting

    def _credit_states(self, steps: np.ndarray, worth: np.ndarray) -> None:
        for end in "source", "target":
            for key, amount in zip(steps[end].tolist(), worth.tolist(), strict=True):
                self._state_worth[key] += amount
        if len(self._state_worth) > 20 * MAX_STATES:
            kept = self._best_states(10 * MAX_STATES)
            self._state_worth = defaultdict(float, {key: self._state_worth[key] for key in kept})

    def _best_states(self, count: int) -> list[int]:
        return nlargest(count, self._state_worth, key=self._state_worth.__getitem__)

    def _observe(self, slots: np.ndarray) -> np.ndarray:
        parts = [column[slots] for name, column in self._experience.columns.items() if name != "action"]
        values = np.concatenate([part.reshape(len(slots), int(np.prod(part.shape[1:]))) for part in parts], axis=1)
        return (values if values.shape[1] <= MAX_COLUMNS else values[:, self._columns]).astype(np.float32, copy=False)

    def _classify(self, action: int, core: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """The kind of each of an action's events. One that is like no known kind begins a new one."""
        kinds, tolerance, kind = np.full(len(before), NO_EVENT), np.tile(self.actions.tolerance[core], 2), 0
        signatures = np.hstack([before[:, core], after[:, core]])
        while len(left := np.flatnonzero(kinds == NO_EVENT)) and kind < MAX_KINDS:
            if kind == len(self.kinds.actions):
                example, none = left[:1], np.zeros(1)
                first = Kinds(
                    np.array([action]), before[example], after[example], none, none, np.ones_like(before[example], bool)
                )
                self.kinds = Kinds(*(np.concatenate(pair) for pair in zip(self.kinds, first, strict=True)))
            if self.kinds.actions[kind] == action:
                known = np.append(self.kinds.before[kind, core], self.kinds.after[kind, core])
                alike = left[(np.abs(signatures[left] - known) <= tolerance).all(axis=1)]
                kinds[alike] = kind
            kind += 1
        return kinds
