"""Checks of users' options and files."""

import math
from collections.abc import Collection
from numbers import Integral, Real

import numpy as np


def check_count(name: str, value: object, low: int = 1, high: int | None = None) -> int:
    """Return ``value`` as an int from ``low`` to ``high``. A whole float, such as ``1e6``, counts."""
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if whole and not isinstance(value, bool):
        count = int(value)  # type: ignore[call-overload]
        if count >= low and (high is None or count <= high):
            return count
    span = f"at least {low}" if high is None else f"from {low} to {high:,}"
    raise ValueError(f"{name} must be a whole number, {span}; got {value!r}")


def check_size(name: str, value: object) -> float:
    """Return ``value`` as a finite float of 0 or more. ``False`` is 0."""
    if isinstance(value, Real) and value is not True and 0 <= float(value) < math.inf:
        return float(value)
    raise ValueError(f"{name} must be a number, 0 or more; got {value!r}")


def check_flag(name: str, value: object) -> bool:
    """Return ``value`` if it is True or False."""
    if isinstance(value, bool):
        return value
    raise ValueError(f"{name} must be True or False; got {value!r}")


def check_choice(name: str, value: object, choices: Collection[str]) -> str:
    """Return ``value`` if it is one of ``choices``."""
    if isinstance(value, str) and value in choices:
        return value
    raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")


def check_indices(name: str, values: np.ndarray, limit: int, low: int = 0) -> np.ndarray:
    """Return saved ``values`` if all lie from ``low`` to below ``limit``: compiled code checks no bounds."""
    if values.size and not low <= values.min() <= values.max() < limit:
        raise ValueError(f"its {name} are out of range")
    return values
