"""pandas, Polars and Arrow tables."""

import subprocess
import sys
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from reweigh.model.schema import Schema
from reweigh.tables import encode, learn_schema

NAN = np.nan
DAY = 86_400
# Each column's cells, its kind, and the numbers that it becomes.
COLUMNS = {
    "float": ([0.1, None, -2.5], "number", [0.1, NAN, -2.5]),
    "int": ([3, None, 2**40], "number", [3, NAN, 2**40]),
    "bool": ([True, None, False], "number", [1, NAN, 0]),
    "decimal": ([Decimal("0.30"), None, Decimal("2.50")], "number", [0.3, NAN, 2.5]),
    "text": (["b", None, "a"], "category", [1, NAN, 0]),
    "bytes": ([b"b", None, b"a"], "category", [1, NAN, 0]),
    "date": ([date(1970, 1, 2), None, date(1969, 12, 31)], "date", [DAY, NAN, -DAY]),
    "moment": ([datetime(1970, 1, 2, 1), None, datetime(1970, 1, 1)], "date", [DAY + 3600, NAN, 0]),
    "span": ([timedelta(1), None, timedelta(seconds=-2)], "duration", [DAY, NAN, -2]),
    "clock": ([time(0, 1), None, time(1)], "duration", [60, NAN, 3600]),
}
CONTAINERS = {
    "arrow": lambda table: table,
    "batch": lambda table: table.to_batches()[0],
    "chunks": lambda table: pa.concat_tables([table[:1], table[1:]]),
    "polars": pl.from_arrow,
    "pandas": lambda table: table.to_pandas(),
    "nullable": lambda table: table.to_pandas().convert_dtypes(),
    "arrow-backed": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "objects": lambda table: pd.DataFrame(table.to_pydict(), dtype=object),
}
every_container = pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)


def mixed_table(repeats=2):
    return pa.table({name: cells * repeats for name, (cells, _, _) in COLUMNS.items()})


@every_container
@pytest.mark.parametrize("repeats", [2, 700])
def test_every_container_gives_the_same_schema_and_matrix(container, repeats):
    X = container(mixed_table(repeats))
    expected = np.transpose([numbers * repeats for _, _, numbers in COLUMNS.values()])
    schema, matrix = learn_schema(X)
    assert schema == learn_schema(mixed_table())[0]
    assert schema.names == tuple(COLUMNS)
    assert [schema.column(j).kind for j in range(len(COLUMNS))] == [c[1] for c in COLUMNS.values()]
    assert_array_equal(matrix, expected)
    for row in range(3):
        assert_array_equal(encode(X[row : row + 1], schema), expected[row : row + 1])


@every_container
def test_a_column_of_nulls_fits_any_kind_whatever_its_dtype(container):
    schema = learn_schema(mixed_table())[0]
    for dtype in [*mixed_table().schema.types, pa.null(), pa.dictionary(pa.int8(), pa.string())]:
        X = container(pa.table({name: pa.nulls(2, dtype) for name in COLUMNS}))
        assert np.isnan(encode(X, schema)).all()


@every_container
@pytest.mark.parametrize(
    ("trained", "given"),
    [
        ("float", "text"),
        ("float", "date"),
        ("text", "int"),
        ("text", "date"),
        ("date", "float"),
        ("date", "text"),
        ("date", "span"),
        ("span", "int"),
    ],
)
def test_a_column_of_another_kind_is_refused_by_name(container, trained, given):
    table = mixed_table()
    schema = learn_schema(pa.table({"age": table[trained]}))[0]
    with pytest.raises(ValueError, match="column 'age'"):
        encode(container(pa.table({"age": table[given]})), schema)


@every_container
@pytest.mark.parametrize("dtype", ["int8", "int64", "uint64", "float32", "bool"])
def test_frames_of_plain_numbers(container, dtype):
    table = pa.table({"a": np.array([0, 1], dtype), "b": np.array([-3, 2**24 + 1], np.int32)})
    assert learn_schema(container(table))[0] == Schema(2, ("a", "b"))
    assert encode(container(table), Schema(2)).tolist() == [[0, -3], [1, 2**24 + 1]]


def test_a_pandas_frame_of_floats_is_not_copied():
    X = pd.DataFrame(np.eye(3))
    assert np.shares_memory(learn_schema(X)[1], X.to_numpy())


@pytest.mark.parametrize(
    ("names", "kept"), [([0, 1], None), ([0.5, 1], None), (["a", "a"], ("a", "a"))]
)
def test_pandas_names_may_be_numbers_or_repeat(names, kept):
    X = pd.DataFrame([[5, "u"], [6, "u"]], columns=names, index=[7, 7])
    before = X.copy()
    schema, matrix = learn_schema(X)
    assert schema.names == kept
    assert matrix.tolist() == [[5, 0], [6, 0]]
    assert X.equals(before)


def test_pandas_intervals_are_categories_and_periods_are_dates():
    bins, months = pd.cut([1, 1, 7, 7], [0, 5, 9]), pd.period_range("1970-01", periods=4, freq="M")
    schema, matrix = learn_schema(pd.DataFrame({"bin": bins, "month": months}))
    assert schema.column(0).categories == ("(0, 5]", "(5, 9]")
    assert matrix[:, 1].tolist() == [0, 31 * DAY, 59 * DAY, 90 * DAY]


def test_a_sparse_frame_stays_sparse():
    X = pd.DataFrame({"a": [0, 2.5, NAN], "b": [True, False, False]})
    X = X.astype({"a": pd.SparseDtype(float, 0), "b": pd.SparseDtype(bool)})
    schema, matrix = learn_schema(X)
    assert schema.names == ("a", "b")
    assert type(matrix) is sparse.csr_array
    assert matrix.nnz == 3
    assert_array_equal(matrix.toarray(), [[0, 1], [2.5, 0], [NAN, 0]])


def test_sparse_gaps_of_nan_are_never_taken_for_zeros():
    X = pd.DataFrame({"a": pd.arrays.SparseArray([NAN, 1.0])})
    with pytest.raises(ValueError, match=r"Column 'a'.*to_dense"):
        learn_schema(X)
    assert_array_equal(learn_schema(X.assign(b=2))[1], [[NAN, 2], [1, 2]])


def test_lazy_frames_and_nested_columns_are_refused():
    with pytest.raises(TypeError, match="Collect"):
        learn_schema(pl.LazyFrame({"a": [1]}))
    with pytest.raises(TypeError, match=r"column 'a'.*not 'list'"):
        learn_schema(pl.DataFrame({"a": [[1], [2]]}))


def test_polars_needs_neither_pandas_nor_arrow():
    script = """
import sys
sys.modules.update(pandas=None, pyarrow=None)
import polars as pl
from reweigh.tables import learn_schema
n = pl.col("n")
X = pl.DataFrame({"n": [0, 1, None] * 1000}).with_columns(
    n.cast(dtype).alias(str(dtype))
    for dtype in (pl.String, pl.Boolean, pl.Date, pl.Datetime, pl.Duration, pl.Decimal(9, 2))
)
print(learn_schema(X)[1].shape, learn_schema(X.select(n))[1].shape)
"""
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b"(3000, 7) (3000, 1)"


@pytest.mark.parametrize(
    "frame",
    [
        *(
            pd.DataFrame({"x": pd.Series(levels * 3).astype("category")})
            for levels in (
                ["b", None, "a"],
                [0.1, NAN, 2.0],
                [2**60, 2**60 + 1, 3],
                [True, False, True],
                [1, "1", None],
                [pd.Timestamp("2020-01-01 00:00:00.000000001"), pd.NaT, pd.Timestamp("2021")],
                [pd.Interval(0, 1), None, pd.Interval(1, 2)],
            )
        ),
        pd.DataFrame({"x": pd.Categorical(np.array([0.1, NAN, 2.0] * 3, np.float32))}),
        pd.DataFrame({"x": pd.array(["b", None, "a"] * 3, "string")}),
        pd.DataFrame({"x": pd.PeriodIndex(["2020-01", None, "2021-03"] * 3, freq="M")}),
        pl.DataFrame({"x": pl.Series([0.1, None, 2.0] * 3, dtype=pl.Float32), "y": range(9)}),
        pl.DataFrame({"x": [2**60, None, 2**60 + 1] * 3, "y": [0.5] * 9}),
    ],
)
def test_a_lone_row_is_read_as_it_is_among_others(frame):
    schema, matrix = learn_schema(frame)
    assert len(np.unique(matrix[:, 0])) > 1
    for row in range(3):
        assert_array_equal(encode(frame[row : row + 1], schema), matrix[row : row + 1])
