"""A learner's latest steps, as it saw them, cut into walks."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm

from sb3_subgoals.encoders.actions import ActionCoder
from sb3_subgoals.guidance.book import Columns
from sb3_subgoals.guidance.costs import UsualReward, fit_usual_reward, is_dense
from sb3_subgoals.guidance.lessons import Walk
from sb3_subgoals.shaping import Shaper

MAX_WALK = 4096
JUDGING_STEPS = 1024

STEP = np.dtype([("source", "i8"), ("target", "i8"), ("reward", "f8"), ("achieved", "?"), ("terminated", "?")])


class Experience:
    """A ring of the latest steps of every env. Step t of env e has the index ``t * n_envs + e``.

    ``columns`` holds what imitation needs, the observations and actions; ``steps`` holds what the graph needs.
    """

    def __init__(self, model: BaseAlgorithm, shaper: Shaper, max_bytes: int) -> None:
        self._model, self._shaper, self._n_envs = model, shaper, model.n_envs
        self._code_actions = ActionCoder(model.action_space)
        self.actions_are_listed = self._code_actions.lists_all
        self._continuous = isinstance(model.action_space, spaces.Box)
        # Observations are normalised when used, since the statistics move; a frame stack outside rules that out.
        normaliser = model.get_vec_normalize_env()
        self._normaliser = (
            normaliser if normaliser and normaliser.observation_space == model.observation_space else None
        )

        self._observations = self._as_columns(model._last_obs)
        actions = np.zeros((self._n_envs, *(model.action_space.shape or ())), model.action_space.dtype)
        example = self._observations | {"action": actions}
        self.row_bytes = sum(values[0].nbytes for values in example.values())
        self.row_size = sum(values[0].size for values in example.values())
        self.capacity = min(max_bytes // (self._n_envs * self.row_bytes), MAX_WALK) * self._n_envs
        if self.capacity < 2 * self._n_envs:
            raise ValueError(
                f"route_memory_mb is too small for {self._n_envs} envs at {self.row_bytes:,} bytes a step."
            )
        self.columns = {name: np.zeros((self.capacity, *rows.shape[1:]), rows.dtype) for name, rows in example.items()}
        self.steps = np.zeros(self.capacity, STEP)
        self.count = 0
        self.usual, self.dense = UsualReward(), False
        self._next_judging = JUDGING_STEPS // 8
        self._episodes = list(shaper.episodes)
        self._keys = [episode.key or 0 for episode in self._episodes]
        self._starts = [(row, True) for row in range(self._n_envs)]

    def record(self, actions: np.ndarray, dones: np.ndarray, infos: Any, observations: Any) -> Iterator[Walk]:
        """Take in the step that the shaper has just priced, and yield the walks that it ended.

        :param observations: What the learner got from the step.
        """
        shaper, first = self._shaper, self.count
        slots = slice(first % self.capacity, first % self.capacity + self._n_envs)
        for name, values in self._observations.items():
            self.columns[name][slots] = values
        self.columns["action"][slots] = actions
        self._observations = self._as_columns(observations)
        sources, self._keys = self._keys, [episode.key or 0 for episode in shaper.episodes]
        targets, rewards = [key or 0 for key in shaper.arrivals], [info["task_reward"] for info in infos]
        self.steps[slots] = list(zip(sources, targets, rewards, shaper.achieved, shaper.terminated, strict=True))
        self.count += self._n_envs
        if self.count >= self._next_judging:
            self._judge_rewards()

        for row, (done, achieved) in enumerate(zip(dones.tolist(), shaper.achieved, strict=True)):
            start, from_start = self._starts[row]
            # Someone else, such as an evaluation on the training env, may have reset it.
            foreign = not done and shaper.episodes[row] is not self._episodes[row]
            if done or achieved or foreign or self.count + row - start >= self.capacity:
                self._episodes[row], self._starts[row] = shaper.episodes[row], (self.count + row, done or achieved)
                if not (foreign or self.dense):
                    yield self._walk(np.arange(start, self.count, self._n_envs) % self.capacity, from_start)

    def latest(self, count: int) -> np.ndarray:
        """The slots of the last ``count`` steps, or of all that are kept: env by env, oldest first."""
        count = min(-(-count // self._n_envs) * self._n_envs, self.count, self.capacity)
        return np.arange(self.count - count, self.count).reshape(-1, self._n_envs).T.ravel() % self.capacity

    def action_codes(self, slots: np.ndarray) -> list[int]:
        return self._code_actions(self.columns["action"][slots])

    def surprises(self, slots: np.ndarray) -> np.ndarray:
        """How much more than usual each step paid."""
        return self.usual.surprise(self.steps["reward"][slots], self._efforts(slots))

    def as_input(self, batch: Columns) -> Any:
        """Stored observations as the policy takes them."""
        observations: Any = batch.get("observation")
        if observations is None:
            observations = {name.removeprefix("observation "): values for name, values in batch.items()}
        if self._normaliser:
            observations = self._normaliser.normalize_obs(observations)
        if isinstance(observations, dict):
            return {name: torch.as_tensor(values, device=self._model.device) for name, values in observations.items()}
        return torch.as_tensor(observations, device=self._model.device)

    def _as_columns(self, observations: Any) -> Columns:
        if self._normaliser:
            observations = self._normaliser.old_obs
        if isinstance(observations, dict):
            return {f"observation {name}": values for name, values in observations.items()}
        return {"observation": observations}

    def _walk(self, slots: np.ndarray, from_start: bool) -> Walk:
        steps = self.steps[slots]
        setbacks = (self.usual.is_setback(self.surprises(slots)) | steps["terminated"]) & ~steps["achieved"]
        keys = np.concatenate([steps["source"][:1], steps["target"]])
        return Walk(slots, keys, self.action_codes(slots), setbacks, bool(steps["achieved"][-1]), from_start)

    def _judge_rewards(self) -> None:
        slots = self.latest(JUDGING_STEPS)
        rewards = self.steps["reward"][slots]
        self.usual = fit_usual_reward(rewards, self._efforts(slots))
        self.dense = is_dense(rewards, self.surprises(slots), self.usual.tolerance)
        self._next_judging = self.count + min(self.count, JUDGING_STEPS)

    def _efforts(self, slots: np.ndarray) -> np.ndarray:
        if not self._continuous:
            return np.zeros(len(slots))
        return np.square(self.columns["action"][slots].reshape(len(slots), -1), dtype=float).sum(axis=1)
