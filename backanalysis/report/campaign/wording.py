"""Parameter keys and values as an engineer reads them."""

import math
from collections.abc import Mapping, Sequence
from pathlib import PureWindowsPath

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
_SPELLINGS = {"young": "Young's", "poisson": "Poisson's", "jrc": "JRC", "jcs": "JCS"}
_SOLVER_NAMES = {"fe": "finite-element", "sfepy": "SfePy", "rs3": "RS3", "command": "outside"}


def _parts(key: str) -> tuple[str, str]:
    owner, _, quantity = key.rpartition(".")
    suffix = next((suffix for suffix in _UNITS if quantity.endswith(suffix)), "")
    words = " ".join(_SPELLINGS.get(word, word) for word in quantity.removesuffix(suffix).split("_"))
    return f"{owner} {words}".strip(), _UNITS.get(suffix, "")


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
    """Round numbers stay as they were typed. Others get three digits, or enough to part a range's ends."""
    if not values:
        return "–"
    if all(float(f"{value:.5g}") == value for value in values):
        return " to ".join(f"{value:,g}" for value in values)
    sizes = [max(map(abs, values)) / 100, (max(values) - min(values)) / 10]
    decimals = max(0, *(-math.floor(math.log10(size)) for size in sizes if size))
    return " to ".join(f"{value:,.{min(decimals, 6)}f}" for value in values)


def by_owner(values: Mapping[str, float]) -> str:
    """Such as "steep friction 20°, cohesion 10 kPa; rock unit weight 25 kN/m³"."""
    groups: dict[str, list[str]] = {}
    for key, value in values.items():
        owner, _, quantity = key.rpartition(".")
        groups.setdefault(owner, []).append(f"{name(quantity)} {amount(key, value)}")
    return "; ".join(f"{owner} {', '.join(items)}" for owner, items in groups.items())


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "–"
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 1.5 * length:
            return f"{seconds / length:.1f} {unit}"
    return f"{seconds:.1f} s" if seconds >= 0.1 else "under 0.1 s"


def case_title(source: str, kind: str) -> str:
    path = PureWindowsPath(source)  # This class takes either kind of slash.
    subject = path.parent.name.strip(".") if path.stem == "case" else path.stem
    job = "Sweep" if kind == "sweep" else "Back-analysis"
    return f"{job}: {subject.replace('_', ' ')}" if subject else job


def solver_name(solver: str) -> str:
    return f"{_SOLVER_NAMES.get(solver, solver)} solver"


def description(case_text: str) -> str:
    """The comment that opens the case file."""
    first = case_text.lstrip().partition("\n")[0]
    return first.lstrip("# ").strip()[:300] if first.startswith("#") else ""
