"""The model depends on the data, not on threads, bins, storage or how weights are written."""

import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_same_model, blobs
from scipy import sparse
from sklearn.datasets import load_iris, make_friedman1
from sklearn.tree import ExtraTreeClassifier
from sklearn.utils import compute_sample_weight

from reweigh import AdaBoostClassifier, AdaBoostRegressor
from reweigh.engine import allocate, grower

SETTINGS = [
    (2, {}),
    (2, {"criterion": "error"}),
    (4, {"criterion": "entropy"}),
    (2, {"max_depth": 7}),
    (4, {"max_depth": 3, "criterion": "error"}),
    (3, {"max_leaf_nodes": 12, "min_samples_leaf": 5, "criterion": "entropy"}),
    (3, {"max_depth": 4, "max_features": 2}),
    (2, {"max_depth": 6, "max_bins": 20}),
]
each_setting = pytest.mark.parametrize(("n_classes", "options"), SETTINGS, ids=str)


@pytest.fixture(autouse=True)
def threads_for_small_tables(monkeypatch):
    monkeypatch.setattr(allocate, "_CELLS_PER_THREAD", 1000)


def fit(X, y, weight=None, **options):
    return AdaBoostClassifier(**{"n_estimators": 8, "random_state": 0} | options).fit(X, y, weight)


def untidy(n_rows, n_classes):
    """Signed columns with zeros, ties and missing values, a copy, and an empty column and row."""
    X, y = blobs(n_rows, n_classes)
    rng = np.random.default_rng(0)
    X = (X - np.median(X, axis=0)) * (rng.random(X.shape) < [1, 0.9, 0.5, 0.5, 0.3, 0.05])
    X[:, 1], X[:, 2], X[:, 3] = X[:, 1].round(), -abs(X[:, 2]), abs(X[:, 3])
    X[rng.random(X.shape) < [0.1, 0, 0.02, 0, 0.1, 0]] = np.nan
    X[::50] = 0
    return np.c_[np.zeros(n_rows), X, X[:, 0]].astype(np.float32), y


def assert_identical(first, second, X, second_X=None):
    assert_same_model(first, second)
    second_X = X if second_X is None else second_X
    assert_array_equal(first.predict_proba(X), second.predict_proba(second_X))


@each_setting
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_threads(store, n_classes, options):
    X, y = untidy(20_000, n_classes)  # large enough for three threads to share
    X = store(X)
    alone = fit(X, y, n_jobs=1, n_estimators=4, **options)
    for n_jobs in (2, 3):
        assert_identical(alone, fit(X, y, n_jobs=n_jobs, n_estimators=4, **options), X)


@pytest.mark.parametrize("n_columns", [2, 9])
@pytest.mark.parametrize("algorithm", ["samme", "gentle", "mh", "logit", "r2"])
def test_work_cut_for_many_threads(algorithm, n_columns):
    """A narrow table is shared by its rows. Floats that are summed over rows must agree too."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(330_000 // n_columns, n_columns))
    y, weight = np.digitize(X[:, 0] * X[:, 1] + rng.normal(size=len(X)), [0, 1]), rng.random(len(X))
    kind = AdaBoostRegressor if algorithm == "r2" else partial(AdaBoostClassifier, calibration=None)
    model, forests = kind(algorithm=algorithm, n_estimators=2, max_depth=5, random_state=0), []
    for n_jobs in (1, 2, 16):
        model.set_params(n_jobs=n_jobs).fit(X, y, weight * (weight > 0.1))
        forests.append(model._fitted.ensemble.forest)
    for name in ("column", "threshold", "left", "value", "cover", "impurity", "gain"):
        for forest in forests[1:]:
            assert_array_equal(getattr(forest, name), getattr(forests[0], name), name)


def test_threads_on_trees_of_thousands_of_nodes():
    X, y = blobs(8000)
    alone, shared = (fit(X, y, n_jobs=n_jobs, max_depth=20, n_estimators=3) for n_jobs in (1, 2))
    assert alone[0].tree_.node_count > 1000
    assert_identical(alone, shared, X)


@each_setting
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_bins(monkeypatch, store, n_classes, options):
    X, y = untidy(2000, n_classes)
    X, weight = store(X), np.random.default_rng(0).lognormal(0, 3, len(y))
    usual = fit(X, y, weight, **options)
    for coarseness in (0.01, 0.4, 10, 1e6):
        monkeypatch.setattr(grower, "_coarseness", lambda *_, chosen=coarseness: chosen)
        assert_identical(usual, fit(X, y, weight, **options), X)


@pytest.mark.parametrize("algorithm", ["samme", "gentle", "logit"])
def test_bins_that_are_refined_during_the_fit(monkeypatch, algorithm):
    X, y = untidy(2000, 3)
    options = {"algorithm": algorithm, "max_depth": 3, "calibration": None}
    usual, binning, coarseness = fit(X, y, **options), grower.bin_columns, []
    monkeypatch.setattr(grower, "_coarseness", lambda *_: 40.0)
    monkeypatch.setattr(grower, "_NODES_IN_RUN", 32)  # bins change only between runs
    monkeypatch.setattr(grower, "_NS_TO_BIN_TABLE", -grower._NS_TO_BIN_CELL * X.size)
    monkeypatch.setattr(grower, "bin_columns", lambda *a: coarseness.append(a[-1]) or binning(*a))
    assert_array_equal(fit(X, y, **options).decision_function(X), usual.decision_function(X))
    assert coarseness[:3] == [40, 20, 10]


def every_cell_stored(X):
    """A matrix with 64-bit indices and explicit zeros."""
    return sparse.coo_array((X.ravel(), np.indices(X.shape).reshape(2, -1))).tocsr()


def unsorted_halves(X):
    """A matrix that lists each cell twice, with the columns out of order."""
    n_rows, n_columns = X.shape
    columns = np.tile(np.arange(n_columns)[::-1], 2 * n_rows)
    starts = np.arange(n_rows + 1) * 2 * n_columns
    return sparse.csr_array((np.tile(X[:, ::-1] / 2, 2).ravel(), columns, starts), X.shape)


@each_setting
@pytest.mark.parametrize("n_rows", [40, 1200])
def test_sparse_equals_dense(n_rows, n_classes, options):
    X, y = untidy(n_rows, n_classes)
    weight = np.arange(n_rows) % 4
    dense = fit(X, y, weight, **options)
    for store in (sparse.csr_matrix, sparse.csc_array, every_cell_stored, unsorted_halves):
        matrix = store(X)
        parts = [matrix.data.copy(), matrix.indices.copy(), matrix.indptr.copy()]
        model = fit(matrix, y, weight, **options)
        assert_identical(dense, model, X, matrix)
        assert_identical(dense, model, matrix, X)
        for before, after in zip(parts, [matrix.data, matrix.indices, matrix.indptr], strict=True):
            assert_array_equal(before, after, strict=True)


def test_iris_with_wide_indices():
    X, y = load_iris(return_X_y=True)
    matrix = every_cell_stored(X)
    assert matrix.indices.dtype == np.int64
    assert fit(matrix, y, n_estimators=50).score(matrix, y) >= 0.96


def test_a_matrix_of_zeros():
    X, y = sparse.csr_array((10, 3)), [0] * 7 + [1] * 3
    assert_identical(fit(X, y), fit(X.toarray(), y), X, X.toarray())


def test_memory_follows_the_stored_cells():
    rng = np.random.default_rng(0)
    X, y = sparse.random_array((20_000, 20_000), density=1e-4, rng=rng).tocsr(), np.arange(20_000)
    fit(X[:50], y[:50] % 2, max_depth=2).predict(X[:50])  # load the kernels first
    tracemalloc.start()
    try:
        fit(X, y % 2, max_depth=2).predict(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 40e6  # dense, it would take 3,200 MB


def mapped(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


def named(X):
    return {f"c{column}": values for column, values in enumerate(X.T)}


CONTAINERS = {
    "float64": lambda X, _: X.astype(np.float64),
    "big-endian": lambda X, _: X.astype(">f4"),
    "by column": lambda X, _: np.asfortranarray(X),
    "strided": lambda X, _: X.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3],
    "reversed": lambda X, _: X[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": lambda X, _: np.broadcast_to(X, X.shape),
    "memory-mapped": mapped,
    "lists": lambda X, _: X.tolist(),
    "pandas": lambda X, _: pd.DataFrame(named(X)),
    "pandas, nullable": lambda X, _: pd.DataFrame(named(X)).astype("Float64"),
    "Polars": lambda X, _: pl.DataFrame(named(X)).fill_nan(None),
    "Arrow": lambda X, _: pa.table(named(X)),
}


@pytest.mark.parametrize("depth", [1, 4])
@pytest.mark.parametrize("container", CONTAINERS)
def test_containers(container, depth, tmp_path):
    X, y = untidy(300, 3)
    table = CONTAINERS[container](X, tmp_path)
    assert_identical(fit(X, y, max_depth=depth), fit(table, y, max_depth=depth), X, table)


@pytest.mark.parametrize("options", [{"max_depth": 3}, {"estimator": ExtraTreeClassifier()}])
def test_input_is_never_changed(options):
    X, y = untidy(300, 2)
    given = [X, y, np.arange(300.0)]
    before = [array.tobytes() for array in given]
    fit(*given, class_weight="balanced", **options).predict_proba(X)
    assert [array.tobytes() for array in given] == before


@pytest.mark.parametrize("calibration", ["auto", "train", "cv", None])
@pytest.mark.parametrize(("n_classes", "depth"), [(2, 1), (2, 3), (4, 2)])
def test_whole_weights_equal_repeated_rows(n_classes, depth, calibration):
    X, target = make_friedman1(100, noise=0.5, random_state=0)
    y = target.argsort().argsort() * n_classes // 100
    weight = np.random.RandomState(0).randint(0, 4, 100)
    options = {"n_estimators": 50, "max_depth": depth, "calibration": calibration}
    weighted = fit(X, y, weight, **options)
    repeated = fit(X.repeat(weight, axis=0), y.repeat(weight), **options)
    assert_same_model(weighted, repeated, 1e-9)
    assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=1e-9)


@each_setting
def test_row_order_and_rows_without_weight(n_classes, options):
    X, y = untidy(400, n_classes)
    kept = np.random.default_rng(0).permutation(400)[:300]
    weighted = fit(X, y, np.isin(np.arange(400), kept), **options)
    dropped = fit(X[kept], y[kept], **options)
    assert_same_model(weighted, dropped, 1e-9)
    assert_allclose(weighted.predict_proba(X), dropped.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("unit", [1e-310, 1 / 400, 0.5, 1e6, 1e307])
def test_weights_have_no_unit(unit):
    X, y = blobs()
    plain, scaled = fit(X, y), fit(X, y, np.full(len(y), unit))
    assert_same_model(plain, scaled, 1e-9)
    assert_allclose(plain.predict_proba(X), scaled.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("class_weight", ["balanced", {"rare": 7.5}])
def test_class_weights_are_sample_weights_applied_once(class_weight):
    X = blobs()[0]
    y = np.where(np.arange(len(X)) % 9, "usual", "rare")
    by_class = fit(X, y, class_weight=class_weight)
    by_row = fit(X, y, compute_sample_weight(class_weight, y))
    assert_same_model(by_class, by_row, 1e-9)
    assert_allclose(by_class.predict_proba(X), by_row.predict_proba(X), atol=1e-9)


@each_setting
def test_one_row_is_predicted_as_it_is_among_many(n_classes, options):
    X, y = untidy(700, n_classes)
    model = fit(X, y, **options)
    for method in (model.decision_function, model.predict_proba, model.contributions):
        singly = [method(X[[row]])[0] for row in range(0, 700, 7)]
        assert_array_equal(singly, method(X)[::7])


@pytest.mark.parametrize("seed", [290, 294, 575])
def test_a_warm_start_equals_one_fit_with_weights_twelve_orders_apart(seed):
    """With weights from 1e-100 to 1e100 these seeds differ, as rows at the floor decide splits."""
    rng = np.random.default_rng(seed)
    X, y, weight = rng.normal(size=(39, 4)), rng.integers(5, size=39), 10 ** rng.uniform(-6, 6, 39)
    options = {"algorithm": "real", "max_depth": 4, "calibration": None}
    warm = fit(X, y, weight, n_estimators=6, warm_start=True, **options)
    warm.set_params(n_estimators=12).fit(X, y, weight)
    whole = fit(X, y, weight, n_estimators=12, **options)
    assert_allclose(warm.decision_function(X), whole.decision_function(X), atol=1e-9)
