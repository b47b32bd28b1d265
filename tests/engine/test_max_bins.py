"""With `max_bins`, trees are the exact trees of a table whose values are rounded to their bins."""

import numpy as np
import pytest
from awkward import COLUMNS, problem
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import Ridge

from reweigh import AdaBoostClassifier, AdaBoostRegressor, AdaBoostRegressorCV
from reweigh.engine.data.quantiles import bin_by_quantiles
from reweigh.runtime.collective import LOCAL


def edges(X, max_bins, weight=()):
    data = bin_by_quantiles(
        X, np.zeros(X.shape[1], bool), np.array(weight, float), max_bins, 1, LOCAL
    )
    return [each[each < np.inf] for each in np.split(data.bin_edge, data.first_bin[1:-1])]


@pytest.mark.parametrize("kind", COLUMNS)
@pytest.mark.parametrize("max_bins", [2, 9, 300])
def test_trees_are_exact_on_the_rounded_table(kind, max_bins):
    X, y, rng = problem(1500, 3, kind)
    cuts, target = edges(X, max_bins), y + rng.normal(size=len(y))
    assert max(map(len, cuts)) < max_bins
    rounded = np.column_stack(list(map(np.searchsorted, cuts, X.T))) + np.where(X == X, 0, np.nan)
    for kind, truth in ((AdaBoostClassifier, y), (AdaBoostRegressor, target)):
        binned = kind(n_estimators=3, max_depth=7, max_bins=max_bins).fit(X, truth)
        exact = kind(n_estimators=3, max_depth=7).fit(rounded, truth)
        assert_allclose(binned.predict(X), exact.predict(rounded), 1e-12)
        forest = binned._fitted.ensemble.forest
        assert_array_equal(forest.column, exact._fitted.ensemble.forest.column)
        for node in forest.splits:
            assert forest.threshold[node] in [*cuts[forest.column[node]], np.inf]


def test_bins_have_equal_weight_beside_a_common_value():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50_000, 1)) * (rng.random((50_000, 1)) < 0.3)
    weight = 1 + 5.0 * (X[:, 0] > 1)
    (cuts,) = edges(X, 50, weight)
    in_bin = np.bincount(np.searchsorted(cuts, X[:, 0]), weight)
    assert in_bin.max() == (X == 0).sum()
    assert len(in_bin) == 50
    assert np.sort(in_bin)[-2] < 1.1 * weight[X[:, 0] != 0].sum() / 49


@pytest.mark.parametrize("n_rows", [400, 5000, 60_000])
@pytest.mark.parametrize("codes", [[-99999], [99999], [-9999, -999, 1e30], [500], [-np.inf]])
def test_a_far_off_value_has_its_own_bin(n_rows, codes):
    rng = np.random.default_rng(0)
    column = rng.normal(size=n_rows) + 1000 * (rng.random(n_rows) < 0.4) * (codes == [500])
    (cuts,) = edges(np.r_[codes, column][:, None], 255)
    bins = np.searchsorted(cuts, np.r_[codes, column])
    assert (np.bincount(bins)[bins[: len(codes)]] == 1).all()


def test_a_scorecard_tells_a_code_from_the_least_values():
    x = np.r_[np.full(10, -99999), np.random.default_rng(0).uniform(0, 100, 5000)]
    model = AdaBoostRegressorCV(max_depth=1, trim=False).fit(x[:, None], np.where(x < 0, 8, x / 50))
    assert_allclose(model.predict([[-99999], [0.01]]), [8, 0], atol=0.2)


def test_wide_gaps_take_only_some_of_the_bins():
    X = np.r_[np.linspace(0, 1, 5000), 3.0 ** np.arange(1, 100)][:, None]
    (cuts,) = edges(X, 40)
    assert len(cuts) < 40
    assert (cuts < 1).sum() >= 28


def test_few_values_are_all_kept_apart():
    X = np.r_[np.zeros(5000), np.arange(255)][:, None]
    assert_array_equal(edges(X, 255)[0], np.arange(254) + 0.5)


def test_sampled_values_depend_on_neither_repeats_order_nor_storage():
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(30_000, 3)) * rng.choice([-1, 0, 1, 1], (30_000, 3))
    weight = rng.integers(3, size=len(X))
    usual = np.concatenate(edges(X, 64, weight))
    assert_array_equal(np.concatenate(edges(X.repeat(weight, axis=0)[::-1], 64)), usual)
    assert_array_equal(np.concatenate(edges(sparse.csr_array(X), 64, weight / 10)), usual)


def test_another_estimator_is_refused():
    with pytest.raises(ValueError, match="max_bins is for the built-in tree"):
        AdaBoostRegressor(Ridge(), max_bins=255).fit([[0], [1]], [0, 1])
