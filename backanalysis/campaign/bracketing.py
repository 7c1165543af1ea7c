"""Strength reduction for a solver that has none: plain runs on scaled strengths bracket the SRF."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from backanalysis.calibration.kinds import from_resistance, is_strength, resistance
from backanalysis.case import Case
from backanalysis.errors import InputError
from backanalysis.solver import Capabilities, Outcome, Session, Trial

LEAST_FACTOR, GREATEST_FACTOR = 0.1, 10.0
MAX_WITHOUT_VERDICT = 4
BRACKETED_BY = "SRF bracketed by"


def strength_keys(case: Case) -> list[str]:
    """The joints' cohesions and friction angles, which strength reduction divides."""
    of_sets = [key for key in case.parameters if key.partition(".")[0] in case.sets]
    return [key for key in of_sets if is_strength(key)]


def reduced(case: Case, parameters: Mapping[str, float], factor: float) -> dict[str, float]:
    """`parameters` with every joint's cohesion and tan(friction) divided by `factor`."""
    values = dict(parameters)
    for key in strength_keys(case) if factor != 1 else ():
        values[key] = float(from_resistance(key, resistance(key, values[key]) / factor))
    return values


def require_scalable(case: Case) -> None:
    if "barton_bandis" in case.physics or not strength_keys(case):
        raise InputError(
            f"{case.source}: sets: the {case.solver.name} solver gives no SRF, so it is found by scaling the "
            "joints' strength; that needs friction_deg or cohesion_kpa in the sets, and no jrc"
        )


def lacks_srf(outcome: Outcome) -> bool:
    """Whether an SSR run was answered as a plain one, which shows that the solver has no SSR."""
    return outcome.outcome in ("stable", "collapsed") and outcome.srf is None and outcome.srf_bracket is None


class Bracket:
    """The search after the plain runs made so far. `factor` is the next to try, or None at the end."""

    def __init__(self, outcomes: Sequence[Outcome], tolerance: float) -> None:
        self._outcomes = outcomes
        self._tolerance = tolerance
        self._low: float | None = None
        self._high: float | None = None
        self._without_verdict = 0
        self.factor: float | None = 1.0
        for outcome in outcomes:
            if outcome.outcome == "stable":
                self._low, self._without_verdict = self.factor, 0
            elif outcome.outcome == "collapsed":
                self._high, self._without_verdict = self.factor, 0
            else:
                self._without_verdict += 1
            self.factor = self._next()

    def _is_tight(self) -> bool:
        return bool(self._low and self._high and self._high / self._low <= 1 + 1.001 * self._tolerance)

    def _next(self) -> float | None:
        known = self._low or self._high
        if known is None or self._is_tight() or self._without_verdict > MAX_WITHOUT_VERDICT:
            return None
        # A run with no verdict is asked again a little to one side.
        share = 0.5 + 0.05 * self._without_verdict * (-1) ** self._without_verdict
        if self._low and self._high:
            return self._low * (self._high / self._low) ** share
        if not LEAST_FACTOR < known < GREATEST_FACTOR:
            return None
        # The first stride is the tolerance, so that an SRF of 1 is confirmed by two runs.
        distance = abs(math.log(known))
        stride = math.log1p(self._tolerance) if known == 1 else max(0.08, 2 * distance)
        factor = known * math.exp(2 * share * stride * (1 if self._low else -1))
        return min(max(factor, LEAST_FACTOR), GREATEST_FACTOR)

    def outcome(self) -> Outcome:
        """The run at full strength, with the bracket, and the blocks that moved in the nearest collapse."""
        first = self._outcomes[0]
        if not (self._low or self._high):
            return first
        collapses = [outcome for outcome in self._outcomes if outcome.outcome == "collapsed"]
        mechanism = collapses[-1] if collapses else first
        return replace(
            first,
            srf=(self._low + self._high) / 2 if self._low and self._high and self._is_tight() else None,
            srf_bracket=(self._low, self._high),
            moving=mechanism.moving,
            observed_block_moves=mechanism.observed_block_moves,
            message=f"{BRACKETED_BY} {len(self._outcomes)} plain runs on scaled strengths",
            seconds=sum(outcome.seconds for outcome in self._outcomes),
        )


def solve_with_ssr(session: Session, case: Case, trial: Trial, capabilities: Capabilities) -> Outcome:
    """One SSR run outside a campaign: the solver's own if it has one, and bracketing if not."""
    outcomes = []
    if capabilities.ssr:
        outcomes.append(session.solve(replace(trial, ssr=True)))
        if not lacks_srf(outcomes[0]):
            return outcomes[0]
    require_scalable(case)
    while (bracket := Bracket(outcomes, case.campaign.srf_tolerance)).factor:
        parameters = reduced(case, trial.parameters, bracket.factor)
        outcomes.append(session.solve(Trial(parameters, want_field=trial.want_field and not outcomes)))
    return bracket.outcome()
