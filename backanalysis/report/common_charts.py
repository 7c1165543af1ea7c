"""Charts that more than one report needs."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from backanalysis.report.charts import BLUE, RED, Area, Axis, Bars, Chart, Labels, Layer


def height_for(rows: int) -> int:
    return max(220, 80 + 26 * rows)


def ranked_bars(
    names: Sequence[str], values: ArrayLike, label: str, errors: ArrayLike | None = None
) -> Chart:
    order = np.argsort(-np.asarray(values), kind="stable")
    whiskers = None if errors is None else np.asarray(errors)[order]
    bars = Bars(range(len(names)), np.asarray(values)[order], errors=whiskers)
    return Chart(
        Axis(label), Axis(categories=[names[i] for i in order]), [bars], height=height_for(len(names))
    )


def confusion_chart(matrix: ArrayLike, classes: Sequence[str]) -> Chart:
    """`matrix[actual][predicted]` holds counts."""
    counts = np.asarray(matrix)
    layers: list[Layer] = []
    for (actual, predicted), count in np.ndenumerate(counts):
        x, y = predicted + 0.49 * np.array([-1, 1, 1, -1]), actual + 0.49 * np.array([-1, -1, 1, 1])
        strength = float(0.05 + 0.5 * count / max(counts.max(), 1))
        layers.append(Area(x, y, colour=BLUE if actual == predicted else RED, opacity=strength))
        layers.append(Labels([predicted], [actual], [f"{count:,.0f}"], size=20))
    return Chart(Axis("Predicted", categories=classes), Axis("Actual", categories=classes), layers)
