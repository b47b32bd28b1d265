"""Which columns are categories, which levels get codes, and how levels are matched."""

from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from reweigh import AdaBoostClassifier
from reweigh.model.schema import MAX_LEVELS
from reweigh.tables import encode, learn_schema

NAN = np.nan


def column(values, dtype=None):
    return pd.DataFrame({"c": pd.Series(values, dtype=dtype)})


def levels(values, weights=None):
    weights = None if weights is None else np.asarray(weights, dtype=float)
    return learn_schema(column(values), [0], weights)[0].column(0).categories


@pytest.mark.parametrize(
    "values",
    [
        list("YNYYNNYY"),
        ["sunny"] * 5 + ["overcast"] * 4 + ["rain"] * 5,
        list("abcd") * 10,
        [f"{zip_code:05}" for zip_code in range(1000)] * 50,
        ["common"] * 20_000 + list("abcdefg") * 7,
    ],
)
def test_levels_that_can_be_learned_keep_their_codes(values):
    assert levels(values) == tuple(sorted(set(values)))


def test_values_that_occur_once_get_no_codes():
    ids = [f"id{i}" for i in range(50)]
    with pytest.warns(UserWarning, match="'c' has levels too rare"):
        schema, matrix = learn_schema(column(ids))
    assert schema.column(0).categories == ()
    assert np.isnan(matrix).all()
    assert levels([*ids, *["unknown"] * 50]) == ("unknown",)


def test_only_the_commonest_levels_get_codes():
    values = np.repeat(np.arange(MAX_LEVELS + 5), [10] * 5 + [11] * MAX_LEVELS)
    with pytest.warns(UserWarning, match="over 10,000 levels"):
        assert levels(values) == tuple(range(5, MAX_LEVELS + 5))


@pytest.mark.parametrize("seed", range(10))
def test_whole_weights_are_repeats_and_other_weights_have_no_unit(seed):
    rng = np.random.default_rng(seed)
    values, weights = rng.integers(0, 3 + 2 * seed, 50), rng.integers(0, 6, 50)
    assert levels(values, weights) == levels(values.repeat(weights))
    assert levels(values, np.full(50, 1 / 50)) == levels(values)
    assert levels(values, weights / weights.sum()) == levels(values[weights > 0])


@pytest.mark.parametrize(
    "X",
    [
        column(["c", "new", None, "a"]),
        column(pd.Categorical(["c", "new", None, "a"], ["unused", "new", "c", "a"])),
        pl.DataFrame({"c": ["c", "new", None, "a"]}, {"c": pl.Categorical}),
        pl.DataFrame({"c": ["c", "new", None, "a"]}, {"c": pl.Enum(["new", "c", "a"])}),
        pa.table({"c": pa.array(["c", "new", None, "a"]).dictionary_encode()}),
        pa.table({"c": pa.array(["c", "new", None, "a"], pa.string_view())}),
        [["c"], ["new"], [None], ["a"]],
    ],
)
def test_codes_follow_the_levels_not_the_container(X):
    schema = learn_schema(column(pd.Categorical(list("cba") * 2, list("bca"))))[0]
    assert_array_equal(encode(X, schema)[:, 0], [2, NAN, NAN, 0])


def test_long_categorical_columns_are_read_like_short_ones():
    values = ["b", None, "a"] * 1000
    for X in (
        pl.DataFrame({"c": values}, {"c": pl.Categorical}),
        pl.DataFrame({"c": values}, {"c": pl.Enum(["z", "b", "a"])}),
        pa.table({"c": pa.array(values).dictionary_encode()}),
        pa.table({"c": pa.array(values, pa.large_string())}),
        pa.table(pl.DataFrame({"c": values}, {"c": pl.Categorical})),
        pl.DataFrame({"^c$": values}),
        pa.table({"c": pa.array([7, None, 3] * 1000).dictionary_encode()}),
    ):
        assert_array_equal(learn_schema(X)[1][:, 0], [1, NAN, 0] * 1000)


@pytest.mark.parametrize(
    ("trained", "given"),
    [
        (column([1, 2], "category"), np.array([[1.0], [2.0]])),
        (column([1.0, 2.0]), column([1, 2], "UInt8")),
        (column([False, True]), column([0.0, 1.0])),
        (column([0.1, 0.2], np.float32), column([0.1, 0.2])),
        (column([0.1, 0.2]), column([0.1, 0.2], np.float32)),
        (column([2**60, 2**60 + 1]), [[2**60], [2**60 + 1]]),
        (column(pd.cut([1, 7], [0, 5, 9]).astype(object)), column(pd.cut([1, 7], [0.0, 5.0, 9.0]))),
        (column([(1.0, 2.5), (3.0, 4.0)]), column([(1, np.float64(2.5)), (3, 4)])),
        (column([1.0, np.inf]), [[1], [np.inf]]),
        (
            column([date(2025, 1, 1), date(2025, 1, 2)]),
            column(["2025-01-01", "2025-01-02"], "M8[ns]"),
        ),
        (column([1000, 1500], "m8[ms]"), column([10**9, 15 * 10**8], "m8[ns]")),
    ],
)
def test_equal_values_are_one_level_in_any_dtype(trained, given):
    schema = learn_schema(pd.concat([trained, trained]), [0])[0]
    assert encode(given, schema).tolist() == [[0], [1]]


def test_a_column_may_mix_text_and_numbers():
    schema, matrix = learn_schema([["a"], [2], [1.5]] * 2)
    assert schema.column(0).categories == (1.5, 2, "a")
    assert matrix[:3, 0].tolist() == [2, 1, 0]
    only_numbers_are_common = learn_schema([[1], [1], ["rare"]])[0]
    assert np.isnan(encode([["rare"]], only_numbers_are_common)).all()


def test_dates_do_not_mix_with_other_values():
    with pytest.raises(ValueError, match=r"'x0'.*mixes dates"):
        learn_schema([[datetime(2025, 1, 1)], ["soon"]])


def test_text_given_for_numbered_categories_is_refused():
    with pytest.raises(ValueError, match=r"'c'.*held number values in training, not text"):
        encode(column(["1"]), learn_schema(column([1, 1], "category"))[0])


def test_a_warning_about_a_column_points_at_the_call_of_fit():
    X, y = column([str(price / 4) for price in range(50)]), np.arange(50) % 2
    with pytest.warns(UserWarning, match="seems to hold numbers|no better than chance") as caught:
        AdaBoostClassifier().fit(X, y)
    assert [each.filename for each in caught] == [__file__] * 2


def test_quantities_stored_as_text_are_not_dropped_in_silence():
    prices = [str(price / 4) for price in range(50)]
    for X in (column(prices), [[price] for price in [*prices, "?"]]):
        with pytest.warns(UserWarning, match="'(c|x0)' seems to hold numbers"):
            learn_schema(X)
    assert_array_equal(learn_schema(column(prices), None)[1][:, 0], np.arange(50) / 4)


@pytest.mark.parametrize(
    ("features", "positions"),
    [
        ("from_dtype", [1, 2]),
        (None, []),
        ([], []),
        ([0], [0]),
        (np.array([2, 0]), [0, 2]),
        (["b", "a"], [0, 1]),
        (pd.Index(["c"]), [2]),
        (np.array([True, False, True]), [0, 2]),
    ],
)
def test_categorical_features_chooses_the_columns(features, positions):
    X = pd.DataFrame({"a": [1, 1], "b": ["2", "2"], "c": pd.Categorical([3, 3])})
    schema, matrix = learn_schema(X, features)
    assert list(schema.special) == positions
    assert matrix[0].tolist() == [0 if j in positions else j + 1 for j in range(3)]


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ("auto", "must be 'from_dtype'"),
        ([0.5], "must be 'from_dtype'"),
        ([0, "c"], "must be 'from_dtype'"),
        ([1], "between 0 and 0"),
        ([-1], "between 0 and 0"),
        ([True, False], "mask of 2"),
        (["d"], r"lacks: \['d'\]"),
        (None, r"column 'c'.*'word'.*categorical_features"),
    ],
)
def test_bad_categorical_features_are_refused(features, message):
    with pytest.raises(ValueError, match=message):
        learn_schema(column(["word"]), features)


def test_names_need_a_frame():
    with pytest.raises(ValueError, match="X has no column names"):
        learn_schema(np.eye(2), ["a"])
