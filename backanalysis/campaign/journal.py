"""A strategy's context in a real campaign: all that it asks and decides is stored, and replayed on resume."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any

from backanalysis.calibration.problem import MAIN, Problem
from backanalysis.campaign.pictures import MODEL, unpack_model
from backanalysis.campaign.records import finished_runs, to_json
from backanalysis.campaign.runner import Runner
from backanalysis.campaign.sampling import identity
from backanalysis.campaign.solvers import Solvers
from backanalysis.campaign.store import Store
from backanalysis.campaign.strategy import Batch, Context, Request, Ruling, Run
from backanalysis.errors import InputError, WaitingForUser
from backanalysis.events import Note, Progress, emit

Reviewer = Callable[[dict[str, Any]], Ruling]
SECONDS_BETWEEN_LIVE_UPDATES = 0.5
_REUSABLE = """parent IS NULL AND stage != 'disowned' AND (
    number IS NULL OR final IS NULL OR (SELECT verdict FROM attempts WHERE id = final) != 'error')"""


class ReplayDiverged(Exception):
    """The strategy no longer asks what the store holds, as after an upgrade."""


class Journal(Context):
    def __init__(
        self, store: Store, problem: Problem, solvers: Solvers, runner: Runner, reviewer: Reviewer | None
    ) -> None:
        super().__init__(problem, solvers.capabilities.__getitem__)
        self._store = store
        self._solvers = solvers
        self._runner = runner
        self._reviewer = reviewer
        self._stored = deque(store.decisions())
        self._live: dict[str, Any] = {"stage": "starting", "why": "", "expected_runs": None}
        self._shown: tuple[object, ...] = ()
        self._shown_at = 0.0
        self._announced = ""
        earlier = set((store.start() or {})["earlier"])
        self.runs = [run for trial, run in finished_runs(store).items() if trial in earlier]
        # Trials that this start has not asked for yet. Asked for again, they are not made again.
        self._unasked = {identity(trial.request): trial.id for trial in store.trials(_REUSABLE)}

    def model_warnings(self) -> Sequence[str]:
        content = self._store.content(MODEL)
        return unpack_model(content).warnings if content else self._solvers.warnings[MAIN]

    def decide(self, kind: str, compute: Callable[[], Any]) -> Any:
        if self._stored:
            return self._replayed(kind)
        return self._store.write(partial(self._store.add_decision, kind, compute()))

    def _replayed(self, kind: str) -> Any:
        decision = self._stored.popleft()
        if decision.kind != kind:
            raise ReplayDiverged
        return decision.data

    def perform(self, batch: Batch) -> list[Run]:
        if self._stored:
            trials = self._replayed("batch")
            if len(trials) != len(batch.requests):
                raise ReplayDiverged
        else:
            trials = self._store.write(partial(self._claim, batch.requests))
        asked = set(trials)
        self._unasked = {key: trial for key, trial in self._unasked.items() if trial not in asked}
        self._runner.complete(trials, self._spares(batch), partial(self._report, len(trials)))
        runs = finished_runs(self._store, "trials.id IN (SELECT value FROM json_each(?))", to_json(trials))
        return [runs[trial] for trial in trials]

    def _claim(self, requests: Sequence[Request]) -> list[int]:
        unasked, trials = dict(self._unasked), []
        for request in requests:
            if trial := unasked.pop(identity(request), None):
                self._store.claim(trial)
            trials.append(trial or self._store.add_trial(request))
        return self._store.add_decision("batch", trials)

    def _spares(self, batch: Batch) -> Iterator[int]:
        for request in islice(batch.ahead, len(batch.requests) + 2 * self._runner.workers):
            if (key := identity(request)) not in self._unasked:
                self._unasked[key] = self._store.write(partial(self._store.add_trial, request, spare=True))
            yield self._unasked[key]

    def review(self, subject: str, text: str, ranges: Mapping[str, Sequence[float]]) -> Ruling:
        proposal = {"subject": subject, "text": text, "ranges": dict(ranges)}
        proposal = self.decide("review", lambda: proposal | {"asked": self._store.fact("review", False)})
        return (
            Ruling(**self.decide("ruling", partial(self._ask, proposal))) if proposal["asked"] else Ruling()
        )

    def _ask(self, proposal: dict[str, Any]) -> dict[str, Any]:
        if self._reviewer is None:
            raise WaitingForUser(
                f"Waiting for your review of the {proposal['subject']}. {proposal['text']}\n"
                f'Answer with `backanalysis review "{self._store.folder}"` and --accept, '
                "--range KEY=LOW,HIGH or --more-runs N; then resume the campaign. "
                "`backanalysis report` draws the runs so far."
            )
        self.say("review", proposal["text"])
        limits = (self._store.start() or {})["ranges"]
        return checked_ruling(self._reviewer(proposal | {"limits": limits}), limits)

    def say(self, stage: str, why: str, expected_runs: int | None = None) -> None:
        self._live = {"stage": stage, "why": why, "expected_runs": expected_runs}
        if not self._stored:
            self._store.write(partial(self._store.update_fact, "live", self._live))
            self._announce()

    def _announce(self) -> None:
        """Each new reason gets a whole line that stays. A review is put by its reviewer."""
        line = f"[{self._live['stage']}] {self._live['why']}"
        if self._live["stage"] not in ("starting", "review") and line != self._announced:
            self._announced = line
            emit(Note(line))

    def _report(self, asked: int, left: int) -> None:
        done = len(self.runs) + asked - left
        news = (done, left, self._runner.workers)
        is_soon = time.monotonic() - self._shown_at < SECONDS_BETWEEN_LIVE_UPDATES
        if news == self._shown or (left and is_soon):
            return
        self._shown, self._shown_at = news, time.monotonic()
        expected = self._live["expected_runs"]
        live: dict[str, Any] = {"workers": self._runner.workers, "pending": left}
        live["expected_runs"] = None if expected is None else max(left, expected - asked + left)
        self._store.write(partial(self._store.update_fact, "live", self._live | live))
        self._announce()
        if done:
            emit(Progress("Runs made:", done))


def checked_ruling(ruling: Ruling, limits: Mapping[str, Sequence[float]]) -> dict[str, Any]:
    """The ruling as it is stored. Its ranges narrow the case's; the case file is where they are widened."""
    if not 0 <= ruling.more_runs <= 10_000:
        raise InputError(f"--more-runs: must be between 1 and 10000, not {ruling.more_runs}")
    if ruling.more_runs and ruling.ranges:
        raise InputError("Give either ranges or more runs, not both.")
    for key, (low, high) in ruling.ranges.items():
        if key not in limits:
            raise InputError(f"--range {key}: not a ranged parameter; choose from {', '.join(limits)}")
        least, most = limits[key]
        if not least <= low <= high <= most:
            raise InputError(
                f"--range {key}: must run upwards within the case's [{least:g}, {most:g}]; "
                "to go beyond that, widen the range in the case file"
            )
    return {"ranges": dict(ruling.ranges), "more_runs": ruling.more_runs}
