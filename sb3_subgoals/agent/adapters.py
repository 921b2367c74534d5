"""Envs as the agent sees them: keys in, action numbers out."""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import xxhash
from gymnasium import spaces
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, unwrap_vec_normalize

from sb3_subgoals._support.layers import layers, wrapped_in
from sb3_subgoals.encoders import Encoder
from sb3_subgoals.encoders.actions import DISCRETE_SPACES, ActionList, mask_method
from sb3_subgoals.encoders.base import InfoEncoder
from sb3_subgoals.encoders.batches import batch_of, leaves, part_at
from sb3_subgoals.wrappers.stack import has_attribute, refuse_vector_env

MAX_ACTIONS = 1024  # the discovery rates hold a count for each pair of them

Infos = list[dict[str, Any]]


def list_actions(space: spaces.Space) -> list[Any]:
    """Every action of a discrete space.

    >>> list_actions(spaces.Discrete(2, start=5))
    [5, 6]
    """
    if not isinstance(space, DISCRETE_SPACES):
        raise ValueError(
            f"SubgoalAgent needs Discrete, MultiDiscrete or MultiBinary actions; got {space}. "
            "Gymnasium's DiscretizeAction wrapper makes a Box discrete."
        )
    actions = ActionList(space)
    if actions.count > MAX_ACTIONS:
        raise ValueError(f"SubgoalAgent tries every action, and takes at most {MAX_ACTIONS:,}; {space} has more.")
    return [actions[number] for number in range(actions.count)]


class Observer:
    """Turns observations into states' keys, and into *observation keys*: what can be known of a state with no ``info``.

    ``predict`` is given no ``info``. The two kinds are the same unless the encoder is ``privileged`` and reads the
    env's own state; an observation key is then a hash of the observation.
    """

    def __init__(self, encoder: Encoder) -> None:
        self.encoder, self.space = encoder, encoder.space
        self.privileged = isinstance(encoder, InfoEncoder)
        self._paths = [path for path, leaf in leaves(self.space) if leaf.shape is not None]

    def read(self, batch: Any, infos: Infos) -> tuple[list[int], list[int]]:
        """The keys and the observation keys of a batch."""
        keys = self.encoder.encode(batch, infos).tolist()
        return keys, self.obs_keys(batch) if self.privileged else keys

    def obs_keys(self, batch: Any) -> list[int]:
        if not self.privileged:
            return self.encoder.encode(batch).tolist()
        parts = [part_at(batch, path) for path in self._paths]
        hashes = [0] * len(parts[0])
        for part in parts:
            for row, seed in enumerate(hashes):
                hashes[row] = xxhash.xxh3_64_intdigest(np.ascontiguousarray(part[row]).data, seed) >> 1
        return hashes

    def as_batch(self, observation: Any) -> tuple[Any, bool]:
        """A batch, from one observation or a batch; and which it was."""
        for path in self._paths[:1]:
            try:
                shape, expected = np.shape(part_at(observation, path)), part_at(self.space, path).shape
            except (LookupError, TypeError) as error:
                raise ValueError(f"The observation is not laid out as its space is: {self.space}.") from error
            if shape != expected and shape[1:] == expected:
                return observation, True
            if shape != expected:
                raise ValueError(f"The observation has shape {shape}; expected {expected}, or a batch of those.")
        return batch_of(self.space, observation), False

    def check_in_space(self, batch: Any, row: int) -> None:
        """Refuse a discrete value that the space lacks. Many envs overstep a Box's bounds, so those are let be."""
        for path, leaf in leaves(self.space):
            if isinstance(leaf, DISCRETE_SPACES) and ActionList(leaf).number(value := part_at(batch, path)[row]) < 0:
                raise ValueError(f"The observation {value} is not in its space, {leaf}.")


class EnvStep(NamedTuple):
    """One step of every env. ``batch`` is what was reached, unless a ``VecEnv`` has already reset."""

    batch: Any
    rewards: list[float]
    terminated: list[bool]
    truncated: list[bool]
    infos: Infos


class SingleAdapter:
    """A Gymnasium env, stepped directly: a ``DummyVecEnv`` would cost as much as the agent does."""

    n_envs, resets_itself = 1, False

    def __init__(self, env: gym.Env) -> None:
        self.env, self.observation_space, self.action_space = env, env.observation_space, env.action_space
        self.may_reset = all(layer.allow_early_resets for layer in layers(env) if isinstance(layer, Monitor))
        self._venv: VecEnv | None = None
        self._masks = mask_method(env)
        self.local_envs = [env]

    @property
    def venv(self) -> VecEnv:
        if self._venv is None:
            env, space = self.env, self.observation_space
            if isinstance(space, spaces.Dict):  # a VecEnv cannot hold text, such as MiniGrid's mission
                env = gym.wrappers.FilterObservation(env, [name for name in space if space[name].shape is not None])
            self._venv = DummyVecEnv([lambda: env])
        return self._venv

    def masks(self) -> list[Any] | None:
        """What each env's ``action_masks`` gives now, if it has that method."""
        return None if self._masks is None else [self._masks()]

    def reset(self, seed: int | None) -> tuple[Any, Infos]:
        observation, info = self.env.reset(seed=seed)
        return batch_of(self.observation_space, observation), [info]

    def step(self, actions: list[Any]) -> EnvStep:
        observation, reward, terminated, truncated, info = self.env.step(actions[0])
        batch = batch_of(self.observation_space, observation)
        return EnvStep(batch, [float(reward)], [bool(terminated)], [bool(truncated)], [info])


class VecAdapter:
    """An SB3 ``VecEnv``. Its envs can only be reset together, so with several, every episode runs to its end."""

    resets_itself = True

    def __init__(self, venv: VecEnv) -> None:
        if unwrap_vec_normalize(venv) is not None:
            raise ValueError("VecNormalize makes a state's key and reward drift. Give SubgoalAgent the env without it.")
        self.env = self.venv = venv
        self.n_envs = venv.num_envs
        self.observation_space, self.action_space = venv.observation_space, venv.action_space
        strict = all(wrapped_in(venv, Monitor)) and not all(venv.get_attr("allow_early_resets"))
        self.may_reset = self.n_envs == 1 and not strict
        self._has_masks = _has_masks(venv)
        self.local_envs: list[gym.Env] = getattr(venv.unwrapped, "envs", [])  # none if they are in other processes

    @property
    def reset_infos(self) -> Infos:
        return list(self.venv.unwrapped.reset_infos)

    def masks(self) -> list[Any] | None:
        return self.venv.env_method("action_masks") if self._has_masks else None

    def reset(self, seed: int | None) -> tuple[Any, Infos]:
        if seed is not None:
            self.venv.seed(seed)
        return self.venv.reset(), self.reset_infos

    def step(self, actions: list[Any]) -> EnvStep:
        batch, rewards, dones, infos = self.venv.step(np.array(actions))
        truncated = [bool(done and info.get("TimeLimit.truncated")) for done, info in zip(dones, infos, strict=True)]
        terminated = [bool(done) and not late for done, late in zip(dones, truncated, strict=True)]
        return EnvStep(batch, rewards.astype(float).tolist(), terminated, truncated, list(infos))


def _has_masks(venv: VecEnv) -> bool:
    inner = venv.unwrapped
    if isinstance(inner, DummyVecEnv):
        return inner.action_space == venv.action_space and all(map(mask_method, inner.envs))
    return has_attribute(venv, "action_masks")


Adapter = SingleAdapter | VecAdapter


def make_adapter(env: gym.Env | VecEnv | str) -> Adapter:
    refuse_vector_env(env)
    env = gym.make(env) if isinstance(env, str) else env
    if not isinstance(env, gym.Env | VecEnv):
        raise TypeError(f"env must be a Gymnasium env, its id, or an SB3 VecEnv; got {type(env).__name__}")
    if all(wrapped_in(env, gym.wrappers.NormalizeObservation)):
        raise ValueError("NormalizeObservation makes a state's key drift. Give SubgoalAgent the env without it.")
    return VecAdapter(env) if isinstance(env, VecEnv) else SingleAdapter(env)
