"""A table of results, as an engineer fills it in."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from backanalysis.calibration.problem import MAIN, Problem
from backanalysis.campaign.records import point_headers
from backanalysis.campaign.solvers import MANUAL, capabilities_of
from backanalysis.campaign.strategy import Request
from backanalysis.errors import InputError
from backanalysis.events import Note, emit
from backanalysis.files.layout import header_key
from backanalysis.files.tables import Table, read_table
from backanalysis.solver import Outcome

MAX_ROWS = 5000
# How far an SRF may lie on the wrong side of 1 for its outcome before the row contradicts itself.
_SLACK = 0.1

_OUTCOMES: dict[str, dict[str, Any]] = {
    **dict.fromkeys(("stable", "stood", "converged"), {"outcome": "stable"}),
    **dict.fromkeys(("collapsed", "unstable", "notconverged", "nonconverged"), {"outcome": "collapsed"}),
    "inconclusive": {"outcome": "inconclusive"},
    **dict.fromkeys(("error", "crash", "crashed"), {"outcome": "error", "reason": "crash"}),
    "timeout": {"outcome": "error", "reason": "timeout"},
    **dict.fromkeys(("licence", "license"), {"outcome": "error", "reason": "licence"}),
}
_NUMBERS = ("max_displacement_m", "max_displacement_mm", "srf", "srf_low", "srf_high")
_WORDS = ("wall", "outcome", "message")
_FLAGS = ("ssr", "converged", "observed_block_moves")
_SRF = ("srf", "critical srf", "fos", "fs", "factor of safety")
_FROM_RUNS_FILE = ("stage", "moving", "reason", "seconds")


@dataclass(frozen=True)
class Row:
    """`request` has the case's own value for any parameter that is not `stated`."""

    place: str
    number: int | None
    request: Request
    stated: frozenset[str]
    outcome: Outcome

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.place}: {cause}")


def read_rows(path: Path, problem: Problem) -> tuple[list[Row], int]:
    """The rows that hold a result, and how many hold none."""
    keys = list(dict.fromkeys(key for wall in problem.walls.values() for key in wall.parameters))
    numeric = ["run", *keys, *_NUMBERS, *point_columns(problem)]
    table = read_table(path, expect=(*numeric, *_SRF, *_WORDS, *_FLAGS), max_rows=MAX_ROWS)
    if all(table.find(name) is None for name in ("converged", *_SRF, "srf_low", "srf_high")):
        table.require("outcome")
    columns = _columns(table, numeric)
    rows = []
    for index, line in enumerate(table.lines):
        cells = {name: values[index] for name, values in columns.items() if values[index] not in (None, "")}
        try:
            rows.append(_row(f"{path}, line {line}", cells, problem))
        except ValueError as error:
            raise InputError(f"{path}, line {line}: {error}") from None
    return [row for row in rows if row], rows.count(None)


def point_columns(problem: Problem) -> list[str]:
    names = [name for wall in problem.walls for name in _points(problem, wall)]
    return [header for name in dict.fromkeys(names) for header in point_headers(name)]


def _points(problem: Problem, wall: str) -> list[str]:
    return [*problem.walls[wall].case.points, *_surveyed(problem, wall)]


def _surveyed(problem: Problem, wall: str) -> list[str]:
    return [each.point for each in problem.case.evidence.displacements if (each.wall or MAIN) == wall]


def _columns(table: Table, numeric: list[str]) -> dict[str, list[Any]]:
    spellings = {name: (name,) for name in (*numeric, *_WORDS, *_FLAGS)} | {"srf": _SRF}
    found = {name: index for name, each in spellings.items() if (index := table.find(*each)) is not None}
    unread = [name for index, name in enumerate(table.headers) if name and index not in found.values()]
    if unread := [name for name in unread if name not in _FROM_RUNS_FILE]:
        emit(Note(f"{table.source}: these columns were not read: {', '.join(unread)}", warning=True))
    columns: dict[str, list[Any]] = {}
    for name, index in found.items():
        if name in _WORDS:
            columns[name] = table.texts(index)
        elif name in _FLAGS:
            columns[name] = table.flags(index)
        elif name != "run" or table.is_numeric(index):  # Runs of the engineer's own may have names.
            columns[name] = [
                None if math.isnan(x) else x for x in table.numbers(index, blank_ok=True).tolist()
            ]
    return columns


def _row(place: str, cells: Mapping[str, Any], problem: Problem) -> Row | None:
    name = cells.get("wall", MAIN)
    if name not in problem.walls:
        raise ValueError(f"wall: the case's evidence has none called {name!r}")
    wall = problem.walls[name]
    outcome = _outcome(cells, _points(problem, name))
    if outcome is None:
        return None
    is_ssr = outcome.srf is not None or outcome.srf_bracket is not None
    for point in _surveyed(problem, name) if outcome.outcome == "stable" and not is_ssr else ():
        if point not in outcome.point_displacements_m:
            raise ValueError(f"the evidence needs {', '.join(point_headers(point))} of every stable run")
    if outcome.srf is not None and outcome.srf_bracket is None and wall.case.solver.name == MANUAL:
        step = capabilities_of(wall.case).srf_step
        outcome = replace(outcome, srf_bracket=(outcome.srf, outcome.srf + step) if step else None)
    parameters = {key: each.midpoint for key, each in wall.parameters.items()}
    parameters |= {key: cells[key] for key in parameters if key in cells}
    request = Request(parameters, is_ssr, name, "given")
    number = int(cells["run"]) if "run" in cells and cells["run"].is_integer() else None
    return Row(place, number, request, frozenset(parameters.keys() & cells.keys()), outcome)


def _outcome(cells: Mapping[str, Any], points: list[str]) -> Outcome | None:
    if negative := [name for name in _NUMBERS if cells.get(name, 0) < 0]:
        raise ValueError(f"{negative[0]}: cannot be negative")
    low, high, srf = cells.get("srf_low"), cells.get("srf_high"), cells.get("srf")
    if low is not None and high is not None:
        srf = (low + high) / 2 if srf is None else srf
        if not low <= srf <= high:
            raise ValueError("srf_low, srf and srf_high must run upwards")
    bracket = None if low is None and high is None else (low, high)
    least, most = (low, high) if bracket else (srf, srf)
    fields = _verdict(cells, least, most)
    if fields is None:
        if "max_displacement_m" in cells or "max_displacement_mm" in cells:
            raise ValueError("outcome: missing; say whether the run was stable or collapsed")
        return None
    fields = fields | {"message": cells.get("message", "")}
    if fields["outcome"] == "error":
        return Outcome(**fields)
    if fields["outcome"] == "stable":
        in_mm = cells["max_displacement_mm"] / 1000 if "max_displacement_mm" in cells else None
        vectors = {name: tuple(map(cells.get, point_headers(name))) for name in points}
        fields["max_displacement_m"] = cells.get("max_displacement_m", in_mm)
        fields["point_displacements_m"] = {name: each for name, each in vectors.items() if None not in each}
    is_open = least is None or most is None
    moves = cells.get("observed_block_moves")
    return Outcome(**fields, srf=None if is_open else srf, srf_bracket=bracket, observed_block_moves=moves)


def _verdict(cells: Mapping[str, Any], least: float | None, most: float | None) -> dict[str, Any] | None:
    """What the row says of the slope at full strength, given the bounds on its SRF."""
    word = header_key(cells.get("outcome", ""))
    if word and word not in _OUTCOMES:
        raise ValueError(
            f"outcome: {cells['outcome']!r:.40} could mean more than one thing, or nothing; write stable, "
            "collapsed, inconclusive, or error if the solver itself failed"
        )
    said = _OUTCOMES.get(word)
    if "converged" in cells:
        flagged = _OUTCOMES["stable" if cells["converged"] else "collapsed"]
        if said and said != flagged and (cells["converged"] or said["outcome"] == "stable"):
            raise ValueError("outcome and converged contradict each other")
        said = said or flagged
    if said is None and (least is not None or most is not None):
        stands, falls = least is not None and least >= 1, most is not None and most <= 1
        return _OUTCOMES["stable" if stands else "collapsed" if falls else "inconclusive"]
    verdict = said and said["outcome"]
    if (verdict == "stable" and most is not None and most < 1 - _SLACK) or (
        verdict == "collapsed" and least is not None and least > 1 + _SLACK
    ):
        raise ValueError(f"the SRF contradicts {verdict}; the outcome is that of the slope at full strength")
    return said
