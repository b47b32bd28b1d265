"""However the rows are divided among shards, the model is that of one machine.

The shards here are threads, which meet at a barrier.
"""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs
from scipy import sparse
from shards import together
from sklearn.base import clone, is_regressor

from reweigh import AdaBoostClassifier, AdaBoostRegressor
from reweigh.runtime.collective import Communicator
from reweigh.tables import encode, learn_schema
from reweigh.training import targets
from reweigh.training.data import TreeData
from reweigh.training.fit import fit_model
from reweigh.training.folds import Folds
from reweigh.training.options import Options
from reweigh.training.progress import Progress
from reweigh.training.session import start_fit
from reweigh.training.validation import ValidationRows

pytestmark = pytest.mark.filterwarnings("ignore:Boosting stopped after")


def fit_shards(model, X, y, weight=None, *, edges, val=None, resumed=None, offers=None, until=None):
    model = clone(model)
    params = model._check_params()
    schema, matrix = learn_schema(X, "from_dtype", weight)
    target = targets.numbers(y, len(y)) if is_regressor(model) else targets.classes(y, len(y), True)
    parts = np.split(np.arange(len(y)), edges)

    def job(comm):
        rows, watched = parts[comm.rank], None
        if val:  # the first shard has none
            some = np.array_split(np.arange(len(val[1])), comm.size - 1)[comm.rank - 1]
            some = some if comm.rank else some[:0]
            truth = target.like(val[1], len(val[1]))[some]
            watched = ValidationRows(encode(val[0], schema)[some], truth, np.ones(len(some)))
        own = None if weight is None else weight[rows]
        offer = ([] if offers is None or comm.rank else offers).append
        data, progress = (
            TreeData(schema, matrix[rows], target[rows], own, comm),
            Progress(offer=offer),
        )
        return fit_model(start_fit(Options.of(params), data, watched), progress, None, resumed)

    fits, comm = together(job, len(parts), until)
    assert all(fit.model == fits[0].model for fit in fits)
    model.comm = comm
    return model._finish(fits[0], params)


def assert_same(sharded, alone, X):
    ours, theirs = sharded._fitted.ensemble.forest, alone._fitted.ensemble.forest
    for name in ("size", "seed", "column", "threshold", "missing_left", "levels"):
        assert_array_equal(getattr(ours, name), getattr(theirs, name), name)
    for name in ("cover", "gain", "impurity", "value", "mixed_weight"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-7, 1e-9, err_msg=name)
    for name in ("errors", "alphas", "training_errors", "validation_losses", "probability_scale"):
        assert_allclose(
            getattr(sharded._fitted.model, name), getattr(alone._fitted.model, name), 1e-9, 1e-12
        )
    assert sharded.stop_reason_ == alone.stop_reason_
    assert_allclose(sharded.predict(X), alone.predict(X), 1e-9)


def untidy(n_rows, n_classes):
    """A table sorted by class, with missing values, ties, categories, a long tail and infinity."""
    X, y = blobs(n_rows, n_classes)
    random = np.random.default_rng(1)
    X = pd.DataFrame(X).rename(columns=str).astype(float)
    X["1"] = X["1"].round()
    X["2"] = np.exp(40 * (X["2"] - X["2"].mean()) / X["2"].std()) * (random.random(n_rows) < 0.6)
    X["3"] = pd.Categorical(random.permutation(12)[pd.qcut(X["3"], 12, labels=False)])
    X = X.mask(random.random(X.shape) < [0.1, 0.05, 0, 0.05, 0, 0])
    X.loc[:5, "4"], X["empty"] = [np.inf, -np.inf] * 3, np.nan
    order = y.argsort(kind="stable")
    return X.iloc[order], y[order]


def booster(algorithm, **options):
    kind = AdaBoostRegressor if algorithm in ("r2", "residual") else AdaBoostClassifier
    options |= {"error_goal": 0.2} if algorithm == "robust" else {}
    return kind(algorithm=algorithm, **{"n_estimators": 5, "random_state": 0} | options)


def task(algorithm, n_rows, n_classes):
    X, y = untidy(n_rows, n_classes)
    return X, y + np.sin(X["5"].to_numpy() / X["5"].std()) if algorithm in ("r2", "residual") else y


ALGORITHMS = [*AdaBoostClassifier._algorithms, *AdaBoostRegressor._algorithms]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(("n_classes", "depth", "weighted"), [(2, 1, False), (3, 3, True)])
def test_every_algorithm(algorithm, n_classes, depth, weighted):
    X, y = task(algorithm, 12_000, n_classes)
    weight = np.random.default_rng(0).random(len(y)) * (np.arange(len(y)) > 9) if weighted else None
    model = booster(algorithm, max_depth=depth)
    sharded = fit_shards(model, X, y, weight, edges=[1, 3000])
    assert_same(sharded, model.fit(X, y, weight), X)


def test_a_shard_with_threads_rules_out_the_same_bins_as_one_without():
    X, y = task("real", 12_000, 3)
    model = booster("real", n_estimators=50, max_depth=3, n_jobs=2, calibration="train")
    assert_same(fit_shards(model, X, y, edges=[1, 3000]), model.fit(X, y), X)


@pytest.mark.parametrize(
    "options",
    [
        {"criterion": "error", "max_depth": 3},
        {"criterion": "entropy", "max_leaf_nodes": 6, "min_samples_leaf": 0.1},
        {"max_depth": 4, "max_features": 1, "min_weight_fraction_leaf": 0.05},
        {"max_depth": None, "n_estimators": 2, "min_samples_leaf": 30},
        {"max_bins": 16, "max_depth": 5, "class_weight": "balanced"},
        {"max_bins": 255, "max_leaf_nodes": 9, "n_jobs": 2},
        {"class_weight": "balanced", "calibration": "cv"},
        {"n_iter_no_change": 2, "n_estimators": 40},
        {"n_iter_no_change": 2, "validation_fraction": None, "n_jobs": 3},
        {"learning_rate": 1.9, "max_depth": 2, "n_estimators": 25},
    ],
    ids=str,
)
def test_options(options):
    X, y = untidy(4000, 3)
    model = booster("samme", **options)
    assert_same(fit_shards(model, X, y, edges=[700, 900, 3999]), model.fit(X, y), X)


@pytest.mark.parametrize(
    "loss", ["squared_error", "absolute_error", "huber", "quantile", "poisson"]
)
def test_every_loss_in_an_average(loss):
    X, y = task("residual", 3000, 3)
    weight = np.random.default_rng(0).random(len(y)) * (np.arange(len(y)) > 9)
    model = booster("residual", loss=loss, min_samples_leaf=30, learning_rate=0.5)
    model.set_params(quantile=0.9 if loss == "quantile" else 0.5)
    model.set_params(average_with=[{"share": 0.4, "max_depth": 1}])
    sharded = fit_shards(model, X, y + 1, weight, edges=[1, 2000])
    assert_same(sharded, model.fit(X, y + 1, weight), X)


@pytest.mark.parametrize("algorithm", ["samme", "r2", "residual"])
def test_validation_rows(algorithm):
    X, y = task(algorithm, 3000, 2)
    val, model = (X[::3], y[::3]), booster(algorithm, n_estimators=30, n_iter_no_change=3)
    sharded = fit_shards(model, X, y, edges=[1000, 2000], val=val)
    assert_same(sharded, model.fit(X, y, X_val=val[0], y_val=val[1]), X)


def test_sparse_rows_and_several_labels():
    X, y = blobs(9000, 4)
    X = (X - np.median(X, axis=0)) * (np.random.default_rng(0).random(X.shape) < 0.5)
    X, y, model = sparse.csr_array(X), np.c_[y == 0, y > 1] * 1, booster("mh", max_depth=3)
    assert_same(fit_shards(model, X, y, edges=[2, 5000]), model.fit(X, y), X)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_max_bins_on_more_values_than_are_sampled(store):
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(30_000, 3)) * rng.choice([-1, 0, 1, 1], (30_000, 3))
    y, weight, model = np.sin(X).sum(1), rng.integers(3, size=len(X)), booster("r2", max_bins=64)
    X[::7000, 0], y[::7000] = 99999, 50
    assert_same(fit_shards(model, store(X), y, weight, edges=[1, 9000]), model.fit(X, y, weight), X)


@pytest.mark.parametrize("trim", [True, "cap"])
def test_outliers_are_found_across_shards(trim):
    X, weight = blobs(2000)[0], np.arange(2000) % 3
    y, model = X[:, 0] + 1e4 * (np.arange(2000) % 400 == 0), booster("residual", trim=trim)
    with pytest.warns(UserWarning, match="3 target"):
        assert_same(fit_shards(model, X, y, weight, edges=[1, 900]), model.fit(X, y, weight), X)


def test_a_level_of_a_tree_takes_as_few_allreduces_as_one_node():
    X, y = blobs(4000)
    counts = [
        fit_shards(
            booster("samme", max_depth=depth, max_bins=255), X, y, edges=[1500]
        ).comm.n_allreduces
        for depth in (3, 4)
    ]
    assert (
        counts[1] - counts[0] <= 5 * 3
    )  # in each round: histograms, sizes and perhaps light leaves


def test_bins_too_large_to_send_their_values_are_cut_first():
    X, y = blobs(400_000)
    model = booster("samme", max_depth=2)
    large = fit_shards(model, X, y, edges=[150_000])
    assert_same(large, model.fit(X, y), X)
    small = fit_shards(model, X[:40_000], y[:40_000], edges=[15_000])
    assert large.comm.n_bytes < 2 * small.comm.n_bytes


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_an_interrupted_fit_is_resumed_on_other_shards(algorithm):
    X, y = task(algorithm, 2000, 2)
    model, offers = booster(algorithm, n_estimators=8, max_depth=2, max_features=3), []
    whole = fit_shards(model, X, y, edges=[500])
    with pytest.raises(ConnectionError):
        fit_shards(model, X, y, edges=[500], offers=offers, until=whole.comm.n_allreduces // 2)
    resumed = offers[len(offers) // 2]()
    assert 0 < len(resumed.model.alphas) < 8
    assert_same(fit_shards(model, X, y, edges=[100, 900], resumed=resumed), model.fit(X, y), X)


def test_a_failure_at_any_allreduce_is_raised():
    X, y = task("residual", 300, 2)
    model = booster("residual", n_estimators=1, max_depth=2)
    for until in range(fit_shards(model, X, y, edges=[100]).comm.n_allreduces):
        with pytest.raises(ConnectionError):
            fit_shards(model, X, y, edges=[100], until=until)


@pytest.mark.parametrize("n_distinct", [300, 150_000])
def test_twins_on_different_shards_are_sampled_and_held_out_as_one(n_distinct):
    random = np.random.default_rng(0)
    draw = random.random(n_distinct)[(n_distinct * random.random(200_000) ** 3).astype(int)]
    labels, weight = random.choice(3, len(draw), p=[0.9, 0.099, 0.001]), random.random(len(draw))

    def choose(comm, rows=slice(None)):
        target = targets.classes(labels, len(labels), False)[rows]
        folds = Folds(draw[rows], target, weight[rows], groups=draw[rows], comm=comm)
        distinct = folds.distinct
        sample = distinct.sample(200)
        by_group = pd.Series(sample.weight).groupby(draw[rows][sample.rows]).sum()
        return len(distinct), by_group, folds.holdout(0.3).held

    count, sample, held = choose(Communicator())
    parts, _ = together(lambda comm: choose(comm, slice(comm.rank, None, 4)), 4)
    counts, samples, helds = zip(*parts, strict=True)
    assert set(counts) == {count}
    assert count == pytest.approx(len(set(draw)), rel=0.05)
    pd.testing.assert_series_equal(pd.concat(samples).groupby(level=0).sum(), sample)
    assert_array_equal(np.stack(helds, axis=1).ravel(), held)
    assert pd.Series(held).groupby(draw).nunique().max() == 1


def test_rows_that_recur_and_a_rare_class_are_held_out_as_on_one_machine():
    random = np.random.default_rng(0)
    X = random.integers(3, size=(3000, 3)).astype(float)
    y = random.random(3000) < 0.02 * (1 + X @ [2, 1, 0.5])
    model = booster("gentle", n_estimators=60, n_iter_no_change=3)
    assert_same(fit_shards(model, X, y, edges=[1, 1200]), model.fit(X, y), X)
