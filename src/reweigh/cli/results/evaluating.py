"""Scoring a model on rows that are in memory, or in a file."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from reweigh.cli.dataset.classes import labelled_rows, match_labels
from reweigh.cli.dataset.matching import open_for_model
from reweigh.cli.dataset.saved_model import aimed_quantile, classes_of
from reweigh.cli.dataset.task import measured_rows
from reweigh.cli.dataset.training_set import TrainingSet
from reweigh.cli.parsing.batch import join, spellings
from reweigh.cli.read_options import ReadOptions
from reweigh.cli.results.scores import Scores, score_classes, score_numbers, score_quantile


def score_rows(model: Any, rows: TrainingSet) -> Scores:
    """Score a model on rows of the table that it was fitted to."""
    if (known := classes_of(model)) is None:
        return _score_regressor(model, rows.y, model.predict(rows.X))
    classes, codes = np.unique(rows.y, return_inverse=True)
    labels = pl.Series(spellings(classes.tolist()))[codes]
    return score_classes(known, labels, model.predict_proba(rows.X), model.threshold_)


def score_file(
    model: Any,
    path: str,
    reading: ReadOptions,
    target: str | None = None,
    into: list[tuple[Any, np.ndarray]] | None = None,
) -> Scores:
    """Score a model on the rows of a file that have a target.

    `into` is given X and y of those rows, but for any whose label the model does not know.
    """
    classes = classes_of(model)
    targets, answers, features = [], [], list[Any]()
    with open_for_model(model, path, reading, labelled=True, target=target) as table:
        for batch, X in table.batches():
            targets.append(replace(batch, cells=pl.DataFrame(batch.cells[table.target])))
            answers.append(model.predict(X) if classes is None else model.predict_proba(X))
            features += [] if into is None else [X]
    rows, answer = join(targets), np.concatenate(answers)
    if classes is None:
        kept, y = measured_rows(rows, table.target, table.source)
        at = np.searchsorted(rows.lines, kept.lines)
        scores: Scores = _score_regressor(model, y, answer[at])
    else:
        kept, labels = labelled_rows(rows, table.target, table.source, classes.tolist())
        at = np.searchsorted(rows.lines, kept.lines)
        labels = match_labels(labels, classes, table.source)
        scores = counts = score_classes(classes, labels, answer[at], model.threshold_)
        known = counts.truth < len(classes)
        at, y = at[known], classes[counts.truth[known]]
    if into is not None:
        into.append((pl.concat(features, how="vertical_relaxed")[at], y))
    return scores


def _score_regressor(model: Any, truth: np.ndarray, predicted: np.ndarray) -> Scores:
    scores, guess = score_numbers(truth, predicted), model.notes_.get("quantile")
    if (level := aimed_quantile(model)) is None:
        return scores
    return replace(scores, quantile=score_quantile(truth, predicted, level, guess))
