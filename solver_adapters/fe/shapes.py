"""The coarse space of the linear step: each block's rigid motions, and the shapes that steps take most often.

Those are the directions in which slipping joints make the reference a poor guide.
"""

import numpy as np

from backanalysis.slope.model import Array
from solver_adapters.fe.reference import Reference

# More shapes save products with the reference's inverse, which are dearer on larger meshes.
UNKNOWNS_PER_SHAPE, MOST_SHAPES = 100, 60
STEPS_PER_LESSON = 64


class CoarseSpace:
    """Motions of unit energy: `unknowns` as rows, `force` and `gaps` as columns.

    A last, empty one keeps a place for the strength scale.
    """

    def __init__(self, reference: Reference, motions: Array) -> None:
        motions = np.vstack([motions, np.zeros(motions.shape[1])])
        self.unknowns, self.force = (
            motions[:, reference.unknowns].copy(),
            motions[:, reference.force].T.copy(),
        )
        self.gaps = motions[:, reference.gaps].T.copy().reshape(len(reference.springs), 3, -1)


class Shapes:
    """`rigid` holds the rigid motions alone; `learnt` adds the principal components of the steps so far."""

    def __init__(self, reference: Reference) -> None:
        self._reference = reference
        self.rigid = self.learnt = CoarseSpace(reference, reference.rigid)
        self._shapes = np.empty((0, reference.rigid.shape[1]))
        self._recent: list[Array] = []
        self._lesson_size = 4

    def learn(self, step: Array) -> None:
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
        self.learnt = CoarseSpace(
            reference, np.vstack([reference.rigid, self._shapes / np.sqrt(energies[kept, None])])
        )
        self._recent, self._lesson_size = [], min(2 * self._lesson_size, STEPS_PER_LESSON)
