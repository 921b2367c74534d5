"""The learner's steps, in terms of the wrapper's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sb3_subgoals.shaping.shaper import Shaper, Step


class StepReader:
    """Turns what the shaper has seen since the learner's last step into one step.

    Wrappers outside ours can repeat an action, end an episode early or take steps in a reset. And an evaluation may
    have used the env in between.
    """

    def __init__(self, shaper: Shaper) -> None:
        self._shaper = shaper
        self._mark()

    def read(self, dones: list[bool], infos: Sequence[dict[str, Any]]) -> Step:
        shaper = self._shaper
        calls, resets, ended = shaper.calls - self._calls, shaper.resets - self._resets, sum(dones)
        self._mark()
        step = shaper.history[-1]
        if calls == 1 and not ended and not resets:
            return step
        terminated = [done and not info.get("TimeLimit.truncated") for done, info in zip(dones, infos, strict=True)]
        for row in shaper.timed_out:
            terminated[row] = False
        unknown = [None] * len(dones)
        if resets != ended or not 0 < calls <= len(shaper.history):
            return step._replace(source=unknown, terminated=terminated)
        if calls == 1:
            return step._replace(terminated=terminated)
        parts = [shaper.history[-age] for age in range(calls, 0, -1)]
        rewards, efforts, shaped, subgoal = (
            np.sum([getattr(part, name) for part in parts], axis=0).tolist()
            for name in ("reward", "effort", "shaped", "subgoal_bonus")
        )
        # After a time limit, the last key may be from the reset. After an ending it does not matter.
        targets = unknown if dones != terminated else step.target
        return Step(parts[0].source, targets, rewards, terminated, efforts, shaped, subgoal)

    def _mark(self) -> None:
        self._calls, self._resets = self._shaper.calls, self._shaper.resets
