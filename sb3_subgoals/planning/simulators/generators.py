"""The random generators of NumPy, torch and ``random``, behind one set of functions."""

import random
from typing import Any

import numpy as np
import torch

from sb3_subgoals.planning.simulators.fingerprints import fingerprint


def reseed(source: Any, rng: np.random.Generator) -> None:
    seed = int(rng.integers(2**32))
    if isinstance(source, np.random.Generator | np.random.BitGenerator):
        bits: Any = getattr(source, "bit_generator", source)
        bits.state = type(bits)(seed).state
    elif isinstance(source, torch.Generator):
        source.manual_seed(seed)
    else:
        source.seed(seed)


def generator_state(source: Any) -> Any:
    if isinstance(source, np.random.Generator | np.random.BitGenerator):
        return getattr(source, "bit_generator", source).state  # type: ignore[union-attr]
    return source.getstate() if isinstance(source, random.Random) else source.get_state()


def set_generator_state(source: Any, state: Any) -> None:
    if isinstance(source, np.random.Generator | np.random.BitGenerator):
        getattr(source, "bit_generator", source).state = state  # type: ignore[union-attr]
    else:
        (source.setstate if isinstance(source, random.Random) else source.set_state)(state)


def generator_position(source: Any) -> Any:
    """A value that can be compared, and that changes with every draw."""
    state = generator_state(source)
    if isinstance(source, torch.Generator):
        return state.numpy().tobytes()
    if isinstance(source, random.Random) or isinstance(getattr(source, "bit_generator", None), np.random.PCG64):
        return state
    return [fingerprint(part) for part in (state.values() if isinstance(state, dict) else state)]
