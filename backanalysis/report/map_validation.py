"""The map report's sections on how far to trust it: the held-out scores, and the models compared."""

import numpy as np

from backanalysis.report.charts import (
    GREY,
    ORANGE,
    PALETTE,
    Axis,
    Chart,
    Line,
    Points,
)
from backanalysis.report.common_charts import confusion_chart
from backanalysis.report.page import Facts, Figure, Grid, Part, Section
from backanalysis.susceptibility import scores, summary
from backanalysis.susceptibility.analysis import Analysis
from backanalysis.susceptibility.factors import TERRAIN
from backanalysis.susceptibility.validation import Scored

_CHANCE = Line([0, 1], [0, 1], colour=GREY, dashed=True, width=1)
_RATES = ("f1", "precision", "recall", "accuracy", "kappa")


def validation_sections(analysis: Analysis) -> list[Section]:
    return [
        Section("Validation", _validation(analysis)),
        Section("Terrain or mechanics", _groups(analysis)),
        Section("Models", _models(analysis)),
    ]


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
        Figure("folds", _fold_map(spatial), "The samples, by spatial fold."),
    ]


def _fold_map(spatial: Scored) -> Chart:
    dots = []
    for split in spatial.splits:
        if split.repeat == spatial.splits[0].repeat:
            east, north = spatial.samples.xy[split.test[:1000]].T
            dots.append(Points(east, north, colour=PALETTE[split.fold % len(PALETTE)], size=4))
    return Chart(Axis(hidden=True), Axis(hidden=True), dots, True)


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
    headers = ["Model", "Weight", "Spatial AUC", "Random AUC", *map(str.capitalize, _RATES)]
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
