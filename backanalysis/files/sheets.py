"""The numbered rows of a text file, before any is taken for a header, and the limits of any table."""

import csv
import io
import re
from collections import Counter
from itertools import islice
from pathlib import Path

from backanalysis.errors import InputError
from backanalysis.files.cells import Cell, looks_numeric

MAX_BYTES = 100_000_000
MAX_ROWS = 5_000_000
MAX_COLUMNS = 2_000
MAX_CELLS = 20_000_000
SEPARATORS = "\t;|,"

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


def check_length(path: Path, count: int, max_rows: int) -> None:
    if count > max_rows:
        raise InputError(f"{path}: longer than the limit of {max_rows:,} rows for this kind of table")


def text_rows(path: Path, max_rows: int) -> tuple[list[Row], str]:
    """The rows that hold anything, and the separator between their cells."""
    content = read_text(path)
    check_length(path, content.count("\n"), max_rows)
    separator = _separator(content)
    if separator == " ":
        content = content.replace("\t", " ")
    if _cell_count(content, separator) > MAX_CELLS:
        raise InputError(
            f"{path}: more than the limit of {MAX_CELLS:,} cells; remove columns that are not needed"
        )
    reader = csv.reader(io.StringIO(content), delimiter=separator, skipinitialspace=True, strict=True)
    rows, line = [], 1
    try:
        for cells in reader:
            rows.append((line, trimmed([cell.strip() for cell in cells])))
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}; check its quotation marks") from None
    return [row for row in rows if row[1]], separator


def _cell_count(content: str, separator: str) -> int:
    if separator == " ":  # Many spaces may part two cells.
        return sum(1 for _ in re.finditer(r"\S+", content))
    return content.count(separator) + content.count("\n")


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


def trimmed(cells: list[Cell]) -> list[Cell]:
    while cells and cells[-1] == "":
        cells.pop()
    return cells
