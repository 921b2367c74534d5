"""What each action does to the observation, and so which actions work on objects and which move the agent about."""

import numpy as np

from sb3_subgoals.saving import Arrays

MAX_ACTIONS = 64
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
# What a setback costs, beside the one step that any try does.
SETBACK_STEPS = 30
# The totals for each action: the states that it was tried in, and those that it changed. Then, if it can be an event,
# the steps at which its changes were examined, and those at which it undid earlier work.
TRIED, EFFECTIVE, EXAMINED, SETBACKS = range(4)


class ActionEffects:
    """Totals for each action, over observations of that many columns. ``events`` counts each one's subgoal events."""

    def __init__(self, columns: int) -> None:
        self.events = np.zeros(MAX_ACTIONS)
        self._tries = np.zeros((4, MAX_ACTIONS))
        self._repeats = np.zeros((2, MAX_ACTIONS))  # the totals of ``repeats``
        self._changes = np.zeros((MAX_ACTIONS, columns))  # at its examined steps, by column
        self._still = np.zeros(1 + columns)  # steps that kept their state, then their squared changes

    def observe_tries(self, steps: np.ndarray, episode: np.ndarray, fresh: np.ndarray) -> None:
        """Take in the ``STEP`` records of some episodes, end to end. Those that are not ``fresh`` have come before."""
        actions = steps["action"]
        tried = first_in_episode(steps["source"] * MAX_ACTIONS + actions, episode)
        self._tries[TRIED] += _count(actions[tried])
        self._tries[EFFECTIVE] += _count(actions[tried & (steps["source"] != steps["target"])])
        self._repeats += [_count(actions[chosen & fresh]) for chosen in repeats(steps, episode)]

    def observe_stillness(self, changes: np.ndarray) -> None:
        """Take in how each column changed at some steps that kept their state."""
        self._still += len(changes), *(changes**2).sum(axis=0)

    def observe_changes(self, action: int, changed: np.ndarray) -> None:
        """Take in which columns changed at some of an action's effective steps."""
        self._changes[action] += changed.sum(axis=0)
        self._tries[EXAMINED, action] += len(changed)

    def observe_setbacks(self, actions: np.ndarray) -> None:
        self._tries[SETBACKS] += _count(actions)

    @property
    def can_be_event(self) -> np.ndarray:
        """For each action, whether it may work on objects, as far as is known."""
        seldom = self._tries[EFFECTIVE] < SELDOM_EFFECTIVE * self._tries[TRIED]
        return (seldom & ~self._travels) | self._established

    @property
    def on_objects(self) -> list[int]:
        """The actions that are known to work on objects."""
        return np.flatnonzero(self._established).tolist()

    @property
    def tolerance(self) -> np.ndarray:
        """This hides noise, clocks and the older frames of a stack, which all change while the state does not."""
        return TOLERANCE * np.sqrt(self._still[1:] / max(self._still[0], 1))

    def core(self, action: int) -> np.ndarray:
        """The columns that an action nearly always changes; none if it has no local effect."""
        changes = self._changes[action]
        is_local = changes.max() > LOCAL_EFFECT * self._tries[EXAMINED, action]
        return np.flatnonzero((changes >= CORE * changes.max()) & is_local)

    def harmlessness(self, n_actions: int) -> np.ndarray:
        """From 1 for an action that is safe to try anywhere, towards 0 for one whose tries often undo earlier work."""
        setback_rate = self._tries[SETBACKS] * ~self._travels / (self._tries[TRIED] + 100)
        return 1 / (1 + SETBACK_STEPS * np.append(setback_rate, np.zeros(n_actions))[:n_actions])

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {"tries": self._tries, "repeats": self._repeats, "changes": self._changes, "still": self._still}

    def restore(self, arrays: Arrays, events: np.ndarray) -> None:
        """Take back what ``to_arrays`` gave."""
        self.events[:] = events
        for name, totals in self.to_arrays().items():
            totals[:] = arrays[name]
            if (totals < 0).any():
                raise ValueError("a count cannot be negative")

    @property
    def _travels(self) -> np.ndarray:
        return self._repeats[1] > 1 + TRAVELLING * self._repeats[0]

    @property
    def _established(self) -> np.ndarray:
        sure = self._changes.max(axis=1) >= SURE_EFFECT * self._tries[EXAMINED]
        return (self.events >= ESTABLISHED) & sure & ~self._travels


def repeats(steps: np.ndarray, episode: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which steps repeat an action that has just changed the state, and which of those *travel* on.

    Those reach a third state, from which the episode later comes back. A door that is opened twice is shut again, a key
    cannot be taken twice, and wood that is chopped twice stays chopped.
    """
    sources, targets, repeated = steps["source"], steps["target"], np.zeros(len(steps), bool)
    repeated[1:] = (np.diff(steps["action"]) == 0) & (np.diff(episode) == 0) & (sources != targets)[:-1]
    left_for_good = first_in_episode(sources[::-1], episode[::-1])[::-1]
    return repeated, repeated & (targets != sources) & (targets != np.roll(sources, 1)) & ~np.roll(left_for_good, 1)


def first_in_episode(keys: np.ndarray, episode: np.ndarray) -> np.ndarray:
    """Which steps are the first in their episode to have their key."""
    firsts = np.zeros(len(keys), bool)
    firsts[np.unique(keys * 1_000_003 + episode, return_index=True)[1]] = True
    return firsts


def _count(actions: np.ndarray) -> np.ndarray:
    return np.bincount(actions, minlength=MAX_ACTIONS)
