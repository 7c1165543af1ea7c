"""Readings of survey prisms, and how far one moved between two dates."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime, time
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backanalysis.errors import InputError
from backanalysis.events import Note, emit
from backanalysis.files.layout import header_key
from backanalysis.files.tables import Table, read_table

MAX_READINGS = 1_000_000
MAX_STEP_M = 20.0  # No prism survives more between two readings.
METRES_PER_UNIT = {"m": 1.0, "mm": 0.001, "cm": 0.01, "ft": 0.3048}
TIMES = ("timestamp_local", "timestamp", "datetime", "date", "time")
NAMES = ("prism", "prism_id", "prism_name", "point", "point_id", "target")
LOOSE_NAMES = ("name", "id", "pointname", "targetid", "targetname", "marker")
MOVEMENTS = ("movement_3d", "displacement_3d", "total_movement", "movement", "displacement")
AXES = (("easting", "east", "x"), ("northing", "north", "y"), ("elevation", "rl", "height", "z"))
CHANGES = (("de", "deast", "dx"), ("dn", "dnorth", "dy"), ("dz", "dh", "drl", "dup"))
_READINGS = tuple(chain(MOVEMENTS, *AXES, *CHANGES))
_HEADERS = (*TIMES, *NAMES, *(f"{name}_{unit}" for name in _READINGS for unit in ("", *METRES_PER_UNIT)))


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
    lines: tuple[int, ...]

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
        self._refuse_jumps(first, last)
        change = self.readings_m[last] - self.readings_m[first]
        vector = tuple(change.tolist()) if len(change) == 3 else None
        return Displacement(float(np.linalg.norm(change)), vector, self.times[first], self.times[last])

    def _refuse_jumps(self, first: int, last: int) -> None:
        steps = np.linalg.norm(np.diff(self.readings_m[first : last + 1], axis=0), axis=1)
        if (jumps := np.flatnonzero(steps > MAX_STEP_M)).size:
            at = first + jumps[0]
            raise InputError(
                f"{self.source}, lines {self.lines[at]} and {self.lines[at + 1]}: a jump of "
                f"{steps[jumps[0]]:,.0f} m; leave a missed reading empty, name different prisms in a column "
                "called prism, or set start and end to leave it out"
            )


def read_prism(path: Path, name: str | None = None) -> Prism:
    """`name` picks one prism from a file that has a column of names, or a sheet for each."""
    table = _one_prism(read_table(path, _HEADERS, MAX_READINGS, sheet=name), name)
    readings, times = _readings(table), _times(table)
    usable = np.flatnonzero(np.isfinite(readings).all(axis=1)).tolist()
    if not usable:
        raise InputError(f"{table.source}: no row holds a whole reading")
    if missed := len(table) - len(usable):
        emit(Note(f"{table.source}: left out {missed} rows with a missing reading", warning=True))
    if times[0] > times[-1]:  # Newest first, as readings that share a date then are too.
        usable.reverse()
    usable.sort(key=times.__getitem__)
    lines = tuple(table.lines[row] for row in usable)
    return Prism(table.source, tuple(times[row] for row in usable), readings[usable], lines)


def _moment(day: date, default: time) -> datetime:
    return day.replace(tzinfo=None) if isinstance(day, datetime) else datetime.combine(day, default)


def _times(table: Table) -> list[datetime]:
    column, clock = table.require(*TIMES), table.find("time")
    times = table.times(column)
    if clock is None or clock == column:
        return times
    clocks = table.convert(clock, cache(lambda cell: _time_of_day(str(cell))))
    return [datetime.combine(day, of_day) for day, of_day in zip(times, clocks, strict=True)]


def _time_of_day(text: str) -> time:
    from dateutil.parser import parse

    if ":" in text:
        with suppress(ValueError, OverflowError):
            return parse(text, ignoretz=True).time()
    raise ValueError(f"{text!r:.60} is not a time of day, such as 14:30")


def _one_prism(table: Table, name: str | None) -> Table:
    column = _name_column(table, name)
    if column is None or not len(table):
        return table
    names = table.texts(column)
    if "" in names:
        raise table.error(names.index(""), column, "the prism's name is missing; give it on every row")
    known = sorted(set(names))
    # One prism may be typed as P1 and as p1, or else those are two; only the user knows which.
    alike = known if name is None else [each for each in known if _same_name(each, name)]
    if len(alike) != 1:
        cause = f"{'several prisms fit' if alike else 'no prism is called'} {name!r}"
        raise InputError(f"{table.source}: {cause}; it holds {', '.join(known):.300}")
    own = [row for row, found in enumerate(names) if found == alike[0]]
    return replace(table, rows=[table.rows[row] for row in own], lines=[table.lines[row] for row in own])


def _same_name(first: str, second: str) -> bool:
    return first.casefold().replace(" ", "") == second.casefold().replace(" ", "")


def _name_column(table: Table, name: str | None) -> int | None:
    """The column with a usual header or, failing that, any column of text that holds the name."""
    if (column := table.find(*NAMES)) is not None:
        return column
    texts = [column for column in range(len(table.headers)) if not table.is_numeric(column)]
    for column in texts if name else ():
        if any(_same_name(each, str(name)) for each in set(table.texts(column))):
            return column
    return next((column for column in texts if header_key(table.headers[column]) in LOOSE_NAMES), None)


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
