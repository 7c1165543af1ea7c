"""Removable blocks between faults whose positions are known, found on the DEM itself.

Under each cell, the rock on chosen sides of some faults is one interval of height. A patch of such columns
that closes within the survey, and within the faults' extents, is a block.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import shapely
from rasterio.fill import fillnodata
from scipy import ndimage

from backanalysis.events import Note, Progress, emit
from backanalysis.files.rasters import Dem
from backanalysis.slope.model import Array
from backanalysis.slope.planes import Plane
from backanalysis.susceptibility.screening.faults import Fault

# The search is as fine as this many cells allow, shared among the ways of choosing faults and sides.
_SEARCH_WORK, _SEARCH_CELLS = 40_000_000, (40_000, 1_000_000)
_BLOCK_CELLS = 60_000
_LEAST_CELLS = 6
# Stands in for a vertical fault, which has no height over a cell.
_LEAST_UPWARD = 1e-4


@dataclass(frozen=True)
class Piece:
    """A block. `inward` normals, `areas_m2` and their mean `depths_m` below ground go by its faults."""

    faults: tuple[Fault, ...]
    inward: Array
    areas_m2: Array
    depths_m: Array
    volume_m3: float
    inside: Array
    footprint: shapely.Geometry
    facing_deg: float


@dataclass(frozen=True)
class _Ground:
    x: Array
    y: Array
    z: Array
    cell_m: float

    @classmethod
    def of(cls, dem: Dem, rows: slice, columns: slice, cells: int) -> _Ground:
        down, across = np.arange(dem.grid.shape[0])[rows], np.arange(dem.grid.shape[1])[columns]
        step = int(np.ceil(np.sqrt(len(down) * len(across) / cells)))
        x, y = dem.grid.centres(down[::step, None], across[::step])
        return cls(x, y, dem.heights[rows, columns][::step, ::step].astype(float), step * dem.grid.cell_m)

    def level(self, plane: Plane) -> Array:
        east, north, up = plane.normal
        return (plane.offset - east * self.x - north * self.y) / max(up, _LEAST_UPWARD)

    def column(self, levels: Sequence[Array], sides: Sequence[int]) -> tuple[Array, Array]:
        """The bottom and top of the rock that is above the faults with side 1, and below the others."""
        floors, roofs = ([lv for lv, s in zip(levels, sides, strict=True) if s == side] for side in (1, -1))
        return np.max(floors, axis=0), np.fmin.reduce([self.z, *roofs, np.full_like(self.z, np.inf)])

    def closed_patches(self, bottom: Array, top: Array) -> tuple[Array, Array]:
        """Labels of the patches of rock, and those that reach the ground but no edge or hole."""
        labels, count = ndimage.label(top > bottom, np.ones((3, 3)))
        rim = (labels[0], labels[-1], labels[:, 0], labels[:, -1])
        holes = labels[ndimage.binary_dilation(np.isnan(self.z))] if np.isnan(self.z).any() else rim[0]
        is_exposed = np.bincount(labels[top == self.z], minlength=count + 1) >= _LEAST_CELLS
        is_exposed[np.concatenate([[0], holes, *rim])] = False
        return labels, np.flatnonzero(is_exposed)


def bridged(dem: Dem) -> Dem:
    """With the holes inside the survey interpolated, since one missing cell would hide a whole block."""
    is_known = np.isfinite(dem.heights)
    is_hole = ndimage.binary_fill_holes(is_known) & ~is_known
    if not is_hole.any():
        return dem
    emit(Note(f"To find located blocks, holes of {is_hole.sum():,} cells in the DEM are interpolated."))
    filled = fillnodata(dem.heights.copy(), is_known)
    return replace(dem, heights=np.where(is_hole, filled, dem.heights))


def find_pieces(dem: Dem, faults: Sequence[Fault], groups: Sequence[tuple[int, ...]]) -> Iterator[Piece]:
    choices = sum(2 ** len(group) - 1 for group in groups)
    cells = int(np.clip(_SEARCH_WORK / max(choices, 1), *_SEARCH_CELLS))
    ground = _Ground.of(dem, slice(None), slice(None), cells)
    levels = [ground.level(fault.plane) for fault in faults]
    step = round(ground.cell_m / dem.grid.cell_m)
    for done, group in enumerate(groups, start=1):
        own = [levels[at] for at in group]
        for sides in product((1, -1), repeat=len(group)):
            if 1 not in sides:
                continue
            bottom, top = ground.column(own, sides)
            if np.count_nonzero(top > bottom) < _LEAST_CELLS:
                continue
            labels, closed = ground.closed_patches(bottom, top)
            boxes = ndimage.find_objects(labels) if len(closed) else []
            for label in closed:
                deepest = np.where(labels == label, top - bottom, 0).argmax()
                seed = ground.x.flat[deepest], ground.y.flat[deepest]
                window = [_widened(part, step) for part in boxes[label - 1]]
                near = _Ground.of(dem, window[0], window[1], _BLOCK_CELLS)
                if piece := _measure(near, tuple(faults[at] for at in group), sides, seed):
                    yield piece
        emit(Progress("Finding blocks between faults", done, len(groups)))


def _widened(coarse: slice, step: int) -> slice:
    """A thin tip of a block may reach well past what the coarse search saw of it."""
    spare = 3 + (coarse.stop - coarse.start) // 2
    return slice(max(0, coarse.start - spare) * step, (coarse.stop + spare) * step)


def _measure(
    ground: _Ground, faults: tuple[Fault, ...], sides: tuple[int, ...], seed: tuple[float, float]
) -> Piece | None:
    levels = [ground.level(fault.plane) for fault in faults]
    bottom, top = ground.column(levels, sides)
    labels, closed = ground.closed_patches(bottom, top)
    label = labels.flat[np.hypot(ground.x - seed[0], ground.y - seed[1]).argmin()]
    if label not in closed:
        return None
    patch = labels == label
    thickness = np.where(patch, top - bottom, 0)
    surfaces = [_face(ground, patch, faults, sides, number) for number in range(len(faults))]
    areas = np.array([area for area, _, _ in surfaces])
    # A block that some of these faults miss is found again under those that do bound it.
    if not areas.all() or not all(is_within for _, _, is_within in surfaces):
        return None
    deepest = thickness.argmax()
    north, east = np.gradient(ground.z)
    return Piece(
        faults=faults,
        inward=np.array([side * fault.plane.normal for side, fault in zip(sides, faults, strict=True)]),
        areas_m2=areas,
        depths_m=np.array([depth for _, depth, _ in surfaces]),
        volume_m3=float(thickness.sum() * ground.cell_m**2),
        inside=np.array([ground.x.flat[deepest], ground.y.flat[deepest], (top + bottom).flat[deepest] / 2]),
        footprint=shapely.multipoints(np.column_stack([ground.x[patch], ground.y[patch]])).convex_hull,
        facing_deg=float(np.degrees(np.arctan2(-np.nansum(east[patch]), np.nansum(north[patch]))) % 360),
    )


def _face(
    ground: _Ground, patch: Array, faults: tuple[Fault, ...], sides: tuple[int, ...], number: int
) -> tuple[float, float, bool]:
    """One fault's area on the block, its mean depth, and whether the fault reaches over all of it.

    It is sampled in its own plane, since a steep fault covers few cells.
    """
    fault, axes = faults[number], faults[number].plane.axes()
    lowest = np.max(
        [ground.level(other.plane)[patch] for other, side in zip(faults, sides, strict=True) if side > 0], 0
    )
    plan = [
        (values[patch].min() - ground.cell_m, values[patch].max() + ground.cell_m)
        for values in (ground.x, ground.y)
    ]
    box = np.array(list(product(*plan, (lowest.min() - ground.cell_m, ground.z[patch].max()))))
    low, high = (box @ axes.T).min(0), (box @ axes.T).max(0)
    count = int(np.sqrt(_BLOCK_CELLS))
    shares = (np.indices((count, count)).reshape(2, -1).T + 0.5) / count
    points = (low + shares * (high - low)) @ axes + fault.plane.offset * fault.plane.normal
    for other, side in zip(faults, sides, strict=True):
        points = points if other is fault else points[side * other.plane.height(points) > 0]
    at = np.array([ground.y[0, 0] - points[:, 1], points[:, 0] - ground.x[0, 0]]) / ground.cell_m
    depth = ndimage.map_coordinates(ground.z, at, order=1, cval=np.nan) - points[:, 2]
    on_block = (depth > 0) & ndimage.map_coordinates(
        ndimage.binary_dilation(patch, iterations=2), at, order=0
    )
    if not on_block.any():
        return 0.0, 0.0, True
    is_within = bool(fault.reaches(points[on_block]).all())
    return float(on_block.sum() * np.prod(high - low) / count**2), float(depth[on_block].mean()), is_within
