"""Graphs for networkx."""

from typing import Any

from sb3_subgoals._support.checks import check_count
from sb3_subgoals._support.extras import require
from sb3_subgoals.graph.hierarchy import Hierarchy
from sb3_subgoals.graph.memory import NeighbourMemory
from sb3_subgoals.graph.subgoals import find_subgoals


def to_networkx(source: Any, level: int = 0) -> Any:
    """A directed graph whose nodes are state keys.

    Level 0 is a ``MultiDiGraph`` of all states, with ``visits`` and ``subgoal``. Its edges have ``action`` and
    ``count``. Each level above is a ``DiGraph`` of that level's subgoals, whose ``weight`` is the steps between them.

    >>> memory = NeighbourMemory()
    >>> memory.add([7, 7], [0, 0], [9, 9])
    >>> list(to_networkx(memory).edges(data=True))
    [(7, 9, {'action': 0, 'count': 2})]

    :param source: A ``NeighbourMemory``, a subgoal wrapper or a ``SubgoalAgent``.
    """
    networkx, memory = require("networkx", "graphs"), getattr(source, "memory", source)
    if not isinstance(memory, NeighbourMemory):
        raise TypeError(f"source must be a memory, a subgoal wrapper or a SubgoalAgent; got {type(source).__name__}")
    keys = memory.keys
    if check_count("level", level, low=0) == 0:
        graph, subgoals = networkx.MultiDiGraph(), set(find_subgoals(memory) if source is memory else source.subgoals)
        states = memory.states[["key", "visits"]].tolist()
        graph.add_nodes_from((key, {"visits": visits, "subgoal": key in subgoals}) for key, visits in states)
        rows = zip(*(column.tolist() for column in memory.to_arrays().values()), strict=True)
        graph.add_edges_from((key, target, {"action": action, "count": count}) for key, action, target, count in rows)
        return graph

    hierarchy = getattr(source, "hierarchy", None) or Hierarchy(memory)
    if level > hierarchy.depth:
        raise ValueError(f"This memory has {hierarchy.depth} levels of subgoals so far, and no level {level}.")
    graph, links = networkx.DiGraph(), hierarchy.levels[int(level)]
    graph.add_nodes_from(keys[hierarchy.subgoals(level)].tolist())
    columns = keys[links.sources], keys[links.targets], links.costs
    graph.add_weighted_edges_from(zip(*(column.tolist() for column in columns), strict=True))
    return graph
