"""Which triangle each pixel sees. matplotlib cannot hide surfaces, and VTK needs a display to do so."""

import numpy as np

from backanalysis.slope.model import Array

PIXELS_AT_ONCE = 2_000_000


class DepthBuffer:
    """`corners[triangle, corner]` is column, row and nearness to the viewer, all in pixels."""

    def __init__(self, corners: Array, shape: tuple[int, int]) -> None:
        self._flat = np.dstack([corners[:, :, :2], np.ones((len(corners), 3))])
        self._faces_us = np.abs(np.linalg.det(self._flat)) > 1e-6
        planes = self._planes(corners[:, :, 2])
        nearness, seen = np.full(shape[0] * shape[1], -np.inf), np.full(shape[0] * shape[1], -1)
        triangles, rows, starts, lengths = _spans(corners, np.flatnonzero(self._faces_us))
        for spans in np.array_split(np.arange(len(rows)), 1 + lengths.sum() // PIXELS_AT_ONCE):
            span, step = counted(lengths[spans])
            triangle, row, column = triangles[spans][span], rows[spans][span], starts[spans][span] + step
            near, pixel = _on(planes, triangle, row, column), row * shape[1] + column
            np.maximum.at(nearness, pixel, near)
            wins = near == nearness[pixel]
            seen[pixel[wins]] = triangle[wins]
        self.nearness, self.seen = nearness.reshape(shape), seen.reshape(shape)

    def interpolated(self, values: Array) -> Array:
        """At each pixel that sees a triangle, from the values at that triangle's corners."""
        rows, columns = np.nonzero(self.seen >= 0)
        return _on(self._planes(values), self.seen[rows, columns], rows, columns)

    def _planes(self, values: Array) -> Array:
        planes = np.zeros((len(values), 3))
        solved = np.linalg.solve(self._flat[self._faces_us], values[self._faces_us, :, None])
        planes[self._faces_us] = solved[:, :, 0]
        return planes.T.copy()


def counted(counts: Array) -> tuple[Array, Array]:
    """Each index, repeated its count of times, beside 0, 1, 2... for its repeats."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]


def _on(planes: Array, triangle: Array, row: Array, column: Array) -> Array:
    return planes[0][triangle] * column + planes[1][triangle] * row + planes[2][triangle]


def _spans(corners: Array, chosen: Array) -> tuple[Array, Array, Array, Array]:
    """Triangle, row, first column and length of each unbroken run of pixels that a triangle covers."""
    first = np.ceil(corners[chosen, :, 1].min(axis=1)).astype(int)
    owner, step = counted(np.ceil(corners[chosen, :, 1].max(axis=1)).astype(int) - first)
    triangles, rows = chosen[owner], first[owner] + step
    x, y = corners[triangles, :, 0], corners[triangles, :, 1] - rows[:, None]
    next_x, next_y = np.roll(x, -1, axis=1), np.roll(y, -1, axis=1)
    crosses = (y <= 0) != (next_y <= 0)
    crossing = (x * next_y - next_x * y) / np.where(crosses, next_y - y, 1)
    starts = np.ceil(crossing.min(axis=1, where=crosses, initial=np.inf)).astype(int)
    ends = np.ceil(crossing.max(axis=1, where=crosses, initial=-np.inf)).astype(int)
    return triangles, rows, starts, ends - starts
