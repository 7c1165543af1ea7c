"""Each wall's solver, prepared once and only when a run needs it."""

from __future__ import annotations

from functools import partial
from typing import Any

from pydantic import Field

from backanalysis.calibration.problem import Problem
from backanalysis.case import Case
from backanalysis.errors import InputError
from backanalysis.events import Event, Note, listening
from backanalysis.files.settings import Table, validate
from backanalysis.solver import Adapter, Capabilities, adapter_for, find_adapter

MANUAL = "manual"


class ManualOptions(Table):
    """What the engineer's solver gives, when its runs are handed in with `tell`."""

    ssr: bool = True
    srf_step: float = Field(0.0, ge=0, le=0.5)


def capabilities_of(case: Case) -> Capabilities:
    """What the case's solver can do, whether or not it is installed here."""
    if case.solver.name == MANUAL:
        options = validate(ManualOptions, case.solver.options, case.source, "solver")
        return Capabilities(ssr=options.ssr, srf_step=options.srf_step)
    try:
        adapter = find_adapter(case.solver.name)
    except InputError as error:
        raise InputError(f"{case.source}: {error}, or {MANUAL}") from None
    return adapter.capabilities(case)


class Solvers:
    def __init__(self, problem: Problem) -> None:
        self.cases = {name: wall.case for name, wall in problem.walls.items()}
        self.capabilities = {name: capabilities_of(case) for name, case in self.cases.items()}
        self.warnings: dict[str, list[str]] = {name: [] for name in self.cases}
        self._settings = problem.case.campaign
        self._prepared: dict[str, tuple[Adapter, Any]] = {}

    def prepared(self, wall: str) -> tuple[Adapter, Any]:
        if wall not in self._prepared:
            adapter = adapter_for(self.cases[wall])
            with listening(partial(self._keep_warning, wall)):
                self._prepared[wall] = adapter, adapter.prepare(self.cases[wall])
        return self._prepared[wall]

    def _keep_warning(self, wall: str, event: Event) -> None:
        if isinstance(event, Note) and event.warning:
            self.warnings[wall].append(event.text)

    def is_manual(self, wall: str) -> bool:
        return self.cases[wall].solver.name == MANUAL

    def time_limit_s(self, wall: str) -> float | None:
        """An adapter with a limit of its own is given time to end the run itself, and keep its log."""
        own = self.capabilities[wall].timeout_s
        return self._settings.timeout_s or (own and own + min(30, 5 + own))

    def retries(self, wall: str) -> int:
        chosen = self._settings.retries
        return self.capabilities[wall].retries if chosen is None else chosen

    @property
    def seats(self) -> int | None:
        return min((each.seats for each in self.capabilities.values() if each.seats), default=None)
