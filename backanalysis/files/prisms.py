"""Readings of survey prisms, and how far one moved between two dates."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime, time
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backanalysis.errors import InputError
from backanalysis.events import Note, emit
from backanalysis.files.tables import Table, read_table

MAX_READINGS = 1_000_000
METRES_PER_UNIT = {"m": 1.0, "mm": 0.001, "cm": 0.01, "ft": 0.3048}
TIMES = ("timestamp_local", "timestamp", "datetime", "date", "time")
NAMES = ("prism", "prism_id", "prism_name", "point", "point_id", "target")
MOVEMENTS = ("movement_3d", "displacement_3d", "total_movement", "movement", "displacement")
AXES = (("easting", "east", "x"), ("northing", "north", "y"), ("elevation", "rl", "height", "z"))
CHANGES = (("de", "deast", "dx"), ("dn", "dnorth", "dy"), ("dz", "dh", "drl", "dup"))


@dataclass(frozen=True)
class Displacement:
    """Movement between two readings. `vector_m` is east, north and up, if the file has coordinates."""

    distance_m: float
    vector_m: tuple[float, ...] | None
    start: datetime
    end: datetime


@dataclass(frozen=True)
class Prism:
    """Readings in order of time: rows of east, north and up, or of distance from a reference position."""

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
    table = _one_prism(read_table(path, TIMES + NAMES, MAX_READINGS), name)
    readings, times = _readings(table), _times(table)
    usable = np.flatnonzero(np.isfinite(readings).all(axis=1)).tolist()
    if not usable:
        raise InputError(f"{table.source}: no row holds a whole reading")
    if missed := len(table) - len(usable):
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

    if ":" in text:
        with suppress(ValueError, OverflowError):
            return parse(text).time()
    raise ValueError(f"{text!r:.60} is not a time of day, such as 14:30")


def _one_prism(table: Table, name: str | None) -> Table:
    column = table.find(*NAMES)
    if column is None or not len(table):
        return table
    names = table.texts(column)
    known = sorted(set(names))
    if name not in known and (name is not None or len(known) > 1):
        raise InputError(f"{table.source}: no prism is called {name!r}; it holds {', '.join(known):.300}")
    own = [row for row, found in enumerate(names) if name in (found, None)]
    return replace(table, rows=[table.rows[row] for row in own], lines=[table.lines[row] for row in own])


def _readings(table: Table) -> NDArray[Any]:
    """Coordinates that never change are only the prism's address, if the file has other readings."""
    found = []
    for columns in (AXES, CHANGES, (MOVEMENTS,)):
        values = [_metres(table, names, bare_is_metres=columns is AXES) for names in columns]
        if all(each is not None for each in values):
            found.append(readings := np.array(values).T)
            if len(np.unique(readings[np.isfinite(readings).all(axis=1)], axis=0)) > 1:
                return readings
    for name in (*MOVEMENTS, *CHANGES[0], *CHANGES[1], *CHANGES[2]):
        if (bare := table.find(name)) is not None:
            raise InputError(f"{table.source}: {table.headers[bare]!r} has no unit; call it, say, {name}_mm")
    if not found:
        raise InputError(
            f"{table.source}: needs columns easting_m, northing_m and elevation_m; or de_mm, dn_mm and "
            "dz_mm; or movement_mm"
        )
    return found[0]


def _metres(table: Table, names: tuple[str, ...], bare_is_metres: bool) -> NDArray[Any] | None:
    for unit, metres in (METRES_PER_UNIT | ({"": 1.0} if bare_is_metres else {})).items():
        if (column := table.find(*(f"{name}_{unit}" for name in names))) is not None:
            return table.numbers(column, blank_ok=True) * metres
    return None
