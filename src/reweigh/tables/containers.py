"""Recognise a container and open it as a dense or a sparse table."""

from typing import Any

import numpy as np
from narwhals.dependencies import get_pandas, is_pandas_dataframe
from scipy.sparse import csc_array, csr_array, issparse

from reweigh.tables.cells import DenseTable, SparseTable, from_array
from reweigh.tables.frames import as_frame, open_frame, open_pandas, text_names
from reweigh.tables.numeric import exact_floats, may_be_rounded


def as_table(X: Any) -> DenseTable | SparseTable:
    """Open any supported container, refusing those that are not a table with cells in it."""
    if isinstance(X, DenseTable | SparseTable):
        return X
    if isinstance(X, np.ndarray):
        return _open_array(X)
    if issparse(X):
        return _open_sparse(X)
    if isinstance(X, list | tuple):
        return _open_array(_stack_rows(X))
    if is_pandas_dataframe(X):
        dtypes = X.dtypes.tolist()
        if (sparse := _from_sparse_frame(X, dtypes)) is not None:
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
    return SparseTable(X.shape, names, _canonical_rows(X))


def _check_shape(X: Any) -> None:
    """Refuse, in scikit-learn's words, what is not two-dimensional, non-empty and real."""
    if X.ndim != 2 or 0 in X.shape or X.dtype.kind == "c":
        from sklearn.utils import check_array

        check_array(X, accept_sparse=True, dtype=None, ensure_all_finite=False)
        raise ValueError(f"X must have two dimensions, but its shape is {X.shape}.")


def _canonical_rows(X: Any) -> csr_array:
    """Convert to CSR with sorted indices and no duplicates, sharing memory where possible."""
    if X.format in ("csr", "csc") and X.nnz:  # SciPy builds these without a look at the indices
        _check_indices(X)
    rows = X if isinstance(X, csr_array) else csr_array(X)
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return rows


def _check_indices(X: Any) -> None:
    indices, limit = X.indices[: X.nnz], X.shape[X.format == "csr"]
    if indices.min() < 0 or indices.max() >= limit or (X.indptr[1:] < X.indptr[:-1]).any():
        raise ValueError(f"The indices of the sparse X do not fit its shape, {X.shape}.")


def _from_sparse_frame(frame: Any, dtypes: list) -> csc_array | None:
    """Gather a pandas frame if all its columns are sparse."""
    if not dtypes or not all(isinstance(dtype, get_pandas().SparseDtype) for dtype in dtypes):
        return None
    for name, dtype in zip(frame.columns, dtypes, strict=True):
        if dtype.kind not in "biuf" or get_pandas().isna(dtype.fill_value) or dtype.fill_value:
            raise ValueError(
                f"Column {name!r} is {dtype}, but a sparse table must hold numbers with gaps of 0. "
                "Change the fill value, or pass X.sparse.to_dense() to keep what the gaps mean."
            )
    # pandas' own to_coo would turn a mix of booleans and numbers into objects.
    arrays = [series.array for _, series in frame.items()]
    values = [array.sp_values for array in arrays]
    data = np.concatenate(values)
    if data.dtype.kind == "f" and may_be_rounded(data):
        data = np.concatenate(values, dtype=np.longdouble)
    indices = np.concatenate([array.sp_index.indices for array in arrays])
    return csc_array((data, indices, np.cumsum([0, *map(len, values)])), frame.shape)
