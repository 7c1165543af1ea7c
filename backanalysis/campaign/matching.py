"""Which stored run a handed-in row answers, repeats or contradicts."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right, insort
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from backanalysis.calibration.problem import MAIN, Problem
from backanalysis.campaign.handed_in import Row
from backanalysis.campaign.store import Store, StoredTrial
from backanalysis.campaign.strategy import Request
from backanalysis.case.parameters import Parameter, checked_number
from backanalysis.solver import Outcome

# A value typed into a solver is rounded; one that has only passed through a spreadsheet, hardly at all.
TYPED, SAVED = 1e-3, 1e-7


class NewRow(NamedTuple):
    """A row that the store lacks, with the trial that it answers, or None for a run of the engineer's own."""

    row: Row
    trial: StoredTrial | None
    is_correction: bool = False


def new_rows(rows: Sequence[Row], store: Store, problem: Problem, correct: bool = False) -> list[NewRow]:
    """With `correct`, a row may contradict a stored result, though never an earlier row."""
    known = _KnownRuns(store, problem)
    fresh: dict[int, NewRow] = {}
    for row in rows:
        matches = known.matching(row)
        answers = [known.answers[trial.id] for trial in matches]
        if known.holds(row, matches):
            continue
        paired = zip(matches, answers, strict=True)
        decided = [(trial, answer) for trial, answer in paired if answer and answer.outcome != "error"]
        if None in answers:
            new = NewRow(row, matches[answers.index(None)])
        elif decided:
            trial, answer = decided[0]
            if trial.id in fresh:
                raise row.error(f"an earlier row has these values and another result ({_in_words(answer)})")
            if not correct:
                raise row.error(
                    f"run {trial.number} has these values and another result ({_in_words(answer)}); "
                    "if that was a mistake, hand this table in with --correct"
                )
            new = NewRow(row, trial, is_correction=True)
        elif matches:  # A run that failed, made again.
            new = NewRow(replace(row, request=replace(matches[0].request, stage="given")), None)
        else:
            _check_own_run(row, problem)
            new = NewRow(row, None)
        answered = (new.trial or known.add(new.row.request)).id
        known.answers[answered], fresh[answered] = row.outcome, new
    return list(fresh.values())


def unrecorded(rows: Sequence[Row], store: Store, problem: Problem) -> list[NewRow]:
    """What would be lost with this table. A result that has since been corrected would not."""
    known, fresh = _KnownRuns(store, problem), new_rows(rows, store, problem, correct=True)
    return [new for new in fresh if not known.is_withdrawn(new.row, new.trial)]


def _in_words(outcome: Outcome) -> str:
    return outcome.outcome + ("" if outcome.srf is None else f", SRF {outcome.srf:g}")


class _KnownRuns:
    """The store's trials and the table's earlier rows, to be found by number or by their values."""

    def __init__(self, store: Store, problem: Problem) -> None:
        self._problem = problem
        trials = store.trials("stage != 'disowned'")
        self._by_number = {trial.number: trial for trial in trials if trial.number}
        self._by_value = sorted(trials, key=self._first_value)
        self.answers = {trial.id: _answer(store, trial) for trial in trials}
        bracketed = {trial.parent for trial in trials}
        self._brackets = {trial.id: store.last_outcome(trial.id) for trial in trials if trial.id in bracketed}
        self._withdrawn = [
            (trial, outcome)
            for trial in store.trials("stage = 'disowned'")
            for outcome in store.outcomes(trial.id)
            if outcome.outcome != "error"
        ]

    def holds(self, row: Row, matches: Sequence[StoredTrial]) -> bool:
        """Whether the row is no news. runs.csv also lists the SRFs that were bracketed here."""
        if not matches:
            return self.is_withdrawn(row, None)
        told = (found.get(trial.id) for trial in matches for found in (self.answers, self._brackets))
        return any(_agree(row.outcome, outcome) for outcome in told)

    def is_withdrawn(self, row: Row, trial: StoredTrial | None) -> bool:
        """Whether the row's result was recorded once, and then made void by a correction."""
        whole = (
            replace(row, request=trial.request, stated=frozenset(trial.request.parameters)) if trial else row
        )
        return any(
            _agree(row.outcome, outcome) and not _mismatch(whole, void, self._problem, SAVED)
            for void, outcome in self._withdrawn
        )

    def add(self, request: Request) -> StoredTrial:
        trial = StoredTrial(-len(self._by_value) - 1, None, None, request, True)
        insort(self._by_value, trial, key=self._first_value)
        return trial

    def matching(self, row: Row) -> list[StoredTrial]:
        """The run with the row's number and, unless that awaits its result, those with the row's values."""
        numbered = self._by_number.get(row.number or 0)
        if numbered:
            is_open = self.answers[numbered.id] is None
            tolerance = SAVED if numbered.request.stage == "given" else TYPED
            if not (mismatch := _mismatch(row, numbered, self._problem, tolerance)):
                return [numbered, *([] if is_open else self._with_values_of(row))]
            if is_open:
                raise row.error(
                    f"these are not the values asked for in run {row.number}: {mismatch}. If you solved "
                    "other values, clear the row's number, and it counts as a run of your own"
                )
        if missing := self._unstated(row):
            raise row.error(f"{missing[0]} is missing, and no run that was asked for has this row's number")
        return self._with_values_of(row)

    def _unstated(self, row: Row) -> list[str]:
        return [key for key in self._problem.walls[row.request.wall].columns if key not in row.stated]

    def _first_value(self, run: Row | StoredTrial) -> float:
        keys = self._problem.walls[run.request.wall].columns
        return next((run.request.parameters[key] for key in keys), 0.0)

    def _with_values_of(self, row: Row) -> list[StoredTrial]:
        if self._unstated(row):
            return []
        value = self._first_value(row)
        margin = TYPED * abs(value) + SAVED * np.ptp(self._problem.bounds)
        first = bisect_left(self._by_value, value - margin, key=self._first_value)
        last = bisect_right(self._by_value, value + margin, key=self._first_value)
        return [
            trial
            for trial in self._by_value[first:last]
            if (trial.request.ssr or not row.request.ssr) and not _mismatch(row, trial, self._problem, SAVED)
        ]


def _answer(store: Store, trial: StoredTrial) -> Outcome | None:
    """What the solver itself said of a trial, before any bracketing."""
    outcomes = store.outcomes(trial.id)
    verdicts = [outcome for outcome in outcomes if outcome.outcome != "error"]
    return verdicts[0] if verdicts else outcomes[-1] if trial.is_settled else None


def _check_own_run(row: Row, problem: Problem) -> None:
    for key, parameter in problem.walls[row.request.wall].parameters.items():
        value = row.request.parameters[key]
        try:
            checked_number(value, parameter.bounds)
        except ValueError as error:
            raise row.error(f"{key}: {error}") from None
        if not parameter.is_ranged and not math.isclose(value, parameter.low, rel_tol=TYPED):
            wall = "the case" if row.request.wall == MAIN else row.request.wall
            raise row.error(f"{key} is {value:g}, but {wall} fixes it at {parameter.low:g}")


def _mismatch(row: Row, trial: StoredTrial, problem: Problem, tolerance: float) -> str | None:
    """Where the row departs from the trial, both as it is stored and as the sheet showed it."""
    if row.request.wall != trial.request.wall:
        return "it is of another wall"
    for key, parameter in problem.walls[row.request.wall].parameters.items():
        told, exact = row.request.parameters[key], trial.request.parameters[key]
        shown, width = typable(exact, parameter), parameter.high - parameter.low
        # A share of the value alone would let an elevation of 1,500 m be out by more than a metre.
        allowed = tolerance * max(width, min(abs(exact), 10 * width or math.inf))
        if key in row.stated and min(abs(told - exact), abs(told - shown)) > allowed:
            return f"{key} is {told:.10g}, not {shown:.10g}"
    return None


def typable(value: float, parameter: Parameter) -> float:
    """To four figures, or more in a narrow range."""
    if value in (0, parameter.low, parameter.high):
        return value
    scale = min(abs(value), parameter.high - parameter.low or math.inf)
    return round(value, 3 - math.floor(math.log10(scale)))


def _agree(told: Outcome, known: Outcome | None) -> bool:
    """Whether a row says nothing that the known result does not."""
    if known is None or told.outcome != known.outcome:
        return False
    pairs = [(told.srf, known.srf), (told.max_displacement_m, known.max_displacement_m)]
    pairs += zip(told.srf_bracket or (), known.srf_bracket or (None, None), strict=False)
    for point, vector in told.point_displacements_m.items():
        pairs += zip(vector, known.point_displacements_m.get(point, (None,) * 3), strict=True)
    return told.observed_block_moves in (None, known.observed_block_moves) and all(
        new is None or (old is not None and math.isclose(new, old, rel_tol=TYPED)) for new, old in pairs
    )
