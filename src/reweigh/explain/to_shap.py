"""Contributions in the form that the plots of the package `shap` take."""

from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import shap
from scipy.sparse import issparse

from reweigh.model.model import Model
from reweigh.tables.frames import as_frame


def to_shap(model: Model, contributions: np.ndarray, X: Any, encoded: Any) -> Any:
    """Wrap contributions. SHAP colours by the encoded values, and prints the cells of X."""
    n_columns = model.schema.n_columns
    numbers = encoded[:, :n_columns]
    return shap.Explanation(
        contributions[:, :-1],
        base_values=contributions[:, -1],
        data=numbers.toarray() if issparse(numbers) else numbers,
        display_data=_printable(_cells(X)) if model.schema.special else None,
        feature_names=[*map(model.schema.name, range(n_columns))],
        output_names=model.class_names if contributions.ndim == 3 else None,
    )


def _cells(X: Any) -> np.ndarray:
    """Copy a table cell by cell, as its columns may have no type in common."""
    frame = as_frame(X)
    cells = np.array(X if frame is None else frame.rows(), object)
    return cells.reshape(len(cells), -1)


@partial(np.vectorize, otypes=[object])
def _printable(cell: Any) -> Any:
    """SHAP's plots take any cell that is not text for a number."""
    return np.nan if cell is None else cell if isinstance(cell, Real) else str(cell)
