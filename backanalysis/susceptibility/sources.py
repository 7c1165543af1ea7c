"""The study file's tables that name data: the DEM, inventories, layers and InSAR tracks."""

import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from backanalysis.files.settings import Table
from backanalysis.files.writing import is_windows_device

TerrainFactor = Literal[
    "elevation", "slope", "aspect", "plan_curvature", "profile_curvature", "curvature", "relief",
    "slope_height", "roughness", "position_near", "position_middle", "position_far", "slope_near",
    "slope_middle", "slope_far", "catchment_area", "twi", "spi", "ls", "drainage_density",
]  # fmt: skip
DEFAULT_TERRAIN: tuple[TerrainFactor, ...] = (
    "elevation", "slope", "aspect", "plan_curvature", "profile_curvature", "relief", "slope_height",
    "position_near", "position_middle", "position_far", "slope_near", "slope_middle", "slope_far",
    "catchment_area", "twi",
)  # fmt: skip
# Factors name files, so their names are kept to what every file system takes.
Name = Annotated[str, Field(pattern=r"^\w[\w -]{0,59}$")]
Month = Annotated[int, Field(ge=1, le=12)]


class Source(Table):
    """A file. A bare string stands for `{ file = "..." }`."""

    file: str
    layer: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, given: Any) -> Any:
        return {"file": given} if isinstance(given, str) else given


class Located(Source):
    """A file that may be a table with coordinates."""

    x: str | None = None
    y: str | None = None
    crs: str | None = None


class DemSource(Source):
    date: datetime.date | None = None
    height_unit: Literal["m", "ft"] | None = None
    factors: tuple[TerrainFactor, ...] = DEFAULT_TERRAIN


class InventorySource(Located):
    label: str | None = None
    id: str | None = None
    date: datetime.date | None = None
    date_column: str | None = None


class TableSource(Located):
    label: str | None = None
    id: str | None = None
    factors: tuple[str, ...] | None = None
    categorical: tuple[str, ...] = ()
    circular: tuple[str, ...] | None = None


class Layer(Table):
    name: Name
    date: datetime.date | None = None

    @model_validator(mode="after")
    def _can_name_a_file(self) -> Self:
        if is_windows_device(self.name):
            raise ValueError(f"Windows allows no file named {self.name!r}; choose another name")
        return self


class NumericLayer(Layer, Source):
    kind: Literal["numeric"]
    band: int = Field(1, ge=1)
    column: str | None = None


class CategoricalLayer(Layer, Source):
    kind: Literal["categorical"]
    band: int = Field(1, ge=1)
    column: str | None = None
    weights: dict[str, float] = {}


class ConstantLayer(Layer):
    kind: Literal["constant"]
    value: float


class LinesLayer(Layer, Located):
    """Features to measure from; with `contacts`, the lines where polygons differ in that column."""

    contacts: str | None = None


class DistanceLayer(LinesLayer):
    kind: Literal["distance"]
    min_length_m: float = Field(0, ge=0)
    max_length_m: PositiveFloat | None = None


class Belts(Table):
    min_length_m: float = Field(0, ge=0)
    width_m: PositiveFloat
    weights: tuple[PositiveFloat, ...] = Field((5, 4, 3, 2, 1), min_length=1, max_length=20)


class BuffersLayer(LinesLayer):
    kind: Literal["buffers"]
    belts: tuple[Belts, ...] = Field(min_length=1, max_length=10)


class BlastLayer(Layer, Located):
    kind: Literal["blast"]
    charge_kg: PositiveFloat
    k: PositiveFloat
    alpha: PositiveFloat


class NdviLayer(Layer):
    kind: Literal["ndvi"]
    red: str
    near_infrared: str
    red_band: int = Field(1, ge=1)
    near_infrared_band: int = Field(1, ge=1)


class PointsLayer(Layer, Located):
    kind: Literal["idw", "kriging"]
    column: str


class RainLayer(Layer, Located):
    kind: Literal["rainfall", "erosivity"]
    column: str = "rain_mm"
    date_column: str = "date"
    months: tuple[Month, ...] = Field(tuple(range(1, 13)), min_length=1)

    @model_validator(mode="after")
    def _erosivity_is_annual(self) -> Self:
        if self.kind == "erosivity" and "months" in self.model_fields_set:
            raise ValueError("erosivity comes from the whole year's rain; remove months")
        return self


AnyLayer = (
    NumericLayer | CategoricalLayer | ConstantLayer | DistanceLayer | BuffersLayer | BlastLayer | NdviLayer
    | PointsLayer | RainLayer
)  # fmt: skip


class Track(Located):
    column: str = "velocity"
    positive: Literal["toward", "away"] = "toward"
    incidence_deg: float | None = Field(None, gt=0, lt=90)
    heading_deg: float | None = None
    look: tuple[str, str, str] | None = None
    reach_m: PositiveFloat = 100


class Insar(Table):
    tracks: tuple[Track, ...] = Field(min_length=1, max_length=16)
    date: datetime.date | None = None
    reference: Literal["as-given", "median"] = "as-given"
    threshold_mm_yr: PositiveFloat = 10
    min_area_m2: float = Field(0, ge=0)

    @model_validator(mode="after")
    def _tracks_can_be_combined(self) -> Self:
        blind = [t for t in self.tracks if not t.look and None in (t.incidence_deg, t.heading_deg)]
        if len(self.tracks) > 1 and blind:
            raise ValueError(
                f"to combine tracks, {blind[0].file} needs incidence_deg and heading_deg, or look"
            )
        return self
