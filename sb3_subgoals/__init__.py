"""Subgoal discovery, guidance and planning for Stable-Baselines3."""

import importlib
from typing import TYPE_CHECKING, Any

from sb3_subgoals import envs as envs

if TYPE_CHECKING:
    from sb3_subgoals.agent.option_actions import SubgoalOptions as SubgoalOptions
    from sb3_subgoals.agent.subgoal_agent import SubgoalAgent as SubgoalAgent
    from sb3_subgoals.callbacks.subgoal import SubgoalCallback as SubgoalCallback
    from sb3_subgoals.export import to_networkx as to_networkx
    from sb3_subgoals.graph.heterogeneity import heterogeneity as heterogeneity
    from sb3_subgoals.graph.memory import NeighbourMemory as NeighbourMemory
    from sb3_subgoals.graph.subgoals import find_subgoals as find_subgoals
    from sb3_subgoals.planning import Planner as Planner
    from sb3_subgoals.shaping.diagnostics import SubgoalWarning as SubgoalWarning
    from sb3_subgoals.wrappers.single import SubgoalReward as SubgoalReward
    from sb3_subgoals.wrappers.vec import VecSubgoalReward as VecSubgoalReward

# Names load on first use, so that a program that only needs the envs or the graph does not wait for torch.
_HOMES = {
    "NeighbourMemory": "graph.memory",
    "Planner": "planning",
    "SubgoalAgent": "agent.subgoal_agent",
    "SubgoalCallback": "callbacks.subgoal",
    "SubgoalOptions": "agent.option_actions",
    "SubgoalReward": "wrappers.single",
    "SubgoalWarning": "shaping.diagnostics",
    "VecSubgoalReward": "wrappers.vec",
    "find_subgoals": "graph.subgoals",
    "heterogeneity": "graph.heterogeneity",
    "to_networkx": "export",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
