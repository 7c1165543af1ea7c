"""The learners: their defaults, what may be tuned, and each fitted one as a function from 0 to 1."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np
from scipy.special import expit

from backanalysis.errors import InputError
from backanalysis.learn.validation import Predictor
from backanalysis.susceptibility import trees

# Below this many rows, a library's own prediction is quicker than converting its trees.
_WORTH_CONVERTING = 2000
_RANK_STEPS = np.linspace(0, 1, 17)


@dataclass(frozen=True)
class Kind:
    """`space` gives each tunable setting's range; one that spans a factor of 20 is searched by its log."""

    estimator: str
    defaults: dict[str, Any]
    space: dict[str, tuple[float, float]] = field(default_factory=dict)
    convert: Callable[[Any], trees.Trees] | None = None


_BAGGED = {"min_samples_leaf": (1, 20), "max_features": (0.1, 1.0), "max_depth": (3, 30)}
_BOOSTED = {"learning_rate": (0.01, 0.2), "subsample": (0.5, 1.0), "colsample_bytree": (0.4, 1.0)}
_GENTLE = {
    "n_estimators": 200,
    "learning_rate": 0.05,
    "subsample": 0.7,
    "colsample_bytree": 0.5,
    "reg_lambda": 5,
}
KINDS = {
    "logistic": Kind("sklearn.linear_model.LogisticRegression", {"max_iter": 500}, {"C": (0.001, 100.0)}),
    "rank-logistic": Kind(
        "sklearn.linear_model.LogisticRegression", {"C": 0.05, "max_iter": 500}, {"C": (0.001, 10.0)}
    ),
    "svm": Kind("sklearn.svm.SVC", {}, {"C": (0.1, 100.0), "gamma": (0.001, 1.0)}),
    "naive-bayes": Kind("sklearn.naive_bayes.GaussianNB", {}, {"var_smoothing": (1e-9, 1.0)}),
    "tree": Kind(
        "sklearn.tree.DecisionTreeClassifier",
        {"criterion": "entropy", "min_samples_leaf": 5},
        {"max_depth": (2, 12), "min_samples_leaf": (1, 40)},
        trees.from_sklearn,
    ),
    "forest": Kind(
        "sklearn.ensemble.RandomForestClassifier",
        {"n_estimators": 200, "min_samples_leaf": 3},
        _BAGGED,
        trees.from_sklearn,
    ),
    "extra-trees": Kind(
        "sklearn.ensemble.ExtraTreesClassifier",
        {"n_estimators": 120, "min_samples_leaf": 5, "max_features": 0.5},
        _BAGGED,
        trees.from_sklearn,
    ),
    "lightgbm": Kind(
        "lightgbm.LGBMClassifier",
        _GENTLE
        | {"num_leaves": 12, "min_child_samples": 10, "extra_trees": True, "subsample_freq": 1}
        | {"n_jobs": 1, "verbose": -1, "force_col_wise": True},
        {"num_leaves": (3, 50), "n_estimators": (50, 600), "min_child_samples": (3, 50), **_BOOSTED},
        trees.from_lightgbm,
    ),
    "xgboost": Kind(
        "xgboost.XGBClassifier",
        _GENTLE | {"max_depth": 4, "base_score": 0.5, "max_bin": 64, "n_jobs": 1},
        {"max_depth": (2, 10), "n_estimators": (50, 600), "min_child_weight": (1, 10), **_BOOSTED},
        trees.from_xgboost,
    ),
    "frequency-ratio": Kind("", {}),
}
# What a study file may set beyond the tunable settings. The rest would change how a model is read back.
_ALSO_SETTABLE = {"n_estimators", "criterion", "max_depth", "min_samples_split", "reg_lambda", "extra_trees"}


@dataclass(frozen=True)
class Ensemble:
    name: str
    estimator: Any

    @cached_property
    def trees(self) -> trees.Trees:
        convert = KINDS[self.name].convert
        assert convert is not None
        return convert(self.estimator)

    def __call__(self, matrix: np.ndarray) -> np.ndarray:
        if len(matrix) >= _WORTH_CONVERTING:
            return expit(self.trees(matrix)) if self.name in ("lightgbm", "xgboost") else self.trees(matrix)
        if self.name == "lightgbm":
            return self.estimator.booster_.predict(matrix, num_threads=1)
        return self.estimator.predict_proba(matrix)[:, 1]


def check_settings(name: str, settings: Mapping[str, Any], source: str) -> None:
    kind = KINDS[name]
    if not isinstance(settings.get("n_estimators", 1), int):
        raise InputError(f"{source}: {name}: n_estimators must be a whole number")
    own = set(_estimator(name, {}, 0).get_params()) if kind.estimator and settings else set()
    known = sorted(set(kind.space) | (own & _ALSO_SETTABLE))
    for key in settings.keys() - known:
        raise InputError(f"{source}: {name} has no setting {key!r}; it has {', '.join(known) or 'none'}")


def fit_learner(
    name: str,
    settings: Mapping[str, Any],
    matrix: np.ndarray,
    label: np.ndarray,
    seed: int,
    most_trees: int | None = None,
) -> Predictor:
    """The classes weigh the same, so 0.5 divides them. `most_trees` keeps a forest for comparing small."""
    if name == "frequency-ratio":
        return _ratio_index(matrix, label)
    chosen = KINDS[name].defaults | dict(settings)
    if most_trees and name in ("forest", "extra-trees"):
        chosen["n_estimators"] = min(chosen["n_estimators"], most_trees)
    estimator = _estimator(name, chosen, seed)
    scaled = _scaler(matrix, name == "rank-logistic") if KINDS[name].convert is None else np.asarray
    weights = (len(label) / 2 / np.bincount(label))[label.astype(int)]
    try:
        estimator.fit(scaled(matrix), label.astype(int), sample_weight=weights)
    except Exception as error:  # Each library has its own class of error for a bad setting.
        if not settings:
            raise
        raise InputError(f"models: {name} refuses its settings: {str(error).splitlines()[0]}") from None
    if KINDS[name].convert is not None:
        return Ensemble(name, estimator)
    if name == "svm":
        return _margin(estimator, scaled, scaled(matrix))
    if name == "naive-bayes":
        return lambda rows: estimator.predict_proba(scaled(rows))[:, 1]
    slopes = estimator.coef_[0].astype(np.float32)
    return lambda rows: expit(scaled(rows) @ slopes + estimator.intercept_[0])


def out_of_bag_error(forest: Any, matrix: np.ndarray, label: np.ndarray) -> np.ndarray:
    """The error after each tree, the classes weighing the same, on the rows that each tree never saw."""
    votes, errors = np.zeros(len(label)), []
    for tree, seen in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        unseen = np.bincount(seen, minlength=len(label)) == 0
        votes += unseen * (tree.predict_proba(matrix)[:, 1] - 0.5)
        wrong = np.where(votes == 0, 0.5, (votes > 0) != label)
        errors.append((wrong[label].mean() + wrong[~label].mean()) / 2)
    return np.array(errors)


def _estimator(name: str, settings: Mapping[str, Any], seed: int) -> Any:
    module, _, title = KINDS[name].estimator.rpartition(".")
    estimator = getattr(import_module(module), title)(**settings)
    return estimator.set_params(random_state=seed) if "random_state" in estimator.get_params() else estimator


def _ratio_index(matrix: np.ndarray, label: np.ndarray) -> Predictor:
    """The sum of the ratios, squeezed between 0 and 1 about the middle of the two classes."""
    index = matrix.sum(axis=1)
    middle, spread = (index[label].mean() + index[~label].mean()) / 2, index.std() or 1.0
    return lambda rows: expit((rows.sum(axis=1) - middle) / spread)


def _scaler(matrix: np.ndarray, by_rank: bool) -> Predictor:
    """To unit spread. Ranks also tame the long tails of curvature, area and distance."""
    knots = []
    for quantiles in np.quantile(matrix, _RANK_STEPS, axis=0).T if by_rank else ():
        values, tied = np.unique(quantiles, return_inverse=True)
        knots.append((values, np.bincount(tied, _RANK_STEPS) / np.bincount(tied)))

    def ranked(rows: np.ndarray) -> np.ndarray:
        if not knots:
            return rows
        return np.array([np.interp(of, *knot) for of, knot in zip(rows.T, knots, strict=True)], np.float32).T

    mean, spread = ranked(matrix).mean(axis=0), ranked(matrix).std(axis=0)
    spread[spread <= 1e-6 * np.abs(mean)] = np.inf
    return lambda rows: (ranked(rows) - mean) / spread


def _margin(svm: Any, scaled: Predictor, training: np.ndarray) -> Predictor:
    """The radial kernel as matrix products, many times faster than libsvm's own prediction."""
    from sklearn.metrics.pairwise import rbf_kernel

    gamma = svm.gamma
    if isinstance(gamma, str):
        gamma = 1 / (training.shape[1] * ((training.var() or 1.0) if gamma == "scale" else 1.0))
    support, weights = svm.support_vectors_.astype(np.float32), svm.dual_coef_[0].astype(np.float32)

    def score(rows: np.ndarray) -> np.ndarray:
        chunks = np.array_split(scaled(rows), len(rows) // 2048 + 1)
        margin = np.concatenate([rbf_kernel(chunk, support, gamma) @ weights for chunk in chunks])
        return expit(2 * (margin + svm.intercept_[0]))

    return score
