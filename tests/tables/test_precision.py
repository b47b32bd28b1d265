"""Large integers and fine times stay apart."""

from datetime import date, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from reweigh.tables import encode, learn_schema

STEPS = np.arange(60)


@pytest.mark.parametrize("start", [2**53, 2**63 - 60, -(2**63), 2**64 - 60])
@pytest.mark.parametrize(
    "container",
    [
        lambda values: np.array(values)[:, None],
        lambda values: [[value, 0.5] for value in values],
        lambda values: [[str(value)] for value in values],
        lambda values: [[Decimal(value)] for value in values],
        lambda values: pd.DataFrame({"a": values, "b": 0.5}),
        lambda values: pd.DataFrame({"a": pd.array([*np.array(values), None])}),
        lambda values: pl.DataFrame({"a": map(Decimal, values)}),
        lambda values: pl.DataFrame({"a": [*values, None], "b": 0.5}),
        lambda values: pa.table({"a": np.array(values), "b": STEPS / 2}),
    ],
)
def test_64_bit_integers_stay_exact(start, container):
    values = [start + step for step in range(60)]
    schema, matrix = learn_schema(container(values))
    assert [int(x) + schema.column(0).offset for x in matrix[:60, 0]] == values
    assert_array_equal(encode(container(values), schema), matrix)


def test_values_far_from_the_offset_do_not_wrap_around():
    schema = learn_schema((2**62 + STEPS)[:, None])[0]
    offset = schema.column(0).offset
    for value in (np.int64(-(2**63)), np.uint64(2**64 - 1), np.int8(3), 2.0**62):
        assert encode(np.array([[value]]), schema)[0, 0] == float(int(value) - offset)


@pytest.mark.parametrize(
    "values",
    [
        np.append(0, 2**62 + STEPS),
        np.array([0, 1, 2, 2**62]),
        *(np.datetime64("2025-01-01", unit) + STEPS for unit in ("Y", "D", "s", "us", "ns")),
        np.array([-(2**63) + 1, -1, 0, 1, 2**63 - 1], "M8[ns]"),
        np.array(
            ["0001-01-01", "2025-01-01", "2025-01-01T00:00:00.000001", "9999-12-31"], "M8[us]"
        ),
        (2**60 + STEPS).astype("m8[ns]"),
        np.array([Decimal(10**16) + Decimal(int(step)) / 100 for step in STEPS]),
    ],
)
def test_order_survives(values):
    for X in (values[:, None], [[value] for value in values]):
        assert (np.diff(learn_schema(X)[1][:, 0]) > 0).all()


def test_values_that_must_merge_are_reported():
    values = np.array([-(2**62), -(2**62) + 1, 0, 2**62, 2**62 + 1])
    frame = pd.DataFrame({"fine": np.arange(5.0), "wide": values})
    with pytest.warns(UserWarning, match="'wide' has distinct values"):
        learn_schema(frame)
    with pytest.warns(UserWarning, match="'wide' has distinct values"):
        learn_schema(frame.apply(pd.arrays.SparseArray, fill_value=0))
    with pytest.warns(UserWarning, match="'x1' has distinct values"):
        learn_schema(sparse.csr_array(np.c_[np.arange(5), values]))
    matrix = learn_schema(frame, sample_weight=np.array([0.0, 0, 0, 1, 1]))[1]
    assert matrix[4, 1] - matrix[3, 1] == 1


def test_an_instant_is_the_same_in_any_unit_zone_or_container():
    times = pd.date_range("2025-01-01", periods=60, freq="250ms")
    schema, matrix = learn_schema(pd.DataFrame({"t": times.tz_localize("UTC")}))
    tokyo = times.tz_localize("UTC").tz_convert("Asia/Tokyo")
    for same in (times.as_unit("ms"), times.as_unit("ns"), tokyo):
        frame = pd.DataFrame({"t": same})
        for X in (frame, frame.astype(object), pl.from_pandas(frame), pa.table(frame)):
            assert_array_equal(encode(X, schema), matrix)
    for midnight in (date(2025, 1, 1), datetime(2025, 1, 1, 9, tzinfo=ZoneInfo("Asia/Tokyo"))):
        for X in ([[midnight]], pl.DataFrame({"t": [midnight]})):
            assert_array_equal(encode(X, schema), matrix[:1])


@pytest.mark.parametrize("scale", [0, 2, 9])
def test_decimals_become_the_nearest_floats(scale):
    digits = np.random.default_rng(0).integers(-(10**13), 10**13, 500).tolist()
    decimals = [Decimal(number).scaleb(-scale) for number in digits]
    for container in (pa.table, pl.DataFrame, pd.DataFrame):
        assert learn_schema(container({"d": decimals}))[1][:, 0].tolist() == [*map(float, decimals)]


def test_times_that_share_no_unit_are_refused():
    with pytest.raises(ValueError, match=r"'x0'.*no one time unit"):
        learn_schema([[date(9999, 1, 1)], [pd.Timestamp(1)]])
