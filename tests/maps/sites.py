"""Small synthetic inputs for the tests of maps."""

import json

import geopandas as gpd
import numpy as np
import rasterio
from rasterio.crs import CRS
from rasterio.transform import Affine
from scipy.ndimage import gaussian_filter

from backanalysis.files.rasters import Grid
from backanalysis.susceptibility.factors import Factor
from backanalysis.susceptibility.samples import Samples
from backanalysis.susceptibility.study import Settings, load_study

UTM = CRS.from_epsg(32650)
WEST, NORTH = 500_000.0, 3_000_000.0
QUICK = """
models = [{ name = "rank-logistic" }]
validation = { folds = 3, repeats = 1 }
explain = { map_cells = 100 }
samples = { per_class = 200 }
"""


def grid(rows=80, columns=80, cell=10.0, crs=UTM):
    return Grid((rows, columns), Affine(cell, 0, WEST, 0, -cell, NORTH), crs)


def coordinates(on):
    return on.centres(*np.indices(on.shape))


def hills(shape=(80, 80), seed=1):
    smooth = gaussian_filter(np.random.default_rng(seed).normal(size=shape), 5)
    return (500 + 25 * smooth / smooth.std()).astype(np.float32)


def write_raster(path, values, on, **options):
    profile = {"dtype": values.dtype, "crs": on.crs, "transform": on.transform, **options}
    with rasterio.open(path, "w", "GTiff", on.shape[1], on.shape[0], 1, **profile) as file:
        file.write(values[None])
    return path


def read_raster(path):
    with rasterio.open(path) as file:
        return file.read(1), Grid(file.shape, file.transform, file.crs)


def write_vector(path, geometries, crs=UTM, **columns):
    gpd.GeoDataFrame(columns, geometry=list(geometries), crs=crs).to_file(path)
    return path


def write_csv(path, **columns):
    rows = [columns, *zip(*columns.values(), strict=True)]
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows), encoding="utf-8")
    return path


def steep_places(heights, on, count=60):
    """The centres of cells drawn with odds that rise fast with the gradient."""
    odds = np.hypot(*np.gradient(heights.astype(float))).ravel() ** 5
    cells = np.random.default_rng(2).choice(on.size, count, replace=False, p=odds / odds.sum())
    return on.centres(*np.divmod(cells, on.shape[1]))


def write_site(folder):
    heights, on = hills(), grid()
    write_raster(folder / "dem.tif", heights, on)
    write_vector(folder / "slides.gpkg", gpd.points_from_xy(*steep_places(heights, on)))
    return folder


def write_study(folder, text="", dem="dem.tif", inventory="slides.gpkg"):
    named = {"dem": dem, "inventory": inventory}
    files = "".join(f"{key} = {json.dumps(str(file))}\n" for key, file in named.items() if file)
    (folder / "study.toml").write_text(files + QUICK + text, encoding="utf-8")
    return folder / "study.toml"


def study(folder, text, **files):
    return load_study(write_study(folder, text, **files), {})


def settings(**tables):
    return Settings.model_validate({"table": "samples.csv", "validation": {"repeats": 1}, **tables})


def samples(values, label, factors=None, xy=None, group=None):
    values, rng = np.asarray(values, np.float32).reshape(len(label), -1), np.random.default_rng(0)
    return Samples(
        tuple(factors or (Factor(f"f{index}") for index in range(values.shape[1]))),
        values,
        np.asarray(label, bool),
        rng.uniform(0, 1000, (len(label), 2)) if xy is None else xy,
        np.arange(len(label)) if group is None else group,
        np.ones(len(label), bool),
    )


def planted(count=300, noise=3, seed=3):
    """The label follows the first factor alone."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(count, 1 + noise))
    return samples(values, values[:, 0] + 0.6 * rng.normal(size=count) > 0.5)
