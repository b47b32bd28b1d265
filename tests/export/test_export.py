"""Exports, run by onnxruntime, a C compiler and three databases, against the model itself."""

import sqlite3
import sys

import duckdb
import numpy as np
import pandas as pd
import pytest
from runtimes import (
    COMPILER,
    RUNTIMES,
    c_strings,
    compile_c,
    duckdb_of,
    on_thresholds,
    sqlite_of,
)
from sklearn import ensemble
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.naive_bayes import GaussianNB

from reweigh import (
    AdaBoostClassifier,
    AdaBoostClassifierCV,
    AdaBoostRegressor,
    PoolBoostClassifier,
    from_sklearn,
)
from reweigh.export import ExportError, to_c, to_onnx, to_sql
from reweigh.export.sql.query import Query

EXPORTS = [to_onnx, to_c, to_sql]
HOSTILE = [
    'a"; DROP TABLE data; --',
    "it's */ #error /* ??/",
    "line\nbreak\\",
    "naïve 数 😀",
    "{x} {{ m }} %s",
    "label",
    "v0",
    "t0_0",
    "select",
]
LOG_LINKS = ("poisson", "tweedie", "gamma")


def assert_exports_agree(model, X, runtimes=RUNTIMES):
    for name in runtimes:
        predicted, probabilities = RUNTIMES[name](model, X)
        if getattr(model, "loss", None) in LOG_LINKS:  # libraries round `exp` differently
            np.testing.assert_allclose(predicted.astype(float), model.predict(X), 1e-15, 0)
            continue
        assert predicted.tolist() == model.predict(X).tolist(), name
        if hasattr(model, "predict_proba"):
            expected = model.predict_proba(X)
            np.testing.assert_allclose(probabilities, expected, rtol=0, atol=1e-12, err_msg=name)


def mixed_table(n_rows=200):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=list("abc"))
    X["word"] = rng.choice(["p", "P", "q", "é", "pq", "z", "1", "11"], n_rows)
    X["grade"] = pd.Categorical(rng.choice([-3, 0, 0.1, 40, np.inf], n_rows))
    X["flag"] = rng.random(n_rows) < 0.5
    signal = (
        X.a * X.b + X.c + X.flag + 2 * X.word.isin(["p", "é", "11"]) - 2 * X.grade.isin([0.1, 40])
    )
    for name in ("a", "word", "grade"):
        X.loc[rng.random(n_rows) < 0.15, name] = None
    return X, signal.to_numpy() + rng.normal(size=n_rows) / 2


def with_edge_cases(model, X):
    odd = X[:12].astype({"grade": float})
    odd.loc[:3, "b"], odd.loc[2:5, "c"] = (
        [np.nan, np.inf, -np.inf, -0.0],
        [np.nan, 1e308, 5e-324, np.inf],
    )
    odd.loc[4:7, "word"] = ["unseen", "", " p", "Q"]
    odd.loc[8:11, "grade"] = [7.0, -0.0, float(np.float32(0.1)), -np.inf]
    rows = pd.concat([X, on_thresholds(model, X, 30), odd], ignore_index=True)
    return rows.astype({"grade": float, "flag": float})


def target(signal, task):
    return {
        "numbers": signal,
        "amounts": abs(signal),
        "two": np.where(signal > 0, "yes", "no"),
        "five": 10 * np.digitize(signal, [-1, 0, 1, 2]) - 7,
        "labels": np.column_stack([signal > 0, abs(signal) > 1]),
    }[task]


CLASSIFIERS = ["samme", "samme.r", "real", "gentle", "logit", "mh", "mada", "robust"]


@pytest.mark.parametrize(
    ("algorithm", "task", "options"),
    [
        *((name, "two", {"max_depth": 1 + at % 2 * 3}) for at, name in enumerate(CLASSIFIERS)),
        *((name, "five", {"max_depth": 3, "calibration": None}) for name in CLASSIFIERS),
        *((name, "five", {}) for name in ("samme", "samme.r", "gentle", "mh")),
        ("mh", "labels", {"max_depth": 2}),
        ("residual", "numbers", {}),
        ("residual", "numbers", {"loss": "quantile"}),
        *(("residual", "amounts", {"loss": loss}) for loss in LOG_LINKS),
        ("r2", "numbers", {"max_depth": 4, "n_estimators": 40}),
    ],
)
def test_every_algorithm(algorithm, task, options):
    X, signal = mixed_table()
    booster = AdaBoostRegressor if algorithm in ("r2", "residual") else AdaBoostClassifier
    model = booster(algorithm=algorithm, **{"n_estimators": 8} | options).fit(
        X, target(signal, task)
    )
    assert_exports_agree(model, with_edge_cases(model, X))


def test_a_tuned_model():
    X, y = load_iris(return_X_y=True)
    assert_exports_agree(AdaBoostClassifierCV(max_estimators=10, cv=2).fit(X, y), X)


def test_iris():
    X, y = load_iris(return_X_y=True)
    model = AdaBoostClassifier(random_state=0).fit(X, y)
    assert_exports_agree(model, np.vstack([X, on_thresholds(model, X)]))


@pytest.mark.parametrize("algorithm", ["residual", "r2"])
@pytest.mark.parametrize("unit", [1e-70, 1e70])
def test_thresholds_and_targets_of_any_size(algorithm, unit):
    sizes = [
        5e-324,
        1e-310,
        1e-200,
        1e-9,
        1 / 3,
        1,
        1 + 2**-52,
        1.7e9,
        1.7e9 + 1,
        1e39,
        1e308,
        np.inf,
    ]
    X = np.array([*sizes, *np.negative(sizes), np.nan])[:, None]
    y = unit * np.random.default_rng(0).permutation(len(X))
    model = AdaBoostRegressor(algorithm=algorithm, max_depth=None, n_estimators=2).fit(X, y)
    assert_exports_agree(model, np.vstack([X, on_thresholds(model, X)]))


@pytest.mark.parametrize("connect", [sqlite3.connect, duckdb.connect])
def test_sql_reads_numbers_back_to_the_last_bit(connect):
    rng = np.random.default_rng(0)
    any_bits = rng.integers(0, 0x7FF << 52, 300).view(float)
    numbers = [
        *any_bits.tolist(),
        *rng.normal(size=300).round(7).tolist(),
        5e-324,
        -sys.float_info.max,
    ]
    connection = connect(":memory:")
    query = f"SELECT {', '.join(map(Query.number, numbers))}"
    assert connection.execute(query).fetchone() == (*numbers,)
    connection.close()


@pytest.mark.parametrize(
    "cells",
    [
        pd.date_range("1969-12-20", periods=24, freq="D"),
        pd.date_range("9999-12-01", periods=24, freq="h", unit="s"),
        pd.date_range("2025-01-01 23:59:59.999999990", periods=24, freq="ns"),
        pd.date_range("1969-12-31 23:59:59.9990", periods=24, freq="100us", unit="us"),
        pd.date_range("2025-03-30 00:59:59", periods=24, freq="250ms", tz="Europe/Paris"),
        pd.timedelta_range("-3s", periods=24, freq="250ms"),
        pd.array(2**62 + np.arange(24), "Int64"),
        pd.array(-(2**60) - np.arange(24), "Int64"),
    ],
    ids=lambda cells: f"{cells.dtype} {cells[0]}",
)
def test_times_and_long_integers(cells):
    X = pd.DataFrame({"when": cells})
    X.loc[5, "when"] = None
    model = AdaBoostRegressor(max_depth=None).fit(X[::2], np.arange(12.0))
    assert len(set(model.predict(X))) == 12  # and each odd row lies on a threshold
    has_nanoseconds = np.any(getattr(cells, "nanosecond", 0))  # which PostgreSQL cannot store
    assert_exports_agree(model, X, RUNTIMES.keys() - ({"postgresql"} if has_nanoseconds else set()))


@pytest.mark.parametrize("tz", ["UTC", None])
def test_sqlite_reads_time_zones_as_databases_write_them(tz):
    start = "2024-03-31 20:00:00.25"
    X = pd.DataFrame({"day": pd.date_range(start, periods=1000, freq="100s", tz=tz)})
    model = AdaBoostRegressor(max_depth=None).fit(X, np.arange(1000.0))
    zones = ["", "Z", "z", " UTC", "+02", "+0200", "+02:00", " -0330", "-03:30", "+2", "+5:45"]
    zones += ["+00:53:28", " +0200 UTC", " GMT+0100", "+15:00", "-00"]
    clocks = [" 10:00:00", "T10:07", "t10:07:30,3", " 10:07:30.2"]
    texts = [f"2024-04-01{clock}{zone}" for clock in clocks for zone in zones]
    east = [0, 0, 0, 0, 120, 120, 120, -210, -210, 120, 345, 53 + 28 / 60, 120, 60, 900, 0]
    east = np.multiply(east, tz is not None)  # a model without a zone takes local times
    minutes = np.subtract.outer([600, 607, 607.505, 607.5 + 0.2 / 60], east).ravel()
    times = [*(pd.Timestamp("2024-04-01") + pd.to_timedelta(minutes, "min")), "2024-04-01"]
    unreadable = [f"2024-04-01 10:00:00{zone}" for zone in (" CEST", "+", "+020", "+02x", "+99")]
    rows = pd.DataFrame({"day": [*texts, " 2024-04-01 ", *unreadable, "", "soon"]})
    expected = model.predict(pd.DataFrame({"day": pd.to_datetime([*times, *[None] * 7])}))
    with sqlite_of(rows) as connection:
        found = connection.execute(to_sql(model, dialect="sqlite")).fetchall()
    assert [row[0] for row in found] == expected.tolist()
    assert len(set(expected)) > (10 if tz else 2)


@pytest.mark.skipif(not COMPILER, reason="needs a C compiler")
def test_c_compiles_where_nan_is_no_constant():
    """As in some Windows SDKs."""
    X, signal = mixed_table()
    source = to_c(AdaBoostRegressor(max_depth=6, n_estimators=3).fit(X, signal))
    shim = '#include <stdint.h>\n#undef NAN\n#define NAN strtod("NAN", NULL)'
    assert "levels[]" in source
    assert compile_c(source.replace("#include <stdint.h>", shim)).model_predict


def test_hostile_names_levels_and_labels_stay_text():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({name: rng.choice(HOSTILE, 300) for name in HOSTILE})
    X[HOSTILE[0]] = rng.normal(size=300)
    model = AdaBoostClassifier(max_depth=5, n_estimators=5).fit(X, rng.choice(HOSTILE, 300))
    assert model.feature_importances_.all()
    assert_exports_agree(model, X)
    assert [output.name for output in to_onnx(model).graph.output] == ["label_", "probabilities"]
    if COMPILER:
        library = compile_c(to_c(model, name="spam2"))
        assert c_strings(library, "spam2_columns", 9) == HOSTILE
        assert c_strings(library, "spam2_classes", 9) == sorted(HOSTILE)
    for connect, table in [(sqlite_of, HOSTILE[0]), (sqlite_of, "Stage1"), (duckdb_of, "stage0")]:
        with connect(X, table) as connection:
            cursor = connection.execute(to_sql(model, table=table, keep=HOSTILE[:2]))
            names = [*HOSTILE[:2], "prediction", *(f"p({label})" for label in sorted(HOSTILE))]
            assert [column[0] for column in cursor.description] == names
            assert [list(row[:2]) for row in cursor.fetchall()] == X[
                HOSTILE[:2]
            ].to_numpy().tolist()


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        (np.array([False, True]), [False, True]),
        (np.array([-2.0, 3.0], np.float32), [-2, 3]),
        (np.array([3, 2**62]), [3, 2**62]),
        (np.array(["2020-01-01", "2021-01-01"], "M8[D]"), ["2020-01-01", "2021-01-01"]),
    ],
)
def test_labels_keep_their_type_or_become_text(classes, expected):
    X = np.array([[0.0], [1]])
    model = AdaBoostClassifier().fit(X, classes)
    for name in RUNTIMES.keys() - {"c"}:
        assert RUNTIMES[name](model, X)[0].tolist() == expected


@pytest.mark.filterwarnings("ignore:The first weak learner", "ignore:Boosting stopped")
@pytest.mark.parametrize(
    ("booster", "y"),
    [
        (AdaBoostClassifier, [4] * 6),
        (AdaBoostClassifier, [0, 1] * 3),
        (AdaBoostClassifier, [0, 1, 2] * 2),
        (AdaBoostClassifier, [0, 1, 1] * 2),
        (AdaBoostRegressor, [0.5, 1, 7] * 2),
    ],
)
def test_models_without_a_split_and_tied_classes(booster, y):
    X = np.ones((6, 2))
    assert_exports_agree(booster().fit(X, y), X)


def test_a_tree_deeper_than_a_parser_can_nest():
    X, y = np.eye(150) * (-1) ** np.arange(150), 2.0 ** np.arange(150)
    model = AdaBoostRegressor(max_depth=None, n_estimators=1).fit(X, y)
    assert model[0].tree_.max_depth > 30
    assert_exports_agree(model, X)


@pytest.mark.parametrize("task", ["five", "numbers"])
def test_more_rounds_than_sql_allows_terms_in_a_sum(task):
    X, signal = mixed_table()
    X = X[["b", "c"]]
    if task == "numbers":
        original = ensemble.AdaBoostRegressor(
            n_estimators=1100, learning_rate=0.002, random_state=0
        )
        model = from_sklearn(original.fit(X, signal))  # in which every round has a say
    else:
        model = AdaBoostClassifier(n_estimators=1100, max_depth=2, calibration="train")
        model.fit(X, target(signal, task))
    assert model.best_iteration_ > 1000
    assert_exports_agree(model, X[:30])


def test_sql_on_untidy_tables():
    X = pd.DataFrame({"x": [-1.0, 1, np.nan] * 4, "word": ["a"] * 6 + ["A"] * 6})
    y = np.array([1.0, 2, 3] * 2 + [4, 5, 6] * 2)
    query = to_sql(AdaBoostRegressor(max_depth=None).fit(X, y))
    with sqlite_of(X, "other") as connection:
        connection.execute("CREATE TABLE data (x TEXT, word TEXT COLLATE NOCASE)")
        connection.execute(
            "INSERT INTO data VALUES ('-1', 'a'), ('1.0', 'A'), ('', 'a'), ('?', 'A')"
        )
        assert connection.execute(query).fetchall() == [(1,), (5,), (3,), (6,)]
        connection.execute("ALTER TABLE data RENAME word TO other")
        with pytest.raises(sqlite3.OperationalError, match="no such column"):
            connection.execute(query)
    with duckdb_of(X, "other") as connection:
        connection.execute("CREATE TABLE data (x FLOAT, word TEXT COLLATE NOCASE)")
        connection.execute("INSERT INTO data VALUES ('NaN', 'a'), (-1, 'A'), (1, 'a')")
        assert connection.execute(query).fetchall() == [(3,), (4,), (2,)]
        connection.execute("ALTER TABLE data ALTER word TYPE ENUM('a', 'A')")
        assert connection.execute(query).fetchall() == [(3,), (4,), (2,)]
        connection.execute("ALTER TABLE data ALTER word TYPE BOOLEAN USING word = 'a'")
        with pytest.raises(duckdb.BinderException):
            connection.execute(query)


def test_a_kept_column_does_not_reorder_the_rows():
    X = pd.DataFrame({"v0": [3.0, 1, 2]})
    query = to_sql(AdaBoostRegressor().fit(X, [5, 6, 7]), keep="v0")
    for connect in (sqlite_of, duckdb_of):
        with connect(X) as connection:
            assert connection.execute(query).fetchall() == [(3, 5), (1, 6), (2, 7)]


@pytest.mark.parametrize("algorithm", ["r2", "residual"])
def test_duckdb_keeps_the_order_of_many_rows(algorithm):
    X = np.random.default_rng(0).normal(size=(150_000, 1))
    model = AdaBoostRegressor(algorithm=algorithm, n_estimators=3).fit(X[:200], X[:200, 0])
    assert_exports_agree(model, X, ["duckdb"])


def fit_on(cells, y=(0, 0, 1, 1), name="c"):
    return AdaBoostClassifier().fit(pd.DataFrame({name: cells}), list(y))


@pytest.mark.parametrize("export", EXPORTS)
def test_what_no_target_takes(export):
    X, y = load_iris(return_X_y=True)
    with pytest.raises(NotFittedError):
        export(AdaBoostClassifier())
    with pytest.raises(ExportError, match="own trees"):
        export(AdaBoostClassifier(GaussianNB(), n_estimators=2).fit(X, y))
    with pytest.raises(ExportError, match="from_sklearn"):
        export(ensemble.AdaBoostClassifier(n_estimators=2).fit(X, y))
    with pytest.raises(ExportError, match="members are not trees"):
        export(PoolBoostClassifier([lambda X: X[:, 2]], calibration=None).fit(X, y == 1))
    for levels in (["a", 1], [2**60, 2**60 + 1], pd.to_datetime(["2020-01-01", "2021-01-01"])):
        with pytest.raises(ExportError, match=r"column 'c'.*Make them text"):
            export(fit_on(pd.Categorical(levels).repeat(2)))


@pytest.mark.parametrize("labels", [["ham", "sp'am"], [False, True], [-1, 1], [7, 30, 100]])
def test_a_pool_over_a_table(labels):
    rng, n_rows = np.random.default_rng(0), 200
    y = rng.integers(len(labels), size=n_rows)
    said = np.where(
        rng.random((4, n_rows)) < [[0.7], [0.1], [0.7], [0.6]], y, (y + 1) % len(labels)
    )
    votes = pd.DataFrame(np.take(labels, said.T), columns=["a", "liar", "shy", "d"])
    votes = votes.astype(object if isinstance(labels[0], str) else float)
    score, wild = y + rng.normal(size=(2, n_rows))
    X = votes.assign(score=score, wild=np.where(wild > 0.5, np.inf, -np.inf))
    for name in ("shy", "score"):
        X.loc[rng.random(n_rows) < 0.3, name] = None
    model = PoolBoostClassifier(reuse=True).fit(X, np.take(labels, y))
    assert {2, 4, 5} < set(model.members_)
    silent = X[:1].map(lambda _: np.nan).astype(X.dtypes)
    assert_exports_agree(model, pd.concat([X, on_thresholds(model, X), silent], ignore_index=True))


def test_what_one_target_cannot_take():
    numbers, words = [1, 2, 3, 4], list("aabb")
    twins = AdaBoostClassifier().fit(pd.DataFrame({"a": numbers, "A": numbers}), words)
    for export, model, options, reason in [
        (to_sql, twins, {}, "letter case"),
        (to_sql, fit_on(pd.date_range("2020", periods=4)), {}, "Give a dialect"),
        (to_sql, fit_on(numbers), {"dialect": "oracle"}, "'sqlite', 'duckdb'"),
        (to_sql, fit_on(numbers, name="a\0b"), {}, "NUL"),
        (to_sql, fit_on(numbers, name=""), {}, "empty"),
        (to_sql, fit_on(numbers), {"keep": [f"k{at}" for at in range(2000)]}, "allows 2000"),
        (to_c, fit_on(["a\0b", "a\0b", "a", "a"]), {}, "NUL"),
        (to_c, fit_on(numbers), {"name": "a; b"}, "name in C"),
        (to_onnx, fit_on(words, name=""), {}, "non-empty"),
    ]:
        with pytest.raises(ExportError, match=reason):
            export(model, **options)


def test_without_onnx_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "reweigh.export.onnx_graph", raising=False)
    with pytest.raises(ImportError, match="pip install onnx"):
        to_onnx(fit_on([1, 2, 3, 4]))


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("first", ["red", pd.Timestamp("2024"), 2**60 + 1, 1.5])
def test_a_model_without_a_split_gives_its_constant(runtime, first):
    X = pd.DataFrame({"first": [first] * 8, "second": "blue"})
    model = AdaBoostRegressor(algorithm="residual", n_estimators=2).fit(X, np.arange(8.0))
    assert RUNTIMES[runtime](model, X)[0].tolist() == [3.5] * 8


def test_postgresql_is_told_not_to_compile_and_keeps_names_apart():
    X, long = np.arange(8)[:, None], "é" * 30
    model = AdaBoostClassifier().fit(X, [f"{long}a", f"{long}b"] * 4)
    assert "SET jit = off" in to_sql(model, dialect="postgresql").splitlines()[0]
    model.fit(X, [f"{long}xa", f"{long}xb"] * 4)
    with pytest.raises(ExportError, match="keeps 63 bytes of a name"):
        to_sql(model, dialect="postgresql")
