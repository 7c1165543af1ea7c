"""The forest strategy: draw uniformly until random forests explain the runs, narrow the inputs that
matter, and confirm SRF = 1 with SSR runs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from backanalysis.calibration.problem import MAIN
from backanalysis.campaign.confirm import Route, as_ruled, confirm, effects, ends_of
from backanalysis.campaign.sampling import Box, draws, more_draws, not_yet_made
from backanalysis.campaign.stopping import is_lopsided, judge
from backanalysis.campaign.straddle import decided_runs, focus, known_effect, probe_far_corner, side
from backanalysis.campaign.strategy import Batch, Context, Finding, Run, Steps
from backanalysis.campaign.surrogates import Surrogates
from backanalysis.campaign.trend import against_the_trend, narrow

DEFAULT_BATCH = 10
OTHER_ROUTES = 3


class Sample:
    """Uniform draws over a box, and the checkpoints that they have passed."""

    def __init__(self, context: Context, box: Box, stage: str, budget: int) -> None:
        self._context, self.box, self.stage, self._budget = context, box, stage, budget
        self._batch = context.settings.batch or DEFAULT_BATCH
        self._fitted: Surrogates | None = None
        self.history: list[dict[str, Any]] = []

    @property
    def runs(self) -> list[Run]:
        """Those that train the forests. A run that failed or gave no verdict never does."""
        stages = ("uniform", "given") if self.stage == "uniform" else (self.stage,)
        return [
            run
            for run in self._context.runs
            if run.wall == MAIN and run.stage in stages and run.outcome.outcome in ("stable", "collapsed")
        ]

    def _waiting(self) -> list[Any]:
        planned = islice(draws(self.box, self._context.settings.sampling, self.stage), self._budget)
        return list(not_yet_made(self._context, planned))

    @property
    def drawn(self) -> int:
        return self._budget - len(self._waiting())

    @property
    def is_fruitless(self) -> bool:
        return not self.runs and self.drawn >= min(self._context.settings.min_runs, self._budget)

    def surrogates(self, count: int | None = None) -> Surrogates:
        """The last checkpoint's forests serve the narrowing and the report too."""
        runs = self.runs[:count]
        if self._fitted is None or len(self._fitted.stable) != len(runs):
            self._fitted = Surrogates(self.box, runs, self._context.settings.seed)
        return self._fitted

    def grow(self, gives_up_if_lopsided: bool = False) -> Steps[None]:
        """Draw until the rule is met or the budget is spent."""
        context, settings, waiting = self._context, self._context.settings, self._waiting()
        for back in reversed(range(max(settings.steady_checkpoints, 2))):
            # Runs that came before this start pass through the rule as if they had been drawn here.
            if (count := len(self.runs) - back * self._batch) > 0:
                self._checkpoint(count, len(waiting))
        why = f"Drawing over the ranges; the forests are scored after every {self._batch} runs."
        while waiting and not (self.history and self._is_done(gives_up_if_lopsided)):
            # Scores change slowly once there are many runs, so checkpoints then come further apart.
            size = self._batch * max(1, len(self.runs) // (10 * self._batch))
            requests, waiting = waiting[:size], waiting[size:]
            expected = max(len(requests), min(settings.min_runs, self._budget) - len(self.runs))
            context.say("sampling", self.history[-1]["why"] if self.history else why, expected)
            yield Batch(requests, ahead=waiting)
            self._checkpoint(len(self.runs), len(waiting))

    def _is_done(self, gives_up_if_lopsided: bool) -> bool:
        last = self.history[-1]
        if self.is_fruitless:
            return True
        return last["stop"] or (gives_up_if_lopsided and is_lopsided(last, self._context.settings))

    def _checkpoint(self, count: int, waiting: int) -> None:
        self.history.append(self._context.decide("checkpoint", partial(self._judged, count, waiting)))

    def _judged(self, count: int, waiting: int) -> dict[str, Any]:
        surrogates = self.surrogates(count)
        importance, matter = surrogates.ranking()
        stable = int(surrogates.stable.sum())
        # Draws made before the ranges were widened teach the forests, but do not cover the new ground.
        covering = self._budget - waiting + sum(run.stage == "given" for run in self.runs)
        regression = surrogates.scores("regression")
        scores = {
            "runs": min(count, covering),
            "stable": stable,
            "collapsed": count - stable,
            "balanced_accuracy": surrogates.scores("classification").get("balanced_accuracy"),
            "r2": regression.get("r2"),
            "rmse_m": regression.get("rmse_m"),
            "multi_output": surrogates.scores("multi_output") or None,
            "importance": importance,
            "matter": matter,
        }
        return judge(scores, self.history, self._context.settings)

    def diagnostics(self) -> dict[str, Any]:
        surrogates = self.surrogates()
        return surrogates.diagnostics() | {"flagged": against_the_trend(self.runs, surrogates)}


def forest(context: Context) -> Steps[Finding]:
    sample = Sample(context, Box(context.case), "uniform", context.settings.max_runs)
    yield from sample.grow(gives_up_if_lopsided=True)
    if sample.is_fruitless:
        cause = context.runs[-1].outcome
        return Finding(
            refusal=f"None of {sample.drawn} runs stood or collapsed. The last was {cause.outcome}"
            f"{f' ({cause.message})' if cause.message else ''}. Try one with `backanalysis solve`, and mend "
            "the model or the solver's settings."
        )
    warnings: list[str] = []
    if not sample.history[-1]["stop"] and is_lopsided(sample.history[-1], context.settings):
        balanced = yield from _balance(context, sample, warnings)
        if isinstance(balanced, Finding):
            return balanced
        sample = balanced
    while True:
        last = sample.history[-1]
        context.say("narrowing", last["why"] if last["stop"] else _spent(context, last))
        flagged = context.decide("diagnostics", sample.diagnostics)["flagged"]
        found = Finding(importance=last["importance"], stopped_by="rule" if last["stop"] else "budget")
        if not all(check["passed"] for check in last["checks"][:2]):
            return replace(found, refusal=f"{_spent(context, last)} Raise campaign.max_runs to go on.")
        narrowing = context.decide("narrowing", partial(_narrowing, context, sample))
        ruling = context.review("narrowed ranges", _proposal(narrowing, flagged), narrowing["ranges"])
        if not ruling.more_runs:
            break
        yield from more_draws(context, sample.box, sample.stage, ruling.more_runs)
        yield from sample.grow()
    if not last["stop"]:
        warnings.append(f"{_spent(context, last)} The ranking of inputs is therefore not established.")
    if flagged:
        warnings.append(f"Runs that go against the trend: {', '.join(flagged):.200}.")
    if ruling.ranges:
        narrowing = context.decide("narrowing", partial(_overruled, context, narrowing, ruling.ranges))
    ending = yield from _confirm_narrowed(context, narrowing)
    values = ending.confirmed.parameters if ending.confirmed else {}
    return replace(
        found,
        confirmed=ending.confirmed,
        refusal=ending.refusal,
        stopped_by=ending.stopped_by or found.stopped_by,
        held={key: value for key, value in narrowing["held"].items() if values.get(key) == value},
        warnings=tuple(warnings),
        is_overruled=bool(ruling.ranges),
    )


def _balance(context: Context, uniform: Sample, warnings: list[str]) -> Steps[Sample | Finding]:
    """With few runs of one outcome or none, go on in the corner of the ranges where that outcome lies."""
    last = uniform.history[-1]
    outcome = "collapsed" if last["collapsed"] < last["stable"] else "stable"
    rare = [run for run in uniform.runs if run.outcome.outcome == outcome]
    if not rare:
        probed = yield from probe_far_corner(context)
        if isinstance(probed, Finding):
            return probed
        rare = [probed]
    budget = context.settings.max_runs - uniform.drawn
    box = (yield from focus(context, rare)) if budget >= context.settings.min_runs else None
    if box is None:
        yield from uniform.grow()
        return uniform
    warnings.append(
        f"The ranges are lopsided: {last[outcome]} of {len(uniform.runs)} uniform runs were {outcome}. Later "
        "runs were drawn in that corner of the ranges, and the ranking of inputs holds there. Check that the "
        "ranges, the geometry and the water are right."
    )
    focused = Sample(context, box, "focused", budget)
    yield from focused.grow()
    return focused


def _spent(context: Context, checkpoint: Mapping[str, Any]) -> str:
    unmet = checkpoint["why"].partition(": ")[2]
    return (
        f"The budget of {context.settings.max_runs} runs was spent before the stopping rule was met: {unmet}"
    )


def _narrowing(context: Context, sample: Sample) -> dict[str, Any]:
    last = sample.history[-1]
    could_matter = [key for key in last["importance"] if known_effect(context.case, key) != 0]
    matter = last["matter"] or could_matter or list(last["importance"])
    return narrow(sample.box, sample.surrogates(), matter, effects(context))


def _overruled(
    context: Context, narrowing: Mapping[str, Any], ranges: Mapping[str, Sequence[float]]
) -> dict[str, Any]:
    searched, held = as_ruled(context.case, ranges, narrowing["held"])
    return {**narrowing, "ranges": searched, "held": held, "by": "engineer"}


def _proposal(narrowing: Mapping[str, Any], flagged: Mapping[str, str]) -> str:
    ranges = ", ".join(
        f"{key} from {low:.4g} to {high:.4g}" for key, (low, high) in narrowing["ranges"].items()
    )
    held = ", ".join(f"{key} = {value:.4g}" for key, value in narrowing["held"].items())
    doubts = "".join(f" Run {number} {why}." for number, why in islice(flagged.items(), 10))
    return f"SSR runs will search {ranges}{f', holding {held}' if held else ''}.{doubts}"


def _confirm_narrowed(context: Context, narrowing: Mapping[str, Any]) -> Steps[Finding]:
    """Search the narrowed ranges. Unless the engineer set them, go beyond if need be: first to the whole
    ranges of the inputs that matter, and then freeing the other strengths and loads too."""
    case = context.case
    rest = case.midpoint() | narrowing["held"]
    weak, strong = ends_of(context, narrowing["ranges"], rest)
    if narrowing["by"] == "engineer":
        return (yield from confirm(context, Route.through(case, [weak, strong])))
    whole = {key: (each.low, each.high) for key, each in case.ranged.items()}
    wide = {key: whole[key] for key in narrowing["ranges"]}
    widest = wide | {key: ends for key, ends in whole.items() if known_effect(case, key)}
    (weaker, stronger), (weakest, strongest) = ends_of(context, wide, rest), ends_of(context, widest, rest)
    route = Route.through(case, [weakest, weaker, weak, strong, stronger, strongest])
    finding = yield from confirm(context, route, float(route.places[2:4].mean()))
    for route in _routes_between_runs(context):
        if finding.stopped_by or (
            finding.confirmed and finding.confirmed.outcome.observed_block_moves is not False
        ):
            break
        other = yield from confirm(context, route)
        finding = other if other.confirmed or not finding.confirmed else finding
    return finding


def _routes_between_runs(context: Context) -> list[Route]:
    """From runs in which the observed block fell to the nearest that stood: SRF = 1 must lie between."""
    box = Box(context.case)
    runs = [run for run in decided_runs(context) if run.stage not in ("confirm", "gradient")]
    fell = [run for run in runs if side(run.outcome) < 0 and run.outcome.observed_block_moves is not False]
    stood = [run for run in runs if side(run.outcome) > 0]
    places = np.array([box.unit(run.parameters) for run in stood])
    gaps = [np.abs(places - box.unit(run.parameters)).sum(axis=1) for run in fell]
    nearest = sorted(range(len(fell)), key=lambda index: gaps[index].min())
    tried = OTHER_ROUTES if any(run.outcome.observed_block_moves is False for run in context.runs) else 1
    return [
        Route.through(context.case, [fell[index].parameters, stood[gaps[index].argmin()].parameters])
        for index in nearest[:tried]
    ]
