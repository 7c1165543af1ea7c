"""The built-in 3D finite-element solver."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import PositiveFloat

from backanalysis.case import PHYSICS, Case, SlopeModel
from backanalysis.files.settings import Table, validate
from backanalysis.solver import Adapter, Capabilities, Session


class Options(Table):
    mesh_size_m: PositiveFloat | None = None


class FiniteElementAdapter(Adapter):
    """Built-in 3D finite elements: elastic rock, and joints that slip and open."""

    def capabilities(self, case: Case) -> Capabilities:
        return Capabilities(ssr=True, physics=frozenset(PHYSICS))

    def prepare(self, case: Case) -> SlopeModel:
        return case.model(validate(Options, case.solver.options, case.source, "solver").mesh_size_m)

    @contextmanager
    def open(self, prepared: SlopeModel) -> Iterator[Session]:
        from solver_adapters.fe.session import FiniteElementSession

        yield FiniteElementSession(prepared)
