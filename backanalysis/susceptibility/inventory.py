"""Where landslides are known to be, and the ground that was searched for them."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import shapely
from scipy import ndimage

from backanalysis.errors import InputError
from backanalysis.events import Note, emit
from backanalysis.files.rasters import Grid, is_raster, read_aligned, read_grid, working_grid
from backanalysis.files.vectors import burn, outline
from backanalysis.susceptibility.features import Features, features_on
from backanalysis.susceptibility.sources import InventorySource, Source
from backanalysis.susceptibility.study import Study

# Whole names only: a 0 under "slide_active" is a dormant landslide, and no stable place.
_LABEL_NAME = re.compile(
    r"(is|has)?[ _]?((land)?slides?|fail(ed|ure)?)|label|lsl(pts)?|ls|target|presence", re.I
)


@dataclass(frozen=True)
class Inventory:
    """One geometry for each landslide. `stable` holds the places that the file marks as having none."""

    source: str
    landslides: np.ndarray
    dates: np.ndarray
    stable: np.ndarray

    def __len__(self) -> int:
        return len(self.landslides)

    def only(self, kept: np.ndarray) -> "Inventory":
        return replace(self, landslides=self.landslides[kept], dates=self.dates[kept])


def read_inventory(source: InventorySource, study: Study, grid: Grid) -> Inventory:
    path = study.path(source.file)
    if not is_raster(path):
        return inventory_of(features_on(grid, source, study), source)
    # On a finer raster, the nearest cell would miss small landslides.
    finer = working_grid(read_grid(path), str(path)).cell_m < 0.9 * grid.cell_m
    marked = read_aligned(path, grid, resampling="max" if finer else "nearest") > 0
    landslides = np.asarray(outline(ndimage.label(marked, np.ones((3, 3)))[0] - 1, grid).values)
    dates = np.full(len(landslides), source.date, "datetime64[D]")
    return Inventory(str(path), landslides, dates, landslides[:0])


def inventory_of(features: Features, source: InventorySource) -> Inventory:
    column = label_column(features, source.label)
    label = labels(features, column) if column else np.ones(len(features.frame))
    failed = label == 1
    dates = np.full(len(failed), source.date, "datetime64[D]")
    if source.date_column:
        dates = features.dates(source.date_column).to_numpy("datetime64[D]")
    landslides, dates = features.geometries[failed], dates[failed]
    if source.id:
        parts = pd.DataFrame({"shape": landslides, "date": dates}).groupby(
            groups(features, source.id)[failed]
        )
        landslides = np.array([shapely.union_all(part["shape"]) for _, part in parts], object)
        dates = parts["date"].min().to_numpy("datetime64[D]")
    return Inventory(features.source, landslides, dates, features.geometries[label == 0])


def groups(features: Features, column: str) -> np.ndarray:
    """One number for all the rows that share an id; a row with none stands alone."""
    ids = features.texts(column)
    return np.where(ids == "", len(ids) + np.arange(len(ids)), pd.factorize(ids)[0])


def label_column(features: Features, named: str | None) -> str | None:
    """The column that tells landslides from stable places. An empty name says that there is none."""
    if named is not None:
        return features.column(named) if named else None
    flags = {name: features.flags(name) for name in features.columns}
    mixed = [name for name, values in flags.items() if values is not None and {0, 1} <= set(values)]
    likely = [name for name in mixed if _LABEL_NAME.fullmatch(name.strip())]
    if len(likely) == 1:
        emit(Note(f"{features.source}: column {likely[0]!r} tells landslides (1) from stable places (0)"))
        return likely[0]
    # Stable places come as points; a flag on outlines is more likely to mean active, or checked.
    if likely or (mixed and not shapely.get_dimensions(features.geometries).any()):
        raise InputError(
            f"{features.source}: does column {(likely or mixed)[0]!r} tell landslides from stable places? "
            "Name the column that does with --label, or give --label= alone if every row is a landslide"
        )
    if mixed:
        text = f"every feature counts as a landslide; if column {mixed[0]!r} says otherwise, give --label"
        emit(Note(f"{features.source}: {text}", warning=True))
    return None


def labels(features: Features, column: str) -> np.ndarray:
    """NaN where it is not known."""
    flags = features.flags(column)
    if flags is None:
        raise InputError(f"{features.source}, column {column!r}: every label must be 1 (landslide) or 0")
    return flags


def searched_cells(source: Source, study: Study, grid: Grid) -> np.ndarray:
    path = study.path(source.file)
    if is_raster(path):
        inside = read_aligned(path, grid, resampling="nearest") > 0
    else:
        shapes = features_on(grid, source, study).geometries
        lines = shapely.get_dimensions(shapes) == 1
        shapes = np.append(shapes[shapely.area(shapes) > 0], shapely.polygonize(shapes[lines]).geoms)
        if not len(shapes):
            raise InputError(f"{path}: the searched area must be a polygon or a closed line")
        inside = burn(shapes, grid) >= 0
    if not inside.any():
        raise InputError(f"{path}: the searched area does not overlap the DEM; check its coordinate system")
    return inside


def cells_of(geometries: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of a geometry's position and a cell of it. One smaller than a cell takes the cell it is in."""
    large = np.flatnonzero(shapely.get_dimensions(geometries) > 0)
    owners, cells = np.empty(0, int), np.empty(0, int)
    if len(large):
        burnt = burn(geometries[large], grid).ravel()
        cells = np.flatnonzero(burnt >= 0)
        owners = large[burnt[cells]]
    rest = np.setdiff1d(np.arange(len(geometries)), owners)
    parts, part_of = shapely.get_parts(geometries[rest], return_index=True)
    under = grid.cells_at(*shapely.get_coordinates(shapely.point_on_surface(parts)).T)
    return np.append(owners, rest[part_of][under >= 0]), np.append(cells, under[under >= 0])
