"""Adverse reasons: the columns that count most against each row, beside an average row."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from reweigh.explain.curves import Curve, merge_stumps
from reweigh.model.forest import Forest, by_columns
from reweigh.model.model import Model

_RESOLUTION = 2.0**-36  # of the largest effect; anything less is rounding

Harms = dict[int, list[tuple[Curve, np.ndarray]]]
"""By column of the table, ascending: its curves, each with the harm of each of its steps."""


def adverse_sign(adverse: Any, classes: list[Any]) -> int:
    """Give the sign of the scores that favour the adverse class, which is the first by default."""
    if adverse is not None and adverse not in classes:
        raise ValueError(f"adverse must be {classes[0]} or {classes[1]}, not {adverse!r}.")
    return 1 if adverse is not None and adverse == classes[1] else -1


def harms_of_steps(model: Model, stumps: Forest, sign: int) -> Harms:
    """Measure `sign` times the scores in whole numbers, so that SQL gets the same sums and ties."""
    _, merged = merge_stumps(model, stumps, stumps.used_columns.tolist())
    curves = [curve.converted(lambda score: score[:, 0]) for curve in merged]
    unit = _RESOLUTION * max((np.abs(curve.all_points).max() for curve in curves), default=0) or 1
    harms: Harms = {}
    for curve in curves:
        harm = np.rint(sign * curve.all_points / unit)
        harms.setdefault(model.schema.source(curve.position), []).append((curve, harm))
    return dict(sorted(harms.items()))


def harms_of_rows(harms: Harms, X: Any) -> np.ndarray:
    """Look up encoded rows' harm from each of those columns."""
    X, found = by_columns(X), np.zeros((X.shape[0], len(harms)))
    for at, curves in enumerate(harms.values()):
        for curve, harm in curves:
            found[:, at] += harm[curve.step_of(X)]
    return found


def without_rounding(contributions: np.ndarray) -> np.ndarray:
    """Set to 0 the contributions that are only rounding errors."""
    size = np.abs(contributions)
    return contributions * (size > _RESOLUTION * size.max(axis=1, keepdims=True))


def top_reasons(harm: np.ndarray, names: Sequence[str], n: int) -> np.ndarray:
    """Name the n columns that harm each row most, and pad with None. The earlier wins a tie."""
    order = (-harm).argsort(axis=1, kind="stable")[:, :n]
    reasons = np.full((len(harm), n), None)
    order[np.take_along_axis(harm, order, axis=1) <= 0] = len(names)
    reasons[:, : order.shape[1]] = np.array([*names, None], object)[order]
    return reasons
