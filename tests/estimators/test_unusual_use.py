"""Subclasses, awkward targets and weights, and damaged or empty columns."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs
from scipy import sparse
from sklearn import config_context
from sklearn.pipeline import make_pipeline

from reweigh import (
    AdaBoostClassifier,
    AdaBoostClassifierCV,
    AdaBoostRegressor,
    AdaBoostRegressorCV,
    HMMBoostClassifier,
    PoolBoostClassifier,
    load,
)
from reweigh.engine.data.sorting import sort_columns


@pytest.mark.parametrize("kind", [AdaBoostClassifier, AdaBoostRegressor])
def test_a_subclass_may_have_its_own_parameters(kind, tmp_path):
    class Own(kind):
        def __init__(self, base_estimator=None, rounds=3):
            super().__init__(base_estimator, n_estimators=rounds)
            self.base_estimator, self.rounds = base_estimator, rounds

    X, y = blobs(200, 3)
    expected = kind(n_estimators=2).fit(X, y).predict(X)
    model = Own(base_estimator=None, rounds=2).fit(X, y)
    model.save(tmp_path / "model.json")
    assert_array_equal(model.predict(X), expected)
    assert_array_equal(load(tmp_path / "model.json").predict(X), expected)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (AdaBoostClassifierCV, {"max_estimators": 3}),
        (AdaBoostRegressorCV, {"max_estimators": 3}),
        (PoolBoostClassifier, {}),
        (HMMBoostClassifier, {"n_restarts": 2}),
    ],
)
def test_so_may_a_subclass_of_any_other_booster(kind, options, tmp_path):
    class Own(kind):
        def __init__(self, seed=0):
            super().__init__(random_state=seed, **options)
            self.seed = seed

    X, y = blobs(60, 2)
    X, model = X.round(), Own(seed=1)
    expected = kind(random_state=1, **options).fit(X, y).predict(X)
    model.fit(X, y).save(tmp_path / "model.json")
    assert_array_equal(model.predict(X), expected)
    assert_array_equal(load(tmp_path / "model.json").predict(X), expected)


@pytest.mark.parametrize(
    "y",
    [
        np.ma.masked_equal([1.0, -999, 3], -999),
        np.array([1, "NaT", 3], "m8[s]"),
        pd.Series(pd.to_datetime(["2024", None, "2025"], utc=True)),
    ],
)
def test_a_missing_quantity_is_not_read_as_a_number(y):
    with pytest.raises(ValueError, match="missing label, first in row 1"):
        AdaBoostRegressor().fit(np.eye(3), y)


@pytest.mark.parametrize("unit", [1e-310, 1e305])
def test_class_weights_have_no_unit(unit):
    X, y = blobs(100, 2)
    plain, scaled = (
        AdaBoostClassifier(class_weight={0: u, 1: 4 * u}).fit(X, y) for u in (1.0, unit)
    )
    assert_allclose(scaled.predict_proba(X), plain.predict_proba(X), atol=1e-6)


def test_class_weights_for_text_labels_that_spell_numbers():
    X, y = blobs(100, 2)
    text = AdaBoostClassifier(class_weight={"1": 4}).fit(X, y.astype(str))
    plain = AdaBoostClassifier().fit(X, y, np.where(y, 4, 1))
    assert_allclose(text.estimator_errors_, plain.estimator_errors_)
    with pytest.raises(ValueError, match="not in class_weight"):
        text.fit(X, y)


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("index", [-1, 3, 10**8])
def test_sparse_indices_outside_the_shape_are_refused(kind, index):
    X = kind(([1.0, 1, 1], [0, 1, index], [0, 1, 2, 3]), shape=(3, 3))
    with pytest.raises(ValueError, match="do not fit its shape"):
        AdaBoostClassifier().fit(X, [0, 1, 1])


@pytest.mark.parametrize(
    "frame",
    [
        lambda note: pd.DataFrame({"x": range(4), "note": pd.Series(note, dtype=object)}),
        lambda note: pd.DataFrame({"x": range(4), "note": pd.Series(note, dtype="string")}),
        lambda note: pl.DataFrame({"x": range(4), "note": pl.Series(note, dtype=pl.String)}),
    ],
)
def test_a_text_column_that_was_empty_in_training_may_hold_text_later(frame):
    model = AdaBoostClassifier().fit(frame([None] * 4), [0, 0, 1, 1])
    assert_array_equal(model.predict(frame(["a", None, "b", None])), [0, 0, 1, 1])


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (HMMBoostClassifier, {"max_iter": 127, "n_estimators": 127, "max_symbols": 127}),
        (HMMBoostClassifier, {"n_restarts": 64, "n_states": 3, "max_iter": 2, "max_tokens": 100}),
        (AdaBoostClassifier, {"n_estimators": 127, "max_depth": 127, "min_samples_leaf": 64}),
    ],
)
def test_narrow_integers_are_as_good_as_pythons(kind, options):
    X, y = blobs(200, 2)
    X, narrow = X.round(), {name: np.int8(value) for name, value in options.items()}
    first, second = (kind(random_state=0, **given).fit(X, y) for given in (options, narrow))
    assert_array_equal(first.predict_proba(X), second.predict_proba(X))


@pytest.mark.parametrize(("kind", "trained", "given"), [("M", "D", "ns"), ("m", "ns", "D")])
def test_dates_are_the_same_labels_in_any_unit(kind, trained, given):
    X, y = blobs(60, 2)
    X, days = X.round(), y.astype(f"{kind}8[D]")
    own, other = days.astype(f"{kind}8[{trained}]"), days.astype(f"{kind}8[{given}]")
    team = HMMBoostClassifier(n_restarts=2, random_state=0).fit(X, own)
    assert team.compare(X, other) == team.compare(X, own)
    model = AdaBoostClassifier(n_estimators=3).fit(X, own)
    assert_array_equal(model.margins(X, other), model.margins(X, own))
    with pytest.raises(ValueError, match="lacks"):
        model.margins(X, other + np.timedelta64(1, "h"))


def test_more_rows_than_the_engine_can_number_are_refused_at_once():
    X = np.broadcast_to(np.float32(0), (2**32, 1))
    with pytest.raises(ValueError, match="at most 4,294,967,295 rows"):
        sort_columns(X, len, 1)


def test_a_subclass_with_a_plain_fit_works_under_metadata_routing():
    class Plain(AdaBoostClassifier):
        def fit(self, X, y, sample_weight=None):
            return super().fit(X, y, sample_weight)

    X, y = blobs(60, 2)
    with config_context(enable_metadata_routing=True):
        model = Plain(n_estimators=3).set_fit_request(sample_weight=True)
        make_pipeline(model).fit(X, y, sample_weight=y + 1)
    expected = AdaBoostClassifier(n_estimators=3).fit(X, y, y + 1)
    assert_allclose(model.decision_function(X), expected.decision_function(X))


def test_numpy_values_in_the_notes_are_saved(tmp_path):
    model = AdaBoostClassifier(n_estimators=2).fit(*blobs(60, 2))
    model.notes_ = {"auc": np.float32(0.5), "rows": [np.int64(60), np.arange(2)], "ok": np.True_}
    model.save(tmp_path / "model.json")
    assert load(tmp_path / "model.json").notes_ == {"auc": 0.5, "rows": [60, [0, 1]], "ok": True}


def test_a_very_deep_tree_is_viewed_in_little_memory():
    X, y = np.arange(3000)[:, None], np.arange(3000) % 2
    (tree,) = AdaBoostClassifier(max_depth=None, calibration=None).fit(X, y)
    tracemalloc.start()
    depth, path = tree.get_depth(), tree.decision_path(X[-2:])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert depth == path.sum(axis=1).max() - 1 == 2999
    assert peak < 5e6
