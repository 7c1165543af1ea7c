"""Which inputs a model leans on."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from backanalysis.learn.validation import HeldOut
from backanalysis.slope.model import Array

_VALUES_AT_ONCE = 2_000_000


def with_dummy(inputs: Array, rng: np.random.Generator) -> Array:
    """Adds a last column of noise. An input that does not beat it has not been shown to matter."""
    return np.column_stack([inputs, rng.random(len(inputs)).astype(inputs.dtype)])


def permutation_importance(
    held_out: HeldOut,
    inputs: Array,
    targets: Array,
    loss: Callable[[Array, Array], float],
    rng: np.random.Generator,
    repeats: int = 5,
    groups: Sequence[Sequence[int]] | None = None,
) -> tuple[Array, Array]:
    """How much the held-out loss rises when an input, or a group of them, is shuffled.

    Gives the mean over the folds, and its standard error.
    """
    groups = groups or [[column] for column in range(inputs.shape[1])]
    shuffles = [list(group) for group in groups for _ in range(repeats)]
    rises = []
    for predict, (_, test) in zip(held_out.predictors, held_out.folds, strict=True):
        rows, actual = inputs[test], targets[test]
        # On a few rows a model's cost is all overhead, so many shuffles go into one call.
        at_once = max(1, _VALUES_AT_ONCE // rows.size)
        losses: list[float] = []
        for start in range(0, len(shuffles), at_once):
            copies = [_shuffled(rows, columns, rng) for columns in shuffles[start : start + at_once]]
            losses += [loss(actual, part) for part in np.split(predict(np.vstack(copies)), len(copies))]
        rises.append(
            np.reshape(losses, (-1, repeats)).mean(axis=1) - loss(actual, held_out.predictions[test])
        )
    return np.mean(rises, axis=0), np.std(rises, axis=0) / np.sqrt(max(len(rises) - 1, 1))


def _shuffled(rows: Array, columns: list[int], rng: np.random.Generator) -> Array:
    copy = rows.copy()
    copy[:, columns] = rows[:, columns][rng.permutation(len(rows))]
    return copy


def shap_values(tree_model: Any, inputs: Array) -> Array:
    """Each input's part in each row's prediction; for a classifier, in that of the positive class."""
    import shap

    values = np.asarray(shap.TreeExplainer(tree_model).shap_values(inputs, check_additivity=False))
    return values[..., -1] if values.ndim == 3 else values
