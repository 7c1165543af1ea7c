"""What one cell of a table means. Each reader raises ValueError with the cause when it cannot tell."""

import math
import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

Cell = str | float | datetime

MISSING = frozenset({"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none"})
FLAGS = dict.fromkeys(("true", "yes", "y", "t", "1"), True) | dict.fromkeys(
    ("false", "no", "n", "f", "0"), False
)

_PLAIN = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?")
_NUMBER_LIKE = re.compile(r"[+\-−]?[.,]?\d[\d.,'’\s]*([eE][+-]?\d+)?\s*[°º]?")
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}([,'’\s]\d{3})+(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}([.'’\s]\d{3})+(,\d*)?"),
}
# A spreadsheet would run these as formulas, and our own reader would take "#" for a comment.
_NEEDS_APOSTROPHE = re.compile(r"['\s]*[=+\-@#]")
_OTHER_MARK = {".": ",", ",": "."}
_DAY_AND_MONTH = re.compile(r"(\d{1,2})([/.-])(\d{1,2})\2(\d{4}|\d{2})\b")
_ISO_MOMENT = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?)?")
_YEAR = re.compile(r"\d{4}|\d{1,2}[/. -]+\w+[/. -]+\d{2}")


def text(cell: Cell) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return cell.isoformat() if isinstance(cell, datetime) else cell


def plain(value: Any) -> Any:
    """A value to be written, as Python's own type. A number that is not finite becomes None."""
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def escaped(written: str) -> str:
    return f"'{written}" if _NEEDS_APOSTROPHE.match(written) else written


def unescaped(cell: Any) -> Any:
    return cell[1:] if isinstance(cell, str) and cell[:1] == "'" and _NEEDS_APOSTROPHE.match(cell) else cell


def is_missing(cell: Cell) -> bool:
    return isinstance(cell, str) and cell.lower() in MISSING


def looks_numeric(cell: Cell) -> bool:
    return isinstance(cell, float) or (isinstance(cell, str) and bool(_NUMBER_LIKE.fullmatch(cell)))


def are_plain_numbers(cells: Sequence[Cell]) -> bool:
    """Whether `float` reads them all, and no point among them can be a thousands separator."""
    texts = [cell for cell in cells if not isinstance(cell, float)]
    if not all(isinstance(cell, str) and _PLAIN.fullmatch(cell) for cell in texts):
        return False
    pointed = [cell for cell in map(str, texts) if "." in cell]
    return not pointed or not all(map(_GROUPED[","].fullmatch, pointed))


def _readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark that makes a number of it."""
    bare = cell.replace("−", "-").rstrip("°º ")
    readings = {}
    for mark, grouped in _GROUPED.items():
        if grouped.fullmatch(bare):
            readings[mark] = float(re.sub(rf"[^\d{mark}-]", "", bare).replace(",", "."))
        elif _OTHER_MARK[mark] not in bare and _PLAIN.fullmatch(bare.replace(",", ".")):
            readings[mark] = float(bare.replace(",", "."))
    return readings


def decimal_marks(cells: Iterable[Cell]) -> set[str]:
    """The decimal marks that some cell proves to be in use."""
    marked = (cell for cell in cells if isinstance(cell, str) and ("." in cell or "," in cell))
    return {next(iter(found)) for found in map(_readings, marked) if len(found) == 1}


def number(cell: Cell, marks: set[str]) -> float:
    """`marks` settles what a cell such as 1,234 means, if it holds just one decimal mark."""
    if isinstance(cell, float):
        return cell
    if marks == {"."} and isinstance(cell, str) and _PLAIN.fullmatch(cell):
        values = {float(cell)}
    else:
        readings = _readings(text(cell))
        values = {readings[mark] for mark in marks if mark in readings} or set(readings.values())
    if len(values) > 1:
        raise ValueError(
            f"{cell!r} is ambiguous: it may mean {min(values, key=abs):g} or {max(values, key=abs):.0f}; "
            "write it with no thousands separator, or with a fourth decimal"
        )
    if not values or not math.isfinite(value := values.pop()):
        raise ValueError(f"{text(cell)!r:.60} is not a number")
    return value


def flag(cell: Cell) -> bool | None:
    if is_missing(cell):
        return None
    if (word := text(cell).lower()) not in FLAGS:
        raise ValueError(f"{text(cell)!r:.60} is neither true nor false")
    return FLAGS[word]


def day_comes_first(cells: Iterable[Cell]) -> bool | None:
    """Whether dates such as 01/02/2024 start with the day, or None if no date in the column shows it."""
    dates = [found for cell in cells if (found := _DAY_AND_MONTH.match(text(cell)))]
    day_first = any(int(date[1]) > 12 or date[2] == "." for date in dates)
    month_first = any(int(date[3]) > 12 for date in dates)
    return None if day_first == month_first else day_first


def is_day_and_month(cell: Cell) -> bool:
    return isinstance(cell, str) and bool(_DAY_AND_MONTH.match(cell))


def moment(cell: Cell, day_first: bool | None) -> datetime:
    """The time as written, whatever zone it names."""
    from dateutil.parser import parse

    if isinstance(cell, datetime):
        return cell
    written = text(cell)
    date = _DAY_AND_MONTH.match(written)
    if date and day_first is None and int(date[1]) != int(date[3]):
        raise ValueError(f"{written!r} is ambiguous: day and month could be either way round; use YYYY-MM-DD")
    try:
        if _ISO_MOMENT.fullmatch(written):
            return datetime.fromisoformat(written)
        if not _YEAR.search(written) or (looks_numeric(cell) and not date and len(written) != 8):
            raise ValueError
        return parse(written, dayfirst=bool(date and day_first), default=datetime(1900, 1, 1), ignoretz=True)
    except (ValueError, OverflowError):
        raise ValueError(f"{written!r:.60} is not a date; use YYYY-MM-DD, with or without a time") from None
