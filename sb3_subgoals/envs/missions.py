"""MiniGrid's mission text as numbers."""

import re
import zlib
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sb3_subgoals._support.extras import require

NOUNS = ("ball", "box", "door", "goal", "key", "lava", "object")
COLOURS = ("blue", "green", "grey", "purple", "red", "yellow")
# The other words of MiniGrid's and BabyAI's missions that tell one from another.
WORDS = (
    *NOUNS, *COLOURS, "a", "the", "go", "to", "pick", "up", "open", "put", "next", "near", "get", "fetch",
    "then", "after", "and", "you", "your", "on", "in", "of", "left", "right", "front", "behind",
)  # fmt: skip
# A phrase ends at a noun. The last takes all that is left.
PHRASES = 3
DIGEST_BITS = 16
TEXT_SIZE = PHRASES * len(WORDS) + DIGEST_BITS


class Mission(NamedTuple):
    text: np.ndarray  # (TEXT_SIZE,): each phrase's count of each word, then a digest of what the counts leave out
    named: np.ndarray  # (PHRASES, object codes, colour codes): whether the phrase describes such an object


@lru_cache(maxsize=4096)
def read_mission(mission: str) -> Mission:
    """Different missions get different numbers, short of a collision of digests.

    >>> named = read_mission("put the red ball next to a key").named
    >>> named.sum(axis=(1, 2)).tolist()  # one kind of ball, and keys of any of the six colours
    [1, 6, 0]
    """
    constants = require("minigrid.core.constants", "minigrid")
    objects, colours = constants.OBJECT_TO_IDX, constants.COLOR_TO_IDX
    counts, named = np.zeros((PHRASES, len(WORDS))), np.zeros((PHRASES, len(objects), len(colours)), bool)
    nouns, colour, leftover = 0, None, []
    for word in re.findall(r"\w+", mission.lower()):
        phrase = min(nouns, PHRASES - 1)
        if word in WORDS:
            counts[phrase, WORDS.index(word)] += 1
        if word not in WORDS or nouns >= PHRASES:
            leftover.append(word)
        if word in NOUNS:
            kinds = [objects[kind] for kind in (("ball", "box", "key") if word == "object" else (word,))]
            named[phrase, kinds, slice(None) if colour is None else colour] = True
            nouns += 1
        colour = colours.get(word)
    digest = zlib.crc32(" ".join(leftover).encode()) >> np.arange(DIGEST_BITS) & 1
    return Mission(np.r_[counts.ravel(), digest], named)
