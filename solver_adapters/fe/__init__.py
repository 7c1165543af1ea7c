"""The built-in 3D finite-element solver."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import psutil
from pydantic import Field

from backanalysis.case import PHYSICS, Case, SlopeModel
from backanalysis.errors import InputError, SolverError
from backanalysis.files.settings import Table, validate
from backanalysis.solver import Adapter, Capabilities, Session
from solver_adapters.fe import size


class Options(Table):
    mesh_size_m: float | None = Field(None, gt=0, strict=True)


class FiniteElementAdapter(Adapter):
    """Built-in 3D finite elements: elastic rock, and joints that slip and open."""

    def capabilities(self, case: Case) -> Capabilities:
        return Capabilities(ssr=True, physics=frozenset(PHYSICS))

    def prepare(self, case: Case) -> SlopeModel:
        model = case.model(validate(Options, case.solver.options, case.source, "solver").mesh_size_m)
        if (count := size.unknowns(model.mesh)) > size.MOST_UNKNOWNS:
            raise InputError(
                f"{case.source}: solver.mesh_size_m: {model.mesh_size_m:g} m gives about {count:,} unknowns, "
                f"and the limit is {size.MOST_UNKNOWNS:,}; use a larger size"
            )
        return model

    def worker_bytes(self, prepared: SlopeModel) -> int:
        return size.session_bytes(prepared.mesh)

    @contextmanager
    def open(self, prepared: SlopeModel, dense_at_once: int = size.DENSE_AT_ONCE) -> Iterator[Session]:
        from solver_adapters.fe.session import FiniteElementSession

        needed, free = self.worker_bytes(prepared), psutil.virtual_memory().available
        if needed > max(free, 1e9):
            raise SolverError(
                f"This mesh needs about {needed / 1e9:.1f} GB and {free / 1e9:.1f} GB is free; "
                f"close other programs, or raise solver.mesh_size_m from {prepared.mesh_size_m:g} m."
            )
        yield FiniteElementSession(prepared, dense_at_once)

    def open_for_one_run(self, prepared: SlopeModel) -> AbstractContextManager[Session]:
        # One loose block takes few iterations, which do not repay a dense inverse.
        is_quick = sum(not block.supported for block in prepared.blocks) == 1
        return self.open(prepared, size.DENSE_FOR_ONE_BLOCK if is_quick else size.DENSE_AT_ONCE)
