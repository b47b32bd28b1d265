"""The steps into which a model's stumps cut one column.

They are the ranges between its thresholds, or its levels, and then one step for missing values.
"""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from reweigh.model.forest import Forest
from reweigh.model.schema import Column


def step_edges(forest: Forest, position: int, column: Column) -> np.ndarray:
    """Give the greatest value of each step but the last and the missing one, ascending."""
    if column.kind == "category":
        return np.arange(len(column.categories) - 1.0)
    return np.unique(forest.threshold[forest.column == position])


def by_columns(X: Any) -> Any:
    """Make the columns of a sparse matrix quick to read."""
    return X.tocsc() if issparse(X) else X


def step_of(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Give the step of each encoded value."""
    return np.where(np.isnan(values), len(edges) + 1, edges.searchsorted(values))
