"""The Physical Travelling Salesman Problem as a Gymnasium env."""

import os
from dataclasses import replace
from numbers import Integral
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from sb3_subgoals.envs.ptsp import physics
from sb3_subgoals.envs.ptsp.generator import BUILT_IN, generate_map
from sb3_subgoals.envs.ptsp.maps import MAX_WAYPOINTS, Map, read_map
from sb3_subgoals.envs.ptsp.physics import Physics, build_physics, initial_state
from sb3_subgoals.envs.ptsp.rendering import draw_frame
from sb3_subgoals.envs.ptsp.sensors import OBSERVATION_SIZE, sense
from sb3_subgoals.planning.compiling import compile_for, jitable

USUAL_WAYPOINTS = 10


@jitable
def _tick(model: Physics, state: np.ndarray, action: int, observation: np.ndarray) -> tuple[float, bool, bool]:
    result = model.tick(state, action)
    sense(model, state, observation)
    return result


class PTSPEnv(gym.Env):
    """Steer a ship to every waypoint, with 1000 ticks for each. One step is one tick.

    Reaching the last waypoint terminates the episode, and running out of time truncates it.

    :param map: "open", "obstacles", "caves" or "maze", or the path of a competition or Moving AI ``.map`` file
    :param map_seed: Which built-in map of that kind
    :param n_waypoints: Default: all of a file's, or else 10
    :param random_waypoints: Draw new waypoints at every reset
    :param action_noise: The chance that a tick's action is replaced by a random one

    >>> env = PTSPEnv(map="open", n_waypoints=3)
    >>> _ = env.reset(seed=0)
    >>> env.step(3)[1:4]
    (-1.0, False, False)
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 60}  # noqa: RUF012

    def __init__(
        self,
        *,
        map: str | os.PathLike[str] = "obstacles",
        map_seed: int = 0,
        n_waypoints: int | None = None,
        random_waypoints: bool = False,
        action_noise: float = 0.0,
        render_mode: str | None = None,
    ):
        if n_waypoints is not None and not (isinstance(n_waypoints, Integral) and 1 <= n_waypoints <= MAX_WAYPOINTS):
            raise ValueError(f"n_waypoints must be a whole number from 1 to {MAX_WAYPOINTS}, not {n_waypoints!r}.")
        if not 0 <= action_noise <= 1:
            raise ValueError(f"action_noise is a probability, from 0 to 1, not {action_noise!r}.")
        if render_mode not in (None, "rgb_array"):
            raise ValueError(f"render_mode must be None or 'rgb_array', not {render_mode!r}.")
        self.map = _load_map(map, map_seed, n_waypoints, random_waypoints)
        self.n_waypoints = n_waypoints or len(self.map.waypoints) or USUAL_WAYPOINTS
        if not random_waypoints:
            if self.n_waypoints > len(self.map.waypoints):
                raise ValueError(f"{map} has {len(self.map.waypoints)} waypoints. For more, set random_waypoints=True.")
            self.map = replace(self.map, waypoints=self.map.waypoints[: self.n_waypoints])
        self.random_waypoints = random_waypoints
        self.action_noise = action_noise
        self.render_mode = render_mode
        self.action_space = spaces.Discrete(physics.N_ACTIONS)
        self.observation_space = spaces.Box(-1.0, 1.0, (OBSERVATION_SIZE,), np.float32)
        self._start(self.map.waypoints)

    def _start(self, waypoints: np.ndarray) -> None:
        self._model = build_physics(self.map.walls, self.map.near_wall, waypoints, self.action_noise)
        self._state = initial_state(self.map.start, len(waypoints))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        if self.random_waypoints:
            self._start(self.map.random_waypoints(self.n_waypoints, self.np_random))
        else:
            self._state = initial_state(self.map.start, self.n_waypoints)
        return self.current_observation(), self._info()

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if action not in range(physics.N_ACTIONS):
            raise ValueError(f"A PTSP action is a whole number from 0 to 5, not {action!r}.")
        action = physics.noisy(int(action), self.action_noise, self.np_random)
        observation = np.zeros(OBSERVATION_SIZE, dtype=np.float32)
        reward, terminated, truncated = compile_for(_tick, Physics)(self._model, self._state, action, observation)
        return observation, reward, bool(terminated), bool(truncated), self._info()

    def render(self) -> Any:
        return draw_frame(self._model, self._state) if self.render_mode else None

    def current_observation(self) -> np.ndarray:
        observation = np.zeros(OBSERVATION_SIZE, dtype=np.float32)
        compile_for(sense, Physics)(self._model, self._state, observation)
        return observation

    def forward_model(self) -> Physics:
        """This episode's dynamics, for :class:`~sb3_subgoals.Planner`."""
        return self._model

    def model_state(self) -> np.ndarray:
        return self._state

    def _info(self) -> dict[str, Any]:
        values = self._state.tolist()
        return {"position": (values[physics.X], values[physics.Y]), "waypoints": int(values[physics.REACHED])}


def _load_map(name: str | os.PathLike[str], seed: int, n_waypoints: int | None, random_waypoints: bool) -> Map:
    if name in BUILT_IN:
        return generate_map(str(name), seed=seed, n_waypoints=n_waypoints or USUAL_WAYPOINTS)
    if not os.path.isfile(name):
        raise FileNotFoundError(f"{name} is neither a map file nor a built-in map ({', '.join(BUILT_IN)}).")
    return read_map(name, needs_waypoints=not random_waypoints)
