"""`reweigh predict`."""

import os
from collections.abc import Iterator
from typing import Any

import polars as pl

from reweigh.cli.dataset import saved_model
from reweigh.cli.dataset.matching import MatchedReader, open_for_model
from reweigh.cli.dataset.saved_model import classes_of, load_model, with_chances
from reweigh.cli.dataset.targets import read_amounts
from reweigh.cli.fitting.sequence_folder import new_sequences
from reweigh.cli.messages import InputError, counted, say
from reweigh.cli.options import PredictOptions
from reweigh.cli.read_options import ReadOptions
from reweigh.cli.reading.reader import distinct_names
from reweigh.cli.results.writing import check_output, write_table
from reweigh.cli.terminal import explain_compiling
from reweigh.estimators.internal import amount_intervals, fitted_model


def run(model_path: str, path: str, options: PredictOptions, reading: ReadOptions) -> None:
    """Write a row of predictions for each row of a file."""
    check_output(output := options.output, [model_path, path])
    model, ids = options.apply_threshold(load_model(model_path)), options.ids or ()
    if options.proba and classes_of(model) is None:
        raise InputError(f"{model_path}: predicts numbers, so it has no --proba")
    if options.interval:
        saved_model.check_intervals(model, model_path, options.interval)
    with explain_compiling():
        card = options.card(model) if options.scale or fitted_model(model).model.card else None
        if saved_model.takes_sequences(model):
            if ids:
                raise InputError("--id is not for sequences; a folder's are named by file and line")
            if options.reasons:
                raise InputError("--reasons names columns, and sequences have none")
            n_rows = _write_sequences(model, path, reading, options.proba, output)
        else:
            with open_for_model(model, path, reading, labelled=False, ids=ids) as table:
                write_table(_predictions(model, table, card, options), output)
            n_rows = table.rows
    if output != "-":
        say(f"Wrote {counted(n_rows, 'prediction')} to {output}")


def _predictions(
    model: Any, table: MatchedReader, card: Any, options: PredictOptions
) -> Iterator[pl.DataFrame]:
    adverse, interval, exposure = options.adverse_class(model), options.interval, table.exposure
    for batch, X in table.batches():
        ids = [batch.raw(name).str.strip_chars().replace("", None) for name in table.ids]
        columns = _predicted(model, X, options.proba)
        exposures = read_amounts(batch, exposure, "an exposure") if exposure else None
        if exposure:
            columns = [columns[0] * pl.Series(exposures), columns[0].alias("rate")]
        if interval:
            ends = amount_intervals(model, X, interval, exposures)
            columns += map(pl.Series, ["low", "high"], ends)
        if card:
            columns.append(pl.Series("points", card.score(X)))
        if options.reasons:
            ranks = enumerate(model.reasons(X, options.reasons, adverse=adverse).T.tolist(), 1)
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
        return [pl.Series("prediction", model.predict(X))]
    labels = pl.Series("prediction", classes.tolist())
    if not proba:
        return [labels[model.classes_.searchsorted(model.predict(X))]]
    chosen, chances = with_chances(model, X)
    names = (f"p({label})" for label in labels.cast(pl.String))
    return [labels[chosen], *map(pl.Series, names, chances.T)]


def _beside(ids: list[pl.Series], predicted: list[pl.Series]) -> pl.DataFrame:
    columns = ids + predicted
    return pl.DataFrame(dict(zip(distinct_names(c.name for c in columns), columns, strict=True)))
