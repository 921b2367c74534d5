"""An env's time limit, also where it reports that as a termination, as ViZDoom and envs written for old Gym do.

Where steps cost something, such an ending would pass for a goal, and every aimless episode for a demonstration.
"""

import math


class TimeLimit:
    """The longest episodes end at a time limit if they end in different states, and time is no part of a state."""

    def __init__(self) -> None:
        self._longest = 0
        self._last_states: set[int | None] = set()
        self._timeless = self._truncated = False

    @property
    def steps(self) -> float:
        """Infinite until the longest episode has been one that ran out of time."""
        return self._longest if self._truncated else math.inf

    def observe(self, length: int, *, truncated: bool = False) -> None:
        """Note an episode's length, however it ended."""
        if length > self._longest:
            self._longest, self._last_states, self._timeless, self._truncated = length, set(), False, False
        self._truncated |= truncated and length == self._longest

    def observe_termination(self, length: int, last_state: int | None, *, revisited: bool) -> None:
        """Note a termination on an ordinary reward.

        :param revisited: Whether the episode had been in its last state before, and gone on from it.
        """
        self.observe(length)
        if length == self._longest and not self.explains(length):
            self._last_states.add(last_state)
            self._timeless |= revisited

    def explains(self, length: int) -> bool:
        """Whether an episode of that length ran out of time."""
        return length == self._longest and len(self._last_states) > 1 and self._timeless
