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
from backanalysis.slope.planes import Frame, GeometryError, Plane, spread_over
from backanalysis.slope.solids import Joint, Solid, meeting_points

MAX_BLOCKS = 500
MAX_FINE_FACES = 40_000
# By default, about this many triangles cover the removable blocks.
DEFAULT_FACES = 420
FEWEST_FACES_ON_A_BLOCK = 30
SLIVER_SHARE = 0.01
NOTICEABLE_M3 = 1.0
# A model whose volume is off the surveyed one by more than this factor is probably of another block.
VOLUME_FACTOR = 1.25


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


@dataclass(frozen=True)
class Observed:
    """What is known of the failure: at most one way of naming its blocks, and the least size of interest."""

    block: str | None = None
    joints: frozenset[int] | None = None
    point: Sequence[float] | None = None
    min_volume_m3: float = 0.0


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
        assembly, held, unfinished, barely_held = _find_blocks(cutter, layout, interfaces)
        least_m3 = max(observed.min_volume_m3, layout.resolved_m3)
        assembly, welded, removed = without_slivers(assembly, least_m3)
        if not assembly.removable.any():
            field = "failure.min_volume_m3" if observed.min_volume_m3 == least_m3 else "joints"
            raise GeometryError(f"{field}: no removable block is as large as {_volume(least_m3)}")
        assembly = assembly.in_order()
        names = layout.block_names or [f"block {number}" for number in range(1, assembly.count + 1)]
        blocks = assembly.blocks(layout.frame, names)
        chosen = _observed_blocks(assembly, blocks, observed, layout.frame, unfinished)
        size = mesh_size_m or _size_for(assembly, DEFAULT_FACES)
        if not coarse:
            pieces = cutter.graded_mesh(*_element_sizes(assembly, size))
            assembly = Assembly(pieces, layout.joints, assembly.piece_block)
    notes = [*layout.notes, *_sliver_notes(welded, removed)]
    warnings = [*layout.warnings, *_warnings(blocks, held, unfinished, barely_held)]
    if (lost_m3 := max(removed, default=0)) > max(observed.min_volume_m3, NOTICEABLE_M3):
        warnings.append(
            f"Removable blocks of up to {_volume(lost_m3)} are too small for this model, and were taken away "
            "unassessed. Lower slope.tolerance_m to keep them, or set failure.min_volume_m3 to accept it."
        )
    if (failed_m3 := layout.failed_volume_m3) is not None:
        agrees, comparison = _compared_volumes(failed_m3, blocks, chosen)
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
    """Each point where three joints cross is the lowest of one block, so this needs no cutting."""
    points = meeting_points(layout.joints, layout.solid)
    if len(points) > MAX_BLOCKS:
        step = len(points) // (4 * MAX_BLOCKS) + 1
        _refuse_over_limit(step * int(layout.solid.contains(points[::step]).sum()))


def _refuse_over_limit(blocks: int) -> None:
    if blocks > MAX_BLOCKS:
        raise GeometryError(
            f"joints: they cut about {blocks:,} blocks or more, over the limit of {MAX_BLOCKS}; "
            "keep those near the failure, give them a radius_m, or model less of the wall"
        )


def _find_blocks(
    cutter: Cutter, layout: Layout, interfaces: Sequence[Plane]
) -> tuple[Assembly, list[str], list[str], list[str]]:
    """The blocks on the coarsest mesh, and what they leave out.

    That is the joints under rock that the edge holds, those that end in rock, and places only just held.
    """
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
    held = _under_held_rock(assembly, layout.frame.down)
    barely_held = [
        layout.frame.place(point)
        for point in layout.nearly_free
        if assembly.is_open_to_edge(_nearest_block(assembly, point)[0], point)
    ]
    if layout.trimmed:
        corners = assembly.pieces.points[assembly.pieces.faces[assembly.faces_of(assembly.removable)]]
        cutter.cut(layout.trimmed(corners.reshape(-1, 3)), joints, interfaces)
        assembly = Assembly.of(cutter.coarsest_mesh(), joints)
    return assembly, held, unfinished, barely_held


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


def _locked(field: str, unfinished: Sequence[str]) -> Locked:
    return Locked(
        f"{field}: the block is locked by the intact rock beyond the end of {_listed(unfinished)}. "
        "That rock is elastic in this model, so there is no SRF, and nothing here shows the slope to be "
        "safe. To let it break, extend the joints and give their set a bridge_fraction"
    )


def _nothing_moves(assembly: Assembly, unfinished: Sequence[str], down: Array) -> Exception:
    if unfinished:
        return _locked("joints", unfinished)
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


def _observed_blocks(
    assembly: Assembly, blocks: Sequence[Block], observed: Observed, frame: Frame, unfinished: Sequence[str]
) -> frozenset[int] | None:
    if observed.joints is not None:
        key, found = "joints", _bounded_by(assembly, observed.joints)
    elif observed.block is not None:
        key, found = "block", [i for i, block in enumerate(blocks) if block.name == observed.block]
    elif observed.point is not None:
        key, found = "point", _block_at(assembly, frame.inward(observed.point))
    else:
        return None
    if found and assembly.removable[found].all():
        return frozenset(found)
    if unfinished and (found or key == "joints"):
        raise _locked(f"failure.{key}", unfinished)
    cause = f"{blocks[found[0]].name} is not removable" if found else "matches no removable block"
    choices = [f"{b.name} ({_volume(b.volume_m3)}, {b.description})" for b in blocks if b.removable]
    raise GeometryError(f"failure.{key}: {cause}; the removable ones are {_listed(choices)}")


def _bounded_by(assembly: Assembly, joints: frozenset[int]) -> list[int]:
    """The largest removable mass that just these joints bound, however other joints divide it."""
    labels = np.arange(assembly.count)
    for below, above, joint in assembly.contacts.tolist():
        if joint not in joints:
            labels[labels == labels[below]] = labels[above]
    labels = np.unique(labels, return_inverse=True)[1]
    masses = Assembly(assembly.pieces, assembly.joints, np.append(labels, -1)[assembly.piece_block])
    fitting = [
        m for m in np.flatnonzero(masses.removable).tolist() if {j for j, _ in masses.walls(m)} == joints
    ]
    return np.flatnonzero(labels == max(fitting, key=lambda m: masses.volumes[m])).tolist() if fitting else []


def _block_at(assembly: Assembly, point: Array) -> list[int]:
    """The block around a point, or under one that was picked on or just off the ground."""
    block, distance = _nearest_block(assembly, point)
    reach = 0.1 * np.cbrt(assembly.volumes[assembly.removable].max())
    return [block] if block >= 0 and distance < reach else []


def _nearest_block(assembly: Assembly, point: Array) -> tuple[int, float]:
    corners = assembly.pieces.points[assembly.pieces.tets]
    spans = (corners[:, 1:] - corners[:, :1]).transpose(0, 2, 1)
    shares = np.linalg.solve(spans, (point - corners[:, 0])[..., None])[..., 0]
    weights = np.column_stack([1 - shares.sum(axis=1), shares]).clip(0)
    nearby = np.einsum("ti,tij->tj", weights / weights.sum(axis=1, keepdims=True), corners)
    distances = np.linalg.norm(nearby - point, axis=1)
    return int(assembly.tet_block[distances.argmin()]), float(distances.min())


def _size_for(assembly: Assembly, faces: int) -> float:
    """The size at which so many triangles cover the removable blocks."""
    return float(_edge_length(assembly.areas[assembly.faces_of(assembly.removable)].sum() / faces))


def _element_sizes(assembly: Assembly, size: float) -> tuple[Array, Array]:
    """Points all over the removable blocks, and the size of element wanted at each."""
    fine = assembly.faces_of(assembly.removable)
    if size < (least := _size_for(assembly, MAX_FINE_FACES)):
        raise GeometryError(
            f"solver.mesh_size_m: {size:g} m would put over {MAX_FINE_FACES:,} faces on the removable "
            f"blocks, which is the limit; use {1.05 * least:.2g} m or more"
        )
    sides = assembly.sides[fine]
    block_areas = np.bincount(sides.ravel() + 1, np.repeat(assembly.areas[fine], 2), assembly.count + 1)[1:]
    own = _edge_length(block_areas / FEWEST_FACES_ON_A_BLOCK).clip(size / 3, size)
    sizes = np.append(np.where(assembly.removable, own, size), size)[sides].min(axis=1)
    seeds, sources = spread_over(assembly.pieces.points[assembly.pieces.faces[fine]], sizes)
    cells = np.column_stack([(2 * seeds / sizes[sources, None]).round(), sizes[sources]])
    kept = np.unique(cells, axis=0, return_index=True)[1]
    return seeds[kept], sizes[sources[kept]]


def _edge_length(triangle_area: Array) -> Array:
    return np.sqrt(triangle_area * 4 / np.sqrt(3))


def _warnings(
    blocks: Sequence[Block], held: Sequence[str], unfinished: Sequence[str], barely_held: Sequence[str]
) -> Iterator[str]:
    largest = blocks[0].volume_m3
    if slivers := [b for b in blocks if b.removable and b.volume_m3 < SLIVER_SHARE * largest]:
        yield (
            f"Slivers may fail before the block of interest: "
            f"{_listed([f'{b.name} ({_volume(b.volume_m3)})' for b in slivers])}. "
            "Set failure.min_volume_m3 to leave them out."
        )
    if held:
        yield (
            f"More rock could slide on {_listed(held, 3)}, but it touches the model's boundary, "
            "which holds it. The result covers only the loose blocks."
        )
    if barely_held:
        yield (
            f"The joints all but free the rock at {_listed(barely_held, 3)}. Only a thin lip holds it, which "
            "cannot break in this model, so the result does not cover it. To free it, move its joints up, or "
            "onto the toe with slope.toe and slope.snap_m."
        )
    if unfinished:
        yield (
            f"Joints that end in intact rock free nothing there: {_listed(unfinished)}. "
            "The rock on them is locked, has no SRF, and is not shown to be safe."
        )


def _sliver_notes(welded: Sequence[float], removed: Sequence[float]) -> Iterator[str]:
    for volumes, fate in ((welded, "welded to a loose neighbour"), (removed, "taken away")):
        if volumes:
            yield f"Slivers {fate}: {len(volumes)}, of {_volume(sum(volumes))} in all."


def _compared_volumes(
    failed_m3: float, blocks: Sequence[Block], chosen: frozenset[int] | None
) -> tuple[bool, str]:
    """Whether the surveyed and modelled volumes agree, and a sentence that gives both."""
    modelled = sum(b.volume_m3 for i, b in enumerate(blocks) if (i in chosen if chosen else b.removable))
    text = (
        f"The surveys show a failed volume of {_volume(failed_m3)}; "
        f"the model's {'observed' if chosen else 'removable'} rock has {_volume(modelled)}."
    )
    if 1 / VOLUME_FACTOR <= failed_m3 / modelled <= VOLUME_FACTOR:
        return True, text
    return False, f"{text} Unless debris fills the scar, the joints do not cut out the rock that failed."


def _volume(volume_m3: float) -> str:
    return f"{volume_m3:,.0f} m3" if volume_m3 >= 100 else f"{volume_m3:.3g} m3"


def _listed(names: Sequence[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
