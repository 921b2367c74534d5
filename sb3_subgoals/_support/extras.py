"""Optional dependencies."""

import importlib
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import an optional module, or say which extra installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        package = module.partition(".")[0]
        advice = f'Run: pip install {package} (or, in the sb3_subgoals folder: pip install ".[{extra}]")'
        raise ModuleNotFoundError(f"{package} is not installed. {advice}") from error
