"""Ground whose walls are known exactly, and short ways to screen it."""

import numpy as np
import rasterio
from rasterio.transform import Affine

from backanalysis.files.rasters import Dem, Grid
from backanalysis.susceptibility.screening import screen

WEDGE_CASE = """
[slope]
face = "65/185"
height_m = 40
[rock]
unit_weight_kn_m3 = 25
[[joints]]
name = "bedding"
orientation = "45/105"
set = "basal"
[[joints]]
name = "fault"
orientation = "70/235"
set = "steep"
[sets.basal]
{basal}
[sets.steep]
friction_deg = 20
cohesion_kpa = 10
[solver]
name = "limit-equilibrium"
{more}
"""
CRACK = '[[joints]]\nname = "crack"\norientation = "90/185"\ntension_crack = true\ndistance_m = {}'


def ground(surface, half_width_m=100, cell_m=1.0):
    """A square DEM about the origin, with heights `surface(x, y)`."""
    count = round(2 * half_width_m / cell_m)
    grid = Grid((count, count), Affine(cell_m, 0, -half_width_m, 0, -cell_m, half_width_m))
    return Dem(surface(*positions(grid)).astype(np.float32), grid, grid, "ground.tif")


def positions(grid):
    return grid.centres(*np.indices(grid.shape))


def behind(x, y, direction_deg):
    return -x * np.sin(np.radians(direction_deg)) - y * np.cos(np.radians(direction_deg))


def plane_wall(dip_deg=65, direction_deg=185, height_m=40, **options):
    slope = np.tan(np.radians(dip_deg))
    return ground(lambda x, y: (behind(x, y, direction_deg) * slope).clip(0, height_m), **options)


def face(height_m, dip_deg):
    return height_m / np.tan(np.radians(dip_deg)), height_m


def berm(width_m):
    return width_m, 0


def section(legs, noise_m=0.0, **options):
    """A wall that faces south, of these runs and rises from its toe at y = -60."""
    runs, rises = np.cumsum([(0, 0), *legs], axis=0).T
    noise = np.random.default_rng(0).normal
    return ground(lambda x, y: np.interp(y + 60, runs, rises) + noise(0, noise_m, x.shape), **options)


def cone(dip_deg=60, height_m=40, floor_m=60):
    slope = np.tan(np.radians(dip_deg))
    return ground(lambda x, y: ((np.hypot(x, y) - floor_m) * slope).clip(0, height_m))


def joint_set(orientation, friction_deg, cohesion_kpa=0, **more):
    strength = {"friction_deg": friction_deg, "cohesion_kpa": cohesion_kpa}
    return {"orientation": orientation, "scatter_deg": 0, **strength, **more}


def fault(name, orientation, point=(0, 0, 0), **more):
    return {"name": name, "orientation": orientation, "point": list(point), "set": "basal"} | more


def wedge_sets(friction_deg=20, **more):
    return {
        "basal": joint_set("45/105", friction_deg, 10, **more),
        "steep": joint_set("70/235", 20, 10, **more),
    }


def screened(dem, out, campaign=None, height_unit=None, **table):
    defaults = {"draws": 200} | ({} if campaign else {"unit_weight_kn_m3": 25})
    return screen(dem, defaults | table, campaign, "study.toml", out, out, height_unit=height_unit)


def layer(folder, name):
    with rasterio.open(folder / f"{name}.tif") as file:
        return file.read(1)


def at(dem, values, x, y):
    return values.flat[dem.grid.cells_at(x, y)]
