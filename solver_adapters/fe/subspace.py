"""The few directions in which Newton's method searches."""

import numpy as np

from backanalysis.slope.model import Array
from solver_adapters.fe.joint_space import JointSpace

CORRECTIONS = 24


class Subspace:
    """The blocks' rigid motions and the latest corrections, orthonormal in the reference model's energy.

    A motion is one vector of three parts: joint unknowns, the reference model's force for them, and gaps.
    Stiff rock leaves little else that a correction does not resolve at once.
    """

    def __init__(self, space: JointSpace) -> None:
        self._space = space
        count = space.to_gaps.shape[1]
        self.unknowns, self.force, self.gaps = slice(count), slice(count, 2 * count), slice(2 * count, None)
        self.rigid_count = len(space.rigid)
        self.basis = np.zeros((2 * count + space.to_gaps.shape[0], self.rigid_count + CORRECTIONS))
        for column, unknowns in enumerate(space.rigid):
            gaps = space.to_gaps @ unknowns
            self._put(column, np.concatenate([unknowns, space.to_forces @ (space.springs.ravel() * gaps), gaps]))
        self._added = 0

    def response_to(self, force: Array) -> Array:
        unknowns = self._space.flex(force)
        return np.concatenate([unknowns, force, self._space.to_gaps @ unknowns])

    def correct(self, residual: Array) -> None:
        """Take in the response to a residual, in place of the oldest correction."""
        column = self.rigid_count + self._added % CORRECTIONS
        self._added += 1
        self.basis[:, column] = 0
        # Projecting before the solve keeps the three parts consistent however little is left.
        outside = residual - self.basis[self.force] @ (residual @ self.basis[self.unknowns])
        if outside @ outside > 1e-12 * (residual @ residual):
            self._put(column, self.response_to(outside))

    def _put(self, column: int, motion: Array) -> None:
        motion -= self.basis @ (motion[self.force] @ self.basis[self.unknowns])
        energy = motion[self.force] @ motion[self.unknowns]
        if energy > 0:
            self.basis[:, column] = motion / np.sqrt(energy)
