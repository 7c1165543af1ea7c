"""Carry a calibrated set to another wall or design."""

from __future__ import annotations

import hashlib
import json
import tempfile
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from backanalysis.calibration import load_posterior
from backanalysis.calibration.forecast import LEAST_RUNS, Forecast, Transfer
from backanalysis.campaign.records import finished_runs
from backanalysis.campaign.sampling import identity, not_yet_made
from backanalysis.campaign.session import Workplace, alone, session
from backanalysis.campaign.solvers import MANUAL
from backanalysis.campaign.strategy import Batch, Context, Request, Run, Steps
from backanalysis.case import Case, load_case, parse_case
from backanalysis.errors import InputError
from backanalysis.files.tables import write_table
from backanalysis.files.writing import replacing

_RUNS_BY_SOLVER = {"limit-equilibrium": 2000, "fe": 60}
_RUNS_ON_OTHER_SOLVERS = 16


def predict(
    folder: str | PathLike[str],
    case: Case | str | PathLike[str],
    out: str | PathLike[str] | None = None,
    runs: int | None = None,
    solver: str | None = None,
    jobs: int | None = None,
) -> Forecast:
    """The SRF and probability of failure of `case`, with the strengths calibrated in `folder`.

    With `out`, the forecast, its draws and its runs are kept there, and an interrupted one resumes.
    """
    posterior = load_posterior(folder)
    if not isinstance(case, Case):
        case = load_case(case, solver)
    elif solver:
        case = parse_case(case.text, case.source, case.folder, solver)
    if case.solver.name == MANUAL:
        raise InputError(
            f"{case.source}: solver.name: a forecast needs a solver that runs here; use --solver"
        )
    if runs is not None and runs < LEAST_RUNS:
        raise InputError(f"--runs: must be at least {LEAST_RUNS}, not {runs}")
    transfer = Transfer(posterior, case)
    trials = transfer.trials(runs or _RUNS_BY_SOLVER.get(case.solver.name, _RUNS_ON_OTHER_SOLVERS))
    requests = [Request(parameters, ssr=True, stage="forecast") for parameters in trials]
    with tempfile.TemporaryDirectory() as scratch:
        store = Path(scratch) if out is None else Path(out) / "runs"
        forecast = transfer.forecast(_solve(case, requests, Workplace(jobs), store))
    if out is not None:
        _save(forecast, Path(out))
    return forecast


def _solve(case: Case, requests: Sequence[Request], workplace: Workplace, store: Path) -> list[Run]:
    """One run for each request, made with a campaign's workers, time limits, retries and bracketing."""
    # A draw can come up twice, and is solved once.
    distinct = {identity(request): request for request in requests}

    def script(context: Context) -> Steps[dict[str, Any]]:
        waiting = list(not_yet_made(context, iter(distinct.values())))
        context.say("solving", f"Each of {len(distinct)} draws gets an SSR run.", len(waiting))
        yield Batch(waiting)
        return {}

    # The first draws tell one calibration from another, whatever the number of runs.
    first = json.dumps([request.parameters for request in requests[:LEAST_RUNS]])
    plan = {"runs": len(requests), "calibration": hashlib.sha256(first.encode()).hexdigest()[:8]}
    with session(alone(case), store, workplace, "sweep", **plan) as opened:
        opened.play(script)
        made = {identity(run): run for run in finished_runs(opened.store).values()}
    return [made[identity(request)] for request in requests]


def _save(forecast: Forecast, folder: Path) -> None:
    if forecast.draws:
        rows = np.column_stack([*forecast.draws.values()]).tolist()
        write_table(folder / "forecast.csv", list(forecast.draws), rows)
    else:
        (folder / "forecast.csv").unlink(missing_ok=True)
    with replacing(folder / "forecast.json") as temporary:
        temporary.write_text(json.dumps(forecast.as_json(), indent=2) + "\n", encoding="utf-8")
