"""Keeping the bonuses in a replay buffer current."""

import numpy as np
from stable_baselines3.common.buffers import ReplayBuffer

from sb3_subgoals.shaping.shaper import Shaper, Step

# Timesteps after which a stored transition keeps only its task reward. What was new then is new no longer.
BONUS_LIFETIME = 16_384

ENTRY = np.dtype([("stored", "f4"), ("task", "f4"), ("novelty", "f4"), ("subgoal", "f4"), ("key", "i8")])


class BonusLedger:
    """Remembers the parts of each reward in a replay buffer, so that they can be priced again in place.

    The buffer's class is untouched, so ``n_steps`` keeps working. The entries are an attribute of the buffer, so
    ``save_replay_buffer`` takes them along.
    """

    def __init__(self, buffer: ReplayBuffer, shaper: Shaper) -> None:
        self._buffer, self._shaper = buffer, shaper
        if "subgoal_ledger" not in vars(buffer):
            vars(buffer)["subgoal_ledger"] = np.zeros(buffer.rewards.shape, ENTRY)
        self._entries: np.ndarray = vars(buffer)["subgoal_ledger"]
        self._steps_since_pricing, self._was_paying = buffer.size(), False

    def note(self, step: Step) -> None:
        """Record the step that the learner is about to store. Once bonuses have ended, the stored ones go at once."""
        if self._was_paying and not self._shaper.price:
            self.reprice()
        self._was_paying, price = self._shaper.price > 0, self._shaper.price or 1.0
        self._steps_since_pricing += 1
        self._entries[self._buffer.pos] = [
            (stored, task, (stored - task - subgoal) / price, subgoal / price, key or 0)
            for stored, task, subgoal, key in zip(
                step.shaped, step.reward, step.subgoal_bonus, step.target, strict=True
            )
        ]

    def reprice(self) -> None:
        """Give stored bonuses today's price. Drop those that have expired, or whose state is no longer a subgoal."""
        buffer, lifetime = self._buffer, BONUS_LIFETIME // self._buffer.n_envs
        ages = np.arange(min(lifetime + self._steps_since_pricing, buffer.size()))
        self._steps_since_pricing = 0
        slots = (buffer.pos - 1 - ages) % buffer.buffer_size
        entries = self._entries[slots]
        paid = entries["subgoal"] > 0
        entries["subgoal"][paid] *= np.isin(entries["key"][paid], self._shaper.discovery.subgoals)
        bonus = self._shaper.price * (entries["novelty"] + entries["subgoal"]) * (ages < lifetime)[:, None]
        # A slot that does not hold what was noted was written by someone else, and is not ours to change.
        ours = buffer.rewards[slots] == entries["stored"]
        entries["stored"] = np.where(ours, entries["task"] + bonus, np.nan)
        buffer.rewards[slots] = np.where(ours, entries["stored"], buffer.rewards[slots])
        self._entries[slots] = entries
