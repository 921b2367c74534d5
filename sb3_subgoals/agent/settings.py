"""The options of ``SubgoalAgent``, which its save file holds."""

import os
from dataclasses import dataclass

from sb3_subgoals._support.checks import check_choice, check_count, check_size
from sb3_subgoals.agent.trainer import EXPLORATIONS
from sb3_subgoals.encoders.choice import EncoderOption
from sb3_subgoals.encoders.ignoring import IgnoreOption, plain_ignore
from sb3_subgoals.graph.memory import MAX_STATES


@dataclass(kw_only=True)
class AgentSettings:
    """See ``SubgoalAgent`` for each."""

    encoder: EncoderOption = "auto"
    ignore: IgnoreOption = None
    gamma: float = 0.995
    exploration: str = "frontier"
    early_resets: bool = True
    max_states: int = MAX_STATES
    verbose: int = 0
    tensorboard_log: str | None = None

    def __post_init__(self) -> None:
        self.ignore = plain_ignore(self.ignore)
        self.gamma = check_size("gamma", self.gamma)
        if not 0 < self.gamma < 1:
            raise ValueError(f"gamma must lie between 0 and 1, both excluded; got {self.gamma}")
        check_choice("exploration", self.exploration, EXPLORATIONS)
        self.early_resets, self.max_states = bool(self.early_resets), check_count("max_states", self.max_states)
        self.verbose = check_count("verbose", int(self.verbose), low=0)
        self.tensorboard_log = None if self.tensorboard_log is None else os.fspath(self.tensorboard_log)
