"""`truncated(n)` is stage n, and a whole model in its own right."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from loans import loans
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from runtimes import RUNTIMES
from sklearn import ensemble
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.naive_bayes import GaussianNB
from test_fixtures import AMOUNT, CLASSES, FIXTURES, KINDS, NUMBERS, PICKLED, SAVED, SIGN, TABLE
from texts import messages

import reweigh
from reweigh import AdaBoostClassifier, AdaBoostRegressor, AdaBoostRegressorCV, plot

METHODS = ["predict", "decision_function", "predict_proba"]
NO_ROUNDS = {"scorecard", "unused-quantile"}  # the second can only be loaded
WARNS = pytest.mark.filterwarnings("ignore:Boosting stopped", "ignore:1 target", "ignore:The first")


def assert_is_every_stage(model, X, folder=None):
    """Compare bit for bit, also after pickling and, given a folder, after saving."""
    before = pickle.dumps(model)
    methods = [name for name in METHODS if hasattr(model, name)]
    stages = {name: list(getattr(model, f"staged_{name}")(X)) for name in methods}
    for n in range(1, model.n_estimators_ + 1):
        first = model.truncated(n)
        forms = [first, pickle.loads(pickle.dumps(first))]
        if folder:
            first.save(folder / "first.json")
            forms.append(reweigh.load(folder / "first.json"))
        for form in forms:
            assert form.n_estimators == len(form.estimators_) == len(form.estimator_weights_) == n
            for name in methods:
                assert_array_equal(getattr(form, name)(X), stages[name][n - 1], strict=True)
            for name, values in model.history_.items():
                assert_array_equal(form.history_[name], values[:n])
    assert pickle.dumps(model) == before


@WARNS
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in NO_ROUNDS])
def test_every_kind_of_model(kind, tmp_path):
    name, options, X, y = KINDS[kind]
    model = getattr(reweigh, name)(n_estimators=9, **options).fit(X, y)
    assert_is_every_stage(model.set_threshold(0.3) if kind == "threshold" else model, X, tmp_path)


@WARNS
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("kind", [kind for kind in PICKLED if not kind.endswith("-tree")])
def test_other_learners_searches_and_dask(kind):
    unfitted, X, y = PICKLED[kind]
    assert_is_every_stage(clone(unfitted).fit(X, y), X)
    old, _ = pickle.loads((FIXTURES / "v1" / "pickled" / f"{kind}.pickle").read_bytes())
    assert_is_every_stage(old, X)


def test_a_dask_booster_still_predicts_lazily():
    model = reweigh.dask.AdaBoostClassifier(n_estimators=5).fit(NUMBERS, CLASSES)
    lazy = model.truncated(2).predict_proba(da.from_array(NUMBERS, (20, 3)))
    assert_array_equal(lazy.compute(scheduler="sync"), [*model.staged_predict_proba(NUMBERS)][1])


def test_many_rounds_of_another_learner():
    """Beyond eight numbers, NumPy's sum is not its running sum."""
    model = AdaBoostClassifier(GaussianNB(), learning_rate=0.1, n_estimators=20).fit(NUMBERS, SIGN)
    assert model.n_estimators_ == 20
    assert_is_every_stage(model, NUMBERS)


@pytest.mark.parametrize(("version", "kind"), [each for each in SAVED if each[1] != "scorecard"])
def test_files_of_every_version(version, kind, tmp_path):
    model = reweigh.load(FIXTURES / f"v{version}" / f"{kind}.json")
    assert_is_every_stage(model, KINDS[kind][2], tmp_path)


@pytest.mark.parametrize("name", ["AdaBoostClassifier", "AdaBoostRegressor"])
def test_a_converted_model(name, tmp_path):
    theirs = getattr(ensemble, name)(n_estimators=6, random_state=0).fit(NUMBERS, AMOUNT // 12)
    model = reweigh.from_sklearn(theirs)
    assert_is_every_stage(model, NUMBERS, tmp_path)
    assert_array_equal(model.truncated(3).predict(NUMBERS), [*theirs.staged_predict(NUMBERS)][2])


def test_an_early_stopped_model(tmp_path):
    X, y = loans(300)
    model = AdaBoostClassifier(n_estimators=200, n_iter_no_change=5).fit(X, y)
    assert_is_every_stage(model, X, tmp_path)
    assert model.truncated(model.n_estimators_).stop_reason_ == "no_improvement"
    assert model.truncated(1).stop_reason_ == "n_estimators"


@pytest.mark.parametrize("algorithm", ["samme", "gentle", "logit"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("columns", [slice(None), ["debt", "noise", "owner"]])
def test_it_explains_itself_as_a_shorter_fit_does(algorithm, weighted, columns):
    X, y = loans(400)
    X, weight = X.loc[:, columns], 1.0 + np.arange(400) % 3 if weighted else None
    whole = AdaBoostClassifier(algorithm=algorithm, n_estimators=40).fit(X, y, weight)
    for n in 1, 6:
        first, refit = whole.truncated(n), clone(whole).set_params(n_estimators=n).fit(X, y, weight)
        assert first.get_params() == refit.get_params()
        pd.testing.assert_frame_equal(first.scorecard().to_frame(), refit.scorecard().to_frame())
        assert_allclose(first.contributions(X), refit.contributions(X), atol=1e-12)
        assert_allclose(first.row_weights(X, y, weight), refit.row_weights(X, y, weight))
        assert_allclose(first.margins(X, y), refit.margins(X, y), atol=1e-12)
        assert_allclose(first.gain_importances_, refit.gain_importances_)
        assert_array_equal(first.reasons(X), refit.reasons(X))
        assert first.drift(X[:150]) == pytest.approx(refit.drift(X[:150]))


def test_shares_that_were_rounded_up_still_load(tmp_path):
    X, y = np.c_[[0.0, 1, 2, 3, 4, 5, np.nan]], [0, 1, 0, 1, 0, 0, 1]
    assert_is_every_stage(AdaBoostClassifier(n_estimators=15).fit(X, y), X, tmp_path)


def test_a_perfect_last_round_is_gone_from_the_weights():
    X, y = np.c_[[0, 0, 1, 1, 2], [0, 1, 0, 1, 3]], [0, 1, 1, 0, 0]
    fits = (
        AdaBoostClassifier(max_depth=3, max_features=1, resample=True, random_state=seed).fit(X, y)
        for seed in range(50)
    )
    model = next(m for m in fits if m.stop_reason_ == "perfect_learner" and len(m) > 1)
    first = model.truncated(1)
    assert first.row_weights(X, y)[first.predict(X) != y].sum() == pytest.approx(0.5)


def test_a_text_does_not_drift_for_having_lost_terms():
    X, y = messages(400)
    model = AdaBoostClassifier(algorithm="gentle", n_estimators=10).fit(X, y)
    assert model.truncated(1).drift(X) == model.drift(X)
    assert model.drift(X)["message"] < 0.01


def test_what_needs_all_the_rounds_is_refused():
    model = AdaBoostRegressorCV(algorithm="residual", max_estimators=8).fit(TABLE, AMOUNT)
    first, whole = model.truncated(2), model.truncated(model.n_estimators_)
    assert type(first) is AdaBoostRegressor
    for name in "predict_interval", "score_drift":
        assert_array_equal(getattr(whole, name)(TABLE), getattr(model, name)(TABLE))
        with pytest.raises(ValueError, match="truncated"):
            getattr(first, name)(TABLE)


@pytest.mark.parametrize("algorithm", ["samme", "logit"])
def test_a_warm_start_grows_the_same_rounds_again(algorithm):
    model = AdaBoostClassifier(algorithm=algorithm, n_estimators=8).fit(TABLE, CLASSES)
    scores = model.decision_function(TABLE)
    again = model.truncated(3).set_params(n_estimators=8, warm_start=True).fit(TABLE, CLASSES)
    assert_allclose(again.decision_function(TABLE), scores, atol=1e-9)
    assert_array_equal(model.decision_function(TABLE), scores)


def test_changing_it_leaves_the_original_alone():
    model = AdaBoostClassifier(n_estimators=5).fit(TABLE, SIGN)
    model.notes_["tags"] = ["kept"]
    first = model.truncated(np.int8(2)).set_threshold(0.9)
    first.notes_["tags"].append("added")
    assert first.notes_ == {"tags": ["kept", "added"]}
    assert (model.notes_, model.threshold_, model.n_estimators) == ({"tags": ["kept"]}, None, 5)


@pytest.mark.parametrize("kind", ["threshold", "derived", "average", "levels", "r2", "pool"])
def test_it_exports_and_plots(kind):
    name, options, X, y = KINDS[kind]
    model = getattr(reweigh, name)(n_estimators=12, **options).fit(X, y)
    first = (model.set_threshold(0.3) if kind == "threshold" else model).truncated(2)
    for runtime in {"onnxruntime", "c", "sqlite"} & set(RUNTIMES):
        if kind != "derived" or runtime == "sqlite":
            assert RUNTIMES[runtime](first, X)[0].tolist() == first.predict(X).tolist()
    lines = plot.error_curve(first, X, y, ax=Figure().subplots()).lines
    assert [len(line.get_ydata()) for line in lines[:2]] == [2, 2]


def test_clear_errors():
    model = AdaBoostClassifier(n_estimators=5).fit(TABLE, SIGN)
    for n, message in (0, "must be >= 1"), (-1, "must be >= 1"), (6, "must be <= 5"):
        with pytest.raises(ValueError, match=message):
            model.truncated(n)
    with pytest.raises(TypeError, match="n must be"):
        model.truncated(2.0)
    for unfitted in AdaBoostClassifier(), AdaBoostRegressorCV():
        with pytest.raises(NotFittedError):
            unfitted.truncated(1)
    with pytest.raises(ValueError, match="card has no rounds"):
        reweigh.load(FIXTURES / "v3" / "scorecard.json").truncated(1)
