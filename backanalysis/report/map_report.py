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
    INK,
    Axis,
    Layer,
    Line,
    Points,
)
from backanalysis.report.map_explanation import drawing_grid, explanation_sections, painter
from backanalysis.report.map_validation import validation_sections
from backanalysis.report.map_view import SHOWN_CELLS, MapChart, MapLayer
from backanalysis.report.page import Callout, Code, Figure, Grid, Page, Part, Section, Tiles, Tone
from backanalysis.susceptibility import summary, zones
from backanalysis.susceptibility.analysis import Analysis
from backanalysis.susceptibility.outputs import EXTRAPOLATION_STYLE, SCORE_STYLE
from backanalysis.susceptibility.preparation import correlations, variance_inflation, varying
from backanalysis.susceptibility.site import Site
from backanalysis.susceptibility.study import Study

MAX_MARKED_LANDSLIDES = 5000
CLASSED_FACTORS = 4
_OUTLINE_CELLS = 100_000
_EAST, _NORTH = Axis("East (m)"), Axis("North (m)")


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
        *validation_sections(analysis),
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
