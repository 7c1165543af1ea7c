"""Mapping units other than cells: slope units, polygons and the rows of a ready table."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

import geopandas as gpd
import numpy as np
import shapely
from pyproj import CRS
from scipy import ndimage

from backanalysis.errors import InputError
from backanalysis.events import Note, emit
from backanalysis.files.rasters import Dem
from backanalysis.susceptibility import scores
from backanalysis.susceptibility.drainage import Drainage
from backanalysis.susceptibility.factors import Factor, FactorStack, categorise
from backanalysis.susceptibility.features import Features
from backanalysis.susceptibility.inventory import cells_of
from backanalysis.susceptibility.samples import Samples, at_most, joined
from backanalysis.susceptibility.sources import TableSource
from backanalysis.susceptibility.study import UnitSettings

DEFAULT_UNIT_CELLS = 150
# A landslide marks a unit when they share this much of the area of either.
LEAST_OVERLAP = 0.1
_NO_FACTOR = re.compile(
    r"^((f|o|object)?id|index|column \d+|name|notes?|remarks?|comments?)$|_id$|^unnamed", re.IGNORECASE
)


@dataclass(frozen=True)
class Units:
    """`shapes` is in metres. On a DEM, `owners` and `cells` pair each unit with each of its cells."""

    ids: np.ndarray
    shapes: gpd.GeoSeries
    factors: tuple[Factor, ...]
    values: np.ndarray
    owners: np.ndarray | None = None
    cells: np.ndarray | None = None
    file_crs: CRS | None = None

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def xy(self) -> np.ndarray:
        return self.shapes.representative_point().get_coordinates().to_numpy()

    @cached_property
    def area_m2(self) -> np.ndarray:
        return shapely.area(np.asarray(self.shapes.values))

    def holding(self, landslides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of a landslide and a unit that it lies in, the largest overlaps first."""
        shapes = np.asarray(self.shapes.values)
        slide, unit = shapely.STRtree(shapes).query(landslides, "intersects")
        overlap = shapely.area(shapely.intersection(landslides[slide], shapes[unit]))
        enough = overlap >= LEAST_OVERLAP * np.minimum(shapely.area(landslides[slide]), self.area_m2[unit])
        order = np.argsort(-overlap[enough], kind="stable")
        return slide[enough][order], unit[enough][order]

    def samples(
        self, label: np.ndarray, group: np.ndarray, per_class: int, rng: np.random.Generator
    ) -> Samples:
        """`label` is NaN for a unit that was not searched."""
        rows = np.concatenate([at_most(np.flatnonzero(label == value), per_class, rng) for value in (1, 0)])
        return Samples(self.factors, self.values, label == 1, self.xy, group, np.ones(len(self), bool))[rows]

    def sharing(self, slide: np.ndarray, unit: np.ndarray) -> np.ndarray:
        """One group for the units that a landslide joins."""
        return joined(len(self) + slide.max(initial=0) + 1, unit, len(self) + slide)[: len(self)]


def slope_units(dem: Dem, size_m2: float | None) -> np.ndarray:
    """A label for each hillside between a channel and its divides. Scraps join the nearest unit."""
    cell_m2, ground = dem.grid.cell_m**2, np.isfinite(dem.heights)
    size_m2 = size_m2 or DEFAULT_UNIT_CELLS * cell_m2
    labels = Drainage(dem.heights, dem.grid.cell_m).half_basins(size_m2) + 1
    scrap = np.bincount(labels.ravel()) * cell_m2 < size_m2 / 5
    scrap[0] = True
    if scrap.all():
        raise InputError(f"{dem.source}: no channel drains {size_m2:g} m2; give a smaller units.size_m2")
    nearest = ndimage.distance_transform_edt(scrap[labels], return_distances=False, return_indices=True)
    return np.where(ground, (np.cumsum(~scrap) - 1).astype(np.int32)[labels[tuple(nearest)]], -1)


def zonal_units(
    ids: np.ndarray, shapes: gpd.GeoSeries, stack: FactorStack, dem: Dem, how: UnitSettings
) -> Units:
    """Each unit that has ground under it, with its statistics of every factor."""
    owners, cells = cells_of(np.asarray(shapes.values), dem.grid)
    on_ground = np.isfinite(dem.heights.ravel()[cells])
    kept = np.bincount(owners[on_ground], minlength=len(shapes)) > 0
    if not kept.any():
        raise InputError(f"{how.file or dem.source}: no unit lies on the DEM")
    owners, cells = (np.cumsum(kept) - 1)[owners[on_ground]], cells[on_ground]
    shapes, count = shapes[kept].reset_index(drop=True), int(kept.sum())
    columns = {}
    for factor, layer in stack:
        values = layer[cells]
        known = np.isfinite(values)
        for statistic in ("mean",) if factor.categories or factor.circular else how.statistics:
            named = factor if statistic == "mean" else replace(factor, name=f"{factor.name}_{statistic}")
            columns[named] = _zonal(statistic, factor, values[known], owners[known], count)
    if how.area_factor:
        columns[Factor("unit_area", unit="m²")] = shapes.area.to_numpy()
    return Units(
        ids[kept], shapes, tuple(columns), np.array([*columns.values()], np.float32).T, owners, cells
    )


def _zonal(statistic: str, factor: Factor, values: np.ndarray, owners: np.ndarray, count: int) -> np.ndarray:
    cells = np.bincount(owners, minlength=count).astype(float)
    cells[cells == 0] = np.nan

    def mean(of: np.ndarray) -> np.ndarray:
        return np.bincount(owners, of, count) / cells

    if kinds := len(factor.categories):
        votes = np.bincount(owners * kinds + values.astype(int), minlength=count * kinds)
        return np.where(np.isnan(cells), np.nan, votes.reshape(count, kinds).argmax(axis=1))
    if factor.circular:
        return (
            np.degrees(np.arctan2(mean(np.sin(np.radians(values))), mean(np.cos(np.radians(values))))) % 360
        )
    if statistic == "mean":
        return mean(values)
    if statistic == "std":
        return np.sqrt(mean((values - mean(values)[owners]) ** 2))
    extreme = np.full(count, np.nan, np.float32)
    (np.fmin if statistic == "min" else np.fmax).at(extreme, owners, values)
    return extreme


def unit_ids(features: Features, column: str | None) -> np.ndarray:
    return features.texts(column) if column else np.arange(1, len(features.frame) + 1)


def table_units(features: Features, source: TableSource, label_column: str | None) -> Units:
    if source.factors is None:
        taken = {label_column, source.id and features.column(source.id)}
        names = [name for name in features.columns if name not in taken and not _NO_FACTOR.search(name)]
        emit(Note(f"{features.source}: the factors are {', '.join(names)}"))
    else:
        names = [features.column(name) for name in dict.fromkeys((*source.factors, *source.categorical))]
    if not names or label_column in names:
        raise InputError(f"{features.source}: needs columns of factors, apart from the label")
    categorical = {features.column(name) for name in source.categorical}
    circular = {name for name in names if name.casefold() == "aspect"}
    if source.circular is not None:
        circular = {features.column(name) for name in source.circular}
    columns = dict(_table_factor(features, name, name in categorical, name in circular) for name in names)
    shapes = features.frame.geometry
    if shapes.crs is not None:
        shapes = shapes.to_crs(shapes.estimate_utm_crs())
    values = np.array([*columns.values()], np.float32).T
    return Units(unit_ids(features, source.id), shapes, tuple(columns), values, file_crs=features.frame.crs)


def _table_factor(
    features: Features, name: str, categorical: bool, circular: bool
) -> tuple[Factor, np.ndarray]:
    texts = features.texts(name)
    # A few words among numbers are slips of the hand, which `numbers` reports, and not categories.
    words = sum(not re.match(r"[-+.,]*\d", text) for text in texts if text)
    if categorical or words > (texts != "").sum() / 2:
        categories, codes = categorise(texts, f"{features.source}, column {name!r}")
        return Factor(name, categories), codes
    values = features.numbers(name)
    unknown = circular & (values == -1)  # How GIS programs write the aspect of flat ground.
    return Factor(name, circular=circular), np.where(unknown, np.nan, values % 360 if circular else values)


def refuse_giveaways(samples: Samples, source: str) -> None:
    """A table often keeps a column made from the inventory, such as a count of landslides."""
    for factor, values in zip(samples.factors, np.nan_to_num(samples.values.T, nan=-np.inf), strict=True):
        if 0 < len(factor.categories) < len(samples) / 10:
            # Classes have no order, so each stands for its share of landslides.
            kind = np.unique(values, return_inverse=True)[1]
            values = (np.bincount(kind, samples.label) / np.bincount(kind))[kind]
        if abs(scores.auc(samples.label, values) - 0.5) > 0.495:
            raise InputError(
                f"{source}: column {factor.name!r} gives the label away; remove it, or list the factors "
                "to use with factors = in a study file's [table]"
            )
