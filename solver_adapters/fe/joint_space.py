"""The whole elastic model, seen from its joints.

The joint unknowns are the relative displacements of nodes in contact. The rock is linear, so all other
unknowns follow exactly from these few, and every run works on them alone.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from backanalysis.slope.model import Array, Rock
from solver_adapters.fe.dissection import bisect_cells, elimination_order
from solver_adapters.fe.stiffness import gap_operator, rock_stiffness
from solver_adapters.mesh.quadratic import QuadraticMesh, rigid_motions


class JointSpace:
    """`to_gaps` takes joint unknowns to the contacts' gaps, and `to_forces` takes contact forces back.

    `to_nodes` takes all unknowns to nodal displacements, and `joints` are the joint unknowns among them.
    If there are at most `most_dense` of them they come last, to be inverted as one dense matrix.
    `rigid` holds, as rows, the motions that strain no rock, and `rigid_block` whose each is.
    `unknown_blocks` names the two blocks that each unknown lies between.
    `front_ends` and `front_heights` lay out the dissection that the unknowns are sorted by.
    """

    def __init__(self, mesh: QuadraticMesh, most_dense: int) -> None:
        self.mesh = mesh
        anchor = _anchors(mesh)
        free = np.flatnonzero(~mesh.held.ravel())
        first_leaf, last_leaf = _leaf_spans(mesh, anchor)[:, anchor[free]]
        is_relative = anchor[free] != free
        self.is_dense = np.count_nonzero(is_relative) <= most_dense
        order, self.front_ends, self.front_heights = elimination_order(
            first_leaf, last_leaf, is_relative & self.is_dense
        )

        unknowns, self.joints = free[order], np.flatnonzero(is_relative[order])
        relative = unknowns[self.joints]
        identity = sparse.eye_array(anchor.size, format="csr")
        follows = sparse.csr_array((np.ones(len(relative)), (relative, anchor[relative])), identity.shape)
        self.to_nodes = (identity + follows)[:, unknowns]
        self.to_gaps = gap_operator(mesh) @ self.to_nodes[:, self.joints]
        self.to_forces = self.to_gaps.T.tocsr()

        blocks, motions = zip(*rigid_motions(mesh), strict=True)
        self.rigid = np.array([motion[relative] - motion[anchor[relative]] for motion in motions])
        self.rigid_block = np.array(blocks)
        self.unknown_blocks = mesh.node_block[np.column_stack([relative, anchor[relative]]) // 3]

    def stiffness(self, rocks: Sequence[Rock], springs: Array) -> sparse.csr_array:
        """The matrix of the rock with elastic joints, on all unknowns."""
        matrix = self.to_nodes.T.tocsr() @ (rock_stiffness(self.mesh, rocks) @ self.to_nodes)
        joints = (self.to_forces @ (self.to_gaps * springs.reshape(-1, 1))).tocoo()
        return matrix + sparse.csr_array(
            (joints.data, (self.joints[joints.row], self.joints[joints.col])), matrix.shape
        )


def _anchors(mesh: QuadraticMesh) -> Array:
    """For each unknown, the one among its coincident nodes that it is measured from; a held one if any."""
    pairs = (3 * mesh.contacts.nodes[:, None, :] + np.arange(3)[:, None]).reshape(-1, 2)
    count = mesh.held.size
    rank = np.arange(count) + count * ~mesh.held.ravel()
    while (rank[pairs[:, 0]] != rank[pairs[:, 1]]).any():
        np.minimum.at(rank, pairs, rank[pairs].min(axis=1, keepdims=True))
    return rank % count


def _leaf_spans(mesh: QuadraticMesh, anchor: Array) -> Array:
    """The first and last leaf of the dissection that each anchor's displacement reaches."""
    leaves = np.repeat(bisect_cells(mesh.nodes, anchor[::3][mesh.cells] // 3), 30)
    reached = anchor[(3 * mesh.cells[:, :, None] + np.arange(3)).ravel()]
    spans = np.repeat([[leaves.max()], [0]], anchor.size, axis=1)
    np.minimum.at(spans[0], reached, leaves)
    np.maximum.at(spans[1], reached, leaves)
    return spans
