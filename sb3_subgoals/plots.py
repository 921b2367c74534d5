"""Pictures of heterogeneity and subgoals. Each function returns a matplotlib ``Figure`` and opens no window."""

from __future__ import annotations  # inspect.signature would look for names that only type checkers import

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from sb3_subgoals._support.extras import require
from sb3_subgoals._support.layers import layers
from sb3_subgoals.encoders import Encoder, MiniGridPose
from sb3_subgoals.envs.layouts import WALL, read_layout
from sb3_subgoals.graph.heterogeneity import heterogeneity
from sb3_subgoals.graph.memory import NeighbourMemory
from sb3_subgoals.graph.subgoals import find_subgoals
from sb3_subgoals.wrappers.base import ShaperAccess

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MARK: dict[str, Any] = {"marker": "o", "facecolors": "none", "edgecolors": "#ff2d55", "linewidths": 2.0}


def new_figure(width: float, height: float) -> Figure:
    return require("matplotlib.figure", "plots").Figure(figsize=(width, height), layout="constrained")


def plot_subgoals(wrapper: Any) -> Figure:
    """The picture that suits a subgoal wrapper's env: a map of a grid, a gallery of frames, or a chart of scores."""
    if wrapper.frames:
        return plot_gallery(wrapper.frames)
    cells = _grid_cells(wrapper)
    figure = new_figure(5, 4)
    axes = figure.subplots()
    scores = wrapper.shaper.discovery.scores
    if cells is not None:
        draw_map(axes, cells, wrapper.memory.keys[: len(scores)], scores, wrapper.subgoals)
    else:
        chosen = scores[np.isin(wrapper.memory.keys[: len(scores)], wrapper.subgoals)]
        axes.hist([scores[scores > 0], chosen], 40, label=["all states", "subgoals"], log=bool(scores.any()))
        axes.set(xlabel=wrapper.shaper.options.score, ylabel="states")
        axes.legend()
    axes.set_title(f"{len(wrapper.subgoals):,} subgoals among {len(wrapper.memory):,} states")
    return figure


def plot_heterogeneity(memory: NeighbourMemory, layout: str | np.ndarray) -> Figure:
    """The paper's Figure 1: h_1, h_2, h_3 and their mean on a grid world, with the subgoals that each would give.

    :param memory: Its keys must be cell numbers, as ``FourRooms-v0`` gives by default.
    :param layout: The env's layout, or its ``cells``.
    """
    cells = layout if isinstance(layout, np.ndarray) else read_layout(layout)
    figure = new_figure(14, 3.3)
    panels: dict[str, Any] = {"$h_1$": 1, "$h_2$": 2, "$h_3$": 3, "mean": (1, 2, 3)}
    for axes, (title, n) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        draw_map(axes, cells, memory.keys, heterogeneity(memory, n), find_subgoals(memory, score="heterogeneity", n=n))
        axes.set_title(title)
    return figure


def draw_map(axes: Axes, cells: np.ndarray, keys: np.ndarray, values: np.ndarray, marked: ArrayLike = ()) -> None:
    """Colour a grid world's cells by ``values`` and ring the ``marked`` keys. Walls are dark, unseen cells white."""
    if len(keys) and not 0 <= keys.min() <= keys.max() < cells.size:
        raise ValueError("The keys are not cell numbers of this layout. A map needs the default encoder.")
    heat = np.full(cells.size, np.nan)
    heat[keys] = values
    axes.imshow(cells == WALL, cmap="Greys", vmin=0, vmax=1.25)
    shown = axes.imshow(heat.reshape(cells.shape), cmap="viridis")
    axes.figure.colorbar(shown, ax=axes, shrink=0.8)
    rows, columns = np.divmod(np.asarray(marked, np.int64), cells.shape[1])
    axes.scatter(columns, rows, s=max(2400 / max(cells.shape), 8), **MARK)
    axes.set_axis_off()


def plot_minigrid(env: gym.Env, subgoals: ArrayLike, encoder: Encoder | None = None) -> Figure:
    """A MiniGrid frame, with a ring on each cell where the agent would be in a subgoal state.

    :param env: After a reset, and wrapped as in training.
    :param encoder: The wrapper's encoder, for keys from observations. Keys from ``MiniGridPose`` need none.
    """
    grid: Any = env.unwrapped
    wanted = set(np.asarray(subgoals).tolist())
    if any(isinstance(layer, MiniGridPose) for layer in layers(env)):
        places = {MiniGridPose.cell(key) for key in wanted}
    elif encoder is None:
        raise ValueError("plot_minigrid needs the wrapper's encoder, unless the env has a MiniGridPose wrapper.")
    else:
        places = {place for place, key in _keys_of_poses(env, encoder) if key in wanted}
    figure = new_figure(4, 4)
    axes = figure.subplots()
    _draw_frame(axes, grid)
    _ring_cells(axes, grid, sorted(places))
    return figure


def draw_minigrid_events(axes: Axes, model: Any, env: gym.Env, seed: int | None = None) -> None:
    """Play one episode, draw its path on its first frame, and ring each object that a subgoal event acts on.

    :param model: A learner that has trained with ``SubgoalCallback``, and still has its env.
    :param env: A new MiniGrid env, with the observations that ``model`` trained on.
    """
    guides: list[Any] = [layer.attachment for layer in layers(model.env) if isinstance(layer, ShaperAccess)]
    if not guides or not hasattr(guides[0], "teacher"):
        raise ValueError(
            "There are no subgoal events yet. They come from learning with SubgoalCallback. After loading a wrapper, "
            "model.learn(0, SubgoalCallback()) brings them back."
        )
    grid: Any = env.unwrapped
    observation, over = env.reset(seed=seed)[0], False
    _draw_frame(axes, grid)
    path, objects = [tuple(grid.agent_pos)], []
    while not over:
        action, before = int(model.predict(observation)[0]), observation
        observation, _, terminated, truncated, _ = env.step(action)
        if guides[0].teacher.routes.events.recognises(
            _as_learned(model, before), action, _as_learned(model, observation)
        ):
            objects.append(tuple(grid.front_pos))
        path.append(tuple(grid.agent_pos))
        over = terminated or truncated
    axes.plot(*np.transpose(path), color="white", linewidth=1.5)
    _ring_cells(axes, grid, objects)


def plot_gallery(frames: Mapping[int, np.ndarray]) -> Figure:
    """The frames of subgoals, such as a wrapper's ``frames``."""
    if not frames:
        raise ValueError("There are no frames yet. One is kept when a subgoal of an image env is visited again.")
    columns = min(len(frames), 6)
    rows = math.ceil(len(frames) / columns)
    figure = new_figure(1.8 * columns, 2 * rows)
    for number, frame in enumerate(frames.values(), start=1):
        axes = figure.add_subplot(rows, columns, number)
        axes.imshow(frame / max(frame.max(), 1) if frame.dtype.kind == "f" else frame, cmap="gray")
        axes.set_title(f"subgoal {number}", fontsize=9)
        axes.set_axis_off()
    return figure


def plot_goal_routes(wrapper: Any, goal: ArrayLike, start: ArrayLike | None = None) -> Figure:
    """Every cell's first link towards ``goal``, and the subgoals on the route from ``start``, by their first two axes.

    :param wrapper: A subgoal wrapper that ``SubgoalCallback`` has trained on, for an env with goals.
    """
    goals = getattr(wrapper.attachment, "goals", None)
    graph, goal = goals.teacher.graph if goals else None, np.ravel(goal).astype(float)
    if graph is None:
        raise ValueError("There are no routes yet. They come from learning with SubgoalCallback on an env with goals.")
    if len(goal) < 2 or goal.shape != graph.positions.shape[1:]:
        raise ValueError(f"goal must be like the env's achieved_goal, with two or more numbers; got {len(goal)}.")
    routes, places = graph.routes(goal), graph.positions[:, :2]
    cells = np.flatnonzero(routes.links >= 0)
    figure = new_figure(6, 5)
    axes = figure.subplots()
    moves = places[graph.targets[routes.links[cells]]] - places[cells]
    axes.quiver(*places[cells].T, *moves.T, angles="xy", scale_units="xy", scale=1, color="grey", width=0.003)
    if start is not None:
        route = [np.linalg.norm(graph.positions - np.ravel(start), axis=1).argmin()]
        while routes.links[route[-1]] >= 0:
            route.append(graph.targets[routes.links[route[-1]]])
        axes.plot(*places[route].T, color=MARK["edgecolors"], label="route")
        axes.scatter(*places[route[:: graph.lookahead]].T, label="subgoals", **MARK)
    axes.scatter(goal[0], goal[1], marker="*", s=250, color="green", label="goal", zorder=3)
    axes.set(aspect="equal", title=f"Routes among {len(graph):,} cells")
    figure.legend(loc="outside lower center", ncols=3)
    return figure


def _as_learned(model: Any, observation: Any) -> np.ndarray:
    """One row of numbers, in the order in which the learner gets them: SB3 puts an image's channels first."""
    batch = model.policy.obs_to_tensor(observation)[0]
    parts = [batch[name] for name in model.observation_space] if isinstance(batch, dict) else [batch]
    return np.concatenate([part.cpu().numpy().ravel() for part in parts])


def _draw_frame(axes: Axes, grid: Any) -> None:
    axes.imshow(grid.get_frame(highlight=False), extent=(-0.5, grid.width - 0.5, grid.height - 0.5, -0.5))
    axes.set_axis_off()


def _ring_cells(axes: Axes, grid: Any, cells: list[tuple[int, int]]) -> None:
    xs, ys = np.reshape(cells, (-1, 2)).T
    axes.scatter(xs, ys, s=(200 / grid.width) ** 2, zorder=3, **MARK)


def _grid_cells(wrapper: ShaperAccess) -> np.ndarray | None:
    """The layout, if the wrapper's keys are the cell numbers of a grid world."""
    env: Any = wrapper
    single = isinstance(env, gym.Env)
    if not (env.has_wrapper_attr("cells") if single else env.has_attr("cells")):
        return None
    cells = env.get_wrapper_attr("cells") if single else env.get_attr("cells", 0)[0]
    by_number = wrapper.shaper.options.encoder in ("auto", "exact") and isinstance(cells, np.ndarray)
    return (
        cells
        if by_number and cells.dtype.kind == "U" and env.observation_space == gym.spaces.Discrete(cells.size)
        else None
    )


def _keys_of_poses(env: gym.Env, encoder: Encoder) -> list[tuple[tuple[int, int], int]]:
    """The key that the agent would have in each cell and direction, with all else as it is now."""
    grid: Any = env.unwrapped
    transforms = [layer.observation for layer in layers(env) if isinstance(layer, gym.ObservationWrapper)]
    pose, found = (grid.agent_pos, grid.agent_dir), []
    try:
        for x, y, direction in np.ndindex(grid.width, grid.height, 4):
            thing = grid.grid.get(x, y)
            if thing is None or thing.can_overlap():
                grid.agent_pos, grid.agent_dir = (x, y), direction
                observation = grid.gen_obs()
                for transform in reversed(transforms):
                    observation = transform(observation)
                found.append(((x, y), encoder.key(observation)))
    finally:
        grid.agent_pos, grid.agent_dir = pose
    return found
