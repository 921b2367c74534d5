"""Compilation of numba kernels."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first call, with a disk cache. The cache only notices edits to the kernel's own file."""
    try:
        return cast(Function, njit(cache=True)(function))
    except RuntimeError:  # numba found no writable cache folder, as in a read-only install
        return cast(Function, njit(function))
