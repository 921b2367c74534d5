"""Letting another agent, such as a planner, take a learner's first steps."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.type_aliases import PolicyPredictor

from sb3_subgoals._support.extras import is_instance
from sb3_subgoals._support.layers import layers

Step = tuple[np.ndarray, np.ndarray, Any, Any]  # actions, dones, new observations, infos


def check_demonstrator(demonstrator: PolicyPredictor, model: BaseAlgorithm) -> None:
    """A planner simulates from its own env's state, so that must be the learner's env."""
    plans = is_instance(demonstrator, "sb3_subgoals.planning", "Planner")
    if plans and list(layers(vars(demonstrator)["env"]))[-1] not in layers(model.env):
        raise ValueError("The demonstrator plans in another env than the learner's. Use Planner(model.get_env()).")


def demonstrate(demonstrator: PolicyPredictor, model: BaseAlgorithm, timesteps: int) -> Iterator[Step]:
    """Step the learner's env. The steps count as its own, and each goes into its replay buffer after it is yielded."""
    env, state, dones = model.get_env(), None, model._last_episode_starts
    assert env is not None
    for _ in range(0, timesteps, model.n_envs):
        actions, state = demonstrator.predict(model._last_obs, state, dones, deterministic=True)  # type: ignore[arg-type]
        observations: Any
        observations, rewards, dones, infos = env.step(actions)
        model.num_timesteps += model.n_envs
        yield actions, dones, observations, infos
        if isinstance(model, OffPolicyAlgorithm) and model.replay_buffer is not None:
            stored = model.policy.scale_action(actions) if model.policy.squash_output else actions
            model._store_transition(model.replay_buffer, stored, observations, rewards, dones, infos)
        model._last_obs, model._last_episode_starts = observations, dones
