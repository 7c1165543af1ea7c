"""Mapping sheets: Dips grids, old Dips text files and plain tables, read as dip and dip direction."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backanalysis.errors import InputError
from backanalysis.files import cells, compass
from backanalysis.files.layout import header_key
from backanalysis.files.sheets import read_text
from backanalysis.files.tables import Table, read_table

MAX_PLANES = 200_000

# Each convention's keyword in Dips, and the headers of its two columns.
CONVENTIONS = {
    "dip-direction": ("DIP/DIPDIRECTION", ("dip", "dip direction")),
    "strike-right": ("STRIKE/DIPR", ("strike right", "dip")),
    "strike-left": ("STRIKE/DIPL", ("strike left", "dip")),
    "trend-plunge": ("TREND/PLUNGE", ("trend", "plunge")),
}
DIPS = ("dip", "dip angle")
DIRECTIONS = ("dip direction", "dip dir", "dip azimuth", "ddir", "dd", "dip quadrant")
STRIKES = ("strike right", "strike left", "strike", "strike rhr", "rhr strike")
TRENDS, PLUNGES = ("trend", "pole trend"), ("plunge", "pole plunge")
PAIRS = ("dip/dip direction", "strike/dip", "orientation", "attitude")
UNPROCESSED = ("orient 1", "orient 2", "alpha", "beta")
_HEADERS = DIPS + DIRECTIONS + STRIKES + TRENDS + PLUNGES + PAIRS + UNPROCESSED

Array = NDArray[Any]


@dataclass(frozen=True)
class Orientations:
    """Planes about true north. `reading` says how the file was understood."""

    dip: Array
    dip_direction: Array
    quantity: Array
    lines: tuple[int, ...]
    reading: str


def read_orientations(
    path: Path, convention: str | None = None, declination_deg: float | None = None
) -> Orientations:
    """`convention` is needed only where the file leaves a doubt. Declination is positive to the east."""
    if convention is not None and convention not in CONVENTIONS:
        raise InputError(f"convention: {convention!r} is none of {', '.join(CONVENTIONS)}")
    if path.suffix.lower() == ".dip":
        table, stated = _dips_text(path)
        declination_deg = stated if declination_deg is None else declination_deg
    else:
        table = read_table(path, [spelling for name in _HEADERS for spelling in _spellings(name)], MAX_PLANES)
    if not 0 < len(table) <= MAX_PLANES:
        raise InputError(f"{path}: has {len(table):,} planes; it needs from 1 to the limit of {MAX_PLANES:,}")
    if not abs(declination := declination_deg or 0.0) <= 180:
        raise InputError(f"{path}: a declination of {declination:g} is outside -180 to 180")
    chosen = convention or _stated_convention(table)
    angles = _with_two_columns(table, chosen)
    dip, direction, used = _planes(angles, chosen)
    if convention and used in CONVENTIONS and used != convention:
        raise InputError(f"{path}: its headers mean {used}, but the convention given is {convention}")
    applied = f"declination of {declination:+g}° added" if declination else "no declination added"
    quantity = _quantity(table, len(angles))
    direction = (direction + declination) % 360
    return Orientations(dip, direction, quantity, tuple(angles.lines), f"{used}, {applied}")


def _spellings(name: str) -> tuple[str, ...]:
    return name, f"{name} deg", f"{name} degrees"


def _find(table: Table, names: tuple[str, ...]) -> int | None:
    return table.find(*(spelling for name in names for spelling in _spellings(name)))


def _stated_convention(table: Table) -> str | None:
    above = " ".join(table.preamble).upper()
    stated = [name for name, (keyword, _) in CONVENTIONS.items() if re.search(rf"\b{keyword}\b", above)]
    return stated[0] if len(stated) == 1 else None


def _with_two_columns(table: Table, convention: str | None) -> Table:
    """Name the columns of a table with no header, and part a column that holds both angles."""
    if _find(table, DIPS + PLUNGES) is not None:
        return table
    if _find(table, UNPROCESSED) is not None:
        raise InputError(
            f"{table.source}: its orientations are in mixed formats or are borehole angles, which need the "
            "traverse table; export a processed file from Dips"
        )
    if compass.split_pair("/".join(table.headers)):  # What looked like a header is a plane, such as N15E/65E.
        rows: list[list[cells.Cell]] = [[*table.headers], *table.rows]
        table = replace(table, headers=(), rows=rows, lines=[table.lines[0] - 1, *table.lines])
    column = _find(table, PAIRS)
    if column is None and len(table.rows[0]) == 1:
        column = 0
    if column is not None:
        key = header_key(table.headers[column]) if table.headers else ""
        if key.startswith("dipdipdirection"):
            convention = "dip-direction"
        elif key.startswith("strikedip") and convention in ("dip-direction", "trend-plunge"):
            raise InputError(f"{table.source}: its headers mean strike and dip, not {convention}")
        table = replace(table, headers=(), rows=table.convert(column, _halves))
    elif table.headers:
        raise InputError(
            f"{table.source}: needs columns for dip and dip direction, strike and dip, or trend and plunge; "
            f"it has {', '.join(map(repr, table.headers)):.300}"
        )
    return _named(table, convention)


def _halves(cell: cells.Cell) -> list[cells.Cell]:
    if not (pair := compass.split_pair(cells.text(cell))):
        raise ValueError(f"{cells.text(cell)!r:.40} is not an orientation, such as 65/105 or N15E/65E")
    return list(pair)


def _named(table: Table, convention: str | None) -> Table:
    if len(table.rows[0]) != 2:
        raise InputError(f"{table.source}: has {len(table.rows[0])} columns and no header; add a header row")
    if not table.is_numeric(1):
        return replace(table, headers=("strike", "dip"))
    if convention is None:
        raise InputError(
            f"{table.source}: nothing says what its two angles mean; add headers such as dip and "
            f"dip direction, or give the convention: {', '.join(CONVENTIONS)}"
        )
    headers = CONVENTIONS[convention][1]
    past_90 = [not table.is_numeric(column) or table.numbers(column).max() > 90 for column in (0, 1)]
    swapped = past_90 == [header in ("dip", "plunge") for header in headers]
    return replace(table, headers=headers[::-1] if swapped else headers)


def _planes(table: Table, convention: str | None) -> tuple[Array, Array, str]:
    dip, direction, strike = (_find(table, names) for names in (DIPS, DIRECTIONS, STRIKES))
    if dip is not None and direction is not None and table.is_numeric(direction):
        return _inclinations(table, dip), _azimuths(table, direction), "dip-direction"
    if dip is not None and strike is not None:
        return _from_strikes(table, strike, dip, direction, convention)
    trend, plunge = _find(table, TRENDS), _find(table, PLUNGES)
    if trend is not None and plunge is not None:
        return 90 - _inclinations(table, plunge), _azimuths(table, trend) + 180, "trend-plunge"
    if dip is not None and direction is not None:
        return _inclinations(table, dip), _azimuths(table, direction), "dip-direction"
    raise InputError(
        f"{table.source}: no column gives the dip direction, strike or trend; "
        f"it has {', '.join(map(repr, table.headers)):.300}"
    )


def _from_strikes(
    table: Table, strike: int, dip: int, side: int | None, convention: str | None
) -> tuple[Array, Array, str]:
    key = header_key(table.headers[strike])
    hand = "strike-right" if "right" in key else "strike-left" if "left" in key else convention
    angles, letters = zip(
        *table.convert(dip, lambda cell: compass.lettered_dip(cells.text(cell))), strict=True
    )
    if side is not None:
        letters = tuple(own or beside for own, beside in zip(letters, table.texts(side), strict=True))
    directions = _azimuths(table, strike)
    for row, letter in enumerate(letters):
        if not cells.is_missing(letter):
            try:
                directions[row] = compass.direction_towards(directions[row], letter)
            except ValueError as error:
                raise table.error(row, dip if side is None else side, str(error)) from None
        elif hand in ("strike-right", "strike-left") or angles[row] in (0, 90):
            directions[row] += -90 if hand == "strike-left" else 90
        else:
            raise table.error(
                row,
                strike,
                "nothing says to which side of this strike the plane dips, and 'right-hand rule' is used for "
                "both; give the convention strike-right (dip direction = strike + 90) or strike-left",
            )
    return _within_90(table, dip, np.array(angles)), directions, hand or "strike and lettered dip"


def _inclinations(table: Table, column: int) -> Array:
    return _within_90(table, column, table.numbers(column))


def _within_90(table: Table, column: int, angles: Array) -> Array:
    """A minus sign means "downwards" in some programs and "the other way" in others, so none is read."""
    if (wild := np.flatnonzero((angles < 0) | (angles > 90))).size:
        hint = "; are the columns swapped?" if np.mean(angles > 90) > 0.25 else ""
        cause = f"{angles[wild[0]]:g} is outside 0 to 90 ({wild.size:,} in all){hint}"
        raise table.error(wild[0], column, cause)
    return angles


def _azimuths(table: Table, column: int) -> Array:
    if all(cells.looks_numeric(row[column]) for row in table.rows):
        angles = table.numbers(column)
    else:
        angles = np.array(table.convert(column, lambda cell: compass.bearing(cells.text(cell))))
    if (wild := np.flatnonzero((angles < -180) | (angles > 360))).size:  # Some programs count from -180.
        raise table.error(wild[0], column, f"{angles[wild[0]]:g} is outside 0 to 360 ({wild.size:,} in all)")
    return angles


def _quantity(table: Table, planes: int) -> Array:
    if (column := table.find("quantity", "qty")) is None:
        return np.ones(planes)
    quantity = np.nan_to_num(table.numbers(column, blank_ok=True), nan=1.0)
    if (bad := np.flatnonzero((quantity < 1) | (quantity > 1e6) | (quantity % 1 != 0))).size:
        raise table.error(bad[0], column, f"{quantity[bad[0]]:g} is not a count of planes")
    return quantity


def _dips_text(path: Path) -> tuple[Table, float]:
    """An old text file's planes and its declination."""
    numbered = enumerate(read_text(path).upper().splitlines(), start=1)
    after_titles = [(number, line) for number, line in numbered if not line.lstrip().startswith("*")][2:]
    lines = [(number, words) for number, line in after_titles if (words := re.findall(r"[^;,\s]+", line))]
    headers = dict(CONVENTIONS.values())
    try:
        traverses = int(lines[0][1][0])
        keyword, declination, flag = (words[0] for _, words in lines[1 + traverses : 4 + traverses])
        names, declination_deg = ("id", *headers[keyword]), float(declination)
    except (IndexError, KeyError, ValueError):
        raise InputError(
            f"{path}: not a Dips text file, which gives two titles, its traverses, one of "
            f"{', '.join(headers)}, the declination and the quantity flag; save the grid as CSV or xlsx"
        ) from None
    for number, words in lines[1 : 1 + traverses]:
        if {"BOREHOLE", "CLINORULE", *headers}.intersection(words) - {keyword}:
            raise InputError(
                f"{path}, line {number}: this traverse has its own format; export a processed file"
            )
    names += ("quantity",) * flag.startswith("Q")
    data = lines[5 + traverses :]
    end = next((index for index, (_, words) in enumerate(data) if words[0] == "-1"), None)
    if end is None:
        raise InputError(f"{path}: the closing -1 is missing, so the file may have been cut short")
    has_header = len(data[0][1]) > 1 and not cells.looks_numeric(data[0][1][1])
    planes = data[has_header:end]
    rows = [(words + [""] * len(names))[: len(names)] for _, words in planes]
    return Table(str(path), names, rows, [number for number, _ in planes], separator=" "), declination_deg
