"""Copies of envs that hold a MuJoCo simulation, at any depth."""

import sys
from typing import Any

import gymnasium as gym
import numpy as np

from sb3_subgoals._support.extras import is_instance
from sb3_subgoals.planning.simulators.attributes import is_mujoco_data
from sb3_subgoals.planning.simulators.copies import EnvCopy

# Envs read these before they step, as Ant does to measure its speed. They lag the state, so cannot be worked out anew.
DERIVED = ("xpos", "xquat", "xmat", "xipos", "site_xpos", "site_xmat", "geom_xpos", "sensordata", "qfrc_bias")


class MuJoCoCopy(EnvCopy):
    """The model is copied once. A snapshot holds MuJoCo's own integration state in place of its data."""

    def __init__(self, live: gym.Env):
        super().__init__(live)
        self._mujoco = sys.modules["mujoco"]
        self._parts = self._mujoco.mjtState.mjSTATE_INTEGRATION
        simulations = [value for value in self._copies if is_mujoco_data(value)]
        models = [value for value in self._copies if is_instance(value, "mujoco", "MjModel")]
        self._pinned.update((id(value), value) for value in (*simulations, *models))
        self._simulations = [
            (data.model, data, self._mujoco.mj_stateSize(data.model, self._parts)) for data in simulations
        ]
        self._derived = [array for data in simulations for name in DERIVED if (array := getattr(data, name)).size]

    def save(self) -> Any:
        states = []
        for model, data, size in self._simulations:
            states.append(state := np.empty(size))
            self._mujoco.mj_getState(model, data, state, self._parts)
        return super().save(), states, [array.copy() for array in self._derived]

    def restore(self, snapshot: Any) -> None:
        attributes, states, derived = snapshot
        super().restore(attributes)
        for (model, data, _), state in zip(self._simulations, states, strict=True):
            self._mujoco.mj_setState(model, data, state, self._parts)
        for array, saved in zip(self._derived, derived, strict=True):
            array[...] = saved
