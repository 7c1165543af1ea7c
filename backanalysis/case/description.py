"""A case once it has been read and checked."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from backanalysis.case.campaign import CampaignSettings
from backanalysis.case.evidence import Evidence
from backanalysis.case.geometry import Geometry
from backanalysis.case.loads import Force, InitialStress, Seismic, Surcharge, Water
from backanalysis.case.materials import Domain, JointSet, Point, RockTable
from backanalysis.case.parameters import Parameter, checked_number
from backanalysis.case.slope_model import SlopeModel
from backanalysis.errors import InputError
from backanalysis.events import Note, emit
from backanalysis.slope.model import Strength

ELASTIC_SOLVERS = ("fe", "sfepy")
BUILT_IN_SOLVERS = (*ELASTIC_SOLVERS, "limit-equilibrium")

_USES: dict[str, Callable[[Case], Any]] = {
    "water": lambda case: case.water,
    "tension_crack": lambda case: case.geometry and any(j.tension_crack for j in case.geometry.joints),
    "seismic": lambda case: case.seismic,
    "forces": lambda case: case.forces,
    "surcharge": lambda case: case.surcharges,
    "initial_stress": lambda case: case.initial_stress,
    "barton_bandis": lambda case: any(joints.is_barton_bandis for joints in case.sets.values()),
    "residual_strength": lambda case: any(joints.has_residual for joints in case.sets.values()),
    "rock_bridges": lambda case: any(joints.has_bridges for joints in case.sets.values()),
    "rock_domains": lambda case: case.domains,
    "monitoring_points": lambda case: case.points,
}
PHYSICS = frozenset(_USES)


@dataclass(frozen=True)
class SolverChoice:
    name: str
    options: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Case:
    source: str
    folder: Path
    text: str
    data: dict[str, Any]
    parameters: dict[str, Parameter]
    solver: SolverChoice
    campaign: CampaignSettings
    evidence: Evidence
    geometry: Geometry | None
    sets: dict[str, JointSet]
    rock: RockTable
    domains: dict[str, Domain]
    water: Water | None
    seismic: Seismic | None
    forces: dict[str, Force]
    surcharges: dict[str, Surcharge]
    initial_stress: InitialStress | None
    points: dict[str, Point]
    # Warnings already given, since one command may cut the slope several times.
    warned: set[str] = field(default_factory=set, repr=False)

    @cached_property
    def ranged(self) -> dict[str, Parameter]:
        return {key: parameter for key, parameter in self.parameters.items() if parameter.is_ranged}

    @cached_property
    def physics(self) -> frozenset[str]:
        """The names of the optional physics in use. A solver must model each or refuse the case."""
        return frozenset(name for name, uses in _USES.items() if uses(self))

    @property
    def files(self) -> tuple[Path, ...]:
        """The other files that the case reads."""
        surveys = self.geometry.files if self.geometry else ()
        return (*surveys, *(self.folder / name for name in self.evidence.files))

    @property
    def has_geometry(self) -> bool:
        return self.geometry is not None

    @property
    def is_outside(self) -> bool:
        """Whether the solver brings its own model, so that the case may hold only parameters."""
        return self.solver.name not in BUILT_IN_SOLVERS

    def midpoint(self) -> dict[str, float]:
        return {key: parameter.midpoint for key, parameter in self.parameters.items()}

    def bounds(self, key: str) -> tuple[float, float]:
        """The physical limits of a parameter, beyond which its range cannot be widened."""
        return self.parameters[key].bounds

    def values(self, overrides: Mapping[str, float] | None = None) -> dict[str, float]:
        """Every parameter at its midpoint, but for `overrides`, which may lie outside the case's ranges."""
        values = self.midpoint()
        for key, value in (overrides or {}).items():
            if key not in values:
                close = difflib.get_close_matches(key, values, n=1, cutoff=0.75)
                hint = f"did you mean {close[0]}?" if close else f"choose from {', '.join(values)}"
                raise InputError(f"{self.source}: no parameter is called {key}; {hint}")
            try:
                values[key] = checked_number(value, self.bounds(key))
            except ValueError as error:
                raise InputError(f"{self.source}: {key}: {error}") from None
        return values

    def strength(self, set_name: str, parameters: Mapping[str, Any]) -> Strength:
        """A set's strength law. The parameters' values may be arrays."""
        return self.sets[set_name].strength(set_name, parameters)

    def model(self, mesh_size_m: float | None = None, coarse: bool = False) -> SlopeModel:
        """Cut and mesh the slope. `coarse` gives the cheapest mesh that holds the geometry exactly."""
        model = SlopeModel(self, mesh_size_m, coarse)
        for text in model.warnings:
            if text not in self.warned:
                self.warned.add(text)
                emit(Note(text, warning=True))
        return model
