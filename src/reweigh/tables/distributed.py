"""Learn the schema of a table that lies in parts on several shards, as if it were one table.

Every shard makes the same calls with its own parts, of which it has at least one.
"""

from collections.abc import Iterable, Sequence
from functools import reduce
from operator import or_
from typing import Any, NamedTuple

import numpy as np

from reweigh.model.schema import Column, Schema
from reweigh.runtime.collective import Communicator
from reweigh.tables.categories import count_repeats, distinct
from reweigh.tables.cells import TIME_KINDS, Cells, factorize
from reweigh.tables.checks import select_categorical
from reweigh.tables.columns import (
    MERGED,
    learn_category,
    learn_quantity,
    looks_categorical,
    present_quantities,
)
from reweigh.tables.containers import open_table
from reweigh.tables.encoding import as_warnings, on_column
from reweigh.tables.numeric import count_merges
from reweigh.tables.sparse import refuse_categories
from reweigh.tables.table import EXACT_INTEGERS, SparseTable, exact_floats

MAX_DISTINCT = 1_000_000


class _Form(NamedTuple):
    """What one part of a column is like."""

    types: frozenset[str]
    dtype: np.dtype
    categorical: bool


class _Tally(NamedTuple):
    """Distinct values, with the number of rows that hold each, and that those stand for."""

    values: np.ndarray
    rows: np.ndarray
    row_counts: np.ndarray


def learn_shared_schema(
    parts: Sequence[Any],
    categorical_features: Any,
    sample_weight: np.ndarray | None,
    comm: Communicator,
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
    selected = select_categorical(categorical_features, plain)
    if is_sparse:
        refuse_categories(selected)
        merged = _merged_columns([table.rows for table in tables], comm)
        return plain, as_warnings(plain, dict.fromkeys(merged, MERGED))
    if not selected and comm.min(all(table.matrix() is not None for table in tables)):
        return plain, []
    counts, ends = count_repeats(sample_weight, comm), np.cumsum([t.shape[0] for t in tables])
    row_counts = [None] * len(tables) if counts is None else np.split(counts, ends[:-1])
    in_frame = comm.max(any(table.is_frame for table in tables))

    def learn(position: int) -> tuple[Column, str | None]:
        cells = [table.cells(position) for table in tables]
        chosen = None if selected is None else position in selected
        return _learn_column(list(zip(cells, row_counts, strict=True)), chosen, in_frame, comm)

    learned = {at: on_column(plain, at, learn) for at in range(n_columns)}
    special = {at: column for at, (column, _) in learned.items() if column != Column()}
    concerns = {at: concern for at, (_, concern) in learned.items() if concern}
    return Schema(n_columns, names, special), as_warnings(plain, concerns)


def _learn_column(
    parts: list[tuple[Cells, np.ndarray | None]],
    chosen: bool | None,
    in_frame: bool,
    comm: Communicator,
) -> tuple[Column, str | None]:
    own = [_Form(frozenset(c.types()), c.values.dtype, c.categorical) for c, _ in parts]
    forms = _union(comm, own)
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
        tally = comm.allreduce(reduce(_add, (_tally(*part) for part in parts)), _add)
        return learn_category(Cells(tally.values, None, marked), tally.row_counts, tally.rows)
    values = [present_quantities(*part) for part in parts]
    dtype = _common_dtype(_union(comm, (each.dtype for each in values)))
    return learn_quantity(np.concatenate(values, dtype=dtype), comm)


def _union(comm: Communicator, items: Iterable) -> set:
    return comm.allreduce(set(items), or_)


def _common_dtype(dtypes: Iterable[np.dtype]) -> np.dtype:
    ordered = sorted(dtypes, key=str)  # so that every shard promotes them alike
    if len({TIME_KINDS.get(dtype.kind) for dtype in ordered}) > 1:
        raise ValueError("it mixes dates or durations with other values")
    return np.result_type(*ordered)


def _tally(cells: Cells, row_counts: np.ndarray | None) -> _Tally:
    cells = distinct(cells)
    if cells.values.size > MAX_DISTINCT:
        raise ValueError(
            f"it has over {MAX_DISTINCT:,} distinct values, which is the limit for categories on "
            "a cluster. If it is an id or free text, leave it out."
        )
    return _Tally(cells.values, cells.totals(None), cells.totals(row_counts))


def _add(first: _Tally, second: _Tally) -> _Tally:
    values, rows, row_counts = map(np.concatenate, zip(first, second, strict=True))
    cells = distinct(Cells(values))
    if values.dtype == object:
        found, positions = factorize(values.tolist())
        cells = Cells(np.array(found, dtype=object), positions)
    return _tally(cells, row_counts)._replace(rows=cells.totals(rows))


def _merged_columns(parts: list[Any], comm: Communicator) -> list[int]:
    """List the columns of a sparse table in which distinct entries round to the same float."""
    dtype = _common_dtype(_union(comm, (rows.dtype for rows in parts)))
    if comm.min(all(exact_floats(rows.data) is not None for rows in parts)):
        return []
    data = np.concatenate([rows.data for rows in parts], dtype=dtype)
    columns = np.concatenate([rows.indices for rows in parts])
    rounded = (np.abs(data) >= EXACT_INTEGERS) | (data != data.astype(np.float64))
    suspects = sorted(_union(comm, np.unique(columns[rounded]).tolist()))
    return [at for at in suspects if count_merges(np.sort(data[columns == at]), 0, comm)]
