"""Planes, the convex polygons that they cut from each other, and the frame in which a wall is built."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from backanalysis.slope.model import Array
from backanalysis.slope.orientation import line_direction, upward_normal
from backanalysis.slope.overburden import area_vectors

# A movement closes a joint if the cosine between it and the joint's normal is over this.
CLOSES = 1e-7


class GeometryError(ValueError):
    """The slope cannot be modelled. The message starts with the field at fault; the case adds its file."""


@dataclass(frozen=True, eq=False)
class Plane:
    """The points where `normal . x = offset`. As a limit, it keeps what lies behind its unit normal."""

    normal: Array
    offset: float

    @classmethod
    def through(cls, point: ArrayLike, normal: ArrayLike) -> Plane:
        unit = np.divide(normal, np.linalg.norm(np.asarray(normal, float)))
        return cls(unit, float(unit @ np.asarray(point, float)))

    def height(self, points: Array) -> Array:
        return points @ self.normal - self.offset

    def keeping(self, point: Array) -> Plane:
        """The same plane, turned so that `point` lies behind it."""
        return self if self.height(point) < 0 else Plane(-self.normal, -self.offset)

    def axes(self) -> Array:
        """Two unit vectors in the plane, as rows: along its strike, and up its dip."""
        level = np.hypot(*self.normal[:2]) < 1e-9
        strike = np.array([1.0, 0, 0]) if level else np.cross([0, 0, 1.0], self.normal)
        strike /= np.linalg.norm(strike)
        return np.array([strike, np.cross(self.normal, strike)])

    def disc(self, centre: Array, radius: float, corners: int = 4) -> Array:
        """The regular polygon that encloses a circle around the foot of `centre`."""
        angles = (np.arange(corners) + 0.5) * 2 * np.pi / corners
        rim = np.column_stack([np.cos(angles), np.sin(angles)]) * radius / np.cos(np.pi / corners)
        return centre - self.height(centre) * self.normal + rim @ self.axes()


@dataclass(frozen=True, eq=False)
class Frame:
    """Coordinates that turn with the wall, so that its place and bearing change nothing in the mesh.

    The rows of `axes` are x along the strike, y into the slope and z up; a cliff's frame is also tilted.
    """

    origin: Array
    axes: Array

    @classmethod
    def facing(cls, origin: ArrayLike, direction_deg: float, tilt_deg: float = 0.0) -> Frame:
        strike, up = line_direction(direction_deg - 90, 0), upward_normal(tilt_deg, direction_deg)
        return cls(np.asarray(origin, float), np.array([strike, np.cross(up, strike), up]))

    @property
    def down(self) -> Array:
        return -self.axes[:, 2]

    def inward(self, points: ArrayLike) -> Array:
        return (np.asarray(points, float) - self.origin) @ self.axes.T

    def plane(self, normal: ArrayLike, point: ArrayLike) -> Plane:
        return Plane.through(self.inward(point), self.axes @ np.asarray(normal, float))

    def place(self, point: Array) -> str:
        """A point of this frame in the case's coordinates, for a message."""
        return "({:.1f}, {:.1f}, {:.1f})".format(*(self.origin + point @ self.axes).round(1) + 0.0)


def best_plane(points: Array) -> Plane:
    """The least-squares plane, with its normal upwards."""
    middle = points.mean(axis=0)
    normal = np.linalg.eigh((points - middle).T @ (points - middle))[1][:, 0]
    return Plane.through(middle, normal if normal[2] >= 0 else -normal)


def edge_lengths(triangles: Array) -> Array:
    """Of (n, 3, 3) triangles; edge k ends at corner k + 1."""
    return np.linalg.norm(triangles - np.roll(triangles, -1, axis=1), axis=2)


def halves(triangles: Array) -> Array:
    """Each triangle split at the middle of its longest edge: all first halves, then all second."""
    turned = (edge_lengths(triangles).argmax(axis=1)[:, None] + np.arange(3)) % 3
    start, end, tip = np.take_along_axis(triangles, turned[..., None], 1).transpose(1, 0, 2)
    middle = (start + end) / 2
    return np.vstack([np.stack([start, middle, tip], 1), np.stack([middle, end, tip], 1)])


def corner_weights(corners: Array, point: Array) -> Array:
    """A point's barycentric coordinates in each of (n, 4, 3) tetrahedra. None is negative if it is inside."""
    edges = (corners[:, 1:] - corners[:, :1]).swapaxes(1, 2)
    shares = np.linalg.solve(edges, (point - corners[:, 0])[..., None])[..., 0]
    return np.column_stack([1 - shares.sum(axis=1), shares])


def distances_to(triangles: Array, point: Array) -> Array:
    """From a point to each of (n, 3, 3) triangles."""
    normals = area_vectors(triangles)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    edges, offsets = np.roll(triangles, -1, axis=1) - triangles, point - triangles
    along = (np.vecdot(offsets, edges) / np.vecdot(edges, edges)).clip(0, 1)
    to_edges = np.linalg.norm(offsets - along[..., None] * edges, axis=2).min(1)
    is_over = (np.vecdot(np.cross(edges, offsets), normals[:, None]) >= 0).all(1)
    return np.where(is_over, np.abs(np.vecdot(offsets[:, 0], normals)), to_edges)


def clip(polygon: Array, limits: Iterable[Plane]) -> Array:
    """The part of a convex polygon behind every limit; it has no corners if nothing is left."""
    for limit in limits:
        heights = limit.height(polygon)
        heights[np.abs(heights) < 1e-9] = 0
        kept = []
        for here, there in zip(range(len(polygon)), np.roll(range(len(polygon)), -1), strict=True):
            if heights[here] <= 0:
                kept.append(polygon[here])
            if heights[here] * heights[there] < 0:
                share = heights[here] / (heights[here] - heights[there])
                kept.append(polygon[here] + share * (polygon[there] - polygon[here]))
        polygon = np.reshape(kept if len(kept) > 2 else [], (-1, 3))
    return polygon


def box_planes(low: Array, high: Array) -> list[Plane]:
    """The limits of a box: low x, y and z, then high x, y and z."""
    return [
        Plane.through(corner, sign * axis) for sign, corner in ((-1, low), (1, high)) for axis in np.eye(3)
    ]


def trial_directions(normals: Array) -> Array:
    """If a block can move at all, it can along a line in which two of its walls meet, or off one wall."""
    planes = normals[np.unique(normals.round(8), axis=0, return_index=True)[1]]
    first, second = np.triu_indices(len(planes), 1)
    lines = np.vstack([np.cross(planes[first], planes[second]), planes])
    lengths = np.linalg.norm(lines, axis=1)
    lines = lines[lengths > 1e-6] / lengths[lengths > 1e-6, None]
    return np.vstack([lines, -lines])
