"""How far an estimate can be believed."""

from dataclasses import dataclass

import numpy as np
from scipy.special import erf


def confidence(advantage: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """From 0 to 1: how much likelier a normal estimate with that variance is to be truly positive than negative.

    >>> confidence(np.array([0.0, 1.0, 9.0]), np.ones(3)).round(2).tolist()
    [0.0, 0.68, 1.0]
    """
    return erf(np.maximum(advantage, 0) / np.sqrt(2 * variance + 1e-300))


def pooled_means(
    counts: np.ndarray, sums: np.ndarray, squares: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Samples' means, each drawn towards its group's as far as their differences look like chance (empirical Bayes).

    A lottery pays alike by whichever way it is reached, and the way that happened to win must not look better.

    :return: For each sample: that mean, the standard deviation of one draw, and the draws that the mean rests on.
    """

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(groups, values)[groups]

    sizes, n = total(counts > 0), np.maximum(counts, 1)
    draws, own = np.maximum(total(counts), 1), sums / n
    shared = total(sums) / draws
    deviations = np.maximum(squares - sums * own, 0)
    within = total(deviations) / np.maximum(draws - sizes, 1)
    excess = total(counts * (own - shared) ** 2) - 2 * (sizes - 1) * within  # twice, for the long tails of lotteries
    between = np.maximum(excess, 0) / np.maximum(draws - total(counts**2) / draws, 1)
    pull = within / (within + n * between + 1e-300)
    return own + pull * (shared - own), np.sqrt(pull * within + (1 - pull) * deviations / n), n + pull * (draws - n)


@dataclass
class FadingRatio:
    """A ratio of two sums, which forget as the denominator takes in about ``span``."""

    span: float
    numerator: float = 0.0
    denominator: float = 0.0

    def add(self, numerator: float, denominator: float) -> None:
        kept = self.span / (self.span + denominator)
        self.numerator, self.denominator = kept * self.numerator + numerator, kept * self.denominator + denominator

    def value(self, prior: float, weight: float) -> float:
        """The ratio, from 0 to 1, as if ``weight`` of the denominator had shown the ``prior``."""
        return min(max((self.numerator + prior * weight) / (self.denominator + weight), 0.0), 1.0)

    def restore(self, sums: np.ndarray) -> None:
        self.numerator, self.denominator = map(float, sums)
        if self.denominator < 0:
            raise ValueError("a count cannot be negative")
