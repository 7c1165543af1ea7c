"""Parameter keys and values as an engineer reads them."""

from collections.abc import Sequence
from pathlib import PureWindowsPath

from backanalysis.report.page import shown

_UNITS = {
    "_deg": "°",
    "_kpa": "kPa",
    "_mpa_m": "MPa/m",
    "_mpa": "MPa",
    "_gpa": "GPa",
    "_kn_m3": "kN/m³",
    "_kn": "kN",
    "_m": "m",
    "_g": "g",
}


def _parts(key: str) -> tuple[str, str]:
    owner, _, quantity = key.rpartition(".")
    suffix = next((suffix for suffix in _UNITS if quantity.endswith(suffix)), "")
    return f"{owner} {quantity.removesuffix(suffix).replace('_', ' ')}".strip(), _UNITS.get(suffix, "")


def name(key: str) -> str:
    return _parts(key)[0]


def label(key: str) -> str:
    words, unit = _parts(key)
    return f"{words} ({unit})" if unit else words


def amount(key: str, *values: float) -> str:
    """A value or a range, with the key's unit."""
    unit = _parts(key)[1]
    return span(values) + (unit if unit in ("", "°") else f" {unit}")


def span(values: Sequence[float] | None) -> str:
    return " to ".join(map(_rounded, values)) if values else "–"


def _rounded(value: float) -> str:
    """Three significant digits, keeping the zero of 18.0 that shows it to be no round number."""
    if value % 1 and 1 <= abs(value) < 99:
        return f"{value:#.3g}"
    return shown(float(f"{value:.3g}") if value % 1 else value)


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "–"
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 1.5 * length:
            return f"{seconds / length:.1f} {unit}"
    return f"{seconds:.1f} s" if seconds >= 0.1 else "under 0.1 s"


def case_title(source: str) -> str:
    path = PureWindowsPath(source)  # This class takes either kind of slash.
    return (
        f"Back-analysis of {path.parent.name.strip('.') or path.name if path.stem == 'case' else path.stem}"
    )


def description(case_text: str) -> str:
    """The comment that opens the case file."""
    first = case_text.lstrip().partition("\n")[0]
    return first.lstrip("# ").strip()[:300] if first.startswith("#") else ""
