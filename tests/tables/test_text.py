"""Text as a kind of column."""

import json
import pickle
import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.sparse import csr_array, issparse
from texts import HOSTILE, messages

import reweigh
from reweigh import AdaBoostClassifier, AdaBoostClassifierCV, AdaBoostRegressor, AdaBoostRegressorCV
from reweigh.model.terms import TOKEN
from reweigh.runtime.collective import LOCAL
from reweigh.tables import encode, learn_schema, term_search, vocabulary
from reweigh.tables.term_search import find_terms
from reweigh.training.data import TreeData
from reweigh.training.targets import numbers


def spaced(text):
    return " " + "".join(token + " " for token in re.findall(TOKEN, text.casefold()))


def terms_of(texts, **options):
    return (
        learn_schema(pd.DataFrame({"t": texts}), text_features=[0], **options)[0].column(0).derived
    )


def test_matching_agrees_with_a_regular_expression():
    random = np.random.default_rng(0)
    pieces = [*HOSTILE, *"ab ,\n\0", "\ud800", "\U0001f600"]
    texts = ["".join(pieces[at] for at in random.choice(len(pieces), n % 9)) for n in range(500)]
    terms = sorted(
        {spaced(t)[i : i + n] for t in texts[:99] for i, n in [(0, 4), (1, 1), (2, 7)]} - {""}
    )
    expected = [[term in spaced(text) for term in terms] for text in texts]
    np.testing.assert_array_equal(find_terms(texts, terms).toarray(), expected)


@pytest.mark.parametrize("container", [lambda X: X, pl.from_pandas, pa.table, np.array])
def test_text_is_recognised_and_learned_in_any_container(container):
    (X, y), (X_new, y_new) = messages(300), messages(200, seed=1)
    model = AdaBoostClassifier(n_estimators=10).fit(container(X), y)
    assert model.schema_.column(0).kind == "text"
    assert model.score(container(X_new), y_new) == 1


def test_a_script_without_spaces():
    random, letters = np.random.default_rng(0), [chr(0x4E00 + at) for at in range(60)]
    y = np.arange(400) % 2
    halves = ["".join(each) for each in random.choice(letters, (800, 8))]
    marks = np.where(y, "免费", "费免")
    X = pd.DataFrame(
        {"t": [a + b + c for a, b, c in zip(halves[:400], marks, halves[400:], strict=True)]}
    )
    model = AdaBoostClassifier().fit(X[:300], y[:300])
    assert model.score(X[300:], y[300:]) == 1
    assert re.search(r't contains "\*(免费|费免)\*"', str(model[0]))


def test_categories_and_ids_are_not_taken_for_text():
    rows, free = np.arange(600), messages(600)[0]["message"]
    X = pd.DataFrame(
        {
            "answer": [f"I agree with statement number {at % 30} very much" for at in rows],
            "hospital": [f"Saint Mary{at % 150} General Hospital" for at in rows],
            "marked": pd.Categorical(free[rows % 200].to_numpy()),
            "id": [f"ab-{at:x}" for at in rows],
            "note": free.where(rows % 4 == 0, "none"),
        }
    )
    with pytest.warns(UserWarning, match="'id' .* as an id does, and is left out"):
        schema, _ = learn_schema(X)
    assert schema.text_columns == [4]


def test_long_names_that_recur_stay_categories_and_blanks_do_not_count():
    names = [f"Acme Bank branch on a{at % 150}ton High Street" for at in range(3000)]
    with pytest.warns(UserWarning, match="sentences that recur"):
        assert len(learn_schema(pd.DataFrame({"t": names}))[0].column(0).categories) == 150
    phrases = [" ".join(text.split()[:4]) for text in messages(80)[0]["message"]]
    numbers = [
        ",".join(map(str, row)) for row in np.random.default_rng(0).integers(9, size=(50, 30))
    ]
    for texts in (phrases + [""] * 220, numbers):
        assert learn_schema(pd.DataFrame({"t": texts}))[0].text_columns == [0]


@pytest.mark.parametrize("container", [list, pd.Series, pl.Series, np.array])
def test_messages_alone_are_one_column(container):
    X, y = messages(200)
    model = AdaBoostClassifierCV(max_estimators=10).fit(container(X["message"].tolist()), y)
    assert model.predict(container(["'claim' it", "see you"])).tolist() == ["spam", "ham"]


def test_text_features_says_so_outright():
    X = pd.DataFrame(
        {"dna": ["".join(r) for r in np.random.default_rng(0).choice([*"acgt"], (200, 12))]}
    )
    y = X["dna"].str.contains("gat")
    assert AdaBoostClassifier(text_features=["dna"]).fit(X, y).score(X, y) == 1
    with pytest.warns(UserWarning, match="too rare"):
        assert not learn_schema(messages(100)[0], text_features=None)[0].text_columns
    with pytest.warns(UserWarning, match="no term is in 5 different rows"):
        assert (
            AdaBoostClassifier(text_features=[0])
            .fit([["a", 0], ["b", 1]], [0, 1])
            .predict([["c", 1]])
        )


@pytest.mark.parametrize(
    ("X", "options", "fault"),
    [
        ([[1], [2]], {"text_features": [0]}, "'x0'.* holds number values"),
        ([["a"], ["b"]], {"text_features": [1]}, "Positions in text_features"),
        ([["a"], ["b"]], {"text_features": [0], "categorical_features": [0]}, "in both"),
        (csr_array(np.eye(2)), {"text_features": [0]}, "cannot have text_features"),
    ],
)
def test_refusals(X, options, fault):
    with pytest.raises(ValueError, match=fault):
        AdaBoostClassifier(**options).fit(X, [0, 1])


def test_missing_text_contains_nothing_and_numbers_are_refused():
    model = AdaBoostClassifier(n_estimators=5).fit(*messages(200))
    empty = model.decision_function(pd.DataFrame({"message": [""]}))
    for cells in ([None], [np.nan], [None, "claim"]):
        assert model.decision_function(pd.DataFrame({"message": cells}))[0] == empty
    with pytest.raises(ValueError, match=r"'message'.* held text values in training"):
        model.predict(pd.DataFrame({"message": [1.5]}))


def test_a_term_needs_five_different_texts():
    texts = messages(100)[0]["message"].tolist()
    secret = [f"{text} Zyx" for text in texts[:5]]
    assert " zyx " in terms_of(texts + secret)
    repeats = [secret[0].upper(), secret[0].replace(" ", "  "), *secret[:4] * 50]
    assert not any("z" in term and "y" in term for term in terms_of(texts + repeats))
    assert " zyx " not in terms_of(texts + secret, sample_weight=np.append(np.full(104, 9), 0))


def test_common_runs_agree_with_counting_in_blocks_of_any_size(monkeypatch):
    monkeypatch.setattr(term_search, "_CELLS_AT_ONCE", 50)
    random = np.random.default_rng(0)
    texts = ["".join(random.choice([*"ab免\U0010ffff"], n % 70)) + "  " for n in range(80)]
    expected = Counter(run for t in texts for run in {t[at : at + 3] for at in range(len(t) - 2)})
    symbols = term_search.code_points("".join(texts))
    runs = term_search.common_runs(symbols, [*map(len, texts)], 3, 20)
    found = {"".join(map(chr, run)): n_texts for run, n_texts, _ in runs if run[0] != ord(" ")}
    assert found == {run: n for run, n in expected.items() if n >= 20}


@pytest.mark.parametrize("n_texts", [40, 3000])
def test_the_sample_holds_its_cap_however_long_the_texts(monkeypatch, n_texts):
    monkeypatch.setattr(vocabulary, "_MOST_CHARACTERS", 20_000)
    texts = [f"{at} " + "word " * (at % 3) for at in range(n_texts)]
    texts += [f"{at} " + "long " * 2000 for at in range(10)]
    sample = vocabulary._sample(texts, LOCAL)
    assert 19_000 < sum(map(len, sample)) <= 20_000
    assert len(sample) >= min(len(texts), 1000)


def test_a_large_column_gives_up_its_commonest_pieces_and_no_word(monkeypatch):
    texts = messages(300)[0]["message"].tolist()
    whole = terms_of(texts)
    counts = dict(zip(whole, find_terms(texts, whole).sum(axis=0), strict=True))
    monkeypatch.setattr(vocabulary, "_MOST_MATCHES", room := sum(counts.values()) * 3 // 4)
    kept = terms_of(texts)
    gone = set(whole) - set(kept)
    assert 0.9 * room < sum(map(counts.get, kept)) <= 1.01 * room
    assert not any(term[0] == term[-1] == " " for term in gone)
    assert min(map(counts.get, gone)) >= max(counts[term] for term in kept if term[-1] != " ")


def test_a_fold_does_not_count_the_rows_that_it_holds_out():
    X, _ = messages(100)
    X.loc[:4, "message"] += " zyx"
    schema, matrix = learn_schema(X)
    zyx = schema.derived_from(0)[schema.column(0).derived.index(" zyx ")]
    data = TreeData(schema, matrix, numbers(np.zeros(matrix.shape[0]), matrix.shape[0]))
    assert data.part(np.arange(100) < 90).X[:, [zyx]].sum() == 5
    copies = replace(data, X=matrix[np.r_[1, 1:100]])
    assert copies.part(np.arange(100) < 90).X[:, [zyx]].sum() == 0


def mixed_table(n=500):
    (X, y), random = messages(n), np.random.default_rng(2)
    X = X.assign(
        size=np.where(np.arange(n) % 9, random.normal(size=n).round(1), np.nan),
        colour=random.choice(np.array(["red", "green", "blue", None]), n),
        subject=messages(n, seed=3)[0]["message"],
        day=pd.date_range("2024", periods=n),
    )
    others = (X["size"] > 0) * 1 + X["colour"].isin(["blue", "red"]) + (X["day"].dt.day_of_week > 4)
    return X, (y == "spam") + others + X["subject"].str.contains("claim") + random.normal(
        size=n
    ) / 9


def test_several_texts_beside_other_columns_split_as_a_dense_matrix_does():
    X, y = mixed_table()
    schema, matrix = learn_schema(X)
    assert issparse(matrix)
    options = {"algorithm": "residual", "max_depth": 6, "n_estimators": 8, "learning_rate": 0.5}
    model = AdaBoostRegressor(**options).fit(X, y)
    dense = AdaBoostRegressor(**options, categorical_features=[2]).fit(matrix.toarray(), y)
    np.testing.assert_allclose(model.predict(X), dense.predict(encode(X, schema).toarray()))
    assert model.feature_importances_.min() > 0.01


def test_many_and_rare_levels_beside_text():
    X, y = mixed_table(900)
    shop = np.where(np.arange(900) < 40, np.arange(900) // 2 + 30, np.arange(900) % 30)
    X, y = X.assign(shop=shop.astype(str)).astype({"shop": "category"}), y + 2.0 * (shop % 2)
    model = AdaBoostRegressor(algorithm="residual", learning_rate=0.3, n_iter_no_change=5)
    assert model.fit(X[:700], y[:700], X_val=X[700:], y_val=y[700:]).score(X[700:], y[700:]) > 0.9


def test_the_cv_estimators():
    (X, y), (X_new, y_new) = messages(200), messages(100, seed=1)
    assert AdaBoostClassifierCV(max_estimators=20).fit(X, y).score(X_new, y_new) == 1
    model = AdaBoostRegressorCV(max_estimators=30).fit(X, (y == "spam") * 1.0)
    assert model.score(X_new, (y_new == "spam") * 1.0) > 0.9


def test_the_file_keeps_only_the_terms_in_use(tmp_path):
    (X, y), path = mixed_table(), tmp_path / "model.json"
    model = AdaBoostClassifier(algorithm="gentle", n_estimators=20).fit(X, y > 2.5)
    model.save(path)
    document = json.loads(path.read_text())
    kept = {at for at in model.schema_.derived if model.schema_.column(at).kind == "text"}
    assert kept
    assert kept <= set(document["trees"]["column"])
    for copy in (reweigh.load(path), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict_proba(X), model.predict_proba(X))
    document["model"]["schema"]["special"]["0"]["derived"][0] = ""
    path.write_text(json.dumps(document))
    with pytest.raises(reweigh.ModelFileError, match="not blank"):
        reweigh.load(path)


def test_a_warm_start_may_take_up_any_term():
    X, y = mixed_table()
    model = AdaBoostRegressor(algorithm="residual", n_estimators=2, warm_start=True).fit(X, y)
    model.set_params(n_estimators=9).fit(X, y)
    whole = AdaBoostRegressor(algorithm="residual", n_estimators=9).fit(X, y)
    assert model.schema_ == whole.schema_
    np.testing.assert_allclose(model.predict(X), whole.predict(X))


def test_explanations_name_the_terms_and_credit_the_column():
    X, y = messages(300)
    model = AdaBoostClassifier(algorithm="gentle", n_estimators=6).fit(X, y)
    whole, detailed = model.contributions(X), model.contributions(X, detailed=True)
    assert whole.shape == (300, 2)
    np.testing.assert_allclose(whole.sum(axis=1), model.decision_function(X))
    np.testing.assert_allclose(whole[:, 0], detailed[:, :-1].sum(axis=1))
    claim = [*map(model.schema_.name, range(model.schema_.n_features))].index(
        'message contains "claim"'
    )
    np.testing.assert_array_equal(detailed[:, claim] > 0, X["message"].str.contains("claim"))
    assert 'message contains "claim"' in str(model.scorecard())
    assert 'message lacks "' in str(model[0])


def test_sparse_columns_can_be_named(tmp_path):
    X, y = csr_array(np.eye(2)[[0, 1, 0, 1]]), [0, 1, 0, 1]
    model = AdaBoostClassifier().fit(X, y).set_feature_names(np.array(["ham", "spam"]))
    model.save(tmp_path / "model.json")
    loaded = reweigh.load(tmp_path / "model.json")
    assert "ham <= 0.5" in str(loaded[0])
    assert loaded.predict(X).tolist() == y
    with pytest.raises(ValueError, match="1 names for 2 columns"):
        model.set_feature_names(["ham"])
