"""The encoder interface, and the encoders that need no knowledge of the space."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from sb3_subgoals.encoders.batches import batch_of, describe, leaves, part_at, rows_of
from sb3_subgoals.encoders.features import Image, is_picture
from sb3_subgoals.encoders.hashing import stable_key

Infos = Sequence[Mapping[str, Any]]


class Encoder(ABC):
    """Gives each observation an int64 key, the same in any process, batch and memory layout."""

    def __init__(self, space: spaces.Space) -> None:
        self.space = space
        self._images = [(path, Image(leaf)) for path, leaf in leaves(space) if is_picture(leaf)]

    @abstractmethod
    def encode(self, observations: Any, infos: Infos = ()) -> np.ndarray:
        """Keys for a batch, laid out as a ``VecEnv`` lays it out. A NaN or an infinity is a ``ValueError``."""

    def key(self, observation: Any, info: Mapping[str, Any] | None = None) -> int:
        """The key of one observation."""
        return int(self.encode(batch_of(self.space, observation), [info or {}])[0])

    def __repr__(self) -> str:
        return f"{type(self).__name__}({'; '.join(self.describe())})"

    def adapt(self, observations: Any, actions: Any = 0, firsts: Any = False, rewards: Any = 0.0) -> bool:
        """Watch the batches of a run, in order. ``True`` means that keys given before now no longer hold.

        :param actions: For each row, the code of the action that led to it; None after a reset.
        :param firsts: Which rows begin an episode. Their actions and ``rewards`` are those that ended the last one.
        """
        return False

    @abstractmethod
    def describe(self) -> list[str]:
        """Which parts of an observation make the state, and how, as lines for a report."""

    def settle(self) -> None:  # noqa: B027
        """Keep today's keys for good."""

    def frame(self, observations: Any, row: int) -> np.ndarray | None:
        """A picture of one row of a batch, if the observations hold any."""
        for path, image in self._images:
            return image.frames(part_at(observations, path)[row : row + 1])[0].copy()
        return None

    def agrees_with(self, other: Encoder) -> bool:
        """Whether both give an observation the same key. Two functions are taken on trust."""
        return type(other) is type(self) and describe(other.space) == describe(self.space)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """What the encoder has learned."""
        return {}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:  # noqa: B027
        """Take back what ``to_arrays`` gave."""


class FunctionEncoder(Encoder):
    """Keys from a user's function of one observation."""

    def __init__(self, space: spaces.Space, function: Callable[[Any], Hashable]) -> None:
        super().__init__(space)
        self.function = function

    def encode(self, observations: Any, infos: Infos = ()) -> np.ndarray:
        return np.array([stable_key(self.function(row)) for row in rows_of(self.space, observations)], np.int64)

    def describe(self) -> list[str]:
        return [f"the function {getattr(self.function, '__name__', self.function)}, given as encoder"]


class InfoEncoder(Encoder):
    """Keys from ``info["state_key"]``, which a ``StateKey`` wrapper reads from inside the env."""

    def encode(self, observations: Any, infos: Infos = ()) -> np.ndarray:
        if not len(infos) or not all("state_key" in info for info in infos):
            raise ValueError(
                'info["state_key"] is missing. Put the StateKey wrapper (MiniGridPose, AtariRam) outside any wrapper '
                "that replaces the info of a step or reset, such as AtariWrapper."
            )
        return np.array([stable_key(info["state_key"]) for info in infos], np.int64)

    def describe(self) -> list[str]:
        return ['info["state_key"]']
