"""What each level of a column says about the target, in each of some folds of the rows."""

from collections.abc import Iterable
from heapq import nlargest
from itertools import chain
from typing import NamedTuple

import numpy as np

from reweigh.runtime.collective import Communicator
from reweigh.tables.categories import ENOUGH_ROWS
from reweigh.training.levels.other_columns import OtherColumns
from reweigh.training.targets import Target

N_FOLDS = 10
_MOST_CLASSES = 64  # the commonest; the others are told apart by the levels that stand alone
_MOST_COVARIATES = 8
_WILD = 6  # mean deviations, beyond which a number counts as no further out
_MOST_INTERACTIONS = 3
_SIGNIFICANT, _SIGNIFICANT_OF_MANY = 3, 4.5  # standard errors


class Outcomes:
    """The rows' targets less their mean: a number, or one for each of several classes or labels.

    Parameters
    ----------
    target : Target
    weight : ndarray of shape (n_rows,)
    repeats : ndarray of shape (n_rows,)
        How many rows each counts as.
    hashes : ndarray of shape (n_rows,)
        Equal rows share a fold, so that a weight acts as repeated rows do.
    covariates : iterable of ndarray of shape (n_rows,)
        The columns of numbers. What they explain of a number would hide its levels' effects.
    comm : Communicator
    """

    def __init__(
        self,
        target: Target,
        weight: np.ndarray,
        repeats: np.ndarray,
        hashes: np.ndarray,
        covariates: Iterable[np.ndarray],
        comm: Communicator,
    ) -> None:
        self.fold = (hashes * 2**12 % 1 * N_FOLDS).astype(np.intp)  # the top digits hold rows out
        self._repeats, self._comm = repeats, comm
        self._weight = weight = weight * comm.ratio(repeats.sum(), weight.sum())
        total = comm.sum(weight.sum())
        self._covariates: list[np.ndarray] = []
        if target.task == "regression":
            self._columns = [values := self._standardised(target.values)]
            self._covariates = nlargest(
                _MOST_COVARIATES,
                map(self._standardised, covariates),
                key=lambda x: round(abs(comm.sum((weight * x * values).sum())) / total, 9),
            )
        elif target.labels is None:
            self._columns = list(target.values.T[:_MOST_CLASSES])
        else:
            shares = comm.sum(np.bincount(target.labels, weight, len(target.classes)))
            commonest = (-(shares / total).round(9)).argsort(kind="stable")[:_MOST_CLASSES]
            self._columns = [target.labels == k for k in commonest[: target.n_outputs]]

    def by_level(
        self, codes: np.ndarray, n_levels: int, others: OtherColumns | None = None
    ) -> "LevelSums":
        """Sum over the rows of each level. Rows with the code `n_levels` are left out.

        With `others`, the effects of those columns that differ by level are outcomes too.
        """
        cells, size = codes * N_FOLDS + self.fold, (n_levels + 1) * N_FOLDS
        columns = [self._adjusted(codes, n_levels + 1)] if self._covariates else self._columns
        if others:
            columns = columns + self._interactions(cells, n_levels, columns, others)
        parts = chain([self._repeats, self._weight], (self._weight * each for each in columns))
        sums = self._comm.sum(np.stack([np.bincount(cells, part, size) for part in parts], axis=1))
        sums = sums.reshape(n_levels + 1, N_FOLDS, -1)[:-1]
        means = sums[..., 2:].sum(axis=(0, 1)) / (sums[..., 1].sum() or 1.0)
        rows, weight = sums[..., 0].sum(axis=1), sums[..., 1]
        excess = sums[..., 2:] - weight[..., None] * means
        # The rows of a level that lies in one fold are all alike, so they vouch for each other.
        alike, square = np.count_nonzero(weight, axis=1) == 1, np.zeros(n_levels)
        if (alike & (rows >= ENOUGH_ROWS)).any():
            squares = sum((x - mean) ** 2 for x, mean in zip(columns, means, strict=True))
            square = self._comm.sum(np.bincount(codes, self._weight * squares, n_levels + 1))[:-1]
        return LevelSums(rows, weight, excess, alike, square, len(columns) - len(self._columns))

    def _interactions(
        self, cells: np.ndarray, n_levels: int, outcomes: list[np.ndarray], others: OtherColumns
    ) -> list[np.ndarray]:
        """Find the products of an outcome and another column's sign whose means differ by level."""
        comm, rows, size = self._comm, others.rows, (n_levels + 1) * N_FOLDS
        cells, weight = cells[rows], self._weight[rows]
        total, outcomes = comm.sum(weight.sum()) or 1.0, outcomes[:_MOST_INTERACTIONS]
        means = [comm.sum((weight * each[rows]).sum()) / total for each in outcomes]
        weighted = [
            weight * (each[rows] - mean) for each, mean in zip(outcomes, means, strict=True)
        ]
        parts = chain([weight], (each * signs for signs in others.signs for each in weighted))
        sums = comm.sum(np.array([np.bincount(cells, part, size)[:-N_FOLDS] for part in parts]))
        excess = sums[1:] - np.outer(sums[1:].sum(axis=1), sums[0] / (sums[0].sum() or 1.0))
        excess = excess.reshape(-1, n_levels, N_FOLDS)
        # As in `LevelSums.variances`: the sum of the products of different folds, and its error.
        own = (excess**2).sum(axis=2)
        products = (excess.sum(axis=2) ** 2 - own).sum(axis=1)
        noise = (own**2 - (excess**4).sum(axis=2)).sum(axis=1)
        scores = (products / np.sqrt(2 * noise.clip(0) + 1e-9)).round(6)
        best = (-scores).argsort(kind="stable")[:_MOST_INTERACTIONS]
        pairs = (divmod(at, len(outcomes)) for at in best[scores[best] > _SIGNIFICANT_OF_MANY])
        return [(outcomes[k] - means[k]) * others.signs_of_all(test) for test, k in pairs]

    def _standardised(self, values: np.ndarray) -> np.ndarray:
        """Centre and scale some numbers, draw in the wild ones, and put 0 for the missing."""
        present = np.isfinite(values)
        weight, values = self._weight * present, np.where(present, values, 0).astype(float)
        weight /= self._comm.sum(weight.sum()) or 1.0
        for _ in range(3):  # a wild value moves the mean, so it is drawn in by steps
            values -= self._comm.sum((weight * values).sum())
            values /= self._comm.sum((weight * np.abs(values)).sum()) or 1.0
            values.clip(-_WILD, _WILD, out=values)
        return values * present

    def _adjusted(self, codes: np.ndarray, n_codes: int) -> np.ndarray:
        """Take from a number what the covariates explain of it within levels, by least squares."""
        table = np.array([np.ones(len(codes)), *self._covariates, *self._columns])
        weighted = table * self._weight
        sums = self._comm.sum(np.array([np.bincount(codes, each, n_codes) for each in weighted]))
        whole = self._comm.sum(np.einsum("in,jn->ij", weighted, table))
        within = whole - np.einsum("il,jl->ij", sums / np.where(sums[0], sums[0], 1), sums)
        ridge = (1e-6 * whole[0, 0] + 1) * np.eye(len(self._covariates))
        slopes = np.linalg.solve(within[1:-1, 1:-1] + ridge, within[1:-1, -1])
        return table[-1] - np.einsum("i,in->n", slopes, table[1:-1])


class LevelSums(NamedTuple):
    """Sums over the rows of each level."""

    rows: np.ndarray  # (levels,)
    weight: np.ndarray  # (levels, folds)
    excess: np.ndarray  # (levels, folds, outcomes) over the mean of all the levels, weighted
    alike: np.ndarray  # (levels,) whether all its rows are in one fold
    square: np.ndarray  # (levels,) of the rows' excess, weighted; only for levels that are alike
    n_interactions: int  # the last of the outcomes

    def without_interactions(self) -> "LevelSums":
        """Keep only what the levels say by themselves."""
        n_outcomes = self.excess.shape[2] - self.n_interactions
        return self._replace(excess=self.excess[..., :n_outcomes], n_interactions=0)

    def variances(self, chosen: np.ndarray) -> tuple[float, float]:
        """Estimate the variance between the chosen levels' true means, and that within a level.

        The first is 0 unless it is significant. It comes from products of sums in different folds,
        which noise leaves at 0 on average whatever the weights are.
        """
        chosen = chosen & (self.rows >= np.where(self.alike, ENOUGH_ROWS, 1))
        rows, weight, excess, alike, square = (part[chosen] for part in self[:5])
        whole = weight.sum(axis=1)
        # Each level is made of parts whose noise is independent: its folds, or else its rows.
        own = np.einsum("lfk,lfk->lf", excess, excess)
        per_row = whole / rows
        squares = np.where(alike, square * per_row, own.sum(axis=1))
        weight_squares = np.where(alike, whole * per_row, (weight**2).sum(axis=1))
        products = (excess.sum(axis=1) ** 2).sum(axis=1) - squares
        cross = np.einsum("lfk,lgk->lfg", excess, excess) ** 2
        noise = np.where(alike, squares**2, cross.sum(axis=(1, 2)) - (own**2).sum(axis=1))
        if products.sum() <= _SIGNIFICANT * np.sqrt(2 * max(noise.sum(), 0)) + 1e-9:
            return 0.0, 1.0
        between = products.sum() / (whole**2 - weight_squares).sum()
        within = (squares - between * weight_squares).sum() / whole.sum()
        return between, max(within, between / 100)
