"""Rows chosen by their content, on more rows than a sample holds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from reweigh import AdaBoostClassifier
from reweigh.training.sampling import DistinctRows


def test_a_sample_of_weighted_rows_is_the_sample_of_those_rows_repeated():
    random = np.random.default_rng(0)
    draw, labels, repeats = (
        random.random(5000),
        random.integers(0, 3, 5000),
        random.poisson(2, 5000),
    )
    copies = np.repeat(np.arange(5000), repeats)
    weighted = DistinctRows(draw, labels, repeats * 1.0).sample(500)
    repeated = DistinctRows(draw[copies], labels[copies], np.ones(len(copies))).sample(500)
    assert_array_equal(weighted.rows, copies[repeated.rows])
    assert_allclose(weighted.weight, repeated.weight)
    assert weighted.weight.sum() == pytest.approx(repeats.sum(), rel=0.15)


def test_a_sample_falls_evenly_on_the_folds():
    distinct = DistinctRows(np.random.default_rng(0).random(50_000), None, np.ones(50_000))
    rows = distinct.sample(2000).rows
    assert (distinct.place[rows] < 1 / 3).mean() == pytest.approx(1 / 3, abs=0.04)


@pytest.mark.parametrize("options", [{}, {"n_iter_no_change": 3, "validation_fraction": 0.3}])
def test_a_large_noisy_table_is_calibrated_on_held_out_rows(options):
    random = np.random.default_rng(0)
    X = random.normal(size=(60_000, 2))
    y = (X[:, 0] > 0) ^ (random.random(len(X)) < 0.2)
    model = AdaBoostClassifier(max_depth=None, **options).fit(X[:50_000], y[:50_000])
    confidence = model.predict_proba(X[50_000:]).max(axis=1).mean()
    assert confidence == pytest.approx(model.score(X[50_000:], y[50_000:]), abs=0.03)


def test_a_sample_draws_each_group_whose_luck_is_under_its_odds():
    random = np.random.default_rng(0)
    hashes = random.random(60_000)
    group = (60_000 * random.random(100_000) ** 3).astype(int)
    weight = random.poisson(1.0, len(group)) * 1.0
    odds = np.bincount(group, weight, len(hashes)) * 1000 / weight.sum()
    sample = DistinctRows(hashes[group], None, weight, n_threads=3).sample(1000)
    drawn = (hashes * 2**24 % 1 < odds)[group] & (weight > 0)
    assert_array_equal(np.sort(sample.rows), np.flatnonzero(drawn))
