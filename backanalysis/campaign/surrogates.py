"""The three random forests, scored on runs that they have not seen, and what they lean on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from backanalysis.campaign.sampling import Box
from backanalysis.campaign.strategy import Run
from backanalysis.learn.forest import Forest
from backanalysis.learn.importance import permutation_importance, shap_values, with_dummy
from backanalysis.learn.validation import (
    HeldOut,
    balanced_accuracy,
    confusion,
    cross_validate,
    r2,
    rmse,
    stratified_folds,
    stratified_split,
)
from backanalysis.slope.model import Array

FOLDS = 5
LEAST_PER_CLASS = 3
LEAST_SHARE = 0.05
MOST_EXPLAINED_RUNS = 500
# Displacements that differ by less than this share are rounding, and no forest can beat their mean.
_LEAST_SPREAD = 1e-2
_STEPS_PER_LOG_UNIT = 1024


class Surrogates:
    """Fitted to runs that stood or collapsed, with a last, dummy input.

    Displacement is learnt as its logarithm, since it soars near collapse, and only where the slope stood:
    a collapsed run's is no measurement.
    """

    def __init__(self, box: Box, runs: Sequence[Run], seed: int) -> None:
        self._box, self._runs, self._seed = box, runs, seed
        unit = np.reshape([box.unit(run.parameters) for run in runs], (len(runs), len(box.keys)))
        self.inputs = with_dummy(unit, self._rng(0))
        self.stable = np.array([run.outcome.outcome == "stable" for run in runs], dtype=float)
        moved = np.array([run.outcome.max_displacement_m or np.nan for run in runs], dtype=float)
        self.measured = (self.stable == 1) & (moved > 0)
        self.log_moved = np.log(np.where(self.measured, moved, np.nan))

    def _rng(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, 1 + purpose])

    @property
    def can_classify(self) -> bool:
        return bool(min(self.stable.sum(), (1 - self.stable).sum()) >= LEAST_PER_CLASS)

    @property
    def can_regress(self) -> bool:
        return bool(self.measured.sum() >= FOLDS and np.ptp(self.log_moved[self.measured]) > _LEAST_SPREAD)

    def _classifier(self, inputs: Array, stable: Array) -> Forest:
        return Forest(inputs, stable, self._seed, classes=stable.astype(int))

    def _regressor(self, inputs: Array, log_moved: Array) -> Forest:
        return Forest(inputs, _rounded(log_moved), self._seed)

    def _both(self, inputs: Array, targets: Array) -> Callable[[Array], Array]:
        """A collapse has moved at least as far as any run that stood, and is given that displacement."""
        stable, log_moved = _rounded(targets.T)
        known = log_moved[~np.isnan(log_moved)]
        filled = np.nan_to_num(log_moved, nan=known.max() if known.size else 0.0)
        scale = np.array([1.0, 2 * filled.std() or 1.0])
        forest = Forest(inputs, np.column_stack([stable, filled]) / scale, self._seed, stable.astype(int))
        return lambda rows: forest(rows) * scale

    def _held_out(self, model: str, split: bool = False) -> HeldOut:
        fit, inputs, targets, labels = self._problem(model)
        rng = self._rng(1)
        folds = [stratified_split(labels, rng)] if split else stratified_folds(labels, FOLDS, rng)
        return cross_validate(fit, inputs, targets, folds)

    def _problem(self, model: str) -> tuple[Callable[[Array, Array], Any], Array, Array, Array]:
        if model == "regression":
            rows = self.measured
            return self._regressor, self.inputs[rows], self.log_moved[rows], self.stable[rows]
        if model == "classification":
            return self._classifier, self.inputs, self.stable, self.stable
        return self._both, self.inputs, np.column_stack([self.stable, self.log_moved]), self.stable

    @cached_property
    def held_out(self) -> dict[str, HeldOut]:
        """Cross-validation of each model that the runs allow."""
        possible = {"classification": self.can_classify, "regression": self.can_regress}
        possible["multi_output"] = all(possible.values())
        return {model: self._held_out(model) for model, can in possible.items() if can}

    def scores(self, model: str, split: bool = False) -> dict[str, Any]:
        """By cross-validation, or on the 30% that a split holds out. Empty if the model cannot be fitted."""
        if model not in self.held_out:
            return {}
        predicted = (self._held_out(model, split) if split else self.held_out[model]).predictions
        if model == "classification":
            return _class_scores(self.stable, predicted)
        if model == "regression":
            return _displacement_scores(self.log_moved[self.measured], predicted)
        return _class_scores(self.stable, predicted[:, 0]) | _displacement_scores(
            self.log_moved, predicted[:, 1]
        )

    def permutation(self, model: str) -> tuple[Array, Array]:
        _, inputs, targets, _ = self._problem(model)
        return permutation_importance(self.held_out[model], inputs, targets, _squared_error, self._rng(2), 10)

    def ranking(self) -> tuple[dict[str, float], list[str]]:
        """Each input's share in deciding collapse, and those that clearly beat the dummy, best first."""
        if not self.can_classify:
            return {}, []
        rise, error = self.permutation("classification")
        gain = np.maximum(rise[:-1] - max(rise[-1], 0), 0)
        shares = gain / (gain.sum() or 1)
        order = np.argsort(-shares, kind="stable")
        matter = [index for index in order if gain[index] > error[index] and shares[index] >= LEAST_SHARE]
        keys = self._box.keys
        return {keys[index]: float(shares[index]) for index in order}, [keys[index] for index in matter]

    def diagnostics(self) -> dict[str, Any]:
        """All that the report shows of the forests."""
        numbers = np.array([run.number for run in self._runs])
        found: dict[str, Any] = dict.fromkeys(("classification", "regression", "multi_output"))
        for model in self.held_out:
            found[model] = self.scores(model) | {"split": self.scores(model, split=True)}
        if self.can_classify:
            found["classification"]["probability"] = self.held_out["classification"].predictions
        if self.can_regress:
            found["regression"] |= {
                "numbers": numbers[self.measured],
                "actual_m": np.exp(self.log_moved[self.measured]),
                "predicted_m": np.exp(self.held_out["regression"].predictions),
            }
        single = [model for model in self.held_out if model != "multi_output"]
        importance = {model: self._importance(model) for model in single}
        return {"inputs": [*self._box.keys, "dummy"], "numbers": numbers, **found, "importance": importance}

    def _importance(self, model: str) -> dict[str, Array]:
        fit, inputs, targets, _ = self._problem(model)
        forest, shown = fit(inputs, targets), inputs[:MOST_EXPLAINED_RUNS]
        parts = shap_values(forest.for_shap(), shown)
        rise, error = self.permutation(model)
        low, high = np.append(self._box.low, 0), np.append(self._box.high, 1)
        return {
            "impurity": forest.impurity_importance(),
            "permutation": rise,
            "permutation_error": error,
            "shap": np.abs(parts).mean(axis=0),
            "shap_values": parts,
            "values": low + shown * (high - low),
        }


def _rounded(log_moved: Array) -> Array:
    """To 0.1%, in binary fractions, whose sums are exact.

    Otherwise the solver's last digits, which vary with the order of its runs, break the ties between
    splits, and the scores and the stopping point come to depend on the number of workers.
    """
    return np.round(log_moved * _STEPS_PER_LOG_UNIT) / _STEPS_PER_LOG_UNIT


def _squared_error(actual: Array, predicted: Array) -> float:
    return float((actual - predicted) @ (actual - predicted)) / len(actual)


def _class_scores(stable: Array, probability: Array) -> dict[str, Any]:
    tested = ~np.isnan(probability)
    counts = confusion(stable[tested], probability[tested] >= 0.5)
    has_both = counts.sum(axis=1).all()
    return {
        "balanced_accuracy": balanced_accuracy(counts) if has_both else None,
        "confusion": counts.tolist(),
    }


def _displacement_scores(actual: Array, predicted: Array) -> dict[str, Any]:
    tested = ~np.isnan(actual + predicted)
    if not tested.any():
        return dict.fromkeys(("rmse_m", "mean_rmse_m", "r2"))
    actual, predicted = actual[tested], predicted[tested]
    metres = np.exp(actual)
    return {
        "rmse_m": rmse(metres, np.exp(predicted)),
        "mean_rmse_m": rmse(metres, metres.mean()),
        "r2": r2(actual, predicted),
    }
