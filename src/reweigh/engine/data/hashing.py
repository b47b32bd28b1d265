"""Pseudo-random numbers that depend on a seed or on a row's content, and on nothing else."""

from typing import Any

import numpy as np

from reweigh.engine.data.matrix import InputMatrix, stored
from reweigh.runtime.intrinsics import bits_of
from reweigh.runtime.jit import Array, inline, kernel, signed, unsigned
from reweigh.runtime.threads import blocks, thread_map


@inline
def scramble(seed: int, index: int) -> int:
    """Give the `index`-th number of the SplitMix64 sequence that starts at `seed`."""
    z = unsigned(seed) + unsigned(index + 1) * unsigned(0x9E3779B97F4A7C15)
    z = (z ^ (z >> unsigned(30))) * unsigned(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> unsigned(27))) * unsigned(0x94D049BB133111EB)
    return signed(z ^ (z >> unsigned(31)))


@inline
def uniform(seed: int, index: int) -> float:
    """Give the same number as a float in [0, 1)."""
    return (scramble(seed, index) & (2**53 - 1)) / 2.0**53


def hash_rows(X: Any, salt: int, n_threads: int) -> Array:
    """Give each row a number in [0, 1), whether it is stored dense or sparse."""
    matrix, out = InputMatrix.of(X), np.empty(X.shape[0])
    parts = blocks(len(out), 1 << 15)
    thread_map(lambda rows: _hash_rows(matrix, salt, rows.start, rows.stop, out), parts, n_threads)
    return out


@kernel
def _hash_rows(matrix: InputMatrix, salt: int, start: int, stop: int, out: Array) -> None:
    for row in range(start, stop):
        digest = 0
        if matrix.sparse:
            for entry in range(matrix.row_start[row], matrix.row_start[row + 1]):
                digest += _hash_cell(stored(matrix, 0, entry), matrix.entry_column[entry])
        else:
            for column in range(matrix.n_columns):
                digest += _hash_cell(stored(matrix, row, column), column)
        out[row] = uniform(digest, salt)


@inline
def _hash_cell(value: float, column: int) -> int:
    bits = bits_of(value) if value == value else 1
    return scramble(bits, column) if value != 0 else 0
