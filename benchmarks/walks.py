"""Random walks on grid layouts, and how well picks match a layout's doors."""

import numpy as np

from sb3_subgoals.envs.four_rooms import successor_table
from sb3_subgoals.envs.layouts import DOOR, WALL

# The paper walks 50 episodes of 100 steps on 173 states.
STEPS_PER_STATE = 5000 / 173


def random_walks(cells, seed, steps_per_state=STEPS_PER_STATE):
    """Episodes of 100 random steps from random starts, as (keys, actions, next_keys)."""
    rng = np.random.default_rng(seed)
    table = successor_table(cells != WALL)
    free = np.flatnonzero(cells != WALL)
    episodes = max(round(steps_per_state * len(free) / 100), 1)
    actions = rng.integers(4, size=(100, episodes))
    path = np.empty((101, episodes), np.int64)
    path[0] = rng.choice(free, episodes)
    for step in range(100):
        path[step + 1] = table[path[step], actions[step]]
    return path[:-1].T.ravel(), actions.T.ravel(), path[1:].T.ravel()


def recall_and_precision(cells, picks):
    """The share of doors with a pick within one cell, and of picks with a door within one cell."""
    if not len(picks):
        return 0.0, 0.0
    doors = np.argwhere(cells == DOOR)
    places = np.column_stack(np.divmod(picks, cells.shape[1]))
    near = np.abs(doors[:, None] - places[None]).sum(axis=2) <= 1
    return near.any(axis=1).mean(), near.any(axis=0).mean()
