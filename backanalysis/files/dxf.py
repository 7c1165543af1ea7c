"""The faces and points of a DXF drawing."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backanalysis.errors import InputError

# DXF is pairs of lines: a group code, then a value. Codes 10 to 33 are a 3DFACE's four corners.
_ENTITY = re.compile(rb"\n *0\r?\n([0-9]?[A-Z_][A-Z0-9_]*)\r?(?=\n)")
_CORNERS = b"".join(rb" *%d%d\r?\n(.*)\n" % (axis, corner) for corner in range(4) for axis in (1, 2, 3))
_FACE = re.compile(rb"\n3DFACE\r?\n(?:.*\n.*\n){0,12}?" + _CORNERS[:-2])
_POLYLINE_FLAGS = re.compile(rb"\nPOLYLINE\r?\n(?:.*\n.*\n){0,30}? *70\r?\n *(\d{1,5})")
_MESH_FLAGS = 16 | 64
_DRAWN_IN_FEET = re.compile(rb"\$INSUNITS\s+70\s+(2|21)\s")


def is_in_feet(content: bytes) -> bool:
    return bool(_DRAWN_IN_FEET.search(content))


def plain_faces(content: bytes) -> NDArray[Any] | None:
    """The corners, if 3DFACEs hold the whole surface. They mostly do, and ezdxf is far slower on them."""
    start = content.find(b"\nENTITIES")
    end = content.find(b"\nENDSEC", start)
    kinds = Counter(_ENTITY.findall(content, start, end) if 0 <= start < end else ())
    flags = _POLYLINE_FLAGS.findall(content, start, end) if kinds[b"POLYLINE"] else []
    lines = sum(not int(each) & _MESH_FLAGS for each in flags)
    if not kinds[b"3DFACE"] or kinds[b"INSERT"] or kinds[b"MESH"] or lines != kinds[b"POLYLINE"]:
        return None
    values = chain.from_iterable(map(re.Match.groups, _FACE.finditer(content, start, end)))
    try:
        return np.fromiter(map(float, values), float, 12 * kinds[b"3DFACE"]).reshape(-1, 4, 3)
    except ValueError:
        return None


def faces_and_points(path: Path) -> tuple[NDArray[Any], NDArray[Any]]:
    """The faces' corners, (n, 4, 3), of which a triangle repeats its last; and the points on no face."""
    import ezdxf
    from ezdxf.disassemble import recursive_decompose

    corners, points = [], []
    try:
        for entity in recursive_decompose(ezdxf.readfile(path).modelspace()):
            corners += [corner.xyz for face in _faces(entity) for corner in face]
            points += [point.xyz for point in _points(entity)]
    except Exception as error:  # ezdxf lets many kinds of error through on a damaged file
        raise InputError(f"{path}: not a readable DXF file ({error}); export it again") from None
    return np.reshape(corners, (-1, 4, 3)), np.reshape(points, (-1, 3))


def _faces(entity: Any) -> Iterator[list[Any]]:
    from ezdxf.render import MeshBuilder

    kind = entity.dxftype()
    if kind == "3DFACE":
        yield [entity[0], entity[1], entity[2], entity.dxf.get("vtx3", entity[2])]
    elif kind == "MESH" or (kind == "POLYLINE" and entity.dxf.flags & _MESH_FLAGS):
        mesh = MeshBuilder.from_mesh(entity) if kind == "MESH" else MeshBuilder.from_polyface(entity)
        yield from ([*face, face[-1]][:4] for face in mesh.tessellation(4) if len(face) > 2)


def _points(entity: Any) -> Iterator[Any]:
    """A flat polyline is a contour if it has an elevation; at zero it is a frame or an outline."""
    kind = entity.dxftype()
    if kind == "POINT":
        yield entity.dxf.location
    elif kind == "LWPOLYLINE" and entity.dxf.elevation:
        yield from entity.vertices_in_wcs()
    elif kind == "POLYLINE" and (entity.is_3d_polyline or (entity.is_2d_polyline and entity.dxf.elevation.z)):
        yield from entity.points_in_wcs()
