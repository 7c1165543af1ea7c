"""The ground that a study marks out: outlines of domains, and sectors of wall."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import shapely
from rasterio.warp import transform

from backanalysis.errors import InputError
from backanalysis.files.rasters import Grid
from backanalysis.files.vectors import burn, read_vector
from backanalysis.slope.model import Array
from backanalysis.susceptibility.screening.settings import SectorFile
from backanalysis.susceptibility.screening.walls import Terrain

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

MAX_SECTORS = 500

_COMPASS = "N NNE NE ENE E ESE SE SSE S SSW SW WSW W WNW NW NNW"


@dataclass(frozen=True)
class Sectors:
    """Each cell's index into `names`, or -1."""

    labels: Array
    names: list[str]


def on_grid(points: list[tuple[float, float]], grid: Grid) -> Array:
    """From the DEM's own coordinates, which may be feet or degrees, to those of its working grid."""
    typed = np.reshape(points, (-1, 2))
    if grid.file_crs in (None, grid.crs):
        return typed
    return np.transpose(transform(grid.file_crs, grid.crs, *typed.T))


def read_areas(path: Path, layer: str | None, grid: Grid) -> GeoDataFrame:
    """Polygons. A closed line, as mine planning software draws a boundary, stands for the ground within."""
    frame = read_vector(path, grid.crs, layer, grid.file_crs, whole=True)
    frame = frame[frame.geom_type != "Point"]
    shapes = frame.geometry.to_numpy()
    areas = np.where(shapely.area(shapes) > 0, shapes, shapely.build_area(shapely.node(shapes)))
    if not len(areas) or not shapely.area(areas).all():
        raise InputError(f"{path}: an outline encloses no ground; draw each as a polygon or a closed line")
    return frame.set_geometry(areas, crs=frame.crs)


def read_sectors(table: SectorFile, grid: Grid, folder: Path) -> Sectors:
    """Polygons of one name are one sector."""
    path = folder / table.file
    frame = read_areas(path, table.layer, grid)
    fields = {str(field).casefold(): field for field in frame.columns.drop(frame.geometry.name)}
    if table.name_field.casefold() not in fields:
        raise InputError(
            f"{path}: has no field {table.name_field}; its fields are {', '.join(fields.values())}"
        )
    typed = frame[fields[table.name_field.casefold()]].convert_dtypes().astype("string").fillna("")
    typed = typed.str.normalize("NFC").str.replace(r"[\s\xa0\x00-\x1f]+", " ", regex=True).str.strip()
    numbers, names = typed.where(typed != "", [f"unnamed {at + 1}" for at in typed.index]).factorize()
    if len(names) > MAX_SECTORS:
        raise InputError(f"{path}: names {len(names):,} sectors, over the limit of {MAX_SECTORS}")
    labels = np.append(numbers, -1).astype(np.int32)[burn(frame.geometry.to_numpy(), grid)]
    if labels.max() < 0:
        raise InputError(f"{path}: covers none of the DEM; check its coordinates")
    return Sectors(labels, list(names))


def divide(terrain: Terrain, count: int, drawn: Sectors | None) -> Sectors:
    """The walls in the sectors that were `drawn`, and all others in `count` sectors by the way they face."""
    facing = np.full(terrain.is_known.shape, np.nan, np.float32)
    for walls in terrain.scales:
        np.copyto(facing, walls.direction_deg, where=np.isfinite(walls.direction_deg))
    on_wall, width = np.isfinite(facing), 360 / count
    labels = np.full(facing.shape, -1, np.int32)
    labels[on_wall] = (facing[on_wall] / width + 0.5).astype(np.int32) % count
    names = [
        f"{_COMPASS.split()[round((centre + 180) / 22.5) % 16]} wall, facing {centre:03.0f}"
        for centre in np.arange(count) * width
    ]
    if drawn is None:
        return Sectors(labels, names)
    labels = np.where(on_wall & (drawn.labels >= 0), drawn.labels + count, labels)
    return Sectors(labels, [*(f"{name}, outside the sectors" for name in names), *drawn.names])
