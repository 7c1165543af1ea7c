"""xlsx workbooks, read as numbered rows and written so that text stays text."""

import re
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from backanalysis.errors import InputError
from backanalysis.files import cells
from backanalysis.files.sheets import MAX_COLUMNS, Row, check_length, check_size, trimmed
from backanalysis.files.writing import replacing

WORKBOOKS = (".xlsx", ".xlsm")
MAX_UNPACKED_BYTES = 300_000_000
ROWS_IN_EXCEL = 1_048_576

_ILLEGAL_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
# What zipfile and openpyxl raise, between them, on a damaged workbook.
_DAMAGED = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    RuntimeError,
    LookupError,
    ValueError,
    TypeError,
    SyntaxError,
)

Sheet = tuple[Sequence[str], Iterable[Sequence[Any]]]


def workbook_rows(path: Path, max_rows: int) -> dict[str, list[Row]]:
    """The rows of each visible sheet that holds anything."""
    from openpyxl import load_workbook

    check_size(path)
    # openpyxl warns of each feature that it would drop on saving, such as a drop-down list.
    with path.open("rb") as file, warnings.catch_warnings(action="ignore", category=UserWarning):
        try:
            if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(f"{path}: unpacks past the limit of {MAX_UNPACKED_BYTES // 10**6} MB")
            book = load_workbook(file, read_only=True, data_only=True)
            visible = (sheet for sheet in book.worksheets if sheet.sheet_state == "visible")
            return {sheet.title: rows for sheet in visible if (rows := _rows(path, sheet, max_rows))}
        except _DAMAGED as error:
            raise InputError(f"{path}: not a readable xlsx workbook ({error}); save it again") from None


def _rows(path: Path, sheet: Any, max_rows: int) -> list[Row]:
    sheet.reset_dimensions()  # Programs other than Excel often record a wrong extent.
    rows = []
    for line, values in enumerate(sheet.iter_rows(values_only=True), start=1):
        if row := trimmed(list(map(_cell, values[: MAX_COLUMNS + 1]))):
            rows.append((line, row))
        check_length(path, len(rows), max_rows)
        check_length(path, line, ROWS_IN_EXCEL)
    return rows


def _cell(value: object) -> cells.Cell:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return float(value)
    if isinstance(value, datetime):
        return value
    return "" if value is None else str(value).strip()


def write_workbook(path: Path, sheets: Mapping[str, Sheet]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Font
    from openpyxl.utils import get_column_letter

    def stored(value: Any, bold: bool = False) -> Any:
        if not isinstance(value := cells.plain(value), str):
            return value
        value = _ILLEGAL_IN_XML.sub("\ufffd", value)
        cell = WriteOnlyCell(sheet, cells.escaped(value) if value.startswith(("'", "#")) else value)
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
