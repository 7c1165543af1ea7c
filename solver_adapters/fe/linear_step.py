"""One linearised step: GMRES on the reference model, with a coarse space that is solved exactly.

The coarse space holds each block's rigid motions and the shapes that earlier steps took most often. Those are
the directions in which slipping joints make the reference a poor guide.
"""

import numpy as np

from backanalysis.slope.model import Array
from solver_adapters.fe.reference import Reference

MOST_DIRECTIONS = 60
# More shapes save products with the reference's inverse, which are dearer on larger meshes.
UNKNOWNS_PER_SHAPE, MOST_SHAPES = 100, 60
STEPS_PER_LESSON = 64


class _Coarse:
    def __init__(self, reference: Reference, motions: Array) -> None:
        self.motions = motions
        self.unknowns, self.force = motions[:, reference.unknowns].copy(), motions[:, reference.force].copy()
        self.gaps = np.ascontiguousarray(motions[:, reference.gaps].T).reshape(len(reference.springs), 3, -1)


class LinearStep:
    def __init__(self, reference: Reference) -> None:
        self._reference = reference
        self._rigid = self._learnt = _Coarse(reference, reference.rigid)
        self._shapes = np.empty((0, reference.rigid.shape[1]))
        self._recent: list[Array] = []
        self._lesson_size = 4

    def solve(
        self,
        residual: Array,
        rock_factor: float,
        extra: Array,
        by_scale: Array,
        control: Array | None,
        share: float,
        hinted: bool,
    ) -> tuple[Array, float]:
        """The motion and change of scale that cut the linearised residual to `share` of itself.

        The true tangent is `rock_factor` times the reference's, plus the `extra` stiffness of each contact.
        With a `control` the scale is free, and the motion leaves `control @ gaps` as it is.
        """
        reference, coarse = self._reference, self._learnt if hinted else self._rigid
        to_gaps, to_forces = reference.space.to_gaps, reference.space.to_forces
        count, size = len(residual), len(coarse.motions)
        images, coupling = np.zeros((size + 1, count)), np.eye(size + 1)
        images[:-1] = (to_forces @ (extra @ coarse.gaps).reshape(-1, size)).T + rock_factor * coarse.force
        controlled = np.zeros(count)
        if control is not None:
            images[-1], controlled = to_forces @ by_scale.ravel(), to_forces @ control
            coupling[-1] = [*(coarse.unknowns @ controlled), 0]
        coupling[:-1] = coarse.unknowns @ images.T
        balance = -np.linalg.inv(coupling)

        weights = balance[:, :-1] @ (coarse.unknowns @ residual)
        left = residual + weights @ images
        total = np.concatenate([np.zeros(2 * count), weights])
        enough = max(0.01 * min(left @ left, residual @ residual), share**2 * (residual @ residual))
        if hinted and left @ left < 0.1 * (residual @ residual):
            # The learnt shapes did most of it; finer work can wait until the slipping points are known.
            enough = np.inf
        known_images, directions = np.empty((MOST_DIRECTIONS, count)), np.empty((MOST_DIRECTIONS, len(total)))
        toward = left
        for known in range(MOST_DIRECTIONS):
            if (before := left @ left) <= enough:
                break
            unknowns, force = reference.strain(toward)
            pushes = np.einsum("pij,pj->pi", extra, (to_gaps @ unknowns).reshape(-1, 3))
            image = rock_factor * force + to_forces @ pushes.ravel()
            weights = balance[:, :-1] @ (coarse.unknowns @ image) + balance[:, -1] * (controlled @ unknowns)
            image += weights @ images
            overlap = known_images[:known] @ image
            image -= overlap @ known_images[:known]
            length = np.sqrt(image @ image)
            known_images[known] = image = image / length
            directions[known] = (
                np.concatenate([unknowns, force, weights]) - overlap @ directions[:known]
            ) / length
            gain = image @ left
            left = left - gain * image
            total -= gain * directions[known]
            # A residual that barely changed would repeat the last direction.
            toward = left if gain**2 > 0.1 * before else image
        step = (
            reference.motion(total[:count], total[count : 2 * count]) + total[2 * count : -1] @ coarse.motions
        )
        self._learn(step)
        return step, float(total[-1])

    def _learn(self, step: Array) -> None:
        """Keep the principal components, in the reference's energy, of the steps so far."""
        reference = self._reference
        unknowns, force = reference.unknowns, reference.force
        straining = step - (reference.rigid[:, unknowns] @ step[force]) @ reference.rigid
        energy = straining[unknowns] @ straining[force]
        # What is left of an almost rigid step is rounding.
        if energy > 1e-10 * abs(step[unknowns] @ step[force]):
            self._recent.append(straining / np.sqrt(energy))
        if len(self._recent) < self._lesson_size:
            return
        steps = np.vstack([0.8 * self._shapes, self._recent])
        overlaps = steps[:, unknowns] @ steps[:, force].T
        energies, mixes = np.linalg.eigh((overlaps + overlaps.T) / 2)
        most = min(MOST_SHAPES, len(reference.space.joints) // UNKNOWNS_PER_SHAPE)
        kept = np.flatnonzero(energies > 1e-3)[::-1][:most]
        self._shapes = mixes[:, kept].T @ steps
        self._learnt = _Coarse(
            reference, np.vstack([reference.rigid, self._shapes / np.sqrt(energies[kept, None])])
        )
        self._recent, self._lesson_size = [], min(2 * self._lesson_size, STEPS_PER_LESSON)
