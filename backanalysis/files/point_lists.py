"""Surveyed points in a table, with or without headers."""

from __future__ import annotations

import re
import warnings
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backanalysis.errors import InputError
from backanalysis.files.tables import Table, read_table

_AXES = [
    [name + unit for unit in ("", " m", " ft", " feet") for name in names]
    for names in (
        ("x", "easting", "east", "e"),
        ("y", "northing", "north", "n"),
        ("z", "elevation", "elev", "rl", "height"),
    )
]


def read_points(path: Path) -> tuple[NDArray[Any], list[str]]:
    """The points' x, y and z, and the headers of those columns if the file has any."""
    if plain := _plain_columns(path):
        headers, rows = plain
        if not headers:
            return _leading_axes(path, rows), []
        columns = [Table(str(path), headers, [], []).require(*names) for names in _AXES]
        return rows[:, columns], [headers[column] for column in columns]
    table = read_table(path, expect=chain(*_AXES))
    if not table.headers:
        columns = [c for c in range(min(4, len(table.rows[0]))) if c < 3 or table.is_numeric(c)]
        return _leading_axes(path, np.column_stack([table.numbers(c, blank_ok=c > 2) for c in columns])), []
    columns = [table.require(*names) for names in _AXES]
    return np.column_stack([*map(table.numbers, columns)]), [table.headers[column] for column in columns]


def _leading_axes(path: Path, rows: NDArray[Any]) -> NDArray[Any]:
    if rows.shape[1] < 3 or (rows.shape[1] > 3 and _is_numbered(rows)):
        raise InputError(
            f"{path}: its first three columns are not x, y and z; add a header row that names them"
        )
    return rows[:, :3]


def _is_numbered(rows: NDArray[Any]) -> bool:
    """Whether the first column holds the numbers of points or strings. On a grid, y would be whole too."""
    is_whole = (rows[:, :2] == rows[:, :2].round()).all(axis=0)
    return bool(is_whole[0] and (not is_whole[1] or len(np.unique(rows[:, 0])) == len(rows)))


def _plain_columns(path: Path) -> tuple[tuple[str, ...], NDArray[Any]] | None:
    """Any headers, and the numbers, if the file is as scanners write it. Those hold millions of rows."""
    with suppress(ValueError, UserWarning), path.open(encoding="utf-8-sig") as file:
        first = file.readline(10_000).strip()
        separator = "," if "," in first else None
        headers = tuple(first.split(separator)) if re.search(r"(?i)\b(x|east)", first) else ()
        # A PTS file opens with its count of points.
        if not headers and not first.isdecimal():
            file.seek(0)
        with warnings.catch_warnings(action="error"):
            rows = np.loadtxt(file, ndmin=2, comments=None, delimiter=separator)
        if len(headers) in (0, rows.shape[1]):
            return headers, rows
    return None
