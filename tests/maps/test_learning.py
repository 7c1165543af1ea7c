"""Preparation, models, explanation and classes, against hand answers and other libraries."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.svm import SVC

from backanalysis.errors import InputError
from backanalysis.susceptibility import scores, zones
from backanalysis.susceptibility.factors import Factor
from backanalysis.susceptibility.models import KINDS, fit_learner, out_of_bag_error
from backanalysis.susceptibility.preparation import prepare, screened, variance_inflation
from backanalysis.susceptibility.ratios import FrequencyRatio, ratio_index
from backanalysis.susceptibility.recipe import fit
from backanalysis.susceptibility.shapley import Explainer, harmful_ranges
from backanalysis.susceptibility.study import Preparation
from tests.maps import sites

ROCK = Factor("rock", ("granite", "shale"), weights=(1, 7))
# Shale is a fifth of the ground and has three fifths of the landslides.
ROCKS = sites.samples([0] * 40 + [1] * 60 + [0] * 80 + [1] * 20, [1] * 100 + [0] * 100, [ROCK])
PLANTED = sites.planted()


def test_frequency_ratio_with_one_landslide_added_to_each_side():
    assert FrequencyRatio.fit(ROCKS, 0).ratios == pytest.approx([41 / 81, 61 / 21, 1])
    twice = replace(ROCKS, factors=(ROCK, ROCK), values=np.tile(ROCKS.values, 2))
    assert ratio_index(twice)[-1] == pytest.approx(2 * 61 / 21)


@pytest.mark.parametrize(
    ("encoding", "shale"),
    [("one-hot", [0, 1]), ("label", [1]), ("weighted", [7]), ("frequency-ratio", [61 / 21])],
)
def test_encodings(encoding, shale):
    transform = prepare(ROCKS, Preparation(encoding=encoding), 1).transform
    assert transform(np.ones((1, 1)))[0] == pytest.approx(shale)


def test_degree_two_expansion():
    transform = prepare(sites.planted(noise=1), Preparation(expand=True), 1).transform
    assert transform(np.array([[2.0, 3.0]])).tolist() == [[2, 3, 4, 6, 9]]
    with pytest.raises(InputError, match="limit of 2,000"):
        prepare(sites.planted(noise=70), Preparation(expand=True), 1)


def test_pearson_vif_and_the_filter_each_drop_what_they_should():
    a, b, c, d = PLANTED.values.T
    overlapping = sites.samples(np.column_stack([a, a + 0.1 * d, b, c, b + c]), PLANTED.label)
    assert screened(overlapping, Preparation(max_correlation=0.9)) == [0, 2, 3, 4]
    assert screened(overlapping, Preparation(max_correlation=0.9, max_vif=5)) == [0, 2, 3]
    assert screened(overlapping, Preparation(selection="filter")) == [0, 1]
    assert variance_inflation(np.array([[1, 0.8], [0.8, 1]])) == pytest.approx(1 / 0.36)


def test_the_wrapper_finds_the_planted_factor():
    fitted = fit(PLANTED, sites.settings(models=[{"name": "logistic", "selection": "wrapper"}]))
    assert fitted.factors == [0]


def test_each_kind_of_negatives():
    slope, label = np.arange(100.0), np.arange(100) >= 80
    line = sites.samples(slope, label, [Factor("slope")], xy=np.column_stack([10 * slope, slope * 0]))

    def negatives(samples, **how):
        prepared = prepare(samples, Preparation(**how), 1)
        return prepared.matrix[~prepared.label, 0].tolist()

    assert negatives(line) == list(range(80))
    assert negatives(line, negatives="buffered", negatives_beyond_m=105) == list(range(70))
    assert negatives(line, negatives="flat", flat_below_deg=5) == list(range(5))
    assert negatives(ROCKS, negatives="low-index", encoding="label") == [0] * 80


def test_smotenc_balances_the_classes_and_invents_no_category():
    values = np.column_stack([PLANTED.values[:, 0], PLANTED.values[:, 1] > 0])
    mixed = sites.samples(values, PLANTED.label, [Factor("slope"), ROCK])
    prepared = prepare(mixed, Preparation(balance="smotenc-tomek", encoding="weighted"), 1)
    assert prepared.label.mean() == 0.5
    assert (~prepared.label).sum() < (~mixed.label).sum()
    assert set(prepared.matrix[:, 1]) == {1, 7}


@pytest.mark.parametrize("name", KINDS)
def test_every_model_finds_the_planted_signal(name):
    unseen = sites.planted(seed=4)
    score = fit(PLANTED, sites.settings(models=[{"name": name}]))(unseen.values)
    assert metrics.roc_auc_score(unseen.label, score) > 0.8
    assert score.min() >= 0 and score.max() <= 1


@pytest.mark.parametrize("name", [name for name, kind in KINDS.items() if kind.convert])
def test_converted_trees_predict_as_their_library_does(name):
    few = {} if name == "tree" else {"n_estimators": 20}
    learner = fit_learner(name, few, PLANTED.values, PLANTED.label, 1)
    rows = np.vstack([PLANTED.values, sites.planted(5000, seed=5).values])
    assert learner(rows) == pytest.approx(learner.estimator.predict_proba(rows)[:, 1], abs=1e-5)


def test_the_svm_has_the_margin_of_libsvm():
    scaled = (PLANTED.values - PLANTED.values.mean(axis=0)) / PLANTED.values.std(axis=0)
    margin = SVC(class_weight="balanced").fit(scaled, PLANTED.label).decision_function(scaled)
    score = fit_learner("svm", {}, PLANTED.values, PLANTED.label, 1)(PLANTED.values)
    assert np.log(score / (1 - score)) / 2 == pytest.approx(margin, abs=0.01)


def test_weight_gain_and_cover_are_those_of_xgboost():
    learner = fit_learner("xgboost", {"n_estimators": 20}, PLANTED.values, PLANTED.label, 1)
    for kind, found in learner.trees.importance(4).items():
        own = learner.estimator.get_booster().get_score(importance_type=kind)
        assert found == pytest.approx([own[f"f{index}"] for index in range(4)], rel=1e-4)


def test_the_out_of_bag_curve_ends_at_the_error_that_scikit_learn_gives():
    chosen = {"n_estimators": 30, "oob_score": metrics.balanced_accuracy_score}
    forest = fit_learner("forest", chosen, PLANTED.values, PLANTED.label, 1).estimator
    assert out_of_bag_error(forest, PLANTED.values, PLANTED.label)[-1] == pytest.approx(1 - forest.oob_score_)


@pytest.mark.parametrize(("tuning", "objective"), [("grid", "auc"), ("tpe", "auc-f1-recall")])
def test_tuning_mends_a_model_that_overfits(tuning, objective):
    model = {"name": "tree", "tuning": tuning, "settings": {"min_samples_leaf": 1}}
    fitted = fit(PLANTED, sites.settings(models=[model], choice={"trials": 6, "objective": objective}))
    unseen = sites.planted(1000, seed=4)
    plain, tuned = (scores.auc(unseen.label, member(unseen.values)) for member in fitted.members.values())
    assert tuned > plain + 0.03 and list(fitted.weights) == ["tree, tuned"]


def test_the_blend_drops_a_model_that_cannot_see_the_pattern():
    crossed = replace(PLANTED, label=PLANTED.values[:, 0] * PLANTED.values[:, 1] > 0)
    assert fit(crossed, sites.settings(models=[{"name": "logistic"}, {"name": "svm"}])).weights == {"svm": 1}


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5)), max_size=40))
def test_scores_agree_with_scikit_learn(rows):
    label, score = np.array([(True, 5), (False, 0), *rows]).T
    label, score = label == 1, score / 5
    assert scores.auc(label, score) == pytest.approx(metrics.roc_auc_score(label, score))
    for name, value in scores.rates(scores.confusion(label, score)).items():
        reference = getattr(metrics, f"{name}_score".replace("kappa", "cohen_kappa"))
        assert value == pytest.approx(reference(label, score >= 0.5))


def test_shap_values_and_interactions_of_a_known_function():
    def score(values):
        return 2 * values[:, 0] + values[:, 1] * values[:, 2]

    explainer, row = Explainer(score, [0, 1, 2, 3], np.zeros((4, 4))), np.array([[1.0, 2, 3, 4]])
    assert explainer.values(row, "")[0] == pytest.approx([2, 3, 3, 0])
    pairs = explainer.interactions(row, [0, 1, 2])
    assert [pairs[pair][0] for pair in ((0, 1), (0, 2), (1, 2))] == pytest.approx([0, 0, 3])


def test_shap_values_add_up_to_the_score_of_a_real_model():
    fitted = fit(PLANTED, sites.settings(models=[{"name": "svm"}]))
    explainer, rows = Explainer.of(fitted, fitted.factors, PLANTED.values, 1), PLANTED.values[:20]
    assert explainer.base + explainer.values(rows, "").sum(axis=1) == pytest.approx(fitted(rows), abs=1e-5)


def test_thresholds_are_where_the_effect_changes_sign():
    slope = np.linspace(0, 90, 500)
    assert harmful_ranges(slope, slope - 35) == [(35, np.inf)]
    assert harmful_ranges(slope, 20 - np.abs(slope - 45)) == [(25, 65)]


def test_natural_breaks_are_the_best_of_every_possible_cut():
    score = np.sort(np.random.default_rng(1).choice(1000, 13, replace=False) + 0.5) / 1000

    def spread(cuts):
        return sum(len(part) * part.var() for part in np.split(score, cuts))

    found = np.searchsorted(score, zones.class_breaks(zones.histogram(score), "natural-breaks"))
    assert spread(found) == pytest.approx(min(map(spread, combinations(range(1, 13), 4))))


def test_quantiles_equal_intervals_and_the_success_rate():
    score = ((np.arange(10_000) + 0.5) / 10_000) ** 2
    area = zones.histogram(score)
    assert zones.class_breaks(area, "quantiles") == pytest.approx([0.04, 0.16, 0.36, 0.64], abs=0.0011)
    table = zones.Zones(
        zones.class_breaks(area, "equal-intervals"), area, zones.histogram(score[-2000:]), None
    )
    assert table.classify(np.array([0.1, 0.2, 0.99, np.nan]), 255).tolist() == [1, 2, 5, 255]
    assert table.by_class(area).tolist() == np.bincount(table.classify(score, 0))[1:].tolist()
    assert table.curve_area(table.landslides) == pytest.approx(0.9, abs=0.001)
