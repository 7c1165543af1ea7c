"""A synthetic site for the susceptibility examples: hills, a river and a benched pit, with planted causes.

Landslides are likelier on steep ground, in mudstone, and near faults and roads. Nothing else matters.
"""

from datetime import date, timedelta
from pathlib import Path

import geopandas as gpd
import numpy as np
import rasterio
import shapely
from rasterio.crs import CRS
from rasterio.transform import Affine
from scipy.ndimage import gaussian_filter

from backanalysis.files.rasters import Grid
from backanalysis.files.tables import write_table
from backanalysis.files.vectors import burn, write_vector

CELLS, CELL_M = 240, 10.0
SIDE_M = CELLS * CELL_M
ORIGIN = np.array([500_000.0, 3_000_000.0])
GRID = Grid(
    (CELLS, CELLS), Affine(CELL_M, 0, ORIGIN[0], 0, -CELL_M, ORIGIN[1] + SIDE_M), CRS.from_epsg(32650)
)
X, Y = np.array(GRID.centres(*np.indices(GRID.shape))) - ORIGIN[:, None, None]
PIT = (1650.0, 1600.0)
ROCKS = {
    "granite": ("crystalline", "massive"),
    "gneiss": ("crystalline", "foliated"),
    "sandstone": ("clastic", "bedded"),
    "limestone": ("fine", "massive"),
    "mudstone": ("fine", "bedded"),
}
FAULTS = ([(100, 2300), (900, 1300), (2300, 700)], [(1200, 2300), (1500, 1400)], [(300, 900), (650, 1150)])
ROADS = ([(0, 800), (700, 700), (1300, 1000), (2400, 1050)], [(700, 700), (500, 1600), (800, 2400)])


def build(folder: Path) -> None:
    rng = np.random.default_rng(7)
    heights = _terrain(rng)
    _raster(folder / "dem.tif", heights)
    mudstone = _geology(folder, rng)
    faults, roads = shapely.MultiLineString(FAULTS), shapely.MultiLineString(ROADS)
    along = np.linspace(0, SIDE_M, 60)
    _vector(folder / "faults.gpkg", list(faults.geoms))
    _vector(folder / "roads.gpkg", list(roads.geoms))
    _vector(folder / "rivers.gpkg", [shapely.LineString(np.column_stack([along, _river_y(along)]))])
    _vector(folder / "blasts.gpkg", [shapely.Point(PIT).buffer(150).boundary])
    _cover(folder, rng)
    _gauges(folder, rng)

    slope, places = np.degrees(np.arctan(np.hypot(*np.gradient(heights, CELL_M)))), shapely.points(X, Y)
    nearness = sum(np.exp(-shapely.distance(places, lines) / 90) for lines in (faults, roads))
    odds = np.exp(0.11 * np.minimum(slope, 35) + 1.4 * mudstone + 2.0 * nearness)
    dates = [str(date(2015, 1, 1) + timedelta(int(day))) for day in rng.integers(0, 1800, 160)]
    _vector(folder / "landslides.gpkg", _patches(odds, 160, 10, rng), date=dates)
    _vector(folder / "later_landslides.gpkg", _patches(odds, 50, 10, rng))
    creeping, settling = _patches(odds, 75, 18, rng), _patches(np.ones_like(odds), 65, 18, rng)
    _vector(folder / "active_landslides.gpkg", creeping)
    _insar(folder, creeping + settling, rng)


def _noise(rng: np.random.Generator, cells: float) -> np.ndarray:
    smooth = gaussian_filter(rng.normal(size=GRID.shape), cells)
    return (smooth - smooth.mean()) / smooth.std()


def _river_y(x: np.ndarray) -> np.ndarray:
    return 380 + 110 * np.sin(x / 330)


def _terrain(rng: np.random.Generator) -> np.ndarray:
    upland = np.clip((np.abs(Y - _river_y(X)) - 110) / 500, 0, 1)
    hills = 110 + 34 * _noise(rng, 16) + 9 * _noise(rng, 6) + 1.2 * _noise(rng, 2)
    ground = 400 + 0.01 * X + upland * hills + 0.01 * np.abs(Y - _river_y(X))
    benches = np.maximum(np.hypot(X - PIT[0], Y - PIT[1]) - 90, 0) / 40
    return np.minimum(ground, 330 + 24 * (np.floor(benches) + np.minimum(benches % 1 * 1.5, 1)))


def _geology(folder: Path, rng: np.random.Generator) -> np.ndarray:
    frame = shapely.box(0, 0, SIDE_M, SIDE_M)
    seeds = shapely.multipoints(rng.uniform(0, SIDE_M, (30, 2)))
    bodies = shapely.intersection(shapely.get_parts(shapely.voronoi_polygons(seeds, extend_to=frame)), frame)
    rock = rng.permutation(np.resize(list(ROCKS), len(bodies)))
    texture, structure = zip(*(ROCKS[name] for name in rock), strict=True)
    _vector(folder / "geology.gpkg", list(bodies), lithology=rock, texture=texture, structure=structure)
    return (rock == "mudstone")[burn(_placed(list(bodies)), GRID)]


def _cover(folder: Path, rng: np.random.Generator) -> None:
    green = _noise(rng, 5)
    _raster(folder / "bands.tif", 0.12 - 0.02 * green, 0.35 + 0.05 * green)
    _raster(folder / "land_use.tif", 1 + np.digitize(_noise(rng, 8), [0, 0.8, 1.4]))
    _raster(folder / "pga.tif", 0.2 + 0.03 * _noise(rng, 12))
    rows, columns = rng.integers(0, CELLS, (2, 120))
    depth = (4 + _noise(rng, 14)[rows, columns]).round(2)
    write_table(
        folder / "crust.csv", ["x", "y", "depth_m"], zip(*GRID.centres(rows, columns), depth, strict=True)
    )


def _gauges(folder: Path, rng: np.random.Generator) -> None:
    days = [date(2013, 1, 1) + timedelta(day) for day in range(730)]
    season = np.array([9.0 if 3 <= day.month <= 7 else 2.5 for day in days])
    rows = []
    for x, y in (ORIGIN + rng.uniform(0, SIDE_M, (6, 2))).round():
        rain = rng.gamma(0.4, season / 0.4).round(1)
        rows += [(x, y, str(day), mm) for day, mm in zip(days, rain, strict=True)]
    write_table(folder / "rain.csv", ["x", "y", "date", "rain_mm"], rows)


def _patches(
    odds: np.ndarray, count: int, radius_m: float, rng: np.random.Generator
) -> list[shapely.Polygon]:
    cells = rng.choice(odds.size, count, replace=False, p=odds.ravel() / odds.sum())
    centres = shapely.points(X.ravel()[cells], Y.ravel()[cells])
    return list(shapely.buffer(centres, radius_m * rng.uniform(0.8, 2, count), quad_segs=3))


def _insar(folder: Path, moving: list[shapely.Polygon], rng: np.random.Generator) -> None:
    """An ascending track as a raster, and a descending one as points; both at 39 degrees of incidence."""
    up = gaussian_filter(-30.0 * (burn(_placed(moving), GRID) >= 0), 0.7)
    ascending, descending = up * np.cos(np.radians(39)) + rng.normal(0, 1, (2, *GRID.shape))
    _raster(folder / "ascending.tif", ascending)
    rows, columns = np.nonzero(rng.random(GRID.shape) < 0.3)
    points = zip(*GRID.centres(rows, columns), descending[rows, columns].round(1), strict=True)
    write_table(folder / "descending.csv", ["x", "y", "velocity"], points)


def _placed(geometries: list[shapely.Geometry]) -> np.ndarray:
    return shapely.transform(np.array(geometries), lambda points: points + ORIGIN)


def _vector(path: Path, geometries: list[shapely.Geometry], **columns: object) -> None:
    write_vector(path, gpd.GeoDataFrame(columns, geometry=_placed(geometries), crs="EPSG:32650"))


def _raster(path: Path, *bands: np.ndarray) -> None:
    place = {"crs": GRID.crs, "transform": GRID.transform}
    with rasterio.open(path, "w", "GTiff", CELLS, CELLS, len(bands), dtype="float32", **place) as file:
        file.write(np.array(bands, np.float32))
