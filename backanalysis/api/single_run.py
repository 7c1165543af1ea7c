"""One run of a case's solver, and its outcome in words and as JSON."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from threadpoolctl import threadpool_limits

from backanalysis.campaign.bracketing import solve_with_ssr
from backanalysis.campaign.worker import crashed
from backanalysis.case import Case
from backanalysis.errors import BackanalysisError
from backanalysis.slope.phrases import describe_volume
from backanalysis.solver import Adapter, Outcome, Session, Trial, adapter_for

_MOVEMENTS = {"slides": "slides", "rotates": "rotates", "lifts_off": "lifts off"}
_LISTED_BLOCKS = 12


def solve_once(case: Case, parameters: Mapping[str, float], ssr: bool) -> Outcome:
    adapter = adapter_for(case)
    with adapter.open_for_one_run(adapter.prepare(case)) as session:
        return timed_run(adapter, session, case, Trial(parameters, ssr))


def timed_run(adapter: Adapter, session: Session, case: Case, trial: Trial) -> Outcome:
    started = time.perf_counter()
    try:
        with threadpool_limits(1):  # As in a campaign's workers: threads slow a run's small products.
            if trial.ssr:
                outcome = solve_with_ssr(session, case, trial, adapter.capabilities(case))
            else:
                outcome = session.solve(trial)
    except BackanalysisError:
        raise
    except Exception as error:
        outcome = crashed(error)
    return replace(outcome, seconds=time.perf_counter() - started)


def outcome_record(outcome: Outcome) -> dict[str, Any]:
    record = asdict(replace(outcome, displacement_field=None))
    del record["displacement_field"]
    return record


def describe_outcome(outcome: Outcome) -> list[str]:
    """The verdict first, then what bears on it."""
    verdict = f"{outcome.outcome.capitalize()} at full strength"
    if outcome.outcome == "error":
        verdict = f"The solver failed ({outcome.reason}), which says nothing about the slope"
    lines = [f"{verdict}: {outcome.message.rstrip('.')}." if outcome.message else f"{verdict}."]
    if outcome.srf is not None or outcome.srf_bracket is not None:
        lines.append(f"SRF: {describe_srf(outcome)}")
    if outcome.max_displacement_m is not None:
        lines.append(f"Largest displacement: {outcome.max_displacement_m:.4g} m")
    for name, (east, north, up) in outcome.point_displacements_m.items():
        lines.append(f"Point {name}: {east:.4g} m east, {north:.4g} m north, {up:.4g} m up")
    if outcome.moving:
        lines.append("Moves:" if outcome.outcome == "collapsed" else "Moves first as the joints weaken:")
    largest_first = sorted(outcome.moving, key=lambda moving: -moving.volume_m3)
    for moving in largest_first[:_LISTED_BLOCKS]:
        how = describe_movement(moving.mode, moving.joints)
        lines.append(f"  {moving.block} ({describe_volume(moving.volume_m3)} m3) {how}")
    if len(largest_first) > _LISTED_BLOCKS:
        lines.append(f"  and {len(largest_first) - _LISTED_BLOCKS} smaller blocks")
    if outcome.observed_block_moves is False:
        lines.append("The observed block is not among those that move.")
    if outcome.outcome == "error" and outcome.log:
        lines.append(outcome.log)
    unknowns = f", {outcome.dofs:,} unknowns" if outcome.dofs else ""
    return [*lines, f"Took {outcome.seconds:.3g} s{unknowns}."]


def describe_srf(outcome: Outcome) -> str:
    low, high = outcome.srf_bracket or (None, None)
    if outcome.srf is not None:
        is_wide = low is not None and high is not None and high - low >= 0.002
        return f"{outcome.srf:.3f}" + (f" (between {low:.3f} and {high:.3f})" if is_wide else "")
    bounds = [f"{word} {end:.3f}" for word, end in (("above", low), ("below", high)) if end is not None]
    return f"not established; it is {' and '.join(bounds)}" if bounds else "not established"


def describe_movement(mode: str, joints: tuple[str, ...]) -> str:
    return _MOVEMENTS[mode] + (f" on {' and '.join(joints)}" if joints else "")
