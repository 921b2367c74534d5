"""The arrays of one beam, and how the size of their cells follows the motion that the beam sees."""

import math
from typing import NamedTuple

import numpy as np

from sb3_subgoals.planning.archive.cell_graph import CellGraph, forget, new_graph
from sb3_subgoals.planning.compiling import jitable, lean_kernel
from sb3_subgoals.planning.tree import NONE

LOW_DIMENSIONS = 8
GRAPH_GRAIN = 0.6  # a cell graph cell's size, as a share of one action's motion
TABLE_SIZE = 1 << 18
DEPTH_TABLE_SIZE = 1 << 15
BUCKETS = 512

# "place", "visited" and "to_go" refer to the cell graph, and "prizes" is the gain from prizes off its sites.
# "extra" is the gain from all that is no prize.
# "cost" is what the steps since the beam's start have cost, whatever prizes they won.
OFFSPRING = np.dtype(
    [(name, np.float64) for name in ("reward", "value", "gain", "score", "prizes", "extra", "to_go", "cost")]
    + [(name, np.int64) for name in ("parent", "action", "steps", "outcome", "cell", "niche", "place", "visited")]
)
ELITE = np.dtype(
    [(name, np.int64) for name in ("node", "slot", "niche", "place", "visited")]
    + [(name, np.float64) for name in ("prizes", "extra", "to_go", "cost")]
)
STATUS = np.dtype(
    [(name, np.float64) for name in ("baseline", "reward_scale", "stride", "moves", "grain", "best_cost")]
    + [(name, np.float64) for name in ("spread", "appraised", "greed")]
    + [(name, np.int64) for name in ("width", "repeat", "elites", "offspring", "first_slot", "ticks", "depth")]
    + [(name, np.int64) for name in ("best", "best_ticks", "novel_depth", "salt", "saturated", "variants")]
    + [("exact", np.bool_)]
)


class Archive(NamedTuple):
    status: np.ndarray  # (1,) of STATUS
    elites: np.ndarray  # the states being expanded, best first
    offspring: np.ndarray  # their children so far
    behaviours: np.ndarray  # (offspring, behaviour size)
    motion: np.ndarray  # per axis, the mean change in one env step
    cell_size: np.ndarray
    least_size: np.ndarray  # of a cell, so that a clock or noise makes no new ones
    visits: np.ndarray  # by hash of cell and niche: how many elites this beam has had there
    taken: np.ndarray  # the same for one depth, and for whole niches
    costs: np.ndarray  # as visits: the least cost of those elites
    depth_costs: np.ndarray  # as taken: the least cost of one depth's offspring
    order: np.ndarray
    buckets: np.ndarray
    graph: CellGraph


def new_archive(max_offspring: int, behaviour_size: int) -> Archive:
    return Archive(
        np.zeros(1, dtype=STATUS),
        np.zeros(max_offspring, dtype=ELITE),
        np.zeros(max_offspring, dtype=OFFSPRING),
        np.zeros((max_offspring, behaviour_size)),
        np.zeros(behaviour_size),
        np.ones(behaviour_size),
        np.zeros(behaviour_size),
        np.zeros(TABLE_SIZE, dtype=np.uint16),
        np.zeros(DEPTH_TABLE_SIZE, dtype=np.uint16),
        np.zeros(TABLE_SIZE),
        np.zeros(DEPTH_TABLE_SIZE),
        np.zeros(max_offspring, dtype=np.int64),
        np.zeros(BUCKETS + 1, dtype=np.int64),
        new_graph(behaviour_size if behaviour_size <= LOW_DIMENSIONS else 0),
    )


@jitable
def is_wide(archive: Archive) -> bool:
    """Whether behaviours have too many axes for cells alone to tell what is new, as images have."""
    return len(archive.motion) > LOW_DIMENSIONS


@jitable
def has_exact_cells(archive: Archive) -> bool:
    """Whether states that share a cell are most likely one state."""
    return archive.status[0].exact or is_wide(archive)


@jitable
def track_motion(archive: Archive, before: np.ndarray, after: np.ndarray) -> None:
    """Update the running means of how far elites move, from which the cell size follows."""
    status = archive.status[0]
    status.moves += 1
    weight = max(2 / (status.moves + 1), 1e-4)
    for axis in range(len(before)):
        change = abs(after[axis] - before[axis]) / status.repeat
        if change > 0 or not is_wide(archive):
            archive.motion[axis] += (weight if archive.motion[axis] else 1.0) * (change - archive.motion[axis])


@lean_kernel
def fit_cells(archive: Archive, tolerance: float) -> None:
    """Size the cells to one action's motion, on each axis where they are off by more than a factor of tolerance."""
    status, squared = archive.status[0], 0.0
    for axis in range(len(archive.motion)):
        reach = archive.motion[axis] * status.repeat
        size = max(1.0 if status.exact or not reach > 0 else reach * status.grain, archive.least_size[axis])
        if not 1 / tolerance < size / archive.cell_size[axis] < tolerance:
            archive.cell_size[axis] = size
        squared += (reach / archive.cell_size[axis]) ** 2
    status.stride = math.sqrt(squared) or 1.0


@lean_kernel
def fit_graph(archive: Archive) -> None:
    """Begin the cell graph again if its cells have proved to be of quite the wrong size."""
    status, graph, misfit = archive.status[0], archive.graph, False
    for axis in range(len(graph.cell_size)):
        size = archive.cell_size[axis] * (1.0 if status.exact else GRAPH_GRAIN / status.grain)
        if not 1 / 1.7 < size / graph.cell_size[axis] < 1.7:
            graph.cell_size[axis], misfit = size, True
    if misfit:
        forget(graph)
        for elite in archive.elites[: status.elites]:
            elite.place, elite.visited, elite.to_go = NONE, 0, 0.0
