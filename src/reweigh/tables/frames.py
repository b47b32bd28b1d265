"""Read data frames: Polars and Arrow through Narwhals, pandas directly.

Narwhals refuses pandas' duplicate names, knows nothing of its sparse columns, and judges an
object column by its first hundred rows.
"""

from collections.abc import Iterable
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import get_pandas, get_pyarrow
from scipy.sparse import issparse

from reweigh.tables.cells import (
    Cells,
    DenseTable,
    factorize,
    from_array,
    from_distinct,
    from_objects,
    from_present,
)
from reweigh.tables.numeric import exact_floats, may_be_rounded

# Below this many rows, hashing Python strings is quicker than starting a query.
FEW_ROWS = 2000
# Up to this many rows, taking cells out one by one is quicker than any call on a whole column.
_SINGLE_ROWS = 4
# Decimals of up to this many digits stay distinct in float64, with room for rounding.
FLOAT_DIGITS = 14
INTEGERS = {nw.Int8, nw.Int16, nw.Int32, nw.Int64, nw.UInt8, nw.UInt16, nw.UInt32, nw.UInt64}
FLOATING = {nw.Float32, nw.Float64}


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


def open_frame(frame: nw.DataFrame) -> DenseTable:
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

    return DenseTable(frame.shape, text_names(names), cells, matrix, is_frame=True)


def open_pandas(frame: Any, dtypes: list) -> DenseTable:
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

    return DenseTable(frame.shape, text_names(frame.columns), cells, matrix, is_frame=True)


def text_names(names: Iterable) -> tuple[str, ...] | None:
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
        return _read_series(_decode_dictionary(series.to_native()))._replace(categorical=True)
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


def _decode_dictionary(column: Any) -> nw.Series:
    """Spell out an Arrow dictionary column, whose values may be of any type."""
    arrow = get_pyarrow()
    if column.type.value_type == arrow.string_view():  # Polars exports these; Arrow cannot decode
        column = column.cast(arrow.dictionary(column.type.index_type, arrow.large_string()))
    return nw.from_native(column.cast(column.type.value_type), series_only=True)


def _read_text(series: nw.Series) -> Cells:
    if len(series) < FEW_ROWS or series.null_count() == len(series):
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
    if dtype == np.dtype(object):
        return _as_text(from_array(series.to_numpy()), categorical=False)
    if isinstance(dtype, np.dtype | pandas.SparseDtype):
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
        cells = from_distinct(*factorize([array[row] for row in range(len(array))]))
    else:
        positions, distinct = array.factorize()
        cells = from_distinct(distinct.tolist(), positions)
    return _as_text(cells, categorical=isinstance(dtype, pandas.CategoricalDtype))
