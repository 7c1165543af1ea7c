"""A study's located records, whether they come as a vector file or as a table with coordinates."""

from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
from pyproj.exceptions import CRSError
from rasterio.crs import CRS

from backanalysis.errors import InputError
from backanalysis.files.rasters import TABLE_SUFFIXES, Grid, is_no_data
from backanalysis.files.tables import Table, read_table
from backanalysis.files.vectors import in_crs, read_vector
from backanalysis.susceptibility.sources import Located, Source
from backanalysis.susceptibility.study import Study

_EAST = ("x", "east", "easting", "x (m)", "easting (m)", "point x", "x coord")
_NORTH = ("y", "north", "northing", "y (m)", "northing (m)", "point y", "y coord")
_LONGITUDE, _LATITUDE = ("longitude", "lon", "long", "lng"), ("latitude", "lat")


@dataclass(frozen=True)
class Features:
    """Geometries and their attributes. A table's own cells are kept, so that errors can name their line."""

    source: str
    frame: gpd.GeoDataFrame
    table: Table | None = None

    @property
    def geometries(self) -> np.ndarray:
        return np.asarray(self.frame.geometry.values)

    @property
    def xy(self) -> np.ndarray:
        return self.frame.geometry.representative_point().get_coordinates().to_numpy()

    @property
    def columns(self) -> list[str]:
        return [name for name in self.frame.columns if name != self.frame.geometry.name]

    def column(self, name: str) -> str:
        if self.table is not None:
            return self.table.headers[self.table.require(name)]
        alike = [known for known in self.columns if known.casefold() == name.casefold()]
        if not alike:
            known = ", ".join(self.columns[:40]) or "none"
            raise InputError(f"{self.source}: has no column {name!r}; it has {known}")
        return name if name in alike else alike[0]

    def numbers(self, name: str) -> np.ndarray:
        """Blank cells, and marks such as -9999, are NaN."""
        if self.table is not None:
            values = self.table.numbers(self.table.require(name), blank_ok=True)
        else:
            try:
                values = pd.to_numeric(self.frame[self.column(name)]).to_numpy(float, na_value=np.nan)
            except (ValueError, TypeError) as error:
                raise InputError(f"{self.source}, column {name!r}: {error}") from None
        return np.where(is_no_data(values), np.nan, values)

    def texts(self, name: str) -> np.ndarray:
        """Blank cells are empty, and the number 2.0 is "2"."""
        values = self.frame[self.column(name)]
        return np.array(["" if pd.isna(value) else as_text(value) for value in values], object)

    def dates(self, name: str) -> pd.DatetimeIndex:
        if self.table is not None:
            return pd.DatetimeIndex(self.table.times(self.table.require(name)))
        try:
            dates = pd.to_datetime(self.texts(name), format="ISO8601", utc=True)
        except ValueError:
            raise InputError(f"{self.source}, column {name!r}: write dates as 2024-01-31") from None
        return dates.tz_localize(None)

    def flags(self, name: str) -> np.ndarray | None:
        """The column as 1, 0 and NaN for a blank, if that is all it holds."""
        words = {"1": 1.0, "true": 1.0, "yes": 1.0, "0": 0.0, "false": 0.0, "no": 0.0, "": np.nan}
        texts = [text.casefold() for text in self.texts(name)]
        return np.array([words[text] for text in texts]) if set(texts) <= set(words) else None


def as_text(value: object) -> str:
    return f"{value:.15g}" if isinstance(value, float | np.floating) else str(value).strip()


def features_on(grid: Grid, source: Source, study: Study) -> Features:
    return read_features(study.path(source.file), source, grid.crs, grid.file_crs)


def read_features(path: Path, source: Source, crs: CRS | None, assumed: CRS | None = None) -> Features:
    """In `crs`; with none, in the file's own coordinates."""
    declared = source.crs if isinstance(source, Located) else None
    table = None
    if path.suffix.lower() in TABLE_SUFFIXES:
        x, y = (source.x, source.y) if isinstance(source, Located) else (None, None)
        table = read_table(path, expect=(x or "x", y or "y", *_EAST, *_NORTH, *_LONGITUDE, *_LATITUDE))
        frame = _points(table, x, y)
    else:
        frame = read_vector(path, None, source.layer)
    if declared:
        try:
            frame = frame.set_crs(declared, allow_override=True)
        except CRSError:
            raise InputError(f"{path}: crs = {declared!r} is not a known coordinate system") from None
    return Features(str(path), in_crs(frame, crs, str(path), assumed), table)


def _points(table: Table, x: str | None, y: str | None) -> gpd.GeoDataFrame:
    if not len(table):
        raise InputError(f"{table.source}: has no rows")
    east = table.require(x) if x else table.find(*_EAST, *_LONGITUDE)
    north = table.require(y) if y else table.find(*_NORTH, *_LATITUDE)
    if east is None or north is None:
        headers = ", ".join(table.headers) or "no header row"
        raise InputError(
            f"{table.source}: no coordinates among its columns ({headers}); "
            "head them x and y, or longitude and latitude, or name them with x = and y = in a study file"
        )
    points = gpd.points_from_xy(table.numbers(east), table.numbers(north))
    others = [name for at, name in enumerate(table.headers) if name and at not in (east, north)]
    frame = {name: _cells(table, name) for name in others}
    degrees = east == table.find(*_LONGITUDE)
    return gpd.GeoDataFrame(frame, geometry=points, crs="EPSG:4326" if degrees else None)


def _cells(table: Table, name: str) -> np.ndarray | list[str]:
    """A slip in a column of numbers is reported only if that column is used."""
    try:
        return table.numbers(name, blank_ok=True)
    except InputError:
        return table.texts(name)
