import os
import subprocess
import sys
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array

from sb3_subgoals.encoders import make_encoder
from sb3_subgoals.encoders.hashing import stable_key

PICTURE = spaces.Box(0, 255, (84, 84, 3), np.uint8)
VECTOR = spaces.Box(-1, 1, (4,))
SPACES = {
    "discrete": spaces.Discrete(1000, start=-7),
    "multi-discrete": spaces.MultiDiscrete([50, 60, 70]),
    "multi-binary": spaces.MultiBinary((5, 6)),
    "text": spaces.Text(12, min_length=5),
    "grid": spaces.Box(0, 10, (7, 7, 3), np.uint8),
    "bounded": VECTOR,
    "half-floats": spaces.Box(-1, 1, (4,), np.float16),
    "unbounded": spaces.Box(-np.inf, np.inf, (4,), np.float64),
    "picture": PICTURE,
    "channels-first": spaces.Box(0, 255, (3, 64, 64), np.uint8),
    "float-picture": spaces.Box(0, 1, (40, 50)),
    "stack": spaces.Box(0, 255, (4, 64, 64, 3), np.uint8),
    "dict": spaces.Dict(view=PICTURE, words=spaces.Text(5), inner=spaces.Dict(speed=VECTOR)),
    "tuple": spaces.Tuple([spaces.Discrete(100), VECTOR]),
}


def samples(space, count=12):
    space = deepcopy(space)
    space.seed(0)
    return [space.sample() for _ in range(count)]


@pytest.mark.parametrize("name", ["auto", "exact", "grid", "projection"])
@pytest.mark.parametrize("space", SPACES.values(), ids=SPACES)
def test_a_key_does_not_depend_on_the_batch(space, name):
    observations, encoder = samples(space), make_encoder(space, name)
    keys = encoder.encode(concatenate(space, observations, create_empty_array(space, len(observations))))
    assert keys.dtype == np.int64 and len(set(keys)) >= 9
    assert keys.tolist() == [make_encoder(space, name).key(observation) for observation in observations[:2]] + [
        encoder.key(observation) for observation in observations[2:]
    ]


@pytest.mark.parametrize("name", ["auto", "exact", "projection"])
def test_a_key_does_not_depend_on_zero_sign_layout_or_dtype(name):
    vector, picture = make_encoder(VECTOR, name), make_encoder(PICTURE, name)
    assert vector.key([0.0, 0.5, 0, 0]) == vector.key([-0.0, 0.5, 0, -0.0])
    assert vector.key(np.full(4, 0.1)) == vector.key(np.full(4, 0.1, np.float32))
    (frame,) = samples(PICTURE, 1)
    assert picture.key(frame) == picture.key(np.asfortranarray(frame))


def test_a_key_does_not_depend_on_the_process():
    program = """
from gymnasium import spaces
from sb3_subgoals.encoders import make_encoder
space = spaces.Dict(words=spaces.Text(9), speed=spaces.Box(-1, 1, (2,)))
for name in "auto", "projection", lambda state: frozenset([state["words"], "a", b"b"]):
    print(make_encoder(space, name).key({"words": "go north", "speed": [0.3, 0.1]}))
"""
    outputs = {
        subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    }
    assert len(outputs) == 1 and len(set(outputs.pop().split())) == 3


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_every_cell_of_a_symbolic_grid_matters(dtype):
    encoder = make_encoder(spaces.Box(0, 255, (7, 7, 3), dtype))
    assert len(set(encoder.encode(np.eye(148, 147, dtype=dtype).reshape(-1, 7, 7, 3)))) == 148


def test_keys_are_those_of_format_1():
    """Saved memories hold keys, so changing any of these needs a migration."""
    frame = (np.arange(84 * 84 * 3) % 251).reshape(84, 84, 3)
    keys = [
        make_encoder(VECTOR).key([0.1, 0.2, -0.3, 0.9]),
        make_encoder(VECTOR).key([1, 0, 0, -1]),
        make_encoder(VECTOR, "projection").key([0.1, 0.2, -0.3, 0.9]),
        make_encoder(PICTURE).key(frame),
        stable_key(("room", 3, 0.5)),
    ]
    assert [key % 10**6 for key in keys] == [240693, 668245, 733659, 446480, 506207]


def test_huge_integers_keep_their_low_bits():
    encoder = make_encoder(spaces.Box(0, 2**62, (1,), np.int64))
    assert encoder.key([2**60]) != encoder.key([2**60 + 1])


def test_nearby_points_share_a_key():
    encoder = make_encoder(VECTOR)
    assert encoder.key([0.11] * 4) == encoder.key([0.12] * 4) != encoder.key([0.9] * 4)


@pytest.mark.parametrize(("shape", "axis"), [((4, 84, 84), 0), ((84, 84, 4), 2), ((4, 84, 84, 3), 0)])
def test_a_frame_stack_is_keyed_by_its_newest_frame(shape, axis):
    encoder = make_encoder(spaces.Box(0, 255, shape, np.uint8))
    blank, old, new = np.zeros((3, *shape), np.uint8)
    np.moveaxis(old, axis, 0)[:-1] = np.moveaxis(new, axis, 0)[-1] = 200
    assert encoder.key(blank) == encoder.key(old) != encoder.key(new)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("name", ["auto", "exact", "projection", tuple])
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_nan_is_an_error(name, bad, dtype):
    with pytest.raises(ValueError, match="NaN"):
        make_encoder(spaces.Box(0, 9, (2,), dtype), name).key(np.array([1, bad], np.float32))


@dataclass(frozen=True)
class Place:
    room: str
    x: int


def test_a_function_may_return_anything_hashable():
    values = [
        1,
        "1",
        b"1",
        (1,),
        (1, 2),
        ((1,), 2),
        None,
        1.5,
        2**70,
        frozenset([1]),
        Place("a", 1),
        Place("a", 2),
        range(3),
    ]
    assert len({stable_key(value) for value in values}) == len(values)
    assert stable_key((np.int8(1), np.float32(2), True)) == stable_key((1, 2, 1))
    with pytest.raises(TypeError, match="only equal to itself"):
        stable_key(object())


def test_bad_choices_are_named():
    with pytest.raises(ValueError, match="encoder must be one of"):
        make_encoder(VECTOR, "pixels")
    with pytest.raises(ValueError, match="image encoder needs"):
        make_encoder(VECTOR, "image")
    with pytest.raises(ValueError, match="shape"):
        make_encoder(VECTOR).key([1, 2])
