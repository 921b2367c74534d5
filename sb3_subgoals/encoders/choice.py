"""Which encoder an ``encoder=`` option means."""

from collections.abc import Callable, Hashable
from typing import Any

from gymnasium import spaces

from sb3_subgoals.checks import check_choice
from sb3_subgoals.encoders.base import Encoder, FunctionEncoder, InfoEncoder
from sb3_subgoals.encoders.features import Features, Image, Numbers, RandomProjection, Symbols, image_layout, is_picture
from sb3_subgoals.encoders.grid import GridEncoder

ENCODERS = ("auto", "exact", "grid", "image", "projection", "info")
EncoderOption = str | Callable[[Any], Hashable]


def make_encoder(space: spaces.Space, encoder: EncoderOption = "auto", *, stacked: bool = False) -> Encoder:
    """The encoder of that name for ``space``, or one that calls a function on each observation.

    >>> make_encoder(spaces.Discrete(10)).key(7)
    7

    :param stacked: The observations come from Gymnasium's ``FrameStackObservation``.
    """
    if callable(encoder):
        return FunctionEncoder(space, encoder)
    name = check_choice("encoder", encoder, ENCODERS)
    if name == "info":
        return InfoEncoder(space)

    def features(leaf: spaces.Space) -> Features:
        if leaf.shape is None:
            return Symbols()
        if name == "projection" and not isinstance(leaf, spaces.Discrete):
            return RandomProjection(leaf)
        if (name == "auto" and is_picture(leaf)) or (name == "image" and (leaf is space or image_layout(leaf))):
            return Image(leaf)
        return Numbers(leaf, exact=name == "exact")

    return GridEncoder(space, features, stacked=stacked, adaptive=name != "exact")
