"""Whatever holds rows out keeps to their groups, their time and their copies."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from reweigh import AdaBoostClassifier, AdaBoostClassifierCV, AdaBoostRegressor, AdaBoostRegressorCV
from reweigh.model.schema import Schema
from reweigh.training.data import TreeData
from reweigh.training.options import Options
from reweigh.training.targets import classes


def folds_of(X, y, weight=None, groups=None, times=None):
    data = TreeData(Schema(X.shape[1]), X, classes(y, len(y), False), weight)
    return data.with_keys(groups, times, 0).folds(Options())


def patients(n, seed, copies=10):
    random = np.random.default_rng(seed)
    own = random.normal(size=(n, 5))
    y = random.random(n) < expit(1.5 * own[:, 0])
    X = own.repeat(copies, axis=0) + random.normal(size=(n * copies, 5)) / 100
    return X, y.repeat(copies), np.arange(n).repeat(copies)


def held_by(model, X, y, **keys):
    """List the rows that a scoring function is shown, by their first column."""
    seen = {}

    def scoring(stage, X, y):
        first = np.asarray(X)[:, 0]
        seen[first.min(), len(first)] = first
        return 0.0

    model.set_params(scoring=scoring).fit(X, y, **keys)
    return list(seen.values())


@pytest.mark.parametrize("seed", range(12))
def test_groups_stay_together_and_time_runs_forward(seed):
    random = np.random.default_rng(seed)
    n = random.integers(30, 400)
    X, y = random.normal(size=(n, 2)), random.integers(3, size=n)
    groups = random.integers(random.integers(4, 40), size=n) if seed % 3 else None
    times = random.integers(random.integers(8, 99), size=n) if seed % 3 < 2 else None
    folds, order = folds_of(X, y, None, groups, times), random.permutation(n)
    shuffled = folds_of(*(None if x is None else x[order] for x in (X, y, None, groups, times)))
    assert_array_equal(folds.numbers(3)[order], shuffled.numbers(3))
    splits = [*folds.splits(3), folds.holdout(0.3)]
    assert sum(held * 1 for _, held in splits[:-1]).max() == 1
    for train, held in splits:
        assert set(y[train]) == set(y)
        assert not (train & held).any()
        if groups is not None:
            assert set(groups[train]).isdisjoint(groups[held])
        if times is not None and groups is None:
            assert times[train].max() < times[held].min()
        elif times is not None:
            last = pd.Series(times).groupby(groups).transform("max")
            assert last[train].max() <= last[held].min()


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("learner", ["tree", "pipeline"])
def test_rows_that_are_sorted_by_a_date_are_held_out_in_time_order(backwards, learner):
    X = pd.DataFrame({"at": np.arange(200), "day": pd.date_range("2024", periods=200, tz="CET")})
    X = X[::-1] if backwards else X
    y = np.sin(X["at"])
    numbers = FunctionTransformer(lambda frame: frame[["at"]])
    estimator = make_pipeline(numbers, Ridge()) if learner == "pipeline" else None
    plain = AdaBoostRegressor(estimator, algorithm="residual", n_iter_no_change=2)
    (held,) = held_by(plain, X, y)
    assert sorted(held) == list(range(180, 200))
    search = AdaBoostRegressorCV(estimator, max_estimators=2)
    parts = held_by(search, X, y)
    assert sorted(np.concatenate(parts)) == list(range(100, 200))
    assert all(np.ptp(part) == len(part) - 1 for part in parts)
    assert len(np.concatenate(held_by(search, X, y, times=np.zeros(200)))) == 200
    mixed = X.sample(frac=1, random_state=0)
    assert len(np.concatenate(held_by(search, mixed, y[mixed.index]))) == 200
    (held,) = held_by(plain, mixed, y[mixed.index], times=mixed["day"])
    assert sorted(held) == list(range(180, 200))


@pytest.mark.parametrize("options", [{}, {"n_iter_no_change": 5, "validation_fraction": 0.3}])
def test_near_copies_in_groups_do_not_make_a_model_sure_of_itself(options):
    X, y, groups = patients(300, 0)
    X_new, y_new, _ = patients(2000, 1, copies=1)
    model = AdaBoostClassifier(algorithm="gentle", max_depth=4, **options)
    assert log_loss(y_new, model.fit(X, y).predict_proba(X_new)) > 1
    assert log_loss(y_new, model.fit(X, y, groups=groups).predict_proba(X_new)) < 0.64


def test_suspects_are_judged_without_their_group():
    X, _, groups = patients(100, 0)
    y = X[:, 0] > 0
    y[wrong := groups == groups[X[:, 0].argsort()[850]]] = False
    model = AdaBoostClassifier(max_depth=3).fit(X, y)
    assert wrong[model.suspects(X, y, cv=3, groups=groups)[:40]].sum() == 10


def test_groups_may_be_meant_for_a_splitter_alone():
    X, y, groups = patients(30, 0)
    with sklearn.config_context(enable_metadata_routing=True):
        found = cross_validate(
            AdaBoostClassifier(), X, y, cv=GroupKFold(2), params={"groups": groups}
        )
    assert np.isfinite(found["test_score"]).all()


def test_keys_of_another_length_are_refused():
    X, y, groups = patients(5, 0)
    for name in ("groups", "times"):
        with pytest.raises(ValueError, match=f"X has 50 rows, but {name} has 49"):
            AdaBoostClassifier().fit(X, y, **{name: groups[1:]})


@pytest.mark.parametrize("kind", [AdaBoostClassifier, AdaBoostClassifierCV])
def test_copies_of_noisy_rows_are_no_new_evidence(kind):
    X, y, _ = patients(300, 0, copies=1)
    X_new, y_new, _ = patients(2000, 1, copies=1)
    model, losses = kind(algorithm="gentle", max_depth=3, learning_rate=0.5), []
    for n in (1, 4, 5, 6, 20, 21, 2000):
        losses.append(log_loss(y_new, model.fit(X, y, np.full(300, n)).predict_proba(X_new)))
    for n in (4, 5, 6):
        model.fit(X.repeat(n, axis=0), y.repeat(n))
        losses.append(log_loss(y_new, model.predict_proba(X_new)))
    assert max(losses) < 0.62
    assert np.ptp(losses) < 0.025


@pytest.mark.parametrize("kind", [AdaBoostClassifierCV, AdaBoostClassifier])
def test_a_frequency_table_teaches_what_its_rows_would(kind):
    random = np.random.default_rng(0)
    chance = random.uniform(0.2, 0.8, 12)
    counts = np.column_stack([1000 - (ones := random.binomial(1000, chance)), ones]).ravel()
    X, y = pd.DataFrame({"level": pd.Categorical(np.arange(12).repeat(2))}), np.tile([0, 1], 12)
    stopped = {"algorithm": "gentle", "n_iter_no_change": 5} if kind is AdaBoostClassifier else {}
    found = kind(**stopped).fit(X, y, counts).predict_proba(X[::2])[:, 1]
    assert np.abs(found - chance).mean() < 0.03


@pytest.mark.parametrize("seed", range(8))
def test_the_order_of_weighted_rows_that_recur_does_not_matter(seed):
    random = np.random.default_rng(seed)
    X = random.integers(3, size=(400, 3))
    y = random.random(400) < expit(X @ [1, -1, 0.5])
    weight = random.integers(1, 5, 400) if seed % 2 else random.random(400)
    model = (
        AdaBoostClassifierCV(max_estimators=20)
        if seed < 4
        else AdaBoostClassifier(n_iter_no_change=3)
    )
    first, order = model.fit(X, y, weight).predict_proba(X), random.permutation(400)
    assert_allclose(model.fit(X[order], y[order], weight[order]).predict_proba(X), first, atol=1e-6)


def test_early_stopping_keeps_the_best_round_unless_a_class_is_rare():
    random = np.random.default_rng(0)
    X, draw = random.normal(size=(500, 5)), random.random(500)
    model = AdaBoostClassifier(n_iter_no_change=3).fit(X, draw < 0.5)
    assert model.n_estimators_ == model.history_["validation_loss"].argmin() + 1 < 50
    assert model.fit(X, draw < 0.05).n_estimators_ == 50


@pytest.mark.parametrize("calibration", ["auto", "cv"])
def test_probabilities_on_rows_that_recur_do_not_depend_on_their_order(calibration):
    random = np.random.default_rng(0)
    X, weight = random.integers(5, size=(300, 2)), random.integers(1, 5, 300)
    y, order = X.sum(axis=1) + 4 * random.normal(size=300) > 4, random.permutation(300)
    model = AdaBoostClassifier(algorithm="gentle", max_depth=3, calibration=calibration)
    usual = model.fit(X, y, weight).predict_proba(X)
    np.testing.assert_allclose(model.fit(X[order], y[order], weight[order]).predict_proba(X), usual)


def test_a_date_over_which_a_class_goes_gives_random_folds():
    x = np.random.default_rng(0).normal(size=1000)
    X = pd.DataFrame({"day": pd.date_range("2020", periods=1000), "x": x})
    y = (x > 0) & (np.arange(1000) < 480)
    assert AdaBoostClassifierCV(max_estimators=30).fit(X, y).score(X, y) > 0.98
