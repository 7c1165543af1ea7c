"""The whole elastic model, seen from its joints.

The joint unknowns are the relative displacements of nodes in contact. The rock is linear, so eliminating
all other unknowns once is exact, and every later run works on these few.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.linalg import blas

from backanalysis.slope.model import Array, Rock
from solver_adapters.fe.condensation import Condensation, invert
from solver_adapters.fe.dissection import bisect_cells, elimination_order
from solver_adapters.fe.stiffness import rock_stiffness
from solver_adapters.mesh.quadratic import QuadraticMesh, rigid_motions


def gap_operator(mesh: QuadraticMesh) -> sparse.csr_array:
    """Takes nodal displacements to the contacts' gaps, each in its own frame."""
    contacts = mesh.contacts
    blocks = np.stack([-contacts.frames, contacts.frames], axis=1).reshape(-1, 3, 3)
    layout = (blocks, contacts.nodes.ravel(), np.arange(len(contacts.areas) + 1) * 2)
    return sparse.bsr_array(layout, shape=(3 * len(contacts.areas), mesh.nodes.size)).tocsr()


class JointSpace:
    """The rock plus elastic joints of a reference stiffness, which hold even loose blocks.

    `to_gaps` takes joint unknowns to gaps, and `to_forces` takes contact forces back. `springs` is the
    reference stiffness in kN/m. `rigid` holds, as rows, the motions that strain no rock.
    """

    def __init__(self, mesh: QuadraticMesh, rocks: Sequence[Rock], joint_stiffness: Array) -> None:
        self.mesh = mesh
        self.rocks = tuple(rocks)
        self.springs = joint_stiffness * mesh.contacts.areas[:, None]
        self.rock_stiffness = min(rock.young_modulus_kpa for rock in rocks) / np.ptp(mesh.nodes, axis=0).max()
        anchor = _anchors(mesh)
        free = np.flatnonzero(~mesh.held.ravel())
        is_relative = anchor[free] != free

        leaves = np.repeat(bisect_cells(mesh.nodes, anchor[::3][mesh.cells] // 3), 30)
        touched = (3 * mesh.cells[:, :, None] + np.arange(3)).ravel()
        first_leaf, last_leaf = np.full(anchor.size, leaves.max()), np.zeros(anchor.size, dtype=int)
        np.minimum.at(first_leaf, anchor[touched], leaves)
        np.maximum.at(last_leaf, anchor[touched], leaves)
        order, ends, heights = elimination_order(first_leaf[anchor[free]], last_leaf[anchor[free]], is_relative)

        unknowns = free[order]
        relative = unknowns[ends[-1] :]
        identity = sparse.eye_array(anchor.size, format="csr")
        follows = sparse.csr_array((np.ones(len(relative)), (relative, anchor[relative])), shape=identity.shape)
        self._to_nodes = (identity + follows)[:, unknowns]
        self.to_gaps = gap_operator(mesh) @ self._to_nodes[:, ends[-1] :]
        self.to_forces = self.to_gaps.T.tocsr()

        matrix = self._to_nodes.T.tocsr() @ (rock_stiffness(mesh, rocks) @ self._to_nodes)
        self._condensation = Condensation(matrix, ends, heights)
        joints = (self.to_forces @ (self.to_gaps * self.springs.reshape(-1, 1))).tocoo()
        self._condensation.schur[joints.coords] += joints.data
        self._flexibility = invert(self._condensation.schur)
        motions = list(rigid_motions(mesh))
        self.rigid = np.array([motion[relative] - motion[anchor[relative]] for _, motion in motions])
        blocks = np.arange(mesh.node_block.max() + 1)[:, None]
        self.rigid_blocks = 1.0 * (blocks == [block for block, _ in motions])
        self.block_contacts = 1.0 * (blocks[:, :, None] == mesh.node_block[mesh.contacts.nodes]).any(axis=2)
        self.block_unknowns = 1.0 * ((blocks == mesh.node_block[relative // 3]) | (blocks == mesh.node_block[anchor[relative] // 3]))
        loose = self.block_contacts[self.rigid_blocks.any(axis=1)] * mesh.contacts.areas
        self.slip_weights = (loose / loose.sum(axis=1, keepdims=True)).sum(axis=0)
        self._load = np.empty(0)

    def flex(self, force: Array) -> Array:
        """How the reference model's joint unknowns answer a force on them."""
        return blas.dsymv(1.0, self._flexibility, force, lower=1)

    def condense(self, nodal_forces: Array) -> tuple[Array, Array]:
        """What `displacements` needs of a load, and its equivalent on the joint unknowns."""
        if not np.array_equal(nodal_forces, self._load):
            self._load = nodal_forces
            self._condensed = self._condensation.forward(nodal_forces.ravel() @ self._to_nodes)
        return self._condensed

    def displacements(self, forwarded: Array, joint_unknowns: Array) -> Array:
        return (self._to_nodes @ self._condensation.backward(forwarded, joint_unknowns)).reshape(-1, 3)


def _anchors(mesh: QuadraticMesh) -> Array:
    """For each unknown, the one among its coincident nodes that it is measured from; a held one if any."""
    pairs = (3 * mesh.contacts.nodes[:, None, :] + np.arange(3)[:, None]).reshape(-1, 2)
    count = mesh.held.size
    rank = np.arange(count) + count * ~mesh.held.ravel()
    while (rank[pairs[:, 0]] != rank[pairs[:, 1]]).any():
        np.minimum.at(rank, pairs, rank[pairs].min(axis=1, keepdims=True))
    return rank % count
