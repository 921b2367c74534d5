"""Functions that an env holds. ``deepcopy`` shares them, so in a copy they would go on reading the live env."""

from functools import partial
from types import CellType, FunctionType, MethodType
from typing import Any


class Rebinder:
    """Has the functions in a deep copy refer to the copied layers, by closure, default argument or global name.

    ``aliases`` gathers the other objects that they refer to and that the copy has its own version of, such as a list
    that is also an attribute. Those cannot be rebound, since each restored snapshot has a new one.

    :param layers: The copy of each layer of the env, by the id of the live one.
    :param memo: That of the finished ``deepcopy``.
    """

    def __init__(self, layers: dict[int, Any], memo: dict[int, Any]) -> None:
        self._layers, self._memo = layers, memo
        self._functions: dict[int, FunctionType] = {}
        self.aliases: list[Any] = []

    def rebind_copies(self) -> None:
        """Replace the functions in all the lists, dicts and objects of the copy."""
        for key, copy in self._memo.items():
            holder = copy if isinstance(copy, dict | list) else getattr(copy, "__dict__", None)
            if key not in (id(copy), id(self._memo)) and isinstance(holder, dict | list):
                for place, item in list(holder.items() if isinstance(holder, dict) else enumerate(holder)):
                    if isinstance(item, FunctionType | partial | tuple) and (new := self._rebound(item)) is not item:
                        holder[place] = new

    def _rebound(self, value: Any) -> Any:
        """``value`` itself, unless it leads to a live layer."""
        if id(value) in self._layers:
            return self._layers[id(value)]
        if isinstance(value, FunctionType):
            if id(value) not in self._functions:
                self._functions[id(value)] = value  # it may refer to itself
                self._functions[id(value)] = self._function(value)
            return self._functions[id(value)]
        if isinstance(value, MethodType) and id(value.__self__) in self._layers:
            return MethodType(value.__func__, self._layers[id(value.__self__)])
        if isinstance(value, partial) and (function := self._rebound(value.func)) is not value.func:
            return partial(function, *value.args, **value.keywords)
        if isinstance(value, tuple):
            items = [self._rebound(item) for item in value]
            if any(new is not old for new, old in zip(items, value, strict=True)):
                return tuple.__new__(type(value), items)
        return value

    def _function(self, old: FunctionType) -> FunctionType:
        cells = dict(enumerate(old.__closure__ or ()))
        defaults, keywords, scope = dict(enumerate(old.__defaults__ or ())), old.__kwdefaults__ or {}, old.__globals__
        # Global helpers are followed within the function's own module, and not into libraries.
        named = {name: scope[name] for name in _names(old.__code__) if name in scope}
        named = {name: value for name, value in named.items() if getattr(value, "__globals__", scope) is scope}
        contents = {place: cell.cell_contents for place, cell in cells.items() if _is_filled(cell)}
        changes = [self._changes(references) for references in (contents, named, defaults, keywords)]
        if not any(changes):
            return old
        new_contents, new_names, new_defaults, new_keywords = changes
        cells |= {place: CellType(value) for place, value in new_contents.items()}
        return FunctionType(
            old.__code__, scope | new_names if new_names else scope, old.__name__,
            tuple((defaults | new_defaults).values()), tuple(cells.values()), keywords | new_keywords,
        )  # fmt: skip

    def _changes(self, references: dict[Any, Any]) -> dict[Any, Any]:
        changes = {}
        for place, value in references.items():
            if (new := self._rebound(value)) is not value:
                changes[place] = new
            elif self._memo.get(id(value), value) is not value:
                self.aliases.append(value)
        return changes


def _names(code: Any) -> set[str]:
    """The global names that ``code`` may use, and those of the functions that it defines."""
    return set(code.co_names).union(*(_names(inner) for inner in code.co_consts if isinstance(inner, type(code))))


def _is_filled(cell: CellType) -> bool:
    try:
        _ = cell.cell_contents
    except ValueError:
        return False
    return True
