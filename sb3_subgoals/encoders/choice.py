"""Which encoder an ``encoder=`` option means."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from gymnasium import spaces

from sb3_subgoals._support.checks import check_choice
from sb3_subgoals.encoders.base import Encoder, FunctionEncoder, InfoEncoder
from sb3_subgoals.encoders.batches import leaves
from sb3_subgoals.encoders.features import Features, Image, Numbers, RandomProjection, Symbols, image_layout, is_picture
from sb3_subgoals.encoders.ignoring import IgnoreOption, ignored_columns, plain_ignore
from sb3_subgoals.encoders.learned import LearnedEncoder

ENCODERS = ("auto", "exact", "grid", "image", "projection", "info")
EncoderOption = str | Callable[[Any], Hashable]


def make_encoder(
    space: spaces.Space, encoder: EncoderOption = "auto", *, stacked: bool = False, ignore: IgnoreOption = None
) -> Encoder:
    """The encoder of that name for ``space``, or one that calls a function on each observation.

    >>> make_encoder(spaces.Discrete(10)).key(7)
    7
    >>> make_encoder(spaces.MultiDiscrete([5, 5, 100]), ignore=[-1])
    LearnedEncoder(columns 0-1: read exactly; [-1]: left out by ignore=)

    :param stacked: The observations come from Gymnasium's ``FrameStackObservation``.
    :param ignore: Dict keys, columns of the flattened array, or a dict of columns by key, to leave out of the state.
    """
    name, ignore = "function" if callable(encoder) else check_choice("encoder", encoder, ENCODERS), plain_ignore(ignore)
    if name in ("function", "info") and ignore:
        raise ValueError("ignore has no effect on keys from a function or from inside the env. Leave one of them out.")
    if callable(encoder):
        return FunctionEncoder(space, encoder)
    if name == "info":
        return InfoEncoder(space)

    newest = _newest_frames(space) if stacked else space
    ignored = ignored_columns(newest, ignore) if ignore else {}
    dropped = [path for path, columns in ignored.items() if columns is None]
    features = {
        path: _features(leaf, name, ignored.get(path), is_whole=not path)
        for path, leaf in leaves(newest)
        if not any(path[: len(start)] == start for start in dropped)
    }
    if not features:
        raise ValueError("No part of the observation is left to tell states apart by.")
    return LearnedEncoder(space, features, ignore, stacked=stacked, adaptive=name != "exact")


def _features(leaf: spaces.Space, name: str, ignored: np.ndarray | None, *, is_whole: bool) -> Features:
    if leaf.shape is None:
        return Symbols()
    if name == "projection" and not isinstance(leaf, spaces.Discrete):
        return RandomProjection(leaf, ignored)
    if (name == "auto" and is_picture(leaf)) or (name == "image" and (is_whole or image_layout(leaf))):
        if ignored is not None:
            raise ValueError("ignore cannot leave out single pixels. Crop the image, or pass a function as encoder.")
        return Image(leaf)
    return Numbers(leaf, exact=name == "exact", ignored=ignored)


def _newest_frames(space: spaces.Space) -> spaces.Space:
    if isinstance(space, spaces.Dict):
        return spaces.Dict({name: _newest_frames(part) for name, part in space.items()})
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple(map(_newest_frames, space))
    if isinstance(space, spaces.Box):
        return spaces.Box(np.asarray(space.low[-1]), np.asarray(space.high[-1]), dtype=space.dtype.type)
    assert space.shape is not None
    return spaces.Box(-(2**62), 2**62, space.shape[1:], np.int64)
