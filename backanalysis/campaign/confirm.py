"""SSR runs along a route from weak to strong, until the solver itself says that the SRF is 1."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from backanalysis.calibration.problem import MAIN
from backanalysis.campaign.sampling import Box, not_yet_made, run_once
from backanalysis.campaign.straddle import decided_runs, known_effect, side
from backanalysis.campaign.strategy import Batch, Context, Finding, Request, Run, Steps
from backanalysis.case import Case
from backanalysis.slope.model import Array

_NARROWEST = 1e-5
_NUDGE = 0.003
# As a share of an input's range.
GRADIENT_STEP = 0.3


@dataclass(frozen=True)
class Route:
    """Straight legs through `knots`, which stand at `places` from 0 at the weak end to 1 at the strong."""

    case: Case
    knots: Array
    places: Array

    @classmethod
    def through(cls, case: Case, points: Sequence[Mapping[str, float]]) -> Route:
        box = Box(case)
        legs = np.abs(np.diff([box.unit(point) for point in points], axis=0)).sum(axis=1)
        places = np.cumsum([0, *legs])
        knots = np.array([[point[key] for key in box.keys] for point in points])
        return cls(case, knots, places / (places[-1] or 1))

    def at(self, place: float) -> dict[str, float]:
        values = [float(np.interp(place, self.places, column)) for column in self.knots.T]
        return self.case.midpoint() | dict(zip(self.case.ranged, values, strict=True))


class Search:
    """Goes from knot to knot until SRF = 1 is bracketed, then by secants that stay within the bracket."""

    def __init__(self, knots: Array) -> None:
        self._knots = knots
        self.below: tuple[float, Run] | None = None
        self.above: tuple[float, Run] | None = None
        self._readings: list[tuple[float, float]] = []
        self._widths: list[float] = []
        self._nudges = 0

    def after(self, place: float, run: Run) -> float | None:
        """Where to run next, or None if there is nowhere left."""
        if not side(run.outcome):
            self._nudges += 1
            low, high = self.below[0] if self.below else 0.0, self.above[0] if self.above else 1.0
            toward = low if place - low > high - place else high
            return place + (toward - place) * min(0.5, _NUDGE * 3**self._nudges)
        self._nudges = 0
        if side(run.outcome) < 0:
            self.below = place, run
        else:
            self.above = place, run
        if run.outcome.srf is not None:
            self._readings.append((place, run.outcome.srf - 1))
        if self.below and self.above:
            return self._within(self.below[0], self.above[0])
        onward = [float(knot) for knot in self._knots if (place - knot) * side(run.outcome) > _NARROWEST]
        return min(onward, key=lambda knot: abs(knot - place), default=None)

    def _within(self, low: float, high: float) -> float | None:
        self._widths.append(high - low)
        if high - low < _NARROWEST:
            return None
        is_stalling = len(self._widths) > 3 and self._widths[-1] > self._widths[-4] / 2
        if len(self._readings) > 1 and not is_stalling:
            (first, miss), (second, other) = self._readings[-2:]
            if miss != other and low < (secant := first - miss * (second - first) / (other - miss)) < high:
                return secant
        return (low + high) / 2


def confirm(context: Context, route: Route, start: float = 0.5) -> Steps[Finding]:
    search, settings = Search(route.places), context.settings
    place: float | None = start
    why = "Asking the solver for the SRF in the narrowed range."
    for _ in range(settings.max_ssr_runs):
        if place is None:
            return Finding(refusal=_dead_end(search, settings.srf_tolerance))
        context.say("confirming", why, 2)
        run = yield from run_once(context, Request(route.at(place), True, MAIN, "confirm"))
        if context.confirms(run):
            return Finding(confirmed=run)
        why = f"Run {run.number} gave {_reading(run)}, which is not within {settings.srf_tolerance:g} of 1."
        place = search.after(place, run)
    return Finding(
        refusal=f"The budget of {settings.max_ssr_runs} SSR runs was spent before one confirmed SRF = 1. "
        f"{why} Raise campaign.max_ssr_runs, or campaign.srf_tolerance if this solver's SRF is noisy or "
        "comes in steps.",
        stopped_by="budget",
    )


def measure_gradient(context: Context, confirmed: Run, importance: Mapping[str, float]) -> Steps[None]:
    """One SSR run for each input that can change the SRF, a step from the confirmed set.

    Runs that stand or collapse place SRF = 1, but do not say how fast the SRF changes, which sets the
    width of every interval and the trade between cohesion and friction.
    """
    box, settings = Box(context.case), context.settings
    keys = [key for key in box.keys if known_effect(context.case, key) != 0]
    keys.sort(key=lambda key: -importance.get(key, 0))
    start = box.unit(confirmed.parameters)
    stepped = box.parameters(start + np.where(start < 0.5, GRADIENT_STEP, -GRADIENT_STEP))
    left = settings.max_ssr_runs - sum(run.ssr for run in context.runs)
    planned = (
        Request({**confirmed.parameters, key: stepped[key]}, True, MAIN, "gradient")
        for key in keys[: max(0, min(settings.gradient_runs, left))]
    )
    if requests := list(not_yet_made(context, planned)):
        context.say(
            "measuring", "SRF = 1 is confirmed; finding how it changes with each input.", len(requests)
        )
        yield Batch(requests)


def _reading(run: Run) -> str:
    found = run.outcome
    return f"no SRF ({found.outcome})" if found.srf is None else f"SRF {found.srf:.3f}"


def _dead_end(search: Search, tolerance: float) -> str:
    if search.below and search.above:
        return (
            f"The solver jumps from {_reading(search.below[1])} to {_reading(search.above[1])} with nothing "
            f"between, so no run is within {tolerance:g} of 1. If its SRF comes in steps, make them finer or "
            "raise campaign.srf_tolerance."
        )
    _, run = search.below or search.above or (0, None)
    assert run is not None
    end, way = ("strong", "higher") if search.below else ("weak", "lower")
    return (
        f"The narrowed ranges do not straddle SRF = 1: their {end} end gives {_reading(run)}. "
        f"Widen them towards {way} strength."
    )


def effects(context: Context) -> dict[str, int]:
    """Which way each ranged input strengthens the slope: by mechanics if it says, or else by the runs."""
    box, runs = Box(context.case), decided_runs(context)
    sides = np.array([side(run.outcome) for run in runs])
    lean = (
        (sides - sides.mean()) @ np.array([box.unit(run.parameters) for run in runs]) if runs else box.centre
    )
    return {
        key: known_effect(context.case, key) or (1 if seen >= 0 else -1)
        for key, seen in zip(box.keys, lean, strict=True)
    }


def ends_of(
    context: Context, ranges: Mapping[str, Sequence[float]], rest: Mapping[str, float]
) -> tuple[dict[str, float], dict[str, float]]:
    """The weak and the strong corner of `ranges`, with the other parameters as in `rest`."""
    effect = effects(context)
    ordered = {key: ends[:: effect[key]] for key, ends in ranges.items()}
    weak, strong = ({**rest, **{key: ends[end] for key, ends in ordered.items()}} for end in (0, 1))
    return weak, strong


def as_ruled(
    case: Case, ranges: Mapping[str, Sequence[float]], held: Mapping[str, float]
) -> tuple[dict[str, Sequence[float]], dict[str, float]]:
    """The ranges to search and the values to hold, after the engineer has given `ranges`.

    An input neither named nor held gets its whole range, since the ruling moves its limit. If that leaves
    nothing to search, the strengths and loads that are not named are freed.
    """
    whole = {key: [each.low, each.high] for key, each in case.ranged.items() if key not in ranges}
    searched = {key: ends for key, ends in ranges.items() if ends[0] < ends[1]}
    searched |= {key: ends for key, ends in whole.items() if key not in held}
    searched = searched or {key: ends for key, ends in whole.items() if known_effect(case, key) != 0}
    values = {**held, **{key: ends[0] for key, ends in ranges.items()}}
    return searched, {key: value for key, value in values.items() if key not in searched}
