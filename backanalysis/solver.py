"""The contract between a campaign and any solver.

Prepared models, trials and outcomes are plain data, so they can travel to another process or machine.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import entry_points
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Literal, Protocol

from backanalysis.errors import InputError, SolverError

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from backanalysis.case import Case

ENTRY_POINT_GROUP = "backanalysis.solvers"

Verdict = Literal["stable", "collapsed", "inconclusive", "error"]
Reason = Literal["crash", "timeout", "licence", "bad_output", "cancelled"]


@dataclass(frozen=True)
class Trial:
    """One run: every parameter of the case, in its key's unit. `ssr` asks for the SRF too."""

    parameters: Mapping[str, float]
    ssr: bool = False
    want_field: bool = False


@dataclass(frozen=True)
class Movement:
    """A block that takes part in the failure mechanism, and the joints that it stays in contact with."""

    block: str
    volume_m3: float
    mode: Literal["slides", "rotates", "lifts_off"]
    joints: tuple[str, ...] = ()


@dataclass(frozen=True)
class DisplacementField:
    """A solved mesh of 10-node tetrahedra in VTK's node order and the case's own coordinates.

    `displacement_m` is the state at full strength if `is_mechanism` is false. Otherwise it is the
    shape of the collapse, whose size is no measurement.
    """

    points: NDArray[Any]
    cells: NDArray[Any]
    cell_block: NDArray[Any]
    displacement_m: NDArray[Any]
    is_mechanism: bool


@dataclass(frozen=True)
class Outcome:
    """What a solver found. `outcome` always describes the slope at full strength.

    Displacements are given only when it is stable. `srf` is None if `srf_bracket` has an open end.
    `observed_block_moves` is None when the case names no block or the solver cannot tell.
    """

    outcome: Verdict
    max_displacement_m: float | None = None
    srf: float | None = None
    srf_bracket: tuple[float | None, float | None] | None = None
    moving: tuple[Movement, ...] = ()
    observed_block_moves: bool | None = None
    point_displacements_m: Mapping[str, tuple[float, float, float]] = field(default_factory=dict)
    reason: Reason | None = None
    message: str = ""
    log: str = ""
    dofs: int | None = None
    seconds: float = 0.0
    displacement_field: DisplacementField | None = None


@dataclass(frozen=True)
class Capabilities:
    """What an adapter can do with one case.

    `physics` holds the names from `Case.physics` that it models. It is None for an outside model, which
    brings its own geometry and loads. `srf_step` is the width of the brackets that it reports.
    """

    ssr: bool = False
    displacement: bool = True
    physics: frozenset[str] | None = None
    seats: int | None = None
    local_only: bool = False
    srf_step: float = 0.0
    timeout_s: float | None = None
    retries: int = 0


class Session(Protocol):
    """An open model. It may keep what it learns, but no answer may depend on the runs before it."""

    def solve(self, trial: Trial) -> Outcome: ...


class Adapter:
    """A solver. A simple one overrides `solve` alone; one with costly state overrides `open` instead."""

    def unavailable(self, case: Case | None = None) -> str | None:
        """Why the solver cannot run on this machine and how to mend that, or None if it can."""
        return None

    def capabilities(self, case: Case) -> Capabilities:
        return Capabilities()

    def prepare(self, case: Case) -> Any:
        """Validate `case.solver.options` and do the once-per-campaign work. Returns picklable contents."""
        return case

    def inspect(self, case: Case, prepared: Any) -> list[str]:
        """Lines that `check` shows about this solver's set-up."""
        return []

    def worker_bytes(self, prepared: Any) -> int:
        """The memory that one open session needs, so that workers can be capped."""
        return 0

    @contextmanager
    def open(self, prepared: Any) -> Iterator[Session]:
        yield SimpleNamespace(solve=partial(self.solve, prepared))

    def open_for_one_run(self, prepared: Any) -> AbstractContextManager[Session]:
        """Like `open`, but free to skip set-up that only many runs repay."""
        return self.open(prepared)

    def solve(self, prepared: Any, trial: Trial) -> Outcome:
        raise NotImplementedError(f"{type(self).__name__} must override solve() or open()")


def adapter_names() -> list[str]:
    return sorted(entry_points(group=ENTRY_POINT_GROUP).names)


def find_adapter(name: str) -> Adapter:
    found = entry_points(group=ENTRY_POINT_GROUP)
    if name not in found.names:
        raise InputError(
            f"solver.name: no solver is called {name!r}; choose from {', '.join(adapter_names())}"
        )
    adapter: Adapter = found[name].load()()
    return adapter


def adapter_for(case: Case) -> Adapter:
    """The case's solver, once it is known to run here and to model all that the case describes."""
    name = case.solver.name
    try:
        adapter = find_adapter(name)
    except InputError as error:
        raise InputError(f"{case.source}: {error}") from None
    if why := adapter.unavailable(case):
        raise SolverError(f"The {name} solver cannot run here: {why}")
    modelled = adapter.capabilities(case).physics
    if modelled is not None and (missing := case.physics - modelled):
        raise InputError(
            f"{case.source}: the {name} solver cannot model {', '.join(sorted(missing))}; "
            "choose another solver, or take that out of the case"
        )
    return adapter
