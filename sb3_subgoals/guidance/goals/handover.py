"""When goal guidance leaves a learner to itself, and when it comes back."""

from dataclasses import dataclass

# The weight of the latest episode in the recent success rate.
EPISODE_RATE = 0.03
# Progress has stalled after as many steps without it as came before, and at least this many steps and episodes.
PATIENCE_STEPS, PATIENCE_EPISODES = 4096, 64
# A rise in the success rate that counts as progress, and a fall that brings guidance back.
RISE, FALL = 0.03, 0.1
SOLVED = 0.9


@dataclass
class Handover:
    """Routes are not the task: they know nothing of speed, and are wrong where the layout changes.

    So once they stop raising the success rate, the learner goes on ``alone``. Guidance comes back if the rate falls,
    or if the learner stalls too without having done better.
    """

    steps: int = 0
    success_rate: float = 0.0
    alone: bool = False
    changed_at: int = 0
    rate_when_left: float = 0.0
    best_rate: float = 0.0  # since the last change of hands
    improved_at: int = 0
    episodes_since: int = 0

    @property
    def has_proved_itself(self) -> bool:
        """Whether the learner alone has raised the rate, or kept it up for half of the run."""
        gain = self.success_rate - self.rate_when_left
        return self.alone and (gain > RISE or (gain > -RISE and self.steps >= 2 * self.changed_at))

    def finish_episode(self, success: bool) -> None:
        self.success_rate += EPISODE_RATE * (success - self.success_rate)
        self.episodes_since += 1
        if self.success_rate > self.best_rate + RISE:
            self._note_progress()
        elif self.alone and self.success_rate < self.rate_when_left - FALL:
            self._change_hands()

    def advance(self, steps: int, *, finding: bool) -> None:
        """:param finding: Whether the search for a goal that has not been reached is turning up new places."""
        self.steps += steps
        if finding and not self.alone:
            self.improved_at = self.steps
        waited = self.steps - self.improved_at
        stalled = waited > max(self.improved_at, PATIENCE_STEPS) and self.episodes_since >= PATIENCE_EPISODES
        if stalled and (not self.alone or self.success_rate < min(self.rate_when_left + FALL, SOLVED)):
            self._change_hands()

    def _change_hands(self) -> None:
        self.alone, self.changed_at, self.rate_when_left = not self.alone, self.steps, self.success_rate
        self._note_progress()

    def _note_progress(self) -> None:
        self.best_rate, self.improved_at, self.episodes_since = self.success_rate, self.steps, 0
