"""`fit`, `evaluate` and `predict` for sequences."""

import os
from collections import Counter
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl

from reweigh import HMMBoostClassifier
from reweigh.cli.dataset.classes import as_classes
from reweigh.cli.dataset.holdout import held_rows
from reweigh.cli.messages import InputError, counted, listed, say
from reweigh.cli.parsing.batch import spelled
from reweigh.cli.read_options import ReadOptions
from reweigh.cli.reading.sequence_files import (
    Record,
    SequenceNotes,
    describe_tokens,
    guess_separator,
    read_classes,
    read_file,
    read_folder,
)
from reweigh.cli.results.pool_members import team_as_json
from reweigh.cli.results.scores import ClassScores, print_json, print_scores, score_classes
from reweigh.cli.results.summary import save_model, with_titles
from reweigh.cli.results.writing import check_output, write_table
from reweigh.cli.terminal import explain_compiling, fit_with_progress, show_table, stop_at_once

_ROWS = {"average": "average restart", "best": "best restart", "boosted": "boosted"}


class SequenceScores(NamedTuple):
    """The boosted model's scores, and those of its restarts beside it."""

    scores: ClassScores
    comparison: dict[str, dict[str, float]]

    def as_json(self) -> dict[str, Any]:
        """Give the fields that --json prints. An AUC is null where there is one class."""
        return self.scores.as_json() | msgspec.json.decode(msgspec.json.encode(self.comparison))


def fit(
    folder: str,
    reading: ReadOptions,
    settings: dict[str, Any],
    *,
    test: str | None,
    share: float,
    output: str | None,
    as_json: bool,
) -> None:
    """Fit to a folder of classes, score the model beside its restarts, and save it if asked."""
    with stop_at_once(), explain_compiling():
        records = read_classes(folder, reading)
        tested = [] if test is None else read_classes(test, reading)
        if output is not None:
            check_output(output, {record.file for record in records + tested})
        if len({record.label for record in records}) < 2:
            raise InputError(f"{folder}: holds one class; each file or folder in it is a class")
        separator = reading.separator or guess_separator(records)
        notes = SequenceNotes(separator, any(len(record.text) > 1 for record in records))
        X = [record.tokens(separator) for record in records]
        classes, y = as_classes(_labels(records), folder)
        say(f"{folder}: {counted(len(X), 'sequence')}, {counted(sum(map(len, X)), 'token')}")
        say(f"Tokens: {describe_tokens(separator)}; --separator overrides")
        say(f"{len(classes):,} classes: {listed(classes)}")

        def fitted(rows: np.ndarray, title: str) -> HMMBoostClassifier:
            model = HMMBoostClassifier(**settings)
            fit_with_progress(model, [X[row] for row in rows], y[rows], title, folder)
            model.notes_["sequences"] = msgspec.to_builtins(notes)
            return model

        held = _held(X, y, share, settings["random_state"], folder)
        model = fitted(trained := np.flatnonzero(~held), "Fitting")
        parts = {"train": _score(model, [records[row] for row in trained], separator, folder)}
        if unseen := tested or [records[row] for row in np.flatnonzero(held)]:
            parts["test"] = _score(model, unseen, separator, test or folder)
        if not as_json:
            print(f"Fitted {counted(model.n_estimators_, 'round')}")
            _print(with_titles(parts, is_holdout=not test))
        saved = fitted(np.arange(len(y)), "Refitting") if share and output else model
    if output is not None:
        save_model(saved, output, counted(len(y), "sequence") if share else None)
    if as_json:
        print_json(
            {"rows": len(y), "task": "classification", "classes": classes.tolist()}
            | {"rounds": model.n_estimators_, "params": model.get_params(), "test": None}
            | {name: part.as_json() for name, part in parts.items()}
            | {"team": team_as_json(model)}
        )


def evaluate(model: Any, folder: str, reading: ReadOptions, as_json: bool) -> None:
    """Score a model on a folder of classes."""
    records = read_classes(folder, reading)
    scored = _score(model, records, _separator(model, records, reading), folder)
    if as_json:
        print_json(scored.as_json())
    else:
        _print({"Test": scored})


def predict(model: Any, path: str, reading: ReadOptions, proba: bool, output: str | None) -> int:
    """Write a row for each sequence, and count them. An empty sequence gets an empty row."""
    is_folder = os.path.isdir(path)
    records = (read_folder if is_folder else read_file)(path, reading, _notes(model).whole_files)
    if not any(record.text for record in records):
        raise InputError(f"{path}: holds no sequences")
    if output is not None:
        check_output(output, {record.file for record in records})
    X = _tokens(model, records, _separator(model, records, reading), path)
    chances, labels = model.predict_proba(X), pl.Series(model.classes_.tolist())
    found = pl.DataFrame({"prediction": labels[chances.argmax(axis=1)]})
    if proba:
        found = found.hstack(
            pl.DataFrame(chances, [f"p({c})" for c in labels.cast(pl.String)], orient="row")
        )
    found = found.select(pl.when(pl.Series([len(tokens) > 0 for tokens in X])).then(pl.all()))
    if is_folder:
        files = [_text(os.path.relpath(record.file, path)) for record in records]
        found = pl.DataFrame({"file": files, "line": [r.line for r in records]}).hstack(found)
    write_table([found], output)
    return len(records)


def _held(X: list[list[str]], y: np.ndarray, share: float, seed: int, folder: str) -> np.ndarray:
    """Hold out a share of each class. Copies of a sequence stay on one side."""
    if not share:
        return np.zeros(len(y), bool)
    first: dict[tuple[str, ...], int] = {}
    original = [first.setdefault(tuple(tokens), row) for row, tokens in enumerate(X)]
    distinct, copy_of = np.unique(original, return_inverse=True)
    return held_rows(y[distinct], share, seed, folder)[copy_of]


def _notes(model: HMMBoostClassifier) -> SequenceNotes:
    try:
        return msgspec.convert(model.notes_.get("sequences", {}), SequenceNotes)
    except msgspec.ValidationError as error:
        raise InputError(f"the model's notes on its sequences are damaged: {error}") from None


def _separator(model: HMMBoostClassifier, records: list[Record], reading: ReadOptions) -> str:
    known = reading.separator or _notes(model).separator
    return guess_separator(records) if known is None else known


def _tokens(model: HMMBoostClassifier, records: list[Record], separator: str, source: str) -> list:
    """Split records into tokens, which a model from Python may know as numbers."""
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
    return spelled(pl.Series("class", [_text(record.label) for record in records]))


def _text(name: str) -> str:
    """A file's name may hold bytes that are no text."""
    return name.encode(errors="backslashreplace").decode()


def _score(
    model: HMMBoostClassifier, records: list[Record], separator: str, source: str
) -> SequenceScores:
    X, classes = _tokens(model, records, separator, source), model.classes_
    scores = score_classes(classes, _labels(records), model.predict(X), source)
    return SequenceScores(scores, model._compare(model.score_sequences(X), scores.truth))


def _print(parts: dict[str, SequenceScores]) -> None:
    print_scores({title: part.scores for title, part in parts.items()})
    *_, (title, last) = parts.items()
    show_table(
        [title, "accuracy", "AUC"],
        ([_ROWS[n], f"{s['accuracy']:.2%}", f"{s['auc']:.4f}"] for n, s in last.comparison.items()),
    )
