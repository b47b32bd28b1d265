"""The schema that shards learn together is the one that a single machine learns."""

import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from functools import reduce
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array, vstack

from reweigh.runtime.collective import Communicator
from reweigh.tables import encode, learn_schema, learning, numeric

N = 600
CUTS = [0, 1, 40, 41, 300, 420, N]


class Thread(Communicator):
    def __init__(self, rank, parts, barrier):
        self.rank, self.parts, self.barrier, self.size = rank, parts, barrier, len(parts)

    def allreduce(self, part, combine):
        self.parts[self.rank] = part
        self.barrier.wait()
        parts = list(self.parts)
        self.barrier.wait()
        return reduce(combine, parts)


def together(parts, weights=None, categorical="from_dtype", size=3):
    slots, barrier = [None] * size, threading.Barrier(size, timeout=10)

    def learn(rank):
        weight = None if weights is None else np.concatenate(weights[rank::size])
        comm = Thread(rank, slots, barrier)
        return learning.learn_shared_schema(parts[rank::size], categorical, weight, comm)

    with ThreadPoolExecutor(size) as pool:
        first, *others = pool.map(learn, range(size))
    assert others == [first] * (size - 1)
    return first


def alone(X, weight=None, categorical="from_dtype"):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        schema, _ = learn_schema(X, categorical, weight)
    return schema, [str(each.message) for each in caught]


def test_dates_get_the_parts_that_no_one_shard_resolves():
    X = pd.DataFrame({"when": pd.date_range("2020", periods=N, freq="17h", tz="Europe/Paris")})
    schema, _ = together([X[:1], X[1:300], X[300:]])
    assert schema == alone(X)[0]
    assert schema.column(0).derived == ("weekday", "month", "hour")
    assert (
        together([X[:1], X[1:].assign(when=X["when"].dt.tz_convert("UTC"))], size=2)[0]
        .column(0)
        .clock
        is None
    )


def cut(X):
    return [X[start:stop] for start, stop in pairwise(CUTS)]


@pytest.fixture
def table():
    random, start = np.random.default_rng(0), np.datetime64("2020-01-01", "ns")
    far_pair = random.integers(-(2**62), 2**62, N)
    far_pair[[20, 350]] = 2**62, 2**62 + 1  # neighbours on different shards
    return pd.DataFrame(
        {
            "plain": random.normal(size=N),
            "rare": random.zipf(1.6, N).astype(str),
            "typed": pd.Categorical(random.integers(0, 40, N)),
            "digits": random.normal(size=N).round(4).astype(str),
            "late": pd.array([None] * 300 + list(random.choice(["a", "b"], 300)), "str"),
            "mixed": np.array([1.5] * 300 + ["x", "y"] * 150, object),
            "spelled": np.array([2] * 300 + ["3", "4.5"] * 150, object),
            "empty": np.full(N, None),
            "big": 2**60 + random.integers(0, 10**6, N),
            "big_late": np.append(np.arange(N - 1), 2**53 + 1),
            "outlier": np.append(2**60 + np.arange(N - 1), -(2**62)),
            "hashes": random.integers(-(2**63), 2**63, N),
            "far_pair": far_pair,
            "micros": (start + random.integers(0, 10**17, N)).astype("M8[us]"),
            "nanos": start + np.append(np.arange(N - 2), [10**18, 10**18 + 1]),
            "no_dates": np.full(N, np.datetime64("NaT", "s")),
            "decimals": [Decimal(10**20) + Decimal(int(i)) / 8 for i in random.permutation(N)],
        }
    )


@pytest.mark.parametrize("weights", [None, "whole", "one fraction"])
def test_every_kind_of_column(table, weights, monkeypatch):
    monkeypatch.setattr(numeric, "_VALUES_AT_ONCE", 250)
    weight = weights and np.random.default_rng(1).integers(0, 8, N).astype(float)
    if weights:
        weight[[20, 350, -2, -1]] = 1
        weight[40] = 0.5 if weights == "one fraction" else 0
    schema, warned = alone(table, weight)
    assert len(warned) >= (2 if weights == "whole" else 3)  # weights make the digits recur
    assert together(cut(table), weights and cut(weight)) == (schema, warned)


def test_spellings_and_zones_on_different_shards():
    words = pd.Series(["café", "l'eau"] * (N // 2))
    words[300:] = words[300:].str.normalize("NFD").str.replace("'", "\u2019")
    X = pd.DataFrame(
        {
            "level": words,
            "text": words + " is one of the words in row " + words.index.astype(str),
            "when": pd.date_range("1960", periods=N, freq="17h", tz="America/Denver"),
        }
    )
    schema, warned = together(cut(X))
    assert (schema, warned) == alone(X)
    assert schema.column(0).categories == ("café", "l'eau")
    assert not any("\u0301" in term or "\u2019" in term for term in schema.column(1).derived)
    assert schema.column(2).clock


def test_a_warm_start_adds_no_second_spelling():
    schema, _ = learn_schema(pd.DataFrame({"c": ["é", "a"] * 30 + ["once"]}))
    more = pd.DataFrame({"c": ["e\u0301", "b"] * 30})
    schema = learning.with_new_terms(schema, [more], None, Communicator())
    assert schema.column(0).categories == ("a", "b", "é")


def test_chosen_categories_and_arrays():
    X = np.random.default_rng(0).zipf(1.5, (N, 3)).astype(float)
    X[:50, 1] = np.nan
    for categorical in "from_dtype", [1], None:
        assert together(cut(X), None, categorical) == alone(X, None, categorical)
    text = np.append(X[:-1].astype(str), [["1", "2", "word"]], axis=0)
    assert list(together(cut(text))[0].special) == [2]
    assert together(cut(text)) == alone(text)


def test_parts_of_different_dtypes():
    columns = {
        "count": [[1, 2], [0.5, np.nan], [None, None]],
        "word": [[np.nan, np.nan], ["a", "a"], pd.Categorical(["b", "b"])],
        "level": [pd.Categorical([1, 1]), pd.Categorical([2, 2], [2, 3]), [None, None]],
        "time": [np.array([1, 2], "M8[s]"), np.array([1, 2], "M8[ms]"), [np.nan, np.nan]],
    }
    parts = [pd.DataFrame({name: columns[name][at] for name in columns}) for at in range(3)]
    whole = {
        "count": [1, 2, 0.5, None, None, None],
        "word": [None, None, "a", "a", "b", "b"],
        "level": pd.Categorical([1, 1, 2, 2, None, None]),
        "time": np.array([1000, 2000, 1, 2, "NaT", "NaT"], "M8[ms]"),
    }
    schema, matrix = learn_schema(pd.DataFrame(whole))
    assert together(parts) == (schema, [])
    np.testing.assert_array_equal(np.vstack([encode(part, schema) for part in parts]), matrix)


def test_sparse_entries_that_merge_across_shards():
    parts = [csr_array([[2**60 + at, 2**60 * at, 1]]) for at in range(3)]
    schema, warned = alone(vstack(parts))
    assert len(warned) == 1
    assert together(parts) == (schema, warned)


@pytest.mark.parametrize("weight", [1.0, 2.0])
@pytest.mark.parametrize("size", [1, 3])
def test_nan_in_a_part_of_floats_is_no_level_beside_a_part_of_text(weight, size):
    floats = pd.DataFrame({"c": [1.5, 1.5, np.nan, np.nan]})
    parts = [floats, floats, pd.DataFrame({"c": list("aabb")})]
    expected = alone(pd.concat(parts), np.full(12, weight))
    assert together(parts, [np.full(4, weight)] * 3, size=size) == expected


def test_refusals(monkeypatch):
    dates, numbers = pd.DataFrame({"a": np.array([1], "M8[s]")}), pd.DataFrame({"a": [1]})
    with pytest.raises(ValueError, match="column 'a': it mixes dates"):
        together([dates, numbers, numbers])
    with pytest.raises(ValueError, match="same columns"):
        together([numbers, numbers, numbers.rename(columns={"a": "b"})])
    monkeypatch.setattr(learning, "MAX_DISTINCT", 2)
    with pytest.raises(ValueError, match="column 'id': it has over 2 distinct values"):
        together([pd.DataFrame({"id": [word]}) for word in "abc"])
