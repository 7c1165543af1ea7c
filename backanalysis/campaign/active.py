"""The active strategy: run where it teaches most, check the steady answer on fresh runs, then confirm it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from backanalysis.calibration.observations import srf_reading
from backanalysis.calibration.problem import MAIN
from backanalysis.campaign.active_planner import Planner
from backanalysis.campaign.straddle import check_straddle
from backanalysis.campaign.strategy import Batch, Context, Finding, Request, Steps

_SPENT = (
    "The budget of runs was spent before the answer was steady. What remains of the surrogate's error is "
    "carried into the intervals; raise campaign.max_ssr_runs to narrow them (or max_runs, for plain runs)."
)


def active(context: Context) -> Steps[Finding]:
    is_thorough = context.settings.goal == "range"
    planner = Planner(context, heeds_all=is_thorough)
    stopped_by = None
    if is_thorough:
        ended = yield from _learn(context, planner)
        if isinstance(ended, Finding):
            return ended
        stopped_by = ended
    finding = yield from _confirm(context, planner)
    if not is_thorough and finding.confirmed and context.case.evidence.has_observations:
        yield from _learn(context, Planner(context, with_own_failure=False))
        finding = yield from heed_evidence(context, finding)
    return replace(
        finding,
        importance=context.decide("importance", planner.importance),
        warnings=finding.warnings + ((_SPENT,) if stopped_by == "budget" else ()),
        stopped_by=stopped_by,
    )


def complete_evidence(context: Context) -> Steps[None]:
    """Make the runs that the other observations need, after a forest that looked only at the failure."""
    yield from _learn(context, Planner(context, with_own_failure=False))


def sharpen(context: Context) -> Steps[None]:
    """Learn on after a forest whose runs were too far from the calibrated set to show its shape."""
    yield from _learn(context, Planner(context))


def heed_evidence(context: Context, finding: Finding) -> Steps[Finding]:
    """Replace a set that was confirmed for the failure alone, if the other evidence is against it."""
    planner, run = Planner(context), finding.confirmed
    if run is None or not context.case.evidence.has_observations:
        return finding
    if not context.decide("off centre", partial(planner.is_off_centre, run.parameters)):
        return finding
    again = yield from _confirm(context, planner)
    if again.confirmed and again.confirmed.outcome.observed_block_moves is not False:
        return replace(finding, confirmed=again.confirmed, held={})
    doubt = "The confirmed set explains this failure, but fits the other evidence poorly; use the intervals."
    return replace(finding, warnings=(*finding.warnings, doubt))


def _learn(context: Context, planner: Planner) -> Steps[Finding | str]:
    """Ends by "rule" or "budget", or with a finding if the ranges prove not to straddle SRF = 1."""
    surprised: list[str] = []
    probed = False
    while True:
        step = context.decide("step", partial(planner.step, surprised))
        if step["one_sided"] and not probed:
            probed = True
            if finding := (yield from check_straddle(context)):
                return finding
            continue
        if not step["requests"]:
            return "rule" if step["steady"] else "budget"
        context.say("checking" if step["steady"] else "learning", step["why"])
        runs = yield _batch(step["requests"])
        surprised = []
        if step["steady"]:
            for run, (low, high) in zip(runs, step["expected"], strict=True):
                reading = srf_reading(run.outcome)
                if reading is None or reading[1] < low or reading[0] > high:
                    surprised.append(run.wall)
            if not surprised:
                return "rule"


def _confirm(context: Context, planner: Planner) -> Steps[Finding]:
    """Every miss teaches the surrogate, so its next estimate of the limit is better."""
    tries, probed = 0, False
    while not tries or planner.made(MAIN, ssr=True) < context.settings.max_ssr_runs:
        parameters = context.decide("candidate", partial(planner.candidate, tries))
        if parameters is None and not probed and planner.is_one_sided():
            probed = True
            if finding := (yield from check_straddle(context)):
                return finding
            continue
        parameters = parameters or context.decide("candidate", planner.fallback)
        context.say("confirming", "Asking the solver itself for the SRF where 1 is predicted.", 1)
        (run,) = yield Batch([Request(parameters, ssr=True, stage="confirm")])
        if context.confirms(run):
            return Finding(confirmed=run)
        tries += 1
    return Finding(refusal=_unconfirmed(context))


def _batch(requests: Sequence[Mapping[str, Any]]) -> Batch:
    return Batch([Request(**request) for request in requests])


def _unconfirmed(context: Context) -> str:
    found = [run.outcome.srf for run in context.runs if run.wall == MAIN and run.outcome.srf is not None]
    closest = (
        f"the closest was {min(found, key=lambda srf: abs(srf - 1)):.3f}" if found else "none gave an SRF"
    )
    return (
        f"No run confirmed an SRF within {context.settings.srf_tolerance:g} of 1 before the budget of "
        f"{context.settings.max_ssr_runs} SSR runs was spent; {closest}. Raise campaign.max_ssr_runs, or "
        "campaign.srf_tolerance if this solver's SRF is noisy or comes in steps."
    )
