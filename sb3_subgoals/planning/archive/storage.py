"""The arrays of one beam, and how the size of their cells follows the motion that the beam sees."""

import math
from typing import NamedTuple

import numpy as np

from sb3_subgoals.planning.archive.cell_graph import CellGraph, clear_graph, new_graph
from sb3_subgoals.planning.compiling import jitable, lean_kernel
from sb3_subgoals.planning.tree import NONE

LOW_DIMENSIONS = 8  # with more axes, nearly every state has a cell to itself
GRAPH_CELL_SCALE = 0.6  # the cell graph's cells, as a share of one action's motion: small enough to show thin walls
GRAPH_TOLERANCE = 1.7  # the factor by which their size may be off; resizing loses the graph
LEAST_MOTION_WEIGHT = 1e-4  # so that the running mean of motion never freezes
# Counts go by hash, and a collision only makes a cell look visited. One table is for a beam, and one for a depth.
TABLE_SIZE, DEPTH_TABLE_SIZE = 1 << 18, 1 << 15
MAX_COUNT = np.iinfo(np.uint16).max
BUCKETS = 512  # of the counting sort, whose order need not be exact

# What a state has gathered since the beam's start. An offspring begins with its parent's.
_HISTORY = [
    ("sparse_gain", "f8"),  # from sparse rewards other than the cell graph's sites
    ("dense_gain", "f8"),  # from all other rewards
    ("cost", "f8"),  # of the steps, whatever sparse rewards they won
    ("niche", "i8"),  # a hash of the sparse rewards won
    ("graph_cell", "i8"),
    ("sites_visited", "i8"),  # one bit for each
    ("to_go", "f8"),  # the length of the shortest tour of the other sites
]
ELITE = np.dtype([("node", "i8"), ("slot", "i8"), *_HISTORY])
OFFSPRING = np.dtype(
    [
        ("parent", "i8"),  # among the elites
        ("action", "i8"),
        ("reward", "f8"),
        ("steps", "i8"),
        ("outcome", "i8"),
        ("leaf_value", "f8"),
        ("gain", "f8"),  # the discounted advantage since the beam's start
        ("cell", "i8"),  # a hash of its behaviour's cell and its niche
        ("score", "f8"),
        *_HISTORY,
    ]
)
STATUS = np.dtype(
    [
        # Set for each beam.
        ("width", "i8"),
        ("repeat", "i8"),
        ("baseline", "f8"),
        ("whole_numbers", "?"),
        ("variants", "i8"),  # of each Box action
        ("dense_weight", "f8"),
        ("cell_scale", "f8"),  # a cell's size, as a share of one action's motion
        ("salt", "i8"),  # for all hashes, so that beams differ
        # The beam's progress.
        ("depth", "i8"),
        ("steps", "i8"),
        ("elites", "i8"),
        ("offspring", "i8"),
        ("first_slot", "i8"),  # the simulator's slot for the first offspring
        ("novel_depth", "i8"),  # the last that reached a new cell
        ("full_depths", "i8"),  # those that filled the width, and so may have dropped states
        ("best", "i8"),  # the node of the best ending, or NONE
        ("best_steps", "i8"),
        ("best_cost", "f8"),
        # Estimates that carry over to the next beam.
        ("reward_unit", "f8"),  # the least sparse reward
        ("mean_advantage", "f8"),
        ("advantages_seen", "f8"),
        ("action_length", "f8"),  # one action's motion, in cells
        ("moves_seen", "f8"),
    ],
    align=True,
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
    depth_visits: np.ndarray  # the same for one depth, and for whole niches
    costs: np.ndarray  # as visits: the least cost of those elites
    depth_costs: np.ndarray  # as depth_visits: the least cost of one depth's offspring
    order: np.ndarray  # of the offspring, best first
    buckets: np.ndarray  # scratch space for sorting them
    graph: CellGraph


def new_archive(max_offspring: int, behaviour_size: int) -> Archive:
    return Archive(
        status=np.zeros(1, STATUS),
        elites=np.zeros(max_offspring, ELITE),
        offspring=np.zeros(max_offspring, OFFSPRING),
        behaviours=np.zeros((max_offspring, behaviour_size)),
        motion=np.zeros(behaviour_size),
        cell_size=np.ones(behaviour_size),
        least_size=np.zeros(behaviour_size),
        visits=np.zeros(TABLE_SIZE, np.uint16),
        depth_visits=np.zeros(DEPTH_TABLE_SIZE, np.uint16),
        costs=np.zeros(TABLE_SIZE),
        depth_costs=np.zeros(DEPTH_TABLE_SIZE),
        order=np.zeros(max_offspring, np.int64),
        buckets=np.zeros(BUCKETS + 1, np.int64),
        graph=new_graph(behaviour_size if behaviour_size <= LOW_DIMENSIONS else 0),
    )


@jitable
def is_high_dimensional(archive: Archive) -> bool:
    """Whether behaviours have too many axes for cells alone to tell what is new, as images have."""
    return len(archive.motion) > LOW_DIMENSIONS


@jitable
def has_exact_cells(archive: Archive) -> bool:
    """Whether states that share a cell are most likely one state."""
    return archive.status[0].whole_numbers or is_high_dimensional(archive)


@jitable
def record_visit(archive: Archive, key: int) -> bool:
    """Count a visit to a cell or a feature, and say whether it was the first."""
    visits = archive.visits[key % TABLE_SIZE]
    archive.visits[key % TABLE_SIZE] = min(visits + 1, MAX_COUNT)
    return visits == 0


@jitable
def track_motion(archive: Archive, before: np.ndarray, after: np.ndarray) -> None:
    """Update the running means of how far elites move, from which the cell size follows."""
    status = archive.status[0]
    status.moves_seen += 1
    weight = max(2 / (status.moves_seen + 1), LEAST_MOTION_WEIGHT)
    for axis in range(len(before)):
        change = abs(after[axis] - before[axis]) / status.repeat
        if change > 0 or not is_high_dimensional(archive):  # most of an image stands still
            archive.motion[axis] += (weight if archive.motion[axis] else 1.0) * (change - archive.motion[axis])


@lean_kernel
def fit_cells(archive: Archive, tolerance: float) -> None:
    """Size the cells to one action's motion, on each axis where they are off by more than a factor of tolerance."""
    status, squared = archive.status[0], 0.0
    for axis in range(len(archive.motion)):
        reach = archive.motion[axis] * status.repeat
        fitting = 1.0 if status.whole_numbers or not reach > 0 else reach * status.cell_scale
        size = max(fitting, archive.least_size[axis])
        if not 1 / tolerance < size / archive.cell_size[axis] < tolerance:
            archive.cell_size[axis] = size
        squared += (reach / archive.cell_size[axis]) ** 2
    status.action_length = math.sqrt(squared) or 1.0


@jitable
def fit_graph(archive: Archive) -> None:
    """Begin the cell graph again if its cells have proved to be of quite the wrong size."""
    status, graph, misfit = archive.status[0], archive.graph, False
    for axis in range(len(graph.cell_size)):
        size = archive.cell_size[axis] * (1.0 if status.whole_numbers else GRAPH_CELL_SCALE / status.cell_scale)
        if not 1 / GRAPH_TOLERANCE < size / graph.cell_size[axis] < GRAPH_TOLERANCE:
            graph.cell_size[axis], misfit = size, True
    if misfit:
        clear_graph(graph)
        for elite in archive.elites[: status.elites]:
            elite.graph_cell, elite.sites_visited, elite.to_go = NONE, 0, 0.0
