"""One env's episode in progress."""

import math
from collections.abc import Iterator

import numpy as np

MAX_RECORDED_STEPS = 100_000  # an episode may never end

# One row of a trajectory: an action, and what came of it. Row 0 stands for the reset.
TRANSITION = np.dtype([("action", "i4"), ("state", "i4"), ("reward", "f8"), ("obs_key", "i8"), ("lives_lost", "i4")])
Transition = tuple[int, int, float, int, int]

Actions = Iterator[int]


class Episode:
    """Where the env is now, and how it got there. ``actions`` yields what to do, and reads the results here."""

    def __init__(self, key: int, state: int, obs_key: int) -> None:
        self.key, self.state = key, state
        self.start_state, self.start_obs_key = state, obs_key
        self.transitions: list[Transition] = [(0, state, 0.0, obs_key, 0)]
        self.steps = self.lives_lost = 0
        self.score = 0.0
        self.replaying: list[Transition] = []  # the trajectory being repeated, if any
        self.replayed = 0  # steps that repeated it
        self.exploits = False
        self.actions: Actions = iter(())
        self._lives = -math.inf

    @property
    def is_fully_recorded(self) -> bool:
        return self.steps < MAX_RECORDED_STEPS

    def trajectory(self) -> np.ndarray:
        """The recorded steps, as ``TRANSITION`` rows."""
        return np.array(self.transitions, TRANSITION)

    def set_start_state(self, state: int) -> None:
        """A new start gets its index only once a step from it is in the memory."""
        self.start_state = state
        self.transitions[0] = (0, state, 0.0, self.start_obs_key, 0)

    def advance(self, action: int, key: int, state: int, obs_key: int, reward: float, lives: float) -> None:
        self.key, self.state = key, state
        self.steps += 1
        self.score += reward
        self.lives_lost += lives < self._lives
        self._lives = lives
        if self.steps < MAX_RECORDED_STEPS:
            self.transitions.append((action, state, reward, obs_key, self.lives_lost))
