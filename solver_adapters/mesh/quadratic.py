"""Ten-node tetrahedra in which every block has its own nodes, and the contacts that join the blocks."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from backanalysis.slope.model import Array, BlockMesh

# VTK's order: four corners, then the middles of these edges.
TET_EDGES = np.array([[0, 1], [1, 2], [0, 2], [0, 3], [1, 3], [2, 3]])
FACE_EDGES = TET_EDGES[:3]


@dataclass(frozen=True)
class Contacts:
    """The integration points of the six-node joint faces: one pair of coincident nodes each.

    They are the faces' mid-side nodes. That rule is exact for quadratics, so it passes the patch test,
    and it puts points on a block's edges, where an overturning block pivots. `frames[i]` holds the unit
    normal, from `nodes[i, 0]` towards `nodes[i, 1]`, and two tangents, as rows.
    """

    nodes: Array
    frames: Array
    areas: Array
    joint: Array


@dataclass(frozen=True)
class QuadraticMesh:
    """`held` marks the supported components of each node; `ground_faces` list corners, then mid-sides."""

    nodes: Array
    node_block: Array
    cells: Array
    cell_block: Array
    cell_domain: Array
    held: Array
    ground_faces: Array
    contacts: Contacts

    @property
    def unknowns(self) -> int:
        return int(np.count_nonzero(~self.held))

    @property
    def size_m(self) -> float:
        """The model's longest side."""
        return float(np.ptp(self.nodes, axis=0).max())


def quadratic_mesh(mesh: BlockMesh) -> QuadraticMesh:
    point_count = len(mesh.points)

    def keys(corners: Array, edges: Array, block: Array) -> Array:
        # A node is named by its block and the two ends of its edge; a corner is both ends.
        ends = np.sort(corners[:, edges], axis=2).astype(np.int64)
        low, high = np.hstack([corners, ends[..., 0]]), np.hstack([corners, ends[..., 1]])
        return (block[:, None].astype(np.int64) * point_count + low) * point_count + high

    names, cells = np.unique(keys(mesh.tets, TET_EDGES, mesh.tet_block), return_inverse=True)
    node_block, low, high = np.unravel_index(names, (int(mesh.tet_block.max()) + 1, point_count, point_count))
    nodes = (mesh.points[low] + mesh.points[high]) / 2

    def face_nodes(faces: Array, block: Array) -> Array:
        return np.searchsorted(names, keys(faces, FACE_EDGES, block))

    held = np.zeros(nodes.shape, dtype=bool)
    supported = face_nodes(mesh.support_faces, mesh.support_face_block)
    for axis in range(3):
        held[supported[mesh.support_axes[:, axis].astype(bool)], axis] = True

    sides = [face_nodes(mesh.joint_faces, mesh.joint_face_blocks[:, side])[:, 3:] for side in (0, 1)]
    return QuadraticMesh(
        nodes=nodes,
        node_block=node_block,
        cells=cells.reshape(-1, 10),
        cell_block=mesh.tet_block,
        cell_domain=mesh.tet_domain,
        held=held,
        ground_faces=face_nodes(mesh.ground_faces, mesh.ground_face_block),
        contacts=_contacts(np.stack(sides, axis=2), mesh, held),
    )


def rigid_motions(mesh: QuadraticMesh) -> Iterator[tuple[int, Array]]:
    """Each block that can move without strain, once for each way, with that motion's nodal values."""
    for block in np.unique(mesh.node_block):
        members = np.flatnonzero(mesh.node_block == block)
        arms = mesh.nodes[members] - mesh.nodes[members].mean(axis=0)
        turns = np.cross(np.eye(3)[:, None], arms / np.abs(arms).max())
        motions = np.concatenate([np.broadcast_to(np.eye(3)[:, None], turns.shape), turns])
        at_supports = motions[:, mesh.held[members]]
        restraint, mixes = np.linalg.eigh(at_supports @ at_supports.T)
        for mix in mixes.T[restraint < 1e-9]:
            motion = np.zeros_like(mesh.nodes)
            motion[members] = np.tensordot(mix, motions, axes=1)
            yield int(block), motion.ravel()


def area_vectors(corners: Array) -> Array:
    """The right-hand normal of each triangle, as long as the triangle is large."""
    return np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]) / 2


def barycentric_gradients(mesh: QuadraticMesh) -> tuple[Array, Array]:
    """The (cells, 4, 3) gradients of the corner coordinates, and the cells' volumes."""
    corners = mesh.nodes[mesh.cells[:, :4]]
    spans = corners[:, 1:] - corners[:, :1]
    gradients = np.linalg.inv(spans).transpose(0, 2, 1)
    first = -gradients.sum(axis=1, keepdims=True)
    return np.concatenate([first, gradients], axis=1), np.abs(np.linalg.det(spans)) / 6


def shape_values(barycentric: Array) -> Array:
    """The ten shape functions at points given by their (..., 4) corner coordinates."""
    middles = 4 * barycentric[..., TET_EDGES[:, 0]] * barycentric[..., TET_EDGES[:, 1]]
    return np.concatenate([barycentric * (2 * barycentric - 1), middles], axis=-1)


def _gauss_rule() -> tuple[Array, Array]:
    points = np.full((4, 4), (5 - 5**0.5) / 20) + np.eye(4) * 5**0.5 / 5
    # Central differences are exact for quadratics.
    slopes = (shape_values(points[:, None] + np.eye(4)) - shape_values(points[:, None] - np.eye(4))) / 2
    return points, slopes.transpose(0, 2, 1)


# Four points of equal weight, and there the slopes [point, node, corner coordinate] of the shape functions.
GAUSS_POINTS, SHAPE_SLOPES = _gauss_rule()


def _contacts(face_pairs: Array, mesh: BlockMesh, held: Array) -> Contacts:
    pairs = face_pairs.reshape(-1, 2)
    vectors = np.repeat(area_vectors(mesh.points[mesh.joint_faces]) / 3, 3, axis=0)
    vectors[pairs[:, 0] > pairs[:, 1]] *= -1
    labelled = np.column_stack([np.sort(pairs, axis=1), np.repeat(mesh.joint_face_joint, 3)])
    can_move = ~held[pairs].all(axis=(1, 2))
    merged, owner = np.unique(labelled[can_move], axis=0, return_inverse=True)
    normals = np.zeros((len(merged), 3))
    np.add.at(normals, owner.ravel(), vectors[can_move])
    areas = np.linalg.norm(normals, axis=1)
    normals /= areas[:, None]
    along = np.cross(normals, np.eye(3)[np.abs(normals).argmin(axis=1)])
    along /= np.linalg.norm(along, axis=1, keepdims=True)
    frames = np.stack([normals, along, np.cross(normals, along)], axis=1)
    return Contacts(nodes=merged[:, :2], frames=frames, areas=areas, joint=merged[:, 2])
