"""The paper's four-room grid world, and any other given as an ASCII layout."""

from typing import Any

import gymnasium as gym
import numpy as np

from sb3_subgoals._support.checks import check_size
from sb3_subgoals.envs.layouts import FOUR_ROOMS, GOAL, START, WALL, Layout, read_layout

MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))


class FourRoomsEnv(gym.Env[int, int]):
    """Walk up, right, down or left (actions 0 to 3). A goal pays ``goal_reward`` and ends the episode.

    The observation is the cell's number, ``row * width + column``; ``info["position"]`` is (row, column).

    >>> env = FourRoomsEnv(layout="S.G")
    >>> env.reset(seed=0)
    (0, {'position': (0, 0)})
    >>> [env.step(1)[:3] for _ in range(2)]
    [(1, 0.0, False), (2, 1.0, True)]

    :param layout: See ``read_layout``. Without an ``S``, episodes start anywhere; without a ``G``, there is no reward.
    :param random_start: Start on any floor cell that is not a goal.
    :param slip: The chance that a random action replaces the one chosen.
    """

    metadata: dict[str, Any] = {"render_modes": ["rgb_array", "ansi"], "render_fps": 10}  # noqa: RUF012

    def __init__(
        self,
        *,
        layout: Layout = FOUR_ROOMS,
        random_start: bool = False,
        slip: float = 0.0,
        goal_reward: float = 1.0,
        render_mode: str | None = None,
    ) -> None:
        if check_size("slip", slip) > 1:
            raise ValueError(f"slip is a probability, from 0 to 1; got {slip}")
        self.cells = read_layout(layout)
        self.slip, self.goal_reward, self.render_mode = slip, float(goal_reward), render_mode
        self.observation_space = gym.spaces.Discrete(self.cells.size)  # type: ignore[assignment]
        self.action_space = gym.spaces.Discrete(len(MOVES))  # type: ignore[assignment]
        self.successors = successor_table(self.cells != WALL)
        self._starts = np.flatnonzero(self.cells == START)
        if random_start or not len(self._starts):
            self._starts = np.flatnonzero((self.cells != WALL) & (self.cells != GOAL))
        if not len(self._starts):
            raise ValueError("the layout has no floor to start on")
        self._cell = int(self._starts[0])

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._cell = int(self._starts[self.np_random.integers(len(self._starts))])
        return self._cell, self._info()

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        if action not in (0, 1, 2, 3):
            raise ValueError(f"the actions are 0, 1, 2 and 3; got {action!r}")
        if self.slip and self.np_random.random() < self.slip:
            action = int(self.np_random.integers(len(MOVES)))
        self._cell = self.successors.item(self._cell, int(action))
        reached = self.cells.item(self._cell) == GOAL
        return self._cell, self.goal_reward if reached else 0.0, reached, False, self._info()

    def render(self) -> Any:
        if self.render_mode == "ansi":
            cells = self.cells.copy()
            cells.flat[self._cell] = "A"
            return "\n".join("".join(row) for row in cells)
        if self.render_mode == "rgb_array":
            frame = np.full((*self.cells.shape, 3), 245, np.uint8)
            frame[self.cells == WALL] = 70, 74, 84
            frame[self.cells == GOAL] = 60, 170, 90
            frame[divmod(self._cell, self.cells.shape[1])] = 215, 60, 50
            zoom = max(256 // max(self.cells.shape), 1)
            return frame.repeat(zoom, axis=0).repeat(zoom, axis=1)
        return None

    def _info(self) -> dict[str, Any]:
        return {"position": divmod(self._cell, self.cells.shape[1])}


def successor_table(free: np.ndarray) -> np.ndarray:
    """The cell that each action leads to, with shape (cells, 4). Walls and the border leave the agent in place."""
    height, width = free.shape
    here = np.arange(free.size, dtype=np.int32).reshape(free.shape)
    padded = np.pad(free, 1)
    moved = [
        np.where(padded[1 + down : 1 + down + height, 1 + right : 1 + right + width], here + down * width + right, here)
        for down, right in MOVES
    ]
    return np.stack(moved, axis=-1).reshape(-1, len(MOVES))
