"""One env's episode in progress."""

import math
from collections.abc import Iterator

MAX_TRAIL = 100_000


class Episode:
    """Behaviours read it between their actions. ``trail`` holds its first steps as ``archive.STEP`` rows."""

    def __init__(self, key: int, state: int, sight: int) -> None:
        self.key, self.state = key, state
        self.trail: list[tuple[int, int, float, int, int]] = [(0, state, 0.0, sight, 0)]
        self.steps = self.losses = 0
        self.score = 0.0
        self.lives = -math.inf
        self.replaying: list[tuple[int, int, float, int, int]] = []  # the trail being followed, if any
        self.replayed = 0
        self.exploits = False
        self.actions: Iterator[int] = iter(())

    def advance(self, action: int, key: int, state: int, sight: int, reward: float, lives: float) -> None:
        self.key, self.state = key, state
        self.steps += 1
        self.score += reward
        self.losses += lives < self.lives
        self.lives = lives
        if self.steps < MAX_TRAIL:
            self.trail.append((action, state, reward, sight, self.losses))
