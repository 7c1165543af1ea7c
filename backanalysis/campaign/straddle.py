"""Whether SRF = 1 lies within the ranges at all, and where to draw if it lies in one corner of them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from backanalysis.calibration.kinds import is_elastic
from backanalysis.calibration.problem import MAIN
from backanalysis.campaign.sampling import Box, run_once
from backanalysis.campaign.strategy import Context, Finding, Request, Run, Steps
from backanalysis.case import Case
from backanalysis.slope.model import Array
from backanalysis.solver import Outcome

FOCUS_PROBES = 6


def known_effect(case: Case, key: str) -> int | None:
    """1 if more of a parameter helps the slope stand, -1 if it harms, 0 if neither, None if that depends."""
    table, _, name = key.partition(".")
    if is_elastic(key):
        return 0
    if table in case.sets:
        return -1 if name == "residual_factor" else 1
    return -1 if table == "water" or key == "seismic.coefficient_g" else None


def side(outcome: Outcome) -> int:
    """1 above SRF = 1, -1 below it, and 0 if the run does not say."""
    if outcome.srf is not None:
        return 1 if outcome.srf >= 1 else -1
    return {"stable": 1, "collapsed": -1}.get(outcome.outcome, 0)


def decided_runs(context: Context) -> list[Run]:
    return [run for run in context.runs if run.wall == MAIN and side(run.outcome)]


def check_straddle(context: Context) -> Steps[Finding | None]:
    """When the runs all lie on one side: the end of the campaign, or None if the far corner crosses over."""
    probed = yield from probe_far_corner(context)
    return probed if isinstance(probed, Finding) else None


def probe_far_corner(context: Context) -> Steps[Finding | Run]:
    """Gives a run on the rare side of SRF = 1, or else the finding."""
    box, runs = Box(context.case), decided_runs(context)
    common = 1 if sum(side(run.outcome) for run in runs) >= 0 else -1
    effects = [known_effect(context.case, key) for key in box.keys]
    corner = 0.5 - 0.5 * common * np.array([effect or 0 for effect in effects])
    far = "weakest" if common > 0 else "strongest"
    context.say(
        "probing", f"No run has {'collapsed' if common > 0 else 'stood'}; trying the {far} corner.", 1
    )
    best = yield from _probe(context, box, corner)
    # An input whose effect is not known beforehand is tried at both ends, and left at the better one.
    for index in [index for index, effect in enumerate(effects) if effect is None]:
        for end in (0.0, 1.0):
            if side(best.outcome) == -common:
                break
            trying = np.where(np.arange(len(corner)) == index, end, corner)
            run = yield from _probe(context, box, trying)
            if _lead(run.outcome, common) < _lead(best.outcome, common):
                best, corner = run, trying
    if context.confirms(best):
        return Finding(best, warnings=(f"SRF = 1 is reached only at the {far} corner of the ranges.",))
    if side(best.outcome) == -common:
        return best
    return Finding(refusal=_advice(box, best, corner, common, len(runs)))


def _probe(context: Context, box: Box, corner: Array) -> Steps[Run]:
    for inset in (0.0, 0.01, 0.02, 0.04):
        parameters = box.parameters(corner + inset * (0.5 - corner))
        run = yield from run_once(context, Request(parameters, True, MAIN, "probe"))
        if side(run.outcome):
            break
    return run


def _lead(outcome: Outcome, common: int) -> float:
    """How far a run lies on the common side; lower is nearer to crossing over."""
    ends = [end for end in (outcome.srf, *(outcome.srf_bracket or ())) if end is not None]
    return common * (ends[0] - 1) if ends and side(outcome) else np.inf


def _advice(box: Box, best: Run, corner: Array, common: int, count: int) -> str:
    verb, far, way = ("stood", "weakest", "lower") if common > 0 else ("collapsed", "strongest", "higher")
    moves = []
    for key, place in zip(box.keys, corner, strict=True):
        end = box.case.ranged[key].low if place == 0 else box.case.ranged[key].high
        if place != 0.5 and end not in box.case.bounds(key):
            moves.append(f"{key} {'below' if place == 0 else 'above'} {end:g}")
    what_next = f"Widen the ranges towards {way} strength" + (f": {', '.join(moves)}." if moves else ".")
    if not side(best.outcome):
        cause = best.outcome.message or best.outcome.outcome
        return (
            f"The slope {verb} in all {count} runs, and the {far} corner gave no verdict ({cause}). "
            f"{what_next}"
        )
    srf = "" if best.outcome.srf is None else f", where the SRF is {best.outcome.srf:.3f}"
    return (
        f"The ranges do not straddle SRF = 1: the slope {verb} in all {count} runs, and at the {far} "
        f"corner of the ranges{srf}. {what_next} If that is not credible, check the geometry, the water and "
        "the fixed values."
    )


def focus(context: Context, rare: Sequence[Run]) -> Steps[Box | None]:
    """A box in the corner where the rare runs lie, sized so that its centre is on SRF = 1."""
    whole, rare_side = Box(context.case), side(rare[0].outcome)
    lean = np.mean([whole.unit(run.parameters) for run in rare], axis=0) - 0.5
    effects = [known_effect(context.case, key) for key in whole.keys]
    learnt = np.sign(lean) * (abs(lean) > 0.2)
    toward = np.array(
        [seen if known is None else known * rare_side for known, seen in zip(effects, learnt, strict=True)]
    )
    corner = 0.5 + 0.5 * toward
    context.say(
        "probing", "The ranges are lopsided; finding how far from their corner SRF = 1 lies.", FOCUS_PROBES
    )
    near, far = 0.0, 1.0
    for attempt in range(FOCUS_PROBES):
        size = (near + far) / 2 * (1 - 0.01 * attempt)
        request = Request(whole.parameters(corner + size * (0.5 - corner)), False, MAIN, "probe")
        found = side((yield from run_once(context, request)).outcome)
        near, far = (size, far) if found == rare_side else (near, size if found else far)
    if not near and not any(run.stage == "probe" for run in rare):
        return None
    sizes = np.where(toward == 0, 1.0, (near + far) / 2)
    ends = [corner + sizes * (end - corner) for end in (0, 1)]
    return Box(context.case, np.array([whole.low + (whole.high - whole.low) * end for end in ends]))
