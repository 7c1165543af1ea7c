"""A random forest for a few dozen rows, where scikit-learn's own spends most of its time on checks."""

from typing import Any

import numpy as np

from backanalysis.slope.model import Array

TREES = 60
MAX_DEPTH = 60
INPUTS_PER_SPLIT = 0.6


class Forest:
    """Predicts one target or several. On a target of 0 and 1 it is a classifier that gives probabilities,
    since the variance of such a target is half its Gini impurity.

    With `classes`, every tree draws as many rows from each class, so that a rare one is not outvoted.
    """

    def __init__(self, inputs: Array, targets: Array, seed: int, classes: Array | None = None) -> None:
        from sklearn import config_context
        from sklearn.tree import DecisionTreeRegressor

        inputs = np.asfortranarray(inputs, dtype=np.float32)
        chance = np.ones(len(inputs)) if classes is None else 1 / np.bincount(classes)[classes]
        draws = np.random.default_rng(seed).multinomial(len(inputs), chance / chance.sum(), TREES)
        state = np.random.RandomState(seed)
        per_split = int(np.ceil(INPUTS_PER_SPLIT * inputs.shape[1]))
        with config_context(skip_parameter_validation=True, assume_finite=True):
            self._trees = [
                DecisionTreeRegressor(max_depth=MAX_DEPTH, max_features=per_split, random_state=state)
                .fit(inputs, targets, sample_weight=weights, check_input=False)
                .tree_
                for weights in draws.astype(float)
            ]
        self._shape = targets.shape[1:]

    def __call__(self, inputs: Array) -> Array:
        inputs = np.ascontiguousarray(inputs, dtype=np.float32)
        return np.mean([tree.predict(inputs) for tree in self._trees], axis=0).reshape(-1, *self._shape)

    def impurity_importance(self) -> Array:
        return np.mean([tree.compute_feature_importances() for tree in self._trees], axis=0)

    def for_shap(self) -> dict[str, Any]:
        """The trees of a single-target forest, in the form that shap reads."""
        trees = [
            {
                "children_left": tree.children_left,
                "children_right": tree.children_right,
                "children_default": tree.children_left,
                "features": tree.feature,
                "thresholds": tree.threshold,
                "values": tree.value[:, 0] / len(self._trees),
                "node_sample_weight": tree.weighted_n_node_samples,
            }
            for tree in self._trees
        ]
        return {"trees": trees, "input_dtype": np.float32}
