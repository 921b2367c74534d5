"""Opt-in keys read from inside the env. They are wrappers, since under ``SubprocVecEnv`` only its process can look."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any, SupportsFloat

import gymnasium as gym

from sb3_subgoals._support.checks import check_count
from sb3_subgoals.encoders.hashing import stable_key


class StateKey(gym.Wrapper, ABC):
    """Puts the key of ``read_state()`` in ``info["state_key"]``. The default encoder then uses it."""

    @abstractmethod
    def read_state(self) -> Hashable:
        """What tells the env's current state from others."""

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return observation, info | {"state_key": stable_key(self.read_state())}

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, terminated, truncated, info | {"state_key": stable_key(self.read_state())}


class MiniGridPose(StateKey, gym.utils.RecordConstructorArgs):
    """Keys from the agent's cell, its direction and what it carries.

    :param cell_only: Use the cell alone. Doors are bottlenecks in that graph, so it makes the clearest pictures.
    :param door_ahead: Also use whether a door in front of the agent is open, so that opening one leads to a new state.
    """

    def __init__(self, env: gym.Env, *, cell_only: bool = False, door_ahead: bool = False) -> None:
        if not hasattr(env.unwrapped, "agent_dir"):
            raise TypeError(f"MiniGridPose needs a MiniGrid env; got {type(env.unwrapped).__name__}")
        gym.utils.RecordConstructorArgs.__init__(self, cell_only=cell_only, door_ahead=door_ahead)
        StateKey.__init__(self, env)
        self.cell_only, self.door_ahead = cell_only, door_ahead

    def read_state(self) -> int:
        grid: Any = self.unwrapped
        x, y = grid.agent_pos
        key = int(x) << 16 | int(y)
        if self.cell_only:
            return key
        kind, colour, _ = grid.carrying.encode() if grid.carrying else (0, 0, 0)
        if self.door_ahead and getattr(grid.grid.get(*grid.front_pos), "is_open", False):
            key |= 1 << 56
        return key | int(grid.agent_dir) << 32 | kind << 40 | colour << 48

    @staticmethod
    def cell(key: int) -> tuple[int, int]:
        """The (x, y) in a key."""
        return key >> 16 & 0xFFFF, key & 0xFFFF


class AtariRam(StateKey, gym.utils.RecordConstructorArgs):
    """Keys from chosen bytes of the console's RAM. Put it outside ``AtariWrapper``.

    :param addresses: Indices into the 128 bytes.
    :param divisors: One for each address: the byte is divided by it and rounded down.
    """

    def __init__(self, env: gym.Env, *, addresses: Sequence[int], divisors: Sequence[int] | None = None) -> None:
        if not hasattr(env.unwrapped, "ale"):
            raise TypeError(f"AtariRam needs an ALE env; got {type(env.unwrapped).__name__}")
        gym.utils.RecordConstructorArgs.__init__(self, addresses=addresses, divisors=divisors)
        StateKey.__init__(self, env)
        self.addresses = [check_count("an address", address, low=0, high=127) for address in addresses]
        self.divisors = [check_count("a divisor", divisor) for divisor in divisors or [1] * len(addresses)]
        if not self.addresses or len(self.divisors) != len(self.addresses):
            raise ValueError("AtariRam needs at least one address, and one divisor for each")

    def read_state(self) -> bytes:
        ram = self.unwrapped.ale.getRAM()  # type: ignore[attr-defined]
        return bytes((ram[self.addresses] // self.divisors).tolist())
