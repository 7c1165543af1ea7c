"""The study's [[layers]], each made into a factor on the DEM's grid."""

from dataclasses import replace

import numpy as np
import pandas as pd
import shapely

from backanalysis.errors import InputError
from backanalysis.files.rasters import Grid, is_raster, read_aligned
from backanalysis.files.vectors import burn
from backanalysis.susceptibility import fields, sources
from backanalysis.susceptibility.factors import MAX_CATEGORIES, Factor, categorise, plain
from backanalysis.susceptibility.features import Features, as_text, features_on
from backanalysis.susceptibility.study import Study

# A month with more days missing than this says too little about its total.
MAX_MISSING_DAYS = 5
# Features farther from the DEM than this many times its width are in another coordinate system.
_FARTHEST = 100
_UNITS = {"distance": "m", "blast": "cm/s", "rainfall": "mm"}


def build_layer(layer: sources.AnyLayer, study: Study, grid: Grid) -> tuple[Factor, np.ndarray]:
    factor = Factor(layer.name, date=layer.date, unit=_UNITS.get(layer.kind, ""))
    match layer:
        case sources.ConstantLayer():
            return factor, np.full(grid.shape, layer.value, np.float32)
        case sources.NdviLayer():
            red = read_aligned(study.path(layer.red), grid, layer.red_band)
            infrared = read_aligned(study.path(layer.near_infrared), grid, layer.near_infrared_band)
            return factor, (infrared - red) / np.where(infrared + red > 0, infrared + red, np.nan)
        case sources.NumericLayer():
            return factor, _numeric(layer, study, grid)
        case sources.CategoricalLayer():
            return _categorical(layer, factor, study, grid)
    features = features_near(layer, study, grid)
    match layer:
        case sources.DistanceLayer():
            lines = _of_length(_lines(layer, features), layer.min_length_m, layer.max_length_m or np.inf)
            if not len(lines):
                raise InputError(f"{features.source}: no feature has the length that {layer.name!r} asks for")
            return factor, fields.distance_m(lines, grid)
        case sources.BuffersLayer():
            return _buffers(layer, factor, _lines(layer, features), grid)
        case sources.BlastLayer():
            distance = np.maximum(fields.distance_m(features.geometries, grid), grid.cell_m / 2)
            return factor, sadovsky_cm_s(distance, layer.charge_kg, layer.k, layer.alpha)
        case sources.PointsLayer():
            return factor, fields.on_grid(_interpolation(layer, features), grid)
        case sources.RainLayer():
            rain = fields.on_grid(fields.idw(*_seasonal_rain_mm(layer, features)), grid)
            return factor, erosivity(rain) if layer.kind == "erosivity" else rain


def features_near(source: sources.Source, study: Study, grid: Grid) -> Features:
    features = features_on(grid, source, study)
    frame = shapely.box(*grid.bounds)
    if not shapely.dwithin(features.geometries, frame, _FARTHEST * np.sqrt(frame.area)).any():
        raise InputError(f"{features.source}: lies nowhere near the DEM; check its coordinate system (crs =)")
    return features


def sadovsky_cm_s(distance_m: np.ndarray, charge_kg: float, k: float, alpha: float) -> np.ndarray:
    return k * (charge_kg ** (1 / 3) / distance_m) ** alpha


def erosivity(annual_mm: np.ndarray) -> np.ndarray:
    """Renard and Freimund's estimate of the R factor, in MJ mm / (ha h yr)."""
    wet = 587.8 - 1.219 * annual_mm + 0.004105 * annual_mm**2
    return np.where(annual_mm <= 850, 0.0483 * annual_mm**1.61, wet)


def known_points(features: Features, column: str) -> tuple[np.ndarray, np.ndarray]:
    values = features.numbers(column)
    known = np.isfinite(values)
    if not known.any():
        raise InputError(f"{features.source}, column {column!r}: holds no numbers")
    return features.xy[known], values[known]


def _numeric(layer: sources.NumericLayer, study: Study, grid: Grid) -> np.ndarray:
    if layer.column is None:
        return read_aligned(study.path(layer.file), grid, layer.band)
    features = features_near(layer, study, grid)
    return _paint(features, features.numbers(layer.column), grid)


def _categorical(
    layer: sources.CategoricalLayer, factor: Factor, study: Study, grid: Grid
) -> tuple[Factor, np.ndarray]:
    path = study.path(layer.file)
    if layer.column is not None:
        features = features_near(layer, study, grid)
        names, codes = categorise(features.texts(layer.column), str(path))
        values = _paint(features, codes, grid)
    elif is_raster(path) or not path.exists():
        values = read_aligned(path, grid, layer.band, "nearest")
        known = np.isfinite(values)
        codes = np.sort(pd.unique(values[known]))
        if len(codes) > MAX_CATEGORIES:
            raise InputError(f'{path}: more than {MAX_CATEGORIES} different values; is it kind = "numeric"?')
        names, values[known] = tuple(as_text(code) for code in codes), np.searchsorted(codes, values[known])
    else:
        raise InputError(f"{path}: is not a raster, so layer {layer.name!r} needs the column of its classes")
    given = {plain(name): weight for name, weight in layer.weights.items()}
    if given and (missing := [name for name in names if plain(name) not in given]):
        raise InputError(f"{study.source}: layer {layer.name!r} has no weight for {', '.join(missing)}")
    weights = tuple(given[plain(name)] for name in names) if given else ()
    return replace(factor, categories=names, weights=weights), values


def _paint(features: Features, values: np.ndarray, grid: Grid) -> np.ndarray:
    if (shapely.get_dimensions(features.geometries) < 2).any():
        raise InputError(f'{features.source}: needs polygons; for points use kind = "idw" or "kriging"')
    painted = np.append(values, np.nan).astype(np.float32)[burn(features.geometries, grid)]
    if np.isnan(painted).all():
        raise InputError(f"{features.source}: has no values over the DEM; check its coordinate system")
    return painted


def _lines(layer: sources.LinesLayer, features: Features) -> np.ndarray:
    if layer.contacts is None:
        return features.geometries
    kinds = np.array([*map(plain, features.texts(layer.contacts))])
    rocks = np.asarray(features.frame.geometry.groupby(kinds).agg(shapely.union_all))
    # Digitised neighbours rarely share their vertices exactly, so a small gap still counts as a contact.
    gap = 1e-4 * np.sqrt(shapely.area(rocks).sum())
    first, second = shapely.STRtree(rocks).query(rocks, "dwithin", gap)
    first, second = rocks[first[first < second]], rocks[second[first < second]]
    contacts = shapely.intersection(shapely.boundary(first), shapely.buffer(second, gap))
    if not (shapely.length(contacts) > 0).any():
        raise InputError(f"{features.source}: no two polygons that differ in {layer.contacts!r} touch")
    return contacts[shapely.length(contacts) > 0]


def _of_length(lines: np.ndarray, low: float, high: float) -> np.ndarray:
    length = shapely.length(lines)
    return lines[(length >= low) & (length < high)]


def _buffers(
    layer: sources.BuffersLayer, factor: Factor, lines: np.ndarray, grid: Grid
) -> tuple[Factor, np.ndarray]:
    """Where belts overlap, the one of greatest weight holds."""
    classes = sorted(layer.belts, key=lambda belts: belts.min_length_m)
    names, weights = ["outside"], [0.0]
    codes = np.zeros(grid.shape, np.uint8)
    for belts, longest in zip(classes, [*(c.min_length_m for c in classes[1:]), np.inf], strict=True):
        prefix = f"length from {belts.min_length_m:g} m: " if len(classes) > 1 else ""
        first, width, count = len(names), belts.width_m, len(belts.weights)
        names += [f"{prefix}{belt * width:g} to {(belt + 1) * width:g} m" for belt in range(count)]
        weights += belts.weights
        if len(chosen := _of_length(lines, belts.min_length_m, longest)):
            belt = fields.distance_m(chosen, grid) // width
            offered = np.where(belt < count, first + belt, 0).astype(np.uint8)
            weight_of = np.array(weights, np.float32)
            codes = np.where(weight_of[offered] > weight_of[codes], offered, codes)
    return replace(factor, categories=tuple(names), weights=tuple(weights)), codes


def _interpolation(layer: sources.PointsLayer, features: Features) -> fields.Field:
    points, values = known_points(features, layer.column)
    if layer.kind == "idw":
        return fields.idw(points, values)
    if not 5 <= len(points) <= fields.MAX_KRIGING_POINTS:
        limits = f"from 5 to {fields.MAX_KRIGING_POINTS:,} points, not {len(points):,}"
        raise InputError(f'{features.source}: kriging takes {limits}; use kind = "idw"')
    return fields.kriging(points, values)


def _seasonal_rain_mm(layer: sources.RainLayer, features: Features) -> tuple[np.ndarray, np.ndarray]:
    """Each gauge's position, and its mean total over the season, from daily readings."""
    (x, y), days = features.xy.T, features.dates(layer.date_column)
    daily = pd.DataFrame({"x": x, "y": y, "day": days.normalize(), "mm": features.numbers(layer.column)})
    if (daily.mm < 0).any():
        raise InputError(f"{features.source}: rain of {daily.mm.min():g} mm; leave missing readings blank")
    if daily.duplicated(["x", "y", "day"]).any():
        raise InputError(f"{features.source}: a gauge has two readings on one day; give daily totals")
    daily = daily.dropna()
    daily = daily.assign(year=daily.day.dt.year, month=daily.day.dt.month, days=daily.day.dt.days_in_month)
    monthly = daily.groupby(["x", "y", "year", "month"]).agg(
        rate=("mm", "mean"), read=("mm", "size"), days=("days", "first")
    )
    totals = (monthly.rate * monthly.days)[monthly.days - monthly.read <= MAX_MISSING_DAYS]
    usual = totals.groupby(["x", "y", "month"]).mean().unstack().reindex(columns=sorted(set(layer.months)))
    season = usual.dropna().sum(axis=1)
    if season.empty:
        raise InputError(f"{features.source}: no gauge has daily readings through every month of the season")
    return np.array(season.index.tolist()), season.to_numpy()
