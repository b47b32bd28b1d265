"""Noticing, batch by batch, the columns of a table that are unlike the training table's."""

from collections import defaultdict
from typing import Any

import numpy as np
from scipy.special import chdtri

from reweigh.cli.messages import listed
from reweigh.estimators.internal import encode_rows, fitted_model
from reweigh.learners.levels import column_of
from reweigh.tables.columns import CHANCE, gained_levels
from reweigh.training.drift import count_steps, stability_index

_STABLE = 0.1  # the index up to which a column has not moved, by convention
_SAMPLE = 2000  # rows of each batch


class DriftWatch:
    """Counts rows by the steps of a model's summary."""

    def __init__(self, model: Any) -> None:
        self._model, self._fitted = model, fitted_model(model)
        self._known = summary.columns if (summary := self._fitted.model.summary) else {}
        self._counts = {at: np.zeros(len(each.counts)) for at, each in self._known.items()}
        self._n_sampled = 0
        self._counters = set(self._known)  # the columns that may only number the rows
        # By column: how many cells have a new level, and how many have any.
        self.levels: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(2, int))

    def add(self, X: Any) -> None:
        """Count a batch, from a sample of its rows."""
        if not (self._known and len(X)):
            return
        rows = np.sort(np.random.default_rng(0).choice(len(X), min(len(X), _SAMPLE), replace=False))
        sample = encode_rows(self._model, X[rows])
        for at, counts in count_steps(self._fitted, sample, self._known).items():
            self._counts[at] += counts * len(X) / len(rows)
        self._counters = {at for at in self._counters if np.ptp(column_of(sample, at) - rows) == 0}
        self._n_sampled += len(rows)

    def changes(self) -> str:
        """Name the columns that have clearly gained new levels, or moved."""
        schema, n_rows = self._fitted.model.schema, self._fitted.model.n_rows
        new = [
            at
            for at, (n_unseen, n_present) in self.levels.items()
            if gained_levels(schema.column(at), n_unseen, n_present, n_rows)
        ]
        moved = [at for at in self._known if at not in new and self._has_moved(at)]
        found = [("new levels in", new), ("a clear shift in", moved)]
        return "; ".join(f"{words} {listed(map(schema.name, at))}" for words, at in found if at)

    def _has_moved(self, at: int) -> bool:
        before, after = np.array(self._known[at].counts), self._counts[at]
        if not self._n_sampled or at in self._counters:
            return False
        if self._model.schema_.column(at).kind == "date":  # time moves on, so only gaps count
            before, after = (np.add.reduceat(each, [0, len(each) - 1]) for each in (before, after))
        # Between two samples of the same rows, the index is about chi-squared times this factor.
        by_chance = chdtri(len(before) - 1, CHANCE) * (1 / before.sum() + 1 / self._n_sampled)
        return stability_index(before, after) > _STABLE + by_chance
