"""Runs made elsewhere: the table that asks for them, and the tables that bring them back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from backanalysis.calibration.problem import Problem
from backanalysis.campaign.handed_in import point_columns, read_rows
from backanalysis.campaign.matching import new_rows, typable, unrecorded
from backanalysis.campaign.runner import settles
from backanalysis.campaign.solvers import capabilities_of
from backanalysis.campaign.store import Store, StoredTrial
from backanalysis.campaign.strategy import Request
from backanalysis.errors import InputError
from backanalysis.events import Note, emit
from backanalysis.files.tables import FOR_EXCEL, write_table

TRIALS_FILE = "trials.csv"


@dataclass(frozen=True)
class Told:
    """How many rows were recorded, were known already, or had no result yet."""

    recorded: int
    known: int
    blank: int


def write_trials(path: Path, store: Store, problem: Problem, trials: Sequence[StoredTrial]) -> None:
    if path.exists():
        try:
            untold = unrecorded(read_rows(path, problem)[0], store, problem)
        except InputError as error:
            raise InputError(
                f"{path}: would be overwritten, but cannot be read as results: {error}"
            ) from None
        if untold:
            raise InputError(
                f"{path}: holds results that are not recorded; hand it in with `tell`, or remove it"
            )
    keys = list(dict.fromkeys(key for trial in trials for key in trial.request.parameters))
    walls = ["wall"] * (len(problem.walls) > 1)
    results = [
        "outcome",
        "max_displacement_m",
        "srf",
        "srf_low",
        "srf_high",
        *point_columns(problem),
        "message",
    ]
    has_ssr = {name: capabilities_of(wall.case).ssr for name, wall in problem.walls.items()}
    rows = [
        [
            trial.number,
            *[trial.request.wall] * len(walls),
            trial.request.ssr and has_ssr[trial.request.wall],
            *map(_shown(trial.request, problem).get, keys),
            *[None] * len(results),
        ]
        for trial in trials
    ]
    write_table(path, ["run", *walls, "ssr", *keys, *results], rows, FOR_EXCEL)


def _shown(request: Request, problem: Problem) -> dict[str, float]:
    parameters = problem.walls[request.wall].parameters
    return {key: typable(value, parameters[key]) for key, value in request.parameters.items()}


def record(path: Path, store: Store, problem: Problem, correct: bool) -> Told:
    """All of a table or, if any row is at fault, none of it."""
    rows, blank = read_rows(path, problem)
    fresh = new_rows(rows, store, problem, correct)

    def change() -> None:
        for row, trial, is_correction in fresh:
            if trial is None:
                store.add_attempt(store.add_trial(row.request), row.outcome, final=True)
                continue
            answered = store.replace_trial(trial) if is_correction else trial.id
            store.add_attempt(answered, row.outcome, settles(trial.request, row.outcome))
            store.claim(answered)

    store.write(change)
    if not rows:
        emit(Note(f"{path}: no row has a result, so nothing was recorded; fill in outcome or srf.", True))
    return Told(len(fresh), len(rows) - len(fresh), blank)
