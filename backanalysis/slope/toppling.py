"""Edges about which a lone block is free to turn. No joint shears as it does, so no strength resists it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from backanalysis.slope.model import Array, BlockMesh
from backanalysis.slope.overburden import area_vectors

# As a share of the block's size.
_ROUND_OFF = 1e-6


@dataclass(frozen=True)
class Hinge:
    """Turning about the unit `axis` through `point`, by the right hand, opens all the block's joints."""

    block: int
    joint: int
    point: Array
    axis: Array

    def is_driven(self, force_kn: Array, moment_knm: Array) -> bool:
        """Whether a load, whose moment is taken about the origin, turns the block."""
        about_hinge = moment_knm - np.cross(self.point, force_kn)
        return bool(about_hinge @ self.axis > _ROUND_OFF * np.linalg.norm(about_hinge))


def hinges(mesh: BlockMesh, block: int) -> Iterator[Hinge]:
    import shapely

    inside = mesh.joint_face_blocks == block
    around = inside.any(1)
    triangles = mesh.points[np.where(inside[:, 1:], mesh.joint_faces, mesh.joint_faces[:, ::-1])[around]]
    joints, inward = mesh.joint_face_joint[around], _unit(area_vectors(triangles))
    walls = _unit(area_vectors(mesh.points[mesh.support_faces[mesh.support_face_block == block]]))
    slack = _ROUND_OFF * np.ptp(triangles, axis=(0, 1)).max()
    for joint in np.unique(joints).tolist():
        corners = triangles[joints == joint].reshape(-1, 3)
        middle, normal = corners.mean(0), inward[joints == joint][0]
        plane = np.linalg.svd(normal[None])[2][1:]
        hull = shapely.multipoints((corners - middle) @ plane.T).convex_hull.simplify(slack)
        outline = middle + shapely.get_coordinates(hull) @ plane
        for point, edge in zip(outline, _unit(np.diff(outline, axis=0)), strict=False):
            axis = edge * np.sign(np.cross(edge, middle - point) @ normal)
            opening = np.vecdot(np.cross(axis, triangles - point), inward[:, None])
            opens_all = opening.min() > -slack and np.isin(joints, joints[opening.max(1) > slack]).all()
            # The smooth sides of a section let it turn only in its own plane.
            if opens_all and (np.abs(walls @ axis) > 1 - _ROUND_OFF).all():
                yield Hinge(block, joint, point, axis)


def _unit(vectors: Array) -> Array:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
