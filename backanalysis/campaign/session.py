"""One process's turn at a campaign's folder: start or resume, go on, and leave the files true."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from backanalysis.calibration.posterior import DRAWS_FILE, SUMMARY_FILE
from backanalysis.calibration.problem import MAIN, Problem, Wall
from backanalysis.campaign import extension
from backanalysis.campaign.database import REPORT_FILE, RUNS_FILE, STORE_NAME
from backanalysis.campaign.executors import Executor
from backanalysis.campaign.journal import Journal, ReplayDiverged, Reviewer
from backanalysis.campaign.local import local_executor
from backanalysis.campaign.pictures import MODEL, pack_model
from backanalysis.campaign.records import finished_runs, run_table
from backanalysis.campaign.runner import Runner
from backanalysis.campaign.solvers import Solvers
from backanalysis.campaign.status import count_runs, this_process
from backanalysis.campaign.store import Store, writing
from backanalysis.campaign.strategy import Context, Steps
from backanalysis.case import Case
from backanalysis.errors import BackanalysisError, InputError, SolverError, WaitingForUser
from backanalysis.events import Note, emit
from backanalysis.files.tables import FOR_EXCEL, write_table
from backanalysis.files.writing import replacing

RESULT_FILES = {"campaign": "result.json", "sweep": "sweep.json"}
_ANSWERS = (*RESULT_FILES.values(), REPORT_FILE, SUMMARY_FILE, DRAWS_FILE)

Script = Callable[[Context], Steps[dict[str, Any]]]


@dataclass(frozen=True)
class Workplace:
    """Where the runs are made. `by_hand` leaves them all to the engineer, and needs no solver."""

    jobs: int | None = None
    scheduler: str | None = None
    by_hand: bool = False

    def __post_init__(self) -> None:
        if self.jobs is not None and not 1 <= self.jobs <= 1000:
            raise InputError(f"--jobs: must be between 1 and 1000, not {self.jobs}")

    def executor(self, solvers: Solvers, batch: int | None) -> Executor:
        if self.scheduler is None:
            return local_executor(solvers, self.jobs, batch)
        from backanalysis.campaign.cluster import cluster_executor

        return cluster_executor(solvers, self.scheduler, self.jobs)


class Session:
    def __init__(self, store: Store, problem: Problem, solvers: Solvers, workplace: Workplace) -> None:
        self.store, self.problem, self._solvers, self._workplace = store, problem, solvers, workplace

    def begin(self, kind: str, plan: Mapping[str, Any]) -> None:
        """Resume if the case is the stored one, extend if it only widens that, and refuse any other."""
        old, new = self.store.start(), extension.describe_start(self.problem, kind) | {"plan": dict(plan)}
        self._fresh: dict[str, Any] = new
        if old is None:
            self._start(["first start"])
        elif self.store.has_verdicts():
            changes = extension.extensions(old, new, self.store.folder)
            if changes:
                emit(Note(f"Extending the {kind} and keeping its runs: {'; '.join(changes)}"))
            if changes := changes + ["runs were handed in"] * self._has_unseen_runs(old):
                self._start(changes)
            elif old != (updated := old | new):
                self.store.write(partial(self.store.amend_start, updated))
        elif old != old | new or self._has_unseen_runs(old):
            self._start(["started again, as no run had given a verdict"], keeps_runs=False)

    def _has_unseen_runs(self, start: Mapping[str, Any]) -> bool:
        asked = (trial for each in self.store.decisions() if each.kind == "batch" for trial in each.data)
        seen = {*start["earlier"], *asked}
        corrected = (trial for (trial,) in self.store.rows("SELECT id FROM trials WHERE stage = 'disowned'"))
        return not (seen.issuperset(self._finished()) and seen.isdisjoint(corrected))

    def _finished(self) -> list[int]:
        where = "number IS NOT NULL AND final IS NOT NULL AND parent IS NULL"
        return [trial for (trial,) in self.store.rows(f"SELECT id FROM trials WHERE {where}")]

    def _start(self, why: list[str], keeps_runs: bool = True) -> None:
        contents = {
            f"files/{name}": path.read_bytes()
            for name, path in extension.named_files(self.problem).items()
            if path.stat().st_size <= extension.MAX_KEPT_FILE_BYTES
        }
        is_drawn = keeps_runs and self.store.content(MODEL)
        if self._fresh["kind"] == "campaign" and self.problem.case.has_geometry and not is_drawn:
            with suppress(SolverError):  # A computer that cannot mesh can still hand runs to one that can.
                contents[MODEL] = pack_model(self.problem.case, self._solvers.warnings[MAIN])

        tolerance = (self.store.start() or self._fresh)["settings"]["srf_tolerance"]

        def change() -> None:
            if not keeps_runs:
                self.store.disown_trials()
            elif tolerance != self.problem.case.campaign.srf_tolerance:
                self.store.disown_unfinished_brackets()  # Their steps' factors follow from the tolerance.
            for name, content in contents.items():
                self.store.set_content(name, content)
            history = {"why": why, "earlier": self._finished(), "versions": extension.versions()}
            self.store.add_decision("start", self._fresh | history)
            self.store.set_fact("live", {})

        for name in _ANSWERS:
            (self.store.folder / name).unlink(missing_ok=True)
        self.store.write(change)

    def play(self, script: Script, reviewer: Reviewer | None = None) -> dict[str, Any]:
        """Replay what is stored, go on to the end, and write the result."""
        file = self.store.folder / RESULT_FILES[self._fresh["kind"]]
        with self._reporting_state():
            self._check_solver_inputs()
            decisions = self.store.decisions()
            if decisions and decisions[-1].kind == "result" and self._is_written(file, decisions[-1].data):
                result = decisions[-1].data
            else:
                try:
                    result = self._replay(script, reviewer)
                except ReplayDiverged:
                    self._start(["this release chooses runs in another way"])
                    result = self._replay(script, reviewer)
        with replacing(file) as temporary:
            temporary.write_text(json.dumps(result, indent=2) + "\n", encoding="utf-8")
        return result

    def _is_written(self, file: Path, result: Mapping[str, Any]) -> bool:
        beside = (SUMMARY_FILE, DRAWS_FILE) if result.get("calibrated") else ()
        return file.exists() and all(file.with_name(name).exists() for name in beside)

    def _replay(self, script: Script, reviewer: Reviewer | None) -> dict[str, Any]:
        settings, is_campaign = self.problem.case.campaign, self._fresh["kind"] == "campaign"
        batch = (settings.batch or 1) if is_campaign and settings.strategy == "active" else None
        make = None if self._workplace.by_hand else partial(self._workplace.executor, self._solvers, batch)
        with closing(Runner(self.store, self._solvers, make, is_campaign)) as runner:
            journal = Journal(self.store, self.problem, self._solvers, runner, reviewer)
            result = journal.drive(script(journal), journal.perform)
            return journal.decide("result", lambda: result | count_runs(self.store))

    def _check_solver_inputs(self) -> None:
        """An outside model's own files are known only to its adapter."""
        for wall, case in self._solvers.cases.items():
            if self._workplace.by_hand or self._solvers.is_manual(wall) or not case.is_outside:
                continue
            digest = getattr(self._solvers.prepared(wall)[1], "inputs_digest", "")
            if self.store.fact("solver_inputs", {}).get(wall, digest) != digest and self.store.has_verdicts():
                difference = f"the files that the {case.solver.name} solver reads: their contents differ"
                raise extension.changed_case(case.source, self.store.folder, [difference])
            self.store.write(partial(self.store.update_fact, "solver_inputs", {wall: digest}))

    @contextmanager
    def _reporting_state(self) -> Iterator[None]:
        self._set_state("running", process=this_process())
        try:
            yield
        except BaseException as error:
            # Whatever went wrong first is what the user must hear of, even if the disk is full.
            with suppress(OSError, sqlite3.Error, InputError):
                if isinstance(error, BackanalysisError):
                    self._set_state(
                        "waiting" if isinstance(error, WaitingForUser) else "failed", why=str(error)
                    )
                else:
                    self._set_state("interrupted")
                self.write_runs()
            raise
        self._set_state("interrupted")
        self.write_runs()

    def _set_state(self, state: str, **more: Any) -> None:
        self.store.write(partial(self.store.update_fact, "live", {"state": state, **more}))

    def write_runs(self) -> None:
        runs = list(finished_runs(self.store).values())
        table = run_table(runs, [*self._fresh["ranges"], *self._fresh["fixed"]])
        try:
            write_table(self.store.folder / RUNS_FILE, *table, encoding=FOR_EXCEL)
        except PermissionError as error:  # Left open in Excel, it must not hold up the answer.
            emit(Note(f"{error.filename} is out of date: {error.strerror}", warning=True))


@contextmanager
def session(
    problem: Problem, folder: Path, workplace: Workplace, kind: str = "campaign", **plan: Any
) -> Iterator[Session]:
    solvers = Solvers(problem)
    if not (folder / STORE_NAME).exists():
        if found := [name for name in (RUNS_FILE, *_ANSWERS) if (folder / name).exists()]:
            raise InputError(
                f"{folder}: already holds {found[0]}, which would be overwritten; choose another folder"
            )
        # Bad input is refused before anything is written. A missing solver is not, so that `ask` can go on.
        for wall in solvers.cases:
            if not (workplace.by_hand or solvers.is_manual(wall)):
                with suppress(SolverError):
                    solvers.prepared(wall)
    with writing(folder) as store:
        opened = Session(store, problem, solvers, workplace)
        opened.begin(kind, plan)
        yield opened


def alone(case: Case) -> Problem:
    """The case without its evidence."""
    columns = {key: index for index, key in enumerate(case.ranged)}
    return Problem({MAIN: Wall(MAIN, case, case.parameters, columns)}, dict(case.ranged))
