import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import ensemble, metrics

from backanalysis.learn import validation
from backanalysis.learn.forest import Forest
from backanalysis.learn.importance import permutation_importance, shap_values, with_dummy


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    inputs = with_dummy(rng.random((200, 3)), rng)
    return inputs, 3 * inputs[:, 0] + inputs[:, 1]


def test_the_forest_predicts_as_well_as_that_of_scikit_learn(data):
    inputs, targets = data
    theirs = ensemble.RandomForestRegressor(60, max_features=3, random_state=0).fit(
        inputs[:100], targets[:100]
    )
    ours = Forest(inputs[:100], targets[:100], 0)
    errors = [validation.rmse(targets[100:], predict(inputs[100:])) for predict in (ours, theirs.predict)]
    assert errors[0] == pytest.approx(errors[1], rel=0.15)


def test_shap_values_add_up_to_the_prediction(data):
    forest = Forest(*data, 0)
    parts = shap_values(forest.for_shap(), data[0][:30])
    assert np.ptp(forest(data[0][:30]) - parts.sum(axis=1)) < 1e-6
    assert list(np.argsort(-abs(parts).mean(axis=0))[:2]) == [0, 1]


def test_shuffling_an_input_of_a_linear_model_adds_twice_its_variance(data):
    def fit(inputs, targets):
        slopes = np.linalg.lstsq(inputs, targets)[0]
        return lambda rows: rows @ slopes

    rng = np.random.default_rng(1)
    held_out = validation.cross_validate(fit, *data, validation.stratified_folds(np.zeros(200), 5, rng))
    rise, _ = permutation_importance(held_out, *data, metrics.mean_squared_error, rng)
    assert rise == pytest.approx(2 * np.array([9, 1, 0, 0]) * data[0].var(axis=0), rel=0.1, abs=1e-9)


@given(st.integers(0, 1000), st.integers(3, 20), st.integers(3, 20))
def test_folds_and_scores(seed, zeros, ones):
    rng = np.random.default_rng(seed)
    labels = rng.permutation([0] * zeros + [1] * ones)
    folds = validation.stratified_folds(labels, 5, rng)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(len(labels)))
    assert all(not set(train) & set(test) and len(set(labels[train])) == 2 for train, test in folds)
    guess = rng.random(len(labels))
    counts = validation.confusion(labels, guess > 0.5)
    assert validation.balanced_accuracy(counts) == pytest.approx(
        metrics.balanced_accuracy_score(labels, guess > 0.5)
    )
    assert validation.r2(labels, guess) == pytest.approx(metrics.r2_score(labels, guess))
