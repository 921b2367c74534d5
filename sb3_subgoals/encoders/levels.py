"""Columns that hold a few levels under sensor noise, and how to read the levels back."""

import math
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.signal import find_peaks

from sb3_subgoals._support.jit import kernel
from sb3_subgoals.encoders.sample import Steps

# White noise makes one step's change undo the last: their correlation is -0.5. Motion gives 0 or more.
NOISE_CORRELATION = -0.25
# Values that stray further from their level than this many times the noise are moving, and not at a level.
MAX_SPREAD = 4.0
# Levels are told apart only if, in all, noise changes the key in at most this share of the observations.
MISREADINGS = 0.02
# Two levels are this many times the noise apart, at the least, where they have not both been seen.
LEAST_SPACING = 10.0
MAX_LEVELS, MAX_BINS = 32, 4096


class Levels(NamedTuple):
    """Each column's levels, in groups that noise does not confuse.

    ``bounds`` is (3, columns, groups): where each group begins, and its lowest and highest level. Values beyond a
    group's levels are counted from them in steps of ``spacing``, so that a level not yet seen is a state of its own.
    """

    bounds: np.ndarray
    spacing: np.ndarray

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return _read_levels(values, self.bounds, self.spacing)


def noise_size(changes: np.ndarray) -> np.ndarray:
    """The standard deviation of each column's noise, from its changes in a step. Jumps between levels are left out."""
    sizes = np.abs(changes)
    noise = np.quantile(sizes, 0.3, axis=0) / 0.545  # that quantile of |a - b|, for two standard normals
    for _ in range(3):
        small = sizes <= 3 * math.sqrt(2) * noise
        noise = np.sqrt((sizes**2 * small).sum(axis=0) / np.maximum(small.sum(axis=0), 1) / 2)
    return noise


def jitters(values: np.ndarray, rows: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Whether each column's small changes are white noise. ``rows`` have a neighbour in time on both sides."""
    before, after = values[rows] - values[rows - 1], values[rows + 1] - values[rows]
    small = (np.abs(before) <= 5 * noise) & (np.abs(after) <= 5 * noise)
    return (before * after * small).sum(axis=0) < NOISE_CORRELATION * ((before**2 + after**2) * small).sum(axis=0) / 2


def find_levels(values: np.ndarray, noise: float) -> np.ndarray | None:
    """The peaks of one column's density, in order; None if its values do not stay near a few peaks."""
    low, width = values.min() - 4 * noise, max(noise / 4, np.ptp(values) / MAX_BINS)
    bins = ((values - low) / width).astype(np.int64)
    counts = np.bincount(bins, minlength=bins.max() + 16).astype(float)
    density = gaussian_filter1d(counts, 3.0, mode="constant")
    peaks, found = find_peaks(density, prominence=0)
    peaks = low + (peaks[found["prominences"] > 0.5 * density[peaks]] + 0.5) * width
    if not 0 < len(peaks) <= MAX_LEVELS:
        return None
    nearest = np.searchsorted((peaks[1:] + peaks[:-1]) / 2, values)
    return peaks if np.std(values - peaks[nearest]) < MAX_SPREAD * noise else None


def find_noisy_columns(values: np.ndarray, steps: Steps) -> tuple[dict[int, np.ndarray], np.ndarray]:
    """The levels of each column that holds some under noise, by its number, and the noise of every column."""
    changes = values[steps.moves + 1] - values[steps.moves]
    noise = noise_size(changes)
    jitter = np.flatnonzero(jitters(values, steps.double_moves, noise))
    found = {column: find_levels(values[:, column], noise[column]) for column in jitter}
    if 2 * len(jitter) > len(noise):
        # A column that jumps in most steps hides its noise, which is then taken to be the same as the others'.
        usual = np.median(noise[jitter])
        for column in np.flatnonzero((np.abs(changes) > 5 * usual).mean(axis=0) > 0.05):
            hidden = found.get(column) is None or noise[column] > 1.3 * usual
            if hidden and (peaks := find_levels(values[:, column], usual)) is not None:
                found[column], noise[column] = peaks, usual
    return {int(column): peaks for column, peaks in sorted(found.items()) if peaks is not None}, noise


def group_levels(values: np.ndarray, levels: list[np.ndarray], noise: np.ndarray) -> Levels:
    """Keep the cuts between neighbouring levels that noise crosses least, as many as ``MISREADINGS`` allows."""
    ordered = np.sort(values.T)
    cuts, risks = zip(*map(_valleys, ordered, levels, noise, strict=True), strict=True)
    by_risk = np.sort(np.concatenate([[0.0], *risks]))
    limit = by_risk[np.cumsum(by_risk) <= MISREADINGS][-1]
    gaps = [np.diff(peaks)[risk <= limit] / size for peaks, risk, size in zip(levels, risks, noise, strict=True)]
    least_gaps = [gap.min() for gap in gaps if len(gap)]
    spacing = noise * max(np.quantile(least_gaps, 0.25) if least_gaps else 0, LEAST_SPACING)

    bounds = np.full((3, len(levels), 1 + max(map(len, gaps))), np.inf)
    for column, (peaks, size) in enumerate(zip(levels, noise, strict=True)):
        kept = cuts[column][risks[column] <= limit]
        groups = zip(*(np.split(side, np.searchsorted(side, kept)) for side in (peaks, ordered[column])), strict=True)
        # A level that lies too near another to show as a peak still widens its group.
        lows, highs = np.array(
            [(min(tops[0], seen[0] + 3 * size), max(tops[-1], seen[-1] - 3 * size)) for tops, seen in groups]
        ).T
        # A wide gap belongs to the group below it, so that no cut runs through a level in the middle.
        starts = np.append(-np.inf, np.maximum(kept, lows[1:] - spacing[column] / 2))
        bounds[:, column, : len(starts)] = starts, lows, highs
    return Levels(bounds, spacing)


def _valleys(ordered: np.ndarray, peaks: np.ndarray, noise: float) -> tuple[np.ndarray, np.ndarray]:
    """The widest gap in sorted values between each two peaks: its middle, and the share that would stray across it."""
    middles, gaps = (ordered[1:] + ordered[:-1]) / 2, np.diff(ordered)
    ends = np.searchsorted(middles, peaks)
    cuts, risks = (peaks[1:] + peaks[:-1]) / 2, np.ones(len(peaks) - 1)
    for index in np.flatnonzero(np.diff(ends)):
        widest = ends[index] + gaps[ends[index] : ends[index + 1]].argmax()
        cuts[index] = middles[widest]
        near = np.diff(np.searchsorted(ordered, [cuts[index] - noise, cuts[index] + noise]))[0]
        # Beyond the last value seen on each side lies about one value's worth of a normal tail.
        risks[index] = (0.3 * near + 2 * math.exp(-1.5 * gaps[widest] / noise)) / len(ordered)
    return cuts, risks


@kernel
def _read_levels(values: np.ndarray, bounds: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    cells = np.empty(values.shape)
    for row in range(len(values)):
        for column in range(values.shape[1]):
            value, group = np.float64(values[row, column]), 0
            for other in range(1, bounds.shape[2]):
                group += value >= bounds[0, column, other]
            beyond = value - min(max(value, bounds[1, column, group]), bounds[2, column, group])
            cells[row, column] = group + MAX_LEVELS * np.rint(beyond / spacing[column])
    return cells
