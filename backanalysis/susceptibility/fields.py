"""Smooth fields over a grid: distances, and values spread from points.

Each is evaluated on a lattice and interpolated between, so its cost hardly grows with the grid.
"""

import warnings
from collections.abc import Callable

import numpy as np
import shapely
from scipy.spatial import KDTree

from backanalysis.files.rasters import Grid
from backanalysis.files.vectors import burn

LATTICE_POINTS = 250_000
MAX_KRIGING_POINTS = 5000
IDW_NEIGHBOURS = 12
_VARIOGRAM_POINTS = 400
_CHUNK = 4096

Field = Callable[[np.ndarray], np.ndarray]


def on_grid(field: Field, grid: Grid) -> np.ndarray:
    step = grid.step_for(LATTICE_POINTS)
    rows, columns = (np.arange(0, size + step, step) for size in grid.shape)
    points = np.column_stack(grid.centres(np.repeat(rows, len(columns)), np.tile(columns, len(rows))))
    values = _in_chunks(field, points).reshape(len(rows), len(columns))
    for size in grid.shape[::-1]:
        before, rest = np.divmod(np.arange(size), step)
        share = (rest / step).astype(np.float32)[:, None]
        lines = np.ascontiguousarray(values.T)
        values = lines[before] * (1 - share)
        values += lines[before + 1] * share
    return values


def distance_m(geometries: np.ndarray, grid: Grid) -> np.ndarray:
    """To the nearest feature, on the grid or off it; zero inside a polygon."""
    polygons = shapely.get_dimensions(geometries) == 2
    west, south, east, north = grid.bounds
    # Lines are cut finely only near the grid, since a national road network could fill the memory.
    reach = max(east - west, north - south)
    outlines = np.where(polygons, shapely.boundary(geometries), geometries)
    near = shapely.clip_by_rect(outlines, west - reach, south - reach, east + reach, north + reach)
    parts = [shapely.segmentize(near, grid.cell_m / 2), shapely.segmentize(outlines, reach / 10)]
    tree = KDTree(shapely.get_coordinates(np.concatenate(parts)), compact_nodes=False)

    def nearest(points: np.ndarray) -> np.ndarray:
        return tree.query(points)[0]

    distance, step = on_grid(nearest, grid), grid.step_for(LATTICE_POINTS)
    if step > 1:
        # A distance has a crease along each feature, which interpolation would round off.
        for row, line in enumerate(distance):
            close = np.flatnonzero(line < 2 * step * grid.cell_m)
            line[close] = nearest(np.column_stack(grid.centres(np.full(len(close), row), close)))
    if polygons.any():
        distance[burn(geometries[polygons], grid) >= 0] = 0
    return distance


def idw(points: np.ndarray, values: np.ndarray, reach_m: float = np.inf) -> Field:
    """Inverse squared distance over the nearest points; NaN where none is within reach."""
    tree, padded = KDTree(points), np.append(values, 0.0)

    def field(at: np.ndarray) -> np.ndarray:
        distance, index = tree.query(at, IDW_NEIGHBOURS, distance_upper_bound=reach_m)
        weights = np.maximum(distance, 1e-6) ** -2
        with np.errstate(invalid="ignore"):
            return (weights * padded[index]).sum(axis=1) / weights.sum(axis=1)

    return field


def kriging(points: np.ndarray, values: np.ndarray) -> Field:
    """Ordinary kriging, with an exponential variogram and a nugget fitted by maximum likelihood."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import Matern, WhiteKernel

    extent = float(np.ptp(points, axis=0).max()) or 1.0
    start = 1.0 * Matern(extent / 5, (extent / 1000, extent * 10), nu=0.5) + WhiteKernel(0.1, (1e-6, 10))
    some = np.random.default_rng(0).permutation(len(points))[:_VARIOGRAM_POINTS]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # A nugget of nothing lies on its bound.
        kernel = GaussianProcessRegressor(start, normalize_y=True).fit(points[some], values[some]).kernel_
    of_values, of_ones = np.linalg.solve(kernel(points), np.column_stack([values, np.ones(len(values))])).T
    mean = of_values.sum() / of_ones.sum()
    return lambda at: mean + kernel(at, points) @ (of_values - mean * of_ones)


def at_every_cell(field: Field, grid: Grid) -> np.ndarray:
    """For a field with detail as fine as the grid."""
    columns = np.arange(grid.shape[1])
    rows = (
        np.column_stack(grid.centres(np.full(len(columns), row), columns)) for row in range(grid.shape[0])
    )
    return np.array([field(points).astype(np.float32) for points in rows])


def _in_chunks(field: Field, points: np.ndarray) -> np.ndarray:
    chunks = [field(points[start : start + _CHUNK]) for start in range(0, len(points), _CHUNK)]
    return np.concatenate(chunks).astype(np.float32)
