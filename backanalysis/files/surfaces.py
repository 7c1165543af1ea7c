"""Surveys and wireframes: DXF, STL, OBJ, PLY, elevation grids and lists of points, in double precision."""

from __future__ import annotations

import re
import warnings
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from backanalysis.errors import InputError
from backanalysis.events import Note, emit

if TYPE_CHECKING:
    from backanalysis.files.tables import Table

MAX_BYTES = 500_000_000
MAX_TRIANGLES = 2_000_000
MAX_POINTS = 25_000_000
MAX_COORDINATE = 1e9
METRES_PER = {"m": 1.0, "ft": 0.3048, "us-ft": 1200 / 3937}

_AXES = [
    [name + unit for unit in ("", " m", " ft", " feet") for name in names]
    for names in (
        ("x", "easting", "east", "e"),
        ("y", "northing", "north", "n"),
        ("z", "elevation", "elev", "rl", "height"),
    )
]
_IN_FEET = re.compile(r"(?i)(ft|feet|foot)\W*$")
# Heights that stand for "no data" in grids and in the lists of points made from them.
_NO_DATA = (-99999, -32768, -32767, -9999, 32767, 65535)
_STATE_UNITS = 'give slope.units = "m", "ft" or "us-ft"'

# DXF is pairs of lines: a group code, then a value. Codes 10 to 33 are a 3DFACE's four corners.
_ENTITY = re.compile(rb"\n *0\r?\n([0-9]?[A-Z_][A-Z0-9_]*)\r?(?=\n)")
_CORNERS = b"".join(rb" *%d%d\r?\n(.*)\n" % (axis, corner) for corner in range(4) for axis in (1, 2, 3))
_FACE = re.compile(rb"\n3DFACE\r?\n(?:.*\n.*\n){0,12}?" + _CORNERS[:-2])
_DRAWN_IN_FEET = re.compile(rb"\$INSUNITS\s+70\s+(2|21)\s")


@dataclass(frozen=True, eq=False)
class Surface:
    """Points, and the triangles that join them if the file has any."""

    points: NDArray[Any]
    triangles: NDArray[Any] = field(default_factory=lambda: np.empty((0, 3), int))


def read_surface(path: Path, units: str | None = None) -> Surface:
    """The surface in metres. With no `units` the file is in metres, and is refused if it says otherwise."""
    reader = _READERS.get(path.suffix.lower())
    if reader is None:
        raise InputError(f"{path}: not a known kind of surface; use one of {', '.join(_READERS)}")
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_BYTES // 10**6} MB; crop it to the wall")
        surface = reader(path, units)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None
    _check_count(path, len(surface.triangles), MAX_TRIANGLES, "triangles")
    if len(surface.points) < 3:
        raise InputError(f"{path}: holds no surface; it needs triangles, or at least three points")
    if not (is_sound := (np.abs(surface.points) < MAX_COORDINATE).all(axis=1)).all():
        point = surface.points[is_sound.argmin()].tolist()
        raise InputError(f"{path}: a coordinate of {point} is not a number, or is over {MAX_COORDINATE:.0e}")
    if surface.triangles.size and not 0 <= surface.triangles.min() <= surface.triangles.max() < len(
        surface.points
    ):
        raise InputError(f"{path}: a face refers to a vertex that the file does not have")
    extent = np.ptp(surface.points, axis=0)
    if np.abs(surface.points[:, :2]).max() <= 180 and extent[:2].max() < min(0.5, extent[2] / 100):
        raise InputError(f"{path}: x and y look like degrees; project it to UTM or the mine grid")
    return Surface(surface.points * METRES_PER[units or "m"], surface.triangles)


def _check_count(path: Path, count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"{path}: {count:,} {what} are over the limit of {limit:,}; crop it to the wall")


def _read_dxf(path: Path, units: str | None) -> Surface:
    content = path.read_bytes()
    if units is None and _DRAWN_IN_FEET.search(content):
        raise InputError(f"{path}: its header says that it is drawn in feet; {_STATE_UNITS}")
    entities = content.count(b"\n3DFACE") + content.count(b"\nVERTEX")
    _check_count(path, entities, MAX_TRIANGLES, "faces and vertices")
    quads = _plain_faces(content)
    return _read_drawing(path) if quads is None else _from_quads(quads)


def _plain_faces(content: bytes) -> NDArray[Any] | None:
    """The corners, if 3DFACEs hold the whole surface. They mostly do, and ezdxf is far slower on them."""
    start = content.find(b"\nENTITIES")
    end = content.find(b"\nENDSEC", start)
    kinds = Counter(_ENTITY.findall(content, start, end) if 0 <= start < end else ())
    if not kinds[b"3DFACE"] or kinds.keys() & {b"INSERT", b"MESH", b"POLYLINE"}:
        return None
    values = chain.from_iterable(face.groups() for face in _FACE.finditer(content, start, end))
    try:
        return np.fromiter(map(float, values), float, 12 * kinds[b"3DFACE"]).reshape(-1, 4, 3)
    except ValueError:
        return None


def _read_drawing(path: Path) -> Surface:
    import ezdxf
    from ezdxf.disassemble import recursive_decompose
    from ezdxf.render import MeshBuilder

    quads: list[Any] = []
    points: list[Any] = []
    entity: Any
    try:
        for entity in recursive_decompose(ezdxf.readfile(path).modelspace()):
            kind = entity.dxftype()
            if kind == "3DFACE":
                quads.append([entity[0], entity[1], entity[2], entity.dxf.get("vtx3", entity[2])])
            elif kind == "MESH" or (
                kind == "POLYLINE" and (entity.is_poly_face_mesh or entity.is_polygon_mesh)
            ):
                mesh = MeshBuilder.from_mesh(entity) if kind == "MESH" else MeshBuilder.from_polyface(entity)
                quads.extend([*face, face[-1]][:4] for face in mesh.tessellation(4) if len(face) > 2)
            elif kind == "POINT":
                points.append(entity.dxf.location)
            elif kind == "POLYLINE" and entity.is_3d_polyline:
                points.extend(entity.points())
        corners = np.array([[corner.xyz for corner in quad] for quad in quads])
        scattered = np.reshape([point.xyz for point in points], (-1, 3))
    except Exception as error:  # ezdxf lets many kinds of error through on a damaged file
        raise InputError(f"{path}: not a readable DXF file ({error}); export it again") from None
    return _from_quads(corners) if quads else Surface(scattered)


def _from_quads(quads: NDArray[Any]) -> Surface:
    """A triangle repeats its last corner."""
    has_four = (quads[:, 2] != quads[:, 3]).any(axis=1)
    corners = np.vstack([quads[:, :3], quads[has_four][:, [0, 2, 3]]]).reshape(-1, 3)
    return _merged(corners, np.arange(len(corners)).reshape(-1, 3))


def _merged(points: NDArray[Any], triangles: NDArray[Any]) -> Surface:
    order = np.lexsort(points.T)
    is_new = np.append(True, (np.diff(points[order], axis=0) != 0).any(axis=1))[: len(points)]
    numbers = np.empty(len(points), int)
    numbers[order] = np.cumsum(is_new) - 1
    return Surface(points[order][is_new], numbers[triangles])


def _read_mesh(path: Path, units: str | None) -> Surface:
    import trimesh

    kind = path.suffix.lower()[1:]
    _check_count(path, _face_count(kind, path.read_bytes()), MAX_TRIANGLES, "faces")
    try:
        with np.errstate(invalid="raise"):
            scene = trimesh.load_scene(path, kind, process=False, skip_materials=True)
        parts: list[Any] = list(scene.geometry.values())
        starts = np.cumsum([0, *(len(part.vertices) for part in parts)])
        faces = [
            part.faces + start for part, start in zip(parts, starts, strict=False) if hasattr(part, "faces")
        ]
        points = np.vstack([np.empty((0, 3)), *(part.vertices for part in parts)])
        surface = _merged(points, np.vstack([np.empty((0, 3), int), *faces]))
    except Exception as error:  # trimesh lets its parsers' own errors through
        raise InputError(f"{path}: not a readable {kind.upper()} file ({error}); export it again") from None
    step = np.spacing(np.float32(np.abs(points).max(initial=0)))
    if step > 0.05 and (points == points.astype(np.float32)).all():
        text = f"single precision has rounded its coordinates to {step:g}; export it as DXF or OBJ"
        emit(Note(f"{path}: {text}", warning=True))
    return surface


def _face_count(kind: str, content: bytes) -> int:
    """Without parsing, so that a file over the limit is refused at once."""
    if kind == "ply":
        declared = re.search(rb"\nelement face +(\d{1,18})", content[:10_000])
        return int(declared[1]) if declared else 0
    if kind == "obj":
        return content.count(b"\nf ")
    declared_in_binary = int.from_bytes(content[80:84], "little")
    return declared_in_binary if len(content) == 84 + 50 * declared_in_binary else content.count(b"endfacet")


def _read_elevation_grid(path: Path, units: str | None) -> Surface:
    import rasterio

    from backanalysis.files.rasters import read_aligned, read_grid, working_grid

    grid = read_grid(path)
    _check_count(path, grid.size, MAX_POINTS, "cells")
    if grid.crs and grid.crs.is_projected:
        name, metres = grid.crs.linear_units_factor
        own = min(METRES_PER, key=lambda unit: abs(METRES_PER[unit] - metres))
        if own != (units or "m"):
            raise InputError(f'{path}: its grid\'s unit is the {name}; give slope.units = "{own}"')
    if units in (None, "m") and working_grid(grid, str(path)).crs != grid.crs:
        raise InputError(f"{path}: its coordinates are not true lengths; project it to UTM or the mine grid")
    with rasterio.open(path) as file:
        height_unit = file.units[0]
    if height_unit and bool(_IN_FEET.search(height_unit)) == (units in (None, "m")):
        raise InputError(
            f'{path}: its heights are in {height_unit}, but slope.units is "{units or "m"}"; '
            "x, y and z must share one unit"
        )
    heights = read_aligned(path, grid)
    rows, columns = np.nonzero(~np.isnan(heights) & ~_is_no_data(heights))
    return Surface(np.column_stack([*grid.centres(rows, columns), heights[rows, columns]]))


def _is_no_data(heights: NDArray[Any]) -> NDArray[Any]:
    return np.isin(heights, _NO_DATA) | (np.abs(heights) > 1e30)


def _read_points(path: Path, units: str | None) -> Surface:
    from backanalysis.files.tables import Table, read_table

    if plain := _plain_columns(path):
        headers, rows = plain
        if headers:
            rows = rows[:, _named_axes(Table(str(path), headers, [], []), units)]
    else:
        table = read_table(path, expect=chain(*_AXES))
        if table.headers:
            rows = np.column_stack([table.numbers(column) for column in _named_axes(table, units)])
        else:
            columns = [c for c in range(min(4, len(table.rows[0]))) if c < 3 or table.is_numeric(c)]
            rows = np.column_stack([table.numbers(column, blank_ok=column > 2) for column in columns])
    _check_count(path, len(rows), MAX_POINTS, "points")
    first = rows[:, 0]
    is_numbered = (first == first.round()).all() and len(np.unique(first)) == len(first)
    if rows.shape[1] < 3 or (rows.shape[1] > 3 and is_numbered):
        raise InputError(
            f"{path}: its first three columns are not x, y and z; add a header row that names them"
        )
    return Surface(rows[~_is_no_data(rows[:, 2]), :3])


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


def _named_axes(table: Table, units: str | None) -> list[int]:
    columns = [table.require(*names) for names in _AXES]
    if units is None and any(_IN_FEET.search(table.headers[column]) for column in columns):
        raise InputError(f"{table.source}: its headers say that it is in feet; {_STATE_UNITS}")
    return columns


_READERS = {
    ".dxf": _read_dxf,
    **dict.fromkeys((".stl", ".obj", ".ply"), _read_mesh),
    **dict.fromkeys((".tif", ".tiff", ".asc"), _read_elevation_grid),
    **dict.fromkeys((".xyz", ".pts", ".csv", ".txt", ".xlsx"), _read_points),
}
