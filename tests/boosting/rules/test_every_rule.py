"""What must hold whichever algorithm is chosen."""

import pickle

import numpy as np
import pytest
from engine.test_one_answer import untidy
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs
from reference_rules import ALGORITHMS, CLASSIFIERS, REGRESSORS, booster, scores, trees_of
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.tree import ExtraTreeClassifier, ExtraTreeRegressor
from sklearn.utils import compute_sample_weight
from sklearn.utils.estimator_checks import check_estimator

import reweigh
from reweigh.engine import grower

pytestmark = pytest.mark.filterwarnings("ignore:.*(loss reached 0.5|stalled)")
each_algorithm = pytest.mark.parametrize("algorithm", ALGORITHMS)
each_classifier = pytest.mark.parametrize("algorithm", CLASSIFIERS)
two_and_more = pytest.mark.parametrize("n_classes", [2, 3])


def data(algorithm, n_rows=300, n_classes=3, make=blobs):
    X, y = make(n_rows, n_classes)
    if algorithm in REGRESSORS:
        y = y + np.nan_to_num(X[:, 1]).astype(float).clip(-9, 9) ** 2 / 9
    return X, y


def outputs(model, X):
    return np.c_[scores(model, X), getattr(model, "predict_proba", model.predict)(X)]


def foreign_tree(algorithm, depth=2):
    kind = ExtraTreeRegressor if algorithm in ("logit", *REGRESSORS) else ExtraTreeClassifier
    return kind(max_depth=depth, max_features=None)


@each_algorithm
@pytest.mark.parametrize("options", [{}, {"max_depth": 5, "min_samples_leaf": 3}], ids=str)
def test_bins_and_storage_change_nothing(monkeypatch, algorithm, options):
    X, y = data(algorithm, 1000, 2 + bool(options), untidy)
    weight = np.random.default_rng(0).lognormal(0, 2, len(y))
    model = booster(algorithm, n_estimators=4, **options)
    usual = outputs(model.fit(X, y, weight), X)
    for coarseness, store in [(0.01, np.asarray), (1e6, np.asarray), (1, sparse.csr_array)]:
        monkeypatch.setattr(grower, "_coarseness", lambda *_, chosen=coarseness: chosen)
        assert_array_equal(outputs(model.fit(store(X), y, weight), X), usual)


@each_algorithm
def test_threads_change_nothing(algorithm):
    X, y = data(algorithm, 8000, 3, untidy)
    models = (booster(algorithm, n_estimators=2, max_depth=3, n_jobs=n) for n in (1, 3))
    assert_array_equal(*(outputs(model.fit(X, y), X) for model in models))


@each_algorithm
@pytest.mark.parametrize("options", [{}, {"max_depth": 4}, {"n_iter_no_change": 2}], ids=str)
def test_whole_weights_equal_repeated_rows_in_any_order(algorithm, options):
    X, y = data(algorithm)
    rng = np.random.default_rng(0)
    weight = rng.integers(0, 4, len(y))
    rows = rng.permutation(np.repeat(np.arange(len(y)), weight))
    weighted, repeated = (
        booster(algorithm, **options).fit(*table) for table in [(X, y, weight), (X[rows], y[rows])]
    )
    # RobustBoost solves its equations numerically. SAMME.R takes logs of shares as small as 1e-8.
    precision = {"robust": 1e-5, "samme.r": 1e-6}.get(algorithm, 1e-9)
    assert_allclose(outputs(weighted, X), outputs(repeated, X), atol=precision)


@each_algorithm
@pytest.mark.parametrize("unit", [1 / 300, 1e-250])
def test_small_weights_have_no_unit(algorithm, unit):
    X, y = data(algorithm)
    plain, scaled = (booster(algorithm).fit(X, y, w) for w in (None, np.full(300, unit)))
    assert_allclose(outputs(plain, X), outputs(scaled, X), atol=1e-6)


@each_classifier
@pytest.mark.parametrize("class_weight", ["balanced", {0: 4.5, 2: 0.5}], ids=str)
def test_class_weights_are_sample_weights_applied_once(algorithm, class_weight):
    X, y = data(algorithm)
    y[:100] = 0
    by_class = booster(algorithm, class_weight=class_weight).fit(X, y)
    by_row = booster(algorithm).fit(X, y, compute_sample_weight(class_weight, y))
    assert_allclose(outputs(by_class, X), outputs(by_row, X), atol=1e-6)


@each_algorithm
@pytest.mark.parametrize(
    ("n_classes", "options"),
    [
        (2, {}),
        (3, {"max_depth": 3, "max_features": 2, "learning_rate": 0.5}),
        (2, {"resample": True}),
        (3, {"resample": True}),
        (3, {"n_iter_no_change": 4, "validation_fraction": 0.3}),
        (2, {"n_iter_no_change": 3, "validation_fraction": None, "max_features": 3}),
        (3, {"estimator": "foreign"}),
    ],
    ids=str,
)
def test_a_warm_start_equals_one_longer_fit(algorithm, n_classes, options, tmp_path):
    if "estimator" in options:
        options = {} if algorithm in ("mh", "newton") else {"estimator": foreign_tree(algorithm)}
    if options and algorithm in CLASSIFIERS:  # to be quick
        options = options | {"calibration": "train"}
    X, y = data(algorithm, 150, n_classes)
    whole = booster(algorithm, n_estimators=9, **options).fit(X, y)
    warm = booster(algorithm, n_estimators=3, warm_start=True, **options).fit(X, y)
    if "estimator" not in options:
        warm.save(tmp_path / "model.json")
        warm = reweigh.load(tmp_path / "model.json")
    for n_rounds in (6, 9, 9):
        warm.set_params(n_estimators=n_rounds).fit(X, y)
    assert (len(warm), warm.stop_reason_) == (len(whole), whole.stop_reason_)
    assert_allclose(warm.estimator_weights_, whole.estimator_weights_, atol=1e-9)
    assert_allclose(outputs(warm, X), outputs(whole, X), atol=1e-7)


@each_algorithm
def test_a_warm_start_after_a_perfect_learner(algorithm):
    X = np.arange(30.0)[:, None]
    y = np.arange(30) // 10
    whole = booster(algorithm, max_depth=2).fit(X, y)
    warm = booster(algorithm, max_depth=2, n_estimators=2, warm_start=True).fit(X, y)
    warm.set_params(n_estimators=8).fit(X, y)
    assert (len(warm), warm.stop_reason_) == (len(whole), whole.stop_reason_)
    assert_allclose(outputs(warm, X), outputs(whole, X), atol=1e-9)


@pytest.mark.parametrize("algorithm", ["real", "gentle", "mada"])
@pytest.mark.parametrize("options", [{"max_features": 5}, {"resample": True}], ids=str)
def test_a_warm_start_after_one_class_has_stopped(algorithm, options):
    X, y = blobs(150, 3)
    X[:, 0] = y == 1
    whole = booster(algorithm, **options).fit(X, y)
    warm = booster(algorithm, n_estimators=4, warm_start=True, **options).fit(X, y)
    assert_allclose(outputs(warm.set_params(n_estimators=8).fit(X, y), X), outputs(whole, X))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"n_estimators": 3}, "at least the 8"),
        ({"algorithm": "real"}, "cannot change the algorithm"),
        ({"estimator": ExtraTreeClassifier()}, "kind of learner"),
        ({}, "same classes"),
    ],
)
def test_a_warm_start_refuses_what_it_cannot_continue(change, message):
    X, y = blobs()
    model = booster("gentle", warm_start=True).fit(X, y)
    with pytest.raises(ValueError, match=message):
        model.set_params(**change).fit(X, y if change else y + 1)
    assert len(model) == 8


def loss(model, predicted, y):
    return np.mean((predicted - y) ** 2 if model.algorithm in REGRESSORS else predicted != y)


@each_algorithm
@pytest.mark.parametrize("patience", [None, 3])
@pytest.mark.parametrize("watched", ["given", "training"])
def test_early_stopping_keeps_the_best_round(algorithm, patience, watched):
    X, y = data(algorithm, 400)
    X, y, X_val, y_val = X[::2], y[::2], X[1::2], y[1::2]
    model = booster(algorithm, n_estimators=30, n_iter_no_change=patience)
    model.set_params(scoring="loss" if algorithm in REGRESSORS else "accuracy")
    if watched == "training":
        patience, X_val, y_val = patience or 1, X, y
        model.set_params(validation_fraction=None, n_iter_no_change=patience).fit(X, y)
    else:
        model.fit(X, y, X_val=X_val, y_val=y_val)
    whole = booster(algorithm, n_estimators=30).fit(X, y)
    stages = list(whole.staged_predict(X_val))
    losses, best = [loss(model, stage, y_val) for stage in stages], 0
    for at, value in enumerate(losses):
        best = at if value < losses[best] else best
        if at - best == patience:
            break
    if len(model) <= whole.best_iteration_:  # R2's stages stand still after its best prefix
        assert len(model) == model.best_iteration_ == best + 1
        assert_allclose(model.predict(X_val), stages[best])
    assert loss(model, model.predict(X_val), y_val) <= losses[best] + 1e-12
    assert (model.stop_reason_ == "no_improvement") == (len(model) < len(whole)) or (
        model.stop_reason_ == whole.stop_reason_
    )


@pytest.mark.parametrize("algorithm", ["samme", "gentle", "residual"])
def test_held_out_rows_are_not_trained_on(algorithm):
    X, y = data(algorithm, 400)
    model = booster(algorithm, max_depth=None, n_iter_no_change=3, validation_fraction=0.25)
    memorised = np.isclose(model.fit(X, y).predict(X), y).mean()
    assert 0.75 <= memorised < 0.95
    assert trees_of(model)[0].tree_.n_node_samples[0] == pytest.approx(300, abs=2)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"X_val": [[0]]}, "together"),
        ({"X_val": [[0]], "y_val": [7]}, "labels that y lacks"),
        ({"X_val": [[0]], "y_val": [0, 1]}, "inconsistent"),
        ({"X_val": [[0, 1]], "y_val": [0]}, "features"),
        ({"X_val": [[0]], "y_val": [2]}, "has weight"),
        ({}, "holds out no rows"),
    ],
)
def test_bad_validation_rows(given, message):
    with pytest.raises(ValueError, match=message):
        booster("samme", n_iter_no_change=2, class_weight={2: 0}).fit(
            [[0], [1], [2]], [0, 1, 2], **given
        )


@each_algorithm
@two_and_more
def test_copies_and_items(algorithm, n_classes, tmp_path):
    X, y = data(algorithm, 200, n_classes, untidy)
    model = booster(algorithm, max_depth=2, learning_rate=0.7).fit(X, y)
    model.save(tmp_path / "model.json")
    for copy in (reweigh.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(outputs(copy, X), outputs(model, X))
        assert (copy.get_params(), copy.stop_reason_) == (model.get_params(), model.stop_reason_)
        assert list(map(str, trees_of(copy))) == list(map(str, trees_of(model)))
    one_each = n_classes > 2 and algorithm in ("real", "gentle", "logit", "mada", "robust")
    assert isinstance(model[0], tuple) == one_each
    assert all(len(tree.predict(X)) == len(X) for tree in trees_of(model))
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert_allclose(list(model.staged_predict(X))[-1], model.predict(X))
    if algorithm in CLASSIFIERS:
        assert_allclose(list(model.staged_predict_proba(X))[-1], model.predict_proba(X))


@each_algorithm
def test_the_unfitted_learner_can_be_fitted(algorithm):
    X, y = data(algorithm, 50)
    model = booster(algorithm).fit(X, y)
    for tree in (model.estimator_, clone(trees_of(model)[0]), trees_of(model)[0]):
        assert tree.fit(X, y).get_depth() == (3 if algorithm in REGRESSORS else 1)


@pytest.mark.parametrize("algorithm", [name for name in CLASSIFIERS if name != "robust"])
@two_and_more
def test_the_losses_own_links(algorithm, n_classes):
    X, y = blobs(300, n_classes)
    model = booster(algorithm, calibration=None).fit(X, y)
    F, K = model.decision_function(X), n_classes
    if algorithm == "samme":
        F = F * model.estimator_weights_.sum() * (K - 1) / K
    factor = 1 if algorithm in ("samme", "mada", "newton") else 2
    if K == 2:
        expected = expit(factor * np.c_[-F, F])
    elif algorithm in ("samme", "samme.r", "logit", "newton"):
        expected = softmax(F / (K - 1 if algorithm == "samme.r" else 1), axis=1)
    else:
        expected = expit(factor * F - (algorithm == "mh") * np.log(K - 1))
    assert_allclose(model.predict_proba(X), expected / expected.sum(axis=1, keepdims=True))


@each_classifier
@two_and_more
@pytest.mark.parametrize("depth", [1, 4])
def test_probabilities_are_near_the_best_scale(algorithm, n_classes, depth):
    X, y = blobs(3600, n_classes)
    model = booster(algorithm, n_estimators=25, max_depth=depth).fit(X[:600], y[:600])
    X, y = X[600:], y[600:]
    logs = model.predict_log_proba(X)
    best = min(log_loss(y, softmax(scale * logs, axis=1)) for scale in np.geomspace(0.2, 5, 15))
    assert log_loss(y, np.exp(logs)) < 1.15 * best
    assert_array_equal(logs.argmax(axis=1), model.predict(X))


@each_algorithm
@pytest.mark.parametrize("rate", [0.1, 1.0])
@two_and_more
def test_a_perfect_later_learner_is_not_outvoted(algorithm, rate, n_classes):
    for seed in range(4, 12):
        X = np.random.RandomState(seed).rand(30, 2)
        y = ((X[:, 0] > 0.5) + (X[:, 1] > 0.5) * 1) % n_classes
        model = booster(algorithm, max_depth=3, n_estimators=50, learning_rate=rate)
        if algorithm == "robust":
            model.set_params(error_goal=0.01, learning_rate=1)
        model.set_params(**{"calibration": None} if algorithm in CLASSIFIERS else {}).fit(X, y)
        assert np.isfinite(outputs(model, X)).all()
        if model.stop_reason_ == "perfect_learner" or 0 in model.estimator_errors_:
            assert_allclose(model.predict(X), y, atol=0.2 if algorithm == "residual" else 0)


@each_classifier
@pytest.mark.parametrize(
    ("X", "y"),
    [
        (np.ones((10, 2)), [0, 1] * 5),
        ([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]),
        ([[0], [0], [1], [1]], [0, 1, 0, 1]),
        (np.ones((9, 2)), [0, 1, 2] * 3),
    ],
)
def test_a_learner_at_chance_warns_and_gives_the_prior(algorithm, X, y):
    with pytest.warns(UserWarning, match="deeper|larger trees"):
        model = booster(algorithm).fit(X, y)
    assert_allclose(model.predict_proba(X), 1 / model.n_classes_)
    assert_array_equal(model.predict(X), 0)


@pytest.mark.parametrize("algorithm", [name for name in CLASSIFIERS if name != "mh"])
def test_depth_two_solves_exclusive_or(algorithm):
    """A Hamming tree makes no split that gains nothing, so it cannot begin."""
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert booster(algorithm, max_depth=2).fit(X, y).score(X, y) == 1


@each_classifier
@pytest.mark.parametrize("counts", [(70, 30), (60, 30, 10)])
@pytest.mark.filterwarnings("ignore:.*predicts the class prior")  # from which "newton" starts
def test_constant_columns_give_the_class_shares(algorithm, counts):
    X, y = np.ones((100, 2)), np.repeat(np.arange(len(counts)), counts)
    model = booster(algorithm, n_estimators=50, error_goal="auto").fit(X, y)
    known = slice(1 if algorithm == "robust" else None)  # one vote cannot rank the rarer classes
    assert_allclose(model.predict_proba(X)[0, known], np.divide(counts, 100)[known], atol=0.05)


@each_classifier
@pytest.mark.filterwarnings("ignore:.*predicts the class prior")  # from which "newton" starts
def test_one_class_and_a_class_without_weight(algorithm):
    X, y = blobs(150, 3)
    assert_array_equal(booster(algorithm).fit(X, np.ones(150)).predict_proba(X), 1)
    assert 1 not in booster(algorithm).fit(X, y, y != 1).predict(X)
    assert_array_equal(booster(algorithm).fit(X, y == 1, y == 1).predict(X), True)


@each_algorithm
@pytest.mark.parametrize(("n_rows", "depth"), [(16, 1), (60, 3)])
def test_two_thousand_rounds_stay_finite(algorithm, n_rows, depth):
    X, y = data(algorithm, n_rows, 2)
    options = {"calibration": "train"} if algorithm in CLASSIFIERS else {}
    model = booster(algorithm, n_estimators=2000, max_depth=depth, **options).fit(X, y)
    assert np.isfinite(outputs(pickle.loads(pickle.dumps(model)), X)).all()
    assert model.score(X, y) >= next(model.staged_score(X, y))


@pytest.mark.parametrize("rate", [2, 30, 1e300])
def test_no_learning_rate_makes_r2_worse_than_its_first_tree(rate):
    X, y = data("r2")
    model = pickle.loads(pickle.dumps(booster("r2", learning_rate=rate).fit(X, y)))
    assert model.score(X, y) >= model[0].score(X, y)


@pytest.mark.parametrize("algorithm", [name for name in ALGORITHMS if name != "r2"])
@two_and_more
@pytest.mark.parametrize("rate", [2, 30, 1e300])
def test_huge_learning_rates_warn_and_stay_finite(algorithm, n_classes, rate):
    X, y = data(algorithm, 100, n_classes)
    with pytest.warns(UserWarning, match="learning_rate|predicts only") as caught:
        model = booster(algorithm, learning_rate=rate, n_estimators=20).fit(X, y)
    assert any("learning_rate" in str(warning.message) for warning in caught)
    assert np.isfinite(outputs(pickle.loads(pickle.dumps(model)), X)).all()
    assert np.isfinite(model.feature_importances_).all()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("algorithm", ALGORITHMS[1:])
def test_scikit_learns_own_checks(algorithm):
    options = {"calibration": "train"} if algorithm in CLASSIFIERS else {}  # to be quick
    results = check_estimator(booster(algorithm, n_estimators=10, **options), on_fail=None)
    failed = [each for each in results if each["status"] == "failed"]
    assert not {each["check_name"]: each["exception"] for each in failed}


@pytest.mark.parametrize("n_columns", [6, 9000])  # the wide table's histograms are not kept
def test_classes_that_take_turns_in_the_engine_are_boosted_as_if_alone(n_columns):
    X = np.random.default_rng(0).normal(size=(150, n_columns))
    y = X[:, :3].argmax(axis=1)
    model = booster("gentle", n_estimators=4, calibration=None)
    together = model.fit(X, y).decision_function(X)
    for k in range(3):
        assert_allclose(together[:, k], model.fit(X, y == k).decision_function(X), atol=1e-12)
