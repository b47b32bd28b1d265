"""Refusals that several readers share, in the words that scikit-learn's checks look for."""

from typing import Any

import numpy as np

from reweigh.caller import warn_caller
from reweigh.model.schema import Schema


def check_width(n_columns: int, expected: int, estimator_name: str) -> None:
    """Refuse a table that is wider or narrower than the training table."""
    if n_columns != expected:
        raise ValueError(
            f"X has {n_columns} features, but {estimator_name} is expecting {expected} features "
            "as input."
        )


def check_names(names: tuple[str, ...] | None, schema: Schema, table_name: str) -> None:
    """Refuse other column names than the training table's, and warn if they cannot be checked."""
    if names and schema.names and names != schema.names:
        raise ValueError(f"{table_name} must have the training table's columns, in the same order.")
    if bool(names) != bool(schema.names):
        warn_caller(
            f"Only one of {table_name} and the training table has column names, so their columns "
            "are matched by position."
        )


def check_given(y: Any) -> None:
    """Refuse a target of None."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")


def check_paired(X_val: Any, y_val: Any, sample_weight_val: Any) -> None:
    """Refuse validation rows without their target, or the reverse."""
    if (X_val is None) != (y_val is None):
        raise ValueError("X_val and y_val must be given together.")
    if X_val is None and sample_weight_val is not None:
        raise ValueError("sample_weight_val weighs the rows of X_val, which is not given.")


def check_length(n_targets: int, n_rows: int) -> None:
    """Refuse a target that is longer or shorter than its table."""
    if n_targets != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {n_rows} rows, "
            f"but y has {n_targets}."
        )


def select_categorical(features: Any, schema: Schema) -> set[int] | None:
    """Find the positions of the category columns; None leaves that to their dtypes."""
    if features is None:
        return set()
    if isinstance(features, str) and features == "from_dtype":
        return None
    items = np.asarray(features, dtype=object).tolist()
    if isinstance(items, list):
        if all(isinstance(item, str) for item in items):
            return _by_name(items, schema.names)
        if all(isinstance(item, bool | np.bool_) for item in items):
            return _by_mask(items, schema.n_columns)
        if all(isinstance(item, int | np.integer) and type(item) is not bool for item in items):
            return _by_position(items, schema.n_columns)
    raise ValueError(
        "categorical_features must be 'from_dtype', None, or a list of column positions, "
        f"of column names or of one boolean per column; got {features!r}."
    )


def _by_name(wanted: list[str], names: tuple[str, ...] | None) -> set[int]:
    if wanted and names is None:
        raise ValueError("categorical_features holds names, but X has no column names.")
    chosen = set(wanted)
    if unknown := sorted(chosen.difference(names or ())):
        raise ValueError(f"categorical_features names columns that X lacks: {unknown}.")
    return {position for position, name in enumerate(names or ()) if name in chosen}


def _by_mask(mask: list[bool], n_columns: int) -> set[int]:
    if len(mask) != n_columns:
        raise ValueError(
            f"categorical_features is a mask of {len(mask)} booleans, "
            f"but X has {n_columns} columns."
        )
    return set(np.flatnonzero(mask).tolist())


def _by_position(positions: list[int], n_columns: int) -> set[int]:
    if min(positions) < 0 or max(positions) >= n_columns:
        raise ValueError(
            f"Positions in categorical_features must lie between 0 and {n_columns - 1}; "
            f"got {positions}."
        )
    return set(map(int, positions))
