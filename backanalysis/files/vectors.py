"""Points, lines and polygons in and out, and between them and a grid."""

import warnings
from itertools import chain
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj.exceptions import CRSError
from rasterio import features
from rasterio.crs import CRS

from backanalysis.errors import InputError
from backanalysis.events import Note, emit
from backanalysis.files.rasters import Grid
from backanalysis.files.styles import Classes, vector_style

MAX_FEATURES = 5_000_000
_STYLES = "layer_styles"


def read_vector(
    path: Path, crs: CRS | None, layer: str | None = None, assumed: CRS | None = None
) -> gpd.GeoDataFrame:
    """Valid, flat geometries in `crs`. A file that names no system is in `assumed`, or else in `crs`."""
    if not path.exists():
        raise InputError(f"{path}: no such file")
    try:
        names = [name for name, geometry in pyogrio.list_layers(path) if geometry]
        if not names:
            raise InputError(f"{path}: holds no points, lines or polygons")
        if (layer is None and len(names) > 1) or (layer is not None and layer not in names):
            raise InputError(
                f"{path}: its layers are {', '.join(names)}; name one with layer = in a study file"
            )
        if pyogrio.read_info(path, layer or names[0])["features"] > MAX_FEATURES:
            raise InputError(f"{path}: more than the limit of {MAX_FEATURES:,} features")
        frame = pyogrio.read_dataframe(path, layer or names[0], force_2d=True, on_invalid="fix")
    except (DataSourceError, DataLayerError) as error:
        raise InputError(f"{path}: cannot be read as points, lines or polygons: {error}") from None
    blank = shapely.is_missing(frame.geometry.values) | frame.geometry.is_empty
    if blank.all():
        raise InputError(f"{path}: holds no points, lines or polygons")
    if blank.any():
        emit(Note(f"{path}: {blank.sum()} features have no geometry and are left out", warning=True))
    frame = frame[~blank].reset_index(drop=True)
    frame.geometry = frame.geometry.make_valid()
    return in_crs(frame, crs, str(path), assumed)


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
    parts = sorted(features.shapes(labels, labels >= 0, transform=grid.transform), key=lambda part: part[1])
    present, counts = np.unique([int(label) for _, label in parts], return_counts=True)
    polygons = [shape["coordinates"] for shape, _ in parts]
    rings = list(chain.from_iterable(polygons))
    # All at once, since a speckled map has a great many polygons.
    points = np.array(list(chain.from_iterable(rings)), float).reshape(-1, 2)
    offsets = [np.cumsum([0, *sizes]) for sizes in (map(len, rings), map(len, polygons), counts)]
    outlines = shapely.from_ragged_array(shapely.GeometryType.MULTIPOLYGON, points, offsets) if parts else []
    return gpd.GeoSeries(outlines, present.astype(int), crs=grid.crs.to_wkt() if grid.crs else None)


def write_vector(path: Path, frame: gpd.GeoDataFrame, style: Classes | None = None) -> None:
    """A GeoPackage of one layer, with the style that QGIS loads by default."""
    path.unlink(missing_ok=True)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")
        pyogrio.write_dataframe(frame, path, layer=path.stem, driver="GPKG")
    if style is not None:
        row = {
            "f_table_catalog": "",
            "f_table_schema": "",
            "f_table_name": path.stem,
            "f_geometry_column": "geom",
            "styleName": "default",
            "styleQML": vector_style(style, points=bool((frame.geom_type == "Point").all())),
            "styleSLD": "",
            "useAsDefault": True,
            "description": style.title,
            "owner": "",
            "ui": "",
            "update_time": pd.Timestamp.now("UTC").floor("s"),
        }
        pyogrio.write_dataframe(pd.DataFrame([row]), path, layer=_STYLES, driver="GPKG")
