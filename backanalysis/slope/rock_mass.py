"""The whole way from a solid and its joints to named blocks and their mesh."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from backanalysis.slope.blocks import Assembly, Block, Locked, without_slivers
from backanalysis.slope.cutting import Cutter, open_cutter
from backanalysis.slope.model import Array, BlockMesh
from backanalysis.slope.observed import Observed, compared_volumes, observed_blocks
from backanalysis.slope.phrases import describe_volume, listed
from backanalysis.slope.planes import Frame, GeometryError, Plane
from backanalysis.slope.sizing import coarseness_warnings, default_size, element_sizes
from backanalysis.slope.solids import Joint, Solid, crossings_on_slices, meeting_points

MAX_BLOCKS = 500
SLIVER_SHARE = 0.01
NOTICEABLE_M3 = 1.0


@dataclass(frozen=True, eq=False)
class Layout:
    """A slope before it is cut.

    `trimmed(corners)` gives a smaller solid around the removable blocks, once their corners are known.
    Blocks under `resolved_m3` are artefacts of the description, and are treated as slivers.
    `nearly_free` holds points on ground that the joints fence off, or would but for a small error.
    """

    frame: Frame
    solid: Solid
    joints: Sequence[Joint]
    block_names: Sequence[str] = ()
    resolved_m3: float = 0.0
    trimmed: Callable[[Array], Solid] | None = None
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()
    failed_volume_m3: float | None = None
    nearly_free: Array | Sequence[Array] = ()


@dataclass(frozen=True, eq=False)
class RockMass:
    """The mesh and the blocks' centroids are measured from `origin`, a point in the case's coordinates.

    `mesh_size_m` is the size at the removable blocks; a coarse mesh reports the one that it passed over.
    """

    mesh: BlockMesh
    mesh_size_m: float
    blocks: tuple[Block, ...]
    origin: Array
    observed_blocks: frozenset[int] | None
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    failed_volume_m3: float | None


def cut_rock(
    layout: Layout, observed: Observed, interfaces: Sequence[Plane], mesh_size_m: float | None, coarse: bool
) -> RockMass:
    _refuse_twins(layout)
    _refuse_crowds(layout)
    with open_cutter() as cutter:
        assembly, unfinished, left_out = _find_blocks(cutter, layout, interfaces)
        least_m3 = max(observed.min_volume_m3, layout.resolved_m3)
        assembly, welded, removed = without_slivers(assembly, least_m3)
        if not assembly.removable.any():
            field = "failure.min_volume_m3" if observed.min_volume_m3 == least_m3 else "joints"
            raise GeometryError(f"{field}: no removable block is as large as {describe_volume(least_m3)} m3")
        assembly = assembly.in_order()
        names = layout.block_names or [f"block {number}" for number in range(1, assembly.count + 1)]
        blocks = assembly.blocks(layout.frame, names)
        chosen = observed_blocks(assembly, blocks, observed, layout.frame, unfinished)
        size = mesh_size_m or default_size(assembly)
        if not coarse:
            pieces = cutter.graded_mesh(*element_sizes(assembly, size))
            assembly = Assembly(pieces, layout.joints, assembly.piece_block)
    notes = [*layout.notes, *_sliver_notes(welded, removed)]
    warnings = [*layout.warnings, *left_out, *_sliver_warnings(blocks, removed, observed)]
    warnings += coarseness_warnings(assembly, size)
    if (failed_m3 := layout.failed_volume_m3) is not None:
        agrees, comparison = compared_volumes(failed_m3, blocks, chosen)
        (notes if agrees else warnings).append(comparison)
    mesh, origin = assembly.block_mesh(layout.frame), layout.frame.origin
    return RockMass(mesh, size, blocks, origin, chosen, tuple(notes), tuple(warnings), failed_m3)


def _refuse_twins(layout: Layout) -> None:
    heights = np.array([joint.plane.height(layout.solid.points) for joint in layout.joints])
    for first, second in combinations(range(len(heights)), 2):
        apart = min(np.abs(heights[first] + sign * heights[second]).max() for sign in (1, -1))
        if apart < 1e-5 * layout.solid.size:
            names = f"{layout.joints[first].name} and {layout.joints[second].name}"
            raise GeometryError(f"joints[{second + 1}]: {names} lie in one plane; keep one of them")


def _refuse_crowds(layout: Layout) -> None:
    """Needs no cutting: where three joints cross, or two on a slice, is the lowest point of one block."""
    joints, solid = layout.joints, layout.solid
    for points in (meeting_points(joints, solid), *crossings_on_slices(joints, solid)):
        if len(points) > MAX_BLOCKS:
            step = len(points) // (4 * MAX_BLOCKS) + 1
            _refuse_over_limit(step * int(solid.contains(points[::step]).sum()))


def _refuse_over_limit(blocks: int) -> None:
    if blocks > MAX_BLOCKS:
        raise GeometryError(
            f"joints: they cut about {blocks:,} blocks or more, over the limit of {MAX_BLOCKS}; "
            "keep those near the failure, give them a radius_m, or model less of the wall"
        )


def _find_blocks(
    cutter: Cutter, layout: Layout, interfaces: Sequence[Plane]
) -> tuple[Assembly, list[str], list[str]]:
    """The blocks on the coarsest mesh, the joints that end in rock, and warnings of what is left out."""
    joints = layout.joints
    dangling = cutter.cut(layout.solid, joints, interfaces)
    assembly = Assembly.of(cutter.coarsest_mesh(), joints)
    for index, joint in enumerate(joints):
        if index not in dangling and index not in assembly.pieces.kinds:
            raise GeometryError(f"joints[{index + 1}]: {joint.name} misses the slope; check its position")
    _refuse_over_limit(assembly.count)
    unfinished = sorted(joints[index].name for index in dangling if joints[index].outline is not None)
    if not assembly.removable.any() or (unfinished and not assembly.can_descend(layout.frame.down)):
        raise _nothing_moves(assembly, unfinished, layout.frame.down)
    left_out = list(_left_out(assembly, layout, unfinished))
    if layout.trimmed:
        corners = assembly.pieces.points[assembly.pieces.faces[assembly.faces_of(assembly.removable)]]
        cutter.cut(layout.trimmed(corners.reshape(-1, 3)), joints, interfaces)
        assembly = Assembly.of(cutter.coarsest_mesh(), joints)
    return assembly, unfinished, left_out


def _under_held_rock(assembly: Assembly, down: Array) -> list[str]:
    """Few joints, such that every block that only the model's edge holds rests on one of them."""
    beds = []
    for block in np.flatnonzero(assembly.held_by_edge(down)).tolist():
        walls = [(assembly.joints[joint], above) for joint, above in assembly.walls(block)]
        resting = [joint.name for joint, above in walls if (joint.plane.normal @ down < 0) == above]
        beds.append(sorted(resting or (joint.name for joint, _ in walls)))
    names = []
    while counts := Counter(name for bed in sorted(beds) for name in bed):
        names.append(counts.most_common(1)[0][0])
        beds = [bed for bed in beds if names[-1] not in bed]
    return names


def _nothing_moves(assembly: Assembly, unfinished: Sequence[str], down: Array) -> Exception:
    if unfinished:
        return Locked.beyond("joints", unfinished)
    cause = (
        "the joints free no block that could leave the slope; check their orientations and positions. "
        "Joints that meet under the toe free nothing: slope.toe and slope.snap_m move them onto it"
    )
    if assembly.held_by_edge(down).any():
        cause = (
            "the rock that could move reaches the model's edge, which holds it; "
            "add the joints that release it, or model more of the wall"
        )
    return GeometryError(f"joints: no block is removable: {cause}")


def _left_out(assembly: Assembly, layout: Layout, unfinished: Sequence[str]) -> Iterator[str]:
    held = _under_held_rock(assembly, layout.frame.down)
    barely_held = [
        layout.frame.place(point)
        for point in layout.nearly_free
        if assembly.is_open_to_edge(assembly.nearest_block(point)[0], point)
    ]
    if held:
        yield (
            f"More rock could slide on {listed(held, 3)}, but it touches the model's boundary, "
            "which holds it. The result covers only the loose blocks."
        )
    if barely_held:
        yield (
            f"The joints all but free the rock at {listed(barely_held, 3)}. Only a thin lip holds it, which "
            "cannot break in this model, so the result does not cover it. To free it, move its joints up, or "
            "onto the toe with slope.toe and slope.snap_m."
        )
    if unfinished:
        yield (
            f"Joints that end in intact rock free nothing there: {listed(unfinished)}. "
            "The rock on them is locked, has no SRF, and is not shown to be safe."
        )


def _sliver_warnings(blocks: Sequence[Block], removed: Sequence[float], observed: Observed) -> Iterator[str]:
    largest = blocks[0].volume_m3
    if slivers := [b for b in blocks if b.removable and b.volume_m3 < SLIVER_SHARE * largest]:
        yield (
            f"Slivers may fail before the block of interest: "
            f"{listed([f'{b.name} ({describe_volume(b.volume_m3)} m3)' for b in slivers])}. "
            "Set failure.min_volume_m3 to leave them out."
        )
    if (lost_m3 := max(removed, default=0)) > max(observed.min_volume_m3, NOTICEABLE_M3):
        yield (
            f"Removable blocks of up to {describe_volume(lost_m3)} m3 are too small for this model, and were "
            "taken away unassessed. Lower slope.tolerance_m to keep them, or set failure.min_volume_m3 to "
            "accept it."
        )


def _sliver_notes(welded: Sequence[float], removed: Sequence[float]) -> Iterator[str]:
    for volumes, fate in ((welded, "welded to a loose neighbour"), (removed, "taken away")):
        if volumes:
            yield f"Slivers {fate}: {len(volumes)}, of {describe_volume(sum(volumes))} m3 in all."
