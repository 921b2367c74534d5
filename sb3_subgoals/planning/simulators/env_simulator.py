"""A simulator on any Gymnasium env, and the user's hooks that see its observations."""

import math
import sys
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm

from sb3_subgoals._support.extras import is_instance
from sb3_subgoals.planning.compiling import search_kernel
from sb3_subgoals.planning.simulators.actions import allowed_number, number_actions
from sb3_subgoals.planning.simulators.atari import AtariCopy
from sb3_subgoals.planning.simulators.attributes import (
    held_objects,
    is_mujoco_data,
    is_stock_minigrid,
    state_keeper,
)
from sb3_subgoals.planning.simulators.behaviours import derive_behaviour
from sb3_subgoals.planning.simulators.copies import EnvCopy
from sb3_subgoals.planning.simulators.minigrid import MiniGridCopy
from sb3_subgoals.planning.simulators.models import (
    LIVE,
    N_SLOTS,
    RUNNING,
    TERMINATED,
    TRUNCATED,
    euclidean,
    random_index,
)
from sb3_subgoals.planning.simulators.mujoco import MuJoCoCopy
from sb3_subgoals.planning.simulators.stateful import StatefulCopy

ROLLOUT_EPSILON = 0.1  # a greedy policy would make every rollout from a node the same


@dataclass(frozen=True)
class Hooks:
    """The user's knowledge of the domain. See :class:`~sb3_subgoals.Planner` for each."""

    behaviour: Callable[[Any], Any] | None = None
    distance: Callable[[np.ndarray, np.ndarray], float] | None = None
    predicate: Callable[[Any], bool] | None = None
    rollout_policy: Callable[[Any], Any] | None = None
    leaf_value: Callable[[Any], float] | None = None


def _as_trained(model: BaseAlgorithm, observation: Any) -> Any:
    normalizer = model.get_vec_normalize_env()
    return observation if normalizer is None else normalizer.normalize_obs(observation)


def policy_of(model: Any, space: gym.Space) -> Any:
    """An SB3 model's greedy policy as a function of an observation. Anything else is returned as it is."""
    if not isinstance(model, BaseAlgorithm):
        return model
    # SB3 sends an env its policy's output as it is. Only a model trained on a shifted space needs shifting back.
    shift = getattr(space, "start", 0) - getattr(model.action_space, "start", 0)
    return lambda observation: shift + model.predict(_as_trained(model, observation), deterministic=True)[0]


def value_of(model: Any) -> Any:
    """An SB3 model's state value as a function of an observation. Anything else is returned as it is."""
    if not isinstance(model, BaseAlgorithm):
        return model
    policy: Any = model.policy
    if not hasattr(policy, "q_net") and (not hasattr(policy, "predict_values") or hasattr(policy, "lstm_actor")):
        raise TypeError(f"{type(model).__name__} has no value of a single observation. Pass a function as leaf_value.")

    def value(observation: Any) -> float:
        policy.set_training_mode(False)
        tensor, _ = policy.obs_to_tensor(_as_trained(model, observation))
        with torch.no_grad():
            learned = float(policy.q_net(tensor).max() if hasattr(policy, "q_net") else policy.predict_values(tensor))
        normalizer = model.get_vec_normalize_env()  # the search adds this to the env's own rewards
        return learned if normalizer is None else float(normalizer.unnormalize_reward(np.array(learned)))

    return value


def make_copy(live: gym.Env, earlier: EnvCopy | None = None) -> EnvCopy:
    """The kind of copy that suits an env."""
    if state_keeper(live) is not None:
        return StatefulCopy(live)
    if is_instance(live.unwrapped, "ale_py.env", "AtariEnv"):
        return AtariCopy(live, earlier)
    if is_stock_minigrid(live.unwrapped):
        return MiniGridCopy(live)
    return (
        MuJoCoCopy(live) if "mujoco" in sys.modules and any(map(is_mujoco_data, held_objects(live))) else EnvCopy(live)
    )


class EnvSimulator:
    """A :class:`~sb3_subgoals.planning.simulators.models.Simulator` that steps a private copy of an env.

    A slot keeps the observation beside the snapshot, since a restored env may not be able to show it again.
    """

    copy: EnvCopy

    def __init__(self, live: gym.Env, hooks: Hooks):
        self.actions = number_actions(live.action_space)
        self.n_actions = self.actions.count
        self.hooks = hooks
        self.observation: Any = None
        self._calls = 0
        self._slots: list[Any] = [None] * N_SLOTS
        self.model: Any = None
        self.behaviour_size, self._derive = derive_behaviour(live.observation_space)

    def copy_from(self, live: gym.Env, observation: Any) -> None:
        """Put the live env's state in the LIVE slot."""
        self.copy = make_copy(live, getattr(self, "copy", None))
        self.observation = deepcopy(observation)
        if hasattr(self.copy.base, "forward_model"):
            self.model = self.copy.base.forward_model()
        if self.hooks.behaviour or self.model is not None:
            self.behaviour_size = np.size(self._own_behaviour())
        self.save(LIVE)

    def calls(self) -> int:
        return self._calls

    def load(self, slot: int) -> None:
        self.copy, snapshot, self.observation = self._slots[slot]
        self.copy.restore(snapshot)

    def save(self, slot: int) -> None:
        # An unknown env may write its next observation over this one.
        if not isinstance(self.copy, MiniGridCopy | AtariCopy):
            self.observation = _copy_observation(self.observation)
        self._slots[slot] = self.copy, self.copy.save(), self.observation

    def advance(self, action: int, repeat: int, rng: np.random.Generator) -> tuple[float, int, int]:
        copy, total = self.copy, 0.0
        if copy.rng is not rng:
            copy.draw_from(rng)
        for steps in range(1, repeat + 1):
            number = allowed_number(action, self.actions.allowed(copy.masks())) if copy.masks else action
            self.observation, reward, terminated, truncated, _ = copy.step(self.actions[number])
            self._calls += 1
            total += float(reward)
            if not math.isfinite(total):
                raise ValueError(f"Cannot plan on an env that gives a reward of {reward}.")
            if terminated or truncated:
                return total, steps, TERMINATED if terminated else TRUNCATED
        return total, repeat, RUNNING

    def randomness(self, rng: np.random.Generator) -> Any:
        if self.copy.rng is not rng:
            self.copy.draw_from(rng)
        return self.copy.randomness()

    def describe(self, behaviour: np.ndarray) -> None:
        if self.hooks.behaviour or self.model is not None:
            behaviour[:] = np.ravel(self._own_behaviour())
        else:
            self._derive(self.observation, behaviour)

    def _own_behaviour(self) -> Any:
        if self.hooks.behaviour:
            return self.hooks.behaviour(self.observation)
        return self.model.behaviour(self.copy.base.model_state())

    def distance(self, first: np.ndarray, second: np.ndarray) -> float:
        if self.hooks.distance:
            return float(self.hooks.distance(first, second))
        return _euclidean(first, second) if self.model is None else self.model.distance(first, second)

    def at_subgoal(self) -> bool:
        if self.hooks.predicate:
            return bool(self.hooks.predicate(self.observation))
        return self.model.is_subgoal(self.copy.base.model_state())

    def rollout_action(self, rng: np.random.Generator) -> int:
        if self.hooks.rollout_policy is None or rng.random() < ROLLOUT_EPSILON:
            return random_index(self.n_actions, rng)
        return self.policy_action()

    def policy_action(self) -> int:
        assert self.hooks.rollout_policy is not None
        action = self.hooks.rollout_policy(self.observation)
        if (number := self.actions.number(action)) < 0:
            raise ValueError(f"rollout_policy chose {action}, which is not in the env's {self.actions.space}.")
        return number

    def leaf_value(self) -> float:
        if self.hooks.leaf_value:
            return float(self.hooks.leaf_value(self.observation))
        return 0.0 if self.model is None else self.model.heuristic(self.copy.base.model_state())


def _copy_observation(observation: Any) -> Any:
    """``deepcopy``, with short cuts for the usual kinds."""
    if type(observation) is dict:
        return {name: _copy_observation(part) for name, part in observation.items()}
    return observation.copy() if type(observation) is np.ndarray else deepcopy(observation)


_euclidean = search_kernel(euclidean)
