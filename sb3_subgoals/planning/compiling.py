"""One source, two runtimes: the same functions run under numba on a compiled model and as Python on any other."""

import hashlib
import inspect
import logging
import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path
from typing import Any, cast

from numba import njit, types
from numba.core import event
from numba.extending import overload_method, register_jitable

from sb3_subgoals._support import jit
from sb3_subgoals._support.internals import (
    let_fields_shadow_methods,
    machine_code,
    name_cache_files,
    reference_counting,
)

_METHODS: dict[str, dict[type, Callable[..., Any]]] = {}
_PACKAGE = __name__.partition(".")[0]
# With no reference counts and no calls, handing on a tuple of arrays costs nothing.
_OPTIONS = {**reference_counting(False), "forceinline": True, "error_model": "numpy"}

let_fields_shadow_methods()


@cache
def _digest(folder: Path) -> str:
    """Of the files in a folder that hold compiled code."""
    sources = [path.read_bytes() for path in sorted(folder.rglob("*.py"))]
    compiled = [source for source in sources if re.search(rb"@(jitable|\w+_kernel|compiled_methods)", source)]
    return hashlib.sha256(b"".join(compiled)).hexdigest()[:12]


def search_kernel[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Always compiled, and cached on disk under a name that changes with any code that it may call."""
    name_cache_files(function, f"{function.__qualname__}_{_digest(Path(__file__).parent)}")
    return jit.kernel(function, **options)


def lean_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A :func:`search_kernel` that allocates no arrays, and so need not count references to each row that it reads."""
    return search_kernel(function, **reference_counting(False), error_model="numpy")


def jitable[Function: Callable[..., Any]](function: Function) -> Function:
    """Leave a function as Python, and let compiled code call it too. It must not allocate arrays."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


def allocating[Function: Callable[..., Any]](function: Function) -> Function:
    """As :func:`jitable`, for a function that allocates."""
    return cast(Function, register_jitable(**reference_counting(True))(function))


def is_built_in(cls: type) -> bool:
    return cls.__module__.partition(".")[0] == _PACKAGE


def is_compiled(cls: type) -> bool:
    return any(cls in owners for owners in _METHODS.values())


def compiled_methods[Class: type](*names: str) -> Callable[[Class], Class]:
    """Class decorator that lets compiled code call the named methods of a NamedTuple."""

    def decorate(cls: Class) -> Class:
        for name in names:
            method = getattr(cls, name)
            if name not in _METHODS:
                _METHODS[name] = {}
                _expose(name, inspect.signature(method))
            _METHODS[name][cls] = method if is_built_in(cls) else _forward(allocating(method))
        return cls

    return decorate


def _forward(method: Callable[..., Any]) -> Callable[..., Any]:
    """A caller for a user's method, which may allocate although the search around it may not."""
    callers: dict[int, Callable[..., Any]] = {
        2: lambda self, a: method(self, a),
        3: lambda self, a, b: method(self, a, b),
        4: lambda self, a, b, c: method(self, a, b, c),
    }
    return callers[method.__code__.co_argcount]


def _expose(name: str, signature: inspect.Signature) -> None:
    def implementation(self: Any, *arguments: Any) -> Callable[..., Any] | None:
        return _METHODS[name].get(self.instance_class)

    implementation.__signature__ = signature  # type: ignore[attr-defined]
    options: dict[str, Any] = {"strict": False, "jit_options": _OPTIONS}
    overload_method(types.BaseNamedTuple, name, **options)(implementation)


@cache
def compile_for[Function: Callable[..., Any]](function: Function, model: type) -> Function:
    """Compile a :func:`jitable` function for one class of model. The result releases the GIL."""
    if jit.DISABLED:
        return function
    # Only built-in models go to the disk cache: an entry naming a user's class breaks programs that lack the class.
    if not is_built_in(model):
        return cast(Function, njit(nogil=True)(lambda *arguments: function(*arguments)))

    def entry(*arguments: Any) -> Any:
        return function(*arguments)

    folder = Path(inspect.getfile(model)).parent
    name_cache_files(entry, f"{function.__name__}_{model.__name__}_{_digest(folder)}")
    return cast(Function, search_kernel(entry, nogil=True))


def preload(function: Any, *arguments: Any) -> None:
    """Compile or load a kernel for such arguments now, so that its first use does not hold up a later step."""
    if not jit.DISABLED:
        machine_code(function, *arguments)


def bind(dispatcher: Any) -> Callable[..., Any]:
    """A compiled function for one call site, whose argument types never change.

    Working out the types of nested tuples takes numba 0.2 ms, as long as 10,000 PTSP ticks, so it is done only once.
    """
    if jit.DISABLED:
        return dispatcher
    compiled = None

    def call(*arguments: Any) -> Any:
        nonlocal compiled
        # The entry points take their arguments as one tuple.
        compiled = compiled or machine_code(dispatcher, arguments)
        return compiled(arguments)

    return call


class _CompileNotice(event.Listener):
    """numba sends this event only when its disk cache lacks the code."""

    given = False

    def on_start(self, started: Any) -> None:
        if not self.given and started.data["dispatcher"].py_func.__module__.startswith(__package__):
            self.given = True
            logging.getLogger(_PACKAGE).warning(
                "sb3_subgoals is compiling its search, which can take half a minute. Later runs load it from numba's "
                "cache, except with a forward model of your own."
            )

    def on_end(self, ended: Any) -> None:
        pass


_notice = _CompileNotice()


def announcing_compilation() -> AbstractContextManager[Any]:
    """A block in which the first compilation of any search's code is logged, once in a process."""
    return event.install_listener("numba:compile", _notice)
