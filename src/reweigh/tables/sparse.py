"""Bring sparse input into one form, in time and memory that follow its stored entries."""

from typing import Any

import numpy as np
from narwhals.dependencies import get_pandas
from scipy.sparse import csc_array, csr_array

from reweigh.model.schema import Column
from reweigh.runtime.collective import LOCAL, Communicator
from reweigh.tables.checks import Selected
from reweigh.tables.columns import COLLISIONS, Learned
from reweigh.tables.numeric import EXACT_INTEGERS, count_collisions, exact_floats, may_be_rounded


def canonical_rows(X: Any) -> csr_array:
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


def with_float_data(rows: csr_array) -> csr_array:
    """Convert the stored entries to floats. An offset would fill the gaps, so none is used."""
    data = exact_floats(rows.data)
    if data is None:
        data = rows.data.astype(np.float64)
    return rows if data is rows.data else csr_array((data, rows.indices, rows.indptr), rows.shape)


def learn_sparse(
    parts: list[csr_array], selected: Selected, comm: Communicator = LOCAL
) -> dict[int, Learned]:
    """Refuse categories and text, and find the columns whose distinct entries round together."""
    if selected.text:
        raise ValueError("Sparse input holds numbers only, so it cannot have text_features.")
    if selected.categorical:
        raise ValueError(
            "Sparse input cannot have categorical_features. One-hot encode those columns, "
            "or pass a dense table."
        )
    if comm.min(all(exact_floats(rows.data) is not None for rows in parts)):
        return {}
    dtype = comm.allreduce(np.result_type(*(rows.dtype for rows in parts)), np.promote_types)
    data = np.concatenate([rows.data for rows in parts], dtype=dtype)
    columns = np.concatenate([rows.indices for rows in parts])
    rounded = (np.abs(data) >= EXACT_INTEGERS) | (data != data.astype(np.float64))
    order = np.lexsort((data, columns))
    starts = np.searchsorted(columns[order], np.arange(parts[0].shape[1] + 1))
    return {
        at: (Column(), COLLISIONS)
        for at in comm.allreduce(np.unique(columns[rounded]), np.union1d).tolist()
        if count_collisions(data[order[starts[at] : starts[at + 1]]], 0, comm)
    }


def from_sparse_frame(frame: Any, dtypes: list) -> csc_array | None:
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
