"""One linearised step: GMRES on the reference model, with a coarse space that is solved exactly."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import blas

from backanalysis.slope.model import Array
from solver_adapters.fe.reference import Reference
from solver_adapters.fe.shapes import CoarseSpace, Shapes

MOST_DIRECTIONS = 60


class Tangent(NamedTuple):
    """`rock_factor` times the reference's stiffness, plus the `extra` stiffness of each contact.

    With a `control` the strength scale is free: it changes the contact forces by `by_scale`, and a step
    leaves `control @ gaps` as it is.
    """

    rock_factor: float
    extra: Array
    by_scale: Array
    control: Array | None


class LinearStep:
    def __init__(self, reference: Reference) -> None:
        self._reference, self._shapes = reference, Shapes(reference)

    def solve(self, residual: Array, tangent: Tangent, share: float, hinted: bool) -> tuple[Array, float]:
        """The motion and change of scale that cut the linearised residual towards `share` of itself."""
        reference, coarse = self._reference, self._shapes.learnt if hinted else self._shapes.rigid
        deflated = _Deflated(reference, coarse, tangent)
        left, weights = deflated.balance(residual, 0.0)
        at_first, remaining = residual @ residual, left @ left
        enough = max(0.01 * min(remaining, at_first), share**2 * at_first)
        if hinted and remaining < 0.1 * at_first:
            # The learnt shapes did most of it; finer work can wait until the slipping points are known.
            enough = np.inf
        unknowns, force, more = np.split(_gmres(deflated, left, enough), [len(left), 2 * len(left)])
        weights += more
        step = reference.motion(unknowns + weights @ coarse.unknowns, force + coarse.force @ weights)
        self._shapes.learn(step)
        return step, float(weights[-1])


class _Deflated:
    """The tangent, with the coarse motions always in balance and the control always met."""

    def __init__(self, reference: Reference, coarse: CoarseSpace, tangent: Tangent) -> None:
        self._reference, self._coarse, self._tangent = reference, coarse, tangent
        to_forces, size = reference.space.to_forces, len(coarse.unknowns)
        self.direction_size = 2 * to_forces.shape[0] + size
        pushes = tangent.extra @ coarse.gaps
        self._controlled = np.zeros(to_forces.shape[0])
        if tangent.control is not None:
            pushes[:, :, -1], self._controlled = tangent.by_scale, to_forces @ tangent.control
        images = to_forces @ pushes.reshape(-1, size)
        self._images = blas.daxpy(coarse.force.ravel(), images.ravel(), a=tangent.rock_factor).reshape(
            -1, size
        )
        coupling = coarse.unknowns @ self._images
        coupling[-1] = np.eye(size)[-1] if tangent.control is None else coarse.unknowns @ self._controlled
        self._inverse = np.linalg.inv(coupling)

    def balance(self, force: Array, controlled_movement: float) -> tuple[Array, Array]:
        """What is left of a force once the coarse motions have answered it, and their weights."""
        unbalanced = self._coarse.unknowns @ force
        unbalanced[-1] = controlled_movement
        weights = -self._inverse @ unbalanced
        return force + self._images @ weights, weights

    def push(self, force: Array) -> tuple[Array, Array]:
        """The reference's answer to a force, as (unknowns, force, weights), and the tangent times that."""
        space, tangent = self._reference.space, self._tangent
        unknowns, force = self._reference.strain(force)
        pushes = np.einsum("pij,pj->pi", tangent.extra, (space.to_gaps @ unknowns).reshape(-1, 3))
        image, weights = self.balance(
            tangent.rock_factor * force + space.to_forces @ pushes.ravel(), float(self._controlled @ unknowns)
        )
        return np.concatenate([unknowns, force, weights]), image


def _gmres(tangent: _Deflated, residual: Array, enough: float) -> Array:
    """The mix of directions that brings the squared residual down to `enough`."""
    images = np.empty((MOST_DIRECTIONS, len(residual)))
    directions = np.empty((MOST_DIRECTIONS, tangent.direction_size))
    total, toward = np.zeros(tangent.direction_size), residual
    for known in range(MOST_DIRECTIONS):
        if (before := residual @ residual) <= enough:
            break
        direction, image = tangent.push(toward)
        overlap = images[:known] @ image
        image -= overlap @ images[:known]
        length = np.sqrt(image @ image)
        images[known] = image = image / length
        directions[known] = (direction - overlap @ directions[:known]) / length
        gain = image @ residual
        residual = residual - gain * image
        total -= gain * directions[known]
        # A residual that barely changed would repeat the last direction.
        toward = residual if gain**2 > 0.1 * before else image
    return total
