"""`reweigh predict`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import polars as pl

from reweigh.cli.dataset.matching import MatchedReader, open_for_model
from reweigh.cli.dataset.saved_model import (
    classes_of,
    load_model,
    predictions_of,
    takes_sequences,
    with_chances,
)
from reweigh.cli.messages import InputError, counted, say
from reweigh.cli.read_options import ReadOptions
from reweigh.cli.reading.reader import distinct_names
from reweigh.cli.results.writing import check_output, write_table
from reweigh.cli.terminal import explain_compiling

if TYPE_CHECKING:
    from reweigh.cli.dataset.saved_model import Booster


def run(
    model_path: str,
    path: str,
    reading: ReadOptions,
    *,
    proba: bool,
    ids: list[str],
    output: str | None,
) -> None:
    """Write a row of predictions for each row of a file."""
    if output == "-":
        output = None
    if output is not None:
        check_output(output, [model_path, path])
    model = load_model(model_path)
    if proba and classes_of(model) is None:
        raise InputError(f"{model_path}: predicts numbers, so it has no --proba")
    with explain_compiling():
        if takes_sequences(model):
            from reweigh.cli.fitting.sequence_folder import predict

            if ids:
                raise InputError("--id is not for sequences; a folder's are named by file and line")
            n_rows = predict(model, path, reading, proba, output)
        else:
            with open_for_model(model, path, reading, labelled=False, ids=ids) as table:
                write_table(_predictions(model, table, proba), output)
            n_rows = table.rows
    if output is not None:
        say(f"Wrote {counted(n_rows, 'prediction')} to {output}")


def _predictions(model: "Booster", table: MatchedReader, proba: bool) -> Iterator[pl.DataFrame]:
    classes = classes_of(model)
    labels = pl.Series([] if classes is None else classes.tolist())
    chances = [f"p({label})" for label in labels.cast(pl.String)] if proba else []
    names = distinct_names([*table.ids, "prediction", *chances])
    for batch, X in table.batches():
        columns = [batch.raw(name).str.strip_chars().replace("", None) for name in table.ids]
        predicted, shares = with_chances(model, X) if proba else (predictions_of(model, X), None)
        columns.append(
            pl.Series(predicted) if classes is None else labels[classes.searchsorted(predicted)]
        )
        if shares is not None:
            columns += map(pl.Series, shares.T)
        yield pl.DataFrame(dict(zip(names, columns, strict=True)))
