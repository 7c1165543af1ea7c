"""A study's inputs brought together: the factors, what is to be mapped, and the labelled samples."""

from dataclasses import dataclass

import geopandas as gpd
import numpy as np
import shapely

from backanalysis.errors import InputError
from backanalysis.events import Note, emit
from backanalysis.files.rasters import Dem
from backanalysis.files.vectors import outline
from backanalysis.susceptibility import insar as radar
from backanalysis.susceptibility import inventory as inventories
from backanalysis.susceptibility.factors import Factor, FactorStack
from backanalysis.susceptibility.features import features_on, read_features
from backanalysis.susceptibility.inventory import Inventory, cells_of
from backanalysis.susceptibility.samples import Samples, sample_cells
from backanalysis.susceptibility.sources import InventorySource, Source, TableSource
from backanalysis.susceptibility.study import Study
from backanalysis.susceptibility.survey import LEAST_LANDSLIDES, Survey, TooFewSamples, require_landslides
from backanalysis.susceptibility.terrain import Terrain
from backanalysis.susceptibility.units import (
    Units,
    refuse_giveaways,
    slope_units,
    table_units,
    unit_ids,
    zonal_units,
)


@dataclass(frozen=True)
class Site:
    """An element is a unit if there are `units`, and a cell otherwise.

    `searched` is a mask of the elements; `landslides` and `later` give one element for each landslide.
    """

    samples: Samples
    searched: np.ndarray
    landslides: np.ndarray
    later: np.ndarray | None = None
    dem: Dem | None = None
    stack: FactorStack | None = None
    units: Units | None = None

    def values_at(self, elements: np.ndarray) -> np.ndarray:
        if self.units is not None:
            return self.units.values[elements]
        assert self.stack is not None
        return self.stack.at(elements)

    def xy_at(self, elements: np.ndarray) -> np.ndarray:
        if self.units is not None:
            return self.units.xy[elements]
        assert self.dem is not None
        return np.column_stack(self.dem.grid.centres(*np.divmod(elements, self.dem.grid.shape[1])))

    def on_grid(self, values: np.ndarray, nothing: float) -> np.ndarray:
        """The elements' values as a layer of the DEM's working grid."""
        assert self.dem is not None
        if self.units is None:
            return values.reshape(self.dem.grid.shape)
        layer = np.full(self.dem.grid.size, nothing, values.dtype)
        layer[self.units.cells] = values[self.units.owners]
        return layer.reshape(self.dem.grid.shape)


def grid_site(study: Study, dem: Dem, stack: FactorStack, survey: Survey, speed: np.ndarray | None) -> Site:
    settings, rng = study.settings, np.random.default_rng(study.settings.seed)
    if not stack.factors:
        raise InputError(f"{study.source}: there are no factors")
    _warn_of_hindsight(stack.factors, survey.inventory)
    if settings.units.kind != "cells":
        units = zonal_units(*_unit_shapes(study, dem, speed), stack, dem, settings.units)
        assert units.owners is not None
        searched = np.bincount(units.owners, survey.searched[units.cells]) > np.bincount(units.owners) / 2
        samples, landslides = _label_units(study, units, survey.inventory, searched)
        later = _one_each(*units.holding(survey.later.landslides)) if survey.later else None
        return Site(samples, searched, landslides, later, dem, stack, units)

    def one_cell_each(inventory: Inventory) -> np.ndarray:
        owners, cells = cells_of(inventory.landslides, dem.grid)
        order = rng.permutation(np.flatnonzero(survey.searched[cells]))
        return _one_each(owners[order], cells[order])

    limits = [model.flat_below_deg for model in settings.candidates().values() if model.negatives == "flat"]
    flat = Terrain(dem.heights, dem.grid.cell_m).slope().ravel() < max(limits) if limits else None
    samples = sample_cells(stack, survey.inventory, survey.searched, flat, settings.samples, rng)
    _require_enough(samples, survey.inventory.source)
    later = one_cell_each(survey.later) if survey.later else None
    return Site(samples, survey.searched, one_cell_each(survey.inventory), later, dem, stack)


def table_site(study: Study, source: TableSource) -> Site:
    settings = study.settings
    features = read_features(study.path(source.file), source, None)
    column = None if settings.inventory else inventories.label_column(features, source.label)
    units = table_units(features, source, column)

    def read(given: InventorySource) -> Inventory:
        if not units.area_m2.all():
            raise InputError(f"{features.source}: an inventory can label only polygons")
        return inventories.inventory_of(read_features(study.path(given.file), given, units.shapes.crs), given)

    if settings.inventory:
        searched = np.ones(len(units), bool)
        samples, landslides = _label_units(study, units, read(settings.inventory), searched)
    elif column:
        label = inventories.labels(features, column)
        group = inventories.groups(features, source.id) if source.id else np.arange(len(units))
        samples = units.samples(
            label, group, settings.samples.per_class, np.random.default_rng(settings.seed)
        )
        _require_enough(samples, features.source)
        searched, landslides = np.isfinite(label), np.flatnonzero(label == 1)
    else:
        raise InputError(
            f"{features.source}: no column of 1 and 0 marks the landslides; name it with --label"
        )
    if source.factors is None:
        refuse_giveaways(samples, features.source)
    check = settings.later_inventory
    later = _one_each(*units.holding(read(check).landslides)) if check else None
    return Site(samples, searched, landslides, later, units=units)


def _unit_shapes(study: Study, dem: Dem, speed: np.ndarray | None) -> tuple[np.ndarray, gpd.GeoSeries]:
    how, insar = study.settings.units, study.settings.insar
    if how.file:
        features = features_on(dem.grid, Source(file=how.file, layer=how.layer), study)
        if not shapely.area(features.geometries).all():
            raise InputError(f"{features.source}: every unit must be a polygon")
        return unit_ids(features, how.id), features.frame.geometry
    if how.kind == "slopes":
        shapes = outline(slope_units(dem, how.size_m2), dem.grid)
    else:
        assert insar is not None and speed is not None
        shapes = outline(radar.deformation_areas(speed, insar, dem.grid), dem.grid)
        if shapes.empty:
            raise TooFewSamples(f"{study.source}: no ground moves faster than insar.threshold_mm_yr")
    return shapes.index.to_numpy() + 1, shapes


def _label_units(
    study: Study, units: Units, inventory: Inventory, searched: np.ndarray
) -> tuple[Samples, np.ndarray]:
    slide, unit = units.holding(inventory.landslides)
    slide, unit = slide[searched[unit]], unit[searched[unit]]
    if outside := len(inventory) - len(np.unique(slide)):
        emit(Note(f"{inventory.source}: {outside} of {len(inventory)} landslides lie in no searched unit"))
    label = np.where(searched, 0.0, np.nan)
    label[unit] = 1
    rng = np.random.default_rng(study.settings.seed)
    samples = units.samples(label, units.sharing(slide, unit), study.settings.samples.per_class, rng)
    _require_enough(samples, inventory.source)
    return samples, _one_each(slide, unit)


def _one_each(landslides: np.ndarray, elements: np.ndarray) -> np.ndarray:
    return elements[np.unique(landslides, return_index=True)[1]]


def _require_enough(samples: Samples, source: str) -> None:
    require_landslides(samples.landslides, source)
    if (stable := int((~samples.label & samples.scored).sum())) < LEAST_LANDSLIDES:
        raise TooFewSamples(
            f"{source}: only {stable} places without a landslide; {LEAST_LANDSLIDES} are needed"
        )


def _warn_of_hindsight(factors: list[Factor], inventory: Inventory) -> None:
    for date in sorted({factor.date for factor in factors if factor.date}):
        if earlier := int((inventory.dates < np.datetime64(date)).sum()):
            names = ", ".join(factor.name for factor in factors if factor.date == date)
            text = f"Measured on {date}, after {earlier} of the {len(inventory)} landslides: {names}"
            emit(
                Note(f"{text}. The model may be finding their scars, which inflates its score.", warning=True)
            )
