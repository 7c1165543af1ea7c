"""The [evidence] table: all that is known about the joint sets besides the case's own failure."""

from datetime import date, datetime
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from backanalysis.files.settings import Table

MAX_OBSERVATIONS = 50
AXES = ("east", "north", "up")

Name = Annotated[str, Field(pattern=r"^\w[\w -]*$", max_length=60)]
ModelError = Annotated[float, Field(ge=0.005, le=0.5)]


class OtherWall(Table):
    """Another case file. Its sets take their values from this case wherever the names match."""

    name: Name
    case: str
    model_error: ModelError | None = None


class Displacement(Table):
    """How far a named point moved while its wall stood: given here, or read from a prism file."""

    point: str
    wall: Name | None = None
    component: Literal["total", "east", "north", "up"] = "total"
    displacement_m: float | None = None
    prisms: str | None = None
    start: datetime | date | None = None
    end: datetime | date | None = None
    error_m: float = Field(gt=0)
    model_error: ModelError = 0.2

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.displacement_m is None) == (self.prisms is None):
            raise ValueError("give either displacement_m or a prisms file")
        if self.prisms is None and (self.start or self.end):
            raise ValueError("start and end choose readings from a prisms file, and there is none")
        if self.component == "total" and (self.displacement_m or 0) < 0:
            raise ValueError("a total displacement cannot be negative")
        return self


class ShearTests(Table):
    """Direct shear tests on one set. `scale_error` is how far the field may differ from the laboratory."""

    set: str
    normal_kpa: tuple[Annotated[float, Field(ge=0)], ...] = ()
    shear_kpa: tuple[Annotated[float, Field(gt=0)], ...] = ()
    file: str | None = None
    scale_error: ModelError = 0.1

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if bool(self.normal_kpa or self.shear_kpa) == (self.file is not None):
            raise ValueError("give either normal_kpa and shear_kpa, or a file with those columns")
        if len(self.normal_kpa) != len(self.shear_kpa):
            raise ValueError("normal_kpa and shear_kpa differ in length")
        return self


class Evidence(Table):
    """`model_error` is the standard deviation of ln(true SRF / computed SRF): 0.05 is about 5%."""

    model_error: ModelError = 0.05
    failures: tuple[OtherWall, ...] = Field((), max_length=MAX_OBSERVATIONS)
    standing: tuple[OtherWall, ...] = Field((), max_length=MAX_OBSERVATIONS)
    displacements: tuple[Displacement, ...] = Field((), max_length=MAX_OBSERVATIONS)
    shear_tests: tuple[ShearTests, ...] = Field((), max_length=MAX_OBSERVATIONS)

    @model_validator(mode="after")
    def _names_are_sound(self) -> Self:
        names = [wall.name for wall in self.failures + self.standing]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two walls are called {repeated[0]!r}")
        for measured in self.displacements:
            if measured.wall is not None and measured.wall not in names:
                raise ValueError(f"a displacement names the wall {measured.wall!r}, which is not listed")
        return self

    @property
    def has_observations(self) -> bool:
        return bool(self.failures or self.standing or self.displacements or self.shear_tests)

    @property
    def files(self) -> list[str]:
        """The files named here, relative to the case's folder."""
        named: list[str | None] = [wall.case for wall in self.failures + self.standing]
        named += [measured.prisms for measured in self.displacements]
        named += [tests.file for tests in self.shear_tests]
        return [name for name in named if name]
