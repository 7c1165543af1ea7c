"""Campaigns and sweeps: start, resume, look in, overrule, and hand runs in."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from backanalysis.api.model import on_solver
from backanalysis.campaign.database import STORE_NAME, reading
from backanalysis.campaign.status import read_status
from backanalysis.errors import InputError
from backanalysis.events import Note, emit

if TYPE_CHECKING:
    from backanalysis.calibration.problem import Problem
    from backanalysis.campaign.by_hand import Told
    from backanalysis.campaign.journal import Reviewer
    from backanalysis.campaign.session import Session
    from backanalysis.case import Case

Place = str | PathLike[str]


@dataclass(frozen=True)
class Result:
    """The contents of result.json. What only an established answer has is None otherwise."""

    folder: Path
    version: int
    status: Literal["calibrated", "not_established"]
    summary: str
    runs: dict[str, int]
    outcomes: dict[str, int]
    importance: dict[str, float]
    calibrated: dict[str, float] | None
    srf: float | None
    intervals: dict[str, list[float]] | None
    srf_bracket: list[float | None] | None
    confirming_run: int | None
    held_fixed: dict[str, float]
    moving: list[dict[str, Any]]
    stopped_by: Literal["rule", "budget"] | None
    warnings: list[str]


@dataclass(frozen=True)
class Sweep:
    """The contents of sweep.json."""

    folder: Path
    version: int
    summary: str
    runs: dict[str, int]
    outcomes: dict[str, int]
    probability_of_failure: float | None
    interval: list[float]
    srf_percentiles: dict[str, float] | None


@dataclass(frozen=True)
class Asked:
    """The table of runs to make next, and their numbers."""

    path: Path
    runs: list[int]


def run(
    case: Case | Place,
    out: Place,
    solver: str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    review: bool = False,
    reviewer: Reviewer | None = None,
) -> Result:
    """Start or resume a campaign in the folder `out`.

    With `review`, it pauses before narrowing and before accepting an answer, on this call and all later
    ones. `reviewer` answers those pauses; without one they raise WaitingForUser.
    """
    from backanalysis.campaign.session import Workplace, session

    with session(_problem(_ranged_case(case, solver)), Path(out), Workplace(jobs, scheduler)) as opened:
        return _conduct(opened, review, reviewer)


def sweep(
    case: Case | Place,
    runs: int,
    out: Place,
    ssr: bool = False,
    solver: str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Sweep:
    """Solve uniform draws over the ranges, and count how many collapse. It resumes as a campaign does."""
    from backanalysis.campaign import sweep as sweeping
    from backanalysis.campaign.session import Workplace, alone, session
    from backanalysis.case.campaign import MAX_RUNS

    if not 1 <= runs <= MAX_RUNS:
        raise InputError(f"--runs: must be between 1 and {MAX_RUNS}, not {runs}")
    problem = alone(_ranged_case(case, solver))
    with session(problem, Path(out), Workplace(jobs, scheduler), "sweep", runs=runs, ssr=ssr) as opened:
        return Sweep(Path(out), **opened.play(partial(sweeping.sweep, count=runs, ssr=ssr)))


def status(folder: Place) -> dict[str, Any]:
    """Where a campaign stands, even while it runs."""
    return read_status(Path(folder))


def ask(
    folder: Place, case: Case | Place | None = None, out: Place | None = None, review: bool = False
) -> Asked | Result:
    """Write the next runs as a table, or give the result if none is needed. It needs no solver."""
    from backanalysis.campaign.by_hand import TRIALS_FILE, write_trials
    from backanalysis.campaign.runner import RunsWanted
    from backanalysis.campaign.session import Workplace, session

    with session(_problem_in(Path(folder), case), Path(folder), Workplace(by_hand=True)) as opened:
        try:
            return _conduct(opened, review, None)
        except RunsWanted as wanted:
            path = Path(out) if out else Path(folder) / TRIALS_FILE
            write_trials(path, opened.store, opened.problem, wanted.trials)
            _warn_of_slips(opened)
            return Asked(path, [trial.number or 0 for trial in wanted.trials])


def tell(folder: Place, file: Place, case: Case | Place | None = None, correct: bool = False) -> Told:
    """Record a table of results: runs that `ask` listed, or any made before. Twice changes nothing.

    With `correct`, its results replace recorded ones that differ.
    """
    from backanalysis.campaign.by_hand import record
    from backanalysis.campaign.session import Workplace, session

    with session(_problem_in(Path(folder), case), Path(folder), Workplace(by_hand=True)) as opened:
        told = record(Path(file), opened.store, opened.problem, correct)
        opened.begin("campaign", {})
        opened.write_runs()
        _warn_of_slips(opened)
        return told


def review(folder: Place, ranges: Mapping[str, Sequence[float]] | None = None, more_runs: int = 0) -> None:
    """Answer the review that a campaign waits for. With neither ranges nor more runs, accept."""
    from backanalysis.campaign.journal import checked_ruling
    from backanalysis.campaign.store import writing
    from backanalysis.campaign.strategy import Ruling

    read_status(Path(folder))
    with writing(Path(folder)) as store:
        if status(folder)["review"] is None:
            raise InputError(f"{folder}: this campaign is not waiting for a review")
        ruling = checked_ruling(Ruling(ranges or {}, more_runs), (store.start() or {})["ranges"])
        store.write(partial(store.add_decision, "ruling", ruling))
        store.write(
            partial(store.update_fact, "live", {"why": "The review is recorded; resume the campaign."})
        )


def _conduct(opened: Session, review: bool, reviewer: Reviewer | None) -> Result:
    from backanalysis.api.reports import write_report
    from backanalysis.campaign.conduct import conduct

    folder = opened.store.folder
    if review:
        opened.store.write(partial(opened.store.set_fact, "review", True))
    result = opened.play(partial(conduct, keep=lambda posterior: posterior.save(folder)), reviewer)
    write_report(folder)
    return Result(folder, **result)


def _warn_of_slips(opened: Session) -> None:
    from backanalysis.campaign.records import finished_runs
    from backanalysis.campaign.slips import suspected_slips

    for text in suspected_slips(opened.problem, list(finished_runs(opened.store).values())):
        emit(Note(text, warning=True))


def _ranged_case(case: Case | Place, solver: str | None) -> Case:
    case = on_solver(case, solver)
    if not case.ranged:
        raise InputError(f"{case.source}: no parameter is a range; write one as friction_deg = [10, 30]")
    return case


def _problem(case: Case) -> Problem:
    """With every fault that would otherwise show only after the runs."""
    from backanalysis.calibration.measurements import movements, shear_envelopes
    from backanalysis.calibration.problem import Problem
    from backanalysis.campaign.bracketing import require_scalable
    from backanalysis.campaign.solvers import capabilities_of

    problem = Problem.of(case)
    list(movements(problem))
    shear_envelopes(problem)
    if not capabilities_of(case).ssr:
        require_scalable(case)
    return problem


def _problem_in(folder: Path, case: Case | Place | None) -> Problem:
    from backanalysis.case import parse_case

    if case is None and (folder / STORE_NAME).exists():
        with reading(folder) as database:
            start = database.start() or {}
        try:
            case = parse_case(start["text"], start["source"], Path(start["folder"]), start["solver"])
        except InputError as error:
            raise InputError(f"{error}\nThis is the stored case; give the mended file with --case.") from None
    if case is None and not (folder / "case.toml").is_file():
        raise InputError(f"{folder}: holds no campaign; start one by adding --case CASE")
    return _problem(_ranged_case(case or folder, None))
