"""Tests for columns that are no part of the state. A column is kept unless one of them shows that.

``values`` is always (rows, columns), for the rows of ``steps``.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import chdtri, pdtr

from sb3_subgoals.encoders.sample import NO_ACTION, Steps

# A column that changes in fewer steps than this share persists, and makes few states.
PERSISTENT = 0.03
# A counter only ever goes one way in an episode, and takes more values than this.
COUNTER_VALUES = 16
# Of a column's next value: with less correlation than this to any forecast, it is unpredictable.
PREDICTABLE, LEAST_PAIRS = 0.08, 32
# Nearest neighbours are sought for this many steps at most, and among those further off in time than this.
QUERIES, TIME_APART = 768, 32
LONG_MOVE, MAX_FRAMES = 8, 64
# A column predicts the outcome if at most this share of the surprises remain with it, and chance would seldom do that.
UNEXPLAINED, FALSE_ALARMS = 0.25, 1e-3


def find_nuisance(values: np.ndarray, steps: Steps) -> dict[str, np.ndarray]:
    """Masks of the columns to leave out, by their kind."""
    rows = steps.double_moves
    found = {kind: np.zeros(values.shape[1], bool) for kind in ("counter", "noise", "animation", "background")}
    if len(rows) < 2 * LEAST_PAIRS:
        return found
    changing = (values[rows + 1] != values[rows]).mean(axis=0) >= PERSISTENT
    counter, scaled = is_counter(values[:, changing], steps), _standardised(values[:, changing])
    last, now, then = scaled[rows - 1], scaled[rows], scaled[rows + 1]
    actions = np.unique(steps.actions[rows + 1], return_inverse=True)[1].ravel()

    news = innovations(last, now, then)
    direct = np.any([depends_on_action(sign, actions) for sign in (news, np.abs(news), then != now)], axis=0)
    animation = (explained_by_action(then, actions) > 0.98) | plays_out(now, then, actions)
    # Without any sign of what the actions do, every column must count as theirs.
    controlled = direct if (direct & ~animation).any() else np.ones_like(direct)
    active = _active(now, then, actions)
    pairs = similar_steps(now[:, controlled], actions, rows)
    redrawn = _agreement(then, active, *pairs) < PREDICTABLE
    # Steps that are alike in a column of noise share nothing. Its own last value may still foretell a symbol's next.
    redrawn[redrawn] = _own_forecast(now[:, redrawn], then[:, redrawn], active[:, redrawn], actions) < PREDICTABLE
    if (controlled & redrawn).any():
        controlled = controlled & ~redrawn if (controlled & ~redrawn).any() else ~redrawn
        pairs = similar_steps(now[:, controlled], actions, rows)
        redrawn &= _agreement(then, active, *pairs) < PREDICTABLE

    # Actions also move a position through its velocity. Under noise, that shows only over several steps.
    doubtful = ~controlled & ~redrawn & news.any(axis=0)
    later = np.minimum(rows + LONG_MOVE, len(scaled) - 1)
    episodes = np.cumsum(steps.firsts)
    for ends in rows + 1, np.where(episodes[later] == episodes[rows], later, rows + 1):
        moved = _without(scaled[ends][:, doubtful] - now[:, doubtful], now[:, doubtful])
        controlled[doubtful] |= _agreement(moved, np.ones(moved.shape, bool), *pairs) > PREDICTABLE

    if not (controlled & ~(counter | redrawn | animation)).any():  # progress along a track is all that there is
        counter, animation = counter & ~direct, animation & ~direct
    kinds = counter, redrawn & ~counter, animation & ~counter, ~controlled & ~(counter | redrawn | animation)
    for mask, kind in zip(found.values(), kinds, strict=True):
        mask[changing] = kind
    return found


def plays_out(now: np.ndarray, then: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """Whether each column, once it has left its usual value, runs through the same values under most actions."""
    away = now != np.median(now, axis=0)
    moving = _sums_by_action(away & (then != now), actions) > 0.4 * _sums_by_action(away, actions)
    most = max(len(moving) // 2 + 1, 2)
    plays = moving.sum(axis=0) >= most
    for column in np.flatnonzero(plays):
        frames, numbers = np.unique([now[:, column], then[:, column]], return_inverse=True)
        source, target = numbers.reshape(2, -1)
        if len(frames) > MAX_FRAMES:
            plays[column] = False
            continue
        table = np.bincount(source * len(frames) + target, minlength=len(frames) ** 2).reshape(len(frames), -1)
        as_usual = away[:, [column]] & (table.argmax(axis=1)[source] == target)[:, None]
        follows = _sums_by_action(as_usual, actions) > 0.9 * _sums_by_action(away[:, [column]], actions)
        plays[column] = (follows[:, 0] & moving[:, column]).sum() >= most
    return plays


def is_counter(values: np.ndarray, steps: Steps) -> np.ndarray:
    """Whether each column only rises, or only falls, within an episode, and through many values."""
    changes = values[steps.moves + 1] - values[steps.moves]
    one_way = np.flatnonzero((changes >= 0).all(axis=0) | (changes <= 0).all(axis=0))
    counter = np.zeros(values.shape[1], bool)
    counter[one_way] = count_values(values[:, one_way]) > COUNTER_VALUES
    return counter


def count_values(values: np.ndarray) -> np.ndarray:
    """How many distinct values each column has."""
    return 1 + np.count_nonzero(np.diff(np.sort(values, axis=0), axis=0), axis=0)


def innovations(last: np.ndarray, now: np.ndarray, then: np.ndarray) -> np.ndarray:
    """What each column's own last two values do not foretell of its next, by least squares. A clock or a wave has 0."""
    rest, basis = then - then.mean(axis=0), now - now.mean(axis=0)
    motion = now - last - (now - last).mean(axis=0)
    for regressor in basis, _without(motion, basis):
        rest = _without(rest, regressor)
    return rest * (rest.std(axis=0) > 1e-4)  # what is left below that is rounding


def explained_by_action(values: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """The share of each column's variance that the action accounts for: the analysis of variance's eta squared."""
    centred, counts = values - values.mean(axis=0, dtype=np.float32), np.bincount(actions)
    sums = _sums_by_action(centred, actions)
    between = (sums**2 / counts[:, None]).sum(axis=0) - (len(counts) - 1) * centred.var(axis=0)
    return between / np.maximum((centred**2).sum(axis=0), 1e-12)


def depends_on_action(values: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """Whether the action accounts for more of each column's variance than chance would, and for 1% or more."""
    freedom = max(int(actions.max()), 1)
    return explained_by_action(values, actions) > max((chdtri(freedom, 1e-6) - freedom) / len(values), 0.01)


def similar_steps(values: np.ndarray, actions: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Some rows, and for each the nearest row that has the same action."""
    queries = np.arange(0, len(values), -(-len(values) // QUERIES))
    distances = (values**2).sum(axis=1) - 2 * values[queries] @ values.T
    distances[(actions[queries, None] != actions) | (np.abs(times[queries, None] - times) <= TIME_APART)] = np.inf
    nearest = distances.argmin(axis=1)
    found = np.isfinite(distances[np.arange(len(queries)), nearest])
    return queries[found], nearest[found]


def predicts_outcome(values: np.ndarray, keys: np.ndarray, steps: Steps) -> np.ndarray:
    """Whether knowing each column, besides the state's key and the action, foretells the next key or the reward."""
    rows = np.flatnonzero(steps.actions[1:] != NO_ACTION)
    # The reward's size may follow a clock, so only its side of the usual reward counts.
    sides = np.sign(steps.rewards[rows + 1] - np.median(steps.rewards)).astype(np.int64)
    outcomes = np.where(steps.firsts[rows + 1], 0, keys[rows + 1]) * 3 + sides
    choices = np.unique(keys[rows] * 65_537 + steps.actions[rows + 1], return_inverse=True)[1]
    # Steps that are near in time share whatever is hidden, so neighbours in this order are far apart.
    shuffled = np.random.default_rng(0).permutation(len(rows))
    rows, outcomes, choices = rows[shuffled], outcomes[shuffled], choices[shuffled]
    tries = np.bincount(choices)
    _, kinds, repeats = np.unique(outcomes * 65_537 + choices, return_inverse=True, return_counts=True)
    surprise = (tries[choices] - repeats[kinds]) / np.maximum(tries[choices] - 1, 1)

    predicts = np.zeros(values.shape[1], bool)
    for index, column in enumerate(values[rows].T if surprise.any() else ()):
        groups = choices * len(rows) + np.unique(column, return_inverse=True)[1]
        order = np.argsort(groups, kind="stable")
        paired = (np.diff(groups[order]) == 0) & (np.abs(np.diff(rows[order])) > TIME_APART)
        one, other = order[:-1][paired], order[1:][paired]
        expected = (surprise[one].sum() + surprise[other].sum()) / 2
        left = (outcomes[one] != outcomes[other]).sum()
        predicts[index] = left < UNEXPLAINED * expected and pdtr(left, expected) < FALSE_ALARMS / len(predicts)
    return predicts


def _standardised(values: np.ndarray) -> np.ndarray:
    return ((values - values.mean(axis=0)) / values.std(axis=0)).astype(np.float32)


def _without(values: np.ndarray, regressor: np.ndarray) -> np.ndarray:
    power = (regressor**2).sum(axis=0)
    return values - regressor * np.where(power > 1e-8 * len(values), (values * regressor).sum(axis=0), 0) / (
        power + 1e-30
    )


def _sums_by_action(values: np.ndarray, actions: np.ndarray) -> np.ndarray:
    taken = csr_array((np.ones(len(actions), np.float32), (actions, np.arange(len(actions)))))
    return taken @ values.astype(np.float32, copy=False)


def _active(now: np.ndarray, then: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """The steps at which each column may have been drawn anew: it changed, or does so under much of that action."""
    changed = then != now
    return changed | (_sums_by_action(changed, actions) > 0.3 * np.bincount(actions)[:, None])[actions]


def _own_forecast(now: np.ndarray, then: np.ndarray, active: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """How well each column's next value follows from its own value and the action, over its active steps."""
    order = np.lexsort((now, active, np.broadcast_to(actions[:, None], now.shape)), axis=0)
    then, active = np.take_along_axis(then, order, 0), np.take_along_axis(active, order, 0)
    return _agreement(then, active, np.arange(len(then) - 1), np.arange(1, len(then)))


def _agreement(values: np.ndarray, valid: np.ndarray, one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Each column's correlation between rows ``one`` and ``other`` where both are valid, less what chance can give.

    It is 1 if there are too few such pairs, or if the values are all the same.
    """
    both = (valid[one] & valid[other]).astype(np.float32)
    count = np.maximum(both.sum(axis=0), 1)
    first, second = ((side - (side * both).sum(axis=0) / count) * both for side in (values[one], values[other]))
    scale = np.sqrt((first**2).sum(axis=0) * (second**2).sum(axis=0))
    correlation = (first * second).sum(axis=0) / np.maximum(scale, 1e-12)
    return np.where((count < LEAST_PAIRS) | (scale < 1e-6), 1.0, correlation - 2.5 / np.sqrt(count))
