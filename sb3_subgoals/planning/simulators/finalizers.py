"""Copies of an env name the live env's files and connections, so they must never run its ``__del__``."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import Any


def _do_nothing(self: Any) -> None:
    pass


def without_finalizer(kind: type) -> type:
    """``kind``, or a subclass that differs only in an empty ``__del__``. Copies of its instances inherit that."""
    return kind if getattr(kind, "__del__", _do_nothing) is _do_nothing else _subclass(kind)


@cache
def _subclass(kind: type) -> type:
    members = {"__del__": _do_nothing, "__slots__": (), "__module__": kind.__module__}
    return type(kind)(kind.__name__, (kind,), members)


def drop_finalizers(copies: Iterable[Any]) -> None:
    """An object with its own ``__deepcopy__`` is trusted to know what its copies own."""
    for copy in copies:
        if hasattr(type(copy), "__del__") and not hasattr(type(copy), "__deepcopy__"):
            with suppress(TypeError):  # an extension type, which owns its memory
                copy.__class__ = without_finalizer(type(copy))
