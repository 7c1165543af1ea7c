"""Every set of strengths that explains the evidence, and what each observation added."""

import numpy as np

from backanalysis.calibration import Posterior
from backanalysis.report.campaign.wording import amount, label, name
from backanalysis.report.charts import (
    BLUE,
    GREY,
    GRID,
    INK,
    PALETTE,
    RED,
    Axis,
    Band,
    Bars,
    Chart,
    Layer,
    Line,
    Points,
)
from backanalysis.report.common_charts import height_for
from backanalysis.report.page import Figure, Grid, Part

MAX_DRAWN = 800
FULL_BAND = 0.85  # Of the range of friction; with no evidence at all a band fills 0.9.


def calibrated_set(posterior: Posterior, confirmed: dict[str, float] | None) -> list[Part]:
    """A refused posterior has no draws, and shows only how the observations fit."""
    parts: list[Part] = []
    if posterior.draws:
        parts.append(
            "Many combinations of strength explain the same failure, and they forecast differently for "
            "another wall. Carry the whole set forward (draws.csv), not one row of it."
        )
        bands = [_band(posterior, joint_set, confirmed) for joint_set in _banded_sets(posterior)]
        parts += [_intervals(posterior), *bands, *_histograms(posterior, 1 - len(bands) % 2)]
    if len(posterior.narrowing) > 1 or posterior.refusal:
        parts += _narrowing(posterior)
    return parts


def _shares(values: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Each row of values as percentages of its own range."""
    return 100 * (values - limits[:, :1]) / np.ptp(limits, axis=1, keepdims=True)


def _intervals(posterior: Posterior) -> Figure:
    keys = list(posterior.intervals)
    values = np.array([(*posterior.intervals[key], posterior.medians[key]) for key in keys])
    low, high, median = _shares(values, np.array([posterior.ranges[key] for key in keys])).T
    rows = np.arange(len(keys))
    at_edge, loose = np.isin(keys, list(posterior.edges)), np.isin(keys, posterior.unconstrained)
    kinds = [(~at_edge & ~loose, "Constrained", BLUE), (at_edge, "At an edge", RED)]
    kinds.append((loose & ~at_edge, "Not constrained", GREY))
    layers: list[Layer] = [Bars(rows, np.full(len(keys), 100), colour=GRID, width=0.5)]
    layers += [
        Bars(rows[these], (high - low)[these], kind, colour, width=0.5, start=low[these])
        for these, kind, colour in kinds
        if these.any()
    ]
    layers.append(Points(median, rows, colour=INK, symbol="diamond", size=8))
    x, y = Axis("Position in the range given (%)", (0, 100)), Axis(categories=[name(key) for key in keys])
    caption = "Each 90% interval and median, within the range that was given for the parameter."
    return Figure("intervals", Chart(x, y, layers, height=max(320, height_for(len(keys)))), caption)


def _banded_sets(posterior: Posterior) -> list[str]:
    """Those whose band leaves out some of the ranges, or failing that the first that has one."""
    filled = {
        joint_set: np.mean(band[3] - band[1]) / np.ptp(posterior.ranges[f"{joint_set}.friction_deg"])
        for joint_set in posterior.sets
        if (band := posterior.band(joint_set))
    }
    return [joint_set for joint_set, share in filled.items() if share < FULL_BAND] or list(filled)[:1]


def _band(posterior: Posterior, joint_set: str, confirmed: dict[str, float] | None) -> Figure:
    band = posterior.band(joint_set)
    assert band
    cohesion, friction = f"{joint_set}.cohesion_kpa", f"{joint_set}.friction_deg"
    x, low, median, high = band
    draws = [posterior.draws[key][:MAX_DRAWN] for key in (cohesion, friction)]
    layers: list[Layer] = [
        Points(draws[0], draws[1], "Draws", GREY, size=3, opacity=0.5),
        Band(x, low, high, "90% band"),
        Line(x, median, "Median"),
    ]
    if confirmed:
        layers.append(Points([confirmed[cohesion]], [confirmed[friction]], "Confirmed", RED, "diamond", 11))
    axes = (Axis(label(key), posterior.ranges[key]) for key in (cohesion, friction))
    caption = f"Pairs of cohesion and friction on {joint_set} that explain the evidence, as all else varies."
    number = posterior.sets.index(joint_set) + 1
    return Figure(f"cohesion_friction_{number}", Chart(next(axes), next(axes), layers), caption)


def _histograms(posterior: Posterior, count: int) -> list[Figure]:
    constrained = [key for key in posterior.intervals if key not in posterior.unconstrained]
    constrained.sort(key=lambda key: np.ptp(posterior.intervals[key]) / np.ptp(posterior.ranges[key]))
    figures = []
    for number, key in enumerate(constrained[:count], start=1):
        counts, edges = np.histogram(posterior.draws[key], 30, posterior.ranges[key])
        middles, shares, width = (
            (edges[1:] + edges[:-1]) / 2,
            100 * counts / counts.sum(),
            edges[1] - edges[0],
        )
        bars = Bars(middles, shares, "Given the evidence", horizontal=False, width=0.9 * width)
        chart = Chart(Axis(label(key), posterior.ranges[key]), Axis("Share of draws (%)"), [bars])
        caption = f"Draws of {name(key)}; 90% lie from {amount(key, *posterior.intervals[key])}."
        figures.append(Figure(f"distribution_{number}", chart, caption))
    return figures


def _narrowing(posterior: Posterior) -> list[Part]:
    steps = posterior.narrowing
    rows = [[step.observation, step.kind, f"{step.share_kept:.1%}", f"{step.misfit:.1f}"] for step in steps]
    headers = ["Observation", "Kind", "Share of the set kept", "Misfit at the best fit (standard deviations)"]
    parts: list[Part] = [Grid(headers, rows, "Each observation is applied to what those above it left.")]
    keys = [key for key in posterior.intervals if key not in posterior.unconstrained][: len(PALETTE)]
    if not keys:
        return parts
    layers = [
        Line(
            range(len(steps) + 1),
            [90, *(100 * np.ptp(step.intervals[key]) / np.ptp(posterior.ranges[key]) for step in steps)],
            name(key),
            colour,
            marked=True,
        )
        for key, colour in zip(keys, PALETTE, strict=False)
    ]
    x = Axis(categories=["ranges alone", *(f"+ {step.observation}" for step in steps)])
    chart = Chart(x, Axis("Width of the 90% interval (% of range)", (0, 100)), layers)
    return [*parts, Figure("narrowing", chart, "How each observation narrowed the intervals.", wide=True)]
