"""Workers on this computer."""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager
from typing import Any

import psutil

from backanalysis.calibration.problem import MAIN
from backanalysis.campaign import worker
from backanalysis.campaign.executors import Executor, InProcess, Pool
from backanalysis.campaign.solvers import Solvers
from backanalysis.events import Note, emit

IN_PROCESS_SOLVERS = ("fe", "limit-equilibrium")
MOST_WORKERS_BY_DEFAULT = 4
SHARE_OF_FREE_MEMORY = 0.8
_ONE_THREAD = {
    f"{library}_THREADS": "1" for library in ("OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "VECLIB_MAXIMUM")
}


class LocalCrew:
    """One joblib executor for each worker, so that ending one leaves the runs of the others alone."""

    def __init__(self, count: int, environment: dict[str, str]) -> None:
        self._names = [str(number) for number in range(1, count + 1)]
        self._environment = environment
        self._executors: dict[str, Any] = {}

    def names(self) -> list[str]:
        return self._names

    def roll_call(self) -> None:
        """The same workers are always there: one that dies is replaced at its next call."""

    def call(self, name: str, function: Callable[[], Any]) -> Future[Any]:
        from joblib.externals.loky import ProcessPoolExecutor

        if name in self._executors:
            try:
                return self._executors[name].submit(function)
            except BrokenExecutor:
                self.replace(name)
        parent = psutil.Process()
        self._executors[name] = ProcessPoolExecutor(
            1, initializer=worker.begin, initargs=(parent.pid, parent.create_time()), env=self._environment
        )
        with _deaf_to_ctrl_c():
            return self._executors[name].submit(function)

    def replace(self, name: str) -> None:
        self._executors.pop(name).shutdown(kill_workers=True)

    def close(self) -> None:
        with _deaf_to_ctrl_c():
            for name in list(self._executors):
                self.replace(name)


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """Except on Windows, a worker inherits this, and prints no traceback if Ctrl-C comes as it starts."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def local_executor(solvers: Solvers, jobs: int | None, batch: int | None) -> Executor:
    count = worker_count(solvers, jobs, batch)
    is_ours = all(case.solver.name in IN_PROCESS_SOLVERS for case in solvers.cases.values())
    if count == 1 and is_ours and not any(map(solvers.time_limit_s, solvers.cases)):
        return InProcess(solvers)
    # An outside program inherits the environment, and may use all the cores if it runs alone.
    is_alone = count == 1 and solvers.cases[MAIN].is_outside
    return Pool(solvers, LocalCrew(count, {} if is_alone else _ONE_THREAD))


def worker_count(solvers: Solvers, jobs: int | None, batch: int | None = None) -> int:
    """`batch` is how many runs the strategy asks for at a time, if it cannot look further ahead."""
    case = solvers.cases[MAIN]
    if jobs:
        count = jobs
    elif case.is_outside or case.solver.name == "limit-equilibrium":
        count = solvers.seats or 1
    else:
        from joblib import cpu_count

        count = min(cpu_count(), MOST_WORKERS_BY_DEFAULT)
    limits = {"licence seats": solvers.seats or count}
    adapter, prepared = solvers.prepared(MAIN)
    if needed := adapter.worker_bytes(prepared) * len(solvers.cases):
        limits["free memory"] = max(
            1, int(SHARE_OF_FREE_MEMORY * psutil.virtual_memory().available // needed)
        )
        # A further worker would factorise the model again, only to make one of the last checks.
        limits["a larger campaign.batch"] = batch or count
    cause = min(limits, key=limits.__getitem__)
    if jobs and limits[cause] < jobs:
        emit(Note(f"Using {limits[cause]} of the {jobs} workers asked for, for want of {cause}."))
    return min(count, limits[cause])
