"""Planes, the convex polygons that they cut from each other, and the frame in which a wall is built."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from backanalysis.slope.model import Array
from backanalysis.slope.orientation import line_direction, upward_normal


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

    def inward(self, points: ArrayLike) -> Array:
        return (np.asarray(points, float) - self.origin) @ self.axes.T

    def plane(self, normal: ArrayLike, point: ArrayLike) -> Plane:
        return Plane.through(self.inward(point), self.axes @ np.asarray(normal, float))

    def place(self, point: Array) -> str:
        """A point of this frame in the case's coordinates, for a message."""
        return "({:.1f}, {:.1f}, {:.1f})".format(*(self.origin + point @ self.axes).round(1) + 0.0)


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
