"""What a strategy is: a generator that yields batches of runs to make and returns what it found.

It never meets a solver, a worker or the store. A resumed campaign replays it from the start, and hands
it the stored runs and decisions in their order.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from backanalysis.calibration import problem as walls
from backanalysis.calibration.problem import MAIN, Problem
from backanalysis.case import Case
from backanalysis.solver import Capabilities, Outcome

_ROUNDING = 1e-9


@dataclass(frozen=True)
class Request:
    parameters: Mapping[str, float]
    ssr: bool = False
    wall: str = MAIN
    stage: str = "chosen"


@dataclass(frozen=True)
class Batch:
    """`ahead` holds what will be asked next if the strategy goes on. Idle workers may start on it."""

    requests: Sequence[Request]
    ahead: Iterable[Request] = ()


@dataclass(frozen=True)
class Run(walls.Run):
    number: int = 0
    stage: str = "chosen"


@dataclass(frozen=True)
class Finding:
    """The run that confirms SRF = 1, or else a `refusal` that says why not and what to do next."""

    confirmed: Run | None = None
    refusal: str | None = None
    importance: Mapping[str, float] = field(default_factory=dict)
    held: Mapping[str, float] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    stopped_by: str | None = None
    is_overruled: bool = False


@dataclass(frozen=True)
class Ruling:
    """The engineer's word on a proposal. With neither ranges nor more runs, it is accepted."""

    ranges: Mapping[str, Sequence[float]] = field(default_factory=dict)
    more_runs: int = 0


Found = TypeVar("Found")
Steps = Generator[Batch, list[Run], Found]


class Context:
    """What a strategy may know. This one keeps nothing; a campaign's own records it all in the store."""

    def __init__(self, problem: Problem, capabilities: Callable[[str], Capabilities]) -> None:
        self.problem = problem
        self.case = problem.case
        self.settings = problem.case.campaign
        self.runs: list[Run] = []
        self._capabilities = capabilities

    def capabilities(self, wall: str = MAIN) -> Capabilities:
        return self._capabilities(wall)

    def confirms(self, run: Run) -> bool:
        return confirms(run.outcome, self.settings.srf_tolerance, self.capabilities(run.wall).srf_step)

    def model_warnings(self) -> Sequence[str]:
        """The doubts that arose when the model was built."""
        return ()

    def decide(self, kind: str, compute: Callable[[], Any]) -> Any:
        """Make a decision, in JSON's types. A replay gets the stored one and does not compute it."""
        return compute()

    def review(self, subject: str, text: str, ranges: Mapping[str, Sequence[float]]) -> Ruling:
        """Put a proposal to the engineer, if they have asked to see them."""
        return Ruling()

    def say(self, stage: str, why: str, expected_runs: int | None = None) -> None:
        """Tell whoever watches why the campaign goes on, and about how many more runs this stage needs."""

    def drive(self, steps: Steps[Found], perform: Callable[[Batch], list[Run]]) -> Found:
        runs = None
        while True:
            try:
                batch = next(steps) if runs is None else steps.send(runs)
            except StopIteration as end:
                return end.value
            runs = perform(batch)
            known = {run.number for run in self.runs}
            self.runs += [run for run in runs if run.number not in known]


def confirms(outcome: Outcome, tolerance: float, step: float) -> bool:
    """Whether a solver that reports brackets `step` wide has shown that the SRF is 1."""
    if outcome.srf is None:
        return False
    low, high = outcome.srf_bracket or (outcome.srf, outcome.srf)
    if low is None or high is None:
        return False
    if low <= 1 <= high and high - low <= step + _ROUNDING:
        return True
    return (
        abs(outcome.srf - 1) <= tolerance + _ROUNDING and high - low <= max(step, 2 * tolerance) + _ROUNDING
    )


def rehearse(
    strategy: Callable[[Context], Steps[Found]],
    case: Case,
    solve: Callable[[Request], Outcome],
    capabilities: Capabilities,
) -> tuple[Found, list[Run]]:
    """Play a strategy against a function, with no store and no workers."""
    context = Context(Problem.of(case), lambda wall: capabilities)

    def perform(batch: Batch) -> list[Run]:
        return [
            Run(request.wall, request.parameters, request.ssr, solve(request), number, request.stage)
            for number, request in enumerate(batch.requests, len(context.runs) + 1)
        ]

    return context.drive(strategy(context), perform), context.runs
