"""The engine behind the adapter contract."""

import time
from dataclasses import replace

import numpy as np

from backanalysis.case import SlopeModel
from backanalysis.case.rigid import RigidBlocks
from backanalysis.solver import Outcome, Trial
from solver_adapters.fe.engine import Engine
from solver_adapters.fe.size import DENSE_AT_ONCE
from solver_adapters.mesh.quadratic import quadratic_mesh
from solver_adapters.mesh.results import Reader


class FiniteElementSession:
    def __init__(self, model: SlopeModel, dense_at_once: int = DENSE_AT_ONCE) -> None:
        mesh = quadratic_mesh(model.mesh)
        self._model = model
        self._engine = Engine(mesh, model.conditions(model.case.midpoint()), dense_at_once=dense_at_once)
        self._reader = Reader(model, mesh)
        self._rigid_blocks = RigidBlocks(model)

    def solve(self, trial: Trial) -> Outcome:
        started = time.perf_counter()
        rigid_factor = float(self._rigid_blocks.factors(trial.parameters).min(initial=np.inf))
        solution = self._engine.solve(
            self._model.conditions(trial.parameters), rigid_factor, trial.ssr, trial.want_field
        )
        return replace(self._reader.outcome(trial, solution), seconds=time.perf_counter() - started)
