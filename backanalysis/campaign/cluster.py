"""Workers of a dask.distributed cluster. Models travel as contents, so no disk need be shared."""

from __future__ import annotations

import math
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import closing, contextmanager
from typing import Any

from backanalysis.campaign.executors import TIME_TO_CLOSE_S, Pool
from backanalysis.campaign.solvers import Solvers
from backanalysis.errors import InputError, SolverError
from backanalysis.events import Note, emit

CONNECT_TIMEOUT_S = 15
# When a restart runs out of time, dask closes the nanny too, and that worker is gone for good.
RESTART_TIMEOUT_S = 120
SECONDS_BETWEEN_ROLL_CALLS = 0.5


class ClusterCrew:
    def __init__(self, address: str, most: int | None) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise SolverError('--scheduler needs dask: pip install "backanalysis[cluster]"') from None
        self._address, self._most = address, most
        try:
            self._client = Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
        except ValueError as error:
            raise InputError(f"--scheduler {address}: {error}") from None
        except (OSError, TypeError) as error:
            raise SolverError(f"No dask scheduler answers at {address}: {error}") from None
        self._names: list[str] = []
        self._given_up: set[str] = set()
        self._calls: dict[str, Future[Any]] = {}
        self._counted_at: float | None = None
        self._due_back_by = math.inf

    def names(self) -> list[str]:
        return self._names

    def roll_call(self) -> None:
        """Workers come and go as the cluster's queue allows."""
        if self._counted_at and time.monotonic() - self._counted_at < SECONDS_BETWEEN_ROLL_CALLS:
            return
        with self._reaching_scheduler():
            present = set(self._client.nthreads()) - self._given_up
        if present:
            self._due_back_by = math.inf
        elif time.monotonic() > self._due_back_by:
            raise SolverError(
                f"The last worker at {self._address} had to be stopped in mid-run, and has not come back. "
                "Start workers that have a nanny, and repeat the command to go on."
            )
        elif self._names or not self._counted_at:
            emit(Note(f"Waiting for workers to join the scheduler at {self._address}."))
        staying = [name for name in self._names if name in present]
        self._names = [*staying, *sorted(present.difference(staying))][: self._most]
        self._counted_at = time.monotonic()

    def call(self, name: str, function: Callable[[], Any]) -> Future[Any]:
        with self._reaching_scheduler(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            self._calls[name] = self._client.get_executor(workers=[name], pure=False).submit(function)
        return self._calls[name]

    @contextmanager
    def _reaching_scheduler(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._names, self._calls = [], {}
            raise SolverError(
                f"Lost the dask scheduler at {self._address} ({error}). Repeat the command to go on."
            ) from None

    def replace(self, name: str) -> None:
        self._end_runs([name])

    def _end_runs(self, names: list[str]) -> None:
        """A thread cannot be ended, so a worker that is still busy is restarted. It may keep its address."""
        cancelled = [name for name in names if self._calls.pop(name).cancel()]
        if busy := [name for name in cancelled if name in self._names]:
            self._due_back_by = time.monotonic() + RESTART_TIMEOUT_S
            self._names = [name for name in self._names if name not in busy]
            try:
                self._client.restart_workers(busy, timeout=RESTART_TIMEOUT_S, raise_for_error=False)
            except Exception:  # It has no nanny.
                self._given_up.update(busy)

    def close(self) -> None:
        """A long run left going would hold its licence, and keep a resumed campaign waiting."""
        with closing(self._client):
            wait(self._calls.values(), TIME_TO_CLOSE_S)
            self._end_runs(list(self._calls))


def cluster_executor(solvers: Solvers, address: str, jobs: int | None) -> Pool:
    for wall, case in solvers.cases.items():
        if solvers.capabilities[wall].local_only:
            raise InputError(
                f"{case.source}: the {case.solver.name} solver runs only on this computer; "
                "leave out --scheduler"
            )
    return Pool(solvers, ClusterCrew(address, jobs))
