"""How well scores tell landslides from stable ground."""

import numpy as np

from backanalysis.learn import validation

THRESHOLD = 0.5


def auc(label: np.ndarray, score: np.ndarray) -> float:
    return float(weighted_auc(label, np.unique(score, return_inverse=True)[1], np.ones(len(label))))


def weighted_auc(label: np.ndarray, rank: np.ndarray, weights: np.ndarray) -> float:
    """The chance that a landslide outranks a stable sample; NaN if either class has no weight."""
    failed, stable = np.bincount(rank, weights * label), np.bincount(rank, weights * ~label)
    pairs = failed.sum() * stable.sum()
    return failed @ (np.cumsum(stable) - stable / 2) / pairs if pairs else np.nan


def confusion(label: np.ndarray, score: np.ndarray) -> np.ndarray:
    """Rows are stable and landslide; columns are what the model said."""
    return validation.confusion(label, score >= THRESHOLD)


def rates(matrix: np.ndarray) -> dict[str, float]:
    (_, false_alarms), (missed, found) = matrix
    accuracy, chance = np.trace(matrix) / matrix.sum(), matrix.sum(0) @ matrix.sum(1) / matrix.sum() ** 2
    return {
        "f1": float(2 * found / (2 * found + false_alarms + missed)),
        "precision": float(found / max(found + false_alarms, 1)),
        "recall": float(found / (found + missed)),
        "accuracy": float(accuracy),
        "kappa": float((accuracy - chance) / (1 - chance)),
    }


def objective(name: str, label: np.ndarray, score: np.ndarray) -> float:
    if name == "auc":
        return auc(label, score)
    measured = rates(confusion(label, score))
    return (auc(label, score) + measured["f1"] + measured["recall"]) / 3
