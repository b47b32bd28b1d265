"""Recognise a container and open it as a dense or a sparse table.

Polars and Arrow are read through Narwhals, but pandas directly: Narwhals refuses its duplicate
names, knows nothing of its sparse columns, and judges an object column by its first hundred rows.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import get_pandas, get_pyarrow, is_pandas_dataframe
from scipy.sparse import csc_array, csr_array, issparse

from reweigh.tables.cells import (
    Cells,
    DenseTable,
    SparseTable,
    from_array,
    from_distinct,
    from_objects,
    from_present,
)
from reweigh.tables.numeric import exact_floats, may_be_rounded

# Below this many rows, hashing Python strings is quicker than starting a query.
_HASHED_ROWS = 2000
# Up to this many rows, taking cells out one by one is quicker than any call on a whole column.
_SINGLE_ROWS = 4
# Decimals of up to this many digits stay distinct in float64, with room for rounding.
FLOAT_DIGITS = 14
INTEGERS = {nw.Int8, nw.Int16, nw.Int32, nw.Int64, nw.UInt8, nw.UInt16, nw.UInt32, nw.UInt64}
FLOATING = {nw.Float32, nw.Float64}
Records = Sequence[Mapping[str, Any]]


def as_table(X: Any) -> DenseTable | SparseTable:
    """Open any supported container, refusing those that are not a table with cells in it."""
    if isinstance(X, DenseTable | SparseTable):
        return X
    if isinstance(X, np.ndarray):
        return _open_array(X)
    if issparse(X):
        return _open_sparse(X)
    if as_records(X):
        raise TypeError("Dicts are only for predicting. To fit, make a data frame of them.")
    if isinstance(X, list | tuple):
        return _open_array(_stack_rows(X))
    if is_pandas_dataframe(X):
        dtypes = X.dtypes.tolist()
        if (sparse := _from_sparse_frame(X, dtypes)) is not None:
            return _open_sparse(sparse, _text_names(X.columns))
        table = _open_pandas(X, dtypes)
    elif (frame := as_frame(X)) is not None:
        table = _open_frame(frame)
    else:
        return _open_array(np.asarray(X))
    if 0 in table.shape:
        _check_shape(np.empty(table.shape))
    return table


def as_records(X: Any) -> Records | None:
    """Recognise a dict, or a list of dicts."""
    if type(X) is dict or type(X) is np.ndarray:  # which need no slow test
        return [X] if type(X) is dict else None
    records = X if isinstance(X, list | tuple) else [X]
    # SciPy's DOK matrices are dicts too.
    return records if records and isinstance(records[0], Mapping) and not issparse(X) else None


def column_names(X: Any) -> tuple[str, ...] | None:
    """Give a data frame's column names, if all are strings."""
    frame = X if is_pandas_dataframe(X) else as_frame(X)
    return None if frame is None else _text_names(frame.columns)


def _stack_rows(rows: list | tuple) -> np.ndarray:
    """Make an array of nested lists without turning numbers into text or rounding them."""
    array = np.asarray(rows) if rows else np.empty((0, 0))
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
    """Convert to CSR with sorted indices and no duplicates, sharing memory where possible."""
    _check_shape(X)
    if X.format in ("csr", "csc") and X.nnz:  # SciPy builds these without a look at the indices
        indices, limit = X.indices[: X.nnz], X.shape[X.format == "csr"]
        if indices.min() < 0 or indices.max() >= limit or (X.indptr[1:] < X.indptr[:-1]).any():
            raise ValueError(f"The indices of the sparse X do not fit its shape, {X.shape}.")
    rows = X if isinstance(X, csr_array) else csr_array(X)
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return SparseTable(X.shape, names, rows)


def _check_shape(X: Any) -> None:
    """Refuse, in scikit-learn's words, what is not two-dimensional, non-empty and real."""
    if X.ndim != 2 or 0 in X.shape or X.dtype.kind == "c":
        from sklearn.utils import check_array

        check_array(X, accept_sparse=True, dtype=None, ensure_all_finite=False)
        raise ValueError(f"X must have two dimensions, but its shape is {X.shape}.")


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


def as_frame(X: Any) -> nw.DataFrame | None:
    """Wrap `X` in Narwhals if it is a data frame."""
    if isinstance(X, np.ndarray | list | tuple) or issparse(X):  # Narwhals is slow to say no
        return None
    if (arrow := get_pyarrow()) and isinstance(X, arrow.RecordBatch):
        X = arrow.table(X)
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("X is a lazy frame. Collect it first.")
    return frame if isinstance(frame, nw.DataFrame) else None


def _open_frame(frame: nw.DataFrame) -> DenseTable:
    """Open a Narwhals frame."""
    names = frame.columns

    def matrix() -> np.ndarray | None:
        types = {type(dtype) for dtype in frame.schema.values()}
        # Signed and unsigned 64-bit integers have no common type in NumPy.
        if not types <= (INTEGERS | FLOATING) - {nw.UInt64}:
            return None
        few = len(frame) <= _SINGLE_ROWS
        array = np.array(frame.rows(), np.float64) if few else frame.to_numpy()
        return _unless_rounded(array, has_integers=not types <= FLOATING)

    def cells(position: int) -> Cells:
        # Polars would take a name like "*" for a pattern.
        return _read_series(frame.get_column(names[position]).alias("cells"))

    return DenseTable(frame.shape, _text_names(names), cells, matrix, is_frame=True)


def _open_pandas(frame: Any, dtypes: list) -> DenseTable:
    """Open a pandas frame."""
    columns: list = []

    def matrix() -> np.ndarray | None:
        distinct = set(dtypes)
        if not all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in distinct):
            return None
        has_integers = any(dtype.kind in "iu" for dtype in distinct)
        return _unless_rounded(frame.to_numpy(np.result_type(*distinct)), has_integers)

    def cells(position: int) -> Cells:
        if not columns:
            columns.extend(series for _, series in frame.items())
        return _read_pandas(columns[position])

    return DenseTable(frame.shape, _text_names(frame.columns), cells, matrix, is_frame=True)


def _text_names(names: Iterable) -> tuple[str, ...] | None:
    """Keep column names that are strings, and refuse a mixture, as scikit-learn does."""
    names = tuple(names.tolist() if hasattr(names, "tolist") else names)
    types = set(map(type, names))
    if not any(issubclass(each, str) for each in types):
        return None
    if not all(issubclass(each, str) for each in types):
        raise TypeError(
            "Feature names are only supported if all input features have string names, but X's "
            f"are of the types {sorted(each.__name__ for each in types)}. Convert them, as with "
            "X.columns = X.columns.astype(str)."
        )
    return names if types == {str} else tuple(map(str, names))


def _unless_rounded(array: np.ndarray, has_integers: bool) -> np.ndarray | None:
    """Accept a frame's own conversion to an array, unless it may have rounded an integer."""
    if has_integers and array.dtype.kind == "f" and may_be_rounded(array):
        return None
    return exact_floats(array)


def _read_series(series: nw.Series) -> Cells:
    dtype = series.dtype
    if dtype == nw.Categorical and series.implementation.is_pyarrow():
        if series.to_native().type.ordered:
            whole = series.to_native().combine_chunks()
            codes = whole.indices.cast("int64").fill_null(-1).to_numpy()
            return _in_order(whole.dictionary.to_pylist(), codes)
        column, arrow = series.to_native(), get_pyarrow()
        if column.type.value_type == arrow.string_view():  # Polars exports it; Arrow cannot decode
            column = column.cast(arrow.dictionary(column.type.index_type, arrow.large_string()))
        decoded = nw.from_native(column.cast(column.type.value_type), series_only=True)
        return _read_series(decoded)._replace(categorical=True)
    if dtype in (nw.String, nw.Categorical, nw.Enum):
        return _as_text(_read_text(series), categorical=dtype != nw.String)
    if dtype.is_float() or dtype in (nw.Date, nw.Datetime, nw.Duration):
        if zone := getattr(dtype, "time_zone", None):
            series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return from_array(series.to_numpy())._replace(zone=zone)
    if type(dtype) in INTEGERS or dtype == nw.Boolean:
        if not series.null_count():
            return Cells(series.to_numpy())
        return from_present(series.drop_nulls().to_numpy(), series.is_null().to_numpy())
    if isinstance(dtype, nw.Decimal) and 0 <= dtype.scale <= FLOAT_DIGITS:
        floats = series.cast(nw.Float64).to_numpy()
        if not (np.abs(floats) >= 10.0 ** (FLOAT_DIGITS - dtype.scale)).any():
            return Cells(floats.round(dtype.scale))  # a library's cast may be off by a bit
    return from_objects(series.to_list())


def _read_text(series: nw.Series) -> Cells:
    if len(series) < _HASHED_ROWS or series.null_count() == len(series):
        return from_objects(series.to_list())
    if not series.implementation.is_polars():  # whose categories are quicker as they are
        series = series.cast(nw.String)
    distinct = series.unique().drop_nulls().to_list()
    positions = series.replace_strict(distinct, range(len(distinct)), return_dtype=nw.Int32)
    return from_distinct(distinct, positions.fill_null(-1).to_numpy())


def _in_order(levels: list, codes: np.ndarray) -> Cells:
    return from_distinct(levels, codes)._replace(categorical=True, ordered=True)


def _as_text(cells: Cells, categorical: bool) -> Cells:
    """Mark an empty column of a text dtype as categories, so that it takes text at `predict`."""
    return cells._replace(categorical=categorical or not cells.types())


def _read_pandas(series: Any) -> Cells:
    pandas, dtype = get_pandas(), series.dtype
    if isinstance(dtype, np.dtype):
        cells = from_array(series.values)  # which is quicker than to_numpy
        return _as_text(cells, categorical=False) if dtype.kind == "O" else cells
    if isinstance(dtype, pandas.SparseDtype):
        return from_array(series.to_numpy())
    array = series.array
    if getattr(dtype, "ordered", False):
        return _in_order(dtype.categories.tolist(), array.codes.astype(np.intp))
    if isinstance(dtype, pandas.ArrowDtype):
        return _read_series(nw.from_native(array.__arrow_array__(), series_only=True))
    if isinstance(dtype, pandas.DatetimeTZDtype):
        return from_array(array.tz_convert(None).to_numpy())._replace(zone=dtype.tz)
    if dtype.kind in "biuf":
        missing = array.isna()
        return from_present(array[~missing].to_numpy(dtype.numpy_dtype), missing)
    if len(array) <= _SINGLE_ROWS:
        cells = from_objects([array[row] for row in range(len(array))])
    else:
        positions, distinct = array.factorize()
        cells = from_distinct(distinct.tolist(), positions)
    return _as_text(cells, categorical=isinstance(dtype, pandas.CategoricalDtype))
