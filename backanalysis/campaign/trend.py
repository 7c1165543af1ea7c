"""The smooth trend through the runs: where it crosses from collapse to standing, and which runs defy it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial
from scipy.special import expit, logit

from backanalysis.campaign.sampling import Box
from backanalysis.campaign.strategy import Run
from backanalysis.campaign.surrogates import Surrogates
from backanalysis.learn.validation import r2
from backanalysis.slope.model import Array

DOUBT = 0.1
LEAST_HALF_WIDTH = 0.05
ONSET_RISE = 1.5
_PLACES = np.linspace(0, 1, 41)


def _logistic(unit: Array, stable: Array) -> tuple[float, Array]:
    """The log odds of standing at the centre, and their slopes. The penalty only keeps them finite."""
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(C=100).fit(unit - 0.5, stable)
    return float(model.intercept_[0]), model.coef_[0]


def narrow(
    box: Box, surrogates: Surrogates, matter: Sequence[str], effects: Mapping[str, int]
) -> dict[str, Any]:
    """The inputs that matter move together from their weak ends to their strong, the rest at their means.

    The narrowed range is where the odds of standing pass from 1 in 10 to 9 in 10 on that way.
    """
    columns = [box.keys.index(key) for key in matter]
    signs = np.array([effects[key] for key in matter])
    centre, slopes = _logistic(surrogates.inputs[:, columns], surrogates.stable)
    steepness = max(float(slopes @ signs), 1e-9)
    half = max(-logit(DOUBT) / steepness, LEAST_HALF_WIDTH)
    ends = np.clip(-centre / steepness, -0.5, 0.5) + np.array([-half, half])
    trend = _displacement_trend(box, surrogates, columns[0], signs[0])
    if trend["onset"] is not None and len(matter) == 1:
        onset = (trend["onset"] - box.low[columns[0]]) / (box.high - box.low)[columns[0]]
        ends[1] = max(ends[1], (onset - 0.5) * signs[0])
    unit = np.full((2, len(box.keys)), 0.5)
    unit[:, columns] = np.sort(0.5 + np.outer(ends.clip(-0.5, 0.5), signs), axis=0)
    low, high = map(box.parameters, unit)
    return {
        "leading": matter[0],
        "ranges": {key: [low[key], high[key]] for key in matter},
        "held": {key: low[key] for key in box.keys if key not in matter},
        "trend": trend | {"stable_probability": expit(centre + slopes[0] * (_PLACES - 0.5))},
        "by": "rule",
    }


def _displacement_trend(box: Box, surrogates: Surrogates, column: int, sign: int) -> dict[str, Any]:
    """A quadratic in the leading input, through the runs that stood. If it explains them, `onset` is
    where movement has grown by half on the way to collapse."""
    low, high = box.low[column], box.high[column]
    grid = low + _PLACES * (high - low)
    trend: dict[str, Any] = {"x": grid, "displacement_m": None, "coefficients": None, "onset": None}
    values = low + surrogates.inputs[surrogates.measured, column] * (high - low)
    if not surrogates.can_regress or len(set(values)) < 4:
        return trend
    moved = np.exp(surrogates.log_moved[surrogates.measured])
    fit = Polynomial.fit(values, moved, 2)
    inside = grid[(grid >= values.min()) & (grid <= values.max())]
    trend["displacement_m"] = [float(fit(value)) if value in inside else None for value in grid]
    trend["coefficients"] = fit.convert().coef
    if inside.size and r2(moved, fit(values)) > 0.5:
        least = inside[fit(inside).argmin()]
        risen = inside[
            (fit(inside) > ONSET_RISE * max(fit(least), moved.min())) & ((least - inside) * sign > 0)
        ]
        trend["onset"] = float(sign * (sign * risen).max()) if risen.size else None
    return trend


def against_the_trend(runs: Sequence[Run], surrogates: Surrogates) -> dict[str, str]:
    """Runs for the engineer to look at, by number. They stay in the data."""
    flagged = {}
    chances = np.ones(len(runs))
    if surrogates.can_classify:
        unit = surrogates.inputs[:, :-1]
        centre, slopes = _logistic(unit, surrogates.stable)
        chances = expit(centre + (unit - 0.5) @ slopes)
        for run, stood, chance in zip(runs, surrogates.stable, chances, strict=True):
            if (chance if stood else 1 - chance) < DOUBT:
                found, usual = ("stood", "collapse") if stood else ("collapsed", "stand")
                flagged[str(run.number)] = f"{found} where runs like it {usual}"
    if surrogates.can_regress:
        misses = surrogates.log_moved[surrogates.measured] - surrogates.held_out["regression"].predictions
        limit = max(np.log(3), 7 * np.median(abs(misses)))
        for index, miss in zip(np.flatnonzero(surrogates.measured).tolist(), misses, strict=True):
            # On the verge of collapse a sound run may move any amount, and mislead the forest nearby.
            if abs(miss) > limit and chances[index] > 1 - DOUBT:
                flagged.setdefault(
                    str(runs[index].number), f"moved {np.exp(miss):.2g} times as far as runs like it"
                )
    return flagged
