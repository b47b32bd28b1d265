"""Sorting: whole columns with NumPy's vectorised sort, and short lists inside kernels."""

from collections.abc import Callable
from functools import cache
from threading import get_ident
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy.sparse import csr_array

from reweigh.engine.data.matrix import InputMatrix, prefetch_cell, stored
from reweigh.runtime.intrinsics import AHEAD, bits_of, from_bits, prefetch
from reweigh.runtime.jit import Array, inline, inner, kernel, lazy, signed
from reweigh.runtime.simd import WIDTH, broadcast, load, store, where
from reweigh.runtime.threads import blocks, thread_map

_NAN = 0x7FF8 << 48  # the bits of a NaN that sorts last
_FEWEST_RANKED, MOST_RANKED = 4, 512
_MOST_POSITIONS = 2**32 - 1  # they are kept in 32 bits
_CELLS_PER_TASK = 1 << 16

T = TypeVar("T")


class SortedColumns(NamedTuple):
    """A matrix whose columns are sorted, but whose cells do not yet know their bins."""

    matrix: InputMatrix
    order: Array  # as in `BinnedData`
    entries: Array  # of a sparse matrix, in that order


class ColumnGroup(NamedTuple):
    """Some sorted columns, end to end. Of a sparse matrix, only the stored values are listed."""

    first: int  # the number of the first column
    ascending: Array  # the values, with NaN last in each column
    order: Array  # their rows
    starts: Array  # where each column begins, and where the last ends

    @property
    def columns(self) -> slice:
        """Where they are in the matrix."""
        return slice(self.first, self.first + len(self.starts) - 1)


def sort_columns(
    X: Any, describe: Callable[[ColumnGroup], T], n_threads: int
) -> tuple[SortedColumns, list[T]]:
    """Sort the columns in groups, and describe each group while its sorted values are at hand."""
    if max(X.shape[0], getattr(X, "nnz", 0)) > _MOST_POSITIONS:
        raise ValueError(
            f"One process can fit at most {_MOST_POSITIONS:,} rows, or stored values of a sparse "
            "matrix. Spread them over workers with reweigh.dask."
        )
    if isinstance(X, np.ndarray):
        return _sort_dense(X, describe, n_threads)
    if not X.data.all():
        X = X.copy()
        X.eliminate_zeros()
    return _sort_sparse(X, describe, n_threads)


def _sort_dense(
    X: Array, describe: Callable[[ColumnGroup], T], n_threads: int
) -> tuple[SortedColumns, list[T]]:
    n_rows, n_columns = X.shape
    order = np.empty((n_columns, n_rows), np.uint32)
    # Several columns are copied in one pass over the rows, if that leaves each thread some groups.
    group_size = max(1 + _CELLS_PER_TASK // n_rows, min(4, n_columns // (4 * n_threads)))
    matrix, group_size = InputMatrix.of(X), min(n_columns, group_size)

    @cache  # fresh memory for each group would cost as much as sorting it
    def scratch(thread: int) -> Array:
        return np.empty((2, group_size, n_rows))

    def sort_group(group: slice) -> T:
        values, ascending = scratch(get_ident())[:, : group.stop - group.start]
        _copy_columns(matrix, group.start, values)
        sort_lines(values, order[group], ascending)
        starts = np.arange(len(ascending) + 1) * n_rows
        return describe(ColumnGroup(group.start, ascending.ravel(), order[group].ravel(), starts))

    groups = thread_map(sort_group, blocks(n_columns, group_size), n_threads)
    return SortedColumns(matrix, order.ravel(), np.empty(0, np.uint32)), groups


def _sort_sparse(
    X: Any, describe: Callable[[ColumnGroup], T], n_threads: int
) -> tuple[SortedColumns, list[T]]:
    by_column = csr_array((np.arange(X.nnz, dtype=np.uint32), X.indices, X.indptr), X.shape).tocsc()
    entries, order = by_column.data, by_column.indices.astype(np.uint32)
    starts = by_column.indptr.astype(np.int64)

    def sort_group(group: slice) -> T:
        own = starts[group.start : group.stop + 1] - starts[group.start]
        part = slice(starts[group.start], starts[group.stop])
        by_value, ascending = sort_values(X.data[entries[part]])
        column = np.arange(len(own) - 1, dtype=np.uint16).repeat(np.diff(own))
        regrouped = column[by_value].argsort(kind="stable")  # a counting sort, for 16 bits
        moves = by_value[regrouped]
        entries[part], order[part] = entries[part][moves], order[part][moves]
        return describe(ColumnGroup(group.start, ascending[regrouped], order[part], own))

    # With each column counted as a cell, no group has more columns than 16 bits can number.
    task = (starts[:-1] + np.arange(X.shape[1])) // _CELLS_PER_TASK
    ends = [0, *(np.flatnonzero(np.diff(task)) + 1).tolist(), X.shape[1]]
    groups = thread_map(sort_group, list(map(slice, ends, ends[1:])), n_threads)
    return SortedColumns(InputMatrix.of(X), order, entries), groups


@kernel
def _copy_columns(matrix: InputMatrix, first: int, out: Array) -> None:
    for start in range(0, matrix.n_rows, 2 * AHEAD):
        for line in range(len(out)):
            for row in range(start, min(start + 2 * AHEAD, matrix.n_rows)):
                prefetch_cell(matrix, row + 2 * AHEAD, first + line)
                out[line, row] = stored(matrix, row, first + line)


def sort_values(values: Array) -> tuple[Array, Array]:
    """Give the order that sorts a 1-D array, and its values in that order."""
    order, ascending = np.empty(len(values), np.uint32), np.empty(len(values))
    sort_lines(np.ascontiguousarray(values, np.float64)[None], order[None], ascending[None])
    return order, ascending


def sort_lines(values: Array, order: Array, ascending: Array) -> None:
    """Sort each line of the 2-D float64 `values` into `ascending`, NaN last, and fill `order`.

    Sorting integers that hold a value's leading bits and its position is several times
    quicker than `argsort`. Float32 values fit whole; others that share their leading
    bits are put in order afterwards.
    """
    keys = ascending.view(np.int64)
    position_mask = (1 << values.shape[1].bit_length()) - 1
    lost = _pack(values, position_mask, keys)
    keys.sort()
    if not _unpack(keys, position_mask, lost, values, order, ascending):
        repair = ascending.argsort(kind="stable")  # linear on nearly sorted input
        order[:] = np.take_along_axis(order, repair, 1)
        ascending[:] = np.take_along_axis(ascending, repair, 1)


@inline
def in_float_order(bits: int) -> int:
    """Turn a float64's bits into an integer that sorts as the float does, or back again."""
    return bits ^ ((bits >> 63) & (2**63 - 1))


@kernel
def _pack(values: Array, position_mask: int, keys: Array) -> bool:
    """Make keys that sort as the values do, and say whether any value lost digits."""
    lost = 0
    for line in range(values.shape[0]):
        for i in range(values.shape[1]):
            value = values[line, i]
            bits = bits_of(value) if value == value else _NAN
            keys[line, i] = in_float_order(bits) & ~position_mask | i
            lost |= bits & position_mask
    return lost != 0


@kernel
def _unpack(
    keys: Array, position_mask: int, lost: bool, values: Array, order: Array, out: Array
) -> bool:
    """Turn sorted keys back into values, and say whether those are in order."""
    moves, length = 0, values.shape[1]
    for line in range(values.shape[0]):
        for i in range(0 if lost else length):
            key = keys[line, i]
            order[line, i] = key & position_mask
            out[line, i] = from_bits(in_float_order(key) & ~position_mask)
        for i in range(length if lost else 0):
            prefetch(values[line], keys[line, min(i + AHEAD, length - 1)] & position_mask)
            position = keys[line, i] & position_mask
            value, at = values[line, position], i
            # The few values that share their leading digits are put right by insertion.
            while at and value < out[line, at - 1] and moves < values.size:
                out[line, at], order[line, at] = out[line, at - 1], order[line, at - 1]
                at, moves = at - 1, moves + 1
            out[line, at], order[line, at] = value, position
    return moves < values.size


@lazy
@inner
def sort_by_key(keys: Array, items: Array, count: int, scratch: Array) -> None:
    """Sort the first `count` of `keys` and of the ascending `items` together, and stably.

    `keys` has WIDTH items to spare. `scratch` has four lines of MOST_RANKED floats.
    """
    if not _FEWEST_RANKED <= count <= MOST_RANKED:
        _shell_sort(keys, items, count)
        return
    # An item's rank is the number below it. Counting in SIMD vectors beats mispredicted branches.
    ranks, n_equal, old_keys, old_items = scratch[0], scratch[1], scratch[2], scratch[3]
    for start in range(0, count, WIDTH):
        own, below = load(keys[start:]), broadcast(0.0)
        for j in range(count):
            below = where(own > keys[j], below + 1.0, below)
        store(ranks[start:], below)
        store(old_keys[start:], own)
        store(n_equal[start:], 0.0)
    for i in range(count):
        old_items[i] = items[i]
    for i in range(count):
        rank = signed(ranks[i])
        at = rank + signed(n_equal[rank])
        keys[at], items[at] = old_keys[i], signed(old_items[i])
        n_equal[rank] += 1


@inline
def _shell_sort(keys: Array, items: Array, count: int) -> None:
    gap = 1
    while gap * 8 < count:
        gap = 3 * gap + 1
    while gap:
        for i in range(gap, count):
            key, item = keys[i], items[i]
            at = i
            while at >= gap and (
                keys[at - gap] > key or (keys[at - gap] == key and items[at - gap] > item)
            ):
                keys[at], items[at] = keys[at - gap], items[at - gap]
                at -= gap
            keys[at], items[at] = key, item
        gap //= 3
