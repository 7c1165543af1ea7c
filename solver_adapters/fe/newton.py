"""Equilibrium of one trial: Newton steps in a subspace, judged by the full model's residual."""

import numpy as np
from scipy import sparse

from backanalysis.slope.model import Array
from solver_adapters.fe.joint_space import JointSpace
from solver_adapters.fe.subspace import Subspace
from solver_adapters.mesh.joint_law import JointLaw, Response
from solver_adapters.mesh.loads import ContactProperties
from solver_adapters.mesh.reduction import TETHERS, State

LOCAL_TOLERANCE = 1e-3
NET_TOLERANCE = 2e-5
MOST_ITERATIONS = 100
STATS = {"it": 0, "ls": 0, "fail": 0, "solves": 0}
DEBUG = False


class Newton:
    def __init__(self, space: JointSpace, subspace: Subspace, contacts: ContactProperties, load: Array, rock_factor: float, tolerance: float) -> None:
        self._tolerance = tolerance
        self._space, self._subspace, self._rock_factor = space, subspace, rock_factor
        self._law = JointLaw(contacts.stiffness, contacts.shear_strength)
        self._areas = space.mesh.contacts.areas[:, None]
        self._initial_gap = contacts.initial_gap
        self._water = contacts.water_kpa[:, None] * [1.0, 0, 0] * self._areas
        self._load = load + space.to_forces @ self._water.ravel()
        self._shear_springs = min(contacts.stiffness.min(), rock_factor * space.rock_stiffness) * self._areas
        self._reference = rock_factor * space.springs
        self.slip_weights = space.slip_weights
        self._rigid_loads = space.rigid @ self._load
        self._block_loads = np.sqrt(space.rigid_blocks @ self._rigid_loads**2)

    def hold(self, scale: float, tether: float, start: State | None, rough: bool) -> State | None:
        motion = start.solution if start else self._subspace.response_to(self._load / self._rock_factor)
        return self._iterate(motion.copy(), scale, tether, None, 10 if rough else 1)

    def drive(self, start: State, before: State | None, control: Array, movement: float) -> State | None:
        sub = self._subspace
        control = control.ravel()
        ahead = start.solution - before.solution if before else sub.response_to(self._space.to_forces @ control)
        motion = start.solution + ahead * (movement - control @ start.gap.ravel()) / (control @ ahead[sub.gaps])
        return self._iterate(motion, start.scale, TETHERS[-1], control, 1)

    def _iterate(self, motion: Array, scale: float, tether: float, control: Array | None, slack: float) -> State | None:
        space, sub = self._space, self._subspace
        springs = tether * self._shear_springs - self._reference
        mobilised = None
        STATS["solves"] += 1
        for it in range(MOST_ITERATIONS):
            moved = motion[sub.gaps].reshape(-1, 3)
            gap = moved + self._initial_gap
            response = self._law.respond(gap, scale)
            forces = response.traction * self._areas
            elastic = self._rock_factor * motion[sub.force] - self._load
            residual = elastic + space.to_forces @ (forces + springs * moved).ravel()
            sizes = space.block_contacts @ np.sqrt((forces**2).sum(axis=1)) + self._block_loads + 1e-12
            local = (space.block_unknowns @ np.abs(residual) / sizes).max()
            net = (np.sqrt(space.rigid_blocks @ (space.rigid @ residual) ** 2) / sizes).max()
            if DEBUG:
                print(f"  {it} s={scale:.5f} teth={tether:.0e} local={local:.1e} net={net:.1e} gap={np.abs(gap).max():.2e} open={(~response.closed).sum()} fade={(response.cap_per_stress>20).sum()} slip={response.slipping.sum()}")
            if local < self._tolerance * slack and net < min(NET_TOLERANCE, self._tolerance) * (1 + (slack > 1) * min(100, tether * 1e4)):
                held = space.to_forces @ (tether * self._shear_springs * moved).ravel()
                return State(gap, scale, np.sqrt(space.rigid_blocks @ (space.rigid @ held) ** 2) / sizes, motion)
            STATS["it"] += 1
            sub.correct(residual)
            by_gap, by_scale = self._law.tangent(response, mobilised)
            step, scale_step = self._step(residual, by_gap, by_scale, springs, control)
            scale_step = float(np.clip(scale_step, -0.3 * scale, 0.3 * scale))
            scale += scale_step
            change = step[sub.gaps].reshape(-1, 3)
            constant = step[sub.unknowns] @ elastic + np.vdot(change, springs * moved)
            linear = self._rock_factor * (step[sub.unknowns] @ step[sub.force]) + np.vdot(change, springs * change)
            length = self._search(gap, change, scale, constant, linear)
            if DEBUG:
                print(f"       len={length:.3g} ds={scale_step:.2e}")
            motion += length * step
            mobilised = self._mobilised(response, mobilised, length * change)
        STATS["fail"] += 1
        return None

    def _step(self, residual, by_gap, by_scale, springs, control):
        sub = self._subspace
        gaps = sub.basis[sub.gaps]
        size = gaps.shape[1]
        tangent = by_gap * self._areas[:, :, None]
        tangent.reshape(-1, 9)[:, ::4] += springs
        jacobian = gaps.T @ (tangent @ gaps.reshape(-1, 3, size)).reshape(-1, size)
        jacobian.flat[:: size + 1] += self._rock_factor
        projected = residual @ sub.basis[sub.unknowns]
        if control is None:
            return sub.basis @ np.linalg.solve(jacobian, -projected), 0.0
        bordered = np.zeros((size + 1, size + 1))
        bordered[:-1, :-1] = jacobian
        bordered[:-1, -1] = (by_scale * self._areas).ravel() @ gaps
        bordered[-1, :-1] = control @ gaps
        if not bordered[:-1, -1].any():
            return np.zeros(len(sub.basis)), -np.inf
        solved = np.linalg.solve(bordered, np.append(-projected, 0))
        return sub.basis @ solved[:-1], solved[-1]

    def _search(self, gap, change, scale, constant, linear):
        weighted = change * self._areas

        def slope(length):
            STATS["ls"] += 1
            return constant + length * linear + np.vdot(weighted, self._law.respond(gap + length * change, scale).traction)

        at_end = slope(1.0)
        if at_end <= 0:
            return 1.0
        at_start = slope(0.0)
        if at_start >= 0:
            return min(1.0, 0.5 * np.abs(gap).max() / (np.abs(change).max() + 1e-30))
        low, high, length, at = 0.0, 1.0, 1.0, at_end
        at_low, at_high = at_start, at_end
        for _ in range(30):
            if abs(at) < -0.5 * at_start:
                break
            share = np.clip(at_low / (at_low - at_high), 0.1, 0.9)
            length = low + share * (high - low)
            at = slope(length)
            if at > 0:
                high, at_high = length, at
            else:
                low, at_low = length, at
        return length

    def _mobilised(self, response: Response, mobilised, change):
        direction = response.slip_direction
        shear = change[:, 1:]
        previous = direction if mobilised is None else mobilised
        along = (direction * shear).sum(axis=1, keepdims=True)
        sliding = direction + (shear - previous * along) / response.slip[:, None]
        sticking = (response.traction[:, 1:] + self._law.stiffness[:, 1:] * shear) / (response.cap[:, None] + 1e-30)
        new = np.where(response.slipping[:, None], sliding, sticking)
        return new / np.maximum(1, np.sqrt((new**2).sum(axis=1, keepdims=True)))
