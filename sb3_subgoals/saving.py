"""Save files: a NumPy ``.npz`` archive with a JSON header. Writing is atomic, and reading unpickles nothing."""

import json
import os
import pickle
import uuid
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Protocol

import numpy as np

FilePath = str | os.PathLike[str]
Arrays = Mapping[str, np.ndarray]


class SaveFileError(ValueError):
    """A save file is damaged, is of another kind, or does not fit the env."""


class Attachment(Protocol):
    """Something that is saved along with its owner."""

    def to_groups(self) -> Mapping[str, Arrays]: ...


class SavedGroups(NamedTuple):
    """An attachment as it comes back from a file."""

    groups: Mapping[str, Arrays]

    def to_groups(self) -> Mapping[str, Arrays]:
        return self.groups


def write_file(
    path: FilePath, kind: str, header: Mapping[str, Any], groups: Mapping[str, Arrays], version: int = 1
) -> None:
    """Replace the file at exactly ``path``, or leave it as it was.

    :param header: Plain data.
    :param groups: Named groups of named arrays.
    """
    arrays = {f"{group}/{name}": array for group, named in groups.items() for name, array in named.items()}
    text = json.dumps({"kind": kind, "version": version, "arrays": sorted(arrays), **header})
    with replacing(path) as file:
        np.savez(file, header=np.array(text), **arrays)  # type: ignore[arg-type]


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """A file that takes the place of ``path`` once it is whole."""
    path = Path(path).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read_file(path: FilePath, kind: str, version: int = 1) -> tuple[dict[str, Any], dict[str, dict[str, np.ndarray]]]:
    """The header and the groups that ``write_file`` was given. Empty groups are left out.

    :param version: The newest format of that kind of file.
    """
    with open(path, "rb") as file, blame_file(path):
        if file.read(1) == pickle.PROTO:
            raise SaveFileError(
                f"{path} is a pickle, not an sb3_subgoals save file. If VecNormalize lies outside the subgoal wrapper, "
                "save() writes VecNormalize's own file: call save_subgoals() instead."
            )
        with zipfile.ZipFile(file) as archive:
            # NumPy stops reading at an array's stated end, so it would miss some damage that a checksum shows.
            if broken := archive.testzip():
                raise ValueError(f"bad checksum in {broken}")
        file.seek(0)
        with np.load(file, allow_pickle=False) as arrays:
            header = json.loads(arrays["header"].item())
            if header["kind"] != kind:
                raise SaveFileError(f"{path} holds a saved {header['kind']}, not a {kind}.")
            if header["version"] > version:
                raise SaveFileError(f"{path} has format version {header['version']}; upgrade sb3_subgoals to open it.")
            groups: dict[str, dict[str, np.ndarray]] = {}
            for name in header["arrays"]:
                group, _, short_name = name.partition("/")
                groups.setdefault(group, {})[short_name] = arrays[name]
    return header, groups


@contextmanager
def blame_file(path: FilePath) -> Iterator[None]:
    """Report whatever goes wrong in reading a file's contents as a fault of that file."""
    try:
        yield
    except SaveFileError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise SaveFileError(f"{path} is damaged, or is not an sb3_subgoals save file ({cause}).") from error
