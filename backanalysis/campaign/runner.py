"""Sees a batch of trials through: hands them to workers, records each attempt, retries, and brackets."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from backanalysis.calibration.problem import MAIN
from backanalysis.campaign.bracketing import Bracket, lacks_srf, reduced, require_scalable
from backanalysis.campaign.executors import Executor, Finished, Job, Pool
from backanalysis.campaign.failures import Failures
from backanalysis.campaign.pictures import FIELD, pack_field
from backanalysis.campaign.solvers import Solvers
from backanalysis.campaign.store import Store, StoredTrial
from backanalysis.campaign.strategy import Request, confirms
from backanalysis.errors import SolverError, WaitingForUser
from backanalysis.solver import Outcome, Trial

# Ending a run costs its worker a new factorisation, so a short one is left to finish.
SPARE_GRACE_S = 5.0


class RunsWanted(WaitingForUser):
    """These trials are for the engineer to solve, and hand in with `tell`."""

    def __init__(self, trials: list[StoredTrial]) -> None:
        super().__init__(f"Waiting for the results of {len(trials)} runs; `backanalysis ask` lists them.")
        self.trials = trials


def settles(request: Request, outcome: Outcome) -> bool:
    """False for an SSR run that gave no SRF, which must now be bracketed."""
    return not (request.ssr and lacks_srf(outcome))


class Runner:
    """With no way to make an executor, every run is left to the engineer."""

    def __init__(
        self, store: Store, solvers: Solvers, make_executor: Callable[[], Executor] | None, keeps_field: bool
    ) -> None:
        self._store = store
        self._solvers = solvers
        self._make_executor = make_executor
        self._keeps_field = keeps_field
        self._tolerance = solvers.cases[MAIN].campaign.srf_tolerance
        self._failures = Failures(store.has_verdicts())
        self._executor: Executor | None = None
        self._wanted: set[int] = set()
        self._queue: deque[StoredTrial] = deque()
        self._running: dict[int, float] = {}
        self._paused_until = 0.0

    @property
    def workers(self) -> int:
        return self._executor.workers if self._executor else 0

    def complete(self, trials: Sequence[int], spares: Iterator[int], report: Callable[[int], None]) -> None:
        """Settle `trials`. Workers that would be idle take `spares`; `report` hears how many are left."""
        self._wanted = set(trials)
        self._queue = deque(filter(None, map(self._next_run, trials)))
        if not self._queue:
            return
        if not self._make_executor or any(self._solvers.is_manual(each.request.wall) for each in self._queue):
            raise RunsWanted(list(self._queue))
        executor = self._executor = self._executor or self._make_executor()
        self._queue = deque(trial for trial in self._queue if trial.id not in self._running)
        while self._wanted:
            self._dispatch(executor, spares)
            report(len(self._wanted))
            self._record(executor.finished())
            if self._store.is_full:
                self._drain(executor)
                raise self._store.no_room()
            if why := self._failures.reason_to_stop():
                self._store.write(lambda: list(map(self._store.reopen_failed, trials)))
                raise SolverError(why)
        self._dispatch(executor, spares)
        report(0)

    def _next_run(self, asked: int) -> StoredTrial | None:
        """The run that brings a trial nearer to being settled: itself, or a step of its bracketing."""
        trial = self._store.trial(asked)
        if trial.is_settled:
            self._wanted.discard(asked)
            return None
        first = self._store.last_outcome(asked)
        if first is None or first.outcome == "error":
            return trial
        steps = self._store.trials("parent = ?", asked)
        if steps and not steps[-1].is_settled:
            return steps[-1]
        outcomes = [first, *filter(None, (self._store.last_outcome(step.id) for step in steps))]
        bracket = Bracket(outcomes, self._tolerance)
        if bracket.factor is None:
            self._store.write(partial(self._store.add_attempt, asked, bracket.outcome(), final=True))
            return self._next_run(asked)
        wall = trial.request.wall
        case = self._solvers.cases[wall]
        require_scalable(case)
        step = Request(reduced(case, trial.request.parameters, bracket.factor), False, wall, "bracketing")
        return self._store.trial(self._store.write(partial(self._store.add_trial, step, parent=asked)))

    def _dispatch(self, executor: Executor, spares: Iterator[int]) -> None:
        if time.monotonic() < self._paused_until:
            return
        if self._queue and not executor.has_room() and executor.workers > 1:
            self._end_a_long_spare(executor)
        while self._queue and executor.has_room():
            self._submit(executor, self._queue.popleft())
        while executor.workers > 1 and executor.has_room() and (spare := next(spares, None)):
            if spare not in self._running and self._store.last_outcome(spare) is None:
                self._submit(executor, self._store.trial(spare))

    def _end_a_long_spare(self, executor: Executor) -> None:
        """Make way for a run that is needed, once the strategy has turned away from its plain draws."""
        for trial, began in self._running.items():
            if time.monotonic() - began > SPARE_GRACE_S:
                running = self._store.trial(trial)
                if running.number is None and running.request.stage != self._queue[0].request.stage:
                    executor.cancel(trial)
                    del self._running[trial]
                    return

    def _submit(self, executor: Executor, trial: StoredTrial) -> None:
        request = trial.request
        ssr = request.ssr and self._solvers.capabilities[request.wall].ssr
        want_field = ssr and self._keeps_field and request.stage in ("confirm", "probe")
        executor.submit(Job(trial.id, request.wall, Trial(request.parameters, ssr, want_field)))
        self._running[trial.id] = time.monotonic()

    def _record(self, finished: Finished) -> None:
        attempts = []
        for job, outcome in finished:
            del self._running[job]
            trial = self._store.trial(job)
            is_final = self._failures.is_final(job, outcome, self._solvers.retries(trial.request.wall))
            self._paused_until = max(self._paused_until, time.monotonic() + self._failures.pause_s)
            attempts.append((trial, outcome, is_final and settles(trial.request, outcome)))

        def save() -> None:
            for trial, outcome, final in attempts:
                self._store.add_attempt(trial.id, outcome, final)

        self._store.write(save, patience_s=sum(outcome.seconds for _, outcome in finished))
        for trial, outcome, _ in attempts if not self._store.is_full else ():
            self._keep_field(outcome)
            asked = trial.parent or trial.id
            if asked in self._wanted and (following := self._next_run(asked)):
                self._queue.appendleft(following)

    def _keep_field(self, outcome: Outcome) -> None:
        step = self._solvers.capabilities[MAIN].srf_step
        if outcome.displacement_field and confirms(outcome, self._tolerance, step):
            self._store.write(partial(self._store.set_content, FIELD, pack_field(outcome.displacement_field)))

    def _drain(self, executor: Executor) -> None:
        """Start nothing more, but save what the workers have in hand."""
        while isinstance(executor, Pool) and self._running:
            self._record(executor.finished())

    def close(self) -> None:
        if self._executor:
            self._executor.close()
