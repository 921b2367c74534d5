"""From observations to integer state keys. Only this package knows about spaces and images."""

from sb3_subgoals.encoders.base import Encoder
from sb3_subgoals.encoders.choice import ENCODERS, make_encoder
from sb3_subgoals.encoders.privileged import AtariRam, MiniGridPose, StateKey

__all__ = ["ENCODERS", "AtariRam", "Encoder", "MiniGridPose", "StateKey", "make_encoder"]
