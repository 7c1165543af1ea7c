"""One equilibrium of one trial, by Newton's method on the joint unknowns."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from backanalysis.slope.model import Array
from solver_adapters.fe.balance import Balance
from solver_adapters.fe.line_search import line_search
from solver_adapters.fe.linear_step import LinearStep, Tangent
from solver_adapters.fe.reference import Reference
from solver_adapters.mesh.joint_law import JointLaw, Response
from solver_adapters.mesh.loads import ContactProperties
from solver_adapters.mesh.reduction import NEGLIGIBLE_TETHER_FORCE, TETHERS, State

MOST_ITERATIONS, MOST_HINTED_ITERATIONS = 60, 25
# Products with the reference's inverse, after which a trial gives up; a hard one takes about a thousand.
MOST_PRODUCTS = 6000
ROUGH = 10
LARGEST_SCALE_CHANGE = 0.3


@dataclass(frozen=True)
class Factorised:
    """What every trial on one mesh shares. `softest_rock` is a stiffness per area, like a joint's."""

    reference: Reference
    balance: Balance
    step: LinearStep
    softest_rock: float
    size_m: float
    tolerance: float


class Goal(NamedTuple):
    """With a `control`, the strength scale is free and `control @ gaps` stays as it starts."""

    tether: float = TETHERS[-1]
    control: Array | None = None
    rough: bool = False


class Newton:
    """The rock is `rock_factor` times as stiff as the reference's; `loaded` is the joint unknowns of that
    stiffened reference under the nodal load. `elastic` is its motion under that load and the water.
    """

    def __init__(
        self, model: Factorised, contacts: ContactProperties, loaded: Array, rock_factor: float
    ) -> None:
        self.model, self._rock_factor = model, rock_factor
        reference, space = model.reference, model.reference.space
        self._law = JointLaw(contacts.stiffness, contacts.shear_strength)
        self._areas = space.mesh.contacts.areas[:, None]
        self._initial_gap = contacts.initial_gap
        thrusts = contacts.water_kpa[:, None] * [1, 0, 0] * self._areas
        self._load = space.to_forces @ thrusts.ravel()
        self.elastic = reference.motion(loaded, np.zeros_like(loaded))
        if thrusts.any():
            self.elastic += reference.response_to(self._load / rock_factor)
        carried = rock_factor * reference.springs.ravel() * self.elastic[reference.gaps]
        self._block_loads = model.balance.net(space.to_forces @ carried) + 1e-12
        self._tether = min(contacts.stiffness.min(), rock_factor * model.softest_rock) * self._areas
        self._last_product = reference.products + MOST_PRODUCTS

    def allow(self, products: int) -> None:
        """Leave at least this much work to spend from now on."""
        self._last_product = max(self._last_product, self.model.reference.products + products)

    def iterate(self, motion: Array, scale: float, goal: Goal, hinted: bool) -> State | None:
        """The equilibrium near a first guess, or None. If `hinted`, a short try with the learnt shapes."""
        model, reference, balance = self.model, self.model.reference, self.model.balance
        to_forces, tether = reference.space.to_forces, goal.tether * self._tether
        springs = tether - self._rock_factor * reference.springs
        gross_limit = model.tolerance * (ROUGH if goal.rough else 1)
        net_limit = min(NEGLIGIBLE_TETHER_FORCE, model.tolerance) + goal.rough * goal.tether / 20
        mobilised = None
        response = self._law.respond(motion[reference.gaps].reshape(-1, 3) + self._initial_gap, scale)
        for _ in range(MOST_HINTED_ITERATIONS if hinted else MOST_ITERATIONS):
            moved, forces = motion[reference.gaps].reshape(-1, 3), response.traction * self._areas
            linear = self._rock_factor * motion[reference.force] - self._load
            residual = linear + to_forces @ (forces + springs * moved).ravel()
            sizes = balance.bearing(forces, self._block_loads)
            excess = (balance.gross(residual) / sizes).max() / gross_limit
            if excess < 1 and (balance.net(residual) / sizes).max() < net_limit:
                tether_force = balance.net(to_forces @ (tether * moved).ravel()) / sizes
                return State(moved + self._initial_gap, scale, tether_force, motion)
            if reference.products > self._last_product:
                return None
            tangent = self._tangent(response, mobilised, springs, goal.control)
            try:
                step, scale = self._step(residual, tangent, scale, excess, hinted)
            except np.linalg.LinAlgError:
                return None
            length, reached = self._step_length(step, moved, linear, springs, scale)
            mobilised = self._law.mobilised(response, mobilised, length * step[reference.gaps].reshape(-1, 3))
            motion, response = motion + length * step, reached
        return None

    def _tangent(
        self, response: Response, mobilised: Array | None, springs: Array, control: Array | None
    ) -> Tangent:
        by_gap, by_scale = self._law.tangent(response, mobilised)
        extra = by_gap * self._areas[:, :, None]
        extra.reshape(-1, 9)[:, ::4] += springs
        return Tangent(self._rock_factor, extra, by_scale * self._areas, control)

    def _step(
        self, residual: Array, tangent: Tangent, scale: float, excess: float, hinted: bool
    ) -> tuple[Array, float]:
        """Newton's motion, and the scale that goes with it."""
        if tangent.control is not None and not tangent.by_scale.any():
            # While nothing slips the scale has no effect, so weaken the joints until something does.
            return np.zeros_like(self.elastic), scale * (1 - LARGEST_SCALE_CHANGE)
        step, change = self.model.step.solve(residual, tangent, 0.5 / max(excess, 0.5), hinted)
        return step, scale + min(max(change, -LARGEST_SCALE_CHANGE * scale), LARGEST_SCALE_CHANGE * scale)

    def _step_length(
        self, step: Array, moved: Array, linear: Array, springs: Array, scale: float
    ) -> tuple[float, Response]:
        """How much of a step to take, and the joints' response there."""
        reference = self.model.reference
        unknowns, change = step[reference.unknowns], step[reference.gaps].reshape(-1, 3)
        gap, swept, sprung = moved + self._initial_gap, change * self._areas, change * springs
        at_start = unknowns @ linear + np.vdot(sprung, moved)
        per_length = self._rock_factor * (unknowns @ step[reference.force]) + np.vdot(sprung, change)

        def work_at(length: float) -> tuple[float, Response]:
            response = self._law.respond(gap + length * change, scale)
            return at_start + length * per_length + np.vdot(swept, response.traction), response

        return line_search(work_at, np.abs(gap).max() / (2 * np.abs(change).max() + 1e-30))
