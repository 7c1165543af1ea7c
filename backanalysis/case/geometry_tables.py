"""The [slope], [[joints]] and [failure] tables."""

from __future__ import annotations

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, StringConstraints, model_validator

from backanalysis.case.materials import Point
from backanalysis.files.settings import Table
from backanalysis.slope.orientation import parse_orientation

MAX_JOINTS = 60
MAX_BENCHES = 60
MAX_PICKED_POINTS = 10_000

Orientation = Annotated[tuple[float, float], BeforeValidator(lambda value: parse_orientation(str(value)))]
Length = Annotated[float, Field(ge=0.01, le=10_000, strict=True)]
Tolerance = Annotated[float, Field(ge=0, le=100, strict=True)]
Name = Annotated[str, StringConstraints(min_length=1, max_length=60)]
Units = Literal["m", "ft", "us-ft"]


class _WithFiles(Table):
    """`units` are those of the files. A point typed in feet may still fall on the wall, so we must ask."""

    units: Units | None = None
    typed_units: Units | None = None

    @model_validator(mode="after")
    def _is_typed_in_metres(self) -> Self:
        if (self.typed_units or self.units or "m") != "m":
            raise ValueError(
                "units converts only the surveys and wireframes. Every coordinate and elevation typed in the "
                'case must be in metres: convert any that are in feet, then confirm with typed_units = "m"'
            )
        return self


class _Slope(Table):
    face: Orientation
    toe: Point = (0.0, 0.0, 0.0)

    @model_validator(mode="after")
    def _is_steep_enough(self) -> Self:
        if self.face[0] < 5:
            raise ValueError(f"the face must dip at 5 degrees or more, not {self.face[0]:g}")
        return self


class PlainSlope(_Slope):
    """One wedge under a plain face or, with a thickness, one block in a section."""

    upper_face: Orientation = (0.0, 0.0)
    height_m: Length
    height_datum: Literal["joint1_crest", "apex"] = "joint1_crest"
    thickness_m: Length | None = None

    @model_validator(mode="after")
    def _has_a_crest(self) -> Self:
        if self.upper_face[0] >= self.face[0]:
            raise ValueError("upper_face must be less steep than face")
        if self.thickness_m is not None:
            if self.face[1] % 90:
                raise ValueError("the face of a section must dip towards 000, 090, 180 or 270")
            if self.height_datum == "apex":
                raise ValueError("a section's height is that of its crest; leave out height_datum")
        return self


class BenchedSlope(_Slope, _WithFiles):
    benches: int = Field(ge=1, le=MAX_BENCHES, strict=True)
    bench_height_m: Length
    berm_width_m: Length | None = None
    length_m: Length | None = None
    behind_crest_m: Length | None = None
    snap_m: Tolerance = 0.05

    @model_validator(mode="after")
    def _has_berms(self) -> Self:
        if self.benches > 1 and self.berm_width_m is None:
            raise ValueError("berm_width_m is missing")
        return self


class SurveyedSlope(_WithFiles):
    surface: str
    after: str | None = None
    centre: Point | None = None
    size_m: tuple[Length, Length] | None = None
    tolerance_m: Annotated[float, Field(ge=0.001, le=100, strict=True)] | None = None
    view: Orientation | None = None
    toe: Point | None = None
    snap_m: Tolerance = 0.05

    @model_validator(mode="after")
    def _has_a_whole_section(self) -> Self:
        if (self.centre is None) != (self.size_m is None):
            raise ValueError("give centre and size_m together, or neither to model the whole survey")
        return self


Slope = PlainSlope | BenchedSlope | SurveyedSlope


def slope_form(table: Any) -> type[Slope]:
    """The form that most of the table's keys belong to, so that a misspelt key is named as such."""
    keys = set(table) if isinstance(table, dict) else set()
    forms: list[type[Slope]] = [PlainSlope, BenchedSlope, SurveyedSlope]
    return max(forms, key=lambda form: len(keys & set(form.model_fields)))


class JointTable(Table):
    name: Name
    set: str | None = None
    tension_crack: bool = False
    orientation: Orientation | None = None
    point: Point | None = None
    distance_m: Length | None = None
    radius_m: Length | None = None
    surface: str | None = None
    points: list[Point] | None = Field(None, min_length=3, max_length=MAX_PICKED_POINTS)
    max_misfit_m: Tolerance | None = None
    ends_at_outline: bool = False

    @model_validator(mode="after")
    def _is_one_plane(self) -> Self:
        if self.tension_crack and self.set is not None:
            raise ValueError("a tension crack has no strength; leave out set")
        if not self.tension_crack and self.set is None:
            raise ValueError("set is missing")
        if sum(given is not None for given in (self.orientation, self.surface, self.points)) != 1:
            raise ValueError("give exactly one of orientation, surface and points")
        if self.orientation is None and self.point is not None:
            raise ValueError("a fitted plane takes its position from its points; leave out point")
        if self.orientation is not None and (self.ends_at_outline or self.max_misfit_m is not None):
            raise ValueError("ends_at_outline and max_misfit_m need surface or points")
        if self.ends_at_outline and self.radius_m is not None:
            raise ValueError("give either radius_m or ends_at_outline")
        return self


class FailureTable(Table):
    block: str | None = None
    joints: list[str] | None = Field(None, min_length=1)
    point: Point | None = None
    min_volume_m3: float = Field(0.0, ge=0, strict=True)

    @model_validator(mode="after")
    def _names_it_once(self) -> Self:
        if sum(given is not None for given in (self.block, self.joints, self.point)) > 1:
            raise ValueError("name the observed block by only one of block, joints and point")
        return self


class Structures(Table):
    joints: list[JointTable] = Field(min_length=1, max_length=MAX_JOINTS)
    failure: FailureTable = Field({}, validate_default=True)  # type: ignore[assignment]
