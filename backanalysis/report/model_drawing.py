"""A slope model's blocks, joints and displacements in 3D."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from backanalysis.report.charts import GREY, INK, ORANGE, PALETTE, RED
from backanalysis.report.page import Bullets, Figure, Grid, Page, Part, Section
from backanalysis.report.scene import Edges, Scene, Surface
from backanalysis.slope.model import Array, BlockMesh
from backanalysis.slope.orientation import dip_and_direction

if TYPE_CHECKING:
    from backanalysis.solver import DisplacementField

MAX_LISTED_BLOCKS = 25
MAX_LABELLED_BLOCKS = 6
JOINT_COLOURS = [colour for colour in PALETTE if colour not in (ORANGE, RED)]  # Those two are for blocks.
CREASE_DEG = 30
MECHANISM_SHIFT = 0.025  # Of the model's size.

# Each face of a 10-node tetrahedron: its corners, then the nodes midway from each corner to the next.
_FACES = np.array([[0, 2, 1, 6, 5, 4], [0, 1, 3, 4, 8, 7], [1, 2, 3, 5, 9, 8], [2, 0, 3, 6, 7, 9]])
_QUARTERS = np.array([[0, 3, 5], [3, 1, 4], [5, 4, 2], [3, 4, 5]])


class Model(Protocol):
    """What a case's model and a campaign's stored model have in common."""

    @property
    def mesh(self) -> BlockMesh: ...
    @property
    def blocks(self) -> Sequence[Any]: ...
    @property
    def joint_names(self) -> Sequence[str]: ...
    @property
    def origin(self) -> Any: ...
    @property
    def observed_blocks(self) -> Collection[int] | None: ...


def write_model_page(model: Model, path: Path, title: str = "", notes: Sequence[str] = ()) -> Path:
    """A page with rotatable views, or one picture if `path` ends in .png or .svg."""
    if path.suffix.lower() in (".png", ".svg"):
        blocks_figure(model).save(path)
        return path
    parts: list[Part] = [Bullets(notes)] if notes else []
    parts += [blocks_figure(model), joints_figure(model, wide=True), block_table(model)]
    return Page(title or "Slope model", sections=[Section("", parts)]).write(path)


def joint_colour(index: int) -> str:
    return JOINT_COLOURS[index % len(JOINT_COLOURS)]


def blocks_figure(model: Model, moving: Collection[str] = ()) -> Figure:
    """`moving` names the blocks that take part in the failure, where that is known."""
    mesh = model.mesh
    skin = np.concatenate([mesh.ground_faces, mesh.support_faces])
    faces = np.concatenate([skin, mesh.joint_faces, mesh.joint_faces])
    owners = np.concatenate([mesh.ground_face_block, mesh.support_face_block, *mesh.joint_face_blocks.T])
    roles = np.array([_role(block, moving) for block in model.blocks])[owners]
    colours = {"Rock": Surface.colour, "Loose, not removable": "#b5ad9c", "Removable": ORANGE, "Fails": RED}
    surfaces = [
        _surface(mesh.points, faces[roles == role], name=role, colour=colour)
        for role, colour in colours.items()
        if role in roles
    ]
    edges = [Edges(mesh.points[_creases(mesh.points, skin)], colour=GREY)]
    for index, name in enumerate(model.joint_names):
        if len(trace := _shared_edges(mesh.joint_faces[mesh.joint_face_joint == index], skin)):
            edges.append(Edges(mesh.points[trace], name, joint_colour(index), 5))
    caption = f"Blocks, and the trace of each joint. Drag to rotate; click a name to hide it.{_offset(model)}"
    scene = Scene(surfaces, edges, view_from_deg=view_azimuth(mesh), labels=_block_labels(model))
    return Figure("blocks", scene, caption, wide=True)


def joints_figure(model: Model, wide: bool = False) -> Figure:
    mesh = model.mesh
    surfaces = [
        _surface(mesh.points, mesh.joint_faces[mesh.joint_face_joint == index], name, joint_colour(index))
        for index, name in enumerate(model.joint_names)
        if index in mesh.joint_face_joint
    ]
    skin = np.concatenate([mesh.ground_faces, mesh.support_faces])
    surfaces.append(_surface(mesh.points, mesh.ground_faces, opacity=0.25))
    outline = Edges(mesh.points[_creases(mesh.points, skin)], colour=GREY)
    scene = Scene(surfaces, [outline], view_from_deg=view_azimuth(mesh), width=940 if wide else 460)
    return Figure("joints", scene, "The joints as modelled, seen through the ground.", wide)


def displacement_figure(field: DisplacementField, model: Model | None) -> Figure:
    faces = field.cells[:, _FACES].reshape(-1, 6)
    _, first, count = np.unique(np.sort(faces[:, :3]), axis=0, return_index=True, return_counts=True)
    faces = faces[first[count == 1]]
    points = field.points - (field.points.mean(axis=0).round() if model is None else model.origin)
    size = np.linalg.norm(field.displacement_m, axis=1)
    if field.is_mechanism:
        peak = size.max() or 1.0
        points = points + field.displacement_m / peak * MECHANISM_SHIFT * np.ptp(points, axis=0).max()
        values, label = size / peak, "Share of the largest movement"
        caption = "The mechanism of collapse, with movement exaggerated. It has a shape but no size."
    else:
        values, label = 1000 * size, "Total displacement (mm)"
        caption = (
            "Displacement of the confirming run. So near collapse, the pattern means more than the size."
        )
    surface = _surface(points, faces[:, _QUARTERS].reshape(-1, 3), values=values)
    edges = Edges(points[_creases(points, faces[:, :3])], colour=INK, width=1.5)
    azimuth = Scene.view_from_deg if model is None else view_azimuth(model.mesh)
    return Figure("displacement", Scene([surface], [edges], label, azimuth), caption, wide=True)


def block_table(model: Model) -> Grid:
    loose = sorted(
        ((index, block) for index, block in enumerate(model.blocks) if not block.supported),
        key=lambda item: (not item[1].removable, -item[1].volume_m3),
    )
    rows = [
        [
            block.name + (" (observed to fail)" if index in (model.observed_blocks or ()) else ""),
            block.volume_m3,
            bool(block.removable),
            ", ".join(_bounding_joints(model, index)),
        ]
        for index, block in loose[:MAX_LISTED_BLOCKS]
    ]
    caption = f"Blocks that the joints cut free of the model's boundary: {len(loose)}"
    caption += f"; the first {len(rows)} are listed." if len(rows) < len(loose) else "."
    return Grid(["Block", "Volume (m³)", "Removable", "Bounded by"], rows, caption)


def overall_face(mesh: BlockMesh) -> tuple[float, float]:
    """The mean dip and dip direction of the steeper ground, which leaves out berms, crest and floor."""
    normals = _area_normals(mesh.points, mesh.ground_faces)
    sideways = np.hypot(normals[:, 0], normals[:, 1])
    dips = np.degrees(np.arctan2(sideways, normals[:, 2]))
    typical = (dips @ sideways) / max(sideways.sum(), 1e-30)
    dip, direction = dip_and_direction(normals[dips >= 0.75 * typical].sum(axis=0))
    return float(dip), float(direction)


def view_azimuth(mesh: BlockMesh) -> float:
    return overall_face(mesh)[1] - 25


def _role(block: Any, moving: Collection[str]) -> str:
    if block.name in moving:
        return "Fails"
    if block.supported:
        return "Rock"
    return "Removable" if block.removable else "Loose, not removable"


def _block_labels(model: Model) -> list[tuple[str, Array]]:
    """The names of the first removable blocks, each at the middle of its outcrop."""
    labels, mesh = [], model.mesh
    for index, block in enumerate(model.blocks):
        if block.removable and len(faces := mesh.ground_faces[mesh.ground_face_block == index]):
            areas = np.linalg.norm(_area_normals(mesh.points, faces), axis=1)
            labels.append((block.name, np.average(mesh.points[faces].mean(axis=1), axis=0, weights=areas)))
    return labels[:MAX_LABELLED_BLOCKS]


def _bounding_joints(model: Model, block: int) -> list[str]:
    touching = model.mesh.joint_face_joint[(model.mesh.joint_face_blocks == block).any(axis=1)]
    return [model.joint_names[index] for index in np.unique(touching)]


def _offset(model: Model) -> str:
    if not np.any(model.origin):
        return ""
    east, north, up = np.round(model.origin, 1) + 0.0
    return f" Axes count from east {east:.10g}, north {north:.10g}, level {up:.10g} m."


def _surface(
    points: Array,
    triangles: Array,
    name: str = "",
    colour: str = Surface.colour,
    opacity: float = 1.0,
    values: Array | None = None,
) -> Surface:
    used, renumbered = np.unique(triangles, return_inverse=True)
    kept = None if values is None else values[used]
    return Surface(points[used], renumbered.reshape(-1, 3), name, colour, opacity, kept)


def _area_normals(points: Array, triangles: Array) -> Array:
    a, b, c = points[triangles.T]
    return np.cross(b - a, c - a)


def _edge_codes(triangles: Array) -> Array:
    """Three numbers per triangle, each the same for any triangle that has that edge."""
    ends = np.sort(triangles[:, [[0, 1], [1, 2], [2, 0]]].astype(np.int64), axis=2)
    return (ends[..., 0] << 32 | ends[..., 1]).ravel()


def _edges(codes: Array) -> Array:
    return np.column_stack(np.divmod(codes, 1 << 32))


def _shared_edges(triangles: Array, others: Array) -> Array:
    return _edges(np.intersect1d(_edge_codes(triangles), _edge_codes(others)))


def _creases(points: Array, triangles: Array) -> Array:
    codes, normals = _edge_codes(triangles), _area_normals(points, triangles)
    order = np.argsort(codes)
    normals = (normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-30))[order // 3]
    bent = np.abs((normals[1:] * normals[:-1]).sum(axis=1)) < np.cos(np.radians(CREASE_DEG))
    return _edges(codes[order][1:][bent & (np.diff(codes[order]) == 0)])
