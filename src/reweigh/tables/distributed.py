"""Learn the schema of a table that lies in parts on several shards, as if it were one table.

Every shard makes the same calls with its own parts, of which it has at least one.
"""

from collections.abc import Iterable, Sequence
from functools import reduce
from operator import or_
from typing import Any, NamedTuple

import numpy as np

from reweigh.model.schema import MAX_LEVELS, Schema
from reweigh.runtime.collective import Communicator
from reweigh.tables.categories import count_repeats, distinct
from reweigh.tables.cells import TIME_KINDS, Cells, SparseTable, factorize
from reweigh.tables.checks import Selected
from reweigh.tables.columns import (
    Learned,
    learn_category,
    learn_quantity,
    looks_categorical,
    present_quantities,
)
from reweigh.tables.containers import open_table
from reweigh.tables.derived.text import is_free_text, learn_text
from reweigh.tables.derived.vocabulary import in_order
from reweigh.tables.encoding import assemble_schema, on_column
from reweigh.tables.sparse import learn_sparse

MAX_DISTINCT = 1_000_000


class _PartType(NamedTuple):
    """The types that one part of a column holds."""

    types: frozenset[str]
    dtype: np.dtype
    categorical: bool
    order: tuple | None  # the levels of an ordered dtype


class _ValueCounts(NamedTuple):
    """Distinct values, with the rows that hold each, counted as `count_repeats` does."""

    values: np.ndarray
    row_counts: np.ndarray


def learn_shared_schema(
    parts: Sequence[Any],
    categorical_features: Any,
    sample_weight: np.ndarray | None,
    comm: Communicator,
    text_features: Any = "auto",
) -> tuple[Schema, list[str]]:
    """Give the schema that `learn_schema` would learn from all the parts, and its warnings.

    `sample_weight` covers this shard's parts, end to end.
    """
    tables: list[Any] = list(map(open_table, parts))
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
        return assemble_schema(plain, learn_sparse([t.rows for t in tables], selected, comm))
    if not any(selected) and comm.min(all(table.matrix() is not None for table in tables)):
        return plain, []
    row_counts = _by_table(count_repeats(sample_weight, comm), tables)
    in_frame = comm.max(any(table.is_frame for table in tables))

    def learn(position: int) -> Learned:
        column = _column_parts(tables, row_counts, position)
        is_text = selected.is_text(position)
        if is_text or (is_text is None and is_free_text(column, comm)):
            return learn_text(column, comm)
        return _learn_column(column, selected.is_category(position), in_frame, comm)

    return assemble_schema(plain, {at: on_column(plain, at, learn) for at in range(n_columns)})


def with_new_terms(
    schema: Schema, parts: Sequence[Any], sample_weight: np.ndarray | None, comm: Communicator
) -> Schema:
    """Add the terms of these rows to a fitted model's, which are only those that it uses."""
    if not schema.text_columns:
        return schema
    tables: list[Any] = list(map(open_table, parts))
    if any(isinstance(t, SparseTable) or t.shape[1] != schema.n_columns for t in tables):
        return schema  # `encode` refuses these
    weights = _by_table(sample_weight, tables)

    def learn(position: int) -> tuple[str, ...]:
        column, _ = learn_text(_column_parts(tables, weights, position), comm)
        return in_order(schema.column(position).derived + column.derived)

    return schema.with_terms({at: on_column(schema, at, learn) for at in schema.text_columns})


def _by_table(per_row: np.ndarray | None, tables: list) -> list:
    ends = np.cumsum([table.shape[0] for table in tables])
    return [None] * len(tables) if per_row is None else np.split(per_row, ends[:-1])


def _column_parts(tables: list, weights: list, position: int) -> list:
    return [(table.cells(position), each) for table, each in zip(tables, weights, strict=True)]


def _learn_column(
    parts: list[tuple[Cells, np.ndarray | None]],
    chosen: bool | None,
    in_frame: bool,
    comm: Communicator,
) -> Learned:
    own = [
        _PartType(frozenset(c.types()), c.values.dtype, c.categorical, _order(c)) for c, _ in parts
    ]
    forms = _union(comm, own)
    order, *other_orders = {form.order for form in forms if form.types} or {None}
    if order and not other_orders and chosen is not False:
        dtype = _common_dtype(form.dtype for form in forms if form.types)
        return learn_category(Cells(np.array(order, dtype), None, True, True), None)
    zones = [cells.zone for cells, _ in parts if cells.types()]
    # A part in which every row is missing has whatever dtype its reader fell back on.
    filled = {form for form in forms if form.types}
    marked = all(f.categorical for f in filled) if filled else any(f.categorical for f in forms)
    dated = {form for form in forms if form.dtype.kind in TIME_KINDS}
    dtype = _common_dtype(form.dtype for form in filled or dated or forms)
    parts = [
        (Cells(cells.values.astype(dtype, copy=False), cells.positions, marked), counts)
        for (cells, counts), form in zip(parts, own, strict=True)
        if form.types
    ] or [(Cells(np.empty(0, dtype), np.empty(0, int), marked), None)]
    if chosen is None:
        only_text = all(form.types == {"text"} for form in filled)
        chosen = comm.max(any(looks_categorical(c, in_frame and only_text) for c, _ in parts))
    if chosen:
        own_counts = reduce(_add_counts, (_count_values(*part) for part in parts))
        distinct_values, row_counts = comm.allreduce(own_counts, _add_counts)
        return learn_category(Cells(distinct_values, None, marked), row_counts)
    values = [present_quantities(*part) for part in parts]
    dtype = _common_dtype(_union(comm, (each.dtype for each in values)))
    return learn_quantity(np.concatenate(values, dtype=dtype), zones, comm)


def _order(cells: Cells) -> tuple | None:
    return tuple(cells.values) if cells.ordered and cells.values.size <= MAX_LEVELS else None


def _union(comm: Communicator, items: Iterable) -> set:
    return comm.allreduce(set(items), or_)


def _common_dtype(dtypes: Iterable[np.dtype]) -> np.dtype:
    ordered = sorted(dtypes, key=str)  # so that every shard promotes them alike
    if len({TIME_KINDS.get(dtype.kind) for dtype in ordered}) > 1:
        raise ValueError("it mixes dates or durations with other values")
    return np.result_type(*ordered)


def _count_values(cells: Cells, row_counts: np.ndarray | None) -> _ValueCounts:
    cells = distinct(cells)
    if cells.values.size > MAX_DISTINCT:
        raise ValueError(
            f"it has over {MAX_DISTINCT:,} distinct values, which is the limit for categories on "
            "a cluster. If it is an id, leave it out; if free text, list it in text_features."
        )
    return _ValueCounts(cells.values, cells.totals(row_counts))


def _add_counts(first: _ValueCounts, second: _ValueCounts) -> _ValueCounts:
    values, row_counts = map(np.concatenate, zip(first, second, strict=True))
    cells = distinct(Cells(values))
    if values.dtype == object:
        found, positions = factorize(values.tolist())
        cells = Cells(np.array(found, dtype=object), positions)
    return _count_values(cells, row_counts)
