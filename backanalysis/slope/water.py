"""The two textbook water distributions, as pressure fields that any solver can integrate.

Both peak at one buried point of a convex block and fall linearly to zero wherever its joints meet the
ground. That gives the published means: a third of the peak on a wedge's faces, and half of it in a section.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from backanalysis.slope.model import Array, BlockMesh
from backanalysis.slope.overburden import area_vectors, ground_above

_FLATNESS = 1e-5


class NotATextbookBlock(ValueError):
    """The block lacks the shape for which the distribution is defined."""


@dataclass(frozen=True)
class Tent:
    """A field that is 1 at `peak`, 0 on the ground and 0 outside the block. `head_m` is the peak's head.

    Planes are rows of an outward unit normal and its offset.
    """

    peak: Array
    head_m: float
    ground: Array
    joints: Array
    tolerance_m: float

    def __call__(self, points: Array) -> Array:
        share = (_depths(self.ground, points) / _depths(self.ground, self.peak)).min(-1)
        return share.clip(0) * (_depths(self.joints, points).min(-1) > -self.tolerance_m)


def saturated_tent(mesh: BlockMesh, blocks: Collection[int]) -> Tent:
    """Water enters at the top and drains at the toe; the head peaks halfway, at half the height."""
    faces, joints = _joint_walls(mesh, blocks)
    on_each = [set(faces[joints == joint].ravel()) for joint in np.unique(joints)]
    if len(on_each) > 2 or not (on_all := set.intersection(*on_each)):
        raise NotATextbookBlock("it must rest on one joint, or on two that meet")
    keel = mesh.points[sorted(on_all)]
    toe, apex = keel[keel[:, 2].argmin()], keel[keel[:, 2].argmax()]
    return _tent(mesh, blocks, (toe + apex) / 2, (apex[2] - toe[2]) / 2)


def filled_crack_tent(mesh: BlockMesh, blocks: Collection[int], is_crack: Array) -> Tent:
    """Water stands in the tension crack; the head peaks at its lowest corner, at that corner's depth."""
    faces, joints = _joint_walls(mesh, blocks)
    if len(np.unique(joints[is_crack[joints]])) != 1:
        raise NotATextbookBlock("exactly one tension crack must bound it")
    corners = mesh.points[faces[is_crack[joints]].ravel()]
    lowest = corners[corners[:, 2].argmin()]
    surface = ground_above(mesh.points[mesh.ground_faces], lowest[None])[0]
    return _tent(mesh, blocks, lowest, surface - lowest[2])


def _tent(mesh: BlockMesh, blocks: Collection[int], peak: Array, head_m: float) -> Tent:
    walls = _joint_walls(mesh, blocks)[0]
    exposed = mesh.ground_faces[np.isin(mesh.ground_face_block, list(blocks))]
    corners = mesh.points[np.union1d(walls, exposed)]
    tolerance_m = _FLATNESS * float(np.ptp(corners, axis=0).max())
    ground, joints = (_planes(mesh.points[faces], corners, tolerance_m) for faces in (exposed, walls))
    if not len(ground) or _depths(ground, peak).min() <= tolerance_m:
        raise NotATextbookBlock("the point of highest pressure must lie below the ground")
    return Tent(peak, float(head_m), ground, joints, tolerance_m)


def _joint_walls(mesh: BlockMesh, blocks: Collection[int]) -> tuple[Array, Array]:
    """The joint faces around the blocks, turned to face outwards, and the joint of each."""
    inside = np.isin(mesh.joint_face_blocks, list(blocks))
    bounds = inside[:, 0] != inside[:, 1]
    faces = np.where(inside[:, :1], mesh.joint_faces, mesh.joint_faces[:, ::-1])
    return faces[bounds], mesh.joint_face_joint[bounds]


def _planes(triangles: Array, corners: Array, tolerance_m: float) -> Array:
    """The distinct planes of a convex block's triangles."""
    planes = []
    while len(triangles):
        largest = triangles[[np.linalg.norm(area_vectors(triangles), axis=1).argmax()]]
        normal = area_vectors(largest)[0]
        normal /= np.linalg.norm(normal)
        offset = normal @ largest[0, 0]
        if (corners @ normal).max() > offset + tolerance_m:
            raise NotATextbookBlock("it must be one convex block, under a plain face without benches")
        planes.append([*normal, offset])
        triangles = triangles[np.abs(triangles @ normal - offset).max(1) > tolerance_m]
    return np.reshape(planes, (-1, 4))


def _depths(planes: Array, points: Array) -> Array:
    return planes[:, 3] - points @ planes[:, :3].T
