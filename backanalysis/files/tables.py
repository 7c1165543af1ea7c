"""Tables as people save them, and tables written so that a spreadsheet takes text for text."""

from __future__ import annotations

import csv
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import chain, takewhile
from pathlib import Path
from statistics import median_low
from typing import TYPE_CHECKING, Any, TypeVar

from backanalysis.errors import InputError
from backanalysis.events import Note, emit
from backanalysis.files import cells
from backanalysis.files.cells import Cell
from backanalysis.files.sheets import MAX_COLUMNS, MAX_ROWS, WORKBOOKS, Row, text_rows, workbook_rows
from backanalysis.files.writing import replacing

if TYPE_CHECKING:
    from numpy.typing import NDArray

HEADER_SEARCH_ROWS = 60
FOR_EXCEL = "utf-8-sig"  # Excel takes a CSV file without this mark for the local code page.
UNITS = frozenset({"", "deg", "degree", "degrees", "m", "mm", "cm", "ft", "kpa", "mpa", "gpa", "s"})
TOTALS = frozenset({"total", "totals", "sum", "mean", "average"})

# A spreadsheet would run these as formulas, and read_table would take "#" for a comment.
_NEEDS_APOSTROPHE = re.compile(r"['\s]*[=+\-@#]")
# What a spreadsheet leaves of a formula that failed, in any of its languages: #DIV/0!, #WERT!, #N/A.
_FORMULA_ERROR = re.compile(r"#([^\sa-z]+[!?]|N/?[ADV])")
_ILLEGAL_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")

Column = int | str
Value = TypeVar("Value")


def header_key(header: str) -> str:
    """What is left of a header once case, spacing and punctuation are set aside."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", header.replace("º", "")).casefold()))


@dataclass(frozen=True)
class Table:
    """Rows of equal length. `headers` is empty if the file has none; `preamble` is what stood above."""

    source: str
    headers: tuple[str, ...]
    rows: list[list[Cell]]
    lines: list[int]
    preamble: tuple[str, ...] = ()
    separator: str = ""

    def __len__(self) -> int:
        return len(self.rows)

    def find(self, *aliases: str) -> int | None:
        """The column of the first alias that the table has."""
        for alias in aliases:
            found = [index for index, header in enumerate(self.headers) if header == alias] or [
                index for index, header in enumerate(self.headers) if header_key(header) == header_key(alias)
            ]
            if len(found) > 1:
                raise InputError(
                    f"{self.source}: columns {found[0] + 1} and {found[1] + 1} are both called "
                    f"{self.headers[found[0]]!r}; rename one"
                )
            if found:
                return found[0]
        return None

    def require(self, *aliases: str) -> int:
        if (index := self.find(*aliases)) is None:
            has = f"it has {', '.join(map(repr, self.headers))}" if self.headers else "it has no header row"
            raise InputError(f"{self.source}: no column is called {aliases[0]!r}; {has:.400}")
        return index

    def error(self, row: int, column: Column, cause: str) -> InputError:
        index = self._index(column)
        name = repr(self.headers[index]) if self.headers and self.headers[index] else index + 1
        return InputError(f"{self.source}, line {self.lines[row]}, column {name}: {cause}")

    def texts(self, column: Column) -> list[str]:
        return [cells.text(cell) for cell in self._cells(column)]

    def is_numeric(self, column: Column) -> bool:
        """Whether most of the column's values are numbers, so that any other is likely a slip."""
        filled = [cell for cell in self._cells(column)[:2000] if not cells.is_missing(cell)]
        return 2 * sum(map(cells.looks_numeric, filled)) > len(filled)

    def numbers(self, column: Column, blank_ok: bool = False) -> NDArray[Any]:
        import numpy as np

        marks = cells.decimal_marks(self._cells(column)[:2000]) or self._decimal_marks

        def read(cell: Cell) -> float:
            if not cells.is_missing(cell):
                return cells.number(cell, marks)
            if not blank_ok:
                raise ValueError("a number is missing")
            return math.nan

        return np.array(self.convert(column, read), dtype=float)

    def flags(self, column: Column) -> list[bool | None]:
        return self.convert(column, cells.flag)

    def times(self, column: Column) -> list[datetime]:
        day_first = cells.day_comes_first(self._cells(column))
        return self.convert(column, lambda cell: cells.moment(cell, day_first))

    def convert(self, column: Column, read: Callable[[Cell], Value]) -> list[Value]:
        """Read each cell of a column, and turn a ValueError into a message with its line."""
        values: list[Value] = []
        try:
            for cell in self._cells(column):
                values.append(read(cell))
        except ValueError as error:
            raise self.error(len(values), column, str(error)) from None
        return values

    @cached_property
    def _decimal_marks(self) -> set[str]:
        proved = cells.decimal_marks(chain.from_iterable(self.rows[:500]))
        if proved or self.separator == ";":
            return proved
        has_comma = any("," in cell for row in self.rows[:500] for cell in _numeric_texts(row))
        return set() if has_comma else {"."}

    def _index(self, column: Column) -> int:
        return self.require(column) if isinstance(column, str) else column

    def _cells(self, column: Column) -> list[Cell]:
        index = self._index(column)
        return [row[index] for row in self.rows]


def _numeric_texts(row: list[Cell]) -> list[str]:
    return [cell for cell in row if isinstance(cell, str) and cells.looks_numeric(cell)]


def read_table(path: Path | str, expect: Iterable[str] = (), max_rows: int = MAX_ROWS) -> Table:
    """Read delimited text or an xlsx workbook. Any header in `expect` helps to find the header row."""
    path, expected = Path(path), {header_key(name) for name in expect} - {""}
    if path.suffix.lower() in (".xls", ".ods", ".xlsb"):
        raise InputError(f"{path}: cannot read {path.suffix} files; save it as xlsx or CSV")
    if path.suffix.lower() not in WORKBOOKS:
        rows, separator = text_rows(path, max_rows)
        return _table(str(path), rows, expected, separator)
    sheets = workbook_rows(path, max_rows)
    fitting = [
        name
        for name, rows in sheets.items()
        if any(_matches(row, expected) for _, row in rows[:HEADER_SEARCH_ROWS])
    ]
    names = fitting or list(sheets)
    name = max(names, key=lambda name: len(sheets[name]), default="")
    if len(names) > 1:
        emit(Note(f"{path}: read only its longest sheet, {name!r}, of {', '.join(names)}", warning=True))
    return _table(str(path), sheets.get(name, []), expected, "")


def _table(source: str, rows: list[Row], expected: set[str], separator: str) -> Table:
    content = [row for row in rows if not _is_comment(row[1]) or _is_commented_header(row[1], expected)]
    if not content:
        raise InputError(f"{source}: the table is empty")
    start, has_header = _start([row for _, row in content[:HEADER_SEARCH_ROWS]], expected)
    first_line, first = content[start]
    body = [row for row in content[start + has_header :] if not has_header or row[1] != first]
    headers = [_unescaped(cells.text(cell).lstrip("# ")) for cell in first] if has_header else []
    if headers and body and _is_units_row(body[0][1]):
        line, units = body.pop(0)
        for index, unit in enumerate(units[: len(headers)]):
            headers[index] = _with_unit(headers[index], str(unit), f"{source}, line {line}")
    while len(body) > 1 and header_key(cells.text(body[-1][1][0])) in TOTALS:
        emit(Note(f"{source}, line {body.pop()[0]}: left out, as it sums up the rows above", warning=True))
    width = len(headers) or max(len(row) for _, row in body)
    if width > MAX_COLUMNS:
        raise InputError(f"{source}: more than the limit of {MAX_COLUMNS} columns")
    body = _without_footnotes(body) if width > 1 else body
    for line, row in body:
        if len(row) > width:
            raise InputError(
                f"{source}, line {line}: {len(row)} values stand under {width} headers; "
                "name every column, and quote any value that holds the separator"
            )
    for line, row in rows:
        if line > first_line and _is_comment(row) and _could_be_data(row, width):
            emit(Note(f"{source}, line {line}: left out, because it starts with #", warning=True))
    return Table(
        source,
        tuple(headers),
        [[*map(_unescaped, row), *[""] * (width - len(row))] for _, row in body],
        [line for line, _ in body],
        tuple(" ".join(map(cells.text, row)) for _, row in takewhile(lambda row: row[0] < first_line, rows)),
        separator,
    )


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
    marks = sum(cell in ("-", "–") for cell in row) + sum(map(bool, keys))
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


def _without_footnotes(body: list[Row]) -> list[Row]:
    """Drop closing lines of prose that an empty line parts from the data."""
    prose = takewhile(lambda row: len(row[1]) == 1 and not cells.looks_numeric(row[1][0]), reversed(body))
    end = len(body) - len(list(prose))
    return body[:end] if 0 < end < len(body) and body[end][0] > body[end - 1][0] + 1 else body


def _unescaped(cell: Any) -> Any:
    return cell[1:] if isinstance(cell, str) and cell[:1] == "'" and _NEEDS_APOSTROPHE.match(cell) else cell


def write_table(
    path: Path | str, headers: Sequence[str], rows: Iterable[Sequence[Any]], encoding: str = "utf-8"
) -> None:
    """Write CSV, or xlsx if the name says so. None and NaN leave the cell empty."""
    path = Path(path)
    if path.suffix.lower() in WORKBOOKS:
        write_workbook(path, {"table": (headers, rows)})
        return
    with replacing(path) as temporary, temporary.open("w", encoding=encoding, newline="") as file:
        lines = (map(_csv_cell, row) for row in chain([headers], rows))
        csv.writer(file, lineterminator="\n").writerows(lines)


def write_workbook(path: Path, sheets: Mapping[str, tuple[Sequence[str], Iterable[Sequence[Any]]]]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Font
    from openpyxl.utils import get_column_letter

    def stored(value: Any, bold: bool = False) -> Any:
        if not isinstance(value := _plain(value), str):
            return value
        value = _ILLEGAL_IN_XML.sub("\ufffd", value)
        misread = value[:1] in ("'", "#") and _NEEDS_APOSTROPHE.match(value)
        cell = WriteOnlyCell(sheet, f"'{value}" if misread else value)
        cell.data_type = "s"  # openpyxl would store text that starts with = as a formula.
        if bold:
            cell.font = Font(bold=True)
        return cell

    book = Workbook(write_only=True)
    for name, (headers, rows) in sheets.items():
        sheet = book.create_sheet(name)
        sheet.freeze_panes = "A2"
        for index, header in enumerate(headers, start=1):
            sheet.column_dimensions[get_column_letter(index)].width = max(14, len(header) + 3)
        sheet.append([stored(header, bold=True) for header in headers])
        for row in rows:
            sheet.append(list(map(stored, row)))
    with replacing(path) as temporary:
        book.save(temporary)


def _plain(value: Any) -> Any:
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _csv_cell(value: Any) -> str:
    value = _plain(value)
    if isinstance(value, str):
        return f"'{value}" if _NEEDS_APOSTROPHE.match(value) else value
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)
