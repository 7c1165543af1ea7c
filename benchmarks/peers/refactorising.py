"""Newton's method as a general code runs it: assemble the whole tangent, and factorise it at every iteration.

The mesh, joint law, line search and tolerances are the engine's, so only the linear algebra differs. PARDISO
keeps its ordering from one iteration to the next. It needs `pip install pypardiso`.
"""

from dataclasses import replace

import numpy as np
from pypardiso import PyPardisoSolver
from scipy import sparse

from solver_adapters.fe.engine import Engine
from solver_adapters.fe.stiffness import rock_stiffness

NUMERIC_FACTORISATION_AND_SOLVE, FROM_SCRATCH = 23, 13


class _WholeTangent:
    """Stands in for the engine's linear step, for plain runs."""

    def __init__(self, reference, rocks):
        self._reference = reference
        space = reference.space
        self._rock = space.to_nodes.T @ rock_stiffness(space.mesh, rocks) @ space.to_nodes
        self._spread = sparse.eye_array(space.to_nodes.shape[1], format="csr")[space.joints]
        self._to_gaps = space.to_gaps @ self._spread
        # Every entry that a tangent can have, so that the pattern and its ordering never change.
        everywhere = abs(self._to_gaps).T @ _by_contact(np.ones((len(reference.springs), 3, 3)))
        self._pattern = 1e-300 * (everywhere @ abs(self._to_gaps) + abs(self._rock))
        self._pardiso, self._phase = PyPardisoSolver(mtype=11), FROM_SCRATCH

    def solve(self, residual, tangent, share, hinted):
        if tangent.control is not None:
            raise NotImplementedError("this peer does not reduce strength")
        reference, space, extra = self._reference, self._reference.space, tangent.extra
        joints = _by_contact(extra + reference.springs[:, :, None] * np.eye(3))
        whole = sparse.csr_matrix(self._rock + self._to_gaps.T @ joints @ self._to_gaps + self._pattern)
        whole.sort_indices()
        self._pardiso.set_phase(self._phase)
        self._phase = NUMERIC_FACTORISATION_AND_SOLVE
        unknowns = self._pardiso._call_pardiso(whole, -(residual @ self._spread))[space.joints]
        pushes = space.to_forces @ (_by_contact(extra) @ (space.to_gaps @ unknowns))
        return reference.motion(unknowns, -residual - pushes), 0.0


class _NoShortcuts:
    def add(self, *_):
        pass

    def nearest(self, *_):
        return None


def refactorising_engine(mesh, conditions):
    engine = Engine(mesh, conditions)
    step = _WholeTangent(engine._model.reference, conditions.rocks)
    engine._model, engine._shortcuts = replace(engine._model, step=step), _NoShortcuts()
    return engine


def _by_contact(blocks):
    return sparse.bsr_array((blocks, np.arange(len(blocks)), np.arange(len(blocks) + 1))).tocsr()
