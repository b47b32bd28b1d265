"""The input matrix as kernels see it: dense or sparse, float32 or float64, never copied."""

from typing import Any

import numpy as np

from reweigh.engine.arrays import lower_bound
from reweigh.runtime.intrinsics import prefetch
from reweigh.runtime.jit import Array, inline, inner
from reweigh.runtime.kernel_struct import KernelStruct, strided

_NO_STARTS, _NO_COLUMNS = np.empty(0, np.int64), np.empty(0, np.int32)
_NO_NARROW, _NO_WIDE = np.empty((0, 0), np.float32), np.empty((0, 0), np.float64)


class InputMatrix(KernelStruct):
    """One type for every storage, so that each kernel is compiled once.

    Either `narrow` (float32) or `wide` holds the numbers, and the other is empty. For a sparse
    matrix they are its stored entries, as one row, and `row_start` and `entry_column` index them.
    """

    n_rows: int
    n_columns: int
    sparse: bool
    row_start: Array
    entry_column: Array
    narrow: Array = strided()
    wide: Array = strided()

    @classmethod
    def of(cls, X: Any) -> "InputMatrix":
        """Wrap a 2-D float array or a canonical CSR matrix."""
        sparse = not isinstance(X, np.ndarray)
        numbers, starts, columns = X, _NO_STARTS, _NO_COLUMNS
        if sparse:
            numbers = X.data[None]
            starts = np.ascontiguousarray(X.indptr, np.int64)
            columns = np.ascontiguousarray(X.indices, np.int32)
        narrow = numbers if X.dtype == _NO_NARROW.dtype else _NO_NARROW
        wide = numbers if X.dtype == _NO_WIDE.dtype else _NO_WIDE
        if narrow is not numbers and wide is not numbers:  # kernels would read an empty array
            raise TypeError(f"The engine reads native float32 or float64, not {X.dtype}.")
        return cls(X.shape[0], X.shape[1], sparse, starts, columns, narrow, wide)


@inline
def stored(matrix: InputMatrix, i: int, j: int) -> float:
    """Read cell (i, j) of a dense matrix, or entry (0, j) of a sparse one."""
    return matrix.wide[i, j] if matrix.wide.shape[0] else np.float64(matrix.narrow[i, j])


@inline
def prefetch_cell(matrix: InputMatrix, row: int, column: int) -> None:
    """Start loading a cell of a dense matrix. The row may be out of range."""
    if matrix.wide.shape[0]:
        prefetch(matrix.wide, (row, column))
    else:
        prefetch(matrix.narrow, (row, column))


@inner
def value_at(matrix: InputMatrix, row: int, column: int) -> float:
    """Read one cell, whatever the storage."""
    if not matrix.sparse:
        return stored(matrix, row, column)
    stop = matrix.row_start[row + 1]
    entry = lower_bound(matrix.entry_column, matrix.row_start[row], stop, column)
    found = entry < stop and matrix.entry_column[entry] == column
    return stored(matrix, 0, entry) if found else 0.0
