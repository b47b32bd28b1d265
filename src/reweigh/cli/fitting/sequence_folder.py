"""`reweigh fit --learner hmm`: a folder of sequences, and scoring a model on one."""

from collections import Counter
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
import polars as pl

import reweigh
from reweigh.cli.dataset.classes import as_classes, match_labels
from reweigh.cli.dataset.holdout import held_rows
from reweigh.cli.fit_options import FitOptions
from reweigh.cli.messages import InputError, as_text, counted, listed, say
from reweigh.cli.parsing.batch import spelled
from reweigh.cli.read_options import ReadOptions
from reweigh.cli.reading.sequence_files import (
    TOKEN_KINDS,
    Record,
    SequenceNotes,
    guess_separator,
    read_classes,
)
from reweigh.cli.results.scores import Scores, score_classes
from reweigh.cli.results.writing import check_output
from reweigh.cli.terminal import fit_with_progress


class SequenceFolder:
    """`FitData` of sequences. A set of rows is an array of their numbers."""

    unit = "sequence"

    def __init__(self, folder: str, reading: ReadOptions, options: FitOptions) -> None:
        self._folder, self._reading, self._options = folder, reading, options
        self._records = records = read_classes(folder, reading)
        self._tested = [] if options.test is None else read_classes(options.test, reading)
        check_output(options.output, {record.file for record in records + self._tested})
        if len({record.label for record in records}) < 2:
            raise InputError(f"{folder}: holds one class; each file or folder in it is a class")
        separator = reading.separator or guess_separator(records)
        self._notes = SequenceNotes(separator, any(len(record.text) > 1 for record in records))
        self._X = X = [record.tokens(separator) for record in records]
        classes, self._y = as_classes(_labels(records), folder)
        options.threshold_settings(classes)  # refuses before the fit
        say(f"{folder}: {counted(len(X), 'sequence')}, {counted(sum(map(len, X)), 'token')}")
        kind = TOKEN_KINDS.get(separator, f"the parts between {separator!r}")
        say(f"Tokens: {kind}; --separator overrides")
        say(f"{len(classes):,} classes: {listed(classes)}")
        self.rows, self.n_rows, self.fields = np.arange(len(X)), len(X), {"task": "classification"}

    def split(self) -> tuple[np.ndarray, np.ndarray]:
        """Hold out a share of each class. Copies of a sequence stay on one side."""
        first: dict[tuple[str, ...], int] = {}
        original = [first.setdefault(tuple(tokens), row) for row, tokens in enumerate(self._X)]
        share, seed = self._options.held_share, self._options.seed
        held = held_rows(self._y, share, seed, self._folder, np.array(original))
        return self.rows[~held], self.rows[held]

    def sample(self, rows: np.ndarray) -> np.ndarray:
        return rows

    def tune(self, rows: np.ndarray) -> Any:
        """Fit as the options say: sequence models have no search."""
        return self.fit(rows, self._options.parameters, "Fitting")

    def fit(self, rows: np.ndarray, parameters: dict[str, Any], title: str) -> Any:
        model = reweigh.HMMBoostClassifier(**parameters)
        fit_with_progress(model, [self._X[row] for row in rows], self._y[rows], title, self._folder)
        model.notes_["sequences"] = msgspec.to_builtins(self._notes)
        return model

    def score(self, model: Any, train: np.ndarray, held: np.ndarray | None) -> list[Scores]:
        parts = [[self._records[row] for row in rows] for rows in (train, held) if rows is not None]
        scores = [_score(model, records, self._reading, self._folder) for records in parts]
        if (test := self._options.test) is not None:
            scores.append(_score(model, self._tested, self._reading, test))
        return scores


def score_folder(model: Any, folder: str, reading: ReadOptions) -> Scores:
    """Score a model on a folder of classes."""
    return _score(model, read_classes(folder, reading), reading, folder)


def notes_on_sequences(model: Any) -> SequenceNotes:
    """Give what a model remembers of how its training sequences were written."""
    try:
        return msgspec.convert(model.notes_.get("sequences", {}), SequenceNotes)
    except msgspec.ValidationError as error:
        raise InputError(f"the model's notes on its sequences are damaged: {error}") from None


def tokens_for(model: Any, records: list[Record], reading: ReadOptions, source: str) -> list:
    """Split records into tokens, which a model from Python may know as numbers."""
    if (separator := reading.separator or notes_on_sequences(model).separator) is None:
        separator = guess_separator(records)
    known = {str(token): token for token in model.symbols_}
    X = [record.tokens(separator) for record in records]
    counts = Counter(token for tokens in X for token in tokens)
    if known.keys().isdisjoint(counts):
        raise InputError(
            f"{source}: has tokens such as {listed(counts, 3)}, and the model knows none of them: "
            f"it knows {listed(known, 5)}; check the --separator"
        )
    return [[known.get(token, token) for token in tokens] for tokens in X]


def _labels(records: list[Record]) -> pl.Series:
    return spelled(pl.Series("class", [as_text(record.label) for record in records]))


def _score(model: Any, records: list[Record], reading: ReadOptions, source: str) -> Scores:
    X = tokens_for(model, records, reading, source)
    labels = match_labels(_labels(records), model.classes_, source)
    scores = score_classes(model.classes_, labels, model.predict_proba(X), model.threshold_)
    return replace(scores, comparison=model._compare(model.score_sequences(X), scores.truth))
