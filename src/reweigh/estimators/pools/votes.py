"""Reading what a pool says: a table of votes and scores, or classifiers that are asked."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.validation import _num_samples

from reweigh.learners.pool.votes import Votes, blank_codes, blank_matrix, class_numbers
from reweigh.model.schema import Column, Level, Schema
from reweigh.runtime.threads import blocks, thread_map
from reweigh.tables.categories import FEWEST_ROWS, learn_levels, to_codes
from reweigh.tables.cells import Cells, DenseTable, SparseTable, from_array
from reweigh.tables.columns import encode_column, learn_quantity, present_quantities
from reweigh.tables.containers import as_records, as_table
from reweigh.tables.encoding import missing_codes, without_codes
from reweigh.tables.numeric import FLOATS, spells_number
from reweigh.tables.records import RecordReader

_CELLS_AT_ONCE = 1 << 17


def named(estimators: Any) -> tuple[tuple[str, ...] | None, list[Any]]:
    """Split a list, a dict or (name, classifier) pairs into names and classifiers."""
    items = list(estimators.items() if isinstance(estimators, Mapping) else estimators)
    names = None
    if items and all(isinstance(item, tuple) and len(item) == 2 for item in items):
        names, items = tuple(str(name) for name, _ in items), [member for _, member in items]
    if not items:
        raise ValueError("estimators is empty. Give some classifiers, or None if X holds votes.")
    for position, member in enumerate(items):
        if not callable(getattr(member, "predict", member)):
            raise TypeError(f"estimators[{position}] has no predict method and cannot be called.")
    return names, items


def open_pool(X: Any, estimators: Any = None) -> DenseTable:
    """Open a table of votes, or one whose classifiers are each called when first read."""
    if estimators is not None:
        return _open_classifiers(X, *named(estimators))
    table = as_table(X)
    if isinstance(table, SparseTable):
        raise TypeError(
            "A table of votes cannot be sparse, as 0 may be a class. Pass a dense table, "
            "with NaN where a classifier abstains."
        )
    if type(X) is np.ndarray and X.dtype.kind in "biuf":  # no copy as floats is needed
        return table._replace(matrix=lambda: X)
    return table._replace(matrix=cache(table.matrix))


def vote_column(classes: np.ndarray) -> Column:
    """Describe a column of votes. A class's code is its number."""
    cells = from_array(classes)
    levels, _ = learn_levels(cells, np.full(len(classes), FEWEST_ROWS))
    return Column("category", levels, holds=tuple(cells.types()))


def learn_votes(table: DenseTable, classes: np.ndarray, n_threads: int) -> tuple[Schema, Votes]:
    """Tell the columns of votes from those of scores, and read both."""
    plain, voting = Schema(table.shape[1], table.names), vote_column(classes)
    levels = voting.categories
    codes, is_score = _read_codes(table, plain, np.arange(plain.n_columns), levels, n_threads)
    special = dict.fromkeys(np.flatnonzero(~is_score).tolist(), voting)
    scores = np.empty((is_score.sum(), table.shape[0]))
    (positions,) = is_score.nonzero()
    if positions.size and (floats := _floats(table)) is not None:
        scores[:], positions = floats.T[positions], positions[:0]
    for place, position in enumerate(positions.tolist()):
        with _naming(plain, position):
            cells = table.cells(position)
            if cells.values.dtype == object and not all(map(spells_number, cells.values)):
                raise ValueError(f"{_stray(cells, levels)}, and scores must be numbers")
            column = learn_quantity(present_quantities(cells, None))[0]
            scores[place] = encode_column(cells, column)
        if column != Column():
            special[position] = column
    return Schema(plain.n_columns, plain.names, special), Votes(codes, is_score, scores)


def encode_votes(
    table: DenseTable, schema: Schema, columns: np.ndarray, n_threads: int
) -> np.ndarray:
    """Give class numbers and scores, as a forest takes them. Only `columns` are read."""
    is_vote = np.array([schema.column(j).kind == "category" for j in columns.tolist()], bool)
    matrix = blank_matrix(*table.shape, has_scores=not is_vote.all())
    if (votes := columns[is_vote]).size:
        levels = schema.column(votes[0]).categories
        codes, has_stray = _read_codes(table, schema, votes, levels, n_threads)
        for position in votes[has_stray].tolist():
            with _naming(schema, position):
                stray = _stray(table.cells(position), levels)
                raise ValueError(f"it held votes in training, but {stray}")
        matrix[:, votes] = class_numbers(codes[:, : len(votes)])
    scores = columns[~is_vote]
    if scores.size and (floats := _floats(table)) is not None:
        is_plain = np.array([j not in schema.special for j in scores.tolist()])
        matrix[:, scores[is_plain]], scores = floats[:, scores[is_plain]], scores[~is_plain]
    for position in scores.tolist():
        with _naming(schema, position):
            matrix[:, position] = encode_column(table.cells(position), schema.column(position))
    for position in columns[~is_vote].tolist() if schema.missing_numbers else ():
        missing = missing_codes(schema, schema.column(position))
        matrix[:, position] = without_codes(matrix[:, position], missing)
    return matrix


def _open_classifiers(X: Any, names: tuple[str, ...] | None, members: list[Any]) -> DenseTable:
    records = as_records(X)
    if not (n_rows := _num_samples(records or X)):
        raise ValueError("X has no samples.")

    @cache
    def ask(position: int) -> Cells:
        member, rows = members[position], records or X
        if records and (columns := tuple(getattr(member, "feature_names_in_", ()))):
            rows = RecordReader(Schema(len(columns), columns), range(len(columns))).frame(records)
        answer = getattr(member, "predict", member)(rows)
        answer = answer.toarray() if issparse(answer) else answer
        # A copy, as members may share a buffer. As objects, a list of text keeps its None and NaN.
        answer = np.array(answer, object if isinstance(answer, Sequence) else None, subok=True)
        if answer.shape not in ((n_rows,), (n_rows, 1)):
            raise ValueError(
                f"a classifier must give one vote or score for each of the {n_rows} samples, "
                f"but this gave the shape {answer.shape}"
            )
        return from_array(answer.reshape(n_rows))

    return DenseTable((n_rows, len(members)), names, ask, matrix=lambda: None)


def _floats(table: DenseTable) -> np.ndarray | None:
    """Give the whole table, if its scores need no conversion."""
    numbers = table.matrix()
    return numbers if numbers is not None and numbers.dtype in FLOATS else None


def _read_codes(
    table: DenseTable,
    schema: Schema,
    columns: np.ndarray,
    levels: tuple[Level, ...],
    n_threads: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Give `Votes.codes` for some columns, and whether each holds a value that is no class."""
    n_rows, width = table.shape[0], len(columns)
    codes = blank_codes(n_rows, width, len(levels))
    numbers = None if isinstance(levels[0], str) else table.matrix()

    def by_rows(rows: slice) -> np.ndarray:
        assert numbers is not None
        block = numbers[rows] if width == table.shape[1] else numbers[rows][:, columns]
        found = np.zeros_like(block, codes.dtype)
        for code, level in enumerate(levels, 1):
            np.maximum(found, (block == level).view(np.uint8) * codes.dtype.type(code), out=found)
        codes[rows, :width] = found
        return np.zeros(width, bool) if found.min() else ((found == 0) & (block == block)).any(0)

    if numbers is not None:
        parts = blocks(n_rows, max(64, _CELLS_AT_ONCE // width))
        return codes, np.any(thread_map(by_rows, parts, n_threads), axis=0)
    has_stray = np.zeros(width, bool)
    for place, position in enumerate(columns.tolist()):
        with _naming(schema, position):
            cells = table.cells(position)
        found = np.nan_to_num(to_codes(cells, levels) + 1)
        codes[:, place], has_stray[place] = found, _strays(cells, found == 0).any()
    return codes, has_stray


def _strays(cells: Cells, uncoded: np.ndarray) -> np.ndarray:
    """Mark the values that are not missing, and are those of rows without a code."""
    return (cells.totals(uncoded) > 0) & (cells.values == cells.values)


def _stray(cells: Cells, levels: tuple[Level, ...]) -> str:
    strays = cells.values[_strays(cells, np.isnan(to_codes(cells, levels)))].tolist()
    shown = min(strays, key=spells_number, default=None)
    return f"{shown!r} is not one of the classes {list(levels[:10])}"


@contextmanager
def _naming(schema: Schema, position: int) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if type(error) not in (TypeError, ValueError):  # such as a member's NotFittedError
            error.add_note(f"This arose in column {schema.name(position)!r} of the pool.")
            raise
        raise type(error)(f"Cannot read column {schema.name(position)!r}: {error}") from error
