"""From the geometry's tables to a solid and its joints, for each form of slope."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from backanalysis.case.geometry_tables import BenchedSlope, JointTable, PlainSlope, Slope, SurveyedSlope
from backanalysis.files.surfaces import Surface, read_surface
from backanalysis.slope import solids
from backanalysis.slope.model import Array
from backanalysis.slope.orientation import format_orientation, upward_normal
from backanalysis.slope.planes import Frame, GeometryError, Plane, best_plane
from backanalysis.slope.rock_mass import Layout
from backanalysis.slope.snapping import behind_buried_tips, snap_to_toes
from backanalysis.slope.solids import Joint

if TYPE_CHECKING:
    from backanalysis.slope.facets import Facets
    from backanalysis.slope.survey import Section

# Blocks are sought this many wall heights along, behind and below a benched wall.
SEARCH_HEIGHTS = 6
# A wedge whose tip lies under a toe by less than this share of the wall's height is warned of.
BURIED_SHARE = 0.01
DISC_CORNERS = 12
# Unless a limit is stated, a joint's points may stray from its plane by this share of their extent.
MISFIT_SHARE = 0.02


@dataclass(frozen=True, eq=False)
class PlacedJoint:
    """A joint's plane in the case's coordinates."""

    table: JointTable
    normal: Array
    point: Array
    outline: Array | None = None
    note: str = ""

    def in_frame(self, frame: Frame) -> Joint:
        name, plane = self.table.name, frame.plane(self.normal, self.point)
        if self.table.radius_m:
            return Joint(name, plane, plane.disc(frame.inward(self.point), self.table.radius_m, DISC_CORNERS))
        return Joint(name, plane, None if self.outline is None else frame.inward(self.outline))


def place_joints(slope: Slope, tables: Sequence[JointTable], folder: Path) -> list[PlacedJoint]:
    placed = []
    for number, table in enumerate(tables, start=1):
        if table.orientation:
            point = np.array(table.point or slope.toe)
            placed.append(PlacedJoint(table, upward_normal(*table.orientation), point))
        elif table.surface:
            wireframe = read_surface(folder / table.surface, getattr(slope, "units", None))
            placed.append(_fitted(table, wireframe.points, f"joints[{number}].surface"))
        else:
            placed.append(_fitted(table, np.array(table.points), f"joints[{number}].points"))
    return placed


def _fitted(table: JointTable, points: Array, field: str) -> PlacedJoint:
    middle = points.mean(axis=0)
    plane = best_plane(points - middle)
    misfits, flat = np.abs(plane.height(points - middle)), (points - middle) @ plane.axes().T
    length, width = np.ptp(flat @ np.linalg.svd(flat, full_matrices=False)[2].T, axis=0)
    limit = MISFIT_SHARE * length if table.max_misfit_m is None else table.max_misfit_m
    if misfits.max() > limit + 1e-6:
        worst = "({:.1f}, {:.1f}, {:.1f})".format(*points[misfits.argmax()])
        raise GeometryError(
            f"{field}: {table.name} is not a plane: the misfit is {misfits.max():.2f} m at {worst}, and "
            f"{np.sqrt(np.mean(misfits**2)):.2f} m RMS, against a limit of {limit:.2f} m; "
            "keep the part at the failure, or raise max_misfit_m"
        )
    if width <= max(5 * misfits.max(), MISFIT_SHARE * length):
        raise GeometryError(f"{field}: the points of {table.name} lie along a line, which fixes no plane")
    outline = None
    if table.ends_at_outline:
        import shapely

        hull = shapely.linestrings(flat).convex_hull.simplify(1e-3 * length)
        outline = middle + shapely.get_coordinates(hull)[:-1] @ plane.axes()
    note = f"{table.name} fits the plane {format_orientation(plane.normal)} within {misfits.max():.2f} m."
    return PlacedJoint(table, plane.normal, middle, outline, note)


def lay_out(slope: Slope, tables: Sequence[JointTable], folder: Path) -> Layout:
    placed = place_joints(slope, tables, folder)
    if isinstance(slope, PlainSlope):
        return _single_block(slope, placed)
    layout = _benches(slope, placed) if isinstance(slope, BenchedSlope) else _survey(slope, placed, folder)
    return replace(layout, notes=[*(joint.note for joint in placed if joint.note), *layout.notes])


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
    joints, moves = snap_to_toes([joint.in_frame(frame) for joint in placed], toes, half_length, slope.snap_m)
    whole = solids.benched_wall(profile, low, high)
    return Layout(
        frame,
        whole,
        joints,
        resolved_m3=(height / 1000) ** 3,
        trimmed=partial(solids.trimmed_wall, profile, low, high),
        warnings=moves,
        nearly_free=behind_buried_tips(joints, toes, half_length, BURIED_SHARE * height),
    )


def _survey(slope: SurveyedSlope, placed: Sequence[PlacedJoint], folder: Path) -> Layout:
    from backanalysis.slope.facets import Overhang
    from backanalysis.slope.survey import cut_sections

    surface = read_surface(folder / slope.surface, slope.units)
    after = read_surface(folder / slope.after, slope.units) if slope.after else None
    faults: list[GeometryError] = []
    for section in cut_sections(surface, slope.centre, slope.size_m, slope.view, slope.toe):
        try:
            return _surveyed_section(slope, placed, section, after, surface.rounding)
        except GeometryError as fault:
            faults.append(fault)
            if not isinstance(faults[0], Overhang):
                break
    raise faults[0]


def _surveyed_section(
    slope: SurveyedSlope,
    placed: Sequence[PlacedJoint],
    section: Section,
    after: Surface | None,
    rounding_m: float,
) -> Layout:
    from backanalysis.slope.facets import simplify
    from backanalysis.slope.survey import amid_enclosed

    frame = section.frame
    joints, moves = snap_to_toes([joint.in_frame(frame) for joint in placed], section.toes, 0, slope.snap_m)
    facets = simplify(section, [joint.plane for joint in joints], slope.tolerance_m)
    if rounding_m > 2 * facets.tolerance_m:
        raise GeometryError(
            f"slope.surface: its coordinates are rounded to {rounding_m:g} m, too coarse for a tolerance of "
            f"{facets.tolerance_m:.2g} m; export it as DXF, or accept tolerance_m = {rounding_m / 2:g}"
        )
    endless = [joint.plane for joint in joints if joint.outline is None]
    failed_m3 = section.lost_volume(after, facets.near, facets.tolerance_m / 2) if after else None
    return Layout(
        frame,
        facets.solid(section),
        joints,
        resolved_m3=(2 * facets.tolerance_m) ** 3,
        notes=[_describe_section(section, facets)],
        warnings=[*moves, *_survey_warnings(section, facets, slope.tolerance_m)],
        failed_volume_m3=failed_m3,
        nearly_free=amid_enclosed(section, endless, facets.tolerance_m) if endless else (),
    )


def _describe_section(section: Section, facets: Facets) -> str:
    frame = section.frame
    seen = f", seen square on to {format_orientation(frame.axes[2])}," * bool(frame.axes[2, 2] < 1)
    length, width = 2 * section.half_size
    height = np.ptp(section.samples @ frame.down)
    return (
        f"The section is {length:.4g} m by {width:.4g} m, and {height:.3g} m high. "
        f"The survey{seen} was simplified to {len(facets.triangles):,} facets, "
        f"which lie within {facets.error_m:.2g} m of it at the blocks."
    )


def _survey_warnings(section: Section, facets: Facets, tolerance_m: float | None) -> Iterator[str]:
    if tolerance_m and facets.error_m > 1.5 * tolerance_m:
        yield f"The surface is too rough or steep in places to follow within {tolerance_m:g} m."
    if section.gaps.any():
        place = section.frame.place(section.grid.reshape(-1, 3)[section.gaps.argmax()])
        yield (
            f"The survey leaves {max(np.mean(section.gaps > 0), 0.01):.0%} of the section bare, "
            f"away from the blocks, as at {place}. The ground there is guessed."
        )
