"""Events that undo earlier ones. Putting a key down is progress once its door is open, and a step back before that."""

from typing import NamedTuple

import numpy as np


class Effects(NamedTuple):
    """One row for each event of some episodes, in order."""

    kinds: np.ndarray
    episode: np.ndarray
    before: np.ndarray
    after: np.ndarray
    changed: np.ndarray  # the columns of its action's core that it changed


def setbacks(kinds: np.ndarray, episode: np.ndarray, restores: np.ndarray) -> np.ndarray:
    """Which events undo earlier work and are then made good by the next, as a key put down and taken again.

    :param restores: For each event but the first, whether it puts back what the one before it changed.
    """
    since, marks = _first_of_kind(kinds, episode), np.zeros(len(kinds), bool)
    marks[:-1] = restores & (since[1:] < since[:-1]) & (np.diff(episode) == 0)
    return marks


def needless_reversals(events: Effects, starts: np.ndarray, required: np.ndarray, tolerance: np.ndarray) -> np.ndarray:
    """Which events undo an earlier one that nothing has made use of, and make way for nothing else.

    :param starts: The first observation of each event's episode.
    :param required: For each kind, the columns that have had one value before all of its events.
    """
    needless, since = np.zeros(len(starts), bool), _first_of_kind(events.kinds, events.episode)
    firsts, ends = (np.searchsorted(events.episode, events.episode, side) for side in ("left", "right"))
    for event in np.flatnonzero(since > firsts):
        columns = np.flatnonzero(events.changed[event])
        others = np.arange(firsts[event], ends[event])
        related = others[events.changed[others[:, None], columns].any(axis=1)]
        earlier, later = related[related < event], related[related > event]
        if not len(earlier) or since[undone := earlier[-1]] >= since[event]:
            continue
        columns = columns[events.changed[undone, columns]]
        before, slack = events.before[event, columns], tolerance[columns]
        if (np.abs(events.after[event, columns] - events.before[undone, columns]) > slack).any():
            continue
        # What the undone event gained, such as a key in hand, was used if an event since then cannot do without it.
        between, gained = np.arange(undone + 1, event)[:, None], np.abs(before - starts[event, columns]) > slack
        held = np.abs(events.before[between, columns] - before) <= slack
        used = (required[events.kinds[between], columns] & held & gained).any()
        makes_way = len(later) and since[later[0]] == later[0]
        needless[event] = not (used or makes_way)
    return needless


def _first_of_kind(kinds: np.ndarray, episode: np.ndarray) -> np.ndarray:
    """For each event, the first of its kind in its episode."""
    _, firsts, numbers = np.unique(episode * (kinds.max(initial=0) + 1) + kinds, return_index=True, return_inverse=True)
    return firsts[numbers]
