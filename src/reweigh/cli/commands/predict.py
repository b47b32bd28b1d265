"""`reweigh predict`."""

import os
from collections.abc import Iterator
from typing import Any

import polars as pl

from reweigh.cli.dataset.matching import MatchedReader, open_for_model
from reweigh.cli.dataset.saved_model import (
    classes_of,
    load_model,
    predictions_of,
    takes_sequences,
    with_chances,
)
from reweigh.cli.fitting.sequence_folder import new_sequences
from reweigh.cli.messages import InputError, counted, say
from reweigh.cli.options import Decision, Points, Reasons
from reweigh.cli.read_options import ReadOptions
from reweigh.cli.reading.reader import distinct_names
from reweigh.cli.results.writing import check_output, write_table
from reweigh.cli.terminal import explain_compiling
from reweigh.estimators.internal import fitted_model


def run(
    model_path: str,
    path: str,
    reading: ReadOptions,
    decision: Decision,
    points: Points,
    reasons: Reasons,
    proba: bool,
    interval: float | None,
    ids: list[str] | None,
    output: str,
) -> None:
    """Write a row of predictions for each row of a file."""
    check_output(output, [model_path, path])
    model = decision.apply_threshold(load_model(model_path))
    if proba and classes_of(model) is None:
        raise InputError(f"{model_path}: predicts numbers, so it has no --proba")
    if interval and fitted_model(model).model.intervals is None:
        cause = "was saved without them; fit it again with a --holdout"
        cause = cause if classes_of(model) is None else "predicts classes; give --proba"
        raise InputError(f"{model_path}: has no intervals, as it {cause}")
    with explain_compiling():
        card = points.card(model) if points.given else None
        if takes_sequences(model):
            if ids:
                raise InputError("--id is not for sequences; a folder's are named by file and line")
            if reasons.reasons:
                raise InputError("--reasons names columns, and sequences have none")
            n_rows = _write_sequences(model, path, reading, proba, output)
        else:
            with open_for_model(model, path, reading, labelled=False, ids=ids or ()) as table:
                write_table(_predictions(model, table, proba, interval, card, reasons), output)
            n_rows = table.rows
    if output != "-":
        say(f"Wrote {counted(n_rows, 'prediction')} to {output}")


def _predictions(
    model: Any,
    table: MatchedReader,
    proba: bool,
    interval: float | None,
    card: Any,
    reasons: Reasons,
) -> Iterator[pl.DataFrame]:
    adverse = reasons.adverse_class(model)
    for batch, X in table.batches():
        ids = [batch.raw(name).str.strip_chars().replace("", None) for name in table.ids]
        columns = _predicted(model, X, proba)
        if interval:
            columns += map(pl.Series, ["low", "high"], model.predict_interval(X, interval).T)
        if card:
            columns.append(pl.Series("points", card.score(X)))
        if reasons.reasons:
            ranks = enumerate(model.reasons(X, reasons.reasons, adverse=adverse).T.tolist(), 1)
            columns += [pl.Series(f"reason_{rank}", names, pl.String) for rank, names in ranks]
        yield _beside(ids, columns)


def _write_sequences(model: Any, path: str, reading: ReadOptions, proba: bool, output: str) -> int:
    """Write a row for each sequence, and count them. An empty sequence gets an empty row."""
    records, X = new_sequences(model, path, reading)
    empty = [row for row, tokens in enumerate(X) if not tokens]
    found = [column.scatter(empty, None) for column in _predicted(model, X, proba)]
    files = pl.Series("file", [record.file for record in records])
    lines = pl.Series("line", [record.line for record in records])
    write_table([_beside([files, lines] if os.path.isdir(path) else [], found)], output)
    return len(records)


def _predicted(model: Any, X: Any, proba: bool) -> list[pl.Series]:
    """Give the column of predictions, and with `proba` one for each class."""
    if (classes := classes_of(model)) is None:
        return [pl.Series("prediction", predictions_of(model, X))]
    labels = pl.Series("prediction", classes.tolist())
    predicted, chances = with_chances(model, X) if proba else (predictions_of(model, X), None)
    names = (f"p({label})" for label in labels.cast(pl.String))
    return [
        labels[classes.searchsorted(predicted)],
        *map(pl.Series, names, [] if chances is None else chances.T),
    ]


def _beside(ids: list[pl.Series], predicted: list[pl.Series]) -> pl.DataFrame:
    columns = ids + predicted
    return pl.DataFrame(dict(zip(distinct_names(c.name for c in columns), columns, strict=True)))
