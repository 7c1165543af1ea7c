"""Which solvers are installed, and whether each can run here."""

import inspect
from dataclasses import dataclass

from backanalysis.solver import adapter_names, find_adapter


@dataclass(frozen=True)
class SolverStatus:
    name: str
    can_run: bool
    why_not: str | None
    summary: str


def solvers() -> list[SolverStatus]:
    """Every installed solver adapter, with the reason why it cannot run on this machine if so."""
    return [_status(name) for name in adapter_names()]


def _status(name: str) -> SolverStatus:
    try:
        adapter = find_adapter(name)
        why_not = adapter.unavailable()
    except Exception as error:  # Someone else's broken adapter must not hide the rest.
        return SolverStatus(name, False, f"its adapter fails to load: {type(error).__name__}: {error}", "")
    summary = inspect.cleandoc(type(adapter).__doc__ or "").partition("\n")[0]
    return SolverStatus(name, not why_not, why_not, summary)
