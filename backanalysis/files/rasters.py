"""Rasters in and out. All work is done on a north-up grid of square cells, in metres."""

import math
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyproj
import rasterio
from rasterio.crs import CRS
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.transform import Affine
from rasterio.warp import Resampling, reproject, transform_bounds
from rasterio.warp import transform as transform_points

from backanalysis.errors import InputError
from backanalysis.events import Note, emit
from backanalysis.files.local import offline, open_raster
from backanalysis.files.styles import Classes, Ramp, raster_style
from backanalysis.files.text_grids import check_text_grid

MAX_CELLS = 400_000_000
NO_CLASS = 255
METRES_PER = {"m": 1.0, "ft": 0.3048}
# Old workbooks too, so that the reader of tables can say how to save them.
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".xlsb", ".ods")
_RASTER_SUFFIXES = (".tif", ".tiff", ".asc", ".img", ".vrt")
# Outside these heights a cell is a no-data mark that lost its tag. Mine datums add up to 10,000 m.
HEIGHT_RANGE_M = (-9_000.0, 30_000.0)
# So is one of these, if no other height comes near it: the border of a drone's survey is often 0.
_MARKS, _LONE_MARK_M = (0, -99, -999, 9999), 100.0
_METRES = re.compile(r"m[eèé]t[er]|m(a?m?sl|rl|ahd|a?od|nap)?\b|ahd\b", re.IGNORECASE)
_NO_UNIT = ("unspecified", "unknown", "none", "1", "elevation", "height")
# GDAL warps only between known systems; this stands in for a mine grid on both sides.
_MINE_GRID = CRS.from_wkt('LOCAL_CS["mine grid",UNIT["metre",1]]')
_GDAL_CACHE_BYTES = 64 * 2**20


@dataclass(frozen=True)
class Grid:
    """`file_crs` is that of the file which this grid was made for. Files that name no system share it."""

    shape: tuple[int, int]
    transform: Affine
    crs: CRS | None = None
    file_crs: CRS | None = None

    @property
    def cell_m(self) -> float:
        return math.sqrt(abs(self.transform.determinant))

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """West, south, east, north."""
        rows, columns = self.shape
        x, y = self.centres(np.array([0, 0, rows, rows]) - 0.5, np.array([0, columns, 0, columns]) - 0.5)
        return float(x.min()), float(y.min()), float(x.max()), float(y.max())

    def centres(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return _apply(self.transform, columns + 0.5, rows + 0.5)

    def cells_at(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The flat index of the cell under each point, or -1 off the grid."""
        columns, rows = np.floor(_apply(~self.transform, np.asarray(x, float), np.asarray(y, float)))
        inside = (rows >= 0) & (rows < self.shape[0]) & (columns >= 0) & (columns < self.shape[1])
        return np.where(inside, rows * self.shape[1] + columns, -1).astype(np.int64)

    def thinned(self, step: int) -> "Grid":
        """The grid whose cells are centred on `values[::step, ::step]`."""
        (a, b, _, d, e, _), (rows, columns) = self.transform[:6], self.shape
        x, y = _apply(self.transform, np.array((1 - step) / 2), np.array((1 - step) / 2))
        transform = Affine(a * step, b * step, float(x), d * step, e * step, float(y))
        return replace(self, shape=(-(-rows // step), -(-columns // step)), transform=transform)

    def step_for(self, cells: int) -> int:
        """The least thinning that leaves about so many cells."""
        return max(1, math.ceil(math.sqrt(self.size / cells)))


@dataclass(frozen=True)
class Dem:
    """Heights in metres on the working `grid`, NaN where unknown; `native` is the file's own grid."""

    heights: np.ndarray
    grid: Grid
    native: Grid
    source: str

    def write(self, path: Path, values: np.ndarray, style: Ramp | Classes) -> None:
        """Write a layer of the working grid on the DEM's own grid."""
        write_raster(path, regrid(values, self.grid, self.native), self.native, style)


def read_dem(path: Path, height_unit: str | None = None) -> Dem:
    with _opened(path) as file:
        native, band_unit, named_crs = _grid_of(file, path), file.units[0], file.crs
        if file.count >= 3 and file.dtypes[0] == "uint8":
            raise InputError(f"{path}: this is a colour picture, not a grid of heights")
        if file.count > 1:
            emit(Note(f"{path}: band 1 of {file.count} is taken as the heights", warning=True))
        heights = _band(file, 1, path)
    if min(native.shape) < 3:
        raise InputError(f"{path}: a DEM needs at least 3 by 3 cells")
    if (marked := _untagged_no_data(heights)).any():
        text = f"{marked.sum():,} cells with heights such as {heights[marked][0]:g} count as no data"
        emit(Note(f"{path}: {text}", warning=True))
        heights[marked] = np.nan
    if np.isnan(heights).all():
        raise InputError(f"{path}: no cell has a height")
    height_unit = height_unit or _height_unit(path, native, band_unit)
    if native.crs is None:
        _check_mine_grid(path, named_crs, height_unit)
    heights *= METRES_PER[height_unit]
    grid = working_grid(native, str(path))
    return Dem(regrid(heights, native, grid, Resampling.cubic), grid, native, str(path))


def read_grid(path: Path) -> Grid:
    with _opened(path) as file:
        return _grid_of(file, path)


def read_aligned(path: Path, grid: Grid, band: int = 1, resampling: str = "bilinear") -> np.ndarray:
    """A band on `grid` as float32, NaN where unknown."""
    with _opened(path) as file:
        own = _grid_of(file, path)
        values = _band(file, band, path)
    values[is_no_data(values)] = np.nan
    aligned = regrid(values, replace(own, crs=own.crs or grid.file_crs), grid, Resampling[resampling])
    if np.isnan(aligned).all():
        raise InputError(f"{path}: has no values over the DEM; check its coordinate system and extent")
    return aligned


def is_no_data(values: np.ndarray) -> np.ndarray:
    """What GIS programs write for an unknown value, where its tag is lost or there can be none."""
    return (values == -9999) | (values == -32768) | (values < -1e30) | (values > 1e30)


def is_raster(path: Path) -> bool:
    """Or else a vector file or a table. A fault in a file that is named as a raster is left to its reader."""
    if path.suffix.lower() in (*TABLE_SUFFIXES, *_RASTER_SUFFIXES):
        return path.suffix.lower() in _RASTER_SUFFIXES
    try:
        with _opened(path) as file:
            return file.count > 0
    except InputError:
        return False


def working_grid(native: Grid, source: str) -> Grid:
    """The nearest grid to `native` that is north-up, with square cells measured in true metres."""
    crs, bounds, cell = native.crs, native.bounds, native.cell_m
    a, b, _, d, e, _ = native.transform[:6]
    if crs is None and cell < 0.005 and max(map(abs, bounds)) <= 360:
        raise InputError(f"{source}: has no coordinate system, and its cells look like degrees; assign one")
    metric = _metric_crs(native)
    if metric is crs and b == d == 0 and math.isclose(abs(a), abs(e), rel_tol=1e-6):
        return Grid(native.shape, Affine(abs(a), 0, bounds[0], 0, -abs(e), bounds[3]), crs)
    if metric is not crs:
        rows, columns = np.array([0, 1, 0]) + native.shape[0] // 2, np.array([0, 0, 1]) + native.shape[1] // 2
        corners = np.array(transform_points(crs, metric, *native.centres(rows, columns)))
        cell = math.sqrt(abs(np.linalg.det(corners[:, 1:] - corners[:, :1])))
        bounds = transform_bounds(crs, metric, *bounds)
    west, south, east, north = bounds
    shape = (math.ceil((north - south) / cell), math.ceil((east - west) / cell))
    _check_size(shape, source)
    return Grid(shape, Affine(cell, 0, west, 0, -cell, north), metric, crs)


def regrid(
    values: np.ndarray, source: Grid, target: Grid, resampling: Resampling = Resampling.bilinear
) -> np.ndarray:
    """Float layers are interpolated; uint8 layers are classes, and take the nearest."""
    same_crs = source.crs is None or target.crs is None or source.crs == target.crs
    aligned = not any((source.transform.b, source.transform.d, target.transform.b, target.transform.d))
    close = np.allclose(source.bounds, target.bounds, rtol=0, atol=1e-3 * source.cell_m)
    if same_crs and aligned and close and source.shape == target.shape:
        down = 1 if source.transform.e * target.transform.e > 0 else -1
        across = 1 if source.transform.a * target.transform.a > 0 else -1
        return np.ascontiguousarray(values[::down, ::across])
    classes = values.dtype == np.uint8
    nodata = NO_CLASS if classes else np.nan
    result = np.full(target.shape, nodata, values.dtype)
    reproject(
        values,
        result,
        src_transform=source.transform,
        src_crs=_MINE_GRID if same_crs else source.crs,
        src_nodata=nodata,
        dst_transform=target.transform,
        dst_crs=_MINE_GRID if same_crs else target.crs,
        dst_nodata=nodata,
        resampling=Resampling.nearest if classes else resampling,
    )
    return result


def write_raster(path: Path, values: np.ndarray, grid: Grid, style: Ramp | Classes) -> None:
    """A GeoTIFF, and beside it the style that QGIS loads. Classes are uint8, with NO_CLASS for no data."""
    classes = isinstance(style, Classes)
    dtype = "uint8" if classes else "float32"
    profile = {"height": grid.shape[0], "width": grid.shape[1], "transform": grid.transform, "crs": grid.crs}
    layout = {"tiled": True, "compress": "deflate", "zlevel": 1, "bigtiff": "if_safer"}
    nodata = NO_CLASS if classes else np.nan
    with (
        rasterio.Env(GDAL_CACHEMAX=_GDAL_CACHE_BYTES),
        rasterio.open(path, "w", "GTiff", count=1, dtype=dtype, nodata=nodata, **profile, **layout) as file,
    ):
        if isinstance(style, Classes):
            file.write_colormap(1, style.palette())
        file.write(values.astype(dtype, copy=False)[None])
        file.set_band_description(1, style.title)
    path.with_suffix(".qml").write_text(raster_style(style), encoding="utf-8")


@contextmanager
def _opened(path: Path) -> Iterator[rasterio.DatasetReader]:
    try:
        with (
            warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
            offline() as options,
            rasterio.Env(GDAL_CACHEMAX=_GDAL_CACHE_BYTES, **options),
            open_raster(path) as file,
        ):
            yield file
    except RasterioError as error:
        raise InputError(f"{path}: cannot be read as a raster: {error.__cause__ or error}") from None


def _grid_of(file: rasterio.DatasetReader, path: Path) -> Grid:
    if not file.count:
        raise InputError(f"{path}: holds several grids or none; export the one to use as a GeoTIFF")
    if file.transform.is_identity or file.transform.is_degenerate:
        raise InputError(f"{path}: has no position or cell size; export it with its georeferencing")
    _check_size(file.shape, str(path))
    known = file.crs and (file.crs.is_projected or file.crs.is_geographic)
    return Grid(file.shape, file.transform, file.crs if known else None)


def _check_size(shape: tuple[int, int], source: str) -> None:
    if shape[0] * shape[1] > MAX_CELLS:
        size = f"{shape[0]:,} by {shape[1]:,} cells"
        raise InputError(f"{source}: {size} pass the limit of {MAX_CELLS:,}; crop or coarsen it")


def _band(file: rasterio.DatasetReader, band: int, path: Path) -> np.ndarray:
    if file.dtypes[0].startswith("complex"):
        raise InputError(f"{path}: holds complex numbers, as an interferogram does; give velocities")
    if band > file.count:
        raise InputError(f"{path}: has no band {band}, only {file.count}")
    check_text_grid(path, file.driver, file.shape)
    values = file.read(band, out_dtype="float32")
    values[(file.read_masks(band) == 0) | np.isinf(values)] = np.nan
    values *= file.scales[band - 1]
    values += file.offsets[band - 1]
    return values


def _untagged_no_data(heights: np.ndarray) -> np.ndarray:
    marked = (heights < HEIGHT_RANGE_M[0]) | (heights > HEIGHT_RANGE_M[1])
    for mark in _MARKS:
        if (equal := heights == mark).any():
            gaps = np.abs(heights[~equal & ~marked] - mark)
            if np.fmin.reduce(gaps, initial=np.nan) > _LONE_MARK_M:
                marked |= equal
    return marked


def _height_unit(path: Path, native: Grid, band_unit: str | None) -> str:
    if re.search("ft|foot|feet", band_unit or "", re.IGNORECASE):
        return "ft"
    if _METRES.match(band_unit or ""):
        return "m"
    if band_unit and band_unit.lower() not in _NO_UNIT:
        raise InputError(
            f"{path}: says that its heights are in {band_unit!r}; convert them to metres, "
            "or give --height-unit m or ft if that is what they are in"
        )
    if native.crs and native.crs.is_projected and native.crs.linear_units_factor[1] != 1:
        raise InputError(
            f"{path}: its positions are in {native.crs.linear_units}, and it does not say what its heights "
            "are in; give --height-unit ft or --height-unit m"
        )
    return "m"


def _check_mine_grid(path: Path, local: CRS | None, height_unit: str) -> None:
    """Heights turned into metres, over positions left in feet, would flatten every wall."""
    if height_unit != "m" or (local and local.units_factor[1] != 1):
        raise InputError(
            f"{path}: is not in metres, and has no map projection to convert it by; "
            "assign its coordinate system, or scale its positions and heights to metres"
        )
    emit(Note(f"{path}: has no map projection, so its positions and heights are taken as metres"))


def _metric_crs(native: Grid) -> CRS | None:
    """The grid's own system if its unit is a true metre (Web Mercator's is not), or else the UTM zone."""
    if native.crs is None:
        return None
    middle = native.centres(np.array([native.shape[0] / 2]), np.array([native.shape[1] / 2]))
    (longitude,), (latitude,) = transform_points(native.crs, "EPSG:4326", *middle)
    if native.crs.is_projected and native.crs.linear_units_factor[1] == 1:
        scale = pyproj.Proj(native.crs.to_wkt()).get_factors(longitude, latitude)
        if max(abs(scale.meridional_scale - 1), abs(scale.parallel_scale - 1)) < 0.01:
            return native.crs
    return CRS.from_epsg((32601 if latitude >= 0 else 32701) + int((longitude + 180) // 6) % 60)


def _apply(transform: Affine, u: np.ndarray, v: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    a, b, c, d, e, f = transform[:6]
    return a * u + b * v + c, d * u + e * v + f
