"""A learner's latest steps, as it saw them."""

from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm

from sb3_subgoals.encoders.actions import ActionCoder
from sb3_subgoals.guidance.demonstrations import Columns
from sb3_subgoals.shaping.shaper import Step

# A longer episode is cut into pieces of this many steps.
MAX_EPISODE = 4096

STEP = np.dtype(
    [
        ("source", "i8"),
        ("action", "i8"),  # its code
        ("target", "i8"),
        ("reward", "f8"),
        ("effort", "f8"),
        ("terminated", "?"),
        ("known", "?"),  # False if either key is not
        ("edge", "i8"),  # in the task's graph; -1 until it is there
    ]
)


class Episodes(NamedTuple):
    """Several, end to end."""

    slots: np.ndarray
    starts: np.ndarray  # where each begins in ``slots``
    from_reset: np.ndarray
    finished: np.ndarray
    fresh: np.ndarray  # for each step, whether it is read for the first time


class Experience:
    """A ring of the latest steps of every env. Step t of env e is number ``t * n_envs + e``; its slot wraps round.

    ``columns`` holds what imitation needs, the observations and actions; ``steps`` holds what the graphs need.
    """

    def __init__(self, model: BaseAlgorithm, max_bytes: int) -> None:
        self._model, self._n_envs = model, model.n_envs
        self.code_actions = ActionCoder(_as_policy_emits(model.action_space))
        self.has_choices = not isinstance(model.action_space, spaces.Box)  # and so labels that can be smoothed
        observed = model.observation_space
        parts = _as_columns(observed.spaces if isinstance(observed, spaces.Dict) else observed)
        parts |= {"action": model.action_space}
        self.row_size = sum(int(np.prod(space.shape)) for space in parts.values())
        self.row_bytes = sum(int(np.prod(space.shape)) * space.dtype.itemsize for space in parts.values())
        self.capacity = min(max_bytes // (self._n_envs * self.row_bytes), MAX_EPISODE) * self._n_envs
        if self.capacity < 2 * self._n_envs:
            raise ValueError(
                f"route_memory_mb is too small for {self._n_envs} envs at {self.row_bytes:,} bytes a step."
            )
        self.columns = {name: np.zeros((self.capacity, *space.shape), space.dtype) for name, space in parts.items()}
        self.steps = np.zeros(self.capacity, STEP)
        self._fresh = np.zeros(self.capacity, bool)
        self.count = self._read = self._oldest = 0
        self._pending: list[tuple[Any, np.ndarray, Step]] = []
        self._max_pending = min(self.capacity // self._n_envs // 16 + 1, 64)
        self._starts = [(row, True) for row in range(self._n_envs)]
        self._ended: list[tuple[int, int, bool, bool]] = []
        self._clock = -1, -1
        self._find_normaliser()

    def attach(self, clock: tuple[int, int]) -> None:
        """Call at the start of each ``learn``, which may have reset the envs or replaced the wrappers around them.

        :param clock: The wrapper's counts of steps and of resets, which show whether the episodes under way go on.
        """
        if clock != self._clock:
            self._interrupt(was_reset=clock[1] != self._clock[1])
        self._find_normaliser()
        self._see(self._model._last_obs)

    def record(
        self, actions: np.ndarray, step: Step, dones: list[bool], observations: Any, clock: tuple[int, int]
    ) -> None:
        """:param observations: What the learner got from the step."""
        self._pending.append((self._observations, actions, step))
        self._see(observations)
        self.count, self._clock = self.count + self._n_envs, clock
        if len(self._pending) >= self._max_pending:
            self._flush()
        if True in dones or None in step.source or None in step.target:
            for row, (start, from_reset) in enumerate(self._starts):
                known = step.source[row] is not None and step.target[row] is not None
                if dones[row] or not known:
                    self._ended.append((start, self.count - self._n_envs * (not known), from_reset, dones[row]))
                    self._starts[row] = self.count + row, dones[row]

    def show(self, observations: Any) -> None:
        """Take the next step to start from these, which are not normalised, and not from what the learner saw."""
        self._observations = observations

    def _interrupt(self, *, was_reset: bool) -> None:
        """End the episodes under way, since the envs have been reset or stepped by someone else."""
        self._ended += [(start, self.count, from_reset, False) for start, from_reset in self._starts]
        self._starts = [(self.count + row, was_reset) for row in range(self._n_envs)]

    def forget(self) -> None:
        """Leave all steps so far unread."""
        self._interrupt(was_reset=False)
        self._ended.clear()
        self._read = self._oldest = self.count

    @property
    def is_full(self) -> bool:
        """Whether steps that have not been read will soon be overwritten."""
        return 4 * (self.count - self._read) >= self.capacity

    def read_steps(self) -> np.ndarray:
        """The slots of the steps since the last call whose keys are known."""
        slots, self._read = self.latest(self.count - self._read), self.count
        return slots[self.steps["known"][slots]]

    def read_episodes(self, *, ongoing: bool) -> Episodes:
        """Those that have ended since the last call or would soon lose their start, and maybe all others."""
        self._flush()
        spans, self._ended = self._ended, []
        for row, (start, from_reset) in enumerate(self._starts):
            if too_long := 4 * (self.count - start) >= 3 * self.capacity:
                self._starts[row] = self.count + row, False
            if too_long or ongoing:
                spans.append((start, self.count, from_reset, False))
        spans = [span for span in spans if self.count - self.capacity <= span[0] < span[1]]
        firsts, ends, from_resets, finished = np.array(spans, np.int64).reshape(-1, 4).T
        lengths = -((firsts - ends) // self._n_envs)
        starts = np.cumsum(lengths) - lengths
        numbers = np.repeat(firsts - starts * self._n_envs, lengths) + np.arange(lengths.sum()) * self._n_envs
        slots = numbers % self.capacity
        fresh, self._fresh[slots] = self._fresh[slots], False
        return Episodes(slots, starts, from_resets > 0, finished > 0, fresh)

    def latest(self, count: int) -> np.ndarray:
        """The slots of the last ``count`` steps, or of all that are kept: env by env, oldest first."""
        self._flush()
        count = min(-(-count // self._n_envs) * self._n_envs, self.count - self._oldest, self.capacity)
        return np.arange(self.count - count, self.count).reshape(-1, self._n_envs).T.ravel() % self.capacity

    def rows(self, slots: np.ndarray) -> Columns:
        return {name: column[slots] for name, column in self.columns.items()}

    def can_imitate(self, slots: np.ndarray) -> np.ndarray:
        """Whether the policy can take each step's action. SB3 counts from 0 even in a space that starts elsewhere."""
        space, actions = self._model.action_space, self.columns["action"][slots]
        if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            return np.ones(len(slots), bool)
        sizes = space.n if isinstance(space, spaces.Discrete) else space.nvec
        return ((actions >= 0) & (actions < sizes)).all(axis=tuple(range(1, actions.ndim)))

    def examples(self, codes: np.ndarray, slots: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """For each action code, a random one of ``slots`` that took such an action; -1 if none did."""
        slots = slots[np.argsort(self.steps["action"][slots], kind="stable")]
        taken = self.steps["action"][slots]
        low, high = np.searchsorted(taken, codes), np.searchsorted(taken, codes, "right")
        return np.where(
            high > low, slots.take(low + (rng.random(len(low)) * (high - low)).astype(int), mode="clip"), -1
        )

    def count_merged(self, slots: np.ndarray) -> tuple[int, int]:
        """Of a few pairs of ``slots`` with one key: how many have different observations, and how many there are."""
        slots = slots[np.argsort(self.steps["source"][slots], kind="stable")]
        pairs = np.flatnonzero(np.diff(self.steps["source"][slots]) == 0)
        pairs = pairs[:: len(pairs) // 16 + 1]
        differ = np.zeros(len(pairs), bool)
        for name, column in self.columns.items():
            if name != "action":
                differ |= (column[slots[pairs]] != column[slots[pairs + 1]]).any(axis=tuple(range(1, column.ndim)))
        return int(differ.sum()), len(pairs)

    def as_input(self, batch: Columns) -> Any:
        """Stored observations as the policy takes them."""
        observations: Any = batch.get("observation")
        if observations is None:
            observations = {name.removeprefix("observation "): batch[name] for name in batch if name != "action"}
        if self._normaliser:
            observations = self._normaliser.normalize_obs(observations)
        if isinstance(observations, dict):
            return {name: torch.as_tensor(values, device=self._model.device) for name, values in observations.items()}
        return torch.as_tensor(observations, device=self._model.device)

    def _find_normaliser(self) -> None:
        # Observations are normalised when used, since the statistics move; a frame stack outside rules that out.
        normaliser = self._model.get_vec_normalize_env()
        fits = normaliser and normaliser.observation_space == self._model.observation_space
        self._normaliser = normaliser if fits else None

    def _see(self, observations: Any) -> None:
        self._observations = self._normaliser.old_obs if self._normaliser else observations

    def _flush(self) -> None:
        """Write the pending steps to the ring. Doing so at every step would cost several times as much."""
        if not self._pending:
            return
        observations, actions, steps = zip(*self._pending, strict=True)
        slots = np.arange(self.count - len(steps) * self._n_envs, self.count) % self.capacity
        batches = [_as_columns(batch) | {"action": sent} for batch, sent in zip(observations, actions, strict=True)]
        for name, column in self.columns.items():
            # A replay buffer reshapes the parts of a Dict in place, so only their sizes can be relied on.
            column[slots] = np.concatenate([batch[name] for batch in batches], None).reshape(-1, *column.shape[1:])
        records = np.empty(len(slots), STEP)
        records["known"], records["edge"] = True, -1
        records["action"] = self.code_actions(self.columns["action"][slots])
        for name in "source", "target", "reward", "effort", "terminated":
            values = [value for step in steps for value in getattr(step, name)]
            if None in values:
                records["known"] &= [value is not None for value in values]
                values = [value or 0 for value in values]
            records[name] = values
        self.steps[slots], self._fresh[slots] = records, True
        self._pending.clear()


def _as_policy_emits(space: spaces.Space) -> spaces.Space:
    return spaces.MultiDiscrete(space.nvec) if isinstance(space, spaces.MultiDiscrete) else space


def _as_columns(observations: Any) -> dict[str, Any]:
    if isinstance(observations, dict):
        return {f"observation {name}": values for name, values in observations.items()}
    return {"observation": observations}
