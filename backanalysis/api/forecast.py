"""Carry a calibrated set to another wall or design."""

from __future__ import annotations

import json
import tempfile
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from backanalysis.api.model import on_solver
from backanalysis.calibration import load_posterior
from backanalysis.calibration.forecast import LEAST_RUNS, Forecast, Transfer
from backanalysis.campaign.database import STORE_NAME
from backanalysis.campaign.forecasting import solve_forecast
from backanalysis.campaign.session import Workplace
from backanalysis.campaign.solvers import MANUAL
from backanalysis.campaign.status import read_status
from backanalysis.case import Case
from backanalysis.errors import InputError
from backanalysis.files.tables import write_table
from backanalysis.files.writing import replacing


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
    case = on_solver(case, solver)
    if case.solver.name == MANUAL:
        raise InputError(
            f"{case.source}: solver.name: a forecast needs a solver that runs here; use --solver"
        )
    if runs is not None and runs < LEAST_RUNS:
        raise InputError(f"--runs: must be at least {LEAST_RUNS}, not {runs}")
    with tempfile.TemporaryDirectory() as scratch:
        store = Path(scratch) if out is None else Path(out) / "runs"
        forecast = solve_forecast(Transfer(posterior, case), runs, Workplace(jobs), store)
    if (Path(folder) / STORE_NAME).exists() and (edited := read_status(Path(folder))["edited"]):
        forecast = replace(forecast, warnings=(*forecast.warnings, edited))
    if out is not None:
        _save(forecast, Path(out))
    return forecast


def _save(forecast: Forecast, folder: Path) -> None:
    if forecast.draws:
        rows = np.column_stack([*forecast.draws.values()]).tolist()
        write_table(folder / "forecast.csv", list(forecast.draws), rows)
    else:
        (folder / "forecast.csv").unlink(missing_ok=True)
    with replacing(folder / "forecast.json") as temporary:
        temporary.write_text(json.dumps(forecast.as_json(), indent=2) + "\n", encoding="utf-8")
