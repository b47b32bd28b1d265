"""Monotone constraints: reading `monotonic_cst`, and what it rules out."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_series

from reweigh.model.algorithms import Algorithm
from reweigh.model.schema import Schema
from reweigh.training.options import Options


def directions(constraint: Any, schema: Schema) -> np.ndarray | None:
    """Give 1, -1 or 0 for each feature; None if nothing is constrained."""
    if constraint is None:
        return None
    if is_pandas_series(constraint) and constraint.index.dtype.kind not in "iu":
        raise ValueError("monotonic_cst is a Series with names. Give its to_dict().")
    if isinstance(constraint, Mapping):
        if constraint and schema.names is None:
            raise ValueError("monotonic_cst has names, but X has none. Give a list.")
        if unknown := [name for name in constraint if name not in (schema.names or ())]:
            raise ValueError(f"monotonic_cst names columns that X lacks: {unknown}.")
        constraint = [constraint.get(schema.name(at), 0) for at in range(schema.n_columns)]
    signs = np.asarray(constraint)
    if signs.shape != (schema.n_columns,) or not np.isin(signs, (-1, 0, 1)).all():
        raise ValueError(
            f"monotonic_cst must hold 1, -1 or 0 for each of X's {schema.n_columns} columns, or be "
            "a dict from some of their names to those."
        )
    for at, column in schema.special.items():
        if signs[at] and column.kind in ("category", "text") and not column.ordered:
            raise ValueError(
                f"Column {schema.name(at)!r} has no order, so its effect cannot be monotone. Give "
                "it as numbers or, in Python, as an ordered category."
            )
    n_derived = schema.n_features - schema.n_columns
    return np.pad(signs.astype(np.int8), (0, n_derived)) if signs.any() else None


def check_rule(options: Options, traits: Algorithm, n_scores: int) -> None:
    """Refuse a fit whose steps would not follow the order of its leaves."""
    name = options.algorithm
    if n_scores > 1:
        raise ValueError("A monotone constraint needs two classes, or regression.")
    if traits.has_vector_leaves:
        raise ValueError(
            f"algorithm={name!r} cannot keep a monotone constraint, as it sets its leaves after "
            "the tree is grown. Use 'logit', 'samme' or 'gentle'."
        )
    if traits.answer == "probabilities" and options.resample:
        raise ValueError(
            f"algorithm={name!r} cannot keep a monotone constraint when it resamples, as it weighs "
            "the leaves on other rows than they were grown on. Use 'samme', or class weights."
        )
