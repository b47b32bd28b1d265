"""Running exports for real, as docs/exporting.md says to. Each gives predictions and probabilities.

benchmarks/exports.py uses these too.
"""

import ctypes
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import duckdb
import numpy as np
import onnx
import pandas as pd
import postgres
import pyarrow as pa
import pytest
from sklearn.base import is_regressor

from reweigh.export import to_c, to_onnx, to_sql

COMPILER = shutil.which("cc") or shutil.which("gcc") or shutil.which("clang")
STRICT = ["-std=c99", "-O2", "-Wall", "-Wextra", "-Werror", "-pedantic"]


def frame(X):
    return X if isinstance(X, pd.DataFrame) else pd.DataFrame(X).add_prefix("x")


def two_parts(cells):
    """Split numbers or times into two doubles that add up to them exactly."""
    if cells.dtype.kind in "Mm":
        if getattr(cells.dtype, "tz", None):
            cells = cells.dt.tz_convert(None)
        per_second = np.timedelta64(1, "s") // np.timedelta64(1, cells.dt.unit)
        whole, rest = np.divmod(cells.to_numpy().view(np.int64), per_second)
        parts = np.column_stack([whole, rest / per_second])
    elif cells.dtype.kind in "iu":
        rest = cells % 2048
        parts = np.column_stack([(cells - rest).astype(float), rest.astype(float)])
    else:
        parts = np.column_stack([cells.astype(float), np.zeros(len(cells))])
    parts[cells.isna()] = np.nan
    return parts


def run_onnx(model, X, **signature):
    onnxruntime = pytest.importorskip("onnxruntime")
    graph, X = to_onnx(model, **signature), frame(X)
    onnx.checker.check_model(graph, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
    return (*session.run(None, onnx_feeds(model, session, X)), None)[:2]


def onnx_feeds(model, session, X):
    feeds = {}
    for wanted in session.get_inputs():
        if not model.schema_.special:
            feeds[wanted.name] = X.to_numpy(float)
        elif wanted.type == "tensor(string)":
            feeds[wanted.name] = X[wanted.name].astype(object).fillna("").to_numpy(object)
        else:
            parts = two_parts(X[wanted.name])
            feeds[wanted.name] = parts if len(wanted.shape) == 2 else parts.sum(axis=1)
        if wanted.type == "tensor(float)":
            feeds[wanted.name] = feeds[wanted.name].astype(np.float32)
    return feeds


def compile_c(source):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.c")
        path.write_text(source, "ascii")
        library = path.with_suffix(".so")
        subprocess.run(
            [COMPILER, *STRICT, "-shared", "-fPIC", path, "-o", library, "-lm"], check=True
        )
        return ctypes.CDLL(library)


def c_strings(library, name, count):
    return [text.decode() for text in (ctypes.c_char_p * count).in_dll(library, name)]


def c_rows(library, source, X):
    columns, rests = [], []
    for at, (_, cells) in enumerate(X.items()):
        if f"row[{at}] is text" in source:
            library.model_code.restype = ctypes.c_double
            texts = [text.encode() if isinstance(text, str) else None for text in cells]
            columns.append([library.model_code(at, text) for text in texts])
        elif f"Column {at} has more digits" in source:
            whole, rest = two_parts(cells).T
            columns.append(whole)
            rests.append(rest)
        else:
            unused = cells.dtype.kind == "O" and not pd.api.types.is_numeric_dtype(np.array(cells))
            columns.append(np.zeros(len(X)) if unused else two_parts(cells).sum(axis=1))
    texts = [at for at in range(X.shape[1]) if f"Column {at} is free text" in source]
    n_terms = ctypes.c_int32.in_dll(library, "model_row_length").value - len(columns + rests)
    assert bool(n_terms) == bool(texts)
    rows = np.column_stack([*columns, *rests, np.full((len(X), n_terms), np.nan)]).copy("C")
    for at in texts:
        for row, text in zip(rows, X.iloc[:, at], strict=True):
            given = text.encode() if isinstance(text, str) else None
            assert library.model_read_text(at, given, row.ctypes) == 0
    return rows


def run_c(model, X):
    library = compile_c(source := to_c(model))
    rows, predict = c_rows(library, source, frame(X)), library.model_predict
    if is_regressor(model):
        predict.restype = ctypes.c_double
        return np.array([predict(row.ctypes) for row in rows]), None
    n_classes = ctypes.c_int32.in_dll(library, "model_n_classes").value
    chances = np.empty((len(rows), n_classes))
    if "int *labels" in source:
        labels = np.empty(chances.shape, np.intc)
        for arguments in zip(rows, labels, chances, strict=True):
            predict(*(array.ctypes for array in arguments))
        return labels, chances
    chosen = [predict(row.ctypes, out.ctypes) for row, out in zip(rows, chances, strict=True)]
    assert chosen[0] == predict(rows[0].ctypes, None)
    return model.classes_[chosen], chances


def sqlite_of(X, table="data"):
    connection, X = sqlite3.connect(":memory:"), frame(X)
    names = ['"' + name.replace('"', '""') + '"' for name in [table, *X]]
    connection.execute(f"CREATE TABLE {names[0]} ({', '.join(names[1:])})")

    def stored(cell):
        if isinstance(cell, pd.Timedelta):
            return cell.value / 1e9
        return None if pd.isna(cell) else cell.isoformat() if hasattr(cell, "isoformat") else cell

    rows = [list(map(stored, row)) for row in X.astype(object).to_numpy().tolist()]
    connection.executemany(f"INSERT INTO {names[0]} VALUES ({', '.join('?' * X.shape[1])})", rows)
    return closing(connection)


def duckdb_of(X, table="data"):
    connection = duckdb.connect(config={"threads": 2})
    connection.register(table, pa.Table.from_pandas(frame(X), preserve_index=False))
    return connection


def postgresql_of(X, table="data"):
    return postgres.with_table(frame(X), table)


def run_query(model, X, connect, dialect):
    has_times = any(cells.dtype.kind in "Mm" for _, cells in frame(X).items())
    with connect(X) as connection:
        is_needed = has_times or model.schema_.text_columns or dialect == "postgresql"
        cursor = connection.execute(to_sql(model, dialect=dialect if is_needed else None))
        multilabel = cursor.description[0][0] != "prediction"
        rows = np.array(cursor.fetchall(), object)
    if multilabel:
        return tuple(np.hsplit(rows.astype(float), 2))
    return rows[:, 0], None if is_regressor(model) else rows[:, 1:].astype(float)


DATABASES = {
    "sqlite": sqlite_of,
    "duckdb": duckdb_of,
    **({"postgresql": postgresql_of} if postgres.INSTALLED else {}),
}
RUNTIMES = {
    **({"onnxruntime": run_onnx} if find_spec("onnxruntime") else {}),
    **({"c": run_c} if COMPILER else {}),
    **{name: partial(run_query, connect=each, dialect=name) for name, each in DATABASES.items()},
}


def on_thresholds(model, X, limit=200):
    """Copy rows, with cells set to a split's threshold and to the doubles on either side of it."""
    forest, schema, X = model._fitted.ensemble.forest, model.schema_, frame(X)
    nodes = [
        node for node in forest.splits if schema.source(forest.column[node]) not in schema.special
    ]
    nodes = np.random.default_rng(0).permutation(nodes)[:limit]
    rows = X.iloc[np.arange(3 * len(nodes)) % len(X)].reset_index(drop=True)
    rows = rows.astype({name: float for at, name in enumerate(X) if at not in schema.special})
    for at, node in enumerate(np.repeat(nodes, 3)):
        threshold = forest.threshold[node]
        rows.iloc[at, forest.column[node]] = np.nextafter(
            threshold, [-np.inf, threshold, np.inf][at % 3]
        )
    return rows if schema.names else rows.to_numpy()
