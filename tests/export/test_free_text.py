"""Exports find the same terms in a text as the model does."""

import sys

import numpy as np
import pandas as pd
import postgres
import pytest
from onnx import TensorProto
from runtimes import RUNTIMES
from texts import HOSTILE, WORDS, messages

from reweigh import AdaBoostClassifier, AdaBoostRegressor
from reweigh.export import ExportError, to_onnx, to_sql
from reweigh.export.derived import replacements

EXACT = [name for name in RUNTIMES if name != "onnxruntime"]


def hostile_table(n, seed):
    random = np.random.default_rng(seed)
    pieces = np.array([*HOSTILE, *WORDS[:5], *[" "] * 12, "   "], object)
    texts = ["".join(random.choice(pieces, at % 9)) if at % 40 else None for at in range(n)]
    X = pd.DataFrame({"it's": texts, "day": pd.date_range("2024", periods=n)})
    X = X.assign(message=messages(n, seed)[0]["message"], colour=random.choice(["r", "g"], n))
    return X, random.normal(size=n) + (X["day"].dt.day_of_week > 4) + (X["colour"] == "r")


@pytest.mark.parametrize("runtime", EXACT)
@pytest.mark.parametrize("depth", [1, 3])
def test_hostile_text_beside_other_columns(runtime, depth):
    options = {"n_estimators": 180 // depth, "max_depth": depth, "max_features": 0.2}
    model = AdaBoostRegressor(algorithm="residual", text_features=[0, 2], random_state=0, **options)
    model.fit(*hostile_table(400, seed=0))
    assert len(model.schema_.column(0).derived) > 30
    X, _ = hostile_table(300, seed=1)
    np.testing.assert_array_equal(RUNTIMES[runtime](model, X)[0], model.predict(X))


@pytest.mark.skipif(not postgres.INSTALLED, reason="needs PostgreSQL")
@pytest.mark.parametrize(("encoding", "word"), [("WIN1252", "Café"), ("WIN1251", "Чай")])
def test_text_in_a_database_that_is_not_unicode(encoding, word):
    X, _ = messages(200)
    y = np.arange(200) % 3
    X["message"] += np.array([f"\xa0{word}!", " FREE\u201d", " 茶 x"])[y]
    model = AdaBoostClassifier(max_depth=2, n_estimators=10).fit(X, y)
    with postgres.with_table(X[y < 2], "data", encoding) as connection:
        rows = connection.execute(to_sql(model, dialect="postgresql")).fetchall()
    assert [row[0] for row in rows] == y[y < 2].tolist()


@pytest.mark.parametrize("normalized", [False, True])
def test_replacing_characters_one_after_another_is_safe(normalized):
    table = dict(replacements(map(chr, range(sys.maxunicode + 1)), normalized))
    for old, new in table.items():
        assert len(new.encode()) <= 3 * len(old.encode())  # C allots that much
        assert all(table.get(each, each).strip() == each.strip() for each in new)


def test_onnx_declares_an_unused_text_column_as_strings():
    X = messages(100)[0].assign(size=np.arange(100))
    graph = to_onnx(AdaBoostClassifier().fit(X, X["size"] > 50), all_columns=True).graph
    assert graph.input[0].type.tensor_type.elem_type == TensorProto.STRING


def test_refusals_name_the_column():
    model = AdaBoostClassifier(n_estimators=3).fit(*messages(100))
    with pytest.raises(ExportError, match="'message' holds free text"):
        to_onnx(model)
    with pytest.raises(ExportError, match=r"'message' holds text.*Give a dialect"):
        to_sql(model)
