"""The map report's sections on why: importance, SHAP values, their maps and waterfalls."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
import pandas as pd
import shapely
from rasterio.transform import Affine

from backanalysis.files import rasters
from backanalysis.files.styles import DIVERGING, Ramp
from backanalysis.files.vectors import burn
from backanalysis.report.charts import BLUE, RED, Axis, Bars, Chart, Layer, Points, Rule
from backanalysis.report.common_charts import height_for, ranked_bars
from backanalysis.report.map_view import MapLayer, Panels
from backanalysis.report.page import Figure, Grid, Part, Section
from backanalysis.susceptibility import summary
from backanalysis.susceptibility.analysis import Analysis
from backanalysis.susceptibility.explanation import Waterfall
from backanalysis.susceptibility.shapley import harmful_ranges
from backanalysis.susceptibility.site import Site

RANKED, DEPENDENCES, MAPPED, STEPS = 15, 6, 12, 10


def drawing_grid(site: Site, cells: int) -> tuple[rasters.Grid, np.ndarray | None]:
    """A grid of at most so many cells to draw the site on, and its heights if there is a DEM."""
    if site.dem is not None:
        step = site.dem.grid.step_for(cells)
        return site.dem.grid.thinned(step), site.dem.heights[::step, ::step]
    assert site.units is not None
    west, south, east, north = site.units.shapes.total_bounds
    # Points need larger cells than polygons to be seen.
    size = max(east - west, north - south) / min(math.sqrt(cells), 1000 if site.units.area_m2.all() else 250)
    shape = (int((north - south) / size) + 3, int((east - west) / size) + 3)
    return rasters.Grid(shape, Affine(size, 0, west - size, 0, -size, north + size)), None


def painter(site: Site, grid: rasters.Grid) -> Callable[[np.ndarray], np.ndarray]:
    """Turns the elements' values into a layer of `grid`."""
    if site.units is not None:
        shapes = np.asarray(site.units.shapes.values)
        under = burn(shapely.simplify(shapes, grid.cell_m / 4), grid)
    else:
        assert site.dem is not None
        under = site.dem.grid.cells_at(*grid.centres(*np.indices(grid.shape)))
    return lambda values: np.where(under >= 0, values[under], np.float32(np.nan))


def explanation_sections(analysis: Analysis) -> list[Section]:
    if not analysis.explanation.ranking:
        return []
    falls = analysis.explanation.waterfalls
    return [
        Section("What drives the score", [*_importance(analysis), *_split_counts(analysis)]),
        Section("Thresholds and interactions", [*_dependence(analysis), *_interactions(analysis)]),
        Section("Where each factor acts", [_maps(analysis)]),
        Section("Single places", [_waterfall(analysis, fall, at + 1) for at, fall in enumerate(falls)]),
    ]


def _importance(analysis: Analysis) -> list[Part]:
    explanation, table = analysis.explanation, summary.factors(analysis)
    names, ranking = list(table)[:RANKED], explanation.ranking[:RANKED]
    losses, spread = (
        [table[name][key] for name in names] for key in ("permutation_auc_loss", "permutation_spread")
    )
    shap = explanation.shap[:, ranking]
    rows = np.arange(len(ranking)) + np.random.default_rng(0).uniform(-0.3, 0.3, shap.shape)
    shade = _shades(explanation.values[:, ranking])
    swarm = Chart(
        Axis("SHAP value"),
        Axis(categories=names),
        [Rule(x=0), Points(shap.ravel(), rows.ravel(), size=4, shade=shade.ravel())],
        height=height_for(len(names)),
    )
    labels = [analysis.site.samples.factors[index].label for index in explanation.ranking]
    cells = [
        [label, round(row["mean_absolute_shap"], 3), round(100 * row["positive_share"]), row["raises_score"]]
        for label, row in zip(labels, table.values(), strict=True)
    ]
    return [
        "These describe the model, and not causes. A SHAP value is a factor's part in a score, measured from "
        f"{explanation.base:.2f}, the mean over equal numbers of landslides and stable samples.",
        Figure(
            "permutation_importance",
            ranked_bars(names, losses, "AUC lost when shuffled", spread),
            "On held-out blocks; whiskers show the spread among folds.",
        ),
        Figure("shap_summary", swarm, "A dot for each sample: red where the factor is high, blue where low."),
        Grid(["Factor", "Mean size of SHAP", "Positive (%)", "Raises the score"], cells),
    ]


def _shades(values: np.ndarray) -> np.ndarray:
    """Each column's ranks, from 0 to 1."""
    return pd.DataFrame(values).rank(pct=True).fillna(0.5).to_numpy()


def _split_counts(analysis: Analysis) -> list[Part]:
    parts: list[Part] = []
    for title, kinds in analysis.explanation.tree_importance.items():
        if title in analysis.fitted.weights:
            names = analysis.fitted.members[title].prepared.transform.names
            best = np.argsort(-kinds["weight"] * kinds["gain"])[:STEPS]
            rows = [[names[index], *(values[index] for values in kinds.values())] for index in best]
            caption = f"{title}: splits on each column (weight), and their mean gain and cover, in training."
            parts.append(Grid(["Column", "Weight", "Gain", "Cover"], rows, caption))
    return parts


def _dependence(analysis: Analysis) -> list[Part]:
    explanation, table, parts = analysis.explanation, summary.factors(analysis), list[Part]()
    for place, index in enumerate(explanation.ranking[:DEPENDENCES]):
        factor, shap = analysis.site.samples.factors[index], explanation.shap[:, index]
        values = explanation.values[:, index]
        if factor.categories:
            scatter = np.random.default_rng(0).uniform(-0.25, 0.25, len(values))
            layers: list[Layer] = [Rule(x=0), Points(shap, values + scatter, size=4)]
            chart = Chart(Axis("SHAP value"), Axis(categories=factor.categories), layers)
        else:
            ends = [end for span in harmful_ranges(values, shap) for end in span if np.isfinite(end)]
            rules = [Rule(x=float(end), colour=RED) for end in ends]
            chart = Chart(
                Axis(factor.label), Axis("SHAP value"), [Rule(y=0), *rules, Points(values, shap, size=4)]
            )
        caption = f"{factor.label} raises the score: {table[factor.name]['raises_score'] or 'nowhere'}."
        parts.append(Figure(f"dependence_{place + 1}", chart, caption))
    return parts


def _interactions(analysis: Analysis) -> list[Part]:
    if not (pairs := analysis.explanation.interactions):
        return []
    names, values = [factor.name for factor in analysis.site.samples.factors], analysis.explanation.values
    strength = {pair: float(np.abs(effect).mean()) for pair, effect in pairs.items()}
    titles = [f"{names[one]} × {names[other]}" for one, other in strength]
    one, other = max(strength, key=strength.__getitem__)
    shade = _shades(values[:, other]).ravel()
    dots = Points(values[:, one], pairs[one, other], size=5, shade=shade)
    across = Axis(names[one], categories=analysis.site.samples.factors[one].categories)
    return [
        Figure(
            "interactions",
            ranked_bars(titles, list(strength.values()), "Mean size of SHAP interaction"),
            "What pairs of the strongest factors add together, beyond what they add apart.",
        ),
        Figure(
            "strongest_interaction",
            Chart(across, Axis("SHAP interaction"), [Rule(y=0), dots], height=height_for(len(titles))),
            f"The strongest pair: red where {names[other]} is high, blue where low.",
        ),
    ]


def _maps(analysis: Analysis) -> Figure:
    explanation, site, layers = analysis.explanation, analysis.site, {}
    grid = explanation.lattice or drawing_grid(site, 90_000)[0]
    paint = None if explanation.lattice else painter(site, grid)
    for index in explanation.ranking[:MAPPED]:
        values = explanation.mapped_shap[:, index]
        if paint:
            of_units = np.full(len(analysis.score), np.nan, np.float32)
            of_units[explanation.mapped] = values
            values = paint(of_units)
        layers[site.samples.factors[index].name] = values.reshape(grid.shape)
    shown = f"every {grid.cell_m:,.0f} m" if explanation.lattice else f"for {len(explanation.mapped):,} units"
    caption = f"SHAP values {shown}. Red raises the score and blue lowers it."
    return Figure("shap_maps", _side_by_side(layers, grid.shape), caption, wide=True)


def _side_by_side(layers: dict[str, np.ndarray], shape: tuple[int, int]) -> Panels:
    reach = float(np.nanpercentile(np.abs(next(iter(layers.values()))), 98)) or 1.0
    style = Ramp("SHAP value", -reach, reach, DIVERGING)
    rows, tall = math.ceil(len(layers) / Panels.ACROSS), float(np.clip(shape[0] / shape[1], 0.4, 1.5))
    maps = [MapLayer(name, values, style) for name, values in layers.items()]
    return Panels(
        Axis(hidden=True), Axis(hidden=True), [], True, round(rows * (35 + 220 * tall)), rasters=maps
    )


def _waterfall(analysis: Analysis, fall: Waterfall, number: int) -> Figure:
    factors, base = analysis.site.samples.factors, analysis.explanation.base
    order = np.argsort(-np.abs(fall.shap))[: np.count_nonzero(fall.shap)]
    names = [
        f"{factors[index].name} = {factors[index].describe(fall.values[index])}" for index in order[:STEPS]
    ]
    steps = fall.shap[order[:STEPS]]
    if len(order) > STEPS:
        names, steps = [*names, "the rest"], np.append(steps, fall.shap[order[STEPS:]].sum())
    starts, rows, end = base + np.cumsum(steps) - steps, np.arange(len(steps)), base + float(steps.sum())
    layers: list[Layer] = [
        Bars(rows[chosen], steps[chosen], colour=colour, start=starts[chosen])
        for chosen, colour in ((steps >= 0, RED), (steps < 0, BLUE))
    ]
    rules = [Rule(x=base), Rule(x=end)]
    chart = Chart(Axis("Score"), Axis(categories=names), [*layers, *rules], height=height_for(len(names)))
    return Figure(f"waterfall_{number}", chart, f"{fall.title}: from the mean, {base:.2f}, to {end:.2f}.")
