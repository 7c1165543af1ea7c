"""Verification cases, as JSON: a wedge or a planar section, its published answers and their tolerances."""

from __future__ import annotations

import json
import math
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, cast

from pydantic import ConfigDict, Field, field_validator, model_validator

from backanalysis.case.description import Case
from backanalysis.case.reading import build_case
from backanalysis.errors import InputError
from backanalysis.files.settings import Table, validate

MAX_FILE_BYTES = 10_000_000

# The published answers are for rigid blocks, so a meshed solver gets very stiff rock on soft joints.
_ELASTIC_ROCK = {"young_modulus_gpa": 100, "poisson_ratio": 0.25}
_ELASTIC_JOINT = {"normal_stiffness_mpa_m": 10, "stiffness_ratio": 0.1}
# A section is modelled as a slab that faces south, this thick for its height, so that it meshes well.
_SECTION_FACES_DEG = 180
_SECTION_THICKNESS = 0.1


class _Plane(Table):
    dip_deg: float
    dip_direction_deg: float = _SECTION_FACES_DEG

    @property
    def text(self) -> str:
        return f"{self.dip_deg:.12f}/{self.dip_direction_deg % 360:.12f}"


class _Joint(_Plane):
    cohesion_kpa: float
    friction_deg: float


class _WedgeCrack(_Plane):
    distance_along_joint1_trace_m: float


class _SectionCrack(Table):
    distance_behind_crest_m: float


class _Water(Table):
    model: Literal["dry", "uniform", "saturated", "filled_crack"]
    unit_weight_kn_m3: float | None = None
    fill_fraction: float | None = None
    joint1_pressure_kpa: float | None = None
    joint2_pressure_kpa: float | None = None

    def table(self) -> dict[str, Any] | None:
        given = self.model_dump(
            exclude_none=True, exclude={"unit_weight_kn_m3"} if self.model == "uniform" else None
        )
        keys = [key for key in given if key.endswith("_pressure_kpa")]
        pressures = {key.removesuffix("_pressure_kpa"): given.pop(key) for key in keys}
        return None if self.model == "dry" else given | ({"pressure_kpa": pressures} if pressures else {})


class _Directed(Table):
    trend_deg: float | None = None
    towards: Literal["out_of_slope", "into_slope"] | None = None
    plunge_deg: float = 0

    def direction(self, face: _Plane) -> dict[str, Any]:
        trends = {"out_of_slope": face.dip_direction_deg, "into_slope": face.dip_direction_deg + 180}
        trend_deg = trends[self.towards] if self.towards else self.trend_deg
        return {"trend_deg": trend_deg, "plunge_deg": self.plunge_deg}


class _Seismic(_Directed):
    coefficient_g: float


class _WedgeForce(_Directed):
    force_kn: float


class _SectionForce(_Directed):
    force_kn_per_m: float


class _Inputs(Table):
    height_m: float
    rock_unit_weight_kn_m3: float
    water: _Water = _Water.model_construct(model="dry")
    seismic: _Seismic | None = None

    def tables(self, face: _Plane, upper_face: _Plane, joints: dict[str, _Joint]) -> dict[str, Any]:
        strengths = {"cohesion_kpa", "friction_deg"}
        return {
            "slope": {"face": face.text, "upper_face": upper_face.text, "height_m": self.height_m},
            "rock": {"unit_weight_kn_m3": self.rock_unit_weight_kn_m3} | _ELASTIC_ROCK,
            "joints": [{"name": name, "set": name, "orientation": j.text} for name, j in joints.items()],
            "sets": {name: j.model_dump(include=strengths) | _ELASTIC_JOINT for name, j in joints.items()},
            "water": self.water.table(),
            "seismic": self.seismic
            and {"coefficient_g": self.seismic.coefficient_g} | self.seismic.direction(face),
        }


class _Wedge(_Inputs):
    geometry: Literal["wedge"]
    joint1: _Joint
    joint2: _Joint
    face: _Plane
    upper_face: _Plane
    height_datum: Literal["joint1_crest", "apex"]
    tension_crack: _WedgeCrack | None = None
    external_force: _WedgeForce | None = None

    def case_tables(self) -> dict[str, Any]:
        data = self.tables(self.face, self.upper_face, {"joint1": self.joint1, "joint2": self.joint2})
        data["slope"]["height_datum"] = self.height_datum
        if crack := self.tension_crack:
            data["joints"].append(_crack(crack, crack.distance_along_joint1_trace_m))
        if force := self.external_force:
            data["forces"] = {"external": {"force_kn": force.force_kn} | force.direction(self.face)}
        return data


class _Section(_Inputs):
    geometry: Literal["planar"]
    joint: _Joint
    face_dip_deg: float
    upper_face_dip_deg: float
    height_datum: Literal["crest"]
    tension_crack: _SectionCrack | None = None
    external_force: _SectionForce | None = None

    def case_tables(self) -> dict[str, Any]:
        face = _Plane(dip_deg=self.face_dip_deg)
        data = self.tables(face, _Plane(dip_deg=self.upper_face_dip_deg), {"joint": self.joint})
        thickness_m = data["slope"]["thickness_m"] = _SECTION_THICKNESS * self.height_m
        if crack := self.tension_crack:
            data["joints"].append(_crack(_Plane(dip_deg=90), crack.distance_behind_crest_m))
        if force := self.external_force:
            data["forces"] = {
                "external": {"force_kn": force.force_kn_per_m * thickness_m} | force.direction(face)
            }
        return data


def _crack(plane: _Plane, distance_m: float) -> dict[str, Any]:
    return {"name": "crack", "tension_crack": True, "orientation": plane.text, "distance_m": distance_m}


class PublishedCase(Table):
    """`inputs` is checked only when the case is built, so that one unknown shape does not hide the rest."""

    name: str
    inputs: dict[str, Any]
    expected: dict[str, float | str]
    tolerance: dict[str, float]
    evidence: str = ""
    kind: Any = None
    nominal_inputs: Any = None
    source: Any = None
    note: Any = None

    @field_validator("expected", mode="before")
    @classmethod
    def _quotes_a_factor(cls, expected: Any) -> Any:
        factor = expected.get("factor_of_safety") if isinstance(expected, dict) else None
        if type(factor) not in (int, float) or not 0 <= cast(float, factor) < math.inf:
            raise ValueError(f"factor_of_safety must be a number, not {factor!r:.60}")
        return expected

    @model_validator(mode="after")
    def _every_answer_has_a_band(self) -> PublishedCase:
        for key, value in self.expected.items():
            if isinstance(value, float) and key not in self.tolerance:
                raise ValueError(f"tolerance.{key} is missing")
        return self

    @property
    def factor_of_safety(self) -> float:
        return float(self.expected["factor_of_safety"])

    def case(self, solver: str) -> Case:
        shape = _Section if self.inputs.get("geometry") == "planar" else _Wedge
        inputs: Any = validate(shape, self.inputs, self.name, "inputs")
        return build_case(inputs.case_tables(), self.name, Path(), solver)


class _File(Table):
    model_config = ConfigDict(extra="ignore")

    cases: list[PublishedCase] = Field(min_length=1)


def read_published(path: Path | None) -> list[PublishedCase]:
    """The cases in a file, or else the bundled closed forms."""
    file = path or files("backanalysis.case") / "closed_forms.json"
    try:
        if path and path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_FILE_BYTES // 10**6} MB")
        data = json.loads(file.read_bytes())
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file}: not valid JSON: {error}") from None
    if not isinstance(data, dict):
        raise InputError(f'{file}: must be a JSON object whose key "cases" holds the list of cases')
    return validate(_File, data, str(file)).cases
