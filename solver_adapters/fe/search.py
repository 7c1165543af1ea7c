"""The equilibria that strength reduction asks for, each started from the most similar earlier trial."""

import numpy as np

from backanalysis.slope.model import Array
from solver_adapters.fe.memory import Shortcuts
from solver_adapters.fe.newton import Goal, Newton
from solver_adapters.mesh.reduction import NEGLIGIBLE_TETHER_FORCE, Standing, State, stand

MOST_MISLEADING_HINTS = 2
# The verdict at full strength has an allowance of work of its own.
PRODUCTS_AT_FULL_STRENGTH = 2000
CLEARLY_STANDING = 1.03


class Search:
    """`rigid_factor` and the contacts' `stiffness` tell which earlier trials this one resembles."""

    def __init__(self, newton: Newton, shortcuts: Shortcuts, rigid_factor: float, stiffness: Array) -> None:
        self._newton, self._shortcuts = newton, shortcuts
        self._rigid_factor = min(max(rigid_factor, 1e-3), 1e3)
        self._log_stiffness = np.log(stiffness[:, :2].mean(axis=0))
        self._stage: tuple[float, ...] = ()
        self._misleading_hints = 0
        self.slip_weights, self.size_m = newton.model.balance.slip_weights, newton.model.size_m

    def standing_at(self, scale: float) -> Standing:
        """Go straight for an untethered equilibrium if a like trial stood; else slacken by stages."""
        if scale == 1:
            self._newton.allow(PRODUCTS_AT_FULL_STRENGTH)
        elastic, place = self._newton.elastic, self._place(scale)
        known, state = self._shortcuts.nearest("standing", place), None
        if known and known.step.size and self._rigid_factor * scale > CLEARLY_STANDING:
            state = self._hinted(elastic + known.step, scale, Goal())
        is_free = state and state.tether_force.max() < NEGLIGIBLE_TETHER_FORCE / 100
        standing = Standing(True, state) if is_free else stand(self, scale)
        step = standing.state.solution - elastic if standing.stands and standing.state else np.empty(0)
        self._shortcuts.add("standing", place, step, 1.0)
        return standing

    def hold(self, scale: float, tether: float, start: State | None, rough: bool) -> State | None:
        self._stage = (*self._stage, tether) if start else (tether,)
        origin = start.solution if start else self._newton.elastic
        goal, place = Goal(tether, rough=rough), self._place(scale)
        # Another trial's runaway could carry a slope that ought to stand past its peak strength.
        may_follow = not start or self._rigid_factor * scale < 1
        known = self._shortcuts.nearest(self._stage, place) if may_follow else None
        state = self._hinted(origin + known.step if known else origin, scale, goal)
        state = state or self._newton.iterate(origin, scale, goal, hinted=False)
        if state:
            self._shortcuts.add(self._stage, place, state.solution - origin, 1.0)
        return state

    def drive(self, start: State, before: State | None, control: Array, movement: float) -> State | None:
        self._stage = (*self._stage, 0.0) if before else (0.0,)
        reference, control = self._newton.model.reference, control.ravel()
        goal, place = Goal(control=control), self._place(start.scale)
        to_go = movement - control @ start.gap.ravel()

        def guess(ahead: Array | None) -> Array:
            if ahead is None and before:
                ahead = start.solution - before.solution
            elif ahead is None:
                ahead = reference.response_to(reference.space.to_forces @ control)
            return start.solution + ahead * to_go / (control @ ahead[reference.gaps])

        known = self._shortcuts.nearest(self._stage, place)
        ahead, scaling = (known.step, known.scaling) if known else (None, 1.0)
        state = self._hinted(guess(ahead), start.scale * scaling, goal)
        state = state or self._newton.iterate(guess(None), start.scale, goal, hinted=False)
        if state:
            self._shortcuts.add(
                self._stage, place, state.solution - start.solution, state.scale / start.scale
            )
        return state

    def _hinted(self, motion: Array, scale: float, goal: Goal) -> State | None:
        """A short attempt with all that earlier steps taught, until that has misled this trial too often."""
        if self._misleading_hints >= MOST_MISLEADING_HINTS:
            return None
        state = self._newton.iterate(motion, scale, goal, hinted=True)
        self._misleading_hints += state is None
        return state

    def _place(self, scale: float) -> Array:
        """Trials are alike if they are as near to sliding, and less so if their joints are as stiff."""
        return np.array([np.log(self._rigid_factor * scale), *self._log_stiffness / 10])
