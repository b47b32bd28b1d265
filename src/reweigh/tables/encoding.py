"""Convert a table to a matrix of floats, by the schema that was learned from the training table."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from scipy.sparse import csr_array, hstack, issparse

from reweigh.caller import warn_caller
from reweigh.model.schema import Column, Schema
from reweigh.model.terms import normal_form
from reweigh.tables.cells import Cells, DenseTable, SparseTable
from reweigh.tables.checks import check_width
from reweigh.tables.columns import FEWEST_UNSEEN, encode_column, gained_levels
from reweigh.tables.containers import as_table
from reweigh.tables.dates import date_parts, on_clock
from reweigh.tables.numeric import FLOATS, Matrix, exact_floats, to_floats
from reweigh.tables.term_search import find_terms

T = TypeVar("T")


def encode(
    X: Any, schema: Schema, estimator_name: str = "the model", n_trained: float | None = 0
) -> Matrix:
    """Convert a table to floats of shape (n_rows, n_features). Columns are matched by position.

    NaN marks missing values and levels without a code. The result may share memory with `X`. It
    warns of more new levels than `n_trained` training rows lead it to expect, unless that is None.
    """
    if type(X) is np.ndarray and X.dtype in FLOATS and not schema.special:
        shape = X.shape
        if len(shape) == 2 and shape[0] and shape[1] == schema.n_columns and X.flags.aligned:
            return without_codes(X, schema.number_codes)
    table = as_table(X)
    check_width(table.shape[1], schema.n_columns, estimator_name)
    if isinstance(table, SparseTable):
        if schema.special:
            raise ValueError(
                f"Column {schema.name(min(schema.special))!r} did not hold plain numbers in "
                "training, so X cannot be sparse. Pass a dense table."
            )
        return _encode_sparse(table.rows, schema.number_codes)
    if not schema.special and (matrix := table.matrix()) is not None:
        return without_codes(matrix, schema.number_codes)

    derived: list[Matrix] = []

    def convert(at: int) -> np.ndarray:
        cells, column = table.cells(at), schema.column(at)
        floats = encode_column(cells, column, schema.normalized)
        floats = without_codes(floats, missing_codes(schema, column))
        if column.derived and column.kind == "text":
            derived.append(_term_matrix(cells, column, schema.normalized))
        elif column.derived:
            derived.append(date_parts(floats, column))
        if n_trained is not None and column.categories and len(floats) >= FEWEST_UNSEEN:
            _warn_of_new_levels(cells, floats, schema, at, n_trained)
        return floats

    parts = [_fill(table, schema, convert), *derived]
    if any(map(issparse, parts)):  # as terms are
        return hstack([csr_array(part) for part in parts], format="csr")
    return np.hstack(parts) if derived else parts[0]


def on_column(schema: Schema, position: int, read: Callable[[int], T]) -> T:
    """Read the column at a position, and name it if that fails."""
    try:
        return read(position)
    except (TypeError, ValueError, OverflowError) as error:
        refusal = TypeError if isinstance(error, TypeError) else ValueError
        raise refusal(f"Cannot read column {schema.name(position)!r}: {error}") from None


def missing_codes(schema: Schema, column: Column) -> list[float]:
    """Give the floats that a column's codes for a missing value are converted to."""
    if column.kind == "number":
        return [code - column.offset for code in schema.number_codes]
    if column.kind != "date" or not schema.missing_dates:
        return []  # as a level, a code has no place among the categories
    dates = on_clock(Cells(np.array(schema.missing_dates, "M8[s]")), column.clock)
    return to_floats(dates.values, column.offset).tolist()


def without_codes(floats: np.ndarray, codes: Sequence[float]) -> np.ndarray:
    """Give NaN in place of some codes, and leave the array as it is."""
    return np.where(np.isin(floats, codes), np.nan, floats) if codes else floats


def _warn_of_new_levels(
    cells: Cells, codes: np.ndarray, schema: Schema, at: int, n_trained: float
) -> None:
    if (n_without := np.count_nonzero(np.isnan(codes))) < FEWEST_UNSEEN:
        return
    is_level = cells.values == cells.values
    for word in schema.missing_levels if cells.values.dtype == object else ():
        is_level &= cells.values != word
    n_present = int(cells.totals(None)[is_level].sum())
    n_unseen = int(n_without - (len(codes) - n_present))
    if gained_levels(schema.column(at), n_unseen, n_present, n_trained):
        warn_caller(
            f"Column {schema.name(at)!r} has levels that training never saw in {n_unseen:,} "
            f"of its {len(codes):,} rows. They count as missing."
        )


def _encode_sparse(rows: csr_array, codes: Sequence[float]) -> Matrix:
    """Convert the stored entries to floats. An offset would fill the gaps, so none is used."""
    floats = exact_floats(rows.data)
    data = without_codes(rows.data.astype(np.float64) if floats is None else floats, codes)
    if data is not rows.data:
        rows = csr_array((data, rows.indices, rows.indptr), rows.shape)
    return without_codes(rows.toarray(), codes) if 0 in codes else rows


def _fill(table: DenseTable, schema: Schema, convert: Callable[[int], np.ndarray]) -> np.ndarray:
    """Gather converted columns, in float32 until one needs more, and name any that fails."""
    matrix = np.empty(table.shape, dtype=np.float32, order="F")
    for position in range(schema.n_columns):
        floats = on_column(schema, position, convert)
        if floats.itemsize > matrix.itemsize:
            narrow, matrix = matrix, np.empty_like(matrix, dtype=np.float64)
            matrix[:, :position] = narrow[:, :position]
            del narrow
        matrix[:, position] = floats
    return matrix


def _term_matrix(cells: Cells, column: Column, normalized: bool) -> csr_array:
    """Mark the terms that each row contains. A missing text contains none."""
    if not cells.types():
        return csr_array((cells.n_rows, len(column.derived)), dtype=bool)
    texts = [normal_form(str(x), True) if normalized else str(x) for x in cells.values.tolist()]
    return find_terms([*texts, ""], column.derived)[cells.positions]
