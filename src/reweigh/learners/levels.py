"""Between the levels of category columns and the codes that trees are grown on."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack

from reweigh.model.forest import Forest


def recoded(X: Any, new_codes: dict[int, np.ndarray]) -> Any:
    """Copy a matrix, with a new code, or NaN, for each code in some of its columns."""
    tables = {at: np.append(table, np.nan) for at, table in new_codes.items()}
    return with_columns(X, ((at, new[codes_in(X, at, len(new) - 1)]) for at, new in tables.items()))


def column_of(X: Any, at: int) -> np.ndarray:
    """Read one column of a dense or sparse matrix."""
    return X[:, at] if isinstance(X, np.ndarray) else X[:, at : at + 1].toarray()[:, 0]


def codes_in(X: Any, at: int, n_levels: int) -> np.ndarray:
    """Read a category column as integers, with `n_levels` where it is missing."""
    return np.fmin(column_of(X, at), n_levels).astype(np.intp)


def with_columns(X: Any, columns: Iterable[tuple[int, np.ndarray]]) -> Any:
    """Copy a dense or sparse matrix with new values in some columns, if there are any."""
    given = X
    for at, values in columns:
        if isinstance(X, np.ndarray):
            X = X.copy(order="K") if X is given else X
            X[:, at] = values
        else:
            column = csr_array(values[:, None], dtype=X.dtype)
            X = hstack([X[:, :at], column, X[:, at + 1 :]], format="csr")
    return X


class LevelCodes(NamedTuple):
    """The category columns that trees do not split level by level, by position."""

    groups: dict[int, np.ndarray]  # for each level, the code of its group; NaN joins the missing
    ordered: dict[int, int]  # the number of levels, whose codes trees take for numbers

    def spell_out(self, forest: Forest) -> Forest:
        """Turn each split on such a column into the list of levels that it amounts to."""
        if not (columns := [*self.groups, *self.ordered]):
            return forest
        (nodes,) = np.isin(forest.column, columns).nonzero()
        n_levels, threshold = forest.n_levels.copy(), forest.threshold.copy()
        places = {at: np.fmin(code, len(code)).astype(np.intp) for at, code in self.groups.items()}
        parts, done = list[np.ndarray](), 0
        for node, column in zip(nodes.tolist(), forest.column[nodes].tolist(), strict=True):
            code = self.groups[column] if column in self.groups else np.arange(self.ordered[column])
            if column in self.ordered:
                away_from_missing = np.greater if forest.missing_left[node] else np.less_equal
                chosen = away_from_missing(code, threshold[node])
            else:
                is_listed = np.zeros(len(code) + 1, bool)
                is_listed[forest.listed(node)] = True
                chosen = is_listed[places[column]]
            parts += forest.levels[done : forest.level_start[node]], np.flatnonzero(chosen)
            n_levels[node], threshold[node], done = len(parts[-1]), 0, forest.level_start[node + 1]
        levels = np.concatenate([*parts, forest.levels[done:]], dtype=np.int32)
        return replace(forest, n_levels=n_levels, threshold=threshold, levels=levels)
