"""Cutting a table's other columns in two, to see whether their effects differ by level."""

from typing import Any

import numpy as np

from reweigh.learners.levels import column_of
from reweigh.training.data import TreeData

_MOST_CUTS = 100
_ROWS_PER_LEVEL, _FEWEST_ROWS, _MOST_ROWS = 100, 5000, 50_000  # in the sample
# A category is cut by a bit of its code times each of these: the lowest, and two that mix them all.
_SCRAMBLERS = (1 << 16, 40503, 52429)


class OtherColumns:
    """For a sample of the rows, which side of each cut they are on. Numbers are cut at their mean.

    Parameters
    ----------
    data : TreeData
    own : int
        The position of the column whose levels are in question.
    weight, repeats, hashes : ndarray of shape (n_rows,)

    Attributes
    ----------
    rows : ndarray
    signs : ndarray of shape (len(rows), n_cuts)
    """

    def __init__(
        self, data: TreeData, own: int, weight: np.ndarray, repeats: np.ndarray, hashes: np.ndarray
    ) -> None:
        schema, comm, self._data = data.schema, data.comm, data
        size = np.clip(
            _ROWS_PER_LEVEL * len(schema.column(own).categories), _FEWEST_ROWS, _MOST_ROWS
        )
        self.rows = np.flatnonzero(hashes * 2**24 % 1 < size / comm.sum(repeats.sum()))
        positions = [at for at in range(schema.n_columns) if at != own][:_MOST_CUTS]
        sample = data.X[self.rows]
        values = np.array([column_of(sample, at) for at in positions], float)
        values = values.reshape(len(positions), len(self.rows))
        known = np.isfinite(values) * weight[self.rows]
        sums, totals = comm.sum(np.array([np.where(known, values, 0) * known, known]).sum(axis=2))
        self._cuts: list[tuple[int, float, int]] = []
        for at, mean in zip(positions, sums / np.where(totals, totals, 1), strict=True):
            column = schema.column(at)
            by_code = len(column.categories) > 2 and not column.ordered
            scramblers = _SCRAMBLERS if by_code else (0,) * (column.kind != "text")
            self._cuts += [(at, float(f"{mean:.9g}"), each) for each in scramblers]
        self.signs = np.array([_signs(sample, *cut) for cut in self._cuts]).T

    def __len__(self) -> int:
        return len(self._cuts)

    def signs_of_all(self, cut: int) -> np.ndarray:
        """Give every row's side of one cut."""
        return _signs(self._data.X, *self._cuts[cut])


def _signs(X: Any, at: int, mean: float, scrambler: int) -> np.ndarray:
    values = column_of(X, at)
    above = (np.fmax(values, 0).astype(int) * scrambler >> 16) & 1 if scrambler else values > mean
    return 2.0 * above - 1
