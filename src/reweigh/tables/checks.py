"""Refusals that several readers share, in the words that scikit-learn's checks look for."""

from typing import Any, NamedTuple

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


class Selected(NamedTuple):
    """The positions of the columns that the user listed; None leaves a choice to their content."""

    categorical: set[int] | None
    text: set[int] | None

    @classmethod
    def of(cls, categorical_features: Any, text_features: Any, schema: Schema) -> "Selected":
        """Read both parameters."""
        categorical = _select("categorical_features", categorical_features, "from_dtype", schema)
        text = _select("text_features", text_features, "auto", schema)
        if both := (categorical or set()) & (text or set()):
            raise ValueError(
                f"Column {schema.name(min(both))!r} is in both categorical_features and "
                "text_features."
            )
        return cls(categorical, text)

    def at(self, position: int) -> tuple[bool | None, bool | None]:
        """Say whether a column is categories, and whether text, as far as the user has decided."""
        is_category, is_text = (None if each is None else position in each for each in self)
        return is_category, False if is_category else is_text


def _select(parameter: str, features: Any, automatic: str, schema: Schema) -> set[int] | None:
    if features is None:
        return set()
    if isinstance(features, str) and features == automatic:
        return None
    items, n_columns = np.asarray(features, dtype=object).tolist(), schema.n_columns
    items = items if isinstance(items, list) else [None]  # which is refused below
    if all(isinstance(item, str) for item in items):
        if items and schema.names is None:
            raise ValueError(f"{parameter} holds names, but X has no column names.")
        if unknown := sorted((chosen := set(items)).difference(schema.names or ())):
            raise ValueError(f"{parameter} names columns that X lacks: {unknown}.")
        return {position for position, name in enumerate(schema.names or ()) if name in chosen}
    if all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != n_columns:
            raise ValueError(
                f"{parameter} is a mask of {len(items)} booleans, but X has {n_columns} columns."
            )
        return set(np.flatnonzero(items).tolist())
    if all(isinstance(item, int | np.integer) and type(item) is not bool for item in items):
        if min(items) < 0 or max(items) >= n_columns:
            raise ValueError(
                f"Positions in {parameter} must lie between 0 and {n_columns - 1}; got {items}."
            )
        return set(map(int, items))
    raise ValueError(
        f"{parameter} must be {automatic!r}, None, or a list of column positions, "
        f"of column names or of one boolean per column; got {features!r}."
    )
