"""The solver's own results against the leading input, and the runs that went wrong."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from backanalysis.calibration import Posterior
from backanalysis.campaign.records import describe_movement
from backanalysis.campaign.strategy import Run
from backanalysis.campaign.view import Campaign
from backanalysis.report.campaign.wording import label, name
from backanalysis.report.charts import (
    BLUE,
    GREEN,
    GREY,
    INK,
    RED,
    SKY,
    Axis,
    Band,
    Chart,
    Layer,
    Line,
    Points,
    Rule,
)
from backanalysis.report.page import Figure, Grid, Part

MAX_DRAWN = 2000
NARROW_BRACKET = 0.005
Z_90 = 1.645
MAX_LISTED = 40
MAX_CONFIRMING = 16
MAX_COLUMNS = 6
_PURPOSES = {"confirm": "search", "gradient": "sensitivity"}
MARKS = {"stable": (BLUE, "circle"), "collapsed": (RED, "cross"), "inconclusive": (GREY, "square")}


def against_leading_input(campaign: Campaign, posterior: Posterior | None = None) -> list[Part]:
    runs = [run for run in campaign.runs if not run.wall and run.stage != "bracketing"]
    runs = [run for run in runs if run.outcome.outcome in MARKS]
    if not runs or not campaign.ranges:
        return []
    narrowing = campaign.latest("narrowing") or {}
    key = narrowing.get("leading") or _leading(campaign, runs)
    trend = narrowing.get("trend") or {}
    plain = [run for run in runs if not run.ssr][:MAX_DRAWN]
    with_srf = [run for run in runs if run.outcome.srf is not None]
    drawn = plain or runs[:MAX_DRAWN]
    figures = [
        _displacement(drawn, key, trend, campaign.flagged),
        _convergence(drawn, key, trend, campaign.flagged),
        _srf(with_srf, key, campaign, posterior.profiles.get(key, ()) if posterior else ()),
    ]
    return [figure for figure in figures if figure]


def _leading(campaign: Campaign, runs: Sequence[Run]) -> str:
    """The most important input, or failing that the one that best parts stable runs from the rest."""
    known = (campaign.result or {}).get("importance") or {}
    if shares := {key: share for key, share in known.items() if key in campaign.ranges}:
        return max(shares, key=shares.__getitem__)
    stable = np.array([run.outcome.outcome == "stable" for run in runs], dtype=float)

    def parting(key: str) -> float:
        values = np.array([run.parameters[key] for run in runs])
        return float(abs(values @ (stable - stable.mean())) / np.ptp(campaign.ranges[key]))

    return max(campaign.ranges, key=parting)


def _points(runs: Sequence[Run], key: str, y: Sequence[Any], **style: Any) -> Points:
    return Points(
        [run.parameters[key] for run in runs], y, labels=[f"run {run.number}" for run in runs], **style
    )


def _rings(runs: Sequence[Run], key: str, y: Sequence[Any], flagged: dict[int, str]) -> list[Layer]:
    rows = [row for row, run in enumerate(runs) if run.number in flagged]
    style = {"name": "Flagged", "colour": INK, "symbol": "ring", "size": 13}
    return [_points([runs[row] for row in rows], key, [y[row] for row in rows], **style)] if rows else []


def _displacement(
    runs: Sequence[Run], key: str, trend: dict[str, Any], flagged: dict[int, str]
) -> Figure | None:
    stable = [run for run in runs if run.outcome.max_displacement_m is not None]
    if not stable:
        return None
    sizes = [1000 * (run.outcome.max_displacement_m or 0) for run in stable]
    log = 0 < 20 * min(sizes) < max(sizes)
    layers: list[Layer] = [_points(stable, key, sizes, name="Stable"), *_rings(stable, key, sizes, flagged)]
    caption = f"Largest displacement against {name(key)}"
    if trend.get("displacement_m"):
        layers.append(Line(trend["x"], 1000 * np.array(trend["displacement_m"], dtype=float), "Fit", INK))
        constant, slope, curvature = 1000 * np.array(trend["coefficients"])
        caption += f", fitted by {constant:.5g} + {slope:.5g}x + {curvature:.5g}x²".replace("+ -", "− ")
    if collapsed := [run for run in runs if run.outcome.outcome == "collapsed"]:
        top = max(sizes) * (2 if log else 1.12)
        layers.append(
            _points(collapsed, key, [top] * len(collapsed), name="Collapsed", colour=RED, symbol="cross")
        )
        caption += ". Collapsed runs have none, and are marked along the top"
    chart = Chart(Axis(label(key)), Axis("Displacement (mm)", log=log), layers)
    return Figure("displacement_against_input", chart, f"{caption}.")


def _convergence(runs: Sequence[Run], key: str, trend: dict[str, Any], flagged: dict[int, str]) -> Figure:
    level = {"stable": 1.0, "collapsed": 0.0, "inconclusive": 0.5}
    layers: list[Layer] = [
        _points(
            these, key, [level[outcome]] * len(these), name=outcome.capitalize(), colour=colour, symbol=symbol
        )
        for outcome, (colour, symbol) in MARKS.items()
        if (these := [run for run in runs if run.outcome.outcome == outcome])
    ]
    layers += _rings(runs, key, [level[run.outcome.outcome] for run in runs], flagged)
    if trend.get("stable_probability"):
        layers.append(Line(trend["x"], trend["stable_probability"], "Fit", INK))
    chart = Chart(Axis(label(key)), Axis("Stands (1) or collapses (0)", (-0.08, 1.08)), layers)
    caption = f"Outcome against {name(key)}. The other inputs vary too, so the two outcomes may overlap."
    return Figure("convergence_against_input", chart, caption)


def _srf(
    runs: Sequence[Run], key: str, campaign: Campaign, profile: Sequence[Sequence[float]]
) -> Figure | None:
    if not runs:
        return None
    result, drawn = campaign.result or {}, sorted(runs[-MAX_DRAWN:], key=lambda run: run.parameters[key])
    x = Axis(label(key), _padded([*campaign.ranges[key], *(run.parameters[key] for run in drawn)]))
    bottom, top = _padded([0.95, 1.05, *(run.outcome.srf for run in drawn), *(row[1] for row in profile)])
    layers: list[Layer] = [Rule(y=1, label="SRF = 1")]
    if interval := (result.get("intervals") or {}).get(key):
        layers.append(Band(interval, [bottom] * 2, [top] * 2, "90% interval", SKY))
    if profile:
        places, middle, error = np.transpose(profile)
        layers.append(
            Band(places, middle * np.exp(-Z_90 * error), middle * np.exp(Z_90 * error), colour=GREY)
        )
        layers.append(Line(places, middle, "Surrogate", INK, width=1.5))
    confirming = [run for run in drawn if run.number == result.get("confirming_run")]
    alike = [run for run in drawn if confirming and _differ_only_in(key, run, confirming[0])]
    caption = f"The solver's SRF against {name(key)}."
    if profile:
        caption += " The line is the surrogate, with its 90% band, and other inputs at their medians."
    if len(alike) > 1:
        layers.append(_points(alike, key, [run.outcome.srf for run in alike], name="Only this input changed"))
    if others := [run for run in drawn if run not in alike]:
        layers.append(
            _points(
                others,
                key,
                [run.outcome.srf for run in others],
                name="Other SSR runs" if alike else "SSR runs",
                colour=GREY if alike[1:] else BLUE,
            )
        )
        if not all(_differ_only_in(key, run, drawn[0]) for run in drawn):
            caption += " Other inputs differ between some runs too."
    style = {"name": "Confirming run", "colour": GREEN, "symbol": "diamond", "size": 12, "opacity": 1}
    layers += [_points([run], key, [run.outcome.srf], **style) for run in confirming]
    return Figure("srf_against_input", Chart(x, Axis("SRF", (bottom, top)), layers), caption)


def _differ_only_in(key: str, run: Run, other: Run) -> bool:
    return all(
        math.isclose(value, other.parameters[each]) for each, value in run.parameters.items() if each != key
    )


def _padded(values: Sequence[Any]) -> tuple[float, float]:
    margin = 0.05 * (max(values) - min(values))
    return min(values) - margin, max(values) + margin


def confirming_runs(campaign: Campaign) -> list[Part]:
    """The last runs of the search for SRF = 1 and the steps from it, with the inputs that differ."""
    runs = [run for run in campaign.runs if run.stage in _PURPOSES and run.ssr and not run.wall][
        -MAX_CONFIRMING:
    ]
    confirming = (campaign.result or {}).get("confirming_run")
    if not runs:
        return []
    keys = [key for key in campaign.ranges if len({run.parameters[key] for run in runs}) > 1]
    keys = keys or [_leading(campaign, runs)]
    rows = [
        [
            run.number,
            "confirms" if run.number == confirming else _PURPOSES[run.stage],
            *(run.parameters[key] for key in keys[:MAX_COLUMNS]),
            _srf_shown(run),
            "; ".join(map(describe_movement, run.outcome.moving)) or None,
        ]
        for run in runs
    ]
    headers = ["Run", "Purpose", *map(label, keys[:MAX_COLUMNS]), "SRF", "Mechanism"]
    caption = "SSR runs at and around SRF = 1." + " runs.csv has the other inputs." * (
        len(keys) > MAX_COLUMNS
    )
    return [Grid(headers, rows, caption).without_empty_columns()]


def _srf_shown(run: Run) -> str:
    """The bracket, where it says more than the SRF."""
    srf, (low, high) = run.outcome.srf, run.outcome.srf_bracket or (None, None)
    if low is not None and high is not None and high - low > NARROW_BRACKET:
        return f"{low:.3f} to {high:.3f}"
    if srf is not None:
        return f"{srf:.3f}"
    return f"over {low:.3f}" if low else f"under {high:.3f}" if high else run.outcome.outcome


def troubled_runs(campaign: Campaign) -> list[Part]:
    rows = [(number, "against the trend", why) for number, why in campaign.flagged.items()]
    retried = {run.number for run in campaign.runs if run.outcome.outcome != "error"}
    attempts = Counter(
        (number, outcome.reason, outcome.message) for number, outcome in campaign.failed_attempts
    )
    for (number, reason, message), count in attempts.items():
        what = f"failed: {reason}" + f", {count} times" * (count > 1) + ", then ran" * (number in retried)
        rows.append((number, what, message))
    rows += [
        (run.number, "inconclusive", run.outcome.message)
        for run in campaign.runs
        if run.outcome.outcome == "inconclusive"
    ]
    if not rows:
        return ["No run failed, was inconclusive or was flagged as going against the trend."]
    caption = "A failed or inconclusive attempt never counts as a collapse."
    caption += f" The first {MAX_LISTED} of {len(rows):,} are listed." if len(rows) > MAX_LISTED else ""
    listed = [(number, kind, why[:400]) for number, kind, why in sorted(rows)[:MAX_LISTED]]
    return [Grid(["Run", "What happened", "Detail"], listed, caption)]
