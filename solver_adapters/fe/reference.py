"""The reference model, rock plus elastic joints, and Newton steps that lean on its one inverse.

A motion is one vector of three parts: joint unknowns, the force that the reference model needs for them, and
gaps. Carrying the force along gives the full model's residual without a product by its stiffness.
"""

import numpy as np
from scipy.linalg import blas

from backanalysis.slope.model import Array
from solver_adapters.fe.condensation import invert
from solver_adapters.fe.joint_space import JointSpace

MOST_DIRECTIONS = 60


class Reference:
    """`rock` is the condensed rock's lower triangle, and is used up. `springs` are per contact, in kN/m."""

    def __init__(self, space: JointSpace, rock: Array, springs: Array, precision: type[np.floating]) -> None:
        self.springs = springs
        self._space = space
        count = len(rock)
        self.unknowns, self.force, self.gaps = slice(count), slice(count, 2 * count), slice(2 * count, None)

        gaps = space.to_gaps @ space.rigid.T
        force = space.to_forces @ (springs.reshape(-1, 1) * gaps)
        orthonormalise = np.linalg.inv(np.linalg.cholesky(space.rigid @ force))
        self._rigid = orthonormalise @ np.hstack([space.rigid, force.T, gaps.T])
        self._rigid_unknowns, self._rigid_force = self._rigid[:, self.unknowns], self._rigid[:, self.force]
        self._rigid_gaps = np.ascontiguousarray(self._rigid[:, self.gaps].T).reshape(len(springs), 3, -1)

        joints = (space.to_forces @ (space.to_gaps * springs.reshape(-1, 1))).tocoo()
        rock[joints.coords] += joints.data
        # Without the rigid motions, which dwarf the rest, single precision holds it well and halves the reading.
        straining = blas.dsyrk(-1.0, self._rigid_unknowns.T, 1.0, invert(rock), lower=1, overwrite_c=1)
        self._straining = np.asfortranarray(straining, dtype=precision)
        self._symv = blas.get_blas_funcs("symv", [self._straining])
        self._images = np.empty((MOST_DIRECTIONS, count))
        self._directions = np.empty((MOST_DIRECTIONS, 2 * count + len(self._rigid) + 1))

    def response_to(self, force: Array) -> Array:
        rigid = self._rigid_unknowns @ force
        return self._motion(*self._strain(force), rigid)

    def step(
        self, residual: Array, rock_factor: float, extra: Array, by_scale: Array, control: Array | None, share: float
    ) -> tuple[Array, float]:
        """The motion and change of scale that cut the linearised residual to `share` of itself.

        The true tangent is `rock_factor` times the reference's, plus the `extra` stiffness of each contact.
        With a `control` the scale is free, and the motion leaves `control @ gaps` as it is. This is GMRES in
        which every direction is first rid of its net force on each block.
        """
        to_gaps, to_forces, rigid = self._space.to_gaps, self._space.to_forces, self._rigid_unknowns
        count, coarse = len(residual), len(rigid)
        images, coupling = np.zeros((coarse + 1, count)), np.eye(coarse + 1)
        images[:-1] = (to_forces @ (extra @ self._rigid_gaps).reshape(-1, coarse)).T + rock_factor * self._rigid_force
        controlled = np.zeros(count)
        if control is not None:
            images[-1], controlled = to_forces @ by_scale.ravel(), to_forces @ control
            coupling[-1] = [*(rigid @ controlled), 0]
        coupling[:-1] = rigid @ images.T
        balance = -np.linalg.inv(coupling)

        weights = balance[:, :-1] @ (rigid @ residual)
        left = residual + weights @ images
        total = np.concatenate([np.zeros(2 * count), weights])
        enough = max(0.01 * min(left @ left, residual @ residual), share**2 * (residual @ residual))
        toward = left
        for known in range(MOST_DIRECTIONS):
            if (before := left @ left) <= enough:
                break
            unknowns, force = self._strain(toward)
            pushes = np.einsum("pij,pj->pi", extra, (to_gaps @ unknowns).reshape(-1, 3))
            image = rock_factor * force + to_forces @ pushes.ravel()
            weights = balance[:, :-1] @ (rigid @ image) + balance[:, -1] * (controlled @ unknowns)
            image += weights @ images
            overlap = self._images[:known] @ image
            image -= overlap @ self._images[:known]
            length = np.sqrt(image @ image)
            self._images[known] = image = image / length
            self._directions[known] = (np.concatenate([unknowns, force, weights]) - overlap @ self._directions[:known]) / length
            gain = image @ left
            left = left - gain * image
            total -= gain * self._directions[known]
            # A residual that barely changed would repeat the last direction.
            toward = left if gain**2 > 0.1 * before else image
        return self._motion(total[self.unknowns], total[self.force], total[2 * count : -1]), float(total[-1])

    def _strain(self, force: Array) -> tuple[Array, Array]:
        """The unknowns that answer the self-balanced part of a force, and that part."""
        balanced = force - (self._rigid_unknowns @ force) @ self._rigid_force
        return self._symv(1.0, self._straining, balanced, lower=1).astype(float), balanced

    def _motion(self, unknowns: Array, force: Array, rigid: Array) -> Array:
        return np.concatenate([unknowns, force, self._space.to_gaps @ unknowns]) + rigid @ self._rigid
