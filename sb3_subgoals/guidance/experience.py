"""A learner's latest steps, as it saw them, cut into walks."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm

from sb3_subgoals.encoders.actions import ActionCoder
from sb3_subgoals.guidance.book import Columns
from sb3_subgoals.guidance.costs import UsualReward, fit_usual_reward, is_dense
from sb3_subgoals.guidance.lessons import Walk
from sb3_subgoals.shaping import Shaper, Step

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

        self._see(model._last_obs)
        actions = np.zeros((self._n_envs, *(model.action_space.shape or ())), model.action_space.dtype)
        example = _as_columns(self._observations) | {"action": actions}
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
        self._pending: list[tuple[Any, np.ndarray, Step]] = []
        self._max_pending = min(self.capacity // self._n_envs // 16 + 1, 64)
        self._step_number, self._next_cut = shaper.last_step.number, self.capacity
        self._starts = [(row, True) for row in range(self._n_envs)]

    def record(self, actions: np.ndarray, dones: np.ndarray, observations: Any) -> list[Walk]:
        """Take in the step that the shaper has just priced, and return the walks that it ended.

        :param observations: What the learner got from the step.
        """
        step = self._shaper.last_step
        self._pending.append((self._observations, actions, step))
        self._see(observations)
        self.count += self._n_envs
        if step.number != self._step_number + 1:
            # Someone else, such as an evaluation on the training env, has stepped it: the walks under way are broken.
            self._starts = [(self.count + row, False) for row in range(self._n_envs)]
        self._step_number = step.number
        if self.count >= self._next_judging:
            self._judge_rewards()
        if len(self._pending) >= self._max_pending:
            self._flush()

        ended = dones.tolist()
        walks = []
        if True in ended or True in step.achieved or self.count >= self._next_cut:
            for row, (start, from_start) in enumerate(self._starts):
                over = ended[row] or step.achieved[row]
                if over or self.count + row - start >= self.capacity:
                    self._starts[row] = self.count + row, over
                    if start < self.count and self._shaper.price and not self.dense:
                        walks.append(self._walk(start, from_start))
            self._next_cut = min(start - row for row, (start, _) in enumerate(self._starts)) + self.capacity
        return walks

    def ongoing_walks(self, least_steps: int) -> list[Walk]:
        """The walks under way that are longer than ``least_steps``."""
        if self.dense or not self._shaper.price:
            return []
        starts = [pair for pair in self._starts if self.count - pair[0] > least_steps * self._n_envs]
        return [self._walk(start, from_start)._replace(ongoing=True) for start, from_start in starts]

    def catch_up(self) -> None:
        """Call at the start of a later ``learn``. If that has reset the envs, the walks under way are dropped."""
        if self._model._last_obs is not self._seen:
            self._see(self._model._last_obs)
            self._starts = [(self.count + row, True) for row in range(self._n_envs)]
            self._step_number = self._shaper.last_step.number

    def latest(self, count: int) -> np.ndarray:
        """The slots of the last ``count`` steps, or of all that are kept: env by env, oldest first."""
        self._flush()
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

    def _see(self, observations: Any) -> None:
        self._seen = observations
        self._observations = self._normaliser.old_obs if self._normaliser else observations

    def _flush(self) -> None:
        """Write the pending steps to the ring. Doing so at every step would cost several times as much."""
        if not self._pending:
            return
        observations, actions, steps = zip(*self._pending, strict=True)
        slots = np.arange(self.count - len(steps) * self._n_envs, self.count) % self.capacity
        self._pending.clear()
        batches = [_as_columns(batch) | {"action": sent} for batch, sent in zip(observations, actions, strict=True)]
        for name, column in self.columns.items():
            column[slots] = np.concatenate([batch[name] for batch in batches])
        for name in "source", "target", "reward", "achieved", "terminated":
            self.steps[name][slots] = [value or 0 for step in steps for value in getattr(step, name)]

    def _walk(self, start: int, from_start: bool) -> Walk:
        self._flush()
        slots = np.arange(start, self.count, self._n_envs) % self.capacity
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


def _as_columns(observations: Any) -> Columns:
    if isinstance(observations, dict):
        return {f"observation {name}": values for name, values in observations.items()}
    return {"observation": observations}
