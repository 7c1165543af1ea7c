"""The reference model, rock plus elastic joints: factorised once, and leant on by every Newton step.

A motion is one vector of three parts: joint unknowns, the force that the reference model needs to move them
so, and gaps. Carrying the force along gives the full model's residual without a product by its stiffness.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import blas

from backanalysis.slope.model import Array, Rock
from solver_adapters.fe.condensation import Condensation, Precision, invert
from solver_adapters.fe.joint_space import JointSpace


class Reference:
    """`springs` are per contact, in kN/m. `rigid` holds the motions that strain no rock, of unit energy."""

    def __init__(
        self, space: JointSpace, rocks: Sequence[Rock], springs: Array, precision: Precision
    ) -> None:
        self.springs, self.space, self.products = springs, space, 0
        count = len(space.joints)
        self.unknowns, self.force, self.gaps = slice(count), slice(count, 2 * count), slice(2 * count, None)

        gaps = space.to_gaps @ space.rigid.T
        force = space.to_forces @ (springs.reshape(-1, 1) * gaps)
        orthonormalise = np.linalg.inv(np.linalg.cholesky(space.rigid @ force))
        self.rigid = orthonormalise @ np.hstack([space.rigid, force.T, gaps.T])

        self._matrix = space.stiffness(rocks, springs)
        self._factor, kept = Condensation.of(self._matrix, space.front_ends, space.front_heights, precision)
        if space.is_dense:
            self._inverse = invert(self._with_rigid_motions_held(kept), precision)
            self._symv = blas.get_blas_funcs("symv", dtype=precision)
        else:
            self._joint_factor = self._factor.around(space.joints)

    def motion(self, unknowns: Array, force: Array) -> Array:
        return np.concatenate([unknowns, force, self.space.to_gaps @ unknowns])

    def response_to(self, force: Array) -> Array:
        return self.motion(*self.strain(force)) + (self.rigid[:, self.unknowns] @ force) @ self.rigid

    def strain(self, force: Array) -> tuple[Array, Array]:
        """The joint unknowns that answer the self-balanced part of a force on them, and that part."""
        self.products += 1
        balanced = force - (self.rigid[:, self.unknowns] @ force) @ self.rigid[:, self.force]
        if self.space.is_dense:
            moved = self._symv(1.0, self._inverse, balanced, lower=1)
        else:
            factor = self._joint_factor
            moved = factor.backward(*factor.forward(self._on_all(balanced)))[self.space.joints]
        # Rounding leaves a trace of rigid motion, which would be a net force.
        return moved - (self.rigid[:, self.force] @ moved) @ self.rigid[:, self.unknowns], balanced

    def field_under(self, nodal_forces: Array) -> Array:
        """All unknowns of the reference model under a load, refined once to undo the factor's rounding."""
        load = nodal_forces @ self.space.to_nodes
        field = self._solve(load)
        return field + self._solve(load - self._matrix @ field)

    def field_of(self, motion: Array) -> Array:
        """All unknowns that go with a motion."""
        if self.space.is_dense:
            return self._factor.backward(np.zeros(self.space.joints[0]), motion[self.unknowns])
        return self._factor.backward(*self._joint_factor.forward(self._on_all(motion[self.force])))

    def _solve(self, load: Array) -> Array:
        forwarded, kept = self._factor.forward(load)
        return self._factor.backward(
            forwarded, self.response_to(kept)[self.unknowns] if self.space.is_dense else kept
        )

    def _with_rigid_motions_held(self, stiffness: Array) -> Array:
        """The same answers to self-balanced forces, from an inverse that rigid motions do not swamp."""
        holds = self.rigid[:, self.force].T / np.linalg.norm(self.rigid[:, self.force], axis=1)
        return blas.dsyrk(stiffness.diagonal().mean(), holds, 1.0, stiffness, lower=1, overwrite_c=1)

    def _on_all(self, force: Array) -> Array:
        spread = np.zeros(self.space.to_nodes.shape[1])
        spread[self.space.joints] = force
        return spread
