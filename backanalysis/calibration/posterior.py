"""The set of parameters that explains the evidence, and its stored form."""

import json
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field

from backanalysis.errors import InputError
from backanalysis.files.settings import Table, validate
from backanalysis.files.tables import read_table, write_table
from backanalysis.files.writing import replacing
from backanalysis.slope.model import Array

VERSION = 1
SUMMARY_FILE = "posterior.json"
DRAWS_FILE = "draws.csv"
LEVELS = (0.05, 0.5, 0.95)

_BAND_POINTS = 25
_BAND_WINDOW = 0.1

Interval = tuple[float, float]


class Narrowing(Table):
    """What one observation did, given those before it. `misfit` is the best fit's, in deviations."""

    observation: str
    kind: str
    share_kept: float
    intervals: dict[str, Interval]
    misfit: float


class SurrogateScore(Table):
    """The surrogate behind one observation. `rivals` holds each form's best held-out log score, and
    `held_out` the solver's value and the prediction for each run that gave a value."""

    observation: str
    name: str
    runs: int
    error: float | None
    misclassified: float | None
    error_in_set: float
    rivals: dict[str, float]
    held_out: tuple[tuple[float, float], ...]


class Posterior(Table):
    """`draws` are equally weighted and in random order. With a `refusal` there are none, and no intervals.

    `profiles` holds rows of a parameter's value, the predicted SRF and the surrogate's error in ln SRF, on
    the case's own wall with the other parameters at their medians.
    """

    version: int = VERSION
    source: str
    sets: tuple[str, ...]
    ranges: dict[str, Interval]
    fixed: dict[str, float]
    model_error: float
    narrowing: tuple[Narrowing, ...]
    surrogates: tuple[SurrogateScore, ...]
    refusal: str | None = None
    intervals: dict[str, Interval] = {}
    medians: dict[str, float] = {}
    profiles: dict[str, tuple[tuple[float, float, float], ...]] = {}
    unconstrained: tuple[str, ...] = ()
    edges: dict[str, Literal["low", "high"]] = {}
    warnings: tuple[str, ...] = ()
    effective_draws: int = 0
    draws: dict[str, Any] = Field(default={}, exclude=True, repr=False)

    def set_draws(self, name: str) -> dict[str, Array]:
        """One set's parameters by their short keys, such as `friction_deg`, fixed ones included."""
        count = max(map(len, self.draws.values()), default=0)
        columns = {key: np.full(count, value) for key, value in self.fixed.items()} | self.draws
        parts = {key: key.split(".") for key in columns}
        return {parts[key][1]: column for key, column in columns.items() if parts[key][:-1] == [name]}

    def band(self, name: str) -> tuple[Array, Array, Array, Array] | None:
        """Cohesions, with the 5th, 50th and 95th percentile of friction at each, if both are ranged."""
        cohesion, friction = (self.draws.get(f"{name}.{key}") for key in ("cohesion_kpa", "friction_deg"))
        if cohesion is None or friction is None:
            return None
        places = np.linspace(np.quantile(cohesion, 0.005), np.quantile(cohesion, 0.995), _BAND_POINTS)
        ends = []
        for offset in cohesion - places[:, None]:
            # Nearby draws count most, and are slid along the band's slope so that it does not widen them.
            weights = np.exp(-((offset / (_BAND_WINDOW * np.ptp(places))) ** 2) / 2)
            level = friction - np.polyfit(offset, friction, 1, w=np.sqrt(weights))[0] * offset
            ends.append(np.quantile(level, LEVELS, weights=weights, method="inverted_cdf"))
        low, median, high = np.clip(ends, *self.ranges[f"{name}.friction_deg"]).T
        return places, low, median, high

    def summary(self) -> list[str]:
        if self.refusal:
            return [self.refusal]
        lines = [f"90% intervals, for a model error on SRF of {self.model_error:.1%}:"]
        width = max(map(len, self.intervals), default=0)
        for key, (low, high) in self.intervals.items():
            remark = "  not constrained by the evidence" if key in self.unconstrained else ""
            if key in self.edges:
                remark = f"  presses on the {self.edges[key]} end of its range"
            lines.append(f"  {key:<{width}}  {low:.4g} to {high:.4g}{remark}")
        if len(self.narrowing) > 1:
            lines.append("Each observation keeps this share of what those before it left:")
            lines += [f"  {step.share_kept:>4.0%}  {step.observation}" for step in self.narrowing]
        return lines

    def save(self, folder: Path) -> None:
        if self.draws:
            write_table(
                folder / DRAWS_FILE, list(self.draws), np.column_stack([*self.draws.values()]).tolist()
            )
        else:
            (folder / DRAWS_FILE).unlink(missing_ok=True)
        with replacing(folder / SUMMARY_FILE) as temporary:
            temporary.write_text(self.model_dump_json(indent=1), encoding="utf-8")


def has_posterior(folder: str | PathLike[str]) -> bool:
    return (Path(folder) / SUMMARY_FILE).is_file()


def load_posterior(folder: str | PathLike[str], established: bool = True) -> Posterior:
    """The calibration in a campaign's folder. A refused one is an error, unless `established` is off."""
    path = Path(folder) / SUMMARY_FILE
    if not path.is_file():
        raise InputError(
            f"{folder}: holds no calibration ({SUMMARY_FILE}); give the folder of a campaign that "
            "`backanalysis run` has finished as calibrated"
        )
    try:
        data = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path}: not valid JSON: {error}") from None
    if not isinstance(data, dict) or data.get("version") != VERSION:
        raise InputError(f"{path}: version: this release reads version {VERSION} only")
    posterior = validate(Posterior, data, str(path))
    if posterior.refusal is None:
        table = read_table(Path(folder) / DRAWS_FILE, expect=tuple(posterior.ranges))
        draws = {key: table.numbers(key) for key in posterior.ranges}
        return posterior.model_copy(update={"draws": draws})
    if established:
        raise InputError(f"{folder}: the calibration was not established. {posterior.refusal}")
    return posterior
