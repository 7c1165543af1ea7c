"""What the surrogates learnt and how well, from the figures that the campaign stored."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np

from backanalysis.calibration import Posterior
from backanalysis.campaign.status import check_in_words
from backanalysis.report.campaign.wording import name
from backanalysis.report.charts import (
    BLUE,
    GREY,
    ORANGE,
    PALETTE,
    RED,
    Axis,
    Bars,
    Chart,
    Layer,
    Line,
    Points,
    Rule,
)
from backanalysis.report.common_charts import confusion_chart, height_for, ranked_bars
from backanalysis.report.page import Figure, Grid, Part

LEAST_HELD_OUT = 4
LOWEST_SCORE = -1.5  # R² has no floor, and an early one would flatten the rest.
MAX_INPUTS = 12
MAX_SHAP_ROWS = 400

_SHADE_KEY = (Points([np.nan], [np.nan], "Input low", BLUE), Points([np.nan], [np.nan], "Input high", RED))

Record = dict[str, Any]


def learning_curves(checkpoints: Sequence[Record], settings: Record) -> list[Figure]:
    if not checkpoints:
        return []
    runs = [point["runs"] for point in checkpoints]
    stops: list[Layer] = [Rule(x=point["runs"], label="stopped") for point in checkpoints if point["stop"]]
    scores: list[Layer] = []
    lowest = 0.0
    for key, threshold, words, colour in (
        ("balanced_accuracy", "balanced_accuracy", "Balanced accuracy", BLUE),
        ("r2", "regression_r2", "R² of displacement", ORANGE),
    ):
        if any(point[key] is not None for point in checkpoints):
            values = np.array([point[key] for point in checkpoints], dtype=float)
            lowest = min(lowest, np.nanmin(values), settings[threshold])
            scores.append(Line(runs, values, words, colour, marked=True))
            scores.append(Rule(y=settings[threshold], label=f"needs {settings[threshold]:g}", colour=colour))
    last = checkpoints[-1]["importance"]
    shares: list[Layer] = [
        Line(
            runs,
            [point["importance"].get(key, np.nan) for point in checkpoints],
            name(key),
            colour,
            marked=True,
        )
        for key, colour in zip(sorted(last, key=last.get, reverse=True)[:4], PALETTE, strict=False)
    ]
    x = Axis("Runs", (0, 1.05 * max(runs)))
    figures = []
    if scores:
        caption = "Cross-validation scores at each checkpoint, against the thresholds for stopping."
        y = Axis("Held-out score", (max(lowest, LOWEST_SCORE) - 0.06, 1.1))
        figures.append(Figure("learning_curves", Chart(x, y, scores + stops), caption))
    if shares:
        chart = Chart(x, Axis("Share of importance", (-0.03, 1.03)), shares + stops)
        figures.append(Figure("importance_history", chart, "The leading inputs' importance as it settles."))
    return figures


def stopping_checks(checkpoint: Record) -> Grid:
    rows = [[title.replace("R2", "R²"), *rest] for title, *rest in map(check_in_words, checkpoint["checks"])]
    return Grid(
        ["Check", "Value", "Needs", "State"], rows, f"The stopping rule at {checkpoint['runs']} runs."
    )


def _rounded(value: float | None, digits: int) -> float | None:
    return value if value is None or isinstance(value, int) else float(f"{value:.{digits}g}")


def forest_scores(diagnostics: Record) -> list[Part]:
    classifier, regressor = diagnostics["classification"], diagnostics["regression"]
    parts: list[Part] = []
    if regressor:
        actual, predicted = (1000 * np.array(regressor[key]) for key in ("actual_m", "predicted_m"))
        chart = _against_actual(
            actual, predicted, "displacement (mm)", [f"run {n}" for n in regressor["numbers"]]
        )
        caption = (
            "Held-out predictions for the stable runs. A collapsed run's displacement is no measurement."
        )
        parts.append(Figure("actual_against_predicted", chart, caption))
    if classifier:
        matrix = confusion_chart(classifier["confusion"], ["collapsed", "stable"])
        parts.append(Figure("confusion_matrix", matrix, "Held-out predictions of the outcome, in runs."))
    models = {"Classifier": classifier, "Regressor": regressor, "Multi-output": diagnostics["multi_output"]}
    rows = [
        [model, test, *_scores(scores)]
        for model, found in models.items()
        if found
        for test, scores in (("cross-validation", found), ("one train-test split", found.get("split")))
        if scores
    ]
    headers = ["Random forest", "Tested by", "Balanced accuracy", "RMSE (mm)", "R² of log displacement"]
    caption = "The surrogates compared, on runs that they were not trained on."
    return [*parts, Grid(headers, rows, caption).without_empty_columns()] if rows else parts


def _scores(scores: Record) -> list[float | None]:
    factors = {"balanced_accuracy": 1, "rmse_m": 1000, "r2": 1}
    return [_rounded(scores.get(key) and factor * scores[key], 3) for key, factor in factors.items()]


def _against_actual(
    actual: np.ndarray, predicted: np.ndarray, quantity: str, labels: Sequence[str] = ()
) -> Chart:
    ends = [min(actual.min(), predicted.min()), max(actual.max(), predicted.max())]
    log = bool(0 < 20 * ends[0] < ends[1])
    layers: list[Layer] = [
        Line(ends, ends, colour=GREY, dashed=True, width=1),
        Points(actual, predicted, labels=labels),
    ]
    return Chart(Axis(f"Actual {quantity}", log=log), Axis(f"Predicted {quantity}", log=log), layers)


def importance(diagnostics: Record) -> list[Part]:
    parts: list[Part] = []
    names = [name(key) for key in diagnostics["inputs"]]
    for model, target, effect in (
        ("classification", "the outcome", "the probability of standing"),
        ("regression", "displacement", "log displacement"),
    ):
        if not (found := diagnostics["importance"].get(model)):
            continue
        ranked = np.argsort(-np.array(found["permutation"]), kind="stable")
        order = [i for place, i in enumerate(ranked) if place < MAX_INPUTS or names[i] == "dummy"]
        y, height = Axis(categories=[names[i] for i in order]), height_for(len(order)) + 20
        values, errors = (np.array(found[key])[order] for key in ("permutation", "permutation_error"))
        bars = Chart(
            Axis("Rise in held-out error when shuffled"),
            y,
            [Bars(range(len(order)), values, errors=errors)],
            height=height,
        )
        swarm = Chart(
            Axis(f"Effect on {effect}"), y, [Rule(x=0), _swarm(found, order), *_SHADE_KEY], height=height
        )
        caption = f"Permutation importance for {target}, with standard errors. The dummy input is pure noise."
        parts.append(Figure(f"importance_{model}", bars, caption))
        caption = f"SHAP values for {target}, one dot a run."
        parts.append(Figure(f"shap_{model}", swarm, caption))
    return parts


def _swarm(found: Record, order: Sequence[int]) -> Points:
    effects, values = (np.array(found[key])[:MAX_SHAP_ROWS, order] for key in ("shap_values", "values"))
    rows = np.arange(len(order)) + np.random.default_rng(0).uniform(-0.25, 0.25, effects.shape)
    shade = (values - values.min(axis=0)) / np.maximum(np.ptp(values, axis=0), 1e-12)
    return Points(effects.ravel(), rows.ravel(), size=5, shade=shade.ravel())


def posterior_surrogates(posterior: Posterior) -> list[Part]:
    if not posterior.surrogates:
        return []
    parts: list[Part] = []
    if len(held_out := posterior.surrogates[0].held_out) >= LEAST_HELD_OUT:
        actual, predicted = np.transpose(held_out)
        chart = _against_actual(actual, predicted, "SRF")
        caption = "The surrogate behind the intervals: each run's SRF as predicted from the other runs."
        parts.append(Figure("held_out_srf", chart, caption))
    rows = [
        [score.observation, rival, round(log_score, 2), rival == score.name]
        + (
            [score.runs, _rounded(score.error, 2), _percent(score.misclassified)]
            if rival == score.name
            else [None] * 3
        )
        for score in posterior.surrogates
        for rival, log_score in (score.rivals or {score.name: np.nan}).items()
    ]
    headers = ["Observation", "Surrogate", "Log score", "Used", "Runs", "RMS error", "Misclassified"]
    caption = "The surrogates behind the intervals, on held-out runs. The intervals include their error."
    return [*parts, Grid(headers, rows, caption).without_empty_columns()]


def _percent(share: float | None) -> str | None:
    return None if share is None else f"{share:.0%}"


def steadiness(steps: Sequence[Record]) -> list[Figure]:
    """The active strategy's learning curve."""
    observations = list(dict.fromkeys(observation for step in steps for observation in step["doubt"]))
    if not observations:
        return []
    runs = [step["runs"] for step in steps]
    layers: list[Layer] = [Rule(y=1, label="steady")]
    for observation, colour in zip(observations, cycle(PALETTE)):
        roughness = np.sqrt([step["doubt"].get(observation, np.nan) for step in steps])
        layers.append(Line(runs, np.maximum(roughness, 0.01), observation, colour, marked=True))
    if steps[-1]["steady"] or not steps[-1].get("requests"):
        layers.append(Rule(x=runs[-1], label="stopped learning"))
    chart = Chart(Axis("Runs"), Axis("Surrogate error / error allowed", log=True), layers)
    caption = "The error left in each observation's surrogate, which is steady below 1."
    return [Figure("learning_curves", chart, caption)]


def shares(importance: dict[str, float] | None) -> list[Part]:
    if not importance:
        return []
    chart = ranked_bars([name(key) for key in importance], list(importance.values()), "Share of importance")
    return [Figure("importance", chart, "Each input's part in the variation of the SRF over the ranges.")]
