"""Cutting a table's other columns in two, to see whether their effects differ by level."""

import numpy as np
from scipy.sparse import issparse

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
    signs : list of ndarray
        For each cut, -1 or 1 for each of those rows.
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
        sample = data.X[self.rows][:, positions]
        values = np.ascontiguousarray((sample.toarray() if issparse(sample) else sample).T)
        known = np.isfinite(values)
        both = np.where(known, values, 0), known
        sums, totals = comm.sum(
            np.array([np.einsum("cn,n", each, weight[self.rows]) for each in both])
        )
        self._cuts: list[tuple[int, float, int]] = []
        for at, mean in zip(positions, sums / np.where(totals, totals, 1), strict=True):
            column = schema.column(at)
            by_code = len(column.categories) > 2 and not column.ordered
            scramblers = _SCRAMBLERS if by_code else (0,) * (column.kind != "text")
            self._cuts += [(at, float(f"{mean:.9g}"), each) for each in scramblers]
        self.signs = [_signs(values[positions.index(at)], mean, by) for at, mean, by in self._cuts]

    def __len__(self) -> int:
        return len(self._cuts)

    def signs_of_all(self, cut: int) -> np.ndarray:
        """Give every row's side of one cut."""
        at, mean, scrambler = self._cuts[cut]
        return _signs(column_of(self._data.X, at), mean, scrambler)


def _signs(values: np.ndarray, mean: float, scrambler: int) -> np.ndarray:
    above = (np.fmax(values, 0).astype(int) * scrambler >> 16) & 1 if scrambler else values > mean
    return 2.0 * above - 1
