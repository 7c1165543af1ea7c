"""Nothing of a test fold may reach its model."""

from dataclasses import replace

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from backanalysis.susceptibility.factors import Factor, FactorStack
from backanalysis.susceptibility.folds import random_splits, spatial_splits
from backanalysis.susceptibility.inventory import Inventory
from backanalysis.susceptibility.samples import sample_cells
from backanalysis.susceptibility.study import SampleSettings, ValidationSettings
from backanalysis.susceptibility.validation import Scored, validate
from tests.maps import sites

EVERY_STEP = [
    {"name": "logistic", "encoding": "frequency-ratio", "negatives": "low-index", "selection": "filter"},
    {"name": "tree", "tuning": "tpe", "balance": "smotenc-tomek", "expand": True, "max_vif": 5},
    {"name": "naive-bayes", "selection": "wrapper", "negatives": "buffered", "negatives_beyond_m": 20},
]


def clustered(seed, size=6, count=100):
    """Groups of near-identical neighbours, with labels that owe nothing to the factors."""
    rng, group = np.random.default_rng(seed), np.repeat(np.arange(count), size)
    values = rng.normal(size=(count, 4))[group] + rng.normal(0, 0.01, (len(group), 4))
    xy = rng.uniform(0, 1000, (count, 2))[group] + rng.normal(0, 30, (len(group), 2))
    return sites.samples(values, (rng.random(count) < 0.5)[group], xy=xy, group=group)


@given(seed=st.integers(0, 1000), buffer=st.floats(0, 60))
def test_folds_part_no_landslide_and_keep_their_buffer(seed, buffer):
    samples = clustered(seed)
    splits = spatial_splits(samples, ValidationSettings(buffer_m=buffer, repeats=1), seed)
    for split in splits:
        assert not set(samples.group[split.train]) & set(samples.group[split.test])
        assert cdist(samples.xy[split.train], samples.xy[split.test]).min() > buffer
    tested = np.concatenate([split.test for split in splits])
    assert len(set(tested)) == len(tested) > len(samples) / 2


def test_a_forest_that_memorises_landslides_fools_the_random_split_only():
    samples = clustered(1, count=200)
    settings = sites.settings(models=[{"name": "forest", "settings": {"n_estimators": 15}}])
    spatial = validate(samples, spatial_splits(samples, settings.validation, 1), settings, "").chosen
    assert validate(samples, random_splits(samples, 3, 1), settings, "").chosen.auc > 0.95
    assert spatial.interval[0] < 0.5 < spatial.interval[1] and spatial.auc == pytest.approx(0.5, abs=0.1)


def test_held_out_scores_ignore_the_labels_and_the_other_rows_of_their_fold():
    samples, settings = sites.planted(), sites.settings(models=EVERY_STEP, choice={"trials": 2})
    split = spatial_splits(samples, settings.validation, 1)[0]
    label, values = samples.label.copy(), samples.values.copy()
    label[split.test] = ~label[split.test]
    values[split.test[10:]] *= 50
    first, second = (
        validate(s, [split], settings, "") for s in (samples, replace(samples, label=label, values=values))
    )
    assert np.array_equal(first.chosen.scores[0][:10], second.chosen.scores[0][:10])
    for title, member in first.members.items():
        assert np.array_equal(member.scores[0][:10], second.members[title].scores[0][:10])


def test_encoding_and_selecting_among_noise_finds_nothing():
    """Fitted before the split, these ratios would score about 0.9."""
    rng = np.random.default_rng(1)
    factors = [Factor(f"f{index}", tuple(map(str, range(40)))) for index in range(15)]
    settings, aucs = sites.settings(models=EVERY_STEP[:1]), []
    for _ in range(6):
        samples = sites.samples(rng.integers(0, 40, (400, 15)), rng.random(400) < 0.5, factors)
        aucs.append(
            validate(samples, spatial_splits(samples, settings.validation, 1), settings, "").chosen.auc
        )
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.04)


def test_permutation_importance_finds_the_planted_factor():
    samples, settings = sites.planted(), sites.settings(models=[{"name": "logistic"}])
    losses = validate(
        samples, spatial_splits(samples, settings.validation, 1), settings, "", ground=samples.values
    ).importance
    assert losses.mean(axis=0) == pytest.approx([0.42, 0, 0, 0], abs=0.06)


def test_the_interval_covers_a_known_auc():
    rng, covered = np.random.default_rng(1), 0
    for seed in range(40):
        label = rng.random(200) < 0.4
        samples = sites.samples(label + rng.normal(size=200), label)
        splits = spatial_splits(samples, ValidationSettings(folds=3, repeats=1), seed)
        low, high = Scored(samples, splits, [samples.values[s.test, 0] for s in splits], 25).interval
        covered += low < 0.7602 < high and high - low < 0.25  # The normal integral at 1 / sqrt(2).
    assert covered >= 35


def test_cells_around_a_small_landslide_train_but_are_never_scored(tmp_path):
    on = sites.grid()
    (x, y), stack = sites.coordinates(on), FactorStack(on, tmp_path, "")
    stack.add(Factor("height"), sites.hills())
    small, large = shapely.Point(x[10, 10], y[10, 10]), shapely.Point(x[40, 20], y[40, 20]).buffer(100)
    shapes, searched = np.array([small, large]), (x < x[0, 40]).ravel()
    inventory, how = Inventory("", shapes, np.zeros(2), shapes[:0]), SampleSettings(small_below_m2=900)
    drawn = sample_cells(stack, inventory, searched, None, how, np.random.default_rng(1))
    assert np.bincount(drawn.group[drawn.label & drawn.scored]).tolist() == [1, 8]
    rings, stable = drawn[~drawn.scored], shapely.points(drawn.xy[~drawn.label])
    assert len(rings) == 8 and rings.label.all() and (rings.group == 0).all()
    assert drawn.xy[:, 0].max() < x[0, 40] and not shapely.contains_properly(large, stable).any()
