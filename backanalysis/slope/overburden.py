"""What lies above a point: the ground, the rock domains, and the stress that they put on it."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from backanalysis.slope.model import Array

_REMEMBERED_ARRAYS = 8
_ON_GROUND_M = 1e-4


@dataclass
class Remembered:
    """A costly function of points. Solvers ask about the same points in every trial, so it runs once."""

    function: Callable[[Array], Array]
    _answers: deque[tuple[Array, Array]] = field(
        default_factory=lambda: deque(maxlen=_REMEMBERED_ARRAYS), init=False, repr=False
    )

    def __call__(self, points: Array) -> Array:
        for known, answer in self._answers:
            if np.array_equal(known, points):
                return answer
        known = np.array(points, float)
        self._answers.append((known, answer := self.function(known)))
        return answer


def area_vectors(triangles: Array) -> Array:
    """Right-hand normals of (n, 3, 3) triangles, each as long as its triangle's area."""
    return np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]) / 2


def ground_above(ground: Array, points: Array) -> Array:
    """The elevation at which a vertical line from each point first leaves the rock.

    `ground` holds (n, 3, 3) triangles with outward normals. A point under no ground keeps its own elevation.
    """
    import shapely

    normals = area_vectors(ground)
    faces_up = normals[:, 2] > 1e-9 * np.linalg.norm(normals, axis=1)
    ground, normals = ground[faces_up], normals[faces_up]
    footprints = shapely.STRtree(shapely.polygons(ground[:, :, :2]))
    point, face = footprints.query(shapely.points(points[:, :2]), "dwithin", distance=1e-7)
    rise = np.einsum("ni,ni->n", ground[face, 0] - points[point], normals[face]) / normals[face, 2]
    overhead = rise > -_ON_GROUND_M
    depth = np.full(len(points), np.inf)
    np.minimum.at(depth, point[overhead], rise[overhead].clip(0))
    return points[:, 2] + np.where(np.isfinite(depth), depth, 0.0)


@dataclass(frozen=True)
class Domains:
    """Domain k + 1 is where `normals[k] . x > offsets[k]`. Later ones win, and domain 0 is the rest."""

    normals: Array
    offsets: Array

    def at(self, points: Array) -> Array:
        inside = points @ self.normals.T > self.offsets
        return (inside * np.arange(1, len(self.offsets) + 1)).max(-1, initial=0)

    def thickness_above(self, points: Array, top: Array | float) -> Array:
        """The metres of each domain, (n, domains), between each point and the elevation `top`."""
        bottom = points[:, 2:]
        top = np.maximum(np.reshape(top, (-1, 1)), bottom)
        crossed = np.abs(self.normals[:, 2]) > 1e-12
        normals = self.normals[crossed]
        crossings = (self.offsets[crossed] - points[:, :2] @ normals[:, :2].T) / normals[:, 2]
        levels = np.sort(np.hstack([bottom, crossings.clip(bottom, top), top]), axis=1)
        thickness = np.zeros((len(points), len(self.offsets) + 1))
        for low, high in zip(levels.T[:-1], levels.T[1:], strict=True):
            middle = np.column_stack([points[:, :2], (low + high) / 2])
            thickness[np.arange(len(points)), self.at(middle)] += high - low
        return thickness


def stress_tensors(vertical_kpa: Array, along: float, across: float, trend_deg: float) -> Array:
    """Stresses (n, 3, 3), tension positive, from a vertical compression and two horizontal ratios."""
    east, north = np.sin(np.radians(trend_deg)), np.cos(np.radians(trend_deg))
    axes = np.array([[east, north, 0.0], [north, -east, 0.0], [0.0, 0.0, 1.0]])
    return -vertical_kpa[:, None, None] * (axes.T @ np.diag([along, across, 1.0]) @ axes)
