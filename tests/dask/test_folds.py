"""A cluster holds out the rows that one machine does, for early stopping and for calibration."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from reweigh.dask import AdaBoostClassifier

pytestmark = pytest.mark.slow

N_ROWS = 600
DAYS = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(N_ROWS) // 5, "D")


def spread(data, edges=(1, 140, 140, 390)):
    """Cut a frame or a series into partitions, each with the types that a file of it would get."""
    ends = zip((0, *edges), (*edges, len(data)), strict=True)
    parts = [data.iloc[start:stop].infer_objects() for start, stop in ends]
    return dd.from_delayed(list(map(dask.delayed, parts)), meta=parts[0][:0], verify_meta=False)


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(N_ROWS, 3))).add_prefix("x")
    return X, X["x0"] + X["x1"] * X["x2"] + random.normal(size=N_ROWS) > 0


@pytest.fixture(params=[2, None], ids=["early stopping", "calibration"])
def model(request):
    return AdaBoostClassifier(n_estimators=12, max_depth=3, n_iter_no_change=request.param)


def held_out_differently(model, other, X):
    return not np.allclose(model.predict_proba(X), other.predict_proba(X))


KEYS = {
    "groups": {"groups": [f"patient {row % 53}" for row in range(N_ROWS)]},
    "groups that one partition reads as floats": {
        "groups": np.array([*np.arange(N_ROWS - 1) % 53, np.nan], object)
    },
    "times": {"times": np.random.default_rng(1).permutation(DAYS)},
    "times in a zone": {"times": DAYS.tz_localize("Europe/Paris").where(DAYS.day != 3)},
    "both": {"groups": np.arange(N_ROWS) // 9 % 40, "times": np.arange(N_ROWS) % 377},
}


@pytest.mark.parametrize("keys", KEYS.values(), ids=KEYS)
def test_groups_and_times(client, table, model, assert_same, keys):
    (X, y), keys = table, {name: pd.Series(values) for name, values in keys.items()}
    lazy = {name: spread(values, (200, 500)) for name, values in keys.items()}
    model.fit(spread(X), spread(y), **lazy)
    whole = {name: values.infer_objects() for name, values in keys.items()}
    assert_same(model, clone(model.to_local()).fit(X, y, **whole), X)
    assert held_out_differently(model, clone(model.to_local()).fit(X, y), X)


@pytest.mark.parametrize(
    ("days", "edges"),
    [
        (DAYS, (1, 140, 140, 390)),
        (DAYS[::150].repeat(150), (150, 300, 450)),
        (DAYS[:150:5].repeat(20)[::-1], range(20, N_ROWS, 20)),
    ],
    ids=["sorted", "one day on each worker", "one day in each partition"],
)
def test_a_frame_sorted_by_a_date(client, table, model, assert_same, days, edges):
    X, y = table[0].assign(day=days), table[1]
    model.fit(spread(X, edges), spread(y, edges))
    assert_same(model, clone(model.to_local()).fit(X, y), X)
    assert_same(model, clone(model.to_local()).fit(X, y, times=days), X)


def test_dates_that_are_sorted_only_on_each_worker(client, table, model, assert_same):
    days = DAYS[[0, 5, 30, 35, 10, 15, 2, 7]].repeat(75)[::-1].where(np.arange(N_ROWS) != 75)
    X, y = table[0].assign(day=days), table[1]
    model.fit(spread(X, (150, 300, 450)), y)
    assert_same(model, clone(model.to_local()).fit(X, y), X)


def test_a_frequency_table(client, model, assert_same):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.integers(4, size=(2000, 3))).add_prefix("x")
    rows = X.assign(y=X["x0"] + X["x1"] * X["x2"] + random.normal(0, 3, len(X)) > 4)
    counted = rows.value_counts(sort=False).reset_index()
    given = counted[X.columns], counted["y"], counted["count"]
    model.fit(*(spread(each, (1, 41, 80)) for each in given))
    assert_same(model, clone(model.to_local()).fit(*given), X)
