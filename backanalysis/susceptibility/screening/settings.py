"""The [screening] table of a study file."""

from __future__ import annotations

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, model_validator

from backanalysis.case.materials import JointSet
from backanalysis.files.settings import Table
from backanalysis.files.writing import is_windows_device

MAX_FAULTS = 40
SCATTERED = "scattered joints"


def _fit_for_a_folder(name: str) -> str:
    if not re.fullmatch(r"\w(?:[\w -]{0,58}\w)?", name):
        raise ValueError(f"use up to 60 letters, digits, spaces, _ or -, not {name!r:.70}")
    return name


def _not_a_windows_device(name: str) -> str:
    if is_windows_device(name):
        raise ValueError(f"Windows allows no folder called {name!r}; choose another name")
    return name


Name = Annotated[str, AfterValidator(_fit_for_a_folder)]
StrengthChoice = Literal["calibrated", "residual", "ranges"]
Ratio = Annotated[float, Field(ge=0, le=1)]
Coefficient = Annotated[float, Field(ge=0, le=2)]


class StudySet(JointSet):
    """A joint set. `like` names the calibrated set whose strength it shares."""

    like: str | None = None

    @property
    def has_own_strength(self) -> bool:
        return bool(self.friction_deg or self.cohesion_kpa or self.is_barton_bandis)

    @model_validator(mode="after")
    def _has_one_source(self) -> StudySet:
        if self.like and self.has_own_strength:
            raise ValueError("takes its strength from `like` and also states one; keep one of them")
        if not self.has_own_strength and (self.has_bridges or self.residual_factor):
            raise ValueError("rock bridges and residual_factor go with a strength of the set's own")
        return self


Sets = Annotated[dict[Name, StudySet], Field(max_length=12)]


class WallSettings(Table):
    widest_berm_m: float = Field(18, gt=0, le=200)
    widest_ramp_m: float = Field(50, gt=0, le=500)
    least_dip_deg: float = Field(15, ge=5, le=45)
    least_height_m: float = Field(2, gt=0)

    @model_validator(mode="after")
    def _ramps_are_wider(self) -> WallSettings:
        if self.widest_ramp_m < self.widest_berm_m:
            raise ValueError("widest_ramp_m is less than widest_berm_m")
        return self


class Criterion(Table):
    """The highest probability of failure and the lowest median factor of safety that the user accepts."""

    probability: float | None = Field(None, gt=0, lt=1)
    factor_of_safety: float | None = Field(None, ge=1, le=10)

    @model_validator(mode="after")
    def _says_something(self) -> Criterion:
        if self.probability is None and self.factor_of_safety is None:
            raise ValueError("give probability, factor_of_safety or both")
        return self

    def __str__(self) -> str:
        terms = {"probability at most": self.probability, "median FS at least": self.factor_of_safety}
        return " and ".join(f"{term} {value:g}" for term, value in terms.items() if value)


class Criteria(Table):
    bench: Criterion | None = None
    inter_ramp: Criterion | None = None
    overall: Criterion | None = None


class Scenario(Table):
    """What it leaves out is as in the forecast."""

    name: Annotated[Name, AfterValidator(_not_a_windows_device)]
    ru: Ratio | None = None
    coefficient_g: Coefficient | None = None
    strength: StrengthChoice | None = None
    dem: str | None = None


class DomainSettings(Table):
    name: Name
    outline: str | Annotated[list[tuple[float, float]], Field(min_length=3)]
    layer: str | None = None
    calibration: str | None = None
    sets: Sets = {}

    @model_validator(mode="after")
    def _has_joints(self) -> DomainSettings:
        if not (self.sets or self.calibration):
            raise ValueError("needs sets, a calibration or both")
        return self


class SectorFile(Table):
    file: str
    name_field: str
    layer: str | None = None


class ScreeningSettings(Table):
    calibration: str | None = None
    case: str | None = None
    calibrated_on: str | list[tuple[float, float]] | None = None
    strength: StrengthChoice = "calibrated"
    ru: Ratio | None = None
    coefficient_g: Coefficient = 0
    unit_weight_kn_m3: float | None = Field(None, ge=5, le=80)
    tension_crack: bool | None = None
    model_error: float | None = Field(None, ge=0, le=1)
    draws: int = Field(1000, ge=100, le=20_000)
    seed: int = Field(1, ge=0)
    walls: WallSettings = Field({}, validate_default=True)  # type: ignore[assignment]
    criterion: Criteria = Field({}, validate_default=True)  # type: ignore[assignment]
    sector_count: int = Field(12, ge=1, le=72)
    sectors: SectorFile | None = None
    sets: Sets = {}
    domains: list[DomainSettings] = Field([], max_length=30)
    scenarios: list[Scenario] = Field([], max_length=20)
    faults: list[dict[str, Any]] = Field([], max_length=MAX_FAULTS)
    confirm: int = Field(3, ge=0, le=50)

    @model_validator(mode="after")
    def _is_consistent(self) -> ScreeningSettings:
        if self.calibration and self.case:
            raise ValueError("give calibration (a finished campaign) or case (one to run first), not both")
        if any(scenario.name.casefold() == SCATTERED for scenario in self.scenarios):
            raise ValueError(f"the scenario {SCATTERED!r} is built in; choose another name")
        for key, tables in (("domains", self.domains), ("scenarios", self.scenarios)):
            names = [table.name.casefold() for table in tables]
            if repeated := {name for name in names if names.count(name) > 1}:
                raise ValueError(f"two {key} are called {min(repeated)!r}")
        return self
