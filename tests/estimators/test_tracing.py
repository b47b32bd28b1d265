"""`reweigh.trace`, against AdaBoost by hand, scikit-learn, and our own fit."""

import pickle
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn import ensemble
from sklearn.tree import DecisionTreeClassifier

from reweigh import AdaBoostClassifier, trace

HEART = pd.DataFrame(
    {
        "chest pain": list("YNYYNNYY"),
        "blocked arteries": list("YYNYYYNY"),
        "weight": [205, 180, 210, 167, 156, 125, 168, 172],
    }
)
ILL = pd.Series(list("YYYYNNNN"), name="ill")


def rows(seed, n_rows=30, n_classes=2):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 3))
    ranks = (X.sum(axis=1) + random.normal(size=n_rows)).argsort().argsort()
    return X, ranks * n_classes // n_rows


def least_gini(column, y, weight):
    def cost(side):
        sums = np.bincount(y[side], weight[side])
        return sums.sum() - (sums**2).sum() / sums.sum()

    return min(cost(column <= edge) + cost(column > edge) for edge in np.unique(column)[:-1])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("n_classes", [2, 3])
def test_every_number_by_hand(seed, n_classes):
    X, y = rows(seed, n_classes=n_classes)
    weight, steps = np.full(len(y), 1 / len(y)), trace(X, y, n_estimators=5)
    assert len(steps.rounds) == 5
    for each in steps.rounds:
        assert_allclose(each.weight_before, weight)
        ginis = [least_gini(column, y, weight) for column in X.T]
        assert_allclose([stump.impurity for stump in each.candidates], ginis)
        assert each.stump.impurity == pytest.approx(min(ginis))
        (condition, below), (_, above) = each.stump.sides
        name, _, edge = condition.split()
        votes = np.where(X[:, int(name[1:])] <= float(edge), below, above)
        assert_array_equal(each.stump.votes, votes)
        error = weight[votes != y].sum()
        alpha = np.log((1 - error) / error * (n_classes - 1)) / 2
        assert (each.error, each.alpha) == pytest.approx((error, alpha))
        weight = weight * np.exp(np.where(votes == y, -alpha, alpha))
        weight /= weight.sum()
        assert_allclose(each.weight_after, weight)


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_it_is_scikit_learns_fit(criterion, n_classes):
    X, y = rows(0, 300, n_classes)
    stump = DecisionTreeClassifier(max_depth=1, criterion=criterion)
    theirs = ensemble.AdaBoostClassifier(stump, n_estimators=6, random_state=0).fit(X, y)
    rounds = trace(X, y, n_estimators=6, criterion=criterion).rounds
    assert_allclose([2 * each.alpha for each in rounds], theirs.estimator_weights_)
    assert_allclose([each.error for each in rounds], theirs.estimator_errors_)
    assert_array_equal([each.stump.votes for each in rounds], [tree.predict(X) for tree in theirs])


@pytest.mark.parametrize("seed", range(6))
def test_it_is_our_fit_on_every_kind_of_column(seed):
    random, (X, y) = np.random.default_rng(seed), rows(seed, 60)
    table = pd.DataFrame(
        {
            "gaps": np.where(random.random(60) < 0.2, np.nan, X[:, 0]),
            "grade": pd.cut(X[:, 1], 4, labels=list("dcba")),
            "town": np.where(X[:, 2] > 0, "port", random.choice(["hill", "lake", "vale"], 60)),
            "day": pd.Timestamp("2024") + pd.to_timedelta(random.integers(90, size=60), "D"),
        }
    )
    model, steps = AdaBoostClassifier(n_estimators=6).fit(table, y), trace(table, y, n_estimators=6)
    assert_allclose([2 * each.alpha for each in steps.rounds], model.estimator_weights_)
    for n, each in enumerate(steps.rounds, 1):
        assert_allclose(each.weight_after, model.truncated(n).row_weights(table, y))


@pytest.mark.parametrize(
    "form", [pl.from_pandas, pa.Table.from_pandas, pd.DataFrame.convert_dtypes]
)
def test_any_frame_gives_the_same_text(form):
    X = HEART.assign(weight=HEART["weight"].where(HEART.index != 2))
    X.loc[5, "chest pain"] = None
    assert str(trace(form(X), ILL)) == str(trace(X, ILL))
    sides = dict(trace(form(X), ILL).rounds[0].candidates[0].sides)
    assert sides == {"chest pain is N or Y": "Y", "chest pain is missing": "N"}


def test_lists_and_arrays_have_numbered_columns():
    X = HEART.to_numpy().tolist()
    for form in X, np.array(X, object), pd.DataFrame(X):
        (first,) = trace(form, list(ILL), n_estimators=1).rounds
        splits = [stump.sides[0][0] for stump in first.candidates]
        assert splits == ["x0 is Y", "x1 is N", "x2 <= 176"]


def test_an_array_shows_its_own_values():
    X = np.ma.array(np.float32([[0.1], [0.2], [0.3]]), mask=[0, 1, 0])
    assert str(trace(X, list("aba"))).split()[6:14:3] == ["0.1", "missing", "0.3"]


def test_the_frame_has_each_row_in_each_round():
    steps = pickle.loads(pickle.dumps(trace(HEART, ILL, n_estimators=2)))
    frame = steps.to_frame()
    assert frame.iloc[3].to_dict() == {
        "round": 1,
        "stump": "weight <= 176: N; weight > 176: Y",
        "error": 1 / 8,
        "alpha": pytest.approx(np.log(7) / 2),
        "row": 4,
        "true": "Y",
        "vote": "N",
        "weight_before": 1 / 8,
        "weight_after": pytest.approx(1 / 2),
    }
    by_round = frame.pivot(index="round", columns="row", values="weight_after")
    assert_array_equal(by_round, [each.weight_after for each in steps.rounds])


def test_a_notebook_shows_the_same_words_and_no_markup_of_the_users():
    X = pd.DataFrame({"<script>": list("aabbab")}).replace({"a": "<b>$1", "b": "a&amp;$b"})
    steps = trace(X, pd.Series(["<i>", "<i>", "<u>", "<u>", "<u>", "<u>"], name="<img>"))
    page, tags, words = HTMLParser(), set(), []
    page.handle_starttag, page.handle_data = lambda tag, _: tags.add(tag), words.append
    page.feed(steps._repr_html_())
    assert tags == {"div", "table", "tr", "th", "td"}
    assert " ".join(words).split() == str(steps).split()
    assert "a&amp;$b" in words


def test_a_long_table_is_boosted_whole_and_shown_in_part():
    steps = trace(*rows(0, 1000), n_estimators=2, resample=True)
    assert len(steps.to_frame()) == 2000
    starts = [line.split()[0] for line in str(steps).splitlines() if line]
    assert starts[starts.index("200") + 1] == "..."
    assert "..." not in str(trace(*rows(0, 200), n_estimators=1))


def test_resampling_grows_the_stump_on_the_drawn_rows():
    X, y = rows(1, 40)
    second = trace(X, y, n_estimators=2, resample=True, random_state=5).rounds[1]
    drawn = np.random.RandomState(5).choice(40, 40, p=second.weight_before)
    ginis = [least_gini(column[drawn], y[drawn], np.full(40, 1 / 40)) for column in X.T]
    assert_allclose([stump.impurity for stump in second.candidates], ginis)
    assert second.error == pytest.approx(second.weight_before[second.stump.votes != y].sum())


@pytest.mark.filterwarnings("ignore:The first weak learner")
@pytest.mark.parametrize(
    ("x", "y", "ending"),
    [
        ("1234", "aabb", "is perfect"),
        ("1122", "abab", "than chance"),
        ("111222", "aabbba", "than chance"),
        ("1", "a", "is perfect"),
    ],
)
def test_a_trace_that_stops_has_the_rounds_that_a_fit_keeps(x, y, ending):
    X, y = [[int(digit)] for digit in x], list(y)
    steps = trace(X, y)
    assert ending in str(steps).splitlines()[-1]
    history = AdaBoostClassifier().fit(X, y).history_
    alphas = np.where(history["error"], history["alpha"], np.inf)  # the formula's, for no error
    assert_allclose(2 * steps.to_frame().groupby("round")["alpha"].first(), alphas)


def test_clear_errors():
    X, y = rows(0)
    for call, kind, message in [
        (lambda: trace(X, y, n_estimators=0), ValueError, "n_estimators"),
        (lambda: trace(X, y, criterion="best"), ValueError, "'criterion' parameter"),
        (lambda: trace(X, y, resample="balanced"), TypeError, "resample"),
        (lambda: trace(X, X[:, 0]), ValueError, "Unknown label type"),
        (lambda: trace(X, y[1:]), ValueError, "inconsistent numbers"),
        (lambda: trace(X[:, 0], y), ValueError, "2D array"),
        (lambda: trace(csr_array(X), y), TypeError, "cannot be sparse"),
    ]:
        with pytest.raises(kind, match=message):
            call()
