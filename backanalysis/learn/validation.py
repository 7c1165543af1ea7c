"""Predictions on rows that the model has not seen, and their scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from backanalysis.slope.model import Array

Fold = tuple[Array, Array]
Predictor = Callable[[Array], Array]


@dataclass(frozen=True)
class HeldOut:
    """Each fold's model and its predictions, which are NaN for a row that no fold holds out."""

    predictions: Array
    predictors: Sequence[Predictor]
    folds: Sequence[Fold]


def stratified_folds(labels: Array, count: int, rng: np.random.Generator) -> list[Fold]:
    """Training and test rows of `count` folds, each class dealt evenly among them."""
    order = np.lexsort((rng.random(len(labels)), labels))
    return [(np.setdiff1d(order, order[fold::count]), np.sort(order[fold::count])) for fold in range(count)]


def stratified_split(labels: Array, rng: np.random.Generator) -> Fold:
    """70% of each class to train on, and 30% to test on."""
    order = np.lexsort((rng.random(len(labels)), labels))
    tested = np.isin(np.arange(len(order)) % 10, (1, 4, 8))
    return np.sort(order[~tested]), np.sort(order[tested])


def cross_validate(
    fit: Callable[[Array, Array], Predictor], inputs: Array, targets: Array, folds: Sequence[Fold]
) -> HeldOut:
    predictions = np.full(targets.shape, np.nan)
    predictors = [fit(inputs[train], targets[train]) for train, _ in folds]
    for predict, (_, test) in zip(predictors, folds, strict=True):
        predictions[test] = predict(inputs[test])
    return HeldOut(predictions, predictors, folds)


def confusion(actual: Array, predicted: Array) -> Array:
    """Counts for two classes: a row for each actual one and a column for each predicted, false first."""
    return np.bincount(2 * actual.astype(int) + predicted.astype(int), minlength=4).reshape(2, 2)


def balanced_accuracy(counts: Array) -> float:
    """The mean over both classes of the share predicted rightly."""
    return float(np.mean(counts.diagonal() / counts.sum(axis=1)))


def rmse(actual: Array, predicted: Array | float) -> float:
    return float(np.sqrt(np.mean((actual - predicted) ** 2)))


def r2(actual: Array, predicted: Array) -> float:
    """Above zero when the predictions beat the mean."""
    spread = rmse(actual, float(actual.mean()))
    return 1 - (rmse(actual, predicted) / spread) ** 2 if spread else 0.0
