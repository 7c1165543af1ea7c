"""The rasters, layers and tables of a susceptibility map."""

from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
from rasterio.transform import Affine

from backanalysis.files.rasters import NO_CLASS, Dem, Grid, regrid, write_raster
from backanalysis.files.styles import DIVERGING, Classes, Ramp
from backanalysis.files.tables import FOR_EXCEL, write_table
from backanalysis.files.vectors import outline, write_vector
from backanalysis.susceptibility import insar as radar
from backanalysis.susceptibility import summary, zones
from backanalysis.susceptibility.analysis import Analysis
from backanalysis.susceptibility.factors import FactorStack
from backanalysis.susceptibility.sources import Insar

SCORE_STYLE = Ramp("relative susceptibility")
EXTRAPOLATION_STYLE = Classes(
    "factors outside the samples' range",
    {0: ("none", "#f7f7f7"), 1: ("one", "#b2abd2"), 2: ("two or more", "#542788")},
)
OUTLINED_CELLS = 250_000


def write_map(out: Path, analysis: Analysis) -> None:
    site, classes = analysis.site, analysis.zones.classify(analysis.score, NO_CLASS)
    if dem := site.dem:
        beyond = np.where(classes == NO_CLASS, classes, np.minimum(analysis.beyond, 2))
        dem.write(out / "susceptibility.tif", site.on_grid(analysis.score, np.nan), SCORE_STYLE)
        dem.write(out / "classes.tif", site.on_grid(classes, NO_CLASS), zones.STYLE)
        dem.write(out / "extrapolation.tif", site.on_grid(beyond, NO_CLASS), EXTRAPOLATION_STYLE)
    frame = _zone_outlines(dem, classes) if dem and not site.units else _unit_layer(analysis, classes)
    write_vector(out / "susceptibility.gpkg", frame, zones.STYLE)
    _write_shap_maps(out / "shap", analysis)
    rows = summary.classes(analysis)
    write_table(out / "classes.csv", list(rows[0]), [list(row.values()) for row in rows])
    headers = ["factor", "class", "share_of_ground", "landslides", "frequency_ratio"]
    write_table(out / "class_statistics.csv", headers, analysis.class_statistics, encoding=FOR_EXCEL)
    _write_samples(out / "samples.csv", analysis)


def write_factors(folder: Path, stack: FactorStack, dem: Dem) -> None:
    folder.mkdir(exist_ok=True)
    for factor, values in stack:
        style = Ramp(factor.name, float(np.fmin.reduce(values)), float(np.fmax.reduce(values)))
        dem.write(folder / f"{factor.name}.tif", values.reshape(dem.grid.shape), style)


def write_insar(
    out: Path, velocities: dict[str, np.ndarray], insar: Insar, grid: Grid, native: Grid
) -> dict[str, Any]:
    for name, values in velocities.items():
        style = Ramp(f"{name}, mm a year", -2 * insar.threshold_mm_yr, 2 * insar.threshold_mm_yr, DIVERGING)
        write_raster(out / f"{name}.tif", regrid(values, grid, native), native, style)
    speed = radar.speed(velocities)
    labels = radar.deformation_areas(speed, insar, grid)
    shapes = outline(labels, grid)
    if len(shapes):
        peak = np.zeros(len(shapes), np.float32)
        np.maximum.at(peak, labels[labels >= 0], speed[labels >= 0])
        columns = {"unit": shapes.index + 1, "area_m2": shapes.area, "peak_mm_yr": peak}
        write_vector(out / "deformation_areas.gpkg", gpd.GeoDataFrame(columns, geometry=shapes))
    return {"deformation_areas": len(shapes), "area_km2": float(shapes.area.sum()) / 1e6}


def _zone_outlines(dem: Dem, classes: np.ndarray) -> gpd.GeoDataFrame:
    """On a large grid each block of cells takes its highest class, so that no hazard is thinned away."""
    step = dem.grid.step_for(OUTLINED_CELLS)
    highest = np.where(classes == NO_CLASS, 0, classes).reshape(dem.grid.shape)
    for axis, size in enumerate(dem.grid.shape):
        highest = np.maximum.reduceat(highest, np.arange(0, size, step), axis)
    (west, _, _, north), side = dem.grid.bounds, step * dem.grid.cell_m
    blocks = Grid(highest.shape, Affine(side, 0, west, 0, -side, north), dem.grid.crs)
    shapes = outline(np.where(highest == 0, -1, highest.astype(np.int32)), blocks)
    names = [zones.NAMES[value - 1] for value in shapes.index]
    return gpd.GeoDataFrame({"class": shapes.index, "name": names}, geometry=shapes.values)


def _unit_layer(analysis: Analysis, classes: np.ndarray) -> gpd.GeoDataFrame:
    site, explanation = analysis.site, analysis.explanation
    assert site.units is not None
    landslides = np.bincount(site.landslides, minlength=len(classes))
    columns = {
        "unit": site.units.ids,
        "susceptibility": analysis.score,
        "class": classes.astype(int),
        "extrapolated_factors": analysis.beyond.astype(int),
        "landslides": np.where(site.searched, landslides, np.nan),
    }
    if (active := analysis.active) is not None:
        columns["active_landslide"] = active
    shap = np.full(site.units.values.shape, np.nan, np.float32)
    shap[explanation.mapped] = explanation.mapped_shap
    for index, factor in enumerate(site.units.factors):
        values = site.units.values[:, index]
        columns[f"value_{factor.name}"] = (
            np.array([*map(factor.describe, values)]) if factor.categories else values
        )
        columns[f"shap_{factor.name}"] = shap[:, index]
    return gpd.GeoDataFrame(columns, geometry=site.units.shapes.values)


def _write_shap_maps(folder: Path, analysis: Analysis) -> None:
    explanation = analysis.explanation
    if (lattice := explanation.lattice) is None:
        return
    folder.mkdir(exist_ok=True)
    reach = float(np.abs(explanation.shap).max())
    for index in explanation.ranking:
        name, values = analysis.site.samples.factors[index].name, explanation.mapped_shap[:, index]
        style = Ramp(f"SHAP value of {name}", -reach, reach, DIVERGING)
        write_raster(folder / f"{name}.tif", values.reshape(lattice.shape), lattice, style)


def _write_samples(path: Path, analysis: Analysis) -> None:
    """With each sample's spatial fold and held-out score, so that another model can be tried on the same."""
    samples, held_out = analysis.site.samples, analysis.spatial.chosen
    columns: dict[str, Any] = {
        "x": samples.xy[:, 0],
        "y": samples.xy[:, 1],
        "label": samples.label.astype(int),
    }
    columns["group"] = samples.group
    for split, score in zip(held_out.splits, held_out.scores, strict=True):
        for name, value in (("fold", split.fold + 1), ("score", score)):
            columns.setdefault(f"{name}_{split.repeat + 1}", np.full(len(samples), None))[split.test] = value
    headers = [*columns, *(factor.name for factor in samples.factors)]
    factors = [
        [*map(factor.describe, values)] if factor.categories else values.astype(str).astype(float)
        for factor, values in zip(samples.factors, samples.values.T, strict=True)
    ]
    write_table(path, headers, zip(*columns.values(), *factors, strict=True), encoding=FOR_EXCEL)
