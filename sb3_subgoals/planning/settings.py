"""Settings of the searches. The defaults of the paper's three are the paper's."""

import math
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

import numpy as np

from sb3_subgoals.planning.mcts.expansions import ActionExpansion, NoveltyExpansion, PredicateExpansion

MAX_THREADS = 64
_SHARES = {"discount", "rollout_discount", "share", "alpha"}
_MAY_BE_ZERO = {"alpha", "radius"}
_LARGEST_COUNT = 100_000


@dataclass(frozen=True, kw_only=True)
class Settings:
    """
    :param repeat: Env steps for which each action is held. Default: see each search.
    """

    repeat: int | None = None

    def __post_init__(self) -> None:
        for field in fields(self):
            name, value = field.name, getattr(self, field.name)
            if field.type is bool or (value is None and field.default is None):
                continue
            whole = field.type in (int, int | None)
            most = 1 if name in _SHARES else _LARGEST_COUNT if whole else 1e300
            if not isinstance(value, Integral if whole else Real):
                raise TypeError(f"{name} must be a {'whole ' if whole else ''}number, not {value!r}.")
            if not 0 <= float(value) <= most or (value == 0 and name not in _MAY_BE_ZERO):
                least = "at least 0" if name in _MAY_BE_ZERO else "above 0"
                raise ValueError(f"{name} must be {least} and at most {most}, not {value!r}.")


@dataclass(frozen=True, kw_only=True)
class MCTS(Settings):
    """Plain UCT. ``repeat`` defaults to the forward model's ``action_repeat`` (15 in PTSP), or else 1.

    :param depth: Repeated actions in one simulation, from the root to the end of the rollout
    :param exploration: UCT's c
    :param discount: For each edge of the tree
    :param rollout_discount: For each repeated action of a rollout
    :param pad_truncated: Let a simulation that hits a time limit go on earning the usual step reward. Without this,
        where steps cost, running out the clock looks better than a distant reward.
    """

    depth: int = 12
    exploration: float = math.sqrt(2)
    discount: float = 0.99
    rollout_discount: float = 1.0
    pad_truncated: bool = False

    def expansion(self, repeat: int, has_predicate: bool) -> Any:
        return ActionExpansion(repeat)


@dataclass(frozen=True, kw_only=True)
class SMCTS(MCTS):
    """Subgoal MCTS. With no predicate given, the subgoals are the points of a grid in behaviour space.

    :param macro_length: L, the most repeated actions in a macro-action
    :param samples: Random macro-actions tried from each node
    :param horizon_states: Whether a macro-action that reaches no subgoal makes a child too
    :param spacing: Of the grid
    :param radius: How near a grid point counts as reaching it
    """

    depth: int = 25
    macro_length: int = 4
    samples: int = 400
    horizon_states: bool = True
    spacing: float = 20.0
    radius: float = 3.0

    def expansion(self, repeat: int, has_predicate: bool) -> Any:
        grid = float(self.spacing), float(self.radius)
        return PredicateExpansion(repeat, int(self.samples), bool(self.horizon_states), not has_predicate, *grid)


@dataclass(frozen=True, kw_only=True)
class QDSMCTS(MCTS):
    """Subgoal MCTS with subgoals found by quality diversity search.

    :param macro_length: L, the repeated actions in a macro-action
    :param samples: Steps of the low-level search at each node
    :param low_level_exploration: UCT's c in the low-level search
    :param neighbours: k in Algorithm 1
    :param share: p, the share of the candidates that become subgoals
    :param alpha: The weight of the reward score against the novelty score
    """

    depth: int = 25
    macro_length: int = 4
    samples: int = 400
    low_level_exploration: float = math.sqrt(2)
    neighbours: int = 3
    share: float = 0.02
    alpha: float = 0.5

    def expansion(self, repeat: int, has_predicate: bool) -> Any:
        return NoveltyExpansion(
            repeat,
            float(self.low_level_exploration),
            float(self.discount),
            int(self.neighbours),
            float(self.share),
            float(self.alpha),
            np.zeros(self.samples, dtype=np.int64),
        )


@dataclass(frozen=True, kw_only=True)
class ArchiveSettings(Settings):
    """The default search: beams under one quality-diversity archive. It works out what is left as None.

    :param width: The states kept at each depth of a beam
    :param threads: Beams to run at once, on a compiled and deterministic model. They share the budget, so more than
        one pays only under a time limit.
    """

    width: int | None = None
    threads: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.threads > MAX_THREADS:
            raise ValueError(f"threads must be at most {MAX_THREADS}, not {self.threads}.")


PRESETS: dict[str, Settings] = {
    "archive": ArchiveSettings(),
    "mcts": MCTS(),
    "s-mcts": SMCTS(),
    "ms-mcts": SMCTS(horizon_states=False),
    "qd-s-mcts": QDSMCTS(),
    "mcts-tuned": MCTS(exploration=3.0, depth=60, rollout_discount=0.97, pad_truncated=True),
    "qd-s-mcts-tuned": QDSMCTS(
        exploration=14.93, low_level_exploration=15.43, depth=32, samples=460, discount=1.0, pad_truncated=True
    ),
}


def resolve(search: str | Settings) -> Settings:
    if isinstance(search, Settings):
        return search
    if not isinstance(search, str) or search.lower() not in PRESETS:
        raise ValueError(f"search must be a settings object or one of {', '.join(PRESETS)}, not {search!r}.")
    return PRESETS[search.lower()]
