"""Surveys and wireframes: DXF, STL, OBJ, PLY, elevation grids and lists of points, in double precision."""

from __future__ import annotations

import io
import re
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backanalysis.errors import InputError
from backanalysis.events import Note, emit
from backanalysis.files import dxf

MAX_BYTES = 500_000_000
MAX_TRIANGLES = 2_000_000
MAX_POINTS = 25_000_000
MAX_COORDINATE = 1e9
NOTICEABLE_ROUNDING = 0.1
METRES_PER = {"m": 1.0, "ft": 0.3048, "us-ft": 1200 / 3937}

_IN_FEET = re.compile(r"(?i)(ft|feet|foot)\W*$")
_IN_METRES = re.compile(r"(?i)[\W_]m\W*$")
# Heights that stand for "no data" in grids, and in the meshes and lists of points made from them.
_NO_DATA = (-99999, -32768, -32767, -9999, 32767, 65535)
_STATE_UNITS = 'give slope.units = "m", "ft" or "us-ft"'


@dataclass(frozen=True, eq=False)
class Surface:
    """Points, and the triangles that join them if the file has any.

    `rounding` is the step to which too short a number format has rounded x or y, or else 0.
    """

    points: NDArray[Any]
    triangles: NDArray[Any] = field(default_factory=lambda: np.empty((0, 3), int))
    rounding: float = 0.0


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
    surface = _without_no_data(surface)
    _check_points(path, surface.points)
    metres = METRES_PER[units or "m"]
    return Surface(surface.points * metres, surface.triangles, surface.rounding * metres)


def _without_no_data(surface: Surface) -> Surface:
    heights = surface.points[:, 2]
    kept = ~(np.isin(heights, _NO_DATA) | (np.abs(heights) > 1e30))
    if kept.all():
        return surface
    triangles = surface.triangles[kept[surface.triangles].all(axis=1)]
    return replace(surface, points=surface.points[kept], triangles=(kept.cumsum() - 1)[triangles])


def _check_points(path: Path, points: NDArray[Any]) -> None:
    if len(points) < 3:
        raise InputError(
            f"{path}: holds no surface; it needs triangles, or at least three points. Is the file complete?"
        )
    if not (is_sound := (np.abs(points) < MAX_COORDINATE).all(axis=1)).all():
        point = points[is_sound.argmin()].tolist()
        raise InputError(f"{path}: a coordinate of {point} is not a number, or is over {MAX_COORDINATE:.0e}")
    extent = np.ptp(points, axis=0)
    if np.abs(points[:, :2]).max() <= 180 and extent[:2].max() < min(0.5, extent[2] / 100):
        raise InputError(f"{path}: x and y look like degrees; project it to UTM or the mine grid")


def _check_count(path: Path, count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"{path}: {count:,} {what} are over the limit of {limit:,}; crop it to the wall")


def _read_dxf(path: Path, units: str | None) -> Surface:
    content = path.read_bytes()
    if units is None and dxf.is_in_feet(content):
        raise InputError(f"{path}: its header says that it is drawn in feet; {_STATE_UNITS}")
    entities = content.count(b"\n3DFACE") + content.count(b"\nVERTEX")
    _check_count(path, entities, MAX_TRIANGLES, "faces and vertices")
    if (quads := dxf.plain_faces(content)) is not None:
        return _from_quads(quads)
    quads, points = dxf.faces_and_points(path)
    return _from_quads(quads) if len(quads) else Surface(points)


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
    kind = path.suffix.lower()[1:]
    _check_count(path, _face_count(kind, path.read_bytes()), MAX_TRIANGLES, "faces")
    try:
        surface = _parsed_mesh(path, kind)
    except Exception as error:  # trimesh lets its parsers' own errors through
        raise InputError(f"{path}: not a readable {kind.upper()} file ({error}); export it again") from None
    if rounding := _rounding(surface.points):
        text = f"too few digits have rounded its coordinates to {rounding:g}; export it as DXF"
        emit(Note(f"{path}: {text}", warning=True))
    return replace(surface, rounding=rounding)


def _parsed_mesh(path: Path, kind: str) -> Surface:
    import trimesh

    source: Path | io.StringIO = path
    if kind == "obj":
        # trimesh passes over a vertex with a byte-order mark, a tab or an indent, and misnumbers the rest.
        source = io.StringIO(re.sub("\n +", "\n", path.read_text("utf-8-sig", "replace").expandtabs(1)))
    with np.errstate(invalid="raise"):
        scene = trimesh.load_scene(source, kind, process=False, skip_materials=True)
    points, triangles = [np.empty((0, 3))], [np.empty((0, 3), int)]
    part: Any
    for part in scene.geometry.values():
        if hasattr(part, "faces"):
            if part.faces.size and not 0 <= part.faces.min() <= part.faces.max() < len(part.vertices):
                raise ValueError("a face refers to a vertex that the file does not have")
            triangles.append(part.faces + sum(map(len, points)))
        points.append(part.vertices)
    return _merged(np.vstack(points), np.vstack(triangles))


def _rounding(points: NDArray[Any]) -> float:
    """Meshes are often written with six or seven digits, or in single precision: too few for a northing."""
    some = points[:: len(points) // 1000 + 1]
    largest = np.abs(some[:, :2]).max(initial=1)
    if not (np.abs(some) < MAX_COORDINATE).all():
        return 0.0
    decade = 10 ** np.ceil(np.log10(largest))
    formats: list[tuple[Any, Any]] = [
        (decade / 10**n, [float(f"{value:.{n}g}") for value in some.flat]) for n in (6, 7)
    ]
    formats.append((np.spacing(np.float32(largest)), some.astype(np.float32).ravel()))
    for step, rewritten in formats:
        # A grid or a design is in round figures on both axes, and has lost nothing.
        if step > NOTICEABLE_ROUNDING and (some[:, :2] % step).any() and (some.ravel() == rewritten).all():
            return float(step)
    return 0.0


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
    rows, columns = np.nonzero(~np.isnan(heights))
    return Surface(np.column_stack([*grid.centres(rows, columns), heights[rows, columns]]))


def _read_point_list(path: Path, units: str | None) -> Surface:
    from backanalysis.files.point_lists import read_points

    with path.open("rb") as file:
        lines = sum(chunk.count(b"\n") for chunk in iter(partial(file.read, 2**20), b""))
    _check_count(path, lines, MAX_POINTS, "lines")
    points, headers = read_points(path)
    in_feet, in_metres = (any(map(unit.search, headers)) for unit in (_IN_FEET, _IN_METRES))
    if in_feet and in_metres:
        raise InputError(f"{path}: its headers mix feet and metres; x, y and z must share one unit")
    if in_feet and units is None:
        raise InputError(f"{path}: its headers say that it is in feet; {_STATE_UNITS}")
    if (in_feet and units == "m") or (in_metres and units in ("ft", "us-ft")):
        raise InputError(f'{path}: its headers are {", ".join(headers)}, but slope.units is "{units}"')
    return Surface(points)


_READERS = {
    ".dxf": _read_dxf,
    **dict.fromkeys((".stl", ".obj", ".ply"), _read_mesh),
    **dict.fromkeys((".tif", ".tiff", ".asc"), _read_elevation_grid),
    **dict.fromkeys((".xyz", ".pts", ".csv", ".txt", ".xlsx"), _read_point_list),
}
