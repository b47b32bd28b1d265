"""HMMBoostClassifier: what it learns, what it must not believe, and its file."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import cross_val_score

from reweigh import HMMBoostClassifier, ModelFileError, load


def make_sequences(n, n_classes=2, seed=0, length=(40, 120)):
    """Classes use the same tokens as often, and differ only in how long a state lasts."""
    random = np.random.RandomState(seed)
    y, words = np.arange(n) % n_classes, np.array([["mov", "add", "nop"], ["jmp", "call", "nop"]])
    X = []
    for label in y:
        size = random.randint(*length)
        state = (random.rand(size) < (0.1, 0.8, 0.4)[label]).cumsum() + random.randint(2)
        X.append(words[state % 2, random.randint(3, size=size)].tolist())
    return X, np.array(["slow", "fast", "mixed"])[y]


def make_morphed(n, seed):
    """One family of seven, which grows by half with dead code cut from the others."""
    families = np.random.RandomState(7).dirichlet(np.full(12, 3.0), 7)
    random, family = np.random.RandomState(seed), np.arange(n) % 7
    X = [random.choice(12, 150, p=families[k]) for k in family]
    for s in np.flatnonzero(family == 0):
        dead = X[random.choice(np.flatnonzero(family))][:75]
        X[s] = np.insert(X[s], random.randint(150), dead)
    return X, family == 0


def small(**options):
    return HMMBoostClassifier(**{"n_restarts": 12, "max_iter": 30, "random_state": 0} | options)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_learns_order_and_compares_with_its_restarts(n_classes):
    model = small().fit(*make_sequences(150, n_classes))
    X, y = make_sequences(300, n_classes, seed=1)
    report, proba = model.compare(X, y), model.predict_proba(X)
    assert report["boosted"]["accuracy"] == model.score(X, y) > 0.88
    assert report["best"]["accuracy"] > report["average"]["accuracy"]
    assert log_loss(y, proba) < 0.35
    assert_array_equal(list(model.staged_predict_proba(X))[-1], proba)
    scores = model.score_sequences(X)
    if n_classes == 2:
        areas = [roc_auc_score(y, lead) for lead in (scores[:, 1] - scores[:, 0]).T]
        assert report["average"]["auc"] == pytest.approx(np.mean(areas))
        assert report["best"]["auc"] == pytest.approx(areas[model.best_restart_])
        assert report["boosted"]["auc"] == roc_auc_score(y, model.decision_function(X))
    else:
        right = model.classes_[scores.argmax(axis=1)] == y[:, None]
        assert report["average"]["accuracy"] == pytest.approx(right.mean())


@pytest.mark.parametrize("n_classes", [2, 3])
def test_with_few_samples_the_best_restart_leads_and_ranks_by_its_score(n_classes, tmp_path):
    few = make_sequences(4 * n_classes, n_classes, length=(100, 140))
    X, y = make_sequences(300, n_classes, seed=1, length=(5, 60))
    model, team = small().fit(*few), small(fallback=False).fit(*few)
    report = model.compare(X, y)
    assert report["boosted"] == pytest.approx(report["best"], abs=0.001)
    assert team.compare(X, y)["boosted"]["auc"] < report["best"]["auc"] - 0.02
    assert model.team_ == team.team_
    proba = model.predict_proba(X)
    assert len(np.unique(proba[:, 0].round(2))) > 30
    assert log_loss(y, proba) < 0.75 * np.log(n_classes)
    assert_array_equal(list(model.staged_predict_proba(X))[-1], proba)
    assert_allclose(model.contributions(X).sum(axis=1), model.decision_function(X))
    logits = model.contributions(X, log_odds=True).sum(axis=1)
    assert_allclose(softmax(np.c_[0 * logits, logits] if n_classes == 2 else logits, axis=1), proba)
    assert np.abs(model.margins(X, y)).max() <= 1
    model.save(tmp_path / "hmm.json")
    assert_array_equal(load(tmp_path / "hmm.json").predict_proba(X), proba)


@pytest.mark.parametrize("seed", range(4))
def test_the_team_beats_the_best_restart_under_dead_code(seed):
    report = small().fit(*make_morphed(210, seed)).compare(*make_morphed(600, 99))
    assert report["boosted"]["auc"] > max(0.98, report["best"]["auc"] + 0.01)
    assert report["boosted"]["accuracy"] > report["best"]["accuracy"]


def test_the_best_restart_breaks_the_teams_ties(tmp_path):
    train, (X, _) = make_morphed(210, 0), make_morphed(300, 1)
    model, alone = (small(n_estimators=3, fallback=on).fit(*train) for on in (True, False))
    votes, scores = alone.decision_function(X), model.score_sequences(X)[..., model.best_restart_]
    order = np.lexsort((scores[:, 1] - scores[:, 0], votes))
    tied = np.diff(votes[order]) == 0
    assert tied.sum() > 290
    model.save(tmp_path / "hmm.json")
    for twin in model, load(tmp_path / "hmm.json"), pickle.loads(pickle.dumps(model)):
        assert (np.diff(twin.decision_function(X)[order])[tied] > 0).all()


@pytest.mark.parametrize(("n", "share"), [(20, 4 / 5), (40, 1 / 2), (42, 0.476), (120, 1 / 10)])
def test_the_best_restart_gives_way_gradually_to_more_sequences_but_not_to_copies(n, share):
    X, y = make_sequences(n, length=(8, 20))
    model, alone = (small(n_estimators=5, fallback=on).fit(X * 2, [*y] * 2) for on in (True, False))
    parts, own = (np.delete(m.contributions(X), m.best_restart_, 1) for m in (model, alone))
    assert_allclose(parts, (1 - share) * own, rtol=1e-3, atol=1e-12)
    assert own.any()


def test_training_again_without_each_fold_changes_little_where_it_begins(monkeypatch):
    train, test, losses = make_sequences(20), make_sequences(400, seed=1), []
    for clear_lead in (0, np.inf):
        monkeypatch.setattr("reweigh.estimators.pools.restarts._CLEAR_LEAD", clear_lead)
        losses.append(log_loss(test[1], small().fit(*train).predict_proba(test[0])))
    assert losses[0] == pytest.approx(losses[1], abs=0.02)


def test_a_team_is_kept_where_it_is_better():
    def draw(n, seed):
        """The first class is of two kinds, and the second lies between them."""
        random, y = np.random.RandomState(seed), np.arange(n) % 2
        share = np.where(y, 0.5, random.choice([0.2, 0.8], n))
        return (random.rand(n, 60) < share[:, None]).astype(int), y

    model = small(n_states=1).fit(*draw(200, 0))
    report = model.compare(*draw(400, 1))
    assert report["boosted"]["accuracy"] > 0.9 > 0.8 > report["best"]["accuracy"]


def test_outliers_of_a_rare_class_do_not_reverse_a_restart():
    random, y = np.random.RandomState(0), (np.arange(400) % 20 == 0).astype(int)
    share = 0.5 + 0.06 * y
    share[[0, 20]] = 0.02
    X = (random.rand(400, 60) < share[:, None]).astype(int)
    X[y == 1, :8] = 1
    report = small(n_states=1).fit(X, y).compare(X, y)
    assert report["best"]["auc"] > 0.7
    assert report["boosted"]["auc"] > report["best"]["auc"] - 0.01


def test_near_copies_in_a_group_do_not_vouch_for_each_other():
    groups, losses = np.arange(240) % 40, []
    for random in map(np.random.RandomState, range(4)):
        X, y = random.randint(100, size=(40, 15))[groups], groups % 2
        X[:, 0], new = random.randint(100, size=240), random.randint(100, size=(240, 15))
        models = (small(max_symbols=100).fit(X, y, groups=given) for given in (None, groups))
        losses.append([log_loss(y, model.predict_proba(new)) for model in models])
    fooled, told = np.mean(losses, axis=0)
    assert told < 0.8 < 1.2 < fooled  # the labels are random
    with pytest.raises(ValueError, match="inconsistent"):
        small().fit(X, y, groups=groups[1:])


def test_scores_are_log_likelihoods_per_symbol():
    model = small(max_symbols=3).fit(*make_sequences(40))
    assert (len(model.symbols_), model.symbols_[0]) == (3, "nop")
    hmm = pytest.importorskip("hmmlearn.hmm")
    peer = hmm.CategoricalHMM(2, n_features=4)
    peer.startprob_, peer.transmat_ = model.startprob_[1, 5], model.transmat_[1, 5]
    peer.emissionprob_ = model.emissionprob_[1, 5]
    found = model.score_sequences([["nop", "never seen", model.symbols_[2], 17]])[0, 1, 5]
    assert found == pytest.approx(peer.score([[0], [3], [2], [3]]) / 4)


@pytest.mark.parametrize(("n_symbols", "length"), [(200, 12), (20, 40)])
def test_random_labels_are_not_learned_from_the_models_own_sequences(n_symbols, length):
    twice = np.tile(np.arange(80), 2)  # a copy in another fold would give the label away
    own, errors, losses = [], [], []
    for seed in range(5):
        X, y = (
            np.random.RandomState(seed).randint(n_symbols, size=(580, length)),
            np.arange(580) % 2,
        )
        model = small(max_symbols=n_symbols, n_estimators=3).fit(X[twice], y[twice])
        own.append(model.compare(X[:80], y[:80])["average"]["auc"])
        errors.append(model.history_["error"][0])
        losses.append(log_loss(y[80:], model.predict_proba(X[80:])))
    assert np.mean(own) > 0.7  # the models do know their own
    assert np.mean(errors) > 0.3
    assert max(losses) < 0.75


def test_one_answer_for_any_threads_order_or_container():
    X, y = make_sequences(120, length=(80, 140))
    expected = small(n_restarts=40, n_jobs=1).fit(X, y).predict_proba(X)
    assert_array_equal(small(n_restarts=40, n_jobs=3).fit(X, y).predict_proba(X), expected)
    model = small(n_restarts=40).fit(X[::-1], y[::-1])
    for given in (pd.Series(X), pl.Series(X), map(iter, X), [np.array(part) for part in X]):
        assert_allclose(model.predict_proba(given), expected, atol=1e-9)


def test_weights_count_as_repeats():
    X, y = make_sequences(60, length=(8, 20))
    weight = np.random.RandomState(0).randint(3, size=60)
    rows = np.arange(60).repeat(weight)
    weighed, repeated = small().fit(X, y, weight), small().fit([X[r] for r in rows], y[rows])
    assert_allclose(weighed.emissionprob_, repeated.emissionprob_, atol=1e-9)
    assert_allclose(weighed.predict_proba(X), repeated.predict_proba(X), atol=1e-6)


def test_few_short_and_empty_sequences():
    model = small().fit(["aaaa", "b", ""], [0, 1, 1])
    assert model.predict(["a", "bbbbbb"]).tolist() == [0, 1]
    assert_allclose(model.predict_proba([""]), 0.5)
    assert model.predict(pd.DataFrame({"text": ["aaa", "bbb"]})).tolist() == [0, 1]
    assert np.isfinite(model.predict_log_proba(["?" * 10_000])).all()


@pytest.mark.parametrize("seed", range(3))
def test_an_opening_that_training_lacks_does_not_decide(seed):
    X = ["abababab", "babababa", "ababab", "aaaabbbb", "bbbbaaaa", "aaabbb"]
    model = HMMBoostClassifier(random_state=seed).fit(X, [0, 0, 0, 1, 1, 1])
    assert model.predict(["bababab", "bbbbbaaa"]).tolist() == [0, 1]
    assert model.startprob_.min() > 0.01


def test_options_that_save_time():
    X, y = make_sequences(200)
    assert cross_val_score(small(max_tokens=2000), X, y, cv=2).min() > 0.9
    X, y = make_sequences(200, length=(5, 15))
    seen = []
    model = small(n_iter_no_change=4, scoring="accuracy").fit(
        X[:100], y[:100], X_val=X[100:], y_val=y[100:], monitor=lambda done, _: seen.append(done)
    )
    assert model.history_["validation_loss"][-1] == pytest.approx(1 - model.score(X[100:], y[100:]))
    assert seen == list(range(1, len(seen) + 1))
    assert len(seen) > 60


@pytest.mark.parametrize("n_classes", [2, 3])
def test_saved_and_pickled_models_are_the_same(tmp_path, n_classes):
    X, y = make_sequences(60, n_classes, length=(8, 20))
    odd = {"mov": ("mov", 1), "add": 2**70, "nop": None, "jmp": 0.5}
    X = [[odd.get(token, token) for token in part] for part in X]
    model = small().fit(X, y)
    model.save(tmp_path / "hmm.json")
    for twin in load(tmp_path / "hmm.json"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(twin.predict_proba(X), model.predict_proba(X))
        assert (twin.compare(X, y), twin.symbols_) == (model.compare(X, y), model.symbols_)


def test_tokens_that_json_cannot_hold_are_pickled(tmp_path):
    model = small().fit([[b"a"] * 3, [b"b"] * 3], [0, 1])
    with pytest.raises(ValueError, match="pickle"):
        model.save(tmp_path / "hmm.json")
    assert pickle.loads(pickle.dumps(model)).predict([[b"b"]]) == [1]


@pytest.mark.parametrize(
    "damage",
    [
        lambda document: document.pop("restarts"),
        lambda document: document["restarts"]["table"].pop(),
        lambda document: document["restarts"]["table"].__setitem__(0, -1.0),
        lambda document: document["restarts"]["alphabet"].append("more"),
        lambda document: document["restarts"].update(best=12),
        lambda document: document["restarts"].update(n_states=3),
        lambda document: document["restarts"].update(softness=-1.0),
        lambda document: document["restarts"].update(share=1.5),
        lambda document: document["model"]["schema"].update(n_columns=40, names=None),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, damage):
    path = tmp_path / "hmm.json"
    small().fit(*make_sequences(10)).save(path)
    document = json.loads(path.read_text())
    damage(document)
    path.write_text(json.dumps(document))
    with pytest.raises(ModelFileError):
        load(path)


@pytest.mark.parametrize(
    ("X", "y", "fault"),
    [
        ("ab", [0, 1], "list of sequences"),
        ([1, 2], [0, 1], r"X\[0\] is not a sequence"),
        (["a", [["b"]]], [0, 1], r"X\[1\] is not a sequence"),
        (["a", {"b"}], [0, 1], "no order"),
        ([[1.0], [np.nan]], [0, 1], "NaN"),
        ([], [], "no sequences"),
        (["a", "b"], [0], "inconsistent"),
        (["a", "b"], [0, 0], "one class"),
        (["a", ""], [0, 1], "class 1 has no tokens"),
    ],
)
def test_bad_input_is_named(X, y, fault):
    with pytest.raises((TypeError, ValueError), match=fault):
        small().fit(X, y)


def test_padding_and_unsplit_text_are_not_read_as_tokens():
    X = [["mov", "add", "mov"], ["nop", "nop", "nop"]]
    model = HMMBoostClassifier(n_restarts=2, random_state=0).fit(X, [0, 1])
    padded = [X[0], ["nop", None, None]]
    for grid in (
        pd.DataFrame(padded, dtype=object),
        pd.DataFrame(padded, dtype="string"),
        np.ma.array(X, mask=[[0, 0, 0], [0, 1, 1]]),
    ):
        with pytest.raises(ValueError, match="no padding"):
            model.predict(grid)
    for text in (X[0], ["mov add mov"]):
        with pytest.raises(ValueError, match="a list of tokens for each"):
            model.predict(text)


def test_an_unfitted_model_says_so():
    for use in (lambda m: m.predict(["a"]), lambda m: m.transmat_, lambda m: m.team_):
        with pytest.raises(NotFittedError):
            use(small())
