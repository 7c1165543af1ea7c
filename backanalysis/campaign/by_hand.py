"""Runs made elsewhere: the table that asks for them, and the tables that bring them back."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from backanalysis.calibration.problem import MAIN, Problem
from backanalysis.campaign.handed_in import Row, point_columns, read_rows
from backanalysis.campaign.runner import settles
from backanalysis.campaign.solvers import capabilities_of
from backanalysis.campaign.store import Store, StoredTrial
from backanalysis.case.parameters import checked_number
from backanalysis.errors import InputError
from backanalysis.files.tables import FOR_EXCEL, write_table
from backanalysis.solver import Outcome

TRIALS_FILE = "trials.csv"
# A value typed into a solver is rounded; one that has only passed through a spreadsheet, hardly at all.
TYPED, SAVED = 1e-3, 1e-7


@dataclass(frozen=True)
class Told:
    """How many rows were recorded, were known already, or had no result yet."""

    recorded: int
    known: int
    blank: int


def write_trials(path: Path, store: Store, problem: Problem, trials: Sequence[StoredTrial]) -> None:
    if path.exists():
        try:
            untold = _new_rows(read_rows(path, problem)[0], store, problem)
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
            *map(trial.request.parameters.get, keys),
            *[None] * len(results),
        ]
        for trial in trials
    ]
    write_table(path, ["run", *walls, "ssr", *keys, *results], rows, FOR_EXCEL)


def record(path: Path, store: Store, problem: Problem) -> Told:
    """All of a table or, if any row is at fault, none of it."""
    rows, blank = read_rows(path, problem)
    fresh = _new_rows(rows, store, problem)

    def change() -> None:
        for row, trial in fresh:
            request = trial.request if trial else row.request
            final = trial is None or settles(request, row.outcome)
            store.add_attempt(trial.id if trial else store.add_trial(request), row.outcome, final)
            if trial:
                store.claim(trial.id)

    store.write(change)
    return Told(len(fresh), len(rows) - len(fresh), blank)


def _new_rows(rows: Sequence[Row], store: Store, problem: Problem) -> list[tuple[Row, StoredTrial | None]]:
    """Each row that the store lacks, with the trial that it answers, or None for the engineer's own."""
    trials = store.trials("stage != 'disowned'")
    by_number = {trial.number: trial for trial in trials}
    answers = {trial.id: _answer(store, trial) for trial in trials}
    fresh: list[tuple[Row, StoredTrial | None]] = []
    for row in rows:
        numbered = by_number.get(row.number) if row.number else None
        if numbered and _is_at(row, numbered, problem, TYPED if numbered.request.stage != "given" else SAVED):
            matches = [numbered]
        elif numbered and answers[numbered.id] is None:
            raise row.error(
                f"these are not the values asked for in run {row.number}; if the row is a run of your own, "
                "clear its number"
            )
        else:
            matches = []
        if missing := not matches and [
            key for key in problem.walls[row.request.wall].columns if key not in row.stated
        ]:
            raise row.error(f"{missing[0]} is missing, and no run that was asked for has this row's number")
        if not matches or answers[matches[0].id]:
            matches += [trial for trial in trials if _is_same_run(row, trial, problem)]
        if any(_agree(row.outcome, answers[trial.id]) for trial in matches):
            continue
        trial = next((trial for trial in matches if answers[trial.id] is None), None)
        if trial is None:
            row = _as_own_run(row, matches, answers, problem)
            trials.append(StoredTrial(-len(trials) - 1, None, None, row.request, True))
        answers[(trial or trials[-1]).id] = row.outcome
        fresh.append((row, trial))
    return fresh


def _answer(store: Store, trial: StoredTrial) -> Outcome | None:
    """What the solver itself said of a trial, before any bracketing."""
    outcomes = store.outcomes(trial.id)
    verdicts = [outcome for outcome in outcomes if outcome.outcome != "error"]
    return verdicts[0] if verdicts else outcomes[-1] if trial.is_settled else None


def _as_own_run(
    row: Row, matches: Sequence[StoredTrial], answers: Mapping[int, Outcome | None], problem: Problem
) -> Row:
    for trial in matches:
        if (known := answers[trial.id]) and known.outcome != "error":
            where = f"run {trial.number}" if trial.number else "an earlier row"
            raise row.error(
                f"{where} has these values and another result ({known.outcome}); a result cannot be changed"
            )
    if matches:
        return replace(row, request=replace(matches[0].request, stage="given"))
    for key, parameter in problem.walls[row.request.wall].parameters.items():
        try:
            checked_number(row.request.parameters[key], parameter.bounds)
        except ValueError as error:
            raise row.error(f"{key}: {error}") from None
        if not parameter.is_ranged and not math.isclose(
            row.request.parameters[key], parameter.low, rel_tol=TYPED
        ):
            wall = "the case" if row.request.wall == MAIN else row.request.wall
            raise row.error(
                f"{key} is {row.request.parameters[key]:g}, but {wall} fixes it at {parameter.low:g}"
            )
    return row


def _is_same_run(row: Row, trial: StoredTrial, problem: Problem) -> bool:
    is_whole = row.stated.issuperset(problem.walls[row.request.wall].columns)
    return is_whole and (trial.request.ssr or not row.request.ssr) and _is_at(row, trial, problem, SAVED)


def _is_at(row: Row, trial: StoredTrial, problem: Problem, tolerance: float) -> bool:
    if row.request.wall != trial.request.wall:
        return False
    ranges = problem.walls[row.request.wall].parameters
    return all(
        math.isclose(
            row.request.parameters[key],
            trial.request.parameters[key],
            rel_tol=tolerance,
            abs_tol=tolerance * (ranges[key].high - ranges[key].low),
        )
        for key in row.stated
    )


def _agree(told: Outcome, known: Outcome | None) -> bool:
    if known is None or told.outcome != known.outcome:
        return False
    pairs = ((told.srf, known.srf), (told.max_displacement_m, known.max_displacement_m))
    return all(
        new is None or (old is not None and math.isclose(new, old, rel_tol=TYPED)) for new, old in pairs
    )
