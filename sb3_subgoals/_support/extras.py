"""Optional dependencies."""

import importlib
import sys
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import an optional module, or say which extra installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        package = module.partition(".")[0]
        advice = f'Run: pip install {package} (or, in the sb3_subgoals folder: pip install ".[{extra}]")'
        raise ModuleNotFoundError(f"{package} is not installed. {advice}") from error


def is_instance(value: object, module: str, name: str) -> bool:
    """``isinstance`` for a class of an optional or heavy module. Until that is imported, the class has no instances."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))
