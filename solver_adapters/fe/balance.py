"""How far each block is from equilibrium, measured against the forces on that block alone."""

import numpy as np

from backanalysis.slope.model import Array
from solver_adapters.fe.joint_space import JointSpace


class Balance:
    """Every measure has one value per block, so that a small block's error is not lost in a large model."""

    def __init__(self, space: JointSpace) -> None:
        mesh = space.mesh
        blocks = np.arange(mesh.node_block.max() + 1)[:, None, None]
        self._rigid = space.rigid
        self._motions = 1.0 * (blocks[:, 0] == space.rigid_block)
        self._unknowns = 1.0 * (blocks == space.unknown_blocks).any(axis=2)
        self._contacts = 1.0 * (blocks == mesh.node_block[mesh.contacts.nodes]).any(axis=2)
        self._loose = np.unique(space.rigid_block)
        loose_areas = self._contacts[self._loose] * mesh.contacts.areas
        self.slip_weights = (loose_areas / loose_areas.sum(axis=1, keepdims=True)).sum(axis=0)

    def bearing(self, contact_forces: Array, loads: Array) -> Array:
        """What residuals are measured against: the sizes of the contact forces and of the net load."""
        sizes = loads + self._contacts @ np.sqrt(np.einsum("pi,pi->p", contact_forces, contact_forces))
        # A supported block whose joints are all open bears nothing, and no residual is small beside that.
        return np.maximum(sizes, sizes[self._loose].min())

    def gross(self, force: Array) -> Array:
        """The sum of the sizes of a force's components, which lets no error cancel another."""
        return self._unknowns @ np.abs(force)

    def net(self, force: Array) -> Array:
        """The size of the resultant force, and moment over radius; 0 for a supported block."""
        return np.sqrt(self._motions @ (self._rigid @ force) ** 2)
