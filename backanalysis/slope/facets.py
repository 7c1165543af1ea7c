"""A surveyed section as a solid of few facets: true to a tolerance at the blocks, and coarser away from them.

The surface starts as two triangles, and the samples that it misses most are added until none is missed by
more than its allowance. So duplicates, flipped faces and small holes in the survey leave no mark.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import binary_dilation, distance_transform_edt
from scipy.spatial import Delaunay, KDTree

from backanalysis.slope.model import Array
from backanalysis.slope.overburden import area_vectors
from backanalysis.slope.planes import GeometryError, Plane, box_planes
from backanalysis.slope.solids import MARGIN, Solid
from backanalysis.slope.survey import Section, enclosed, nearly_enclosed, rim

MAX_FACETS = 4_000
# With no stated tolerance, it is this share of the blocks' extent, or more if the facets would be too many.
DEFAULT_SHARE = 0.005
DEFAULT_FACETS = 700
# Metres of allowance gained per metre from the blocks.
LOOSENING = 0.15
# A step steeper than this, and higher than so many tolerances, is an overhang or a second sheet.
_STEP_SLOPE, _STEP_TOLERANCES = 10, 4
# So many nodes lie between a block's tip and the first that is clear of its joints.
_TIP_NODES = 4


class Overhang(GeometryError):
    """From this view, the surface hides part of itself."""


@dataclass(frozen=True, eq=False)
class Facets:
    """`near` marks the section's nodes at the blocks, where no sample is further off than `error_m`.

    `buried` marks those that the joints fence off on the survey, but not on the facets.
    """

    points: Array
    triangles: Array
    near: Array
    tolerance_m: float
    error_m: float
    buried: Array

    def solid(self, section: Section) -> Solid:
        """The rock under the facets, down to a flat base."""
        depth = MARGIN * np.ptp(section.grid[self.near], axis=0).mean()
        low = np.append(-section.half_size, self.points[:, 2].min() - max(depth, 5 * section.step))
        left, front, base, right, back, _ = box_planes(low, -low)
        count = len(self.points)
        faces = [*self.triangles.tolist(), list(range(count, count + 4))]
        # The first four points are the corners, anticlockwise from the front left.
        for start, side in enumerate((front, right, back, left)):
            on_side = np.flatnonzero(side.height(self.points) == 0)
            along = np.linalg.norm(self.points[on_side, :2] - self.points[start, :2], axis=1)
            faces.append([*on_side[np.argsort(along)].tolist(), count + (start + 1) % 4, count + start])
        feet = np.column_stack([self.points[:4, :2], np.full(4, low[2])])
        return Solid(np.vstack([self.points, feet]), faces, base, (left, right, front, back))


def simplify(section: Section, planes: Sequence[Plane], tolerance_m: float | None) -> Facets:
    near = enclosed(section.grid, planes, section.at_toe)
    marginal = nearly_enclosed(section, planes) & ~near
    near |= binary_dilation(marginal, iterations=_TIP_NODES)
    if not near.any():
        # No block can be loose; any rough solid will do for finding out why.
        near[tuple(np.array(near.shape) // 2)] = True
    elif (gaps := section.gaps * near).any():
        place = section.frame.place(section.grid.reshape(-1, 3)[gaps.argmax()])
        raise GeometryError(
            f"slope.surface: the survey has a gap {2 * gaps.max():.1f} m across at {place}, where the joints "
            "cut out a block; fill it, or model a section without it"
        )
    extent = float(np.linalg.norm(np.ptp(section.grid[near], axis=0)))
    tolerance = tolerance_m or max(DEFAULT_SHARE * extent, section.step / 10)
    _refuse_overhangs(section, near, tolerance_m or 3 * tolerance)
    most = MAX_FACETS if tolerance_m else DEFAULT_FACETS
    while not (facets := _fit(section, planes, near, tolerance, most)):
        if tolerance_m:
            raise GeometryError(
                f"slope.tolerance_m: {tolerance_m:g} m needs over {MAX_FACETS:,} facets, which is the limit; "
                "raise it, or leave it out"
            )
        tolerance *= 1.4
    _refuse_stray_toe(section, tolerance)
    if marginal.any():
        facets = _fit(section, planes, near, tolerance, MAX_FACETS, min(2, len(planes))) or facets
    # Facets that cut across a toe can bury a block's tip. Look closer where joints meet, then along each.
    for meeting in (2, 1)[len(planes) < 2 :]:
        if facets.buried.any():
            closer = _fit(section, planes, near, tolerance, MAX_FACETS, meeting)
            facets = closer if closer and not closer.buried.any() else facets
    return facets


def _refuse_stray_toe(section: Section, tolerance_m: float) -> None:
    for toe in section.toes:
        around = section.samples[section.plan.query(toe[:2], k=5)[1], 2]
        if (off := max(around.min() - toe[2], toe[2] - around.max())) > tolerance_m:
            raise GeometryError(f"slope.toe: lies {off:.2g} m off the survey; pick it on the surface")


def _refuse_overhangs(section: Section, near: Array, tolerance_m: float) -> None:
    points = section.samples[_distance(section, near, section.samples) == 0]
    apart, neighbours = section.plan.query(points[:, :2], k=5)
    steps = (np.abs(section.samples[neighbours, 2] - points[:, 2:]) - _STEP_SLOPE * apart).max(axis=1)
    if steps.max(initial=0) > _STEP_TOLERANCES * tolerance_m:
        raise Overhang(
            f"slope.surface: at {section.frame.place(points[steps.argmax()])} it lies over itself, "
            f"{steps.max():.1f} m apart; remove stray points or a second surface, raise slope.tolerance_m "
            "to smooth it over, or set slope.view to a plane from which all of it can be seen"
        )


def _distance(section: Section, near: Array, points: Array) -> Array:
    """From each point to the nodes `near`, in plan; 0 among them."""
    spacing = 2 * section.half_size / (np.array(near.shape) - 1)
    nodes = ((points[:, :2] + section.half_size) / spacing).round().astype(int)
    return (distance_transform_edt(~near, spacing)[tuple(nodes.T)] - section.step).clip(0)


def _fit(
    section: Section, planes: Sequence[Plane], near: Array, tolerance_m: float, most: int, meeting: int = 0
) -> Facets | None:
    """None if it takes more than `most` facets. The fit is closer where `meeting` joints reach the ground."""
    grid, edge = section.grid, rim(section.grid)
    samples = np.vstack([section.samples, edge])
    vertices = np.vstack([grid[[0, -1, -1, 0], [0, 0, -1, -1]], section.toes])
    core = distance_transform_edt(near, section.step) > 2 * (tolerance_m + section.step)
    from_joints = np.sort([np.abs(plane.height(samples)) for plane in planes], axis=0)
    close = (from_joints[meeting - 1] / 2).clip(tolerance_m / 8, tolerance_m) if meeting else tolerance_m
    # A vertex beside a joint or the section's edge would leave slivers in the mesh.
    is_clear = from_joints[0] > close / 3
    inset = np.append(
        (section.half_size - np.abs(section.samples[:, :2])).min(axis=1), np.full(len(edge), np.inf)
    )
    while True:
        distance = _distance(section, near, samples)
        allowed = close + LOOSENING * distance
        vertices = _refined(vertices, samples, allowed, is_clear & (inset > allowed), most)
        if len(vertices) > most / 2:
            return None
        mesh = Delaunay(vertices[:, :2])
        # A coarse facet may let the joints cut out a block that the true surface does not.
        nodes = grid.reshape(-1, 3).copy()
        nodes[:, 2] -= _misses(mesh, vertices, nodes)[1]
        fenced = enclosed(nodes.reshape(grid.shape), planes, section.at_toe)
        if not _distance(section, near, grid[fenced]).any():
            errors = _misses(mesh, vertices, samples[distance == 0])[2]
            return Facets(
                vertices, mesh.simplices, near, tolerance_m, float(errors.max(initial=0)), core & ~fenced
            )
        near = near | fenced


def _refined(vertices: Array, samples: Array, allowed: Array, is_eligible: Array, most: int) -> Array:
    samples, allowed = samples[is_eligible], allowed[is_eligible]
    while len(vertices) <= most / 2:
        facet, _, errors = _misses(Delaunay(vertices[:, :2]), vertices, samples)
        missed = np.flatnonzero(errors > allowed)
        missed = missed[KDTree(vertices[:, :2]).query(samples[missed, :2])[0] > allowed[missed] / 2]
        if not len(missed):
            break
        excess = errors[missed] / allowed[missed]
        missed = missed[np.argsort(-excess, kind="stable")][: np.count_nonzero(excess > excess.max() / 2)]
        worst = missed[np.sort(np.unique(facet[missed], return_index=True)[1])]
        # Facets on either side of a missed crest choose nearly the same point; one will do.
        apart = np.linalg.norm(samples[worst, None, :2] - samples[worst, :2], axis=2)
        crowded = np.tril(apart < 4 * allowed[worst], -1).any(axis=1)
        vertices = np.vstack([vertices, samples[worst[~crowded]]])
    return vertices


def _misses(mesh: Delaunay, vertices: Array, points: Array) -> tuple[Array, Array, Array]:
    """The facet under each point, the point's height above it, and its distance from it."""
    normals = area_vectors(vertices[mesh.simplices])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    facet = mesh.find_simplex(points[:, :2] * (1 - 1e-8))
    offsets = np.einsum("ij,ij->i", normals, vertices[mesh.simplices[:, 0]])
    heights = (np.einsum("ij,ij->i", points, normals[facet]) - offsets[facet]) / normals[facet, 2]
    # A needle that stands on edge is close to everything, so its steepness counts only so far.
    return facet, heights, np.abs(heights) * np.abs(normals[facet, 2]).clip(0.2)
