"""Pictures of what an agent has learned. Each function returns a matplotlib ``Figure`` and opens no window."""

from __future__ import annotations  # inspect.signature would look for names that only type checkers import

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from sb3_subgoals.agent.subgoal_agent import SubgoalAgent
from sb3_subgoals.envs.layouts import WALL
from sb3_subgoals.plots import draw_map, new_figure
from sb3_subgoals.values.subgoal import SubgoalValues

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_PANELS = 6  # side by side
MAX_LINKS_DRAWN = 10  # for each subgoal; more would hide the map


def plot_subgoal_values(agent: SubgoalAgent, cells: np.ndarray) -> Figure:
    """The paper's Figure 2: U(g, s) on a grid world's ``cells``, for each of up to six subgoals."""
    hierarchy, keys = agent.hierarchy, agent.memory.keys
    goals, values = hierarchy.subgoals(1)[:MAX_PANELS].tolist(), SubgoalValues(hierarchy)
    if not goals:
        raise ValueError("The agent has no subgoals yet. Let it learn for longer.")
    figure = new_figure(3.4 * len(goals), 3.1)
    for axes, goal in zip(figure.subplots(1, len(goals), squeeze=False)[0], goals, strict=True):
        draw_map(axes, cells, keys, values(goal), [keys[goal]])
        axes.set_title(f"$U(g, s)$ for $g$ = {divmod(int(keys[goal]), cells.shape[1])}")
    return figure


def plot_coverage(curves: Mapping[str, np.ndarray]) -> Figure:
    """The paper's Figure 3: the mean and standard deviation of states seen, from arrays of shape (runs, steps)."""
    figure = new_figure(6, 3.6)
    axes = figure.subplots()
    for name, runs in curves.items():
        steps, mean, spread = np.arange(1, runs.shape[1] + 1), runs.mean(axis=0), runs.std(axis=0)
        axes.plot(steps, mean, label=name)
        axes.fill_between(steps, mean - spread, np.minimum(mean + spread, runs.max()), alpha=0.2)
    axes.set(xlabel="env steps", ylabel="states seen")
    axes.legend(loc="lower right")
    return figure


def plot_hierarchy(agent: SubgoalAgent, cells: np.ndarray) -> Figure:
    """Each level's subgoals on a grid world's ``cells``, with its abstract memory if that is sparse."""
    hierarchy, keys = agent.hierarchy, agent.memory.keys
    if not hierarchy.depth:
        raise ValueError("The agent has no subgoals yet. Let it learn for longer.")
    rows, columns = np.divmod(keys, cells.shape[1])
    figure = new_figure(4 * hierarchy.depth, 4.2)
    for level, axes in enumerate(figure.subplots(1, hierarchy.depth, squeeze=False)[0], start=1):
        links, subgoals = hierarchy.levels[level], hierarchy.subgoals(level)
        ends = np.stack([links.sources, links.targets])
        # A NaN lifts the pen, so that all links are one line.
        xs, ys = (np.vstack([along[ends], np.full(ends.shape[1], np.nan)]).T.ravel() for along in (columns, rows))
        axes.imshow(cells == WALL, cmap="Greys", vmin=0, vmax=3)
        if len(links.costs) <= MAX_LINKS_DRAWN * len(subgoals):
            axes.plot(xs, ys, color="#1f77b4", linewidth=0.4, alpha=0.6)
        axes.scatter(columns[subgoals], rows[subgoals], s=8 * level, color="#ff2d55", zorder=3)
        axes.set_title(f"level {level}: {len(subgoals):,} subgoals")
        axes.set_axis_off()
    return figure
