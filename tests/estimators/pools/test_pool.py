"""PoolBoostClassifier against a slow reference, and as people use it."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from reweigh import ModelFileError, PoolBoostClassifier, load


def make_pool(n_rows=300, n_votes=20, n_scores=0, n_classes=2, silence=0.0, seed=0):
    random = np.random.RandomState(seed)
    y = random.randint(n_classes, size=n_rows)
    noise = random.randint(n_classes, size=(n_rows, n_votes))
    votes = np.where(random.rand(n_rows, n_votes) < random.rand(n_votes) / 2, y[:, None], noise)
    votes[:, ::3] = n_classes - 1 - votes[:, ::3]
    scores = (random.randn(n_rows, n_scores) + y[:, None] * random.randn(n_scores) / 2).round(1)
    X = np.hstack([votes, scores])
    X[random.rand(*X.shape) < silence * random.rand(X.shape[1])] = np.nan
    return X, y


def candidates(column, n_classes):
    """Yield every way for a column to vote, with NaN where it abstains."""
    values = np.unique(column[~np.isnan(column)])
    if set(values) <= set(range(n_classes)):
        yield from [column, 1 - column][: 1 + (n_classes == 2)]
        return
    for cut in values[:-1]:
        for below, above in np.argwhere(1 - np.eye(n_classes)):
            yield np.where(np.isnan(column), np.nan, np.where(column <= cut, below, above))


def reference(X, y, weight, n_rounds, reuse):
    """Try every candidate in every round, for the least exponential loss."""
    K, chosen, alphas, totals = y.max() + 1, [], [], np.zeros((len(y), y.max() + 1))
    pool = [(j, said) for j in range(X.shape[1]) for said in candidates(X[:, j], K)]
    for _ in range(n_rounds):
        w = weight * np.exp(totals.mean(axis=1) - totals[np.arange(len(y)), y])
        w, best = w / w.sum(), (np.inf,)
        for j, said in pool:
            right, silent = w[said == y].sum(), w[np.isnan(said)].sum()
            wrong = 1 - right - silent
            alpha = np.log((K - 1) * right / wrong)
            loss = silent + right * np.exp(alpha / K - alpha) + wrong * np.exp(alpha / K)
            if alpha > 0 and (reuse or j not in chosen) and loss < best[0] - 1e-13:
                best = loss, j, alpha, said
        chosen.append(best[1])
        alphas.append(best[2])
        totals += best[2] * (best[3][:, None] == np.arange(K))
    return chosen, alphas, totals


@pytest.mark.parametrize("reuse", [False, True])
@pytest.mark.parametrize("silence", [0, 0.8])
@pytest.mark.parametrize(("n_classes", "n_votes", "n_scores"), [(2, 140, 0), (2, 9, 6), (4, 12, 3)])
def test_matches_the_reference(n_classes, n_votes, n_scores, silence, reuse):
    X, y = make_pool(300, n_votes, n_scores, n_classes, silence)
    weight = np.random.RandomState(1).rand(len(y))
    chosen, alphas, totals = reference(X, y, weight, 10, reuse)
    model = PoolBoostClassifier(n_estimators=10, reuse=reuse).fit(X, y, weight)
    assert model.members_.tolist() == chosen
    assert_allclose(model.estimator_weights_, alphas, rtol=1e-9)
    assert_array_equal(model.predict(X), totals.argmax(axis=1))
    after = weight * np.exp(totals.mean(axis=1) - totals[np.arange(len(y)), y])
    assert_allclose(model.row_weights(X, y, weight), after / after.sum())
    assert_allclose(model.contributions(X).sum(axis=1), model.decision_function(X), atol=1e-12)
    history = model.history_
    assert_allclose(1 - history["training_error"], list(model.staged_score(X, y, weight)))
    assert ("bound" in history) == (not silence)


def test_kept_sums_do_not_drift_over_many_rounds():
    X, y = make_pool(200, 150)
    model = PoolBoostClassifier(n_estimators=600, reuse=True, calibration=None).fit(X, y)
    weight, wrong = np.full(200, 1 / 200), y[:, None] != X
    for member in model.team_:
        errors = weight @ wrong
        assert member.error == pytest.approx(np.minimum(errors, 1 - errors).min(), abs=1e-8)
        weight *= np.exp(member.alpha * (wrong[:, member.column] != member.flipped))
        weight /= weight.sum()
    assert model.n_estimators_ == 600


def test_silence_does_not_win_and_a_rule_without_mistakes_has_a_finite_say():
    y = np.arange(100) % 2
    shy = np.where(np.arange(100) < 2, y, np.nan)
    useful = np.where(np.arange(100) % 10, y, 1 - y)
    model = PoolBoostClassifier().fit(np.c_[np.full(100, np.nan), shy, useful], y)
    assert model.members_.tolist() == [2, 1]
    assert 0 < model.team_[1].alpha < 10
    assert model.stop_reason_ == "chance_learner"
    assert_allclose(model.predict_proba([[np.nan] * 3]), 0.5)


def test_the_team_shows_flips_and_thresholds():
    y = np.array(["ham", "ham", "spam", "spam"])
    liar = PoolBoostClassifier().fit(pd.DataFrame({"liar": y[::-1]}), y)
    assert (str(liar.team_[0]), liar.stop_reason_) == ("liar, flipped", "perfect_learner")
    length = PoolBoostClassifier().fit(pl.DataFrame({"length": [9, 8, 3, 2]}), y)
    assert str(length.team_[0]) == "length > 5.5: ham, else spam"
    assert length.team_[0].flipped
    assert length.predict(pl.DataFrame({"length": [5.5, 5.6]})).tolist() == ["spam", "ham"]


def test_each_classifier_is_used_once_unless_reused():
    X, y = make_pool(n_votes=5)
    once = PoolBoostClassifier(n_estimators=8).fit(X, y)
    assert sorted(once.members_) == [0, 1, 2, 3, 4]
    assert (once.stop_reason_, len(once.estimator_weights_)) == ("pool_exhausted", 8)
    assert PoolBoostClassifier(n_estimators=8, reuse=True).fit(X, y).n_estimators_ == 8


@pytest.mark.parametrize("labels", [["a", "b", "c"], [-1, 1, 5], [False, True], [2.0, 2.0**40]])
@pytest.mark.parametrize("container", [list, np.array, pd.DataFrame, pl.DataFrame])
def test_votes_are_in_the_targets_own_encoding(labels, container):
    X, y = make_pool(n_votes=6, n_classes=len(labels), silence=0.5)
    rows = [[None if np.isnan(vote) else labels[int(vote)] for vote in row] for row in X]
    table = pl.DataFrame(rows, orient="row") if container is pl.DataFrame else container(rows)
    model = PoolBoostClassifier().fit(table, np.array(labels)[y])
    plain = PoolBoostClassifier().fit(X, y)
    assert_array_equal(model.predict(table), np.array(labels)[plain.predict(X)])
    assert_allclose(model.predict_proba(table), plain.predict_proba(X))


def test_threads_layout_and_repeated_rows_do_not_change_the_model():
    X, y = make_pool(6000, 300, 30, silence=0.3)
    weight = np.random.RandomState(0).randint(3, size=len(y))
    model = PoolBoostClassifier(n_estimators=20, n_jobs=1).fit(X, y, weight)
    threaded = PoolBoostClassifier(n_estimators=20, n_jobs=3).fit(np.asfortranarray(X), y, weight)
    assert_array_equal(threaded.predict_proba(X), model.predict_proba(X))
    repeated = PoolBoostClassifier(n_estimators=20).fit(X.repeat(weight, 0), y.repeat(weight))
    assert_allclose(repeated.predict_proba(X), model.predict_proba(X), atol=1e-9)


def test_early_stopping_keeps_the_best_round():
    X, y = make_pool(400, 100, 5, silence=0.3)
    model = PoolBoostClassifier(n_iter_no_change=5, scoring="accuracy").fit(
        X[:200], y[:200], X_val=X[200:], y_val=y[200:]
    )
    whole = PoolBoostClassifier().fit(X[:200], y[:200])
    scores = list(whole.staged_score(X[200:], y[200:]))[: model.n_estimators_ + 5]
    assert (model.stop_reason_, model.n_estimators_) == ("no_improvement", np.argmax(scores) + 1)
    for fraction in (0.2, None):
        stopped = PoolBoostClassifier(n_iter_no_change=3, validation_fraction=fraction).fit(X, y)
        assert stopped.stop_reason_ == "no_improvement"


@pytest.mark.parametrize(("n_rows", "n_rounds"), [(200, 100), (1500, 40)])
def test_a_pool_of_noise_is_not_believed(n_rows, n_rounds):
    noise = np.random.RandomState(0).randint(2, size=(n_rows + 1000, 1001))
    X, y = noise[:, 1:], noise[:, 0]
    model = PoolBoostClassifier(n_estimators=n_rounds).fit(X[:n_rows], y[:n_rows])
    assert log_loss(y[n_rows:], model.predict_proba(X[n_rows:])) < 0.72


def test_near_copies_in_a_group_do_not_vouch_for_each_other():
    random, groups = np.random.RandomState(0), np.arange(600) % 60
    noise, new = random.randint(2, size=(60, 101))[groups], random.randint(2, size=(1000, 101))
    noise[:, 1:11] = random.randint(2, size=(600, 10))
    models = (
        PoolBoostClassifier().fit(noise[:, 1:], noise[:, 0], groups=g) for g in (None, groups)
    )
    fooled, told = (log_loss(new[:, 0], model.predict_proba(new[:, 1:])) for model in models)
    assert told < 0.8 < 1.2 < fooled


def test_the_latest_rows_are_held_out_by_times_or_by_a_sorted_date():
    y, days = np.arange(200) % 2, pd.date_range("2024-01-01", periods=200)
    X = pd.DataFrame({"rule": np.where(np.arange(200) < 180, y, 1 - y)})  # it fails at the end
    model = PoolBoostClassifier(n_estimators=1, n_iter_no_change=1, scoring="accuracy")
    assert model.fit(X, y).history_["validation_loss"][0] < 0.3
    assert model.fit(X, y, times=days).history_["validation_loss"][0] == 1
    assert model.fit(X.assign(day=days), y).history_["validation_loss"][0] == 1


@pytest.fixture
def fitted_pool():
    random = np.random.RandomState(0)
    X = random.randn(400, 4)
    y = np.where(X.sum(axis=1) > 0, "up", "down")
    trees = [DecisionTreeClassifier(max_depth=1, max_features=1, random_state=s) for s in range(8)]
    return [tree.fit(X[:200], y[:200]) for tree in trees], X[200:], y[200:]


def test_estimators_give_what_their_votes_give_and_stay_fitted(fitted_pool):
    pool, X, y = fitted_pool
    votes = np.transpose([member.predict(X) for member in pool])
    model = clone(PoolBoostClassifier(pool).fit(X, y)).fit(X, y)
    assert_allclose(
        model.predict_proba(X), PoolBoostClassifier().fit(votes, y).predict_proba(votes)
    )
    assert model.estimators_[0] is pool[model.members_[0]]
    search = GridSearchCV(PoolBoostClassifier(pool), {"n_estimators": [1, 8]}, cv=3).fit(X, y)
    assert search.best_params_ == {"n_estimators": 8}


def test_members_may_write_their_answers_into_one_buffer():
    random = np.random.RandomState(0)
    y = random.randint(2, size=100)
    X, buffer = y[:, None] + random.randn(100, 3), np.empty(100)
    pool = [lambda X, j=j: np.positive(X[:, j], out=buffer) for j in range(3)]
    assert PoolBoostClassifier(pool).fit(X, y).team_ == PoolBoostClassifier().fit(X, y).team_


def test_prediction_calls_only_the_chosen():
    texts, y, calls = ["buy now", "hi", "buy", "see you now"] * 5, [1, 0, 1, 0] * 5, []

    def rule(word):
        def vote(batch):
            calls.append(word)
            return [1 if word in text else None for text in batch]

        return vote

    pool = {word: rule(word) for word in ("now", "buy", "zebra")}
    model = PoolBoostClassifier(pool, n_estimators=2, reuse=True).fit(texts, y)
    assert calls == ["now", "buy", "zebra"]
    assert [member.name for member in model.team_] == ["buy", "buy"]
    assert model.predict(["buy this", "hello"]).tolist() == [1, 0]
    assert calls[3:] == ["buy"]


@pytest.mark.parametrize("n_classes", [2, 3])
def test_saved_and_pickled_models_are_the_same(tmp_path, n_classes):
    X, y = make_pool(200, 6, 3, n_classes, silence=0.5)
    X[:5, -1] = np.inf, -np.inf, np.inf, -np.inf, np.inf
    model = PoolBoostClassifier(class_weight={0: 2}).fit(X, y)
    model.save(tmp_path / "pool.json")
    for twin in load(tmp_path / "pool.json"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(twin.predict_proba(X), model.predict_proba(X))
        assert (twin.team_, twin.get_params()) == (model.team_, model.get_params())


def test_a_pool_of_estimators_is_pickled_and_not_saved(tmp_path, fitted_pool):
    pool, X, y = fitted_pool
    model = PoolBoostClassifier(pool).fit(X, y)
    with pytest.raises(ValueError, match="pickle"):
        model.save(tmp_path / "pool.json")
    assert not list(tmp_path.iterdir())
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), model.predict_proba(X))


def test_a_file_whose_votes_are_not_the_classes_is_refused(tmp_path):
    path = tmp_path / "pool.json"
    PoolBoostClassifier().fit(*make_pool()).save(path)
    document = json.loads(path.read_text())
    document["model"]["schema"]["special"]["0"]["categories"] = [0, 1, 2]
    path.write_text(json.dumps(document))
    with pytest.raises(ModelFileError, match="pool"):
        load(path)


def test_bad_input_is_named():
    y = ["a", "b"]
    with pytest.raises(ValueError, match=r"column 'rule'.*'B' is not one of the classes"):
        PoolBoostClassifier().fit(pd.DataFrame({"rule": ["a", "B"]}), y)
    with pytest.raises(ValueError, match=r"column 'x0'.*0\.7 is not one of the classes"):
        PoolBoostClassifier().fit([[0], [1]], [0, 1]).predict([[0.7]])
    with pytest.raises(ValueError, match=r"column 'x0'.*each of the 2 samples"):
        PoolBoostClassifier([lambda X: "a"]).fit([[0], [1]], y)
    with pytest.raises(NotFittedError):
        PoolBoostClassifier([LogisticRegression()]).fit([[0], [1]], y)
    with pytest.raises(TypeError, match=r"estimators\[0\]"):
        PoolBoostClassifier(["rule"]).fit([[0], [1]], y)
    with pytest.raises(TypeError, match="sparse"):
        PoolBoostClassifier().fit(csr_array(np.eye(2)), y)


@parametrize_with_checks([PoolBoostClassifier()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)
