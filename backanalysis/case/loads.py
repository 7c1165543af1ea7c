"""The tables that load the slope: [water], [seismic], [forces.*], [surcharges.*] and [initial_stress]."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from backanalysis.case.materials import Coordinate, Fraction, Point
from backanalysis.case.parameters import Parameter, quantity
from backanalysis.files.settings import Table

Trend = Annotated[Parameter, quantity(-360, 720)]
Plunge = Annotated[Parameter, quantity(-90, 90)]
Elevation = Annotated[Parameter, quantity(-1e5, 1e5)]
Pressure = Annotated[Parameter, quantity(0, 1e6)]
StressRatio = Annotated[Parameter, quantity(0, 10)]

_WATER_MODEL_OF_KEY = {
    "elevation_m": "table",
    "ru": "ru",
    "pressure_kpa": "uniform",
    "fill_fraction": "filled_crack",
}


class Water(Table):
    model: Literal["table", "ru", "uniform", "saturated", "filled_crack"]
    unit_weight_kn_m3: Annotated[Parameter, quantity(9, 13)] | None = None
    elevation_m: Elevation | None = None
    ru: Fraction | None = None
    pressure_kpa: dict[str, Pressure] | None = None
    fill_fraction: Fraction | None = None

    @model_validator(mode="before")
    @classmethod
    def _fill_in(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        if table.get("model") == "dry":
            raise ValueError("for a dry slope, leave the table out")
        if not isinstance(table.get("pressure_kpa", {}), dict):
            raise ValueError("pressure_kpa names each wet joint, as in { bedding = 25, fault = [0, 15] }")
        implied = [model for key, model in _WATER_MODEL_OF_KEY.items() if key in table]
        if not implied and "model" not in table and set(table) <= set(cls.model_fields):
            raise ValueError(f"give a model, or one of {', '.join(_WATER_MODEL_OF_KEY)}")
        defaults: dict[str, Any] = {"model": implied[0]} if implied else {}
        model = table.get("model", defaults.get("model"))
        if model not in ("ru", "uniform"):
            defaults["unit_weight_kn_m3"] = 9.81
        if model == "filled_crack":
            defaults["fill_fraction"] = 1
        return defaults | table

    @model_validator(mode="after")
    def _has_the_keys_of_its_model(self) -> Water:
        for key, model in _WATER_MODEL_OF_KEY.items():
            if model == self.model and getattr(self, key) is None:
                raise ValueError(f'the model "{model}" needs {key}')
            if model != self.model and getattr(self, key) is not None:
                raise ValueError(f'{key} belongs to the model "{model}", but the model is "{self.model}"')
        if self.model in ("ru", "uniform") and self.unit_weight_kn_m3:
            raise ValueError(f'the model "{self.model}" would ignore unit_weight_kn_m3; leave it out')
        return self


class Seismic(Table):
    coefficient_g: Annotated[Parameter, quantity(0, 5)]
    trend_deg: Trend
    plunge_deg: Plunge = Field(0, validate_default=True)  # type: ignore[assignment]


class Force(Table):
    """A bolt's tension, or any other fixed force. It acts on the block at `point`, or on the named one."""

    force_kn: Annotated[Parameter, quantity(0)]
    trend_deg: Trend
    plunge_deg: Plunge
    point: Point | None = None
    block: str | None = None


class Surcharge(Table):
    pressure_kpa: Pressure
    outline: list[tuple[Coordinate, Coordinate]] = Field(min_length=3, max_length=10_000)


class InitialStress(Table):
    """The stress before excavation. `horizontal_ratio` acts along `trend_deg`, `cross_ratio` across it."""

    horizontal_ratio: StressRatio
    cross_ratio: StressRatio | None = None
    trend_deg: Trend | None = None
    ground_elevation_m: Elevation | None = None

    @model_validator(mode="after")
    def _unequal_stresses_have_a_trend(self) -> InitialStress:
        if (self.cross_ratio is None) != (self.trend_deg is None):
            raise ValueError("cross_ratio and trend_deg go together; give both or neither")
        return self
