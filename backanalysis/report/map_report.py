"""The report of a susceptibility map."""

from collections.abc import Sequence

import numpy as np
import shapely

from backanalysis.files import rasters
from backanalysis.files.styles import DIVERGING, Ramp
from backanalysis.files.vectors import outline
from backanalysis.report.charts import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PALETTE,
    Axis,
    Chart,
    Layer,
    Line,
    Points,
)
from backanalysis.report.common_charts import confusion_chart
from backanalysis.report.map_explanation import drawing_grid, explanation_sections, painter
from backanalysis.report.map_view import SHOWN_CELLS, MapChart, MapLayer
from backanalysis.report.page import Callout, Code, Facts, Figure, Grid, Page, Part, Section, Tiles, Tone
from backanalysis.susceptibility import scores, summary, zones
from backanalysis.susceptibility.analysis import Analysis
from backanalysis.susceptibility.factors import TERRAIN
from backanalysis.susceptibility.outputs import EXTRAPOLATION_STYLE, SCORE_STYLE
from backanalysis.susceptibility.preparation import correlations, variance_inflation, varying
from backanalysis.susceptibility.site import Site
from backanalysis.susceptibility.study import Study

MAX_MARKED_LANDSLIDES = 5000
CLASSED_FACTORS = 4
_OUTLINE_CELLS = 100_000
_EAST, _NORTH = Axis("East (m)"), Axis("North (m)")
_CHANCE = Line([0, 1], [0, 1], colour=GREY, dashed=True, width=1)
_RATES = ("f1", "precision", "recall", "accuracy", "kappa")


def map_page(
    study: Study,
    analysis: Analysis | None,
    headline: tuple[str, Tone],
    others: Sequence[Section],
    warnings: Sequence[str],
) -> Page:
    """`others` are the sections on screening and InSAR, and `headline` is their answer."""
    cautions: list[Part] = [Callout(text) for text in warnings]
    record = Section("Study file", [Code(study.text)] if study.text else [])
    subtitle = study.text.partition("\n")[0].lstrip("# ") if study.text.startswith("#") else ""
    if analysis is None:
        return Page("Slope map", *headline, subtitle, [Section("", cautions), *others, record])
    if headline[0]:
        cautions.insert(0, Callout(*headline))
    sections = [
        Section("", [*cautions, _tiles(analysis)]),
        Section("Map", _map(analysis)),
        *others,
        Section("Validation", _validation(analysis)),
        Section("Terrain or mechanics", _groups(analysis)),
        Section("Models", _models(analysis)),
        *explanation_sections(analysis),
        Section("Factors", _factors(analysis)),
        record,
    ]
    tone: Tone = "bad" if not analysis.established else "caution" if warnings else "plain"
    return Page("Landslide susceptibility", summary.verdict(analysis), tone, subtitle, sections)


def insar_section(velocities: dict[str, np.ndarray], grid: rasters.Grid, finding: str) -> Section:
    step, layers = grid.step_for(SHOWN_CELLS), []
    for name, values in velocities.items():
        shown = values[::step, ::step].copy()
        reach = float(np.nanpercentile(np.abs(shown), 99.5)) or 1.0
        layers.append(MapLayer(name.replace("_", " "), shown, Ramp(name, -reach, reach, DIVERGING)))
    chart = MapChart(_EAST, _NORTH, [], True, 560, grid=grid.thinned(step), rasters=layers)
    caption = "Velocity in mm a year; positive is toward the satellite, east or up. Grey has no measurement."
    return Section("InSAR", [finding, Figure("insar", chart, caption, wide=True)])


def _tiles(analysis: Analysis) -> Tiles:
    spatial = analysis.spatial.chosen
    return Tiles([
        ("Spatial AUC", f"{spatial.auc:.2f}", "95%: {:.2f} to {:.2f}".format(*spatial.interval)),
        ("Random-split AUC", f"{analysis.random.chosen.auc:.2f}", "usually optimistic"),
        ("Landslides", analysis.site.samples.landslides, "separate ones, sampled"),
        ("Extrapolated", f"{analysis.extrapolated_share:.1%}", "of the map"),
    ])  # fmt: skip


def _map(analysis: Analysis) -> list[Part]:
    site, (grid, heights) = analysis.site, drawing_grid(analysis.site, SHOWN_CELLS)
    paint = painter(site, grid)
    score = paint(analysis.score)
    classes, beyond = analysis.zones.classify(score, 0), np.minimum(paint(analysis.beyond), 2)
    layers = [
        MapLayer("Susceptibility", score, SCORE_STYLE),
        MapLayer("Classes", np.where(np.isnan(score), np.nan, classes), zones.STYLE),
        MapLayer("Extrapolation", np.where(np.isnan(score), np.nan, beyond), EXTRAPOLATION_STYLE),
    ]
    marks: list[Layer] = [] if analysis.study.settings.area is None else [_searched_outline(site)]
    for elements, name, colour in ((site.landslides, "landslides", BLUE), (site.later, "later", GREEN)):
        if elements is not None and len(elements) <= MAX_MARKED_LANDSLIDES:
            x, y = site.xy_at(elements).T
            marks.append(Points(x, y, name=name, colour=colour, symbol="ring", size=6))
    chart = MapChart(_EAST, _NORTH, marks, True, 720, grid=grid, rasters=layers, heights=heights)
    caption = (
        "Drag to zoom, and double-click to go back. Extrapolation counts the factors that are missing or "
        "outside the range of the samples; there the score is a guess."
    )
    return [
        "The score is a relative susceptibility: it ranks places by how much they resemble past landslides. "
        "It is not a probability, says nothing of when or how large, and a low score does not mean safe.",
        *filter(None, [summary.active_areas(analysis)]),
        Figure("susceptibility", chart, caption, wide=True),
        _class_table(analysis),
    ]


def _searched_outline(site: Site) -> Line:
    grid, _ = drawing_grid(site, _OUTLINE_CELLS)
    shapes = outline(np.where(painter(site, grid)(site.searched) == 1, 0, -1), grid)
    rings = shapely.get_rings(shapely.get_parts(shapes.simplify(grid.cell_m).values))
    points, ring = shapely.get_coordinates(rings, return_index=True)
    x, y = np.insert(points, np.flatnonzero(np.diff(ring)) + 1, np.nan, axis=0).T
    return Line(x, y, "searched ground", INK, width=1)


def _class_table(analysis: Analysis) -> Grid:
    rows = summary.classes(analysis)
    headers = {
        "class": "Class",
        "from": "From",
        "area_km2": "Area (km²)",
        "share_of_ground": "Ground (%)",
        "landslides": "Landslides",
        "share_of_landslides": "Landslides (%)",
        "share_of_held_out": "Held out (%)",
        "landslides_per_km2": "Per km²",
        "later_landslides": "Later landslides",
    }
    keys = [key for key in headers if any(row[key] is not None for row in rows)]
    cells = [[round(100 * row[key], 1) if "share" in key else row[key] for key in keys] for row in rows]
    method = analysis.study.settings.output.classes.replace("-", " ")
    caption = (
        f"Classes by {method}, over the searched ground. The model was fitted to these landslides; "
        '"held out" shows where they fall when it has not seen them, which is what to expect of new ones.'
    )
    if analysis.site.units is not None:
        caption += " It counts every unit that a landslide touches."
    return Grid([headers[key] for key in keys], cells, caption)


def _validation(analysis: Analysis) -> list[Part]:
    spatial, random, table = analysis.spatial.chosen, analysis.random.chosen, analysis.zones
    curves = [Line(*spatial.roc(), "spatial folds"), Line(*random.roc(), "random folds", ORANGE), _CHANCE]
    roc = Chart(
        Axis("Share of stable samples flagged", (0, 1)), Axis("Share of landslides found", (0, 1)), curves
    )
    rates = [
        Line(*table.curve(table.landslides), f"fitted: {table.curve_area(table.landslides):.2f}"),
        _CHANCE,
    ]
    if table.later is not None:
        rates.append(Line(*table.curve(table.later), f"later: {table.curve_area(table.later):.2f}", ORANGE))
    success = Chart(Axis("Share of ground, highest scores first", (0, 1)), roc.y, rates)
    first = [split for split in spatial.splits if split.repeat == spatial.splits[0].repeat]
    east, north = spatial.samples.xy.T
    dots = [
        Points(
            east[split.test[:1000]],
            north[split.test[:1000]],
            colour=PALETTE[split.fold % len(PALETTE)],
            size=4,
        )
        for split in first
    ]
    return [
        f"Blocks of {analysis.block_m:,.0f} m were held out in {len(spatial.splits)} folds, with a buffer of "
        f"{analysis.buffer_m:,.0f} m and no landslide on both sides. Encoding, selection, resampling, tuning "
        "and the blend were fitted again inside each fold.",
        Figure("roc", roc, "ROC curves on held-out samples, averaged over the folds."),
        Figure(
            "success_rate", success, "Success rate, with its area. Only later landslides are a fair test."
        ),
        Figure(
            "confusion",
            confusion_chart(spatial.confusion, ["stable", "landslide"]),
            f"Held-out samples at a score of {scores.THRESHOLD}. Precision, F1, accuracy and kappa depend on "
            "how many stable samples were drawn.",
        ),
        Figure(
            "folds", Chart(Axis(hidden=True), Axis(hidden=True), dots, True), "The samples, by spatial fold."
        ),
    ]


def _groups(analysis: Analysis) -> list[Part]:
    if not (groups := analysis.groups):
        return []
    gain, low, high = groups["both"].gain_over(groups[TERRAIN])
    finding = (
        f"Adding mechanics changes the spatial AUC by {gain:+.3f} (95% interval {low:+.3f} to {high:+.3f})"
    )
    rows = [[name, *np.round([held.auc, *held.interval], 3)] for name, held in groups.items()]
    return [
        finding + ("." if low > 0 else ", so no gain is shown."),
        Grid(["Factors", "Spatial AUC", "95% from", "to"], rows, "The same samples, recipe and folds."),
    ]


def _models(analysis: Analysis) -> list[Part]:
    models, spatial = summary.models(analysis), analysis.spatial.chosen
    whole = {"weight": 1.0, "auc_spatial": spatial.auc, "auc_random": analysis.random.chosen.auc}
    rows = models | {"the map": whole | scores.rates(spatial.confusion)}
    keys = ("weight", "auc_spatial", "auc_random", *_RATES)
    headers = [
        "Model",
        "Weight",
        "Spatial AUC",
        "Random AUC",
        "F1",
        "Precision",
        "Recall",
        "Accuracy",
        "Kappa",
    ]
    cells = [[title, *(round(row[key], 3) for key in keys)] for title, row in rows.items()]
    parts: list[Part] = [
        Grid(headers, cells, "Weights come from the training samples, so each fold has its own.")
    ]
    names, facts = [factor.name for factor in analysis.site.samples.factors], []
    for title, row in models.items():
        settings = [
            f"{key} = {value:.3g}" for key, value in row["settings"].items() if not isinstance(value, str)
        ]
        if len(row["factors"]) < len(names):
            settings.append(f"uses {', '.join(row['factors'])}")
        if settings:
            facts.append((title, "; ".join(settings)))
    if facts:
        parts.append(Facts(facts))
    if bags := analysis.explanation.out_of_bag:
        lines = [
            Line(np.arange(1, len(errors) + 1), errors, title, PALETTE[index % len(PALETTE)])
            for index, (title, errors) in enumerate(bags.items())
        ]
        caption = (
            "Whether the forest has enough trees. Neighbours fall in and out of the bag, so this is no test."
        )
        parts.append(Figure("out_of_bag", Chart(Axis("Trees"), Axis("Out-of-bag error"), lines), caption))
    return parts


def _factors(analysis: Analysis) -> list[Part]:
    samples = analysis.site.samples
    kept = varying(samples)
    pearson = correlations(samples)[np.ix_(kept, kept)]
    factors = [samples.factors[index] for index in kept]
    closest = np.abs(pearson - np.eye(len(kept))).argmax(axis=1)
    overlap = [
        [factor.label, factor.meaning, factors[other].name, round(pearson[index, other], 2), round(vif, 1)]
        for index, (factor, other, vif) in enumerate(
            zip(factors, closest, variance_inflation(pearson), strict=True)
        )
    ]
    strongest = list(summary.factors(analysis))[:CLASSED_FACTORS]
    statistics = [
        [factor, name, round(100 * share, 1), count, round(ratio, 2)]
        for factor, name, share, count, ratio in analysis.class_statistics
        if factor in strongest
    ]
    return [
        Grid(
            ["Factor", "Meaning", "Most like", "Pearson r", "VIF"],
            overlap,
            "Factors that overlap share their importance, so each may look weaker than it is.",
        ),
        Grid(
            ["Factor", "Class", "Ground (%)", "Landslides", "Frequency ratio"],
            statistics,
            "A frequency ratio above 1 means more landslides than the class's share of the ground. "
            "These are the strongest factors; class_statistics.csv has them all.",
        ),
    ]
