"""Elastic blocks and their joints, brought to equilibrium on all unknowns by SfePy's Newton solver."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import brentq
from scipy.sparse.linalg import LinearOperator, gmres, splu
from sfepy.solvers.nls import Newton
from sfepy.solvers.solvers import LinearSolver

from backanalysis.slope.model import Array
from solver_adapters.mesh.joint_law import COHESION_PER_NORMAL_STRESS, JointLaw
from solver_adapters.mesh.loads import ContactProperties
from solver_adapters.mesh.quadratic import QuadraticMesh, rigid_motions
from solver_adapters.mesh.reduction import TETHERS, State

# Shares of the forces on each block: the sum of its nodal residuals, and their resultant.
LOCAL_TOLERANCE, NET_TOLERANCE = 1e-4, 1e-5
MOST_ITERATIONS = 60


class ReusedFactors(LinearSolver):
    """GMRES with an earlier tangent's LU factors, which are renewed when they no longer serve."""

    name = "ls.reused_factors"
    _factors: Any = None

    def __call__(self, rhs: Array, mtx: sparse.csr_array, status: dict[str, Any], **_: Any) -> Array:
        status["n_iter"] = 0
        if self._factors:
            solve = self._factors.solve
            preconditioned = LinearOperator(mtx.shape, lambda vector: mtx @ solve(vector), dtype=float)
            found, failed = gmres(preconditioned, rhs, rtol=1e-5, restart=30, maxiter=1)
            if not failed:
                return solve(found)
        # The sliding tangent is unsymmetric, but its pattern is not.
        options = {"SymmetricMode": True}
        self._factors = splu(mtx.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=1e-4, options=options)
        return self._factors.solve(rhs)


class JointedRock:
    """`stiffness` and `load` are on SfePy's free unknowns, which `to_nodes` takes to the mesh's nodes."""

    def __init__(
        self,
        mesh: QuadraticMesh,
        to_nodes: sparse.csr_array,
        stiffness: sparse.csr_array,
        load: Array,
        joints: ContactProperties,
    ) -> None:
        contacts = mesh.contacts
        across = sparse.eye_array(len(mesh.nodes), format="csr")
        across = sparse.kron(across[contacts.nodes[:, 1]] - across[contacts.nodes[:, 0]], np.eye(3))
        self.to_gaps = sparse.csr_array(block_diagonal(contacts.frames) @ across @ to_nodes)
        self.areas = contacts.areas[:, None]
        self.to_forces = sparse.csr_array(self.to_gaps.T * np.repeat(contacts.areas, 3))
        self.stiffness, self.joints = stiffness, joints
        self.load = load + self.to_forces @ np.outer(joints.water_kpa, [1, 0, 0]).ravel()
        self.law = JointLaw(joints.stiffness, joints.shear_strength)
        self.linear_solver = ReusedFactors({})

        blocks = np.arange(mesh.node_block.max() + 1)[:, None]
        motions = list(rigid_motions(mesh))
        self._rigid = np.array([motion @ to_nodes for _, motion in motions])
        self._rigid_blocks = blocks == [block for block, _ in motions]
        self._unknown_block = (np.repeat(mesh.node_block, 3) @ to_nodes).astype(int)
        self._block_contacts = (blocks[:, :, None] == mesh.node_block[contacts.nodes]).any(axis=2)
        loose = self._block_contacts[self._rigid_blocks.any(axis=1)] * contacts.areas
        self.size_m = mesh.size_m
        self.slip_weights = (loose / loose.sum(axis=1, keepdims=True)).sum(axis=0)

    def hold(self, scale: float, tether: float, start: State | None, rough: bool) -> State | None:
        guess = start.solution if start else self._elastic_response(self.load)
        return _Balance(self, tether, None).solve(guess, scale)

    def drive(self, start: State, before: State | None, control: Array, movement: float) -> State | None:
        row = control.ravel() @ self.to_gaps
        ahead = start.solution - before.solution if before else self._elastic_response(row)
        guess = start.solution + ahead * (movement - np.vdot(control, start.gap)) / (row @ ahead)
        return _Balance(self, TETHERS[-1], row).solve(guess, start.scale)

    def _elastic_response(self, forces: Array) -> Array:
        elastic = self.tangent(self.joints.stiffness[:, :, None] * np.eye(3))
        return self.linear_solver(np.append(forces, 0), with_scale_held(elastic), {})[:-1]

    def tangent(self, by_gap: Array) -> sparse.csr_array:
        return self.stiffness + self.to_forces @ block_diagonal(by_gap) @ self.to_gaps

    def resultants(self, forces: Array) -> Array:
        """The size of the net force and moment on each block, in the ways that it is free to move."""
        return np.sqrt(self._rigid_blocks @ (self._rigid @ forces) ** 2)

    def forces_on_blocks(self, traction: Array) -> Array:
        contact_forces = np.linalg.norm(traction * self.areas, axis=1)
        return self._block_contacts @ contact_forces + self.resultants(self.load) + 1e-12

    def sums_on_blocks(self, forces: Array) -> Array:
        return np.bincount(self._unknown_block, np.abs(forces), len(self._block_contacts))


class _Balance:
    """One solve. The last unknown is the strength scale: held, or found while `control` stays as it is."""

    def __init__(self, model: JointedRock, tether: float, control: Array | None) -> None:
        self._model, self._control = model, control
        self._tether = tether * model.joints.stiffness[:, 1:2]
        self._mobilised: Array | None = None
        self._sizes: list[float] = []
        self._fading = self._snapping = np.zeros(len(model.areas), dtype=bool)

    def solve(self, guess: Array, scale: float) -> State | None:
        status: dict[str, Any] = {}
        # SfePy's defaults stop after one iteration, and it raises nothing when it does not converge.
        conf = {
            "i_max": MOST_ITERATIONS,
            "eps_a": 1.0,
            "eps_r": np.inf,
            "lin_red": None,
            "line_search_fun": self._advance,
        }
        newton = Newton(
            conf, fun=self._residual, fun_grad=self._jacobian, lin_solver=self._model.linear_solver
        )
        found = newton(np.append(guess, scale), status=status)
        if status["condition"] != 0:
            return None
        model = self._model
        tether_force = model.resultants(model.to_forces @ (self._tether * self._moved).ravel())
        sizes = model.forces_on_blocks(self._response.traction)
        return State(self._moved + model.joints.initial_gap, found[-1], tether_force / sizes, found[:-1])

    def _residual(self, x: Array) -> Array:
        model = self._model
        self._moved = (model.to_gaps @ x[:-1]).reshape(-1, 3)
        self._response = model.law.respond(self._moved + model.joints.initial_gap, x[-1])
        traction = self._response.traction + self._tether * self._moved
        return np.append(model.stiffness @ x[:-1] + model.to_forces @ traction.ravel() - model.load, 0)

    def _jacobian(self, x: Array) -> sparse.csr_array:
        model = self._model
        # Losing cohesion can open a contact further. The true tangent then throws it back, and Newton's
        # method goes round in a circle; without that term, the contact snaps open.
        slope = self._response.cap_per_stress - COHESION_PER_NORMAL_STRESS * (self._snapping & self._fading)
        by_gap, by_scale = model.law.tangent(self._response._replace(cap_per_stress=slope), self._mobilised)
        tangent = model.tangent(by_gap + self._tether[:, :, None] * np.eye(3))
        self._is_stuck = self._control is not None and not by_scale.any()
        if self._control is None or self._is_stuck:
            return with_scale_held(tangent)
        column = model.to_forces @ by_scale.ravel()
        row = self._control * np.abs(column).max() / np.abs(self._control).max()
        return sparse.block_array(
            [[tangent, sparse.csr_array(column[:, None])], [sparse.csr_array(row[None]), None]], format="csr"
        )

    def _advance(self, x: Array, _: Array, correction: Array, iteration: int, *__: Any, **___: Any) -> tuple:
        """SfePy's line search hook: the next unknowns, the residual, its size in tolerances, success."""
        model = self._model
        if iteration:
            x, response, moved = x.copy(), self._response, self._moved
            if self._is_stuck:
                x[-1] *= 0.7
            else:
                x[-1] -= np.clip(correction[-1], -0.3 * x[-1], 0.3 * x[-1])
                step = np.append(-correction[:-1], 0)
                change = (model.to_gaps @ step[:-1]).reshape(-1, 3)
                length = self._length(x, step, 0.5 * np.abs(moved).max() / (np.abs(change).max() + 1e-30))
                x += length * step
                self._mobilised = model.law.mobilised(response, self._mobilised, length * change)
        residual = self._residual(x)
        worst = np.maximum(
            model.sums_on_blocks(residual[:-1]) / LOCAL_TOLERANCE,
            model.resultants(residual[:-1]) / NET_TOLERANCE,
        )
        self._sizes.append((worst / model.forces_on_blocks(self._response.traction)).max())
        was_fading, self._fading = self._fading, self._response.cap_per_stress >= COHESION_PER_NORMAL_STRESS
        if any(np.isclose(self._sizes[-1], self._sizes[-5:-2], rtol=0.01)):
            self._snapping = self._snapping | (self._fading != was_fading)
        return x, residual, self._sizes[-1], True

    def _length(self, x: Array, step: Array, cautious: float) -> float:
        """Go as far as the residual does work along the step."""

        def work(length: float) -> float:
            return float(step @ self._residual(x + length * step))

        if work(1) <= 0:
            return 1.0
        at_start = work(0)
        if at_start >= 0:
            return min(1.0, cautious)
        return 1.0 if work(1) < -0.5 * at_start else float(brentq(work, 0, 1, xtol=1e-14, rtol=0.05))


def with_scale_held(tangent: sparse.csr_array) -> sparse.csr_array:
    return sparse.block_diag([tangent, [[1.0]]], format="csr")


def block_diagonal(blocks: Array) -> sparse.csr_array:
    return sparse.bsr_array((blocks, np.arange(len(blocks)), np.arange(len(blocks) + 1))).tocsr()
