"""A section of a surveyed wall, seen as heights over the plan of its frame."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from backanalysis.files.surfaces import Surface
from backanalysis.slope.model import Array
from backanalysis.slope.orientation import dip_and_direction
from backanalysis.slope.overburden import area_vectors
from backanalysis.slope.planes import Frame, GeometryError, Plane, best_plane, edge_lengths, halves

# A wall steeper than this overall is seen square on, since from above it would hide itself.
CLIFF_DEG = 60
# The tilts from which a wall that overhangs is tried next.
OTHER_VIEWS_DEG = (45, 25, 65)
GRID_STEPS = 250
MAX_SAMPLES = 400_000
MAX_SPREAD_POINTS = 5_000_000
# A thin triangle of this many spacings in length is sampled along its edges, since its halves stay as thin.
_NEEDLE_SPACINGS = 8, 500
# Gaps in the survey are bridged up to this share of the section's diagonal, in radius.
BRIDGED_SHARE = 0.02


@dataclass(frozen=True, eq=False)
class Section:
    """The survey's points within `half_size` of the frame's origin, in x and y, and any stated toe."""

    frame: Frame
    half_size: Array
    samples: Array
    toes: Array

    @property
    def step(self) -> float:
        return 2 * float(np.linalg.norm(self.half_size)) / GRID_STEPS

    @cached_property
    def plan(self) -> KDTree:
        return KDTree(self.samples[:, :2])

    @cached_property
    def grid(self) -> Array:
        """Points (rows, columns, 3) from edge to edge, each at the height of the nearest sample."""
        lines = [np.linspace(-half, half, max(3, round(2 * half / self.step))) for half in self.half_size]
        nodes = np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1)
        return np.dstack([nodes, self.samples[self.plan.query(nodes)[1], 2]])

    @cached_property
    def spacing(self) -> float:
        """The usual distance between samples."""
        some = self.samples[:: len(self.samples) // 2000 + 1, :2]
        return float(np.median(self.plan.query(some, k=[5])[0]))

    @cached_property
    def gaps(self) -> Array:
        """Each node's distance from the survey, or 0 where that is small enough to bridge."""
        distances = self.plan.query(self.grid[..., :2])[0]
        bridged = max(2 * self.spacing, BRIDGED_SHARE * GRID_STEPS * self.step)
        return np.where(distances > bridged, distances, 0)

    @cached_property
    def at_toe(self) -> Array:
        """The nodes around the toe, where traces meet in a point that no grid can resolve."""
        distances = np.linalg.norm(self.grid[..., None, :2] - self.toes[:, :2], axis=-1)
        return (distances < 2 * self.step).any(axis=-1)

    def lost_volume(self, after: Surface, near: Array, noise_m: float) -> float:
        """The largest hollow, deeper than the noise, that a later survey shows at the nodes `near`."""
        later = replace(self, samples=_samples(after, self.frame, self.half_size, "slope.after"))
        if later.gaps[near].any():
            raise GeometryError("slope.after: the later survey does not cover the blocks")
        loss = np.nan_to_num(self._interpolated() - later._interpolated())
        hollows, _ = ndimage.label(loss > noise_m)
        depths = ndimage.sum_labels(loss, hollows, np.setdiff1d(hollows[near], 0))
        return float(depths.max(initial=0) * np.prod((self.grid[1, 1] - self.grid[0, 0])[:2]))

    def _interpolated(self) -> Array:
        """The height at each node. Only the samples nearest to nodes are joined up, as all would be slow."""
        from scipy.interpolate import griddata

        nodes = self.grid[..., :2]
        nearest = self.samples[np.unique(self.plan.query(nodes)[1])]
        return griddata(nearest[:, :2], nearest[:, 2], nodes)


def cut_sections(
    surface: Surface,
    centre: Sequence[float] | None,
    size_m: Sequence[float] | None,
    view: Sequence[float] | None,
    toe: Sequence[float] | None,
) -> Iterator[Section]:
    """The part of `size_m`, along the wall and across it, around `centre`; or else the whole survey.

    It is given as seen from the stated `view`, or else from each that may suit, the likeliest first.
    """
    if size_m is None:
        _refuse_stray_heights(surface.points)
    middle = surface.points.mean(axis=0) if centre is None else np.array(centre)
    reach = np.ptp(surface.points, axis=0).max() if size_m is None else max(size_m) / 2
    around = _samples(surface, Frame(middle, np.eye(3)), np.full(2, reach), "slope.centre")
    if size_m is not None:
        around = around[np.hypot(*around[:, :2].T) <= reach]
        if len(around) < 5:
            raise _off_survey(surface, "slope.centre")
    dip, direction = map(float, dip_and_direction(best_plane(around).normal))
    views = [view] if view else [(tilt, direction) for tilt in (dip * (dip > CLIFF_DEG), *OTHER_VIEWS_DEG)]
    for tilt, direction in views:
        yield _section(surface, Frame.facing(middle, direction, tilt), size_m, toe)


def _refuse_stray_heights(points: Array) -> None:
    """They would tilt the frame of a whole survey, and so make a wall of its edge."""
    heights = np.sort(points[:, 2])
    below = np.diff(heights).argmax()
    if heights[below + 1] - heights[below] > 2 * np.linalg.norm(np.ptp(points[:, :2], axis=0)):
        raise GeometryError(
            f"slope.surface: its heights leap from {heights[below]:.0f} to {heights[below + 1]:.0f} m, "
            "further than it is wide; remove the stray points"
        )


def _section(
    surface: Surface, frame: Frame, size_m: Sequence[float] | None, toe: Sequence[float] | None
) -> Section:
    frame, half_size = _around_all(surface, frame) if size_m is None else (frame, np.divide(size_m, 2))
    toes = frame.inward(np.reshape(toe or [], (-1, 3)))
    if (np.abs(toes[:, :2]) >= half_size).any():
        raise GeometryError("slope.toe: lies outside the section")
    return Section(frame, half_size, _samples(surface, frame, half_size, "slope.centre"), toes)


def _around_all(surface: Surface, frame: Frame) -> tuple[Frame, Array]:
    """The frame turned and moved to the smallest rectangle that holds the survey, and half its size."""
    import shapely

    plan = frame.inward(surface.points)[:, :2]
    outline = shapely.get_coordinates(shapely.oriented_envelope(shapely.linestrings(plan).convex_hull))
    sides = np.diff(outline, axis=0)
    if len(sides) < 4 or np.linalg.norm(sides, axis=1).min() < 1e-3 * np.abs(sides).max():
        raise GeometryError("slope.surface: its points lie along a line")
    sides /= np.linalg.norm(sides, axis=1, keepdims=True)
    cos, sin = sides[sides[:, 0].argmax()]
    turn = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
    turned = Frame(frame.origin + outline[:4].mean(axis=0) @ frame.axes[:2], turn @ frame.axes)
    return turned, np.abs(turned.inward(surface.points)[:, :2]).max(axis=0)


def _samples(surface: Surface, frame: Frame, half_size: Array, field: str) -> Array:
    """The vertices in the rectangle, and points spread over any triangles too large for them to describe."""
    points = frame.inward(surface.points)
    points = np.vstack([points, _spread_over_large(points[surface.triangles], frame, half_size)])
    points = points[(np.abs(points[:, :2]) <= half_size * (1 + 1e-9)).all(axis=1)]
    if frame.axes[2, 2] < 1:
        # A tilted view also crosses the far side of the pit.
        points = points[np.abs(points[:, 2]) <= 2 * half_size.max()]
    if len(points) < 5:
        raise _off_survey(surface, field)
    if len(points) > MAX_SAMPLES:
        return np.random.default_rng(0).choice(points, MAX_SAMPLES, replace=False)
    return points


def _spread_over_large(triangles: Array, frame: Frame, half_size: Array) -> Array:
    spacing = 4 * float(np.linalg.norm(half_size)) / GRID_STEPS
    triangles = triangles[edge_lengths(triangles).max(axis=1) > spacing]
    points = [np.empty((0, 3))]
    while len(triangles):
        spacings, plan = edge_lengths(triangles).max(axis=1) / spacing, triangles[..., :2]
        long = (spacings > 1) & ((plan.min(axis=1) <= half_size) & (plan.max(axis=1) >= -half_size)).all(1)
        is_thin = 4 * np.linalg.norm(area_vectors(triangles), axis=1) < spacings * spacing**2
        needles = long & is_thin & (spacings == spacings.clip(*_NEEDLE_SPACINGS))
        if sum(map(len, points)) + 3 * len(triangles) + 2 * spacings[needles].sum() > MAX_SPREAD_POINTS:
            ends = triangles.reshape(-1, 3)
            place = frame.place(ends[np.abs(ends[:, 2]).argmax()])
            raise GeometryError(
                f"slope.surface: too many of its triangles are too long to follow, as at {place}; "
                "remove stray vertices, such as heights of 0"
            )
        points += [triangles[spacings <= 1].reshape(-1, 3), _along_edges(triangles[needles], spacing)]
        triangles = halves(triangles[long & ~needles])
    return np.unique(np.vstack(points), axis=0)


def _along_edges(triangles: Array, spacing: float) -> Array:
    starts, ends = triangles.reshape(-1, 3), np.roll(triangles, -1, axis=1).reshape(-1, 3)
    counts = np.ceil(edge_lengths(triangles).ravel() / spacing).astype(int)
    edge = np.repeat(np.arange(len(counts)), counts)
    shares = (np.arange(len(edge)) - (counts.cumsum() - counts)[edge]) / counts[edge]
    return starts[edge] + shares[:, None] * (ends - starts)[edge]


def _off_survey(surface: Surface, field: str) -> GeometryError:
    low, high = surface.points.min(axis=0), surface.points.max(axis=0)
    return GeometryError(
        f"{field}: the survey has no points in the section; in metres it spans "
        f"x {low[0]:.0f} to {high[0]:.0f} and y {low[1]:.0f} to {high[1]:.0f}"
    )


def enclosed(grid: Array, planes: Sequence[Plane], gates: Array) -> Array:
    """The nodes that the joints' traces fence off from the section's edge: where loose blocks can be.

    The nodes that `gates` marks count as part of the fence.
    """
    sides = sum((plane.height(grid) > 0).astype(np.int64) << bit for bit, plane in enumerate(planes))
    nodes = np.arange(gates.size).reshape(gates.shape)
    codes = np.where(gates, -1 - nodes, sides).ravel()
    pairs = [(nodes[1:], nodes[:-1]), (nodes[:, 1:], nodes[:, :-1])]
    pairs += [(nodes[1:, 1:], nodes[:-1, :-1]), (nodes[1:, :-1], nodes[:-1, 1:])]
    links = np.hstack([[first.ravel(), second.ravel()] for first, second in pairs])
    links = links[:, codes[links[0]] == codes[links[1]]]
    graph = coo_array((np.ones(links.shape[1]), tuple(links)), shape=(nodes.size, nodes.size))
    regions = connected_components(graph, directed=False)[1].reshape(nodes.shape)
    return ~np.isin(regions, rim(regions))


def nearly_enclosed(section: Section, planes: Sequence[Plane]) -> Array:
    """The nodes that are fenced off once traces count as wide as the survey is coarse.

    A tip nearer the floor than that may or may not daylight.
    """
    fence = section.at_toe | (_clearance(section, planes) < max(section.step, section.spacing))
    return enclosed(section.grid, planes, fence) & ~fence


def amid_enclosed(section: Section, planes: Sequence[Plane], least_m: float) -> Array:
    """The middle of each nearly enclosed patch of ground, if it lies over `least_m` from every joint."""
    clearance = _clearance(section, planes)
    patches, count = ndimage.label(nearly_enclosed(section, planes) & (clearance > least_m))
    middles = ndimage.maximum_position(clearance, patches, range(1, count + 1))
    return np.reshape([section.grid[middle] for middle in middles], (-1, 3))


def _clearance(section: Section, planes: Sequence[Plane]) -> Array:
    return np.min([np.abs(plane.height(section.grid)) for plane in planes], axis=0)


def rim(grid: Array) -> Array:
    """The values around a grid's edge, in turn."""
    return np.concatenate([grid[:-1, 0], grid[-1, :-1], grid[:0:-1, -1], grid[0, :0:-1]])
