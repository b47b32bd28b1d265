"""`reweigh fit --learner hmm`: a folder of sequences, and scoring a model on one."""

import os
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import msgspec
import numpy as np
import polars as pl

import reweigh
from reweigh.cli.dataset.holdout import check_held, first_copies, held_rows
from reweigh.cli.dataset.saved_model import noted
from reweigh.cli.dataset.targets import as_classes, match_labels
from reweigh.cli.messages import InputError, counted, listed, say
from reweigh.cli.options import FitOptions
from reweigh.cli.parsing.batch import spelled
from reweigh.cli.read_options import ReadOptions
from reweigh.cli.reading.decoding import open_bytes
from reweigh.cli.reading.message_files import Record, check_classes, read_file, read_folder
from reweigh.cli.results.scores import Scores, score_classes
from reweigh.cli.terminal import fit_with_progress

_TOKEN_KINDS = {" ": "words", "": "characters"}


class SequenceNotes(msgspec.Struct, frozen=True):
    """The content of a model's ``notes_["sequences"]``; a model saved from Python has none."""

    separator: str | None = None  # " " is any white space; "" makes each character a token
    whole_files: bool = False  # whether the training sequences ran over several lines


class SequenceFolder:
    """Sequences, as `fit` takes them. A set of rows is an array of their numbers."""

    unit = "sequence"

    def __init__(self, folder: str, reading: ReadOptions, options: FitOptions) -> None:
        self._folder, self._reading, self._options = folder, reading, options
        self._records = records = _read_classes(folder, reading)
        self._tested = [] if options.test is None else _read_classes(options.test, reading)
        if len({record.label for record in records}) < 2:
            raise InputError(f"{folder}: holds one class; each file or folder in it is a class")
        separator = reading.separator or _guess_separator(records)
        self._notes = SequenceNotes(separator, any(len(_lines(record)) > 1 for record in records))
        self._X = X = [_tokens(record, separator) for record in records]
        classes, self._y = as_classes(_labels(records), folder)
        options.class_costs(classes)  # refuses before the fit
        say(f"{folder}: {counted(len(X), 'sequence')}, {counted(sum(map(len, X)), 'token')}")
        kind = _TOKEN_KINDS.get(separator, f"the parts between {separator!r}")
        say(f"Tokens: {kind}; --separator overrides")
        say(f"{len(classes):,} classes: {listed(classes)}")
        self.rows, self.n_rows, self.fields = np.arange(len(X)), len(X), {"task": "classification"}

    def split(self) -> tuple[np.ndarray, np.ndarray]:
        """Hold out a share of each class. Copies of a sequence stay on one side."""
        options, copies = self._options, first_copies(map(tuple, self._X))
        held = held_rows(self._y, "classification", options.held_share, options.seed, copies)
        check_held(held, self._folder, "sequence")
        return self.rows[~held], self.rows[held]

    def sample(self, rows: np.ndarray) -> SimpleNamespace:
        return SimpleNamespace(y=self._y[rows], weight=None)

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
    return _score(model, _read_classes(folder, reading), reading, folder)


def new_sequences(model: Any, path: str, reading: ReadOptions) -> tuple[list[Record], list]:
    """Give the sequences of a file or folder that is to be predicted, and their tokens."""
    whole = noted(model, "sequences", SequenceNotes).whole_files
    if os.path.isdir(path):
        records, _ = read_folder(path, reading, whole)
    else:
        source = "standard input" if path == "-" else path
        with open_bytes(path, source) as stream:
            records = read_file(stream, source, reading, whole)
    if not any(map(_lines, records)):
        raise InputError(f"{path}: holds no sequences")
    return records, _tokens_for(model, records, reading, path)


def _read_classes(folder: str, reading: ReadOptions) -> list[Record]:
    if not os.path.isdir(folder):
        os.stat(folder)
        raise InputError(f"{folder}: is not a folder with a file or a folder for each class")
    records, _ = read_folder(folder, reading, whole=False)
    records = [record._replace(text=record.text.strip()) for record in records]
    check_classes(records, folder, "sequence")
    if n_empty := sum(not record.text for record in records):
        say(f"Left out {counted(n_empty, 'empty sequence')}")
    return [record for record in records if record.text]


def _lines(record: Record) -> list[str]:
    return list(filter(None, map(str.strip, record.text.split("\n"))))


def _tokens(record: Record, separator: str) -> list[str]:
    """Split a sequence. The end of a line always parts tokens."""
    if separator in _TOKEN_KINDS:
        return record.text.split() if separator else list("".join(record.text.split()))
    parts = record.text.replace("\n", separator).split(separator)
    return list(filter(None, map(str.strip, parts)))


def _guess_separator(records: list[Record]) -> str:
    """Take commas or white space if most sequences have them, and otherwise characters."""
    texts = list(filter(None, map(_lines, records)))
    if 2 * sum(all("," in line for line in text) for text in texts) > len(texts):
        return ","
    return " " if 2 * sum(len(t) > 1 or len(t[0].split()) > 1 for t in texts) >= len(texts) else ""


def _tokens_for(model: Any, records: list[Record], reading: ReadOptions, source: str) -> list:
    """Split records into tokens, which a model from Python may know as numbers."""
    given = reading.separator or noted(model, "sequences", SequenceNotes).separator
    separator = _guess_separator(records) if given is None else given
    known = {str(token): token for token in model.symbols_}
    X = [_tokens(record, separator) for record in records]
    counts = Counter(token for tokens in X for token in tokens)
    if known.keys().isdisjoint(counts):
        raise InputError(
            f"{source}: has tokens such as {listed(counts, 3)}, and the model knows none of them: "
            f"it knows {listed(known, 5)}; check the --separator"
        )
    return [[known.get(token, token) for token in tokens] for tokens in X]


def _labels(records: list[Record]) -> pl.Series:
    return spelled(pl.Series("class", [record.label for record in records]))


def _score(model: Any, records: list[Record], reading: ReadOptions, source: str) -> Scores:
    X = _tokens_for(model, records, reading, source)
    labels = match_labels(_labels(records), model.classes_, source)
    scores = score_classes(model, labels, model.predict_proba(X))
    return replace(scores, comparison=model._compare(model.score_sequences(X), scores.truth))
