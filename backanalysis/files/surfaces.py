"""Surveys and wireframes: DXF, STL, OBJ, PLY, elevation grids and lists of points, in double precision."""

from __future__ import annotations

import re
import warnings
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backanalysis.errors import InputError
from backanalysis.events import Note, emit

MAX_BYTES = 500_000_000
MAX_TRIANGLES = 2_000_000
MAX_POINTS = 25_000_000
MAX_COORDINATE = 1e9
METRES_PER = {"m": 1.0, "ft": 0.3048, "us-ft": 1200 / 3937}

_AXES = (
    ("x", "easting", "east", "e"),
    ("y", "northing", "north", "n"),
    ("z", "elevation", "elev", "rl", "height"),
)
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
    if not (np.abs(surface.points) < MAX_COORDINATE).all():
        raise InputError(f"{path}: a coordinate is not a number, or is over {MAX_COORDINATE:.0e}")
    if surface.triangles.size and not 0 <= surface.triangles.min() <= surface.triangles.max() < len(
        surface.points
    ):
        raise InputError(f"{path}: a face refers to a vertex that the file does not have")
    return Surface(surface.points * METRES_PER[units or "m"], surface.triangles)


def _check_count(path: Path, count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"{path}: {count:,} {what} are over the limit of {limit:,}; crop it to the wall")


def _read_dxf(path: Path, units: str | None) -> Surface:
    content = path.read_bytes()
    if units is None and _DRAWN_IN_FEET.search(content):
        raise InputError(f"{path}: its header says that it is drawn in feet; {_STATE_UNITS}")
    _check_count(path, content.count(b"\n3DFACE"), MAX_TRIANGLES, "faces")
    quads = _plain_faces(content)
    return _read_drawing(path) if quads is None else _from_quads(quads)


def _plain_faces(content: bytes) -> NDArray[Any] | None:
    """The corners, if the entities are all 3DFACEs. Most surveys are, and ezdxf is far slower on them."""
    start = content.find(b"\nENTITIES")
    end = content.find(b"\nENDSEC", start)
    if start < 0 or end < 0 or set(kinds := _ENTITY.findall(content, start, end)) != {b"3DFACE"}:
        return None
    values = chain.from_iterable(face.groups() for face in _FACE.finditer(content, start, end))
    try:
        return np.fromiter(map(float, values), float, 12 * len(kinds)).reshape(-1, 4, 3)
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
    except (ezdxf.DXFError, ValueError, IndexError, StopIteration) as error:
        raise InputError(f"{path}: not a readable DXF file ({error}); export it again") from None
    if quads:
        return _from_quads(np.array([[corner.xyz for corner in quad] for quad in quads]))
    return Surface(np.reshape([point.xyz for point in points], (-1, 3)))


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
    try:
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


def _read_elevation_grid(path: Path, units: str | None) -> Surface:
    from backanalysis.files.rasters import HEIGHT_RANGE_M, read_aligned, read_grid, working_grid

    grid = read_grid(path)
    _check_count(path, grid.size, MAX_POINTS, "cells")
    if grid.crs and grid.crs.is_projected and grid.crs.linear_units_factor[1] != 1:
        if units in (None, "m"):
            raise InputError(f'{path}: it is in {grid.crs.linear_units}; give slope.units = "ft" or "us-ft"')
    elif working_grid(grid, str(path)).crs != grid.crs:
        raise InputError(f"{path}: its coordinates are not true lengths; project it to UTM or the mine grid")
    heights = read_aligned(path, grid)
    rows, columns = np.nonzero((heights > HEIGHT_RANGE_M[0]) & (heights < HEIGHT_RANGE_M[1]))
    return Surface(np.column_stack([*grid.centres(rows, columns), heights[rows, columns]]))


def _read_points(path: Path, units: str | None) -> Surface:
    """Bare columns of numbers, as scanners write them, or else any table."""
    try:
        with warnings.catch_warnings(action="error"):
            rows = np.loadtxt(path, ndmin=2, comments=None, encoding="utf-8-sig")
    except (ValueError, UserWarning):
        rows = _read_point_table(path, units)
    if rows.shape[1] < 3 or (rows.shape[1] > 3 and (np.diff(rows[:, 0]) == 1).all()):
        raise InputError(
            f"{path}: its first three columns are not x, y and z; add a header row that names them"
        )
    return Surface(rows[:, :3])


def _read_point_table(path: Path, units: str | None) -> NDArray[Any]:
    from backanalysis.files.tables import read_table

    axes = [[name + unit for unit in ("", " m", " ft") for name in names] for names in _AXES]
    table = read_table(path, expect=chain(*axes))
    if table.headers:
        columns = [table.require(*names) for names in axes]
        if units is None and any(
            re.search(r"\Wft\b|_ft", table.headers[column].lower()) for column in columns
        ):
            raise InputError(f"{path}: its headers say that it is in feet; {_STATE_UNITS}")
    else:
        columns = [c for c in range(min(4, len(table.rows[0]))) if c < 3 or table.is_numeric(c)]
    return np.column_stack(
        [table.numbers(column, blank_ok=column > 2 and not table.headers) for column in columns]
    )


_READERS = {
    ".dxf": _read_dxf,
    **dict.fromkeys((".stl", ".obj", ".ply"), _read_mesh),
    **dict.fromkeys((".tif", ".tiff", ".asc"), _read_elevation_grid),
    **dict.fromkeys((".xyz", ".csv", ".txt", ".xlsx"), _read_points),
}
