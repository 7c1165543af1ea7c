"""From the pieces of a cut solid to blocks: which are held, which could move, and what to call them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from backanalysis.errors import ExitCode, InputError
from backanalysis.slope.cutting import BASE, GROUND, INTACT, ROLLER, SIDE, Pieces
from backanalysis.slope.model import Array, BlockMesh
from backanalysis.slope.overburden import area_vectors
from backanalysis.slope.phrases import listed
from backanalysis.slope.planes import CLOSES, Frame, corner_weights, trial_directions
from backanalysis.slope.solids import Joint

GONE = -1


class Locked(InputError):
    """Intact rock holds the block. That rock is elastic here, so the model can say nothing of its safety."""

    exit_code = ExitCode.NOT_ESTABLISHED

    @classmethod
    def beyond(cls, field: str, unfinished: Sequence[str]) -> Locked:
        return cls(
            f"{field}: the block is locked by the intact rock beyond the end of {listed(unfinished)}. "
            "That rock is elastic in this model, so there is no SRF, and nothing here shows the slope to be "
            "safe. To let it break, extend the joints and give their set a bridge_fraction"
        )


@dataclass(frozen=True, eq=False)
class Block:
    """A block is `supported` if the model's edge holds it, and `removable` if it could move, alone or with
    its neighbours. `joints` bound it, and `description` says on which side of each it lies."""

    name: str
    volume_m3: float
    centroid: Array
    supported: bool
    removable: bool
    joints: tuple[int, ...]
    description: str


@dataclass(frozen=True, eq=False)
class Assembly:
    """Pieces gathered into blocks. `piece_block` counts from 0 without gaps, or is GONE."""

    pieces: Pieces
    joints: Sequence[Joint]
    piece_block: Array

    @classmethod
    def of(cls, pieces: Pieces, joints: Sequence[Joint]) -> Assembly:
        labels = np.arange(pieces.tet_piece.max() + 1)
        for first, second in np.unique(pieces.sides[pieces.kinds == INTACT], axis=0):
            labels[labels == labels[first]] = labels[second]
        return cls(pieces, joints, np.unique(labels, return_inverse=True)[1])

    def merged(self, block: int, into: int) -> Assembly:
        """With `block` welded to another, or GONE. The blocks after it move down by one."""
        labels = np.where(self.piece_block == block, into, self.piece_block)
        return Assembly(self.pieces, self.joints, labels - (labels > block))

    def in_order(self) -> Assembly:
        """Removable blocks first and supported ones last, each from the largest down."""
        scale = self.volumes.sum()
        places = (self.centroids / np.cbrt(scale)).round(6).T
        order = np.lexsort([*places, -(self.volumes / scale).round(10), self.supported, ~self.removable])
        return Assembly(self.pieces, self.joints, np.append(np.argsort(order), GONE)[self.piece_block])

    @cached_property
    def count(self) -> int:
        return int(self.piece_block.max()) + 1

    @cached_property
    def tet_block(self) -> Array:
        return self.piece_block[self.pieces.tet_piece]

    @cached_property
    def sides(self) -> Array:
        """The blocks behind and before each of the pieces' faces; GONE also stands for the air."""
        return np.append(self.piece_block, GONE)[self.pieces.sides]

    @cached_property
    def is_contact(self) -> Array:
        return (self.sides.min(axis=1) >= 0) & (self.sides[:, 0] != self.sides[:, 1])

    @cached_property
    def area_vectors(self) -> Array:
        return area_vectors(self.pieces.points[self.pieces.faces])

    @cached_property
    def areas(self) -> Array:
        return np.linalg.norm(self.area_vectors, axis=1)

    @cached_property
    def volumes(self) -> Array:
        return self._integral(1.0)

    @cached_property
    def centroids(self) -> Array:
        middles = self.pieces.points[self.pieces.tets].mean(axis=1)
        return np.column_stack([self._integral(axis) for axis in middles.T]) / self.volumes[:, None]

    @cached_property
    def contacts(self) -> Array:
        """Rows of the block below a joint, the block above it, and the joint."""
        joint, sides = self.pieces.kinds[self.is_contact], self.sides[self.is_contact]
        upward = np.einsum("ij,ij->i", self.area_vectors[self.is_contact], self._normals[joint]) > 0
        return np.unique(np.column_stack([np.where(upward[:, None], sides, sides[:, ::-1]), joint]), axis=0)

    @cached_property
    def supported(self) -> Array:
        return self.touching(BASE) | self.touching(SIDE)

    @cached_property
    def removable(self) -> Array:
        normals = self._normals[self.contacts[:, 2]]
        return _can_move(self.supported, self.contacts[:, :2], normals, trial_directions(normals))

    def can_descend(self, down: Array) -> bool:
        normals = self._normals[self.contacts[:, 2]]
        return bool(_can_move(self.supported, self.contacts[:, :2], normals, _downhill(normals, down)).any())

    def held_by_edge(self, down: Array) -> Array:
        """The supported blocks at the surface that could move downhill, were the model's sides smooth."""
        on_side = self.pieces.kinds == SIDE
        outward = (self.area_vectors[on_side] / self.areas[on_side, None]).round(9)
        walls = np.unique(np.column_stack([self.sides[on_side, 0], outward]), axis=0)
        beyond = np.column_stack([walls[:, 0].astype(int), np.full(len(walls), self.count)])
        sides = np.vstack([self.contacts[:, :2], beyond])
        normals = np.vstack([self._normals[self.contacts[:, 2]], walls[:, 1:]])
        slides = _can_move(np.append(self.touching(BASE), True), sides, normals, _downhill(normals, down))
        return slides[:-1] & self.supported & self.touching(GROUND)

    def is_open_to_edge(self, block: int, point: Array) -> bool:
        """Whether the block's ground runs unbroken from near `point` to the model's side."""
        from scipy.cluster.hierarchy import DisjointSet

        faces, kinds, is_own = self.pieces.faces, self.pieces.kinds, self.sides[:, 0] == block
        ground = faces[is_own & (kinds == GROUND)]
        if not len(ground):
            return False
        corners = DisjointSet(ground.ravel())
        for first, second in np.vstack([ground[:, :2], ground[:, 1:]]):
            corners.merge(first, second)
        nearest = np.linalg.norm(self.pieces.points[ground].mean(axis=1) - point, axis=1).argmin()
        return not corners.subset(ground[nearest, 0]).isdisjoint(faces[is_own & (kinds == SIDE)].ravel())

    def nearest_block(self, point: Array) -> tuple[int, float]:
        """The block around a point or close to it, and about how far off that is."""
        corners = self.pieces.points[self.pieces.tets]
        weights = corner_weights(corners, point).clip(0)
        nearby = np.einsum("ti,tij->tj", weights / weights.sum(axis=1, keepdims=True), corners)
        distances = np.linalg.norm(nearby - point, axis=1)
        return int(self.tet_block[distances.argmin()]), float(distances.min())

    def touching(self, kind: int) -> Array:
        return np.isin(range(self.count), self.sides[self.pieces.kinds == kind, 0])

    def walls(self, block: int, but_for: int = GONE) -> set[tuple[int, bool]]:
        """The joints around a block, each with whether the block lies above it."""
        rows = self.contacts[(self.contacts[:, :2] == block).any(axis=1)].tolist()
        return {(joint, above == block) for below, above, joint in rows if but_for not in (below, above)}

    def description(self, block: int) -> str:
        walls = sorted((self.joints[joint].name, above) for joint, above in self.walls(block))
        return ", ".join(f"{'above' if above else 'below'} {name}" for name, above in walls)

    def faces_of(self, chosen: Array) -> Array:
        """Which of the pieces' faces bound a block that the mask `chosen` marks."""
        return np.append(chosen, False)[self.sides].any(axis=1) & (self.sides[:, 0] != self.sides[:, 1])

    def blocks(self, frame: Frame, names: Sequence[str]) -> tuple[Block, ...]:
        return tuple(self._block(index, name, frame) for index, name in enumerate(names))

    def block_mesh(self, frame: Frame) -> BlockMesh:
        """The mesh about the frame's origin, turned back to east, north and up."""
        pieces, sides, kinds = self.pieces, self.sides, self.pieces.kinds
        kept = self.tet_block != GONE
        used = np.unique(pieces.tets[kept])
        faces = np.searchsorted(used, np.where(sides[:, :1] == GONE, pieces.faces[:, ::-1], pieces.faces))
        owner = sides.max(axis=1)
        held = np.isin(kinds, [BASE, SIDE, ROLLER]) & (owner != GONE)
        exposed = (sides.min(axis=1) == GONE) & (owner != GONE) & ~held
        return BlockMesh(
            points=pieces.points[used] @ frame.axes,
            tets=np.searchsorted(used, pieces.tets[kept]),
            tet_block=self.tet_block[kept],
            tet_domain=np.zeros(kept.sum(), int),
            joint_faces=faces[self.is_contact],
            joint_face_joint=kinds[self.is_contact],
            joint_face_blocks=sides[self.is_contact],
            ground_faces=faces[exposed],
            ground_face_block=owner[exposed],
            support_faces=faces[held],
            support_face_block=owner[held],
            support_axes=(kinds[held, None] != ROLLER) | (np.abs(frame.axes[0]) > 0.5),
        )

    @cached_property
    def _normals(self) -> Array:
        return np.array([joint.plane.normal for joint in self.joints])

    def _integral(self, values: Array | float) -> Array:
        return np.bincount(self.tet_block + 1, self.pieces.volumes * values, self.count + 1)[1:]

    def _block(self, index: int, name: str, frame: Frame) -> Block:
        return Block(
            name=name,
            volume_m3=float(self.volumes[index]),
            centroid=self.centroids[index] @ frame.axes,
            supported=bool(self.supported[index]),
            removable=bool(self.removable[index]),
            joints=tuple(sorted({joint for joint, _ in self.walls(index)})),
            description=self.description(index),
        )


def _downhill(normals: Array, down: Array) -> Array:
    directions = trial_directions(normals)
    return directions[directions @ down > 1e-3]


def _can_move(is_held: Array, sides: Array, normals: Array, directions: Array) -> Array:
    """Whether each block can move in some direction: it is stuck if it pushes on one that is stuck."""
    approach = normals @ directions.T
    pushes = np.packbits(np.vstack([approach > CLOSES, approach < -CLOSES]), axis=1)
    pusher, pushed = np.vstack([sides, sides[:, ::-1]]).T
    stuck = np.packbits(np.repeat(is_held[:, None], len(directions), axis=1), axis=1)
    while (spreading := pushes & stuck[pushed] & ~stuck[pusher]).any():
        np.bitwise_or.at(stuck, pusher, spreading)
    return np.logical_not(np.unpackbits(stuck, axis=1, count=len(directions)).all(axis=1))


def without_slivers(assembly: Assembly, least_m3: float) -> tuple[Assembly, list[float], list[float]]:
    """Weld small loose blocks to loose neighbours, or else take them away. Also gives the volumes of each.

    A small block that cannot move, and cannot be welded, stays: it cannot fail first, and may hold others.
    """
    welded: list[float] = []
    removed: list[float] = []
    while True:
        small = np.flatnonzero(~assembly.supported & (assembly.volumes < least_m3))
        for sliver in small[np.argsort(assembly.volumes[small])].tolist():
            host = _host(assembly, sliver)
            if host != GONE or assembly.removable[sliver]:
                (removed if host == GONE else welded).append(float(assembly.volumes[sliver]))
                assembly = assembly.merged(sliver, host)
                break
        else:
            return assembly, welded, removed


def _host(assembly: Assembly, sliver: int) -> int:
    """The loose neighbour with most contact that the sliver can join without hindering any block."""
    shared = assembly.is_contact & (assembly.sides == sliver).any(axis=1)
    contact = np.bincount(assembly.sides[shared].sum(axis=1) - sliver, assembly.areas[shared], assembly.count)
    for host in np.argsort(-contact)[: np.count_nonzero(contact)].tolist():
        if assembly.supported[host] or not assembly.walls(sliver, host) <= assembly.walls(host, sliver):
            continue
        if (assembly.merged(sliver, host).removable >= np.delete(assembly.removable, sliver)).all():
            return host
    return GONE
