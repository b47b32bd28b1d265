"""Learn the schema of a training table, and convert tables to matrices by it."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from scipy.sparse import csr_array, hstack

from reweigh.caller import warn_caller
from reweigh.model.schema import Column, Schema
from reweigh.tables.categories import count_repeats
from reweigh.tables.cells import Cells, DenseTable, SparseTable
from reweigh.tables.checks import Selected, check_width
from reweigh.tables.columns import (
    Learned,
    count_unseen,
    encode_column,
    learn_column,
    looks_categorical,
)
from reweigh.tables.containers import open_table
from reweigh.tables.derived.dates import date_parts
from reweigh.tables.derived.text import is_free_text, learn_text, term_matrix
from reweigh.tables.numeric import FLOATS, Matrix
from reweigh.tables.sparse import learn_sparse, with_float_data

T = TypeVar("T")


def learn_schema(
    X: Any,
    categorical_features: Any = "from_dtype",
    sample_weight: np.ndarray | None = None,
    text_features: Any = "auto",
) -> tuple[Schema, Matrix]:
    """Work out how each column of a training table becomes numbers, and convert the table.

    Parameters
    ----------
    X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
        Never changed.
    categorical_features : "from_dtype", None, or array-like of int, str or bool
        The category columns: those of a categorical or text dtype, none, or those given by
        position, name or mask.
    sample_weight : ndarray of shape (n_rows,), optional
        Finite and not negative. It bears on which levels are common enough for a code.
    text_features : "auto", None, or array-like of int, str or bool
        The text columns: those that look like free text, none, or those given.

    Returns
    -------
    schema : Schema
    matrix : ndarray or csr_array of float32 or float64
        Equal to ``encode(X, schema)``. It may share memory with `X`.
    """
    table = open_table(X)
    n_rows, n_columns = table.shape
    if sample_weight is not None and len(sample_weight) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but sample_weight has {len(sample_weight)}.")
    plain = Schema(n_columns, table.names)
    selected = Selected.of(categorical_features, text_features, plain)
    learned: dict[int, Learned] = {}
    texts: dict[int, Cells] = {}
    if isinstance(table, SparseTable):
        learned, matrix = learn_sparse([table.rows], selected), with_float_data(table.rows)
    elif any(selected) or (matrix := table.matrix()) is None:
        row_counts = count_repeats(sample_weight)

        def learn(at: int) -> np.ndarray:
            cells = table.cells(at)
            is_text, is_category = selected.is_text(at), selected.is_category(at)
            if is_text or (is_text is None and is_free_text([(cells, row_counts)])):
                learned[at], texts[at] = learn_text([(cells, row_counts)]), cells
            else:
                if is_category is None:
                    is_category = looks_categorical(cells, table.is_frame)
                learned[at] = learn_column(cells, is_category, row_counts)
            return encode_column(cells, learned[at][0])

        matrix = _fill(table, plain, learn)
    schema, warnings = assemble_schema(plain, learned)
    for message in warnings:
        warn_caller(message)
    return schema, _with_derived(matrix, schema, texts)


def encode(
    X: Any, schema: Schema, estimator_name: str = "the model", most_unseen: float = 0.5
) -> Matrix:
    """Convert a table as its training table was converted. Columns are matched by position.

    Parameters
    ----------
    X : array-like, sparse matrix or data frame of shape (n_rows, schema.n_columns)
        Never changed.
    schema : Schema
    estimator_name : str
        Named in the error for a wrong number of columns.
    most_unseen : float
        The share of a column's rows that may have levels which training never saw, without a
        warning.

    Returns
    -------
    ndarray or csr_array of float32 or float64, of shape (n_rows, schema.n_features)
        NaN marks missing values and levels without a code. It may share memory with `X`.
    """
    if type(X) is np.ndarray and X.dtype in FLOATS and not schema.special:
        shape = X.shape
        if len(shape) == 2 and shape[0] and shape[1] == schema.n_columns and X.flags.aligned:
            return X
    table = open_table(X)
    check_width(table.shape[1], schema.n_columns, estimator_name)
    if isinstance(table, SparseTable):
        if schema.special:
            raise ValueError(
                f"Column {schema.name(min(schema.special))!r} did not hold plain numbers in "
                "training, so X cannot be sparse. Pass a dense table."
            )
        return with_float_data(table.rows)
    if not schema.special and (matrix := table.matrix()) is not None:
        return matrix

    texts: dict[int, Cells] = {}

    def convert(at: int) -> np.ndarray:
        cells, column = table.cells(at), schema.column(at)
        floats = encode_column(cells, column)
        if column.kind == "text":
            texts[at] = cells
        if n_unseen := count_unseen(cells, floats, column, most_unseen):
            warn_caller(
                f"Column {schema.name(at)!r} has levels that training never saw in {n_unseen:,} "
                f"of its {len(floats):,} rows. They count as missing."
            )
        return floats

    return _with_derived(_fill(table, schema, convert), schema, texts)


def on_column(schema: Schema, position: int, read: Callable[[int], T]) -> T:
    """Read the column at a position, and name it if that fails."""
    try:
        return read(position)
    except (TypeError, ValueError, OverflowError) as error:
        refusal = TypeError if isinstance(error, TypeError) else ValueError
        raise refusal(f"Cannot read column {schema.name(position)!r}: {error}") from None


def assemble_schema(plain: Schema, learned: dict[int, Learned]) -> tuple[Schema, list[str]]:
    """Add the columns that were learned to a schema. Also give their warnings, with their names."""
    special = {at: column for at, (column, _) in learned.items() if column != Column()}
    warnings = [f"Column {plain.name(at)!r} {text}." for at, (_, text) in learned.items() if text]
    return Schema(plain.n_columns, plain.names, special), warnings


def _with_derived(matrix: Matrix, schema: Schema, texts: dict[int, Cells]) -> Matrix:
    """Put the derived features after the table's own columns. Terms make the matrix sparse."""
    if not schema.derived:
        return matrix
    parts = [matrix] + [
        term_matrix(texts[at], column) if at in texts else date_parts(matrix[:, at], column)
        for at, column in sorted(schema.special.items())
        if column.derived
    ]
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.hstack(parts)
    return hstack([csr_array(part) for part in parts], format="csr")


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
