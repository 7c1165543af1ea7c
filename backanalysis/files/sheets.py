"""The numbered rows of a delimited text file or a workbook, before any of them is taken for a header."""

import csv
import io
import zipfile
import zlib
from collections import Counter
from datetime import datetime
from itertools import islice
from pathlib import Path

from backanalysis.errors import InputError
from backanalysis.files.cells import Cell, looks_numeric

MAX_BYTES = 100_000_000
MAX_UNPACKED_BYTES = 300_000_000
MAX_ROWS = 5_000_000
MAX_COLUMNS = 2_000
SEPARATORS = "\t;|,"
WORKBOOKS = (".xlsx", ".xlsm")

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

Row = tuple[int, list[Cell]]


def check_size(path: Path) -> None:
    try:
        size = path.stat().st_size
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if not path.is_file():
        raise InputError(f"{path}: not a file")
    if size > MAX_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_BYTES // 10**6} MB for a table")


def read_text(path: Path) -> str:
    check_size(path)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f'{path}: the encoding is not UTF-8; save it as "CSV UTF-8" or as xlsx') from None


def _check_length(path: Path, count: int, max_rows: int) -> None:
    if count > max_rows:
        raise InputError(f"{path}: longer than the limit of {max_rows:,} rows for this kind of table")


def text_rows(path: Path, max_rows: int) -> tuple[list[Row], str]:
    """The rows that hold anything, and the separator between their cells."""
    content = read_text(path)
    _check_length(path, content.count("\n"), max_rows)
    separator = _separator(content)
    if separator == " ":
        content = content.replace("\t", " ")
    reader = csv.reader(io.StringIO(content), delimiter=separator, skipinitialspace=True, strict=True)
    rows, line = [], 1
    try:
        for cells in reader:
            rows.append((line, _trimmed([cell.strip() for cell in cells])))
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}; check its quotation marks") from None
    return [row for row in rows if row[1]], separator


def _separator(content: str) -> str:
    """The separator that splits most lines alike. A comma comes last, as it may be a decimal mark."""
    lines = (line.strip(" \n") for line in io.StringIO(content[:200_000]))
    sample = list(islice((line for line in lines if line and not line.startswith("#")), 200))

    def agreeing(separator: str) -> int:
        rows = csv.reader((line[:100_000] for line in sample), delimiter=separator, skipinitialspace=True)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        return max(widths.values(), default=0)

    best = max(SEPARATORS, key=agreeing)
    spaced = sum(
        sum(looks_numeric(word) and not word.endswith((",", ".")) for word in line.split()) > 1
        for line in sample
    )
    return " " if spaced > agreeing(best) else best


def workbook_rows(path: Path, max_rows: int) -> dict[str, list[Row]]:
    """The rows of each visible sheet that holds anything."""
    from openpyxl import load_workbook

    check_size(path)
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(f"{path}: unpacks past the limit of {MAX_UNPACKED_BYTES // 10**6} MB")
        with path.open("rb") as file:
            sheets = {}
            for sheet in load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # Programs other than Excel often record a wrong extent.
                numbered = enumerate(sheet.iter_rows(values_only=True), start=1)
                rows = ((line, _trimmed(list(map(_cell, cells[:MAX_COLUMNS])))) for line, cells in numbered)
                if sheet.sheet_state != "visible":
                    continue
                if filled := list(islice((row for row in rows if row[1]), max_rows + 1)):
                    _check_length(path, len(filled), max_rows)
                    sheets[sheet.title] = filled
            return sheets
    except _DAMAGED as error:
        raise InputError(f"{path}: not a readable xlsx workbook ({error}); save it again") from None


def _cell(value: object) -> Cell:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return float(value)
    if isinstance(value, datetime):
        return value
    return "" if value is None else str(value).strip()


def _trimmed(cells: list[Cell]) -> list[Cell]:
    while cells and cells[-1] == "":
        cells.pop()
    return cells
