"""Scoring a model on rows that are in memory, or in a file."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from reweigh.cli.dataset.classes import labelled_rows
from reweigh.cli.dataset.matching import open_for_model
from reweigh.cli.dataset.saved_model import Booster, classes_of, predictions_of
from reweigh.cli.dataset.task import measured_rows
from reweigh.cli.dataset.training_set import TrainingSet
from reweigh.cli.parsing.batch import join, spellings
from reweigh.cli.read_options import ReadOptions
from reweigh.cli.results.scores import Scores, score_classes, score_numbers


def score_rows(model: Booster, rows: TrainingSet) -> Scores:
    """Score a model on rows of the table that it was fitted to."""
    X, y = rows.X, rows.y
    if (known := classes_of(model)) is None:
        return score_numbers(y, model.predict(X))
    classes, codes = np.unique(y, return_inverse=True)
    labels = pl.Series(spellings(classes.tolist()))[codes]
    return score_classes(known, labels, model.predict(X), "the training table")[0]


def score_file(
    model: Booster,
    path: str,
    reading: ReadOptions,
    target: str | None = None,
    into: list[tuple[Any, np.ndarray]] | None = None,
) -> Scores:
    """Score a model on the rows of a file that have a target.

    `into` is given X and y of those rows, but for any whose label the model does not know.
    """
    targets, predictions, features = [], [], list[Any]()
    with open_for_model(model, path, reading, labelled=True, target=target) as table:
        for batch, X in table.batches():
            targets.append(replace(batch, cells=pl.DataFrame(batch.cells[table.target])))
            predictions.append(predictions_of(model, X))
            features += [] if into is None else [X]
    rows, predicted = join(targets), np.concatenate(predictions)
    if (classes := classes_of(model)) is None:
        kept, y = measured_rows(rows, table.target, table.source)
        at = np.searchsorted(rows.lines, kept.lines)
        scores: Scores = score_numbers(y, predicted[at])
    else:
        kept, labels = labelled_rows(rows, table.target, table.source, classes.tolist())
        at = np.searchsorted(rows.lines, kept.lines)
        scores, truth = score_classes(classes, labels, predicted[at], table.source)
        known = truth < len(classes)
        at, y = at[known], classes[truth[known]]
    if into is not None:
        into.append((pl.concat(features, how="vertical_relaxed")[at], y))
    return scores
