"""Subgoal events: steps that open the way to new states, such as taking a key, recognised again in other layouts.

A state's key differs from layout to layout, but what such a step *changes* does not. An event is a step to a state that
is new in its episode, by an action that mostly does nothing and otherwise changes the same few columns. Its *kind* is
that action, with those columns' values before and after.
"""

from collections import defaultdict
from heapq import nlargest
from typing import NamedTuple

import numpy as np

from sb3_subgoals.guidance.experience import Experience
from sb3_subgoals.guidance.reversals import Effects, needless_reversals, setbacks
from sb3_subgoals.saving import Arrays

# An action that changes the state in more than this share of the states is a way of moving about.
SELDOM_EFFECTIVE = 0.6
# But a policy that has learned when an action works tries it nowhere else. So an action keeps its events once it has
# had this many, if some column changes at this share of them.
ESTABLISHED, SURE_EFFECT = 20, 0.95
# Among many walls a move is seldom effective too. It is known by travelling on at this share of its repeats, or more.
TRAVELLING = 0.05
# An action has a local effect if some column changes at this share of its events. Its *core* is the columns that
# change nearly as often as that one.
LOCAL_EFFECT, CORE = 0.75, 0.97
# A column has changed if it moved by this many times what it does while the state stays the same.
TOLERANCE = 4.0
MAX_COLUMNS, MAX_KINDS, MAX_ACTIONS, STILL_STEPS = 2048, 128, 64, 64
# A new kind counts as leading on until it has been seen about this often.
PRIOR_USES = 2
# What a setback costs, beside the one step that any try does.
SETBACK_STEPS = 30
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
        # For each action: the states that it was tried in, and those that it changed. Then, if it is seldom effective,
        # the steps at which it was, and those at which it undid earlier work.
        self._tries = np.zeros((4, MAX_ACTIONS))
        self._repeats = np.zeros((2, MAX_ACTIONS))  # the totals of ``repeats``
        self._changes = np.zeros((MAX_ACTIONS, len(self._columns)))  # at its effective steps, by column
        self._still = np.zeros(1 + len(self._columns))  # steps that kept their state, then their squared changes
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
        tried = _firsts(steps["source"] * MAX_ACTIONS + actions, episode)
        self._tries[:2] += [np.bincount(actions[chosen], minlength=MAX_ACTIONS) for chosen in (tried, tried & moved)]
        repeated, travelled = repeats(steps, episode)
        self._repeats += [
            np.bincount(actions[chosen & fresh], minlength=MAX_ACTIONS) for chosen in (repeated, travelled)
        ]
        # The last step's next observation is another episode's.
        goes_on = np.diff(episode, append=-1) == 0
        still = np.flatnonzero(~moved & goes_on)[-STILL_STEPS:]
        self._still += len(still), *((self._observe(slots[still + 1]) - self._observe(slots[still])) ** 2).sum(axis=0)

        rows = np.flatnonzero(moved & goes_on & self._can_be_event[actions])
        before, after = self._observe(slots[rows]), self._observe(slots[rows + 1])
        changed, cores = np.abs(after - before) > self._tolerance, np.zeros(before.shape, bool)
        for action in np.unique(actions[rows]):
            own = actions[rows] == action
            self._changes[action] += changed[own].sum(axis=0)
            self._tries[2, action] += own.sum()
            if len(core := self._core(action)):
                kinds[rows[own]] = self._classify(action, core, before[own], after[own])
                cores[np.ix_(own, core)] = True

        local = kinds[rows] != NO_EVENT
        rows = rows[local]
        effects = Effects(kinds[rows], episode[rows], before[local], after[local], (cores & changed)[local])
        self._note_requirements(effects)
        starts = self._observe(slots[np.searchsorted(episode, effects.episode)])
        lasting = self._lasting(effects, starts, _firsts(steps["target"], episode)[rows])
        kinds[rows[~lasting]] = NO_EVENT

        marks = np.flatnonzero((kinds != NO_EVENT) | paid)
        followed = kinds[marks[:-1][(np.diff(episode[marks]) == 0) & fresh[marks[1:]]]]
        counted = rows[lasting & fresh[rows]]
        np.add.at(self.kinds.counts, kinds[counted], 1)
        np.add.at(self.kinds.uses, followed[followed != NO_EVENT], 1)
        self._credit_states(steps[counted], self.worth(kinds[counted]))
        return kinds

    @property
    def object_actions(self) -> list[int]:
        """The actions that are known to work on objects."""
        return np.flatnonzero(self._established).tolist()

    def situations(self, slots: np.ndarray) -> np.ndarray:
        """Each step's values in the columns that ``object_actions`` always change, as integers that ignore noise."""
        columns = np.unique(np.concatenate([self._core(action) for action in self.object_actions]))
        return np.rint(self._observe(slots)[:, columns] / np.maximum(2 * self._tolerance[columns], 1e-3)).astype(int)

    def recognises(self, before: np.ndarray, action: int, after: np.ndarray) -> bool:
        """Whether a step between two array observations changes what a known kind of event does."""
        core = self._core(action)
        known = (self.kinds.actions == action) & (self.kinds.counts > 0)
        for examples, observation in (self.kinds.before, before), (self.kinds.after, after):
            values = observation.ravel()[self._columns[core]]
            known &= (np.abs(examples[:, core] - values) <= self._tolerance[core]).all(axis=1)
        return bool(self._can_be_event[action] and len(core) and known.any())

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

    def harmlessness(self, n_actions: int) -> np.ndarray:
        """From 1 for an action that is safe to try anywhere, towards 0 for one whose tries often undo earlier work."""
        setback_rate = np.append(self._tries[3] * ~self._travels / (self._tries[0] + 100), np.zeros(n_actions))[
            :n_actions
        ]
        return 1 / (1 + SETBACK_STEPS * setback_rate)

    def describe(self, limit: int = 6) -> list[str]:
        """The commonest kinds, in words."""
        lines = []
        for kind in np.argsort(-self.kinds.counts)[:limit]:
            action, before, after, count, uses, _ = (column[kind] for column in self.kinds)
            core = [index for index in self._core(action) if abs(after[index] - before[index]) > self._tolerance[index]]
            changes = [
                f"column {self._columns[index]} from {before[index]:.3g} to {after[index]:.3g}" for index in core
            ]
            if changes and count and self._can_be_event[action]:
                more = f" and {len(changes) - 3} more" if len(changes) > 3 else ""
                seen = f"{count:,.0f} times, {uses / count:.0%} led on"
                lines.append(f"action {action} changes {', '.join(changes[:3])}{more} ({seen})")
        return lines

    def to_arrays(self) -> dict[str, np.ndarray]:
        return self.kinds._asdict() | {
            "tries": self._tries,
            "repeats": self._repeats,
            "changes": self._changes,
            "still": self._still,
            "states": np.array(list(self._state_worth), np.int64),
            "state_worth": np.array(list(self._state_worth.values()), float),
        }

    def restore(self, arrays: Arrays) -> None:
        """Take back what ``to_arrays`` gave, unless it was for other observations than this learner's."""
        if arrays["changes"].shape != self._changes.shape:
            return
        actions = np.arange(MAX_ACTIONS)[arrays["actions"].ravel()]
        before, after = (arrays[name].reshape(len(actions), len(self._columns)) for name in ("before", "after"))
        counts, uses = (arrays[name].astype(float).reshape(len(actions)) for name in ("counts", "uses"))
        self.kinds = Kinds(actions, before, after, counts, uses, arrays["required"].astype(bool).reshape(before.shape))
        self._tries[:], self._changes[:], self._still[:] = arrays["tries"], arrays["changes"], arrays["still"]
        self._repeats[:] = arrays["repeats"]
        self._state_worth.update(zip(arrays["states"].tolist(), arrays["state_worth"].tolist(), strict=True))
        if not (self.kinds.counts >= 0).all() or (self._still < 0).any() or (self.kinds.uses < 0).any():
            raise ValueError("a count cannot be negative")

    @property
    def _can_be_event(self) -> np.ndarray:
        """For each action, whether it acts on objects, and is not a way of moving about."""
        return ((self._tries[1] < SELDOM_EFFECTIVE * self._tries[0]) & ~self._travels) | self._established

    @property
    def _travels(self) -> np.ndarray:
        return self._repeats[1] > 1 + TRAVELLING * self._repeats[0]

    @property
    def _established(self) -> np.ndarray:
        seen = np.bincount(self.kinds.actions, self.kinds.counts, MAX_ACTIONS) >= ESTABLISHED
        return seen & ~self._travels & (self._changes.max(axis=1) >= SURE_EFFECT * self._tries[2])

    @property
    def _tolerance(self) -> np.ndarray:
        """This hides noise, clocks and the older frames of a stack, which all change while the state does not."""
        return TOLERANCE * np.sqrt(self._still[1:] / max(self._still[0], 1))

    def _note_requirements(self, effects: Effects) -> None:
        same = np.abs(effects.before - self.kinds.before[effects.kinds]) <= self._tolerance
        for kind in np.unique(effects.kinds):
            self.kinds.required[kind] &= same[effects.kinds == kind].all(axis=0)

    def _lasting(self, effects: Effects, starts: np.ndarray, new: np.ndarray) -> np.ndarray:
        """Which steps are progress: they reach a ``new`` state, and neither undo work in vain nor make that good."""
        shared, restored = effects.changed[1:] & effects.changed[:-1], np.abs(effects.after[1:] - effects.before[:-1])
        restores = shared.any(axis=1) & ~(shared & (restored > self._tolerance)).any(axis=1)
        undoing = setbacks(effects.kinds, effects.episode, restores)
        self._tries[3] += np.bincount(self.kinds.actions[effects.kinds[undoing]], minlength=MAX_ACTIONS)
        lasting = new & ~(undoing | np.roll(undoing, 1))
        left = Effects(*(column[lasting] for column in effects))
        lasting[lasting] = ~needless_reversals(left, starts[lasting], self.kinds.required, self._tolerance)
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

    def _core(self, action: int) -> np.ndarray:
        changes = self._changes[action]
        return np.flatnonzero(
            (changes >= CORE * changes.max()) & (changes.max() > LOCAL_EFFECT * self._tries[2, action])
        )

    def _classify(self, action: int, core: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """The kind of each of an action's events. One that is like no known kind begins a new one."""
        kinds, tolerance, kind = np.full(len(before), NO_EVENT), np.tile(self._tolerance[core], 2), 0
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


def repeats(steps: np.ndarray, episode: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which steps repeat an action that has just changed the state, and which of those *travel* on.

    Those reach a third state, from which the episode later comes back. A door that is opened twice is shut again, a key
    cannot be taken twice, and wood that is chopped twice stays chopped.
    """
    sources, targets, repeated = steps["source"], steps["target"], np.zeros(len(steps), bool)
    repeated[1:] = (np.diff(steps["action"]) == 0) & (np.diff(episode) == 0) & (sources != targets)[:-1]
    left_for_good = _firsts(sources[::-1], episode[::-1])[::-1]
    return repeated, repeated & (targets != sources) & (targets != np.roll(sources, 1)) & ~np.roll(left_for_good, 1)


def _firsts(keys: np.ndarray, episode: np.ndarray) -> np.ndarray:
    """Which steps are the first in their episode to have their key."""
    firsts = np.zeros(len(keys), bool)
    firsts[np.unique(keys * 1_000_003 + episode, return_index=True)[1]] = True
    return firsts
