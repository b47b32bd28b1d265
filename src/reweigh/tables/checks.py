"""Refusals that several readers share, in the words that scikit-learn's checks look for."""

from typing import Any

from reweigh.model.schema import Schema


def check_width(n_columns: int, expected: int, estimator_name: str) -> None:
    """Refuse a table that is wider or narrower than the training table."""
    if n_columns != expected:
        raise ValueError(
            f"X has {n_columns} features, but {estimator_name} is expecting {expected} features "
            "as input."
        )


def check_names(names: tuple[str, ...] | None, schema: Schema, table_name: str) -> None:
    """Refuse other column names than the training table's, if both tables have any."""
    if names and schema.names and names != schema.names:
        raise ValueError(f"{table_name} must have the training table's columns, in the same order.")


def check_given(y: Any) -> None:
    """Refuse a target of None."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")


def check_paired(X_val: Any, y_val: Any) -> None:
    """Refuse validation rows without their target, or the reverse."""
    if (X_val is None) != (y_val is None):
        raise ValueError("X_val and y_val must be given together.")


def check_length(n_targets: int, n_rows: int) -> None:
    """Refuse a target that is longer or shorter than its table."""
    if n_targets != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {n_rows} rows, "
            f"but y has {n_targets}."
        )
