"""Compilation of numba kernels, and numba's rules for those that ``NUMBA_DISABLE_JIT=1`` leaves as Python."""

import operator
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache, wraps
from types import FunctionType
from typing import Any, cast

import numpy as np
from numba import config, njit

DISABLED = bool(config.DISABLE_JIT)  # type: ignore[attr-defined]
_in_kernel = ContextVar("in_kernel", default=False)


def kernel[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Compile on first call, with a disk cache. The cache only notices edits to the kernel's own file."""
    if DISABLED:
        return interpreted(function)
    try:
        return cast(Function, njit(cache=True, **options)(function))
    except RuntimeError:  # numba found no writable cache folder, as in a read-only install
        return cast(Function, njit(**options)(function))


def interpreted[Function: Callable[..., Any]](function: Function) -> Function:
    """Run a kernel as Python, on values that act as they do in compiled code.

    Fields of records are attributes, integers widen to 64 bits and wrap silently, and a float32 widens when it meets
    any other type. Two differences remain: sums of literals do not wrap, and the sum of two booleans is a boolean.
    """

    @cache  # not before the first call, when the module's later names exist
    def body() -> Any:
        names = {name: _NumPy() if value is np else value for name, value in function.__globals__.items()}
        return FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)

    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        arguments, keywords = _typed(arguments), {name: _typed(value) for name, value in keywords.items()}
        if _in_kernel.get():
            return body()(*arguments, **keywords)
        token = _in_kernel.set(True)
        try:
            with np.errstate(all="ignore"):
                return _plain(body()(*arguments, **keywords))
        finally:
            _in_kernel.reset(token)

    return cast(Function, call)


def _typed(value: Any) -> Any:
    """A value as a kernel sees it."""
    if convert := _SCALARS.get(type(value)):
        return convert(value)
    if type(value) is np.ndarray:
        return value.view(_Array)
    return _map_tuple(_typed, value) if isinstance(value, tuple) else value


def _plain(value: Any) -> Any:
    """A value as compiled code hands it back."""
    if isinstance(value, _Array):
        return value.view(np.ndarray)
    if isinstance(value, _Record):
        return value._row
    if isinstance(value, tuple | list):
        return _map_tuple(_plain, value) if isinstance(value, tuple) else list(map(_plain, value))
    return value.item() if isinstance(value, np.generic) else value


def _map_tuple(convert: Callable[[Any], Any], values: tuple[Any, ...]) -> tuple[Any, ...]:
    return getattr(values, "_make", tuple)(map(convert, values))


def _storable(value: Any, dtype: np.dtype) -> Any:
    """NumPy refuses to store an integer that does not fit, where compiled code drops its high bits."""
    if isinstance(value, _Record):
        return value._row
    return np.array(value).astype(dtype) if dtype.kind in "iu" and isinstance(value, int | np.integer) else value


class _Array(np.ndarray):
    def __getitem__(self, index: Any) -> Any:
        return _typed(super().__getitem__(index))

    def __setitem__(self, index: Any, value: Any) -> None:
        super().__setitem__(index, _storable(value, self.dtype))

    def __getattr__(self, name: str) -> Any:
        if name not in (self.dtype.names or ()):
            raise AttributeError(name)
        return self[name]

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return _typed(np.asarray(array)[()])  # a reduction gives a scalar


class _Record:
    """One row of a structured array. In an ``np.record``, NumPy's own attributes would hide fields such as "size"."""

    _row: np.void

    def __init__(self, row: np.void) -> None:
        vars(self)["_row"] = row

    def __getitem__(self, name: str) -> Any:
        return _typed(self._row[name])

    def __setitem__(self, name: str, value: Any) -> None:
        self._row[name] = _storable(value, self._row.dtype[name])

    def __getattr__(self, name: str) -> Any:
        if name not in (self._row.dtype.names or ()):
            raise AttributeError(name)
        return self[name]

    __setattr__ = __setitem__


class _Float32(np.float32):
    """NumPy would round a Python number to 32 bits before it met this one."""

    __hash__ = np.float32.__hash__


def _widening(operation: Callable[[Any, Any], Any], reflected: bool) -> Callable[[Any, Any], Any]:
    def method(self: _Float32, other: Any) -> Any:
        pair = (np.float32(self), np.float32(other)) if isinstance(other, np.float32) else (np.float64(self), other)
        result = operation(*pair[:: -1 if reflected else 1])
        return _Float32(result) if type(result) is np.float32 else result

    return method


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
    setattr(_Float32, f"__{_name}__", _widening(getattr(operator, _name), reflected=False))
    setattr(_Float32, f"__r{_name}__", _widening(getattr(operator, _name), reflected=True))
for _name in ("lt", "le", "eq", "ne", "ge", "gt"):
    setattr(_Float32, f"__{_name}__", _widening(getattr(operator, _name), reflected=False))

_SCALARS: dict[type, Callable[[Any], Any]] = {
    **dict.fromkeys((np.int8, np.int16, np.int32, np.uint8, np.uint16, np.uint32), np.int64),
    int: lambda value: np.int64(value) if value < 2**63 else np.uint64(value),
    float: np.float64,
    np.float32: _Float32,
    np.void: _Record,
}


class _NumPy:
    """Stands for ``np`` in a kernel, so that the arrays which it allocates act as its arguments do."""

    def __getattr__(self, name: str) -> Any:
        member = getattr(np, name)
        if name.removesuffix("_like") not in ("empty", "zeros", "ones", "full", "array", "arange"):
            return member
        return lambda *arguments, **keywords: _typed(member(*arguments, **keywords))
