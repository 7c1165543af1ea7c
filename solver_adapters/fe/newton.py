"""Equilibria of one trial, by Newton's method on the joint unknowns."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from backanalysis.slope.model import Array
from solver_adapters.fe.balance import Balance
from solver_adapters.fe.joint_space import JointSpace
from solver_adapters.fe.linear_step import LinearStep
from solver_adapters.fe.memory import Shortcuts
from solver_adapters.fe.reference import Reference
from solver_adapters.mesh.joint_law import JointLaw, Response
from solver_adapters.mesh.loads import ContactProperties
from solver_adapters.mesh.reduction import NEGLIGIBLE_TETHER_FORCE, TETHERS, Standing, State, stand

MOST_ITERATIONS, MOST_HINTED_ITERATIONS = 60, 25
MOST_MISLEADING_HINTS = 2
# Products with the reference's inverse, after which a trial gives up; a hard one takes about a thousand. The
# verdict at full strength has an allowance of its own.
MOST_PRODUCTS, PRODUCTS_AT_FULL_STRENGTH = 6000, 2000
CLEARLY_STANDING = 1.03
ROUGH = 10
LARGEST_SCALE_CHANGE = 0.3


@dataclass(frozen=True)
class Factorised:
    """What every trial on one mesh shares. `softest_rock` is a stiffness per area, like a joint's."""

    space: JointSpace
    reference: Reference
    balance: Balance
    step: LinearStep
    shortcuts: Shortcuts
    softest_rock: float
    size_m: float
    tolerance: float


class Newton:
    """The rock is `rock_factor` times as stiff as the reference's; `loaded` is the joint unknowns of that
    stiffened reference under the nodal load. `rigid_factor` tells which earlier trials this one resembles.
    """

    def __init__(
        self,
        model: Factorised,
        contacts: ContactProperties,
        loaded: Array,
        rock_factor: float,
        rigid_factor: float,
    ) -> None:
        self._model, self._rock_factor = model, rock_factor
        self._rigid_factor = min(max(rigid_factor, 1e-3), 1e3)
        self._law = JointLaw(contacts.stiffness, contacts.shear_strength)
        self._areas = model.space.mesh.contacts.areas[:, None]
        self._initial_gap = contacts.initial_gap
        thrusts = contacts.water_kpa[:, None] * [1, 0, 0] * self._areas
        self._load = model.space.to_forces @ thrusts.ravel()
        self._elastic = model.reference.motion(loaded, np.zeros_like(loaded))
        if thrusts.any():
            self._elastic += model.reference.response_to(self._load / rock_factor)
        carried = rock_factor * model.reference.springs.ravel() * self._elastic[model.reference.gaps]
        self._block_loads = model.balance.net(model.space.to_forces @ carried) + 1e-12
        self._log_stiffness = np.log(contacts.stiffness[:, :2].mean(axis=0))
        self._stage: tuple[float, ...] = ()
        self._misleading_hints = 0
        self._last_product = model.reference.products + MOST_PRODUCTS
        self._tether = min(contacts.stiffness.min(), rock_factor * model.softest_rock) * self._areas
        self.slip_weights, self.size_m = model.balance.slip_weights, model.size_m

    def standing_at(self, scale: float) -> Standing:
        """Go straight for an untethered equilibrium if a like trial stood; else slacken by stages."""
        if scale == 1:
            allowance = self._model.reference.products + PRODUCTS_AT_FULL_STRENGTH
            self._last_product = max(self._last_product, allowance)
        shortcuts, place = self._model.shortcuts, self._place(scale)
        known, state = shortcuts.nearest("standing", place), None
        if known and known.step.size and self._rigid_factor * scale > CLEARLY_STANDING:
            state = self._hinted(self._elastic + known.step, scale, TETHERS[-1], None, False)
        is_free = state and state.tether_force.max() < NEGLIGIBLE_TETHER_FORCE / 100
        standing = Standing(True, state) if is_free else stand(self, scale)
        step = standing.state.solution - self._elastic if standing.stands and standing.state else np.empty(0)
        shortcuts.add("standing", place, step, 1.0)
        return standing

    def hold(self, scale: float, tether: float, start: State | None, rough: bool) -> State | None:
        self._stage = (*self._stage, tether) if start else (tether,)
        origin = start.solution if start else self._elastic
        shortcuts, place = self._model.shortcuts, self._place(scale)
        # Another trial's runaway could carry a slope that ought to stand past its peak strength.
        known = shortcuts.nearest(self._stage, place) if not start or self._rigid_factor * scale < 1 else None
        state = self._hinted(origin + known.step if known else origin, scale, tether, None, rough)
        state = state or self._iterate(origin, scale, tether, None, rough, hinted=False)
        if state:
            shortcuts.add(self._stage, place, state.solution - origin, 1.0)
        return state

    def drive(self, start: State, before: State | None, control: Array, movement: float) -> State | None:
        reference, control = self._model.reference, control.ravel()
        self._stage = (*self._stage, 0.0) if before else (0.0,)
        shortcuts, place = self._model.shortcuts, self._place(start.scale)

        def guess(ahead: Array | None) -> Array:
            if ahead is None and before:
                ahead = start.solution - before.solution
            elif ahead is None:
                ahead = reference.response_to(self._model.space.to_forces @ control)
            return start.solution + ahead * (movement - control @ start.gap.ravel()) / (
                control @ ahead[reference.gaps]
            )

        known = shortcuts.nearest(self._stage, place)
        ahead, scaling = (known.step, known.scaling) if known else (None, 1.0)
        state = self._hinted(guess(ahead), start.scale * scaling, TETHERS[-1], control, False)
        state = state or self._iterate(guess(None), start.scale, TETHERS[-1], control, False, hinted=False)
        if state:
            shortcuts.add(self._stage, place, state.solution - start.solution, state.scale / start.scale)
        return state

    def _hinted(
        self, motion: Array, scale: float, tether: float, control: Array | None, rough: bool
    ) -> State | None:
        """A short attempt with all that earlier steps taught, until that has misled this trial too often."""
        if self._misleading_hints >= MOST_MISLEADING_HINTS:
            return None
        state = self._iterate(motion, scale, tether, control, rough, hinted=True)
        self._misleading_hints += state is None
        return state

    def _place(self, scale: float) -> Array:
        """Trials are alike if they are as near to sliding, and less so if their joints are as stiff."""
        return np.array([np.log(self._rigid_factor * scale), *self._log_stiffness / 10])

    def _iterate(
        self, motion: Array, scale: float, tether: float, control: Array | None, rough: bool, hinted: bool
    ) -> State | None:
        model, areas = self._model, self._areas
        reference, balance, to_forces = model.reference, model.balance, model.space.to_forces
        springs = tether * self._tether - self._rock_factor * reference.springs
        gross_limit = model.tolerance * (ROUGH if rough else 1)
        net_limit = min(NEGLIGIBLE_TETHER_FORCE, model.tolerance) + rough * tether / 20
        mobilised = None
        response = self._law.respond(motion[reference.gaps].reshape(-1, 3) + self._initial_gap, scale)
        for _ in range(MOST_HINTED_ITERATIONS if hinted else MOST_ITERATIONS):
            moved = motion[reference.gaps].reshape(-1, 3)
            forces, sprung = response.traction * areas, springs * moved
            elastic = self._rock_factor * motion[reference.force] - self._load
            residual = elastic + to_forces @ (forces + sprung).ravel()
            sizes = balance.bearing(forces, self._block_loads)
            excess = (balance.gross(residual) / sizes).max() / gross_limit
            if excess < 1 and (balance.net(residual) / sizes).max() < net_limit:
                tether_force = balance.net(to_forces @ (tether * self._tether * moved).ravel()) / sizes
                return State(moved + self._initial_gap, scale, tether_force, motion)
            if reference.products > self._last_product:
                return None

            try:
                step, scale = self._step(
                    residual, response, mobilised, springs, scale, control, excess, hinted
                )
            except np.linalg.LinAlgError:
                return None
            change = step[reference.gaps].reshape(-1, 3)
            linear_work = (
                step[reference.unknowns] @ elastic + np.vdot(change, sprung),
                self._rock_factor * (step[reference.unknowns] @ step[reference.force])
                + np.vdot(change, springs * change),
            )
            gap = moved + self._initial_gap
            longest = np.abs(gap).max() / (2 * np.abs(change).max() + 1e-30)
            length, reached = _line_search(
                partial(self._work_along, gap, change, scale, linear_work), longest
            )
            mobilised = self._law.mobilised(response, mobilised, length * change)
            motion, response = motion + length * step, reached
        return None

    def _step(
        self,
        residual: Array,
        response: Response,
        mobilised: Array | None,
        springs: Array,
        scale: float,
        control: Array | None,
        excess: float,
        hinted: bool,
    ) -> tuple[Array, float]:
        """Newton's motion, and the scale that goes with it."""
        by_gap, by_scale = self._law.tangent(response, mobilised)
        extra = by_gap * self._areas[:, :, None]
        extra.reshape(-1, 9)[:, ::4] += springs
        if control is not None and not by_scale.any():
            # While nothing slips the scale has no effect, so weaken the joints until something does.
            return np.zeros_like(self._elastic), scale * (1 - LARGEST_SCALE_CHANGE)
        share = 0.5 / max(excess, 0.5)
        step, change = self._model.step.solve(
            residual, self._rock_factor, extra, by_scale * self._areas, control, share, hinted
        )
        return step, scale + min(max(change, -LARGEST_SCALE_CHANGE * scale), LARGEST_SCALE_CHANGE * scale)

    def _work_along(
        self, gap: Array, change: Array, scale: float, linear_work: tuple[float, float], length: float
    ) -> tuple[float, Response]:
        """The work that the residual, part of the way along a step, does on that step."""
        response = self._law.respond(gap + length * change, scale)
        return linear_work[0] + length * linear_work[1] + np.vdot(
            change * self._areas, response.traction
        ), response


def _line_search(
    work_at: Callable[[float], tuple[float, Response]], longest: float
) -> tuple[float, Response]:
    """Shorten a step that overshoots, until the residual does little work along it."""
    work, response = work_at(1.0)
    if work <= 0:
        return 1.0, response
    at_start = work_at(0.0)[0]
    if at_start >= 0:
        # Friction has no potential, so a good step may start uphill; then only its size is limited.
        return (1.0, response) if longest >= 1 else (longest, work_at(longest)[1])
    length, low, high = 1.0, (0.0, at_start), (1.0, work)
    for _ in range(30):
        if abs(work) < -at_start / 2:
            break
        length = low[0] + (high[0] - low[0]) * min(max(low[1] / (low[1] - high[1]), 0.1), 0.9)
        work, response = work_at(length)
        low, high = (low, (length, work)) if work > 0 else ((length, work), high)
    return length, response
