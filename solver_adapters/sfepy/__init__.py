"""SfePy as the solver: each trial is a self-contained problem, solved in another process."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
from pydantic import PositiveFloat

from backanalysis.case import PHYSICS, Case, SlopeModel
from backanalysis.case.rigid import RigidBlocks
from backanalysis.files.settings import validate
from backanalysis.solver import Adapter, Capabilities, Outcome, Session, Trial
from solver_adapters.mesh.loads import Loading
from solver_adapters.mesh.quadratic import quadratic_mesh
from solver_adapters.mesh.results import Reader, Solution
from solver_adapters.outside.attempt import Attempt, in_fresh_folder
from solver_adapters.outside.options import RunOptions, find_program
from solver_adapters.sfepy.export import PROBLEM, write_problem

PYTHON_VARIABLE = "BACKANALYSIS_SFEPY_PYTHON"
# The oldest release tried. Older ones ignore the hook that holds our tolerances, or call it another way.
OLDEST = "2025.4"
INSTALL = (
    f'Install it with `micromamba create -y -p sfepy-env -c conda-forge "sfepy>={OLDEST}"`, '
    f"then name that environment's Python in solver.python or {PYTHON_VARIABLE}"
)
PROBE = "import sys; del sys.path[0]; import sfepy.discrete.common.extmods.cmesh; print(sfepy.__version__)"
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class SfePyOptions(RunOptions):
    mesh_size_m: PositiveFloat | None = None
    python: str | None = None


@dataclass(frozen=True)
class Prepared:
    model: SlopeModel
    options: SfePyOptions


class SfePyAdapter(Adapter):
    """SfePy's finite elements on the same mesh as fe: slower, and a problem file that you can rerun."""

    def unavailable(self, case: Case | None = None) -> str | None:
        python = _python(_options(case), case.folder) if case else _python(SfePyOptions(), Path.cwd())
        return _why_no_sfepy(python)

    def capabilities(self, case: Case) -> Capabilities:
        options = _options(case)
        return Capabilities(ssr=True, physics=PHYSICS, timeout_s=options.timeout_s, retries=options.retries)

    def prepare(self, case: Case) -> Prepared:
        options = _options(case)
        return Prepared(case.model(options.mesh_size_m), options)

    def inspect(self, case: Case, prepared: Prepared) -> list[str]:
        kept = prepared.options.runs_folder(case.folder)
        return [
            f"SfePy runs under {_python(prepared.options, case.folder)}",
            f"Problem files are kept in {kept}"
            if kept
            else "To keep the problem files, set solver.keep_runs_in",
        ]

    def worker_bytes(self, prepared: Prepared) -> int:
        return 300_000_000 + int(20_000 * len(prepared.model.mesh.tets) ** (4 / 3))

    @contextmanager
    def open(self, prepared: Prepared) -> Iterator[Session]:
        yield _Session(prepared)


class _Session:
    def __init__(self, prepared: Prepared) -> None:
        self._model, self._options = prepared.model, prepared.options
        mesh = quadratic_mesh(self._model.mesh)
        self._loading, self._reader = Loading(mesh), Reader(self._model, mesh)
        self._rigid_blocks = RigidBlocks(self._model)

    def solve(self, trial: Trial) -> Outcome:
        return in_fresh_folder(
            partial(self._attempt, trial), self._options.runs_folder(self._model.case.folder)
        )

    def _attempt(self, trial: Trial, attempt: Attempt) -> Outcome:
        rigid_factor = float(self._rigid_blocks.factors(trial.parameters).min(initial=np.inf))
        write_problem(attempt.folder, self._model, self._loading, trial, rigid_factor)
        python = _python(self._options, self._model.case.folder)
        if code := attempt.run(
            [python, "-E", "-X", "utf8", PROBLEM.name], self._options.timeout_s, ONE_THREAD
        ):
            raise attempt.crash("SfePy", code)
        result = json.loads(attempt.answer("result.json"))
        bounds = result["srf_bracket"] and tuple(result["srf_bracket"])
        with np.load(attempt.folder / "result.npz") as fields:
            return self._reader.outcome(trial, Solution(result["stands"], bounds, **fields))


def _options(case: Case) -> SfePyOptions:
    return validate(SfePyOptions, case.solver.options, case.source, "solver")


def _python(options: SfePyOptions, case_folder: Path) -> str:
    name = options.python or os.environ.get(PYTHON_VARIABLE) or sys.executable
    return find_program(name, case_folder if options.python else Path.cwd()) or name


@cache
def _why_no_sfepy(python: str) -> str | None:
    probe = [python, "-E", "-X", "utf8", "-c", PROBE]
    try:
        done = subprocess.run(
            probe, input="", capture_output=True, encoding="utf-8", errors="replace", timeout=120
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"{python} does not run as a Python interpreter: {error}"
    if done.returncode:
        return f"{python} cannot import SfePy ({_last_line(done.stderr)}). {INSTALL}"
    version = _last_line(done.stdout)
    return f"{python} has SfePy {version}, which is too old. {INSTALL}" if version < OLDEST else None


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]
