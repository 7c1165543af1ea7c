"""The blocks that joints cut from a plane wall of unit height with a level top, over any batch axes.

Vectors have their components first, in the wall's frame: x along it, y out of it, z up, the toe at the
origin. `run` is the cotangent of its dip. Normals come in pointing upwards. Where no block forms, the
numbers mean nothing and may be NaN.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from backanalysis.slope.kinematics import LATERAL_LIMIT_DEG
from backanalysis.slope.model import Array

Vector = tuple[Array, Array, Array]
Polygon = tuple[Vector, ...]

# A basal block's back corner lies behind the face by the wall's height or run, whichever is more,
# unless its base would then rise past this share of the height.
_HIGHEST_BASE = 0.75


@dataclass(frozen=True)
class Shape:
    """A block's joint faces. Each normal times its `sides` entry, 1 or -1, points into the block."""

    forms: Array
    volume: Array
    faces: tuple[Polygon, ...]
    sides: tuple[Array, ...]
    areas: tuple[Array, ...]
    lengths: tuple[Array, ...]
    run: Array

    def mean_depths(self) -> list[Array]:
        """Each face's mean depth below the ground, which a pore-pressure ratio turns into pressure."""
        means = []
        for face in self.faces:
            mean = _mean_depth(face[:3], self.run)
            if len(face) == 4:
                rest = (face[0], *face[2:])
                share = _area(rest) / (_area(rest) + _area(face[:3]) + 1e-30)
                mean = mean + share * (_mean_depth(rest, self.run) - mean)
            means.append(mean)
        return means


def may_leave(run: Array, normals: Sequence[Array], coefficient_g: float, is_dry: bool) -> Array:
    """A quick test that every slab, wedge or basal block passes if it forms and its load moves it."""
    first, *others = ((x, y, z) for x, y, z in normals)
    if not others:
        return _faces_out(first)
    if len(others) == 1:
        _, y, z = _cross(first, others[0])
        return -y / z > run
    keel = _cross(*others)
    keel = _times(keel, 1 / keel[2])
    may = _dot(keel, first) > 0
    for release in others:
        may &= _dot(_trace(run, release), first) > 0
    if not is_dry:
        return may
    # A block moves only if its load does work along one of the three edges that leave its back corner.
    edges = (keel, *(_to_face(run, first, release) for release in others))
    return may & np.any([coefficient_g * y > z for _, y, z in edges], axis=0)


def planar(run: Array, normal: Vector) -> Shape:
    """A slab as wide as it is high, free at its sides, in the section down the joint's dip."""
    x, y, z = normal
    sine = np.sqrt(x * x + y * y)
    facing = y / sine
    joint_run, face_run = z / sine, run / facing
    forms = _faces_out(normal) & (joint_run > face_run) & (sine > 1e-6)
    zero, one = np.zeros_like(face_run), np.ones_like(face_run)
    toe, far_toe = (zero, zero, zero), (one, zero, zero)
    top, far_top = (zero, -joint_run * facing, one), (one, -joint_run * facing, one)
    length = one / sine
    face = (toe, far_toe, far_top, top)
    return Shape(forms, (joint_run - face_run) / 2, (face,), (one,), (length,), (length,), run)


def wedge(run: Array, first: Vector, second: Vector) -> Shape:
    """The tetrahedron between two joints that meet at the toe."""
    line = _cross(first, second)
    apex = (line[0] / line[2], line[1] / line[2], np.ones_like(line[2]))
    depth = -apex[1] - run
    zero = np.zeros_like(depth)
    crests = [_trace(run, joint) for joint in (first, second)]
    width = crests[1][0] - crests[0][0]
    sides = (np.sign(width * _off_zero(first[0])), np.sign(-width * _off_zero(second[0])))
    faces = tuple(((zero, zero, zero), crest, apex) for crest in crests)
    return _shape((depth > 0) & np.isfinite(depth), np.abs(width) * depth / 6, faces, sides, run)


def basal(run: Array, base: Vector, first: Vector, second: Vector) -> Shape:
    """A block on a gentle plane that comes out at the toe, released by two steep ones that meet behind."""
    wall = (np.zeros_like(run), np.ones_like(run), run)
    edges = [_to_face(run, base, release) for release in (first, second)]
    lowest = np.minimum(edges[0][2], edges[1][2])
    relief = np.maximum(np.maximum(edges[0][2], edges[1][2]), 0) - lowest
    depth = np.minimum(np.maximum(1, run), _HIGHEST_BASE / relief)
    level = -lowest * depth
    back = (np.zeros_like(depth), -depth - level * run, level)
    toes = [_plus(back, _times(edge, depth)) for edge in edges]

    keel = _cross(first, second)
    keel = _times(keel, 1 / keel[2])
    to_face = depth / np.maximum(_dot(keel, wall), 1e-30)
    top = _plus(back, _times(keel, np.minimum(1 - level, to_face)))
    forms = (level < 1) & (_dot(keel, base) > 0)
    crests = []
    for toe, release in zip(toes, (first, second), strict=True):
        trace = _trace(run, release)
        forms = forms & (_dot(trace, base) > 0)
        crests.append(_plus(toe, _times(trace, top[2] - toe[2])))
    sides = (np.ones_like(depth), np.sign(_dot(first, edges[1])), np.sign(_dot(second, edges[0])))
    faces = ((back, *toes), *((back, toe, crest, top) for toe, crest in zip(toes, crests, strict=True)))
    # Pyramids from a point on the crest line, to which the face and the top add nothing.
    reach = _minus((top[0], -run, np.ones_like(run)), back)
    spans = [side * _dot(normal, reach) for side, normal in zip(sides, (base, first, second), strict=True)]
    areas = [_area(face) for face in faces]
    volume = np.divide(sum(area * span for area, span in zip(areas, spans, strict=True)), 3)
    return _shape(forms, volume, faces, sides, run, tuple(areas))


def behind_crack(shape: Shape) -> tuple[Array, Array]:
    """The shares of its volume and of its joints' area that a slab or wedge loses behind an open, vertical
    crack along the crest, placed where that leaves the most weight to each unit of area.

    What lies behind the crack is a scaled copy of what lies behind the crest.
    """
    behind_crest = np.clip(1 + shape.run / shape.faces[0][-1][1], 1e-9, 1)
    if len(shape.faces) == 1:
        scale = 1 / (1 + np.sqrt(1 - behind_crest))
    else:
        # The root below 1 of behind_crest s^3 - 3 s + 2.
        scale = 2 * np.sin(np.arcsin(np.sqrt(behind_crest)) / 3) / np.sqrt(behind_crest)
    area = behind_crest * scale ** len(shape.faces)
    return area * scale, area


def _faces_out(normal: Vector) -> Array:
    x, y, _ = normal
    return np.abs(x) <= y * np.tan(np.radians(LATERAL_LIMIT_DEG + 1e-9))


def _trace(run: Array, normal: Vector) -> Vector:
    """Up the face along a joint, from the toe's level to the crest's."""
    x, y, z = normal
    return (y * run - z) / _off_zero(x), -run, np.ones_like(run)


def _to_face(run: Array, base: Vector, release: Vector) -> Vector:
    """Along a base and a release plane to the face, from a unit of level distance behind it."""
    edge = _cross(base, release)
    return _times(edge, 1 / (edge[1] + edge[2] * run))


def _shape(
    forms: Array,
    volume: Array,
    faces: tuple[Polygon, ...],
    sides: tuple[Array, ...],
    run: Array,
    areas: tuple[Array, ...] = (),
) -> Shape:
    lengths = []
    for face in faces:
        longest = np.zeros_like(volume)
        for a, b in combinations(face, 2):
            edge = _minus(a, b)
            longest = np.maximum(longest, _dot(edge, edge))
        lengths.append(np.sqrt(longest))
    forms = forms & (volume > 1e-9) & np.isfinite(volume)
    return Shape(forms, volume, faces, sides, areas or tuple(map(_area, faces)), tuple(lengths), run)


def _mean_depth(triangle: Polygon, run: Array) -> Array:
    """The depth below the top, less the mean of what the face cuts off, which is linear where positive."""
    a, b, c = (1 + y / run for _, y, _ in triangle)
    lesser, greater = np.minimum(a, b), np.maximum(a, b)
    low, middle, high = np.minimum(lesser, c), np.clip(c, lesser, greater), np.maximum(greater, c)
    spread, above, below = 3 * (high - low) + 1e-30, np.maximum(high, 0), np.minimum(low, 0)
    one_above = above * above**2 / (spread * (high - middle) + 1e-30)
    one_below = (a + b + c) / 3 - below * below**2 / (spread * (middle - low) + 1e-30)
    return 1 - sum(z for _, _, z in triangle) / 3 - np.where(middle <= 0, one_above, one_below)


def _area(face: Polygon) -> Array:
    """Half the cross product of the diagonals, of a triangle or a four-sided face."""
    return _length(_cross(_minus(face[2], face[0]), _minus(face[-1], face[1]))) / 2


def _off_zero(value: Array) -> Array:
    """A joint that strikes with the wall never reaches the crest; this sends it far along instead."""
    return np.where(np.abs(value) < 1e-9, 1e-9, value)


def _plus(a: Vector, b: Vector) -> Vector:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


def _minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


def _times(a: Vector, scale: Array) -> Vector:
    return a[0] * scale, a[1] * scale, a[2] * scale


def _dot(a: Vector, b: Vector) -> Array:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


def _length(a: Vector) -> Array:
    return np.sqrt(_dot(a, a))
