"""Where runs are made: in this process, or on workers that can be timed out and replaced."""

from __future__ import annotations

import pickle
import time
import uuid
from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

from backanalysis.campaign import worker
from backanalysis.campaign.solvers import Solvers
from backanalysis.errors import BackanalysisError
from backanalysis.solver import Outcome, Trial

POLL_S = 0.1
LEAST_TIME_TO_OPEN_S = 600.0
TIME_TO_CLOSE_S = 10.0


@dataclass(frozen=True)
class Job:
    id: int
    wall: str
    trial: Trial


Finished = list[tuple[int, Outcome]]


class Executor(Protocol):
    @property
    def workers(self) -> int: ...

    def has_room(self) -> bool: ...

    def submit(self, job: Job) -> None: ...

    def finished(self) -> Finished:
        """Wait a moment, and give the jobs that have ended."""
        ...

    def cancel(self, job: int) -> None: ...

    def close(self) -> None: ...


class InProcess:
    """No start-up cost. Very quick runs are handed back several at once, to share one write to disk."""

    workers = 1

    def __init__(self, solvers: Solvers) -> None:
        self._solvers = solvers
        self._campaign = uuid.uuid4().hex
        self._opened: set[str] = set()
        self._queue: deque[Job] = deque()

    def has_room(self) -> bool:
        return len(self._queue) < 500

    def submit(self, job: Job) -> None:
        self._queue.append(job)

    def finished(self) -> Finished:
        done: Finished = []
        until = time.monotonic() + POLL_S
        while self._queue and time.monotonic() < until:
            job = self._queue.popleft()
            done.append((job.id, self._solve(job)))
            if done[-1][1].outcome == "error":
                self._opened.discard(job.wall)
                break
        return done

    def _solve(self, job: Job) -> Outcome:
        if job.wall not in self._opened:
            try:
                worker.open_model(self._campaign, job.wall, *self._solvers.prepared(job.wall))
            except BackanalysisError:
                raise
            except Exception as error:
                return worker.crashed(error)
            self._opened.add(job.wall)
        return worker.solve(self._campaign, job.wall, job.trial)

    def cancel(self, job: int) -> None:
        self._queue = deque(each for each in self._queue if each.id != job)

    def close(self) -> None:
        worker.close_models(self._campaign)


class Crew(Protocol):
    """Named workers that each do one call at a time."""

    def names(self) -> list[str]: ...

    def roll_call(self) -> None:
        """Bring `names` up to date."""
        ...

    def call(self, name: str, function: Callable[[], Any]) -> Future[Any]: ...

    def replace(self, name: str) -> None:
        """End a worker and all that it started, so that a fresh one can take its place."""
        ...

    def close(self) -> None: ...


@dataclass
class _Task:
    job: Job
    future: Future[Any]
    is_opening: bool
    began: float = field(default_factory=time.monotonic)


class Pool:
    """Each worker opens a wall's model once, and again after a crash. A run's time starts once it is open."""

    def __init__(self, solvers: Solvers, crew: Crew) -> None:
        self._solvers = solvers
        self._crew = crew
        self._campaign = uuid.uuid4().hex
        self._packed: dict[str, bytes] = {}
        self._opened: dict[str, set[str]] = {}
        self._tasks: dict[str, _Task] = {}

    @property
    def workers(self) -> int:
        count = len(self._crew.names())
        return min(count, self._solvers.seats or count)

    def has_room(self) -> bool:
        return len(self._tasks) < self.workers

    def submit(self, job: Job) -> None:
        idle = [name for name in self._crew.names() if name not in self._tasks]
        self._start(max(idle, key=lambda name: job.wall in self._opened.get(name, ())), job)

    def _start(self, name: str, job: Job) -> None:
        is_opening = job.wall not in self._opened.get(name, ())
        if is_opening and job.wall not in self._packed:
            self._packed[job.wall] = pickle.dumps(self._solvers.prepared(job.wall))
        function = (
            partial(worker.open_packed_model, self._campaign, job.wall, self._packed[job.wall])
            if is_opening
            else partial(worker.solve, self._campaign, job.wall, job.trial)
        )
        self._tasks[name] = _Task(job, self._crew.call(name, function), is_opening)

    def finished(self) -> Finished:
        if self._tasks:
            wait([task.future for task in self._tasks.values()], POLL_S, FIRST_COMPLETED)
        else:
            time.sleep(POLL_S)
        self._crew.roll_call()
        present = self._crew.names()
        done = []
        for name, task in list(self._tasks.items()):
            if outcome := self._outcome(name, task, name in present):
                self._tasks.pop(name, None)
                if outcome.reason in ("crash", "cancelled"):
                    self._opened.get(name, set()).discard(task.job.wall)
                done.append((task.job.id, outcome))
        return done

    def _outcome(self, name: str, task: _Task, is_present: bool) -> Outcome | None:
        if task.future.done():
            return self._collect(name, task)
        seconds, limit = time.monotonic() - task.began, self._solvers.time_limit_s(task.job.wall)
        if not is_present:
            self._drop(name)
            return Outcome(
                "error", reason="cancelled", message=f"the worker {name} was lost", seconds=seconds
            )
        if limit and seconds > (max(limit, LEAST_TIME_TO_OPEN_S) if task.is_opening else limit):
            self._drop(name)
            return Outcome("error", reason="timeout", message=f"no answer in {limit:g} s", seconds=seconds)
        return None

    def _collect(self, name: str, task: _Task) -> Outcome | None:
        try:
            outcome = task.future.result()
        except BackanalysisError:
            raise
        except (Exception, SystemExit) as error:
            self._drop(name)
            return worker.crashed(error)
        if task.is_opening:
            self._opened.setdefault(name, set()).add(task.job.wall)
            self._start(name, task.job)
        return outcome

    def _drop(self, name: str) -> None:
        del self._tasks[name]
        self._opened.pop(name, None)
        self._crew.replace(name)

    def cancel(self, job: int) -> None:
        for name in [name for name, task in self._tasks.items() if task.job.id == job]:
            self._drop(name)

    def close(self) -> None:
        try:
            idle = set(self._opened).intersection(self._crew.names()) - set(self._tasks)
            closing = [self._crew.call(name, partial(worker.close_models, self._campaign)) for name in idle]
            wait(closing, TIME_TO_CLOSE_S)
        finally:
            self._crew.close()
