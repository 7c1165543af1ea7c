"""A forecast's runs, made with a campaign's workers, time limits, retries and bracketing."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

from backanalysis.calibration.forecast import LEAST_RUNS, Forecast, Transfer
from backanalysis.campaign.records import finished_runs
from backanalysis.campaign.sampling import identity, not_yet_made
from backanalysis.campaign.session import Workplace, alone, session
from backanalysis.campaign.strategy import Batch, Context, Request, Run, Steps
from backanalysis.case.doubts import doubts_at_midpoint

FIRST_RUNS, MOST_RUNS_ON_FE = 16, 60

Values = Mapping[str, float]


def solve_forecast(transfer: Transfer, runs: int | None, workplace: Workplace, folder: Path) -> Forecast:
    # The first draws tell one calibration from another, whatever the number of runs.
    calibration = hashlib.sha256(json.dumps(transfer.trials(LEAST_RUNS)).encode()).hexdigest()[:8]
    with session(
        alone(transfer.case), folder, workplace, "sweep", draws=runs, calibration=calibration
    ) as opened:
        solved = opened.play(partial(forecast_runs, transfer=transfer, count=runs))
        made = list(finished_runs(opened.store).values())
    draws, checks = _answers(made, transfer.trials(solved["draws"])), _answers(made, solved["extremes"])
    case = transfer.case
    doubts = [] if case.is_outside else doubts_at_midpoint(case.model(coarse=True))
    return transfer.forecast(draws, checks, [*solved["warnings"], *doubts])


def forecast_runs(context: Context, transfer: Transfer, count: int | None) -> Steps[dict[str, Any]]:
    """On `fe`, a few draws are enough if their surrogate also predicts the most extreme of all the draws."""
    extremes: list[dict[str, float]] = []
    solver = context.case.solver.name
    least = transfer.count if solver == "limit-equilibrium" else FIRST_RUNS
    draws = count or max(least, _solved_already(context, transfer))
    first = yield from _solve(context, transfer.trials(draws), "Draws of the calibrated set get SSR runs.")
    if count is None and solver == "fe" and draws < MOST_RUNS_ON_FE:
        extremes = context.decide("extremes", lambda: transfer.extremes(first)[: MOST_RUNS_ON_FE - draws])
        checks = yield from _solve(context, extremes, "The most extreme draws are checking the surrogate.")
        if not context.decide("borne out", partial(transfer.is_borne_out, first, checks)):
            draws = MOST_RUNS_ON_FE - len(extremes)
            yield from _solve(context, transfer.trials(draws), "The surrogate needs more draws.")
    return {
        "summary": "The runs of a forecast are made.",
        "draws": draws,
        "extremes": extremes,
        "warnings": context.model_warnings(),
    }


def _solved_already(context: Context, transfer: Transfer) -> int:
    """How many of the first draws an earlier forecast in this folder solved."""
    made = set(map(identity, context.runs))
    draws = (identity(_request(trial)) for trial in transfer.trials(transfer.count))
    return len(list(takewhile(made.__contains__, draws)))


def _solve(context: Context, trials: Sequence[Values], why: str) -> Steps[list[Run]]:
    # A draw can come up twice, and is solved once.
    distinct = {identity(request): request for request in map(_request, trials)}
    waiting = list(not_yet_made(context, iter(distinct.values())))
    context.say("solving", why, len(waiting))
    yield Batch(waiting)
    return _answers(context.runs, trials)


def _request(trial: Values) -> Request:
    return Request(trial, ssr=True, stage="forecast")


def _answers(runs: Sequence[Run], trials: Sequence[Values]) -> list[Run]:
    made = {identity(run): run for run in runs}
    return [made[identity(_request(trial))] for trial in trials]
