"""`reweigh explain`."""

from typing import Any

import numpy as np
import polars as pl

from reweigh.cli.dataset.matching import open_for_model
from reweigh.cli.dataset.saved_model import (
    Booster,
    classes_of,
    load_model,
    predictions_of,
    takes_sequences,
    with_chances,
)
from reweigh.cli.messages import InputError, counted
from reweigh.cli.read_options import ReadOptions
from reweigh.cli.results.pool_members import show_team
from reweigh.cli.terminal import cell_text, computing, show, show_table
from reweigh.estimators.internal import fitted_model
from reweigh.explain.scorecard import format_points

_ROWS_AT_ONCE = 1000  # contributions take rows x columns x classes numbers
_ROUNDING = 1e-15  # of a row's largest contribution


def run(
    model_path: str,
    path: str | None,
    reading: ReadOptions,
    top: int | None,
    lines: list[int] | None,
    ids: list[str] | None,
) -> None:
    """Describe a model or, given a table, the reasons for its predictions."""
    if path is None and (lines or ids):
        raise InputError("--line and --id choose from a table; give DATA too")
    with computing():
        model = load_model(model_path)
        if path is None:
            (show_team if hasattr(model, "team_") else _describe)(model, top or 10)
        elif takes_sequences(model):
            raise InputError(f"{model_path}: has no reasons for single sequences; leave out DATA")
        elif not fitted_model(model).model.summed:
            raise InputError(
                f"{model_path}: AdaBoost.R2 takes a median, which has no sum of reasons; "
                "fit with --algorithm residual, or leave out DATA for the main columns"
            )
        else:
            _explain_file(model, path, reading, top or 5, lines or [], ids or [])


def _describe(model: Booster, top: int) -> None:
    try:
        for line in model.scorecard().lines(top):
            show(line)
    except ValueError:  # it is no sum of stumps
        shares, n_used = model.gain_importances_, len(model.feature_order_)
        used = f"{n_used:,} of {counted(model.n_features_in_, 'column')}"
        show(f"{counted(model.best_iteration_, 'round')} of trees use {used}. The main ones:")
        main = np.argsort(-shares, kind="stable")[: min(top, n_used)]
        rows = ([model.schema_.name(at), f"{shares[at]:.1%}"] for at in main)
        show_table(["column", "share of the gain"], rows)


def _explain_file(
    model: Booster, path: str, reading: ReadOptions, top: int, lines: list[int], ids: list[str]
) -> None:
    absent = set(lines)
    with open_for_model(model, path, reading, labelled=False, ids=ids) as table:
        for batch, X in table.batches():
            chosen = np.flatnonzero(np.isin(batch.lines, lines) | (not lines))
            titles = pl.DataFrame({"": batch.lines} | {n: batch.raw(n) for n in table.ids})
            for start in range(0, len(chosen), _ROWS_AT_ONCE):
                rows = chosen[start : start + _ROWS_AT_ONCE]
                for (line, *named), (verdict, *reasons) in zip(
                    titles[rows].rows(), _reasons(model, X[rows], top), strict=True
                ):
                    absent.discard(line)
                    known = f" ({', '.join(map(cell_text, named))})" if named else ""
                    for text in (f"{batch.place} {line}{known}: {verdict}", *reasons, ""):
                        show(text)
    if absent:
        raise InputError(f"{table.source}: no row of data starts on --line {min(absent)}")


def _reasons(model: Booster, X: Any, top: int) -> list[list[str]]:
    """Give, for each row, its prediction and then lines of points that add up to its score."""
    parts, classes = model.contributions(X), classes_of(model)
    if classes is None:
        verdicts = [f"{value:.7g}" for value in predictions_of(model, X)]
        totals = ["total"] * len(parts)
    else:
        predicted, chances = with_chances(model, X)
        pairs = zip(predicted, chances.max(axis=1), strict=True)
        verdicts = [f"{label}, with probability {chance:.3f}" for label, chance in pairs]
        if parts.ndim == 3:
            parts = parts[np.arange(len(parts)), :, classes.searchsorted(predicted)]
            totals = [f"total for {label}, the highest" for label in predicted]
        else:
            totals = [f"total; above 0 means {classes[-1]}"] * len(parts)
    cells, explained = X.rows() if isinstance(X, pl.DataFrame) else X.tolist(), []
    for verdict, total, row, shares in zip(verdicts, totals, cells, parts, strict=True):
        size = np.abs(shares[:-1])
        (order,) = (size > _ROUNDING * size.max()).nonzero()
        order = order[(-size[order]).argsort(kind="stable")]
        terms = [
            (shares[at], f"{model.schema_.name(at)} = {cell_text(row[at])}")
            for at in order[:top].tolist()
        ]
        if len(rest := order[top:]):
            terms.append((shares[rest].sum(), counted(len(rest), "other column")))
        terms += [(shares[-1], "base"), (shares.sum(), total)]
        explained.append(
            [verdict, *(f"{format_points(points):>12}  {why}" for points, why in terms)]
        )
    return explained
