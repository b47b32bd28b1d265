"""Row weights, margins, suspects, importances and the scorecard."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn import ensemble
from sklearn.datasets import load_iris, make_classification, make_friedman1
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectFromModel
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from reweigh import AdaBoostClassifier, AdaBoostClassifierCV, AdaBoostRegressor

ALGORITHMS = ["samme", "samme.r", "real", "gentle", "logit", "mh", "mada", "robust"]


def table(n_classes=2):
    return make_classification(
        300, 6, n_informative=4, n_classes=n_classes, flip_y=0.1, random_state=0
    )


def flipped():
    X = np.random.RandomState(0).randn(200, 2)
    y = (X[:, 0] > 0) * 1
    y[[10, 72, 167]] ^= 1
    return X, y


def test_flipped_labels_have_the_largest_weights():
    X, y = flipped()
    model = AdaBoostClassifier(random_state=0).fit(X, y)
    weights = model.row_weights(X, y)
    assert weights.sum() == pytest.approx(1)
    assert set(weights.argsort()[-3:]) == set(model.suspects(X, y)[:3]) == {10, 72, 167}
    assert np.sort(weights)[-4:] * 200 == pytest.approx([1.15, 20.6, 20.6, 20.6], abs=0.1)


@pytest.mark.parametrize(
    ("booster", "tree", "options", "data"),
    [
        (AdaBoostClassifier, DecisionTreeClassifier, {"class_weight": "balanced"}, table(3)),
        (AdaBoostClassifier, DecisionTreeClassifier, {"algorithm": "samme.r"}, table(3)),
        (AdaBoostClassifier, DecisionTreeClassifier, {"algorithm": "mada"}, table()),
        (
            AdaBoostRegressor,
            DecisionTreeRegressor,
            {"loss": "square"},
            make_friedman1(99, random_state=0),
        ),
    ],
)
def test_row_weights_are_what_the_next_learner_gets(booster, tree, options, data):
    given = []

    class Recording(tree):
        def fit(self, X, y, sample_weight=None):
            given.append(sample_weight / sample_weight.sum())
            return super().fit(X, y, sample_weight)

    weight = np.random.default_rng(0).integers(0, 3, len(data[1]))
    model = booster(Recording(max_depth=3), learning_rate=0.7, random_state=0, **options)
    model.set_params(n_estimators=6).fit(*data, weight)
    seen = given.copy()
    model.set_params(n_estimators=5).fit(*data, weight)
    np.testing.assert_allclose(model.row_weights(*data, weight), seen[model.best_iteration_])


def test_an_empty_class_weight_leaves_rusboost_unbalanced_everywhere():
    X, y = make_classification(300, 6, weights=[0.7], flip_y=0.1, random_state=0)
    options = {"resample": "balanced", "algorithm": "samme", "max_depth": 1, "learning_rate": 1.0}
    empty, ones = (
        AdaBoostClassifierCV(class_weight=given, max_estimators=5, cv=2, **options).fit(X, y)
        for given in ({}, {0: 1, 1: 1})
    )
    assert empty.best_score_ == ones.best_score_
    np.testing.assert_allclose(empty.row_weights(X, y), ones.row_weights(X, y))


@pytest.mark.parametrize("algorithm", ["samme.r", "real", "gentle", "mh", "mada", "logit"])
def test_row_weights_follow_each_loss(algorithm):
    X, y = table()
    model = AdaBoostClassifier(algorithm=algorithm, n_estimators=10).fit(X, y)
    margin = (2 * y - 1) * model.decision_function(X)
    own = expit(2 * margin)
    expected = {
        "mada": np.minimum(1, np.exp(-margin)),
        "logit": (1 - own) * np.maximum(own, 1 / 3),
    }.get(algorithm, np.exp(-margin))
    np.testing.assert_allclose(model.row_weights(X, y), expected / expected.sum())


def test_row_weights_of_one_against_the_rest_are_the_mean():
    X, y = table(3)
    model = AdaBoostClassifier(algorithm="gentle", n_estimators=10).fit(X, y)
    each = np.exp(-np.where(y[:, None] == np.arange(3), 1, -1) * model.decision_function(X))
    np.testing.assert_allclose(model.row_weights(X, y), (each / each.sum(axis=0)).mean(axis=1))


@pytest.mark.parametrize("algorithm", ALGORITHMS[:-1])
def test_a_perfect_learner_leaves_even_weights(algorithm):
    X, y = np.arange(10.0)[:, None], np.arange(10) > 4
    model = AdaBoostClassifier(algorithm=algorithm, n_estimators=3).fit(X, y)
    np.testing.assert_allclose(model.row_weights(X, y), 0.1)
    np.testing.assert_allclose(model.margins(X, y), 1)


def test_margins_are_shares_of_the_votes():
    X, y = table(3)
    X = X.astype(np.float32)
    theirs = ensemble.AdaBoostClassifier(n_estimators=20).fit(X, y)
    votes = sum(
        alpha * np.eye(3)[tree.predict(X)]
        for tree, alpha in zip(theirs, theirs.estimator_weights_, strict=True)
    )
    own = np.eye(3)[y]
    expected = ((votes * own).sum(axis=1) - (votes * (1 - own)).max(axis=1)) / votes[0].sum()
    names = np.array(["a", "b", "c"])[y]
    model = AdaBoostClassifier(n_estimators=20).fit(X, names)
    np.testing.assert_allclose(model.margins(X, names), expected)
    np.testing.assert_allclose(model.margins(X[y == 2], names[y == 2]), expected[y == 2])


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_margin_is_negative_for_a_wrong_prediction(algorithm, n_classes):
    X, y = table(n_classes)
    model = AdaBoostClassifier(algorithm=algorithm, n_estimators=9, error_goal=0.4).fit(X, y)
    margins = model.margins(X, y)
    assert np.abs(margins).max() <= 1
    assert ((margins < 0) == (model.predict(X) != y))[margins != 0].all()
    assert margins[model.suspects(X, y)[:10]].max() < np.median(margins)


def test_wrong_labels_are_suspected_even_once_they_are_learned():
    X, y = make_classification(1000, 10, flip_y=0, class_sep=1.5, random_state=0)
    y[:50] ^= 1
    model = AdaBoostClassifier(max_depth=5, n_estimators=100).fit(X, y)
    assert model.score(X, y) == 1
    assert (model.suspects(X, y)[:50] < 50).mean() > 0.7


def test_refitting_finds_the_wrong_labels_that_a_full_tree_hides():
    X, y = make_classification(600, 10, flip_y=0, class_sep=2, random_state=0)
    y[-30:] ^= 1
    y[100] = 7  # a slip of the finger makes a class of one row
    model = AdaBoostClassifier(max_depth=8, max_features=3, random_state=0).fit(X, y)
    ranked = model.suspects(X.tolist(), y, cv=3)
    assert sorted(ranked) == list(range(600))
    assert ranked[0] == 100
    assert (ranked[1:31] >= 570).mean() > 0.7
    with pytest.raises(ValueError, match="cv == 1"):
        model.suspects(X, y, cv=1)


def test_a_regressor_suspects_its_largest_miss():
    X, y = make_friedman1(300, random_state=0)
    y[17] += 25
    model = AdaBoostRegressor(algorithm="residual", max_depth=1).fit(X, y)
    assert model.suspects(X, y)[0] == model.suspects(X, y, cv=3)[0] == 17


def test_clear_errors():
    X, y = table()
    with pytest.raises(NotFittedError):
        AdaBoostClassifier().history_  # noqa: B018
    model = AdaBoostClassifier(max_depth=2, n_estimators=3).fit(X, y)
    with pytest.raises(ValueError, match=r"^y has labels .* lacks: \[2\]"):
        model.margins(X, y + 1)
    with pytest.raises(ValueError, match="inconsistent"):
        model.row_weights(X, y[1:])
    with pytest.raises(ValueError, match="Only stumps"):
        model.scorecard()
    with pytest.raises(ValueError, match="weighted median"):
        AdaBoostRegressor(n_estimators=1).fit(X, X[:, 0]).scorecard()
    with pytest.raises(ValueError, match="margins or suspects"):
        AdaBoostClassifier(algorithm="robust", error_goal=0.4).fit(X, y).row_weights(X, y)
    assert not hasattr(AdaBoostClassifier(GaussianNB()).fit(X, y), "gain_importances_")


@pytest.mark.parametrize(("n_rounds", "expected"), [(50, 0.86), (300, 0.69)])
def test_gain_importances_do_not_drift_to_noise(n_rounds, expected):
    random = np.random.RandomState(0)
    X = random.randn(300, 5)
    y = X[:, 0] + 0.3 * random.randn(300) > 0
    model = AdaBoostClassifier(n_estimators=n_rounds).fit(X, y)
    assert model.gain_importances_[0] == pytest.approx(expected, abs=0.01)
    assert model.gain_importances_.sum() == pytest.approx(1)
    chosen = SelectFromModel(model, importance_getter="gain_importances_").fit(X, y)
    assert chosen.get_support().tolist() == [True, False, False, False, False]


def test_features_in_the_order_chosen():
    X, y = table()
    model = AdaBoostClassifier(n_estimators=8).fit(X, y)
    assert model.feature_order_.tolist() == list(dict.fromkeys(tree.column_ for tree in model))
    X[0, 0] = np.nan
    assert SelectFromModel(model, max_features=1).fit_transform(X, y).shape == (300, 1)


def mixed_table(n_classes):
    X, y = table(n_classes)
    X[::5, 0] = np.nan
    X[y == 0, 3] = np.where(X[y == 0, 3] > 0, np.nan, 1)
    frame = pd.DataFrame(X[:, :4].round(1), columns=list("abcd"))
    frame["kind"] = pd.Series((X[:, 4] * 2).astype(int).astype(str)).where(X[:, 5] < 2)
    return frame, y


def add_up(card, frame):
    total = card.base
    for curve in card.curves:
        cells = frame[curve.name]
        if curve.column.kind == "category":
            step = pd.Index(curve.column.categories).get_indexer(cells)
        else:
            step = np.where(cells.isna(), -1, np.searchsorted(curve.thresholds, cells))
        points = np.concatenate([curve.points, [curve.missing]])[step]
        total = total + points
        yield points, total


@pytest.mark.parametrize("algorithm", [*ALGORITHMS, "residual"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_scorecard_adds_up_to_the_score(algorithm, n_classes):
    frame, y = mixed_table(n_classes)
    if algorithm == "residual":
        model = AdaBoostRegressor(algorithm=algorithm, max_depth=1).fit(frame, y)
    else:
        model = AdaBoostClassifier(algorithm=algorithm, error_goal=0.4).fit(frame, y)
    card = model.scorecard()
    for points, _ in add_up(card, frame):
        np.testing.assert_allclose(points.mean(axis=0), 0, atol=1e-12)
    for curve in card.curves:  # values equal to a threshold
        if len(curve.thresholds):
            frame.loc[: len(curve.thresholds) - 1, curve.name] = curve.thresholds
    *_, (_, total) = add_up(card, frame)
    score = getattr(model, "decision_function", model.predict)(frame)
    np.testing.assert_allclose(total, score, atol=1e-12)
    assert all(curve.name in str(card) for curve in card.curves)


def test_repeated_stumps_are_merged():
    X, y = load_iris(return_X_y=True, as_frame=True)
    model = AdaBoostClassifier(n_estimators=1000).fit(X, y)
    card = model.scorecard()
    distinct = {(tree.column_, tree.threshold_) for tree in model if tree.polarity_}
    assert sum(len(curve.thresholds) for curve in card.curves) == len(distinct) < 15
    assert card["petal width (cm)"] is card[3]


def test_a_scorecard_without_curves():
    card = AdaBoostClassifier().fit([[0], [1]], ["only", "only"]).scorecard()
    assert str(card).endswith("Start at only +0.000")


def test_the_scorecard_as_text():
    X = pd.DataFrame({"size": [1, 2, 3, 4]})
    card = AdaBoostClassifier().fit(X, ["no", "no", "no", "yes"]).scorecard()
    assert str(card).splitlines() == [
        "Add up a row's points: above 0 means yes, otherwise no.",
        "Start at -1.000",
        "",
        "size",
        "  <= 3.5   -1.000",
        "  > 3.5    +3.000",
        "  missing  -1.000",
    ]
