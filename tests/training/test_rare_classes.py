"""Early stopping, probabilities, tuning and suspects, where a class is rare or has no weight."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs
from scipy.optimize import minimize
from scipy.special import expit, log_softmax
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss, precision_score, roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import GaussianNB

import reweigh
from reweigh import AdaBoostClassifier, AdaBoostClassifierCV, AdaBoostRegressor
from reweigh.boosting.link import LinkFitter
from reweigh.estimators.diagnostics import label_scores
from reweigh.model.algorithms import FOR_CLASSES


def five_percent():
    X, y = make_classification(10_000, weights=[0.95], class_sep=0.5, random_state=0)
    return train_test_split(X, y, random_state=0)


def logistic(n_rows, shift, seed=1):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 6))
    chance = expit(0.6 * X.sum(axis=1) + shift)
    return X, random.random(n_rows) < chance, chance


def auc(model, X, y):
    return roc_auc_score(y, model.predict_proba(X)[:, 1])


@pytest.mark.parametrize("given", [False, True], ids=["held out", "X_val"])
def test_early_stopping_goes_on_while_every_vote_is_for_the_common_class(given):
    X, X_new, y, y_new = five_percent()
    whole = AdaBoostClassifier(n_estimators=200).fit(X, y)
    model = AdaBoostClassifier(n_estimators=200, n_iter_no_change=None if given else 20)
    if given:
        model.fit(X[1000:], y[1000:], X_val=X[:1000], y_val=y[:1000])
    else:
        model.fit(X, y)
    assert auc(model, X_new, y_new) > auc(whole, X_new, y_new) - 0.03
    assert model.set_params(scoring="accuracy", n_iter_no_change=20).fit(X, y).n_estimators_ == 1


@pytest.mark.parametrize("n_positives", [0, 1, 5])
def test_a_few_watched_positives_cannot_stop_a_fit_early(n_positives):
    X, y, _ = logistic(4000, -3.5)
    rows = np.r_[np.flatnonzero(y[3000:])[:n_positives], np.flatnonzero(~y[3000:])] + 3000
    model = AdaBoostClassifier(n_estimators=100, n_iter_no_change=3)
    assert model.fit(X[:3000], y[:3000], X_val=X[rows], y_val=y[rows]).n_estimators_ == 100


def test_the_watched_loss_is_the_least_log_loss_of_any_scale_and_intercept():
    X, y, _ = logistic(12_000, -2)
    model = AdaBoostClassifier(n_estimators=10).fit(
        X[:2000], y[:2000], X_val=X[2000:], y_val=y[2000:]
    )
    score = model.decision_function(X[2000:])
    least = minimize(lambda p: log_loss(y[2000:], expit(p[0] * score + p[1])), [1, 0]).fun
    assert model.history_["validation_loss"][-1] == pytest.approx(least, rel=1e-4)


@pytest.mark.parametrize("seed", range(8))
def test_the_link_is_the_optimum_of_its_objective(seed):
    random, n_classes = np.random.default_rng(seed), 3 + seed % 3
    labels = random.choice(n_classes, 300, p=random.dirichlet(np.ones(n_classes)))
    weight, own = random.random(300) * 2, np.eye(n_classes)[labels]
    scores = (random.normal(size=own.shape) + own * (1 + seed)) * 10.0 ** (seed - 4)
    totals = weight @ own
    doubt, prior = (1 / (totals + 2))[labels, None], np.log(totals + 0.5)
    smoothed = own * (1 - doubt) + (1 - own) * doubt / (n_classes - 1)

    def objective(scale, prior_weight):
        return prior_weight**2 / 2 - weight @ (
            smoothed * log_softmax(scale * scores + prior_weight * prior, 1)
        ).sum(1)

    link = LinkFitter(labels, weight, n_classes, ()).fit(scores)
    least = minimize(lambda p: objective(p[0] / scores.std(), p[1]), [1, 0]).fun
    assert objective(link.scale, link.prior_weight) <= least + 1e-6


def test_scoring_takes_a_name_or_a_function_of_the_given_rows(tmp_path):
    X, y, _ = logistic(1500, -1)
    X, seen = pd.DataFrame(X).add_prefix("x"), []

    def scoring(model, X, y):
        seen.append(list(X))
        return roc_auc_score(y, model.decision_function(X))

    named, own = (
        AdaBoostClassifier(n_iter_no_change=5, scoring=s).fit(X, y) for s in ("roc_auc", scoring)
    )
    assert_allclose(named.history_["validation_loss"], own.history_["validation_loss"])
    assert seen[0] == list(X)
    model = named.fit(X[:1000], y[:1000], X_val=X[1000:], y_val=y[1000:])
    stages = [roc_auc_score(y[1000:], s) for s in model.staged_decision_function(X[1000:])]
    assert_allclose(model.history_["validation_loss"], np.negative(stages))
    own.save(tmp_path / "model.json")
    assert_array_equal(reweigh.load(tmp_path / "model.json").predict(X), own.predict(X))
    regressor = AdaBoostRegressor(scoring="neg_mean_absolute_error")
    regressor.fit(X[:1000], X.x0[:1000], X_val=X[1000:], y_val=X.x0[1000:])
    miss = np.abs(regressor.predict(X[1000:]) - X.x0[1000:]).mean()
    assert regressor.history_["validation_loss"][-1] == pytest.approx(miss)


@pytest.mark.parametrize("estimator", [AdaBoostClassifier, AdaBoostRegressor])
def test_an_unknown_scoring_is_refused_even_if_nothing_is_watched(estimator):
    with pytest.raises(ValueError, match="scoring"):
        estimator(scoring="acuracy").fit(*blobs(50, 2))


def test_a_callback_sees_each_validation_loss_and_may_stop_the_fit():
    X, y, _ = logistic(6000, 0)
    seen = []
    model = AdaBoostClassifier().fit(
        X[:1000],
        y[:1000],
        X_val=X[1000:],
        y_val=y[1000:],
        callback=lambda n, loss: seen.append((n, loss)) or n == 7,
    )
    assert (model.stop_reason_, model.n_estimators_) == ("callback", 7)
    assert seen == list(enumerate(model.history_["validation_loss"], 1))
    assert model.fit(X, y, callback=lambda n, loss: loss is None and n == 3).n_estimators_ == 3


def test_calibration_refits_are_not_counted_as_rounds(capsys):
    seen = []
    model = AdaBoostClassifier(n_estimators=10, calibration="cv", verbose=2)
    model.fit(*blobs(200, 2), monitor=lambda *counts: seen.append(counts))
    assert seen == [(n, 10) for n in range(1, 11)]
    lines = capsys.readouterr().out.splitlines()
    assert lines[10:] == [f"calibration: refit {n} of 3" for n in (1, 2, 3)]


def test_validation_weights_act_as_class_weights_do():
    X, y, _ = logistic(6000, -3.5)
    weight = np.where(y, 16, 1)
    rows = {"X": X[:4000], "y": y[:4000], "X_val": X[4000:], "y_val": y[4000:]}
    model = AdaBoostClassifier(n_estimators=300, n_iter_no_change=10)
    model.fit(**rows, sample_weight=weight[:4000], sample_weight_val=weight[4000:])
    twin = AdaBoostClassifier(n_estimators=300, n_iter_no_change=10, class_weight={0: 1, 1: 16})
    assert_array_equal(twin.fit(**rows).decision_function(X), model.decision_function(X))
    assert_allclose(twin.history_["validation_loss"], model.history_["validation_loss"])
    assert model.n_estimators_ < 300
    with pytest.raises(ValueError, match="sample_weight_val"):
        model.fit(X, y, sample_weight_val=weight)


@pytest.mark.parametrize("n_columns", [2, 3])
def test_rows_that_recur_are_divided_freely(n_columns):
    random = np.random.default_rng(0)
    X = random.integers(2, size=(5000, n_columns))
    y = random.random(5000) < expit(X @ [2.0, -1.5, 1.0][:n_columns] - 0.7)
    model = AdaBoostClassifier(n_iter_no_change=5).fit(X, y)
    assert model.score(X, y) >= AdaBoostClassifier().fit(X, y).score(X, y) - 0.005


@pytest.mark.parametrize("algorithm", FOR_CLASSES)
def test_probabilities_of_a_rare_class_beat_the_base_rate(algorithm):
    X, y, chance = logistic(40_000, -6.5)
    model = AdaBoostClassifier(algorithm=algorithm).fit(X[:10_000], y[:10_000])
    X, y, chance, base_rate = X[10_000:], y[10_000:], chance[10_000:], y[:10_000].mean()
    proba = model.predict_proba(X)
    assert log_loss(y, proba) < 0.93 * log_loss(y, np.full(len(y), base_rate))
    top = proba[:, 1].argsort()[-300:]
    assert proba[top, 1].mean() < 2 * chance[top].mean()
    assert_array_equal(proba.argmax(axis=1), model.predict(X))
    assert (np.diff(proba[model.decision_function(X).argsort(), 1]) >= 0).all()


@pytest.mark.parametrize("algorithm", ["samme", "gentle", "mh"])
def test_rare_classes_among_many_get_their_share(algorithm):
    random = np.random.default_rng(0)
    X = random.normal(size=(30_000, 4))
    y = (0.8 * X + [0, 0, -4.5, -5.5] + random.gumbel(size=X.shape)).argmax(axis=1)
    model = AdaBoostClassifier(algorithm=algorithm).fit(X[:10_000], y[:10_000])
    proba = model.predict_proba(X[10_000:])
    assert_allclose(proba.mean(axis=0), np.bincount(y) / len(y), rtol=0.4)
    assert_array_equal(proba.argmax(axis=1), model.predict(X[10_000:]))


# SAMME.R's own votes go to rare classes far too often, and the likeliest class must follow them.
@pytest.mark.parametrize("algorithm", [name for name in FOR_CLASSES if name != "samme.r"])
def test_three_rare_classes_beat_the_base_rate(algorithm):
    random = np.random.default_rng(0)
    X = random.normal(size=(12_000, 3))
    logits = np.c_[np.zeros(len(X)), X * [1.2, 1.2, 1] - [5, 5.5, 4]]
    y = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    proba = AdaBoostClassifier(algorithm=algorithm).fit(X[:4000], y[:4000]).predict_proba(X[4000:])
    base_rate = np.tile(np.bincount(y[:4000]) / 4000, (8000, 1))
    assert log_loss(y[4000:], proba) < log_loss(y[4000:], base_rate)


def test_a_learners_error_in_a_calibration_refit_is_not_swallowed():
    class Fussy(GaussianNB):
        def fit(self, X, y, sample_weight):
            if not sample_weight.all():
                raise ValueError("a fault of its own")
            return super().fit(X, y, sample_weight)

    with pytest.raises(ValueError, match="a fault of its own"):
        AdaBoostClassifier(Fussy(), n_estimators=2).fit(*blobs(100, 2))


@pytest.mark.parametrize("algorithm", FOR_CLASSES)
@pytest.mark.parametrize(("n_classes", "absent"), [(3, 0), (4, 2)])
def test_a_class_without_weight_changes_no_prediction(algorithm, n_classes, absent):
    X, y = blobs(300, n_classes)
    kept = y != absent
    options = {"algorithm": algorithm, "n_estimators": 12, "max_depth": 2, "error_goal": 0.2}
    dropped = AdaBoostClassifier(**options).fit(X[kept], y[kept])
    for model in (
        AdaBoostClassifier(**options).fit(X, y, kept),
        AdaBoostClassifier(**options, class_weight={absent: 0}).fit(X, y),
    ):
        assert_array_equal(model.classes_, range(n_classes))
        assert_array_equal(model.predict(X), dropped.predict(X))
        assert model.predict_proba(X)[:, absent].max() < 1e-9
        assert np.abs(model.margins(X[kept], y[kept])).max() > 0.01
    warm = AdaBoostClassifier(**options | {"n_estimators": 6}, warm_start=True).fit(X, y, kept)
    warm.set_params(n_estimators=12).fit(X, y, kept)
    assert_array_equal(warm.predict(X), dropped.predict(X))


def test_the_search_does_not_settle_on_a_few_rounds():
    X, y, _ = logistic(24_000, -5)
    model = AdaBoostClassifierCV(max_estimators=200).fit(X[:4000], y[:4000])
    assert model.n_estimators_ >= 50
    assert len(model.cv_results_["split_test_scores"][0]) == 5
    stumps = AdaBoostClassifier().fit(X[:4000], y[:4000])
    assert auc(model, X[4000:], y[4000:]) > auc(stumps, X[4000:], y[4000:]) - 0.02


def test_suspects_of_a_rare_class_are_ranked_by_how_unlikely_the_label_is():
    X, y, chance = logistic(6000, -4)
    y[wrong := chance.argsort()[100:110]] = True
    assert np.isin(wrong, AdaBoostClassifier().fit(X, y).suspects(X, y)[:25]).sum() >= 8


def test_a_model_that_has_memorised_its_rows_judges_them_out_of_fold():
    X, y = make_classification(1500, 8, class_sep=2, flip_y=0, random_state=0)
    clean = AdaBoostClassifier(max_depth=8, n_estimators=20).fit(X[:1000], y[:1000])
    y[:50] ^= 1
    model = AdaBoostClassifier(max_depth=8, n_estimators=20).fit(X, y)
    assert model.score(X, y) == 1
    assert np.count_nonzero(model.suspects(X, y)[:50] < 50) >= 40
    y[1000:1005] ^= 1  # new rows need no refit
    assert np.count_nonzero(clean.suspects(X[1000:], y[1000:])[:8] < 5) >= 4


def test_no_row_is_doubtful_where_the_classes_lie_apart():
    X, y = np.r_[0:100, 200:300][:, None], np.arange(200) >= 100
    assert not label_scores(AdaBoostClassifier().fit(X, y), X, y).doubtful.any()


@pytest.mark.parametrize("rows", ["held out", "training", "given"])
def test_class_weights_do_not_reach_a_scorer(rows):
    X, y = make_classification(400, weights=[0.9], flip_y=0.1, random_state=0)
    fraction, given = (None if rows == "training" else 0.3), {"X_val": X[::3], "y_val": y[::3]}
    model = AdaBoostClassifier(class_weight="balanced", n_iter_no_change=5, n_estimators=10)
    model.set_params(validation_fraction=fraction)

    def losses(scoring, **more):
        more |= given if rows == "given" else {}
        return model.set_params(scoring=scoring).fit(X, y, **more).history_["validation_loss"]

    def precision(model, X, y):
        return precision_score(y, model.predict(X))

    assert losses("precision").tolist() == losses(precision).tolist()
    if rows != "given":
        with pytest.warns(UserWarning, match="has no sample_weight argument"):
            losses(precision, sample_weight=1.0 + y)
