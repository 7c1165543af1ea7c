"""The study file: every step of a susceptibility map, each with a default."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, PositiveFloat, model_validator

from backanalysis.files.settings import Table, parse_toml, read_toml_text, validate
from backanalysis.susceptibility.sources import (
    AnyLayer,
    DemSource,
    Insar,
    InventorySource,
    Source,
    TableSource,
)

ModelName = Literal[
    "rank-logistic", "extra-trees", "forest", "xgboost", "lightgbm", "svm", "tree", "naive-bayes", "logistic",
    "frequency-ratio",
]  # fmt: skip


class UnitSettings(Table):
    kind: Literal["cells", "slopes", "polygons", "deformation"] = "cells"
    file: str | None = None
    layer: str | None = None
    id: str | None = None
    size_m2: PositiveFloat | None = None
    statistics: tuple[Literal["mean", "min", "max", "std"], ...] = Field(("mean",), min_length=1)
    area_factor: bool = True

    @model_validator(mode="after")
    def _polygons_have_a_file(self) -> Self:
        if (self.kind == "polygons") != (self.file is not None):
            raise ValueError('kind = "polygons" and file go together')
        return self


class SampleSettings(Table):
    per_class: int = Field(2000, ge=20, le=100_000)
    small_below_m2: float = Field(0, ge=0)
    small_radius_m: PositiveFloat = 30


class Preparation(Table):
    negatives: Literal["random", "buffered", "flat", "low-index"] = "random"
    negatives_beyond_m: PositiveFloat = 100
    flat_below_deg: PositiveFloat = 3
    encoding: Literal["one-hot", "label", "weighted", "frequency-ratio"] = "one-hot"
    max_correlation: float | None = Field(None, gt=0, le=1)
    max_vif: float | None = Field(None, gt=1)
    selection: Literal["none", "filter", "wrapper"] = "none"
    expand: bool = False
    balance: Literal["weights", "smotenc-tomek"] = "weights"


class Model(Preparation):
    """A learner. It may also set any key of [preparation] for itself."""

    name: ModelName
    title: str | None = None
    settings: dict[str, bool | int | float | str] = {}
    tuning: Literal["none", "grid", "tpe"] = "none"


class Choice(Table):
    combine: Literal["blend", "best"] = "blend"
    objective: Literal["auc", "auc-f1-recall"] = "auc"
    trials: int = Field(20, ge=1, le=5000)
    seconds: PositiveFloat | None = None


class ValidationSettings(Table):
    folds: int = Field(5, ge=2, le=20)
    repeats: int = Field(2, ge=1, le=100)
    blocks: int = Field(25, ge=4, le=10_000)
    buffer_m: float | None = Field(None, ge=0)


class ExplainSettings(Table):
    units: tuple[int | str, ...] = Field((), max_length=50)
    points: tuple[tuple[float, float], ...] = Field((), max_length=50)
    map_cells: int = Field(2500, ge=100, le=4_000_000)


class OutputSettings(Table):
    classes: Literal["natural-breaks", "equal-intervals", "quantiles"] = "natural-breaks"
    factors: bool = False


class Settings(Table):
    seed: int = Field(1, ge=0, lt=2**31)
    dem: DemSource | None = None
    table: TableSource | None = None
    inventory: InventorySource | None = None
    later_inventory: InventorySource | None = None
    area: Source | None = None
    layers: tuple[Annotated[AnyLayer, Field(discriminator="kind")], ...] = Field((), max_length=200)
    insar: Insar | None = None
    units: UnitSettings = Field(default_factory=lambda: UnitSettings.model_validate({}))
    samples: SampleSettings = Field(default_factory=lambda: SampleSettings.model_validate({}))
    preparation: Preparation = Field(default_factory=lambda: Preparation.model_validate({}))
    models: tuple[Model, ...] = Field((), max_length=30)
    choice: Choice = Field(default_factory=lambda: Choice.model_validate({}))
    validation: ValidationSettings = Field(default_factory=lambda: ValidationSettings.model_validate({}))
    explain: ExplainSettings = Field(default_factory=lambda: ExplainSettings.model_validate({}))
    output: OutputSettings = Field(default_factory=lambda: OutputSettings.model_validate({}))
    screening: dict[str, Any] | None = None

    @model_validator(mode="after")
    def _parts_fit_together(self) -> Self:
        on_grid = {"dem", "layers", "insar", "units", "area", "screening"} & self.model_fields_set
        if self.table and on_grid:
            raise ValueError(
                f"a ready table brings its own factors and units; remove {', '.join(sorted(on_grid))}"
            )
        if not (self.dem or self.table or self.insar):
            raise ValueError("nothing to map: give --dem and --inventory, or --table, or a study file")
        if not (self.dem or self.table) and (self.inventory or self.layers):
            raise ValueError("dem: missing; the inventory and the layers are aligned to it")
        if self.units.kind == "deformation" and not self.insar:
            raise ValueError('units.kind = "deformation" needs an [insar] table')
        if len(self.candidates()) < len(self.models):
            raise ValueError("models: two have the same name; give each a title")
        return self

    def candidates(self) -> dict[str, Model]:
        """The models by title, each with its whole preparation."""
        given = [model.model_dump(exclude_unset=True) for model in self.models]
        default = [{"name": name} for name in ("rank-logistic", "extra-trees", "lightgbm")]
        models = [Model.model_validate(self.preparation.model_dump() | keys) for keys in given or default]
        return {model.title or model.name: model for model in models}


@dataclass(frozen=True)
class Study:
    settings: Settings
    source: str
    folder: Path
    text: str = ""

    def path(self, name: str) -> Path:
        return self.folder / name

    def files(self) -> set[Path]:
        return {self.path(name).resolve() for name in _file_names(self.settings)}


def load_study(path: Path | None, given: dict[str, dict[str, Any]]) -> Study:
    """The study file, if any, with the keys `given` on the command line laid over its tables."""
    text, source = (read_toml_text(path), str(path)) if path else ("", "map")
    data = parse_toml(text, source)
    for name, keys in given.items():
        written = data.get(name, {})
        data[name] = (written if isinstance(written, dict) else {"file": written}) | keys
    return Study(validate(Settings, data, source), source, path.parent if path else Path(), text)


def _file_names(value: object) -> Iterator[str]:
    if isinstance(value, BaseModel):
        for key, item in value:
            if key == "look":
                yield from item or ()
            else:
                yield from [item] if key in ("file", "red", "near_infrared") and item else _file_names(item)
    elif isinstance(value, tuple):
        for item in value:
            yield from _file_names(item)
