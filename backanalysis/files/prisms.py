"""Readings of survey prisms, and how far one moved between two dates."""

from dataclasses import dataclass
from datetime import date, datetime, time
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backanalysis.errors import InputError
from backanalysis.events import Note, emit
from backanalysis.files.tables import Table, header_key, read_table

METRES_PER_UNIT = {"m": 1.0, "mm": 0.001, "cm": 0.01, "ft": 0.3048}
TIMES = ("timestamp_local", "timestamp", "datetime", "date", "time")
NAMES = ("prism", "prism_id", "prism_name", "point", "point_id", "target")
MOVEMENTS = ("movement_3d", "displacement_3d", "total_movement", "movement", "displacement")
AXES = (("easting", "east", "x"), ("northing", "north", "y"), ("elevation", "rl", "z"))


@dataclass(frozen=True)
class Displacement:
    """Movement between two readings. `vector_m` is east, north and up, if the file has coordinates."""

    distance_m: float
    vector_m: tuple[float, ...] | None
    start: datetime
    end: datetime


@dataclass(frozen=True)
class Prism:
    """Readings in order of time: rows of coordinates, or of distance from a reference position."""

    source: str
    times: tuple[datetime, ...]
    readings_m: NDArray[Any]

    def displacement(self, start: date | None = None, end: date | None = None) -> Displacement:
        """From the first reading in the period to the last. A date stands for the whole of its day."""
        opens, closes = _moment(start or date.min, time.min), _moment(end or date.max, time.max)
        inside = [index for index, moment in enumerate(self.times) if opens <= moment <= closes]
        if len(inside) < 2:
            raise InputError(
                f"{self.source}: fewer than two readings lie between start and end; "
                f"the file runs from {self.times[0]} to {self.times[-1]}"
            )
        first, last = inside[0], inside[-1]
        change = self.readings_m[last] - self.readings_m[first]
        vector = tuple(change.tolist()) if len(change) == 3 else None
        return Displacement(float(np.linalg.norm(change)), vector, self.times[first], self.times[last])


def read_prism(path: Path, name: str | None = None) -> Prism:
    """`name` picks one prism from a file that has a column of names."""
    table = read_table(path, TIMES + NAMES)
    readings, times = _readings(table), _times(table)
    rows = _rows_of(table, name)
    usable = [row for row in rows if np.isfinite(readings[row]).all()]
    if not usable:
        raise InputError(f"{table.source}: no readings")
    if missed := len(rows) - len(usable):
        emit(Note(f"{table.source}: left out {missed} rows with a missing reading", warning=True))
    usable.sort(key=times.__getitem__)
    return Prism(table.source, tuple(times[row] for row in usable), readings[usable])


def _moment(day: date, default: time) -> datetime:
    return day.replace(tzinfo=None) if isinstance(day, datetime) else datetime.combine(day, default)


def _times(table: Table) -> list[datetime]:
    column, clock = table.require(*TIMES), table.find("time")
    times = [moment.replace(tzinfo=None) for moment in table.times(column)]
    if clock is None or clock == column:
        return times
    clocks = table.convert(clock, lambda cell: _time_of_day(str(cell)))
    return [datetime.combine(day, of_day) for day, of_day in zip(times, clocks, strict=True)]


def _time_of_day(text: str) -> time:
    from dateutil.parser import parse

    if ":" not in text:
        raise ValueError(f"{text!r} is not a time of day, such as 14:30")
    return parse(text).time()


def _rows_of(table: Table, name: str | None) -> list[int]:
    column = table.find(*NAMES)
    if column is None:
        return list(range(len(table)))
    names = table.texts(column)
    known = sorted(set(names))
    if name not in known and (name is not None or len(known) > 1):
        raise InputError(f"{table.source}: no prism is called {name!r}; it holds {', '.join(known):.300}")
    return [row for row, found in enumerate(names) if name in (found, None)]


def _readings(table: Table) -> NDArray[Any]:
    axes = [_metres(table, names, bare_is_metres=True) for names in AXES]
    if all(axis is not None for axis in axes):
        return np.array(axes).T
    if (movement := _metres(table, MOVEMENTS, bare_is_metres=False)) is not None:
        return movement[:, None]
    bare = {header_key(name) for name in MOVEMENTS}.intersection(map(header_key, table.headers))
    raise InputError(
        f"{table.source}: the movement has no unit; call its column movement_mm or movement_m"
        if bare
        else f"{table.source}: needs columns easting_m, northing_m and elevation_m, or movement_mm"
    )


def _metres(table: Table, names: tuple[str, ...], bare_is_metres: bool) -> NDArray[Any] | None:
    for unit, metres in (METRES_PER_UNIT | ({"": 1.0} if bare_is_metres else {})).items():
        if (column := table.find(*(f"{name}_{unit}" for name in names))) is not None:
            return table.numbers(column, blank_ok=True) * metres
    return None
