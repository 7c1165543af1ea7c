"""The uncut rock and the joints that will cut it, in the wall's frame, for slopes given by angles."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np

from backanalysis.slope.model import Array
from backanalysis.slope.planes import GeometryError, Plane, best_plane, box_planes, clip

# Rock around the loose blocks, as a share of their size.
MARGIN = 0.5
MAX_WEDGE_ASPECT = 100
_TOE = np.zeros(3)


@dataclass(frozen=True, eq=False)
class Solid:
    """A polyhedron. What lies on `base` or `sides` is held, what lies on `rollers` is held along x alone."""

    points: Array
    faces: list[list[int]]
    base: Plane
    sides: Sequence[Plane]
    rollers: Sequence[Plane] = ()

    @property
    def size(self) -> float:
        return float(np.linalg.norm(np.ptp(self.points, axis=0)))

    def contains(self, points: Array) -> Array:
        """Whether an odd number of faces lies above each point."""
        import shapely

        inside = np.zeros(len(points), bool)
        for corners in (self.points[face] for face in self.faces):
            is_under = shapely.contains_xy(shapely.polygons(corners[:, :2]), points[:, :2])
            inside ^= is_under & (best_plane(corners).height(points) < 0)
        return inside


@dataclass(frozen=True, eq=False)
class Joint:
    """A plane that runs through all the rock, unless it has a convex `outline` or ends at `limits`."""

    name: str
    plane: Plane
    outline: Array | None = None
    limits: Sequence[Plane] = ()

    def polygon(self, solid: Solid) -> Array:
        low, high = solid.points.min(axis=0), solid.points.max(axis=0)
        whole = self.plane.disc((low + high) / 2, solid.size) if self.outline is None else self.outline
        spare = 0.02 * solid.size
        return clip(whole, [*self.limits, *box_planes(low - spare, high + spare)])


def meeting_points(joints: Sequence[Joint], solid: Solid) -> Array:
    """Where three joints cross, in the box around the solid."""
    triples = np.reshape(list(combinations(range(len(joints)), 3)), (-1, 3)).astype(int)
    normals = np.array([joint.plane.normal for joint in joints])
    offsets = np.array([joint.plane.offset for joint in joints])
    triples = triples[np.abs(np.linalg.det(normals[triples])) > 1e-9]
    points = np.linalg.solve(normals[triples], offsets[triples, None])[..., 0]
    kept = ((points > solid.points.min(axis=0)) & (points < solid.points.max(axis=0))).all(axis=1)
    for index, joint in enumerate(joints):
        if joint.outline is not None:
            edges = np.roll(joint.outline, -1, axis=0) - joint.outline
            is_on = (triples == index).any(axis=1)
            turns = np.cross(edges, points[is_on, None] - joint.outline) @ joint.plane.normal
            kept[is_on] &= (turns > 0).all(axis=1) | (turns < 0).all(axis=1)
    return points[kept]


def crossings_on_slices(joints: Sequence[Joint], solid: Solid) -> Iterator[Array]:
    """For each of a few slices through the solid's box, the points where two endless joints cross on it."""
    planes = [joint.plane for joint in joints if joint.outline is None]
    rows = np.array([[*plane.normal, plane.offset] for plane in planes]).reshape(-1, 4)
    pairs = rows[np.transpose(np.triu_indices(len(rows), 1))]
    for share, axis in product((0.25, 0.5, 0.75), np.eye(3)):
        level = axis @ (solid.points.min(axis=0) + share * np.ptp(solid.points, axis=0))
        systems = np.insert(pairs, 0, [*axis, level], axis=1)
        systems = systems[np.abs(np.linalg.det(systems[..., :3])) > 1e-9]
        yield np.unique(np.linalg.solve(systems[..., :3], systems[..., 3:])[..., 0].round(6), axis=0)


def wedge_corners(face: Array, upper: Array, joints: Array, height_m: float, to_apex: bool) -> Array:
    """The toe, where each joint meets the crest, and the apex, from the four planes' normals."""
    edges = np.array([np.cross(joints[0], face), np.cross(joints[1], face), np.cross(*joints)])
    lengths = np.linalg.norm(edges, axis=1)
    if lengths.min() < 1e-6:
        raise GeometryError("joints: no wedge forms, since a joint is parallel to the other or to the face")
    rises = edges @ upper
    if (np.abs(rises) < lengths / MAX_WEDGE_ASPECT).any():
        raise GeometryError(
            "joints: no wedge forms, since a joint's trace or the line of intersection never reaches the "
            "upper face; for sliding on one plane, give slope.thickness_m and one joint"
        )
    corners = edges / rises[:, None]
    if corners[2] @ face > -1e-3 * np.linalg.norm(corners[2]):
        raise GeometryError(
            "joints: no block is removable, since the joints' line of intersection does not run from the "
            "face to the upper face: it must plunge out of the slope, less steeply than the face. "
            f"{_describe_plunge(edges[2], face)} Is each orientation a dip direction, and not a strike?"
        )
    datum = corners[2 if to_apex else 0]
    if datum[2] < np.linalg.norm(datum) / MAX_WEDGE_ASPECT:
        raise GeometryError("slope.height_m: the point to which it is measured does not lie above the toe")
    return np.vstack([_TOE, corners * height_m / datum[2]])


def _describe_plunge(line: Array, face: Array) -> str:
    along, into, down = line * (1 if line[2] < 0 else -1) * [1, 1, -1]
    plunge, turn = np.arctan2(down, np.hypot(along, into)), np.arctan2(abs(along), -into)
    apparent = np.degrees(np.arctan2(np.hypot(*face[:2]) * np.cos(turn), face[2]))
    return (
        f"It plunges at {np.degrees(plunge):.0f} degrees, {np.degrees(turn):.0f} from the face's direction, "
        + (f"where the face dips at {apparent:.0f}." if apparent > 0 else "so into the slope.")
    )


def section_corners(face: Array, upper: Array, joint: Array, height_m: float) -> Array:
    """The toe, the crest and the joint's top in the plane x = 0, from the three planes' normals."""
    up_face, up_joint = np.cross(face, [1, 0, 0]), np.cross(joint, [1, 0, 0])
    if min(up_face @ upper, up_joint @ upper, -up_joint @ face) < 1 / MAX_WEDGE_ASPECT:
        raise GeometryError(
            "joints: no block is removable: the joint must dip out of the slope, less steeply than the "
            "face and more steeply than the upper face"
        )
    crest = up_face * height_m / up_face[2]
    return np.array([_TOE, crest, up_joint * (crest @ upper) / (up_joint @ upper)])


def plain_slope(face: Array, upper: Array, corners: Array, thickness_m: float | None = None) -> Solid:
    """The rock around a block's `corners`; with a thickness, a slab between rollers."""
    spare = MARGIN * np.ptp(corners, axis=0).mean()
    low, high = corners.min(axis=0) - spare, corners.max(axis=0) + spare
    if thickness_m is not None:
        low[0], high[0] = -thickness_m / 2, thickness_m / 2
    left, _, base, right, back, _ = box_planes(low, high)
    planes = [Plane(face, 0.0), Plane.through(corners[1], upper), left, right, back, base]
    reach = 100 * float(np.linalg.norm(high - low))
    polygons = [clip(plane.disc(_TOE, reach), [p for p in planes if p is not plane]) for plane in planes]
    points, faces = _joined([polygon for polygon in polygons if len(polygon)], 1e-9 * reach)
    if thickness_m is None:
        return Solid(points, faces, base, (left, right, back))
    return Solid(points, faces, base, (back,), (left, right))


def bounding_joints(names: Sequence[str], planes: Sequence[Plane], inside: Array) -> list[Joint]:
    """Joints that end at each other, and so bound only the block around the point `inside`."""
    limits = [plane.keeping(inside) for plane in planes]
    return [
        Joint(name, plane, limits=limits[:index] + limits[index + 1 :])
        for index, (name, plane) in enumerate(zip(names, planes, strict=True))
    ]


def bench_profile(dip_deg: float, benches: int, height_m: float, berm_m: float) -> Array:
    """The (y, z) of each bench's toe and crest, upwards from the lowest toe."""
    run = height_m / np.tan(np.radians(dip_deg))
    toes = np.arange(benches)[:, None] * [run + berm_m, height_m]
    return np.stack([toes, toes + [run, height_m]], axis=1).reshape(-1, 2)


def benched_wall(profile: Array, low: Array, high: Array) -> Solid:
    """The wall between a floor and a level top, within a box that encloses the whole profile."""
    ends = [[high[1], profile[-1, 1]], [high[1], low[2]], [low[1], low[2]], [low[1], 0]]
    outline = np.vstack([profile, ends])
    count = len(outline)
    points = np.vstack([np.column_stack([np.full(count, x), outline]) for x in (low[0], high[0])])
    strips = [[i, (i + 1) % count, (i + 1) % count + count, i + count] for i in range(count)]
    left, front, base, right, back, _ = box_planes(low, high)
    faces = [*strips, list(range(count)), list(range(count, 2 * count))]
    return Solid(points, faces, base, (left, right, front, back))


def trimmed_wall(profile: Array, low: Array, high: Array, corners: Array) -> Solid:
    """The part of `benched_wall` that holds the whole profile, and the blocks with these `corners`."""
    spare = MARGIN * np.ptp(corners, axis=0).mean()
    least, most = corners.min(axis=0), corners.max(axis=0)
    least[1:], most[1] = least[1:].clip(max=0), max(most[1], profile[-1, 0])
    return benched_wall(profile, np.maximum(least - spare, low), np.minimum(most + spare, high))


def _joined(polygons: list[Array], tolerance: float) -> tuple[Array, list[list[int]]]:
    corners = np.vstack(polygons)
    first_alike = (np.linalg.norm(corners[:, None] - corners, axis=2) < tolerance).argmax(axis=1)
    kept, numbers = np.unique(first_alike, return_inverse=True)
    ends = np.cumsum([len(polygon) for polygon in polygons])[:-1]
    return corners[kept], [list(dict.fromkeys(face.tolist())) for face in np.split(numbers, ends)]
