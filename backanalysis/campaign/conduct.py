"""A whole campaign, whatever its strategy: from the first run to the contents of result.json."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from backanalysis.calibration import Posterior
from backanalysis.calibration.inference import calibrate, is_rough
from backanalysis.campaign.active import active, complete_evidence, heed_evidence, sharpen
from backanalysis.campaign.confirm import Route, as_ruled, confirm, ends_of, measure_gradient
from backanalysis.campaign.records import describe_movement
from backanalysis.campaign.sampling import Box, more_draws
from backanalysis.campaign.slips import suspected_slips
from backanalysis.campaign.straddle import side
from backanalysis.campaign.strategy import Context, Finding, Run, Steps

RESULT_VERSION = 1


def conduct(context: Context, keep: Callable[[Posterior], None]) -> Steps[dict[str, Any]]:
    finding = yield from _strategy(context)
    while True:
        finding, posterior = yield from _weigh(context, finding)
        result = _result(context, finding, posterior)
        intervals = posterior.summary() if posterior and result["calibrated"] else []
        ruling = context.review("answer", "\n".join([result["summary"], *intervals, *result["warnings"]]), {})
        if ruling.more_runs:
            ssr = context.settings.strategy == "active" and context.capabilities().ssr
            yield from more_draws(context, Box(context.case), "uniform", ruling.more_runs, ssr)
            finding = yield from _strategy(context)
        elif ruling.ranges:
            finding = yield from _within(context, finding, ruling.ranges)
        else:
            if posterior:
                keep(posterior)
            return result


def _strategy(context: Context) -> Steps[Finding]:
    if context.settings.strategy == "active":
        return active(context)
    from backanalysis.campaign.forest import forest

    return forest(context)


def _within(context: Context, finding: Finding, ranges: Mapping[str, Sequence[float]]) -> Steps[Finding]:
    """Search the engineer's ranges, with the other inputs where the last answer left them."""
    case = context.case
    rest = finding.confirmed.parameters if finding.confirmed else case.midpoint()
    searched, held = as_ruled(case, ranges, {key: rest[key] for key in case.ranged})
    ending = yield from confirm(context, Route.through(case, ends_of(context, searched, {**rest, **held})))
    return replace(finding, confirmed=ending.confirmed, refusal=ending.refusal, held=held, is_overruled=True)


def _weigh(context: Context, finding: Finding) -> Steps[tuple[Finding, Posterior | None]]:
    """An SRF of 1 is an answer only if the right block moves, and the other evidence agrees."""
    if finding.confirmed is None:
        return finding, None
    if finding.confirmed.outcome.observed_block_moves is False:
        moving = "; ".join(map(describe_movement, finding.confirmed.outcome.moving))
        refusal = (
            f"A block other than the observed one fails first{f' ({moving})' if moving else ''}, in run "
            f"{finding.confirmed.number}, so these strengths do not explain the observed failure. Check the "
            "joints' positions and the block named under [failure]; or widen the ranges so that the observed "
            "block's joints can be weaker, or the other block's stronger."
        )
        return replace(finding, confirmed=None, refusal=refusal), None
    is_forest = context.settings.strategy == "forest"
    if is_forest:
        finding = yield from _complete_forest(context, finding, finding.confirmed)
    posterior = _calibrate(context)
    if is_forest and context.settings.gradient_runs and is_rough(posterior):
        yield from sharpen(context)
        posterior = _calibrate(context)
    if posterior.refusal:
        return replace(finding, confirmed=None, refusal=posterior.refusal), posterior
    return finding, posterior


def _complete_forest(context: Context, finding: Finding, confirmed: Run) -> Steps[Finding]:
    """The forests look at one failure and find one point; the intervals need slopes, and the other walls."""
    yield from measure_gradient(context, confirmed, finding.importance)
    if len(context.problem.walls) > 1 or context.case.evidence.displacements:
        yield from complete_evidence(context)
    return finding if finding.is_overruled else (yield from heed_evidence(context, finding))


def _calibrate(context: Context) -> Posterior:
    context.say("calibrating", "Finding the whole set of values that explains the evidence.")
    return calibrate(context.problem, context.runs, context.settings.seed)


def _result(context: Context, finding: Finding, posterior: Posterior | None) -> dict[str, Any]:
    run = finding.confirmed
    warnings = [*context.model_warnings(), *finding.warnings, *(posterior.warnings if posterior else ())]
    warnings += suspected_slips(context.problem, context.runs)
    if run and posterior:
        warnings += _outside_the_intervals(run.parameters, posterior.intervals)
    for verdict, what in (("error", "failed"), ("inconclusive", "gave no verdict")):
        left_out = [
            each for each in context.runs if each.outcome.outcome == verdict and not side(each.outcome)
        ]
        if left_out:
            warnings.append(
                f"{len(left_out)} of {len(context.runs)} runs {what} and taught nothing; "
                "if such runs cluster, that part of the ranges is unseen."
            )
    return {
        "version": RESULT_VERSION,
        "status": "calibrated" if run else "not_established",
        "summary": _sentence(context, finding) if run else finding.refusal,
        "importance": dict(finding.importance),
        "calibrated": run and dict(run.parameters),
        "srf": run and run.outcome.srf,
        "intervals": posterior.intervals if run and posterior else None,
        "srf_bracket": run and run.outcome.srf_bracket,
        "confirming_run": run and run.number,
        "held_fixed": dict(finding.held) if run else {},
        "moving": [vars(movement) for movement in run.outcome.moving] if run else [],
        "stopped_by": finding.stopped_by,
        "warnings": warnings,
    }


def _outside_the_intervals(
    confirmed: Mapping[str, float], intervals: Mapping[str, Sequence[float]]
) -> list[str]:
    outside = [key for key, (low, high) in intervals.items() if not low <= confirmed.get(key, low) <= high]
    warning = (
        f"The confirmed set lies outside the 90% interval of {' and '.join(outside)}. It explains this "
        "failure, but the evidence as a whole favours other values: design from the intervals and draws."
    )
    return [warning] if outside else []


def _sentence(context: Context, finding: Finding) -> str:
    run = finding.confirmed
    assert run is not None
    moved = [key for key in context.case.ranged if key not in finding.held]
    moved.sort(key=lambda key: -finding.importance.get(key, 0))
    found, held = (
        ", ".join(f"{key} = {run.parameters[key]:.4g}" for key in keys) for keys in (moved, finding.held)
    )
    low, high = run.outcome.srf_bracket or (1.0, 1.0)
    is_coarse = low and high and high - low > 2 * context.settings.srf_tolerance
    srf = f"between {low:.3g} and {high:.3g}" if is_coarse else f"of {run.outcome.srf:.3f}"
    return (
        f"The {context.case.solver.name} solver confirms an SRF {srf} at {found or held}"
        f"{f', with these held fixed (the intervals leave them free): {held}' if found and held else ''}."
    )
