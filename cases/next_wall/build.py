"""Draws a synthetic pit, and a deeper design for it."""

from pathlib import Path

import numpy as np
from rasterio.transform import Affine
from scipy.ndimage import gaussian_filter

from backanalysis.files.rasters import Grid, write_raster
from backanalysis.files.styles import Ramp

CENTRE = (5000.0, 8000.0)
FLOOR_M = 400.0
BENCH_M = 15.0
FACE_DEG = 68.0
BERM_M = 7.0
RAMP_M = 26.0


def wall_profile(benches: int, ramp_every: int) -> tuple[np.ndarray, np.ndarray]:
    """The distance from the floor's edge, and the height above it, of each toe and crest."""
    flats = np.where(np.arange(1, benches + 1) % ramp_every, BERM_M, RAMP_M)
    runs = np.column_stack([np.full(benches, BENCH_M / np.tan(np.radians(FACE_DEG))), flats]).ravel()
    rises = np.tile([BENCH_M, 0], benches)
    return np.append(0, runs.cumsum()), np.append(0, rises.cumsum())


def pit(
    shape: tuple[int, int] = (460, 540),
    cell_m: float = 1.0,
    floor_radius_m: float = 80.0,
    benches: int = 6,
    ramp_every: int = 3,
    roughness_m: float = 0.25,
) -> tuple[np.ndarray, Grid]:
    """A benched pit whose floor is a half circle at each end of a straight part as long as its radius."""
    west, north = CENTRE[0] - shape[1] * cell_m / 2, CENTRE[1] + shape[0] * cell_m / 2
    grid = Grid(shape, Affine(cell_m, 0, west, 0, -cell_m, north))
    x, y = grid.centres(np.arange(shape[0])[:, None], np.arange(shape[1]))
    outward = (
        np.hypot(np.maximum(np.abs(x - CENTRE[0]) - floor_radius_m / 2, 0), y - CENTRE[1]) - floor_radius_m
    )
    # Blasting leaves faces in and out of their line, and floors nearly level.
    wander = gaussian_filter(np.random.default_rng(1).standard_normal(shape, np.float32), 4 / cell_m)
    outward += roughness_m * wander / wander.std()
    return (FLOOR_M + np.interp(outward, *wall_profile(benches, ramp_every))).astype(np.float32), grid


def write(path: Path, heights: np.ndarray, grid: Grid) -> None:
    write_raster(path, heights, grid, Ramp("Height (m)", float(heights.min()), float(heights.max())))


def build(folder: Path) -> None:
    write(folder / "pit.tif", *pit())
    heights, grid = pit(benches=8, ramp_every=8, floor_radius_m=74.0, roughness_m=0.0)
    write(folder / "design.tif", heights - 2 * BENCH_M, grid)
