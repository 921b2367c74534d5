"""The ``.map`` format of the Moving AI pathfinding benchmarks, which the PTSP competition adopted."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np

MAX_SIDE = 4096
_MAX_BYTES = (MAX_SIDE + 8) ** 2
BLOCKED = "@OTWE"  # out of bounds twice over, trees, water, and the competition's edges
PASSABLE = ".GSC"  # ground twice over, swamp or the competition's start, and its waypoints


def parse_file[Parsed](path: str | os.PathLike[str], parse: Callable[[str], Parsed]) -> Parsed:
    """Parse the text of a map or layout. A fault raises a ``ValueError`` that names the file."""
    path = Path(path)
    if path.stat().st_size > _MAX_BYTES:
        raise ValueError(f"{path} is too large to be a map of at most {MAX_SIDE} by {MAX_SIDE} cells.")
    try:
        return parse(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def has_header(text: str) -> bool:
    return text.lstrip()[:6].lower().startswith(("type", "height", "width"))


def parse_cells(text: str) -> tuple[np.ndarray, int]:
    """The cells' character codes, as (height, width), and the number of lines before them."""
    lines = [line.strip() for line in text.rstrip().splitlines()]
    height, width, header = _parse_header(lines)
    rows = lines[header:]
    for number, row in enumerate(rows, header + 1):
        if len(row) != width:
            raise ValueError(f"line {number}: the row has {len(row)} cells, but the width is {width}")
        if unknown := row.strip(PASSABLE + BLOCKED):
            known = " ".join(PASSABLE + BLOCKED)
            raise ValueError(f"line {number}: unknown cell {unknown[0]!r}; a cell is one of {known}")
    if len(rows) != height:
        number = header + min(len(rows), height + 1)
        raise ValueError(f"line {number}: the map has {len(rows)} rows, but the height is {height}")
    return np.frombuffer("".join(rows).encode(), dtype=np.uint8).reshape(height, width), header


def walls_of(cells: np.ndarray) -> np.ndarray:
    return np.isin(cells, list(BLOCKED.encode()))


def _parse_header(lines: list[str]) -> tuple[int, int, int]:
    """Return the height, the width and the number of header lines."""
    sizes = {}
    for number, line in enumerate(lines, 1):
        match line.lower().split():
            case [] | ["type", _]:
                pass
            case ["height" | "width" as name, value]:
                if not (value.isdecimal() and len(value) < 10 and 1 <= int(value) <= MAX_SIDE):
                    raise ValueError(f"line {number}: the {name} must be from 1 to {MAX_SIDE}, not {value[:20]}")
                sizes[name] = int(value)
            case ["map"]:
                if len(sizes) < 2:
                    raise ValueError(f"line {number}: 'height' and 'width' must come before 'map'")
                return sizes["height"], sizes["width"], number
            case _:
                raise ValueError(f"line {number}: expected 'type', 'height', 'width' or 'map', not {line[:20]!r}")
    raise ValueError(f"line {max(len(lines), 1)}: the file ends before the line 'map'")
