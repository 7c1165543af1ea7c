"""From the geometry's tables to a solid and its joints, for each form of slope."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from backanalysis.case.geometry_tables import BenchedSlope, JointTable, PlainSlope, Slope
from backanalysis.slope import solids
from backanalysis.slope.model import Array
from backanalysis.slope.orientation import upward_normal
from backanalysis.slope.planes import Frame, GeometryError, Plane
from backanalysis.slope.rock_mass import Layout
from backanalysis.slope.snapping import snap_to_toes
from backanalysis.slope.solids import Joint, Solid

# Blocks are sought this many wall heights along, behind and below a benched wall.
SEARCH_HEIGHTS = 6
DISC_CORNERS = 12


@dataclass(frozen=True, eq=False)
class PlacedJoint:
    """A joint's plane in the case's coordinates."""

    table: JointTable
    normal: Array
    point: Array

    def in_frame(self, frame: Frame) -> Joint:
        plane, radius = frame.plane(self.normal, self.point), self.table.radius_m
        outline = plane.disc(frame.inward(self.point), radius, DISC_CORNERS) if radius else None
        return Joint(self.table.name, plane, outline)


def place_joint(slope: Slope, joints: Sequence[JointTable], index: int, folder: Path) -> PlacedJoint:
    table = joints[index]
    return PlacedJoint(table, upward_normal(*table.orientation), np.array(table.point or slope.toe))


def lay_out(slope: Slope, joints: Sequence[JointTable], folder: Path) -> Layout:
    placed = [place_joint(slope, joints, index, folder) for index in range(len(joints))]
    if isinstance(slope, PlainSlope):
        return _single_block(slope, placed)
    return _benches(slope, placed)


def _single_block(slope: PlainSlope, joints: Sequence[PlacedJoint]) -> Layout:
    frame = Frame.facing(slope.toe, slope.face[1])
    face, upper = (frame.axes @ upward_normal(*plane) for plane in (slope.face, slope.upper_face))
    planes = [frame.plane(joint.normal, joint.point) for joint in joints]
    sliding = np.array([p.normal for p, j in zip(planes, joints, strict=True) if not j.table.tension_crack])
    if slope.thickness_m is None:
        corners = solids.wedge_corners(face, upper, sliding, slope.height_m, slope.height_datum == "apex")
    else:
        corners = solids.section_corners(face, upper, sliding[0], slope.height_m)
    for index, joint in enumerate(joints):
        if joint.table.tension_crack:
            planes[index] = _crack(planes[index], joint.table.distance_m, corners, index)
    solid = solids.plain_slope(face, upper, corners, slope.thickness_m)
    by_the_toe = 1e-6 * corners.mean(axis=0)
    bounding = solids.bounding_joints([joint.table.name for joint in joints], planes, by_the_toe)
    return Layout(frame, solid, bounding, ("wedge" if slope.thickness_m is None else "block", "rock"))


def _crack(plane: Plane, distance_m: float | None, corners: Array, index: int) -> Plane:
    toe, crest, apex = corners[[0, 1, -1]]
    trace = apex - crest
    # Along the first joint's trace on a wedge, but horizontally in a section.
    length = float(np.linalg.norm(trace) if len(corners) == 4 else trace[1])
    if distance_m is not None:
        plane = Plane.through(crest + trace * distance_m / length, plane.normal)
    if plane.height(toe) * plane.height(apex) > -1e-4 * length**2:
        raise GeometryError(
            f"joints[{index + 1}]: the tension crack misses the block: it must pass between the toe and "
            f"the block's far end, which is {length:.1f} m from the crest"
        )
    return plane


def _benches(slope: BenchedSlope, placed: Sequence[PlacedJoint]) -> Layout:
    frame = Frame.facing(slope.toe, slope.face[1])
    profile = solids.bench_profile(
        slope.face[0], slope.benches, slope.bench_height_m, slope.berm_width_m or 0
    )
    width, height = profile[-1]
    reach = SEARCH_HEIGHTS * height
    half_length = slope.length_m / 2 if slope.length_m else reach
    low = np.array([-half_length, -reach, -reach])
    high = np.array([half_length, width + (slope.behind_crest_m or reach), height])
    toes = np.column_stack([np.zeros(slope.benches), profile[::2]])
    joints, notes = snap_to_toes([joint.in_frame(frame) for joint in placed], toes, half_length, slope.snap_m)

    def trimmed(corners: Array) -> Solid:
        spare = solids.MARGIN * np.ptp(corners, axis=0).mean()
        least, most = corners.min(axis=0), corners.max(axis=0)
        least[1:], most[1] = least[1:].clip(max=0), max(most[1], width)
        return solids.benched_wall(profile, np.maximum(least - spare, low), np.minimum(most + spare, high))

    return Layout(frame, solids.benched_wall(profile, low, high), joints, trimmed=trimmed, notes=notes)
