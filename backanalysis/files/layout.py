"""Which rows of a sheet are its title, header, units, data, totals and footnotes."""

import re
import unicodedata
from itertools import takewhile
from statistics import median_low

from backanalysis.errors import InputError
from backanalysis.events import Note, emit
from backanalysis.files import cells
from backanalysis.files.cells import Cell
from backanalysis.files.sheets import Row

HEADER_SEARCH_ROWS = 60
UNITS = frozenset({"", "deg", "degree", "degrees", "m", "mm", "cm", "ft", "kpa", "mpa", "gpa", "s"})

_SUMMARY = re.compile(r"(grand)?totals?|sum|count|mean|average|avg|median|(min|max)(imum)?|std?dev")
# What a spreadsheet leaves of a formula that failed, in any of its languages: #DIV/0!, #WERT!, #N/A.
_FORMULA_ERROR = re.compile(r"#([^\sa-z]+[!?]|N/?[ADV])")


def header_key(header: str) -> str:
    """What is left of a header once case, spacing and punctuation are set aside."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", header.replace("º", "")).casefold()))


def headers_found(rows: list[Row], expected: set[str]) -> int:
    """The most expected headers that any one row holds, near the top of a sheet."""
    return max(_matches(row, expected) for _, row in rows[:HEADER_SEARCH_ROWS])


def parted(source: str, rows: list[Row], expected: set[str]) -> tuple[list[str], list[str], list[Row]]:
    """The lines above the table, its headers if it has any, and its rows of data."""
    content = [row for row in rows if not _is_comment(row[1]) or _is_commented_header(row[1], expected)]
    if not content:
        raise InputError(f"{source}: the table is empty")
    start, has_header = _start([row for _, row in content[:HEADER_SEARCH_ROWS]], expected)
    first_line, first = content[start]
    body = [row for row in content[start + has_header :] if not has_header or row[1] != first]
    headers = [cells.unescaped(cells.text(cell).lstrip("# ")) for cell in first] if has_header else []
    if headers and body and _is_units_row(body[0][1]):
        line, units = body.pop(0)
        for index, unit in enumerate(units[: len(headers)]):
            headers[index] = _with_unit(headers[index], str(unit), f"{source}, line {line}")
    body = _without_footnotes(body) if len(first) > 1 else body
    while len(body) > 1 and _ends_in_summary(body):
        emit(Note(f"{source}, line {body.pop()[0]}: left out, as it sums up the rows above", warning=True))
    for line, row in rows:
        if line > first_line and _is_comment(row) and _could_be_data(row, len(first)):
            emit(Note(f"{source}, line {line}: left out, because it starts with #", warning=True))
    above = takewhile(lambda row: row[0] < first_line, rows)
    return [" ".join(map(cells.text, row)) for _, row in above], headers, body


def _start(rows: list[list[Cell]], expected: set[str]) -> tuple[int, bool]:
    """Which row starts the table, and whether it is a header."""
    matches = [_matches(row, expected) for row in rows]
    if max(matches):
        return max(range(len(rows)), key=lambda index: (matches[index], _filled(rows[index]))), True
    usual = median_low(map(_filled, rows[len(rows) // 2 :]))
    full = [index for index, row in enumerate(rows) if _filled(row) >= usual]
    data = next((index for index in full if any(map(cells.looks_numeric, rows[index]))), None)
    if data is None:
        return full[0], True
    above = [index for index in full if index < data and not _is_units_row(rows[index])]
    if not above:
        return data, False
    widest = max(_filled(rows[index]) for index in above)
    return next(index for index in reversed(above) if _filled(rows[index]) == widest), True


def _matches(row: list[Cell], expected: set[str]) -> int:
    return len(expected & {header_key(cells.text(cell)) for cell in row})


def _filled(row: list[Cell]) -> int:
    return len(row) - row.count("")


def _is_comment(row: list[Cell]) -> bool:
    return isinstance(row[0], str) and row[0].startswith("#") and not _FORMULA_ERROR.fullmatch(row[0])


def _could_be_data(row: list[Cell], width: int) -> bool:
    return len(row) == width > 1 or any(map(cells.looks_numeric, row[1:]))


def _is_commented_header(row: list[Cell], expected: set[str]) -> bool:
    return (row[0] == "#" and _filled(row) > 1) or _matches(row, expected) > 1


def _is_units_row(row: list[Cell]) -> bool:
    keys = [header_key(cells.text(cell)) for cell in row]
    marks = sum(cell in ("-", "–") for cell in row) + sum(map(len, keys))  # A lone S may be a compass point.
    return UNITS.issuperset(keys) and (marks > 1 or any("°" in str(cell) for cell in row))


def _with_unit(header: str, unit: str, place: str) -> str:
    own, below = header_key(re.split(r"[\s_(\[]", header)[-1]), header_key(unit)
    if not below:
        return header
    if not own or own not in UNITS:
        return f"{header} {unit}".strip()
    if own[:3] != below[:3]:
        raise InputError(f"{place}: the unit {unit!r} contradicts the header {header!r}")
    return header


def _ends_in_summary(body: list[Row]) -> bool:
    """A label that other rows have too is data, such as the name of whoever mapped them."""
    *above, (_, (label, *_)) = body
    return bool(_SUMMARY.fullmatch(header_key(cells.text(label)))) and all(
        row[0] != label for _, row in above
    )


def _without_footnotes(body: list[Row]) -> list[Row]:
    """Drop closing lines of prose that an empty line parts from the data."""
    prose = takewhile(lambda row: len(row[1]) == 1 and not cells.looks_numeric(row[1][0]), reversed(body))
    end = len(body) - len(list(prose))
    return body[:end] if 0 < end < len(body) and body[end][0] > body[end - 1][0] + 1 else body
