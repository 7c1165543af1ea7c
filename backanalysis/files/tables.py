"""Tables as people save them, and tables written so that a spreadsheet takes text for text."""

from __future__ import annotations

import csv
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache, cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from backanalysis.errors import InputError
from backanalysis.files import cells
from backanalysis.files.cells import Cell
from backanalysis.files.layout import header_key, headers_found, parted
from backanalysis.files.sheets import MAX_COLUMNS, MAX_ROWS, Row, text_rows
from backanalysis.files.workbooks import WORKBOOKS, workbook_rows, write_workbook
from backanalysis.files.writing import replacing

if TYPE_CHECKING:
    from numpy.typing import NDArray

FOR_EXCEL = "utf-8-sig"  # Excel takes a CSV file without this mark for the local code page.

Column = int | str
Value = TypeVar("Value")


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

        written = self._cells(column)
        if cells.are_plain_numbers(written) and np.isfinite(values := np.array(written, dtype=float)).all():
            return values
        marks = cells.decimal_marks(written[:2000]) or self._decimal_marks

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
        written = self._cells(column)
        typed = [row for row, cell in enumerate(written) if cells.is_day_and_month(cell)]
        if typed and any(isinstance(cell, datetime) for cell in written):
            cause = "is text among dates, so the spreadsheet may have swapped day and month in the others"
            raise self.error(typed[0], column, f"{written[typed[0]]!r} {cause}; use YYYY-MM-DD throughout")
        day_first = cells.day_comes_first(written)
        return self.convert(column, cache(lambda cell: cells.moment(cell, day_first)))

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


def read_table(
    path: Path | str, expect: Iterable[str] = (), max_rows: int = MAX_ROWS, sheet: str | None = None
) -> Table:
    """Read delimited text or an xlsx workbook.

    Headers in `expect` help to find the header row, and the sheet unless one is called `sheet`.
    """
    path, expected = Path(path), {header_key(name) for name in expect} - {""}
    if path.suffix.lower() in (".xls", ".ods", ".xlsb"):
        raise InputError(f"{path}: cannot read {path.suffix} files; save it as xlsx or CSV")
    if path.suffix.lower() in WORKBOOKS:
        rows, separator = _only_sheet(path, workbook_rows(path, max_rows), expected, sheet), ""
    else:
        rows, separator = text_rows(path, max_rows)
    preamble, headers, body = parted(str(path), rows, expected)
    width = len(headers) or max(len(row) for _, row in body)
    if width > MAX_COLUMNS:
        raise InputError(f"{path}: more than the limit of {MAX_COLUMNS} columns")
    for line, row in body:
        if len(row) > width:
            raise InputError(
                f"{path}, line {line}: {len(row)} values stand under {width} headers; "
                "name every column, and quote any value that holds the separator"
            )
        row[:] = *map(cells.unescaped, row), *[""] * (width - len(row))
    lines = [line for line, _ in body]
    return Table(str(path), tuple(headers), [row for _, row in body], lines, tuple(preamble), separator)


def _only_sheet(
    path: Path, sheets: dict[str, list[Row]], expected: set[str], wanted: str | None
) -> list[Row]:
    if wanted in sheets:
        return sheets[wanted]
    found = {name: headers_found(rows, expected) for name, rows in sheets.items()}
    enough = min(2, max(found.values(), default=0))  # One header, such as "Date", may be a cover sheet's.
    fitting = [name for name, count in found.items() if count >= enough]
    if len(fitting) > 1:
        raise InputError(
            f"{path}: the sheets {', '.join(map(repr, fitting)):.300} could each be the table; "
            "put all the rows on one sheet, or hide those that are not to be read"
        )
    return sheets[fitting[0]] if fitting else []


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


def _csv_cell(value: Any) -> str:
    value = cells.plain(value)
    if isinstance(value, str):
        return cells.escaped(value)
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)
