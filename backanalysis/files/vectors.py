"""Points, lines and polygons in and out, and between them and a grid."""

import json
import re
import shutil
import warnings
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from pyogrio.util import vsi_path
from pyproj.exceptions import CRSError
from rasterio import features
from rasterio.crs import CRS

from backanalysis.errors import InputError
from backanalysis.events import Note, emit
from backanalysis.files.local import check_vector, offline
from backanalysis.files.rasters import Grid
from backanalysis.files.styles import Classes, vector_style

MAX_FEATURES = 5_000_000
# What GDAL warns of, and loses nothing by, or what is reported here in other words.
_HARMLESS = re.compile(r"Several features with id|Non closed ring|Measured \(M\)|NULL geometry|as JSON")


def read_vector(
    path: Path, crs: CRS | None, layer: str | None = None, assumed: CRS | None = None, whole: bool = False
) -> gpd.GeoDataFrame:
    """Valid, flat geometries in `crs`. A file that names no system is in `assumed`, or else in `crs`.

    Features with no geometry are left out, or refused if the file is needed `whole`.
    """
    check_vector(path)
    try:
        with _offline(), warnings.catch_warnings(record=True, action="always") as caught:
            frame = _read_layer(path, layer)
    except (DataSourceError, DataLayerError, UnicodeDecodeError, json.JSONDecodeError) as error:
        raise InputError(f"{path}: cannot be read as points, lines or polygons: {error}") from None
    said = (str(each.message) for each in caught if each.category in (RuntimeWarning, UserWarning))
    if doubt := next((text for text in said if not _HARMLESS.search(text)), None):
        emit(Note(f"{path}: GDAL says: {doubt:.300}", warning=True))
    blank = shapely.is_missing(frame.geometry.values) | frame.geometry.is_empty
    if blank.all():
        raise InputError(f"{path}: holds no points, lines or polygons")
    if whole and blank.any():
        raise InputError(f"{path}: feature {blank.argmax() + 1} has no usable shape; redraw or delete it")
    if blank.any():
        emit(Note(f"{path}: {blank.sum()} features have no geometry and are left out", warning=True))
    frame = frame[~blank].reset_index(drop=True)
    points, owners = shapely.get_coordinates(frame.geometry.values, return_index=True)
    if len(faulty := owners[~np.isfinite(points).all(axis=1)]):
        raise InputError(f"{path}: feature {faulty[0] + 1} has a coordinate that is not a number")
    frame.geometry = frame.geometry.make_valid()
    return in_crs(frame, crs, str(path), assumed)


@contextmanager
def _offline() -> Iterator[None]:
    """pyogrio has a GDAL of its own, whose options hold for the whole process."""
    with offline() as options:
        before = {name: pyogrio.get_gdal_config_option(name) for name in options}
        pyogrio.set_gdal_config_options(options)
        try:
            yield
        finally:
            pyogrio.set_gdal_config_options(before)


def _read_layer(path: Path, layer: str | None) -> gpd.GeoDataFrame:
    file = path.absolute()
    if not vsi_path(file).endswith(str(file)):  # pyogrio would take it for an archive, and read another file.
        raise InputError(f"{file}: GDAL cannot open a path with ! or ; in it; rename the file or its folder")
    names = [name for name, geometry in pyogrio.list_layers(file) if geometry]
    if not names:
        raise InputError(f"{path}: holds no points, lines or polygons")
    if (layer is None and len(names) > 1) or (layer is not None and layer not in names):
        raise InputError(f"{path}: its layers are {', '.join(names)}; name one with layer = in a study file")
    info = pyogrio.read_info(file, layer or names[0], force_feature_count=True)
    if info["features"] > MAX_FEATURES:
        raise InputError(f"{path}: more than the limit of {MAX_FEATURES:,} features")
    if info["driver"] == "GeoJSON" and path.suffix.lower() in (".geojson", ".json"):
        _check_feature_types(path, info["features"])
    return pyogrio.read_dataframe(file, layer or names[0], force_2d=True, on_invalid="fix")


def _check_feature_types(path: Path, count: int) -> None:
    """GDAL passes over a GeoJSON feature whose type is missing or misspelt, without a word."""

    def without_shapes(members: dict[str, Any]) -> dict[str, Any]:
        return {key: members[key] for key in ("type", "features") if key in members}

    listed = json.loads(path.read_bytes(), object_hook=without_shapes, strict=False).get("features") or ()
    for number, feature in enumerate(listed if len(listed) > count else (), 1):
        if isinstance(feature, dict) and feature.get("type") != "Feature":
            raise InputError(f'{path}: feature {number} must have "type": "Feature", spelt just so')


def in_crs(
    frame: gpd.GeoDataFrame, crs: CRS | None, source: str, assumed: CRS | None = None
) -> gpd.GeoDataFrame:
    known = frame.crs is not None and (frame.crs.is_projected or frame.crs.is_geographic)
    # GeoJSON claims degrees even when it holds a mine grid's metres.
    mislabelled = known and frame.crs.is_geographic and np.abs(frame.total_bounds).max() > 360
    if not known or mislabelled:
        own = assumed or crs
        frame = frame.set_crs(own.to_wkt() if own else None, allow_override=True)
    if crs is None:
        return frame
    try:
        return frame.to_crs(crs.to_wkt())
    except CRSError as error:
        raise InputError(f"{source}: cannot be moved to the DEM's coordinate system: {error}") from None


def burn(geometries: np.ndarray, grid: Grid, touched: bool = False) -> np.ndarray:
    """For each cell, the position of the geometry that covers its centre (or touches it), or -1."""
    shapes = ((geometry, index) for index, geometry in enumerate(geometries))
    return features.rasterize(
        shapes, grid.shape, fill=-1, transform=grid.transform, all_touched=touched, dtype="int32"
    )


def outline(labels: np.ndarray, grid: Grid) -> gpd.GeoSeries:
    """The outline of each label of zero or more, indexed by label."""
    labels = labels.astype(np.int32, copy=False)
    # Kept as bare numbers, since a speckled map has a great many polygons.
    points, ring_ends, polygon_ends, owners = array("d"), [0], [0], []
    for shape, label in features.shapes(labels, labels >= 0, transform=grid.transform):
        for ring in shape["coordinates"]:
            points.extend(chain.from_iterable(ring))
            ring_ends.append(len(points) // 2)
        polygon_ends.append(len(ring_ends) - 1)
        owners.append(int(label))
    present, owner = np.unique(owners, return_inverse=True)
    outlines = []
    if owners:
        offsets, order = (np.array(ring_ends), np.array(polygon_ends)), np.argsort(owner, kind="stable")
        parts = shapely.from_ragged_array(shapely.GeometryType.POLYGON, np.reshape(points, (-1, 2)), offsets)
        outlines = shapely.multipolygons(parts[order], indices=owner[order])
    return gpd.GeoSeries(outlines, present.astype(int), crs=grid.crs.to_wkt() if grid.crs else None)


def write_vector(path: Path, frame: gpd.GeoDataFrame, style: Classes | None = None) -> None:
    """A GeoPackage of one layer, with the style that QGIS loads by default."""
    # Built elsewhere: pyogrio cuts a path at a "!", and SQLite's locks fail on some network drives.
    with TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")
        package = Path(folder, "layer.gpkg")
        pyogrio.write_dataframe(frame, package, layer=path.stem)
        if style is not None:
            qml = vector_style(style, points=bool((frame.geom_type == "Point").all()))
            pyogrio.write_dataframe(_style_table(path.stem, style.title, qml), package, layer="layer_styles")
        shutil.copyfile(package, path)


def _style_table(layer: str, title: str, qml: str) -> pd.DataFrame:
    row = {
        "f_table_catalog": "",
        "f_table_schema": "",
        "f_table_name": layer,
        "f_geometry_column": "geom",
        "styleName": "default",
        "styleQML": qml,
        "styleSLD": "",
        "useAsDefault": True,
        "description": title,
        "owner": "",
        "ui": "",
        "update_time": pd.Timestamp.now("UTC").floor("s"),
    }
    return pd.DataFrame([row])
