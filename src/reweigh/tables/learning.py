"""Learn the schema of a training table, which may lie in parts on several shards.

Every shard makes the same calls with its own parts. One machine is one shard with one part.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache, reduce
from operator import attrgetter, or_
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from scipy.sparse import csr_array

from reweigh.caller import warn_caller
from reweigh.model.schema import MAX_LEVELS, Clock, Column, Schema
from reweigh.model.terms import normal_form
from reweigh.runtime.collective import LOCAL, Communicator
from reweigh.tables import columns, vocabulary
from reweigh.tables.categories import distinct, normal_level, with_levels_of
from reweigh.tables.cells import TIME_KINDS, Cells, DenseTable, SparseTable, factorize, from_objects
from reweigh.tables.checks import Selected
from reweigh.tables.columns import Learned
from reweigh.tables.containers import as_table
from reweigh.tables.dates import clock_of, on_clock, with_date_parts
from reweigh.tables.encoding import encode, on_column
from reweigh.tables.numeric import EXACT_INTEGERS, Matrix, count_collisions, exact_floats

MAX_DISTINCT = 1_000_000
_PLAIN = Column()
NO_TERMS = (
    f"is left out: it is text, but no term is in {vocabulary.FEWEST_TEXTS} different rows of it"
)

Parts = Sequence[tuple[Cells, np.ndarray | None]]
"""A shard's parts of one column, each with its rows' weights. Rows of weight 0 play no part."""


class _PartType(NamedTuple):
    """The types that one part of a column holds."""

    types: frozenset[str]
    dtype: np.dtype
    categorical: bool
    order: tuple | None  # the levels of an ordered dtype
    clock: Clock | None

    @classmethod
    def of(cls, cells: Cells) -> "_PartType":
        order = tuple(cells.values) if cells.ordered and cells.values.size <= MAX_LEVELS else None
        types, clock = frozenset(cells.types()), clock_of(cells.zone)
        return cls(types, cells.values.dtype, cells.categorical, order, clock)


_ValueCounts = tuple[np.ndarray, np.ndarray]
"""Distinct values, with the rows that hold each, counted as `_column_reader` does."""


def learn_schema(
    X: Any,
    categorical_features: Any = "from_dtype",
    sample_weight: np.ndarray | None = None,
    text_features: Any = "auto",
) -> tuple[Schema, Matrix]:
    """Work out how each column of a training table becomes numbers, and convert the table."""
    table = as_table(X)
    if sample_weight is not None and len(sample_weight) != (n_rows := table.shape[0]):
        raise ValueError(f"X has {n_rows} rows, but sample_weight has {len(sample_weight)}.")
    if isinstance(table, DenseTable):  # so that each column is read only once
        table = table._replace(cells=cache(table.cells), matrix=cache(table.matrix))
    schema, warnings = learn_shared_schema(
        [table], categorical_features, sample_weight, LOCAL, text_features
    )
    for message in warnings:
        warn_caller(message)
    return schema, encode(table, schema, n_trained=None)


def learn_shared_schema(
    parts: Sequence[Any],
    categorical_features: Any,
    sample_weight: np.ndarray | None,
    comm: Communicator,
    text_features: Any = "auto",
) -> tuple[Schema, list[str]]:
    """Give the schema of all the shards' parts together, and its warnings.

    `sample_weight` covers this shard's parts, end to end.
    """
    tables: list[Any] = list(map(as_table, parts))
    layouts = _union(comm, ((t.shape[1], t.names, isinstance(t, SparseTable)) for t in tables))
    if len(layouts) > 1:
        raise ValueError(
            "The partitions of X must have the same columns in the same order, and be all dense "
            "or all sparse."
        )
    ((n_columns, names, is_sparse),) = layouts
    plain = Schema(n_columns, names)
    selected = Selected.of(categorical_features, text_features, plain)
    if is_sparse:
        return _assemble(plain, _learn_sparse([t.rows for t in tables], selected, comm))
    if not any(selected) and comm.min(all(table.matrix() is not None for table in tables)):
        return plain, []
    read = _column_reader(tables, sample_weight, comm)
    in_frame = comm.max(any(table.is_frame for table in tables))

    def learn(position: int) -> Learned:
        column, (is_category, is_text) = read(position), selected.at(position)
        are_plain = (not c.categorical and exact_floats(c.values) is not None for c, _ in column)
        if not (is_text or is_category) and comm.min(all(are_plain)):
            return _PLAIN, None
        if is_text or (is_text is None and _is_free_text(column, comm)):
            return _learn_text(column, comm)
        return _learn_column(column, is_category, in_frame, comm)

    return _assemble(plain, {at: on_column(plain, at, learn) for at in range(n_columns)})


def with_new_terms(
    schema: Schema, parts: Sequence[Any], sample_weight: np.ndarray | None, comm: Communicator
) -> Schema:
    """Add these rows' terms and levels to a fitted model's, which may be only those it uses."""
    lacking = [at for at, column in schema.special.items() if column.holds and column.uncoded]
    if not (schema.text_columns or lacking):
        return schema
    tables: list[Any] = list(map(as_table, parts))
    if any(isinstance(t, SparseTable) or t.shape[1] != schema.n_columns for t in tables):
        return schema  # `encode` refuses these
    read = _column_reader(tables, sample_weight, comm)

    def learn(position: int) -> tuple[str, ...]:
        column, _ = _learn_text(read(position), comm)
        return vocabulary.in_order(schema.column(position).derived + column.derived)

    def relearn(position: int) -> Column:
        found, _ = _learn_column(read(position), True, True, comm)
        return with_levels_of(schema.column(position), found)

    special = schema.special | {at: on_column(schema, at, relearn) for at in lacking}
    terms = {at: on_column(schema, at, learn) for at in schema.text_columns}
    return replace(schema, special=special).with_terms(terms)


def _column_reader(
    tables: list, weight: np.ndarray | None, comm: Communicator
) -> Callable[[int], Parts]:
    """Make a function that reads a column's parts, with the number of rows that each row counts as.

    Whole-number weights are repeats. Others have no unit, so a row counts once unless it weighs 0.
    """
    if weight is not None and not comm.min(np.array_equal(weight, np.rint(weight))):
        weight = np.sign(weight)
    ends = np.cumsum([table.shape[0] for table in tables])
    counts = [None] * len(tables) if weight is None else np.split(weight, ends[:-1])
    return lambda at: [(table.cells(at), each) for table, each in zip(tables, counts, strict=True)]


def _learn_column(parts: Parts, chosen: bool | None, in_frame: bool, comm: Communicator) -> Learned:
    own = [_PartType.of(cells) for cells, _ in parts]
    forms = _union(comm, own)
    # A part in which every row is missing has whatever dtype its reader fell back on.
    filled = {form for form in forms if form.types}
    dated = {form for form in forms if form.dtype.kind in TIME_KINDS}
    dtype = _common_dtype({form.dtype for form in filled or dated or forms})
    marked = all(f.categorical for f in filled) if filled else any(f.categorical for f in forms)
    order, clock = _shared({f.order for f in filled}), _shared({f.clock for f in filled})
    if order and chosen is not False:
        listed = Cells(np.array(order, dtype), categorical=True, ordered=True)
        return columns.learn_category(_merge_spellings(listed), None)
    parts = [
        (cells._replace(values=cells.values.astype(dtype, copy=False), categorical=marked), counts)
        for (cells, counts), form in zip(parts, own, strict=True)
        if form.types
    ] or [(Cells(np.empty(0, dtype), np.empty(0, int), marked), None)]
    if chosen is None:
        are_words = in_frame and all(form.types == {"text"} for form in filled)
        chosen = comm.max(any(columns.looks_categorical(c, are_words) for c, _ in parts))
    if chosen:
        own_counts = reduce(_add_counts, (_count_values(*part) for part in parts))
        levels, row_counts = comm.allreduce(own_counts, _add_counts)
        return columns.learn_category(_merge_spellings(Cells(levels, None, marked)), row_counts)
    values = [columns.present_quantities(on_clock(cells, clock), counts) for cells, counts in parts]
    dtype = _common_dtype(_union(comm, (each.dtype for each in values)))
    column, warning = columns.learn_quantity(joined := np.concatenate(values, dtype=dtype), comm)
    if column.kind == "date":
        column = with_date_parts(replace(column, clock=clock), joined, comm)
    return column, warning


def _merge_spellings(cells: Cells) -> Cells:
    """List each of some distinct levels in one spelling: the normal one, if that is among them."""
    if cells.values.dtype != object:
        return cells
    values = cells.values.tolist()
    if (normal := [*map(normal_level, values)]) == values:
        return cells
    levels, positions = factorize(normal)
    ranked = sorted(zip(normal, values, strict=True), key=lambda x: (x[0] == x[1], str(x[1])))
    spelling = dict(ranked)
    merged = np.array([spelling[level] for level in levels], object)
    return cells._replace(values=merged, positions=positions)


def _is_free_text(parts: Parts, comm: Communicator) -> bool:
    """Apply text_features="auto". A categorical dtype is taken at its word."""
    if not comm.max(any(not cells.categorical and "text" in cells.types() for cells, _ in parts)):
        return False
    if comm.sum(sum(cells.values.size for cells, _ in parts)) < vocabulary.FEWEST_STRINGS:
        return False  # which saves counting them
    return vocabulary.looks_like_text(_count_strings(parts), comm)


def _count_strings(parts: Parts) -> Counter[str]:
    """Count the rows that hold each value, as text."""
    rows: Counter[str] = Counter()
    for cells, weight in parts:
        if cells.types():
            totals = cells.totals(None if weight is None else weight > 0).astype(int).tolist()
            rows.update(dict(zip(map(str, cells.values.tolist()), totals, strict=True)))
    return +rows


def _learn_text(parts: Parts, comm: Communicator) -> Learned:
    """Describe a text column."""
    types = comm.allreduce({each for cells, _ in parts for each in cells.types()}, or_)
    if types and "text" not in types:
        raise ValueError(f"it is in text_features, but holds {max(types)} values")
    rows = _count_strings(parts)
    terms = vocabulary.learn_terms([normal_form(text, True) for text in rows], rows.total(), comm)
    return Column("text", derived=terms), None if terms else NO_TERMS


def _learn_sparse(
    parts: list[csr_array], selected: Selected, comm: Communicator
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
    indices = np.concatenate([rows.indices for rows in parts])
    rounded = (np.abs(data) >= EXACT_INTEGERS) | (data != data.astype(np.float64))
    order = np.lexsort((data, indices))
    starts = np.searchsorted(indices[order], np.arange(parts[0].shape[1] + 1))
    return {
        at: (_PLAIN, columns.COLLISIONS)
        for at in comm.allreduce(np.unique(indices[rounded]), np.union1d).tolist()
        if count_collisions(data[order[starts[at] : starts[at + 1]]], 0, comm)
    }


def _assemble(plain: Schema, learned: dict[int, Learned]) -> tuple[Schema, list[str]]:
    """Add the columns that were learned to a schema. Also give their warnings, with their names."""
    special = {at: column for at, (column, _) in learned.items() if column != _PLAIN}
    warnings = [f"Column {plain.name(at)!r} {text}." for at, (_, text) in learned.items() if text]
    return replace(plain, special=special, normalized=bool(special)), warnings


def _union(comm: Communicator, items: Iterable) -> set:
    return comm.allreduce(set(items), or_)


def _shared(found: set) -> Any:
    """Give what all the parts have in common, or None if they differ."""
    return next(iter(found)) if len(found) == 1 else None


def _common_dtype(dtypes: set[np.dtype]) -> np.dtype:
    if len({TIME_KINDS.get(dtype.kind) for dtype in dtypes}) > 1:
        raise ValueError("it mixes dates or durations with other values")
    return np.result_type(*sorted(dtypes, key=attrgetter("str")))  # alike on every shard


def _count_values(cells: Cells, row_counts: np.ndarray | None) -> _ValueCounts:
    cells = distinct(cells)
    return cells.values, cells.totals(row_counts)


def _add_counts(first: _ValueCounts, second: _ValueCounts) -> _ValueCounts:
    values, row_counts = map(np.concatenate, zip(first, second, strict=True))
    cells = distinct(from_objects(values.tolist()) if values.dtype == object else Cells(values))
    if cells.values.size > MAX_DISTINCT:
        raise ValueError(
            f"it has over {MAX_DISTINCT:,} distinct values, which is the limit for categories on "
            "a cluster. If it is an id, leave it out; if free text, list it in text_features."
        )
    return _count_values(cells, row_counts)
