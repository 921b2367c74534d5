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
