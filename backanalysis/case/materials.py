"""The tables that describe materials: [sets.*], [rock] and [domains.*]."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, model_validator

from backanalysis.case.parameters import Parameter, quantity
from backanalysis.files.settings import Table
from backanalysis.slope.model import Array, Rock, Strength
from backanalysis.slope.orientation import parse_orientation, upward_normal
from backanalysis.slope.strength import MAX_BARTON_ANGLE_DEG, BartonBandis, MohrCoulomb, blend

KPA_PER_MPA = 1e3
KPA_PER_GPA = 1e6


def _is_an_orientation(text: str) -> str:
    parse_orientation(text)
    return text


OrientationText = Annotated[str, AfterValidator(_is_an_orientation)]
Coordinate = Annotated[float, Field(ge=-1e9, le=1e9, strict=True)]
Point = tuple[Coordinate, Coordinate, Coordinate]
Friction = Annotated[Parameter, quantity(0, 89)]
Cohesion = Annotated[Parameter, quantity(0, 1e6)]
Fraction = Annotated[Parameter, quantity(0, 1, "it is a share, not a percentage")]

_BRIDGE_KEYS = ("bridge_fraction", "bridge_cohesion_kpa", "bridge_friction_deg")
_RESIDUAL_KEYS = ("residual_factor", "residual_friction_deg", "residual_cohesion_kpa")


class JointSet(Table):
    friction_deg: Friction | None = None
    cohesion_kpa: Cohesion | None = None
    normal_stiffness_mpa_m: Annotated[Parameter, quantity(1e-3, 1e9)] | None = None
    stiffness_ratio: Annotated[Parameter, quantity(1e-4, 100)] | None = None
    jrc: Annotated[Parameter, quantity(0, 20)] | None = None
    jcs_mpa: Annotated[Parameter, quantity(0.01, 1000)] | None = None
    residual_friction_deg: Annotated[Parameter, quantity(0, MAX_BARTON_ANGLE_DEG)] | None = None
    residual_cohesion_kpa: Cohesion | None = None
    residual_factor: Fraction | None = None
    bridge_fraction: Fraction | None = None
    bridge_cohesion_kpa: Cohesion | None = None
    bridge_friction_deg: Friction | None = None
    orientation: OrientationText | None = None
    scatter_deg: float | None = Field(None, ge=0, le=60)
    persistence_m: float | None = Field(None, gt=0)

    @model_validator(mode="after")
    def _has_one_law(self) -> JointSet:
        if self.is_barton_bandis and (self.friction_deg or self.cohesion_kpa):
            raise ValueError(
                "has both Mohr-Coulomb keys (friction_deg, cohesion_kpa) and Barton-Bandis keys "
                "(jrc, jcs_mpa); keep one law"
            )
        for key in ("friction_deg", "cohesion_kpa"):
            peak, residual = getattr(self, key), getattr(self, f"residual_{key}")
            if peak and residual and residual.high > peak.low:
                raise ValueError(
                    f"residual_{key} reaches {residual.high:g}, above the lowest peak {key} of {peak.low:g}"
                )
        return self

    @property
    def is_barton_bandis(self) -> bool:
        return bool(self.jrc or self.jcs_mpa)

    @property
    def has_residual(self) -> bool:
        is_base_angle = self.is_barton_bandis
        return bool(
            self.residual_factor
            or self.residual_cohesion_kpa
            or (self.residual_friction_deg and not is_base_angle)
        )

    @property
    def has_bridges(self) -> bool:
        return bool(self.bridge_fraction or self.bridge_cohesion_kpa or self.bridge_friction_deg)

    def missing_keys(self, elastic: bool) -> list[str]:
        needed = ["friction_deg", "cohesion_kpa"]
        if self.is_barton_bandis:
            needed = ["jrc", "jcs_mpa", "residual_friction_deg"]
        needed += _RESIDUAL_KEYS[:2] if self.has_residual else ()
        needed += _BRIDGE_KEYS if self.has_bridges else ()
        needed += ("normal_stiffness_mpa_m", "stiffness_ratio") if elastic else ()
        return [key for key in dict.fromkeys(needed) if getattr(self, key) is None]

    def strength(self, name: str, parameters: Mapping[str, Any]) -> Strength:
        """The law of the set called `name`. The parameters' values may be arrays."""

        def value(key: str) -> Any:
            return parameters[f"{name}.{key}"]

        law: Strength
        if self.is_barton_bandis:
            law = BartonBandis(value("jrc"), value("jcs_mpa") * KPA_PER_MPA, value("residual_friction_deg"))
        else:
            law = MohrCoulomb.from_degrees(value("cohesion_kpa"), value("friction_deg"))
        if self.has_residual:
            cohesion = value("residual_cohesion_kpa") if self.residual_cohesion_kpa else 0.0
            residual = MohrCoulomb.from_degrees(cohesion, value("residual_friction_deg"))
            law = blend(law, residual, value("residual_factor"))
        if self.has_bridges:
            intact = MohrCoulomb.from_degrees(value("bridge_cohesion_kpa"), value("bridge_friction_deg"))
            law = blend(law, intact, value("bridge_fraction"))
        return law


class RockTable(Table):
    unit_weight_kn_m3: Annotated[Parameter, quantity(5, 80, "2,650 kg/m3 is 26 kN/m3")] | None = None
    young_modulus_gpa: Annotated[Parameter, quantity(1e-3, 1000, "1,000 MPa is 1 GPa")] | None = None
    poisson_ratio: Annotated[Parameter, quantity(0, 0.49)] | None = None
    strength_mpa: float | None = Field(None, gt=0, le=1000, strict=True)

    def missing_keys(self, elastic: bool) -> list[str]:
        needed = ["unit_weight_kn_m3", *(("young_modulus_gpa", "poisson_ratio") if elastic else ())]
        return [key for key in needed if getattr(self, key) is None]


class Domain(RockTable):
    """The rock on one side of a plane. What it leaves out comes from [rock]; later domains win."""

    side: Literal["above", "below"]
    point: Point
    orientation: OrientationText = "0/0"

    @property
    def inward_normal(self) -> Array:
        return upward_normal(*parse_orientation(self.orientation)) * (1 if self.side == "above" else -1)


def rock_of(table: str, parameters: Mapping[str, Any]) -> Rock:
    """The rock at the path `table`. Limit equilibrium needs no elasticity, so that may be NaN."""

    def value(key: str) -> Any:
        return parameters.get(f"{table}.{key}", parameters.get(f"rock.{key}", math.nan))

    return Rock(value("unit_weight_kn_m3"), value("young_modulus_gpa") * KPA_PER_GPA, value("poisson_ratio"))
