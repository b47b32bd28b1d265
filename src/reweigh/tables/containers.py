"""Recognise a container and open it as a dense or a sparse table."""

from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_dataframe
from scipy.sparse import issparse

from reweigh.tables.cells import DenseTable, SparseTable, from_array
from reweigh.tables.frames import as_frame, open_frame, open_pandas, text_names
from reweigh.tables.numeric import exact_floats, may_be_rounded
from reweigh.tables.sparse import canonical_rows, from_sparse_frame


def open_table(X: Any) -> DenseTable | SparseTable:
    """Open any supported container, refusing those that are not a table with cells in it."""
    if isinstance(X, np.ndarray):
        return _open_array(X)
    if issparse(X):
        return _open_sparse(X)
    if isinstance(X, list | tuple):
        return _open_array(_stack_rows(X))
    if is_pandas_dataframe(X):
        dtypes = X.dtypes.tolist()
        if (sparse := from_sparse_frame(X, dtypes)) is not None:
            return _open_sparse(sparse, text_names(X.columns))
        table = open_pandas(X, dtypes)
    elif (frame := as_frame(X)) is not None:
        table = open_frame(frame)
    else:
        return _open_array(np.asarray(X))
    if 0 in table.shape:
        _check_shape(np.empty(table.shape))
    return table


def column_names(X: Any) -> tuple[str, ...] | None:
    """Give a data frame's column names, if all are strings."""
    frame = X if is_pandas_dataframe(X) else as_frame(X)
    return None if frame is None else text_names(frame.columns)


def _stack_rows(rows: list | tuple) -> np.ndarray:
    """Make an array of nested lists without turning numbers into text or rounding them."""
    array = np.asarray(rows)
    if array.dtype.kind in "biuc" or (array.dtype.kind == "f" and not may_be_rounded(array)):
        return array
    if array.dtype.kind in "Mm" and array.ndim == 2:  # as objects, nanoseconds become integers
        return np.array([list(row) for row in rows], dtype=object)
    return np.array(rows, dtype=object)


def _open_array(array: np.ndarray) -> DenseTable:
    if array.ndim == 1 and any(isinstance(item, str) for item in array[:1000]):
        array = array[:, None]  # a list of messages is one column
    masked = np.ma.is_masked(array)
    plain = np.asarray(array)
    _check_shape(plain)
    source = np.ma.array(plain, mask=np.ma.getmask(array)) if masked else plain
    return DenseTable(
        plain.shape,
        None,
        cells=lambda position: from_array(source[:, position]),
        matrix=lambda: None if masked else exact_floats(plain),
    )


def _open_sparse(X: Any, names: tuple[str, ...] | None = None) -> SparseTable:
    _check_shape(X)
    return SparseTable(X.shape, names, canonical_rows(X))


def _check_shape(X: Any) -> None:
    """Refuse, in scikit-learn's words, what is not two-dimensional, non-empty and real."""
    if X.ndim != 2 or 0 in X.shape or X.dtype.kind == "c":
        from sklearn.utils import check_array

        check_array(X, accept_sparse=True, dtype=None, ensure_all_finite=False)
        raise ValueError(f"X must have two dimensions, but its shape is {X.shape}.")
