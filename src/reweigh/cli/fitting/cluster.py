"""`reweigh fit --scheduler`: the workers read the files, and only samples and scores come back."""

import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec
import numpy as np

from reweigh.cli.dataset.training_set import (
    ColumnChoice,
    TrainingSet,
    choose_target,
    index_columns,
    training_set_of,
)
from reweigh.cli.fitting import cluster_tasks
from reweigh.cli.fitting.cluster_tasks import FileFormat, FileScores, SampleReader
from reweigh.cli.messages import InputError, counted, say
from reweigh.cli.read_options import ReadOptions
from reweigh.cli.reading.header import Expected
from reweigh.cli.reading.opening import open_table
from reweigh.cli.results.scores import ClassScores, NumberScores, Scores, print_json
from reweigh.cli.results.summary import as_fields, print_result, save_model, with_titles
from reweigh.cli.results.writing import check_output
from reweigh.cli.settings import check_settings, implied_task
from reweigh.cli.terminal import fit_with_progress

try:
    import reweigh.dask as boosters
except ModuleNotFoundError as missing:
    raise InputError(missing) from None

from dask import delayed
from distributed import Client

from reweigh.dask.partitions import Partitions
from reweigh.dask.supervisor import compute

_SAMPLE_ROWS, _SAMPLE_CELLS = 100_000, 5_000_000
_MOST_LINES = 10


def run(
    address: str,
    pattern: str,
    reading: ReadOptions,
    choice: ColumnChoice,
    settings: dict[str, Any],
    *,
    test: str | None,
    share: float,
    output: str | None,
    as_json: bool,
) -> None:
    """Fit a model on a cluster, score it there, and save it if asked."""
    paths, tests = _find(pattern), _find(test) if test else []
    if output is not None:
        check_output(output, paths + tests)
    with _connect(address) as client:
        choice = replace(choice, task=choice.task or implied_task(settings))
        paths, layout, like = _survey(client, pattern, paths, reading, choice)
        check_settings(settings, like.task)
        shared = [delayed(each, traverse=False) for each in (layout, like)]
        heard = [
            delayed(cluster_tasks.with_messages)(cluster_tasks.read_file, path, *shared)
            for path in paths
        ]
        train = whole = [delayed(cluster_tasks.unless_refused)(each) for each in heard]
        if share:
            how = like.task == "classification", share, settings["random_state"]
            split = [delayed(cluster_tasks.split_rows)(rows, *how) for rows in whole]
            train, held = [pair[0] for pair in split], [pair[1] for pair in split]
        fit = partial(_fit, client, like, settings, pattern, output)
        model = fit(train, "Fitting")
        shipped = delayed(model, traverse=False)
        score = partial(delayed(cluster_tasks.with_messages), cluster_tasks.score_part, shipped)
        score_test = partial(
            delayed(cluster_tasks.with_messages), cluster_tasks.score_test_file, shipped
        )
        tasks = {
            "train": list(map(score, train)),
            "test": list(map(score, held)) if share else [score_test(t, reading) for t in tests],
        }
        said, *results = compute(client, [each[1] for each in heard], *tasks.values())
        _repeat(said)
        scored = {name: _heard(found) for name, found in zip(tasks, results, strict=True)}
        seen = scored["train"] + (scored["test"] if share else [])
        n_rows = sum(part.scores.rows for part in seen)
        scores = {name: _pool(found) for name, found in scored.items() if found}
        if not as_json:
            print_result(model, with_titles(scores, is_holdout=bool(share)))
        refits = share and output
        saved = fit(whole, "Refitting") if refits else model
    if output is not None:
        if like.task == "regression":
            ends = min(part.low for part in seen), max(part.high for part in seen)
            saved.notes_["table"]["target_range"] = tuple(map(float, ends))
        save_model(saved, output, counted(n_rows, "row") if refits else None)
    if as_json:
        print_json(as_fields(model, like, scores) | {"rows": n_rows})


def _find(pattern: str) -> list[str]:
    """List the files that a name or a pattern stands for, as any worker can find them."""
    if pattern == "-":
        raise InputError("the workers cannot read standard input; give --scheduler files")
    if os.path.isdir(pattern):
        example = os.path.join(pattern, "*.parquet")
        raise InputError(f"{pattern}: is a folder; give a pattern in quotes, such as '{example}'")
    found = [pattern] if os.path.exists(pattern) else glob.glob(pattern, recursive=True)
    if not (paths := sorted(os.path.abspath(path) for path in found if os.path.isfile(path))):
        raise InputError(f"{pattern}: matches no file")
    return paths


@contextmanager
def _connect(address: str) -> Iterator[Client]:
    try:
        client = Client(address)
    except (OSError, ValueError, TypeError) as error:  # the last is for TLS without certificates
        raise InputError(f"cannot reach a Dask scheduler at {address} ({error})") from None
    try:
        with client:
            yield client
    except boosters.ClusterError as error:
        raise InputError(error) from None
    except FileNotFoundError as error:
        raise InputError(f"{error.filename}: every worker must find it at this path") from None


def _survey(
    client: Client, pattern: str, paths: list[str], reading: ReadOptions, choice: ColumnChoice
) -> tuple[list[str], FileFormat, TrainingSet]:
    """Judge the columns. Give the files that have rows, and a training set that is all form."""
    sizes = list(map(os.path.getsize, paths))
    with open_table(paths[np.argmax(sizes)], reading) as first:
        target = choose_target(first, choice)
    expected = Expected(first.names, bool(first.header), first.decimal.mark == ",")
    layout = FileFormat(reading, expected, first.source, index_columns(first))
    budget = min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(first.names))
    shares = np.diff(np.ceil(budget * np.cumsum([0, *sizes]) / sum(sizes)))
    draw = partial(delayed(cluster_tasks.with_messages), cluster_tasks.sample_file)
    shared = delayed(layout, traverse=False)
    tasks = [draw(path, shared, target, int(n)) for path, n in zip(paths, shares, strict=True)]
    samples = _heard(*compute(client, tasks))
    n_rows = sum(sample.n_rows for sample in samples)
    say(f"{pattern}: {counted(len(paths), 'file')}, {counted(n_rows, 'row')}")
    is_whole = n_rows == sum(sample.cells.height for sample in samples)
    table = SampleReader(first, samples, pattern if is_whole else f"a sample of {pattern}")
    data = training_set_of(table, choice)
    classes = np.unique(data.y) if data.task == "classification" else data.y[:0]
    like = replace(data, X=data.X.clear(), y=classes, lines=data.lines[:0])
    return [sample.path for sample in samples], layout, like


def _fit(
    client: Client,
    like: TrainingSet,
    settings: dict[str, Any],
    source: str,
    output: str | None,
    rows: list,
    title: str,
) -> Any:
    regresses = like.task == "regression"
    model = (boosters.AdaBoostRegressor if regresses else boosters.AdaBoostClassifier)(**settings)
    model.client = client
    X, y = (Partitions([each[at] for each in rows]) for at in (0, 1))

    def with_notes() -> Any:
        model.notes_["table"] = msgspec.to_builtins(like.notes)
        return model.to_local()

    try:
        fit_with_progress(model, X, y, title, source)
    except boosters.ClusterError:
        if output is not None and model.__sklearn_is_fitted__():
            with_notes().save(path := f"{output}.partial")
            say(f"Saved the {counted(model.n_estimators_, 'round')} so far to {path}")
        raise
    return with_notes()


def _heard(results: list[tuple[Any, list[str]]]) -> list[Any]:
    """Undo `with_messages`, and leave out the results that are None."""
    _repeat([lines for _, lines in results])
    return [found for found in map(cluster_tasks.unless_refused, results) if found is not None]


def _repeat(said: list[list[str]]) -> None:
    lines = list(dict.fromkeys(line for each in said for line in each))
    for line in lines[:_MOST_LINES]:
        say(line)
    if len(lines) > _MOST_LINES:
        say(f"and {counted(len(lines) - _MOST_LINES, 'more such line')}")


def _pool(found: list[FileScores]) -> Scores:
    """Give the scores of all the parts' rows together."""
    scores: list[Any] = [part.scores for part in found]
    if isinstance(scores[0], ClassScores):
        n_known, unseen = len(scores[0].classes), sorted({u for s in scores for u in s.unseen})
        confusion = np.zeros((n_known + len(unseen), n_known), np.int64)
        for each in scores:
            rows = [*range(n_known), *(n_known + unseen.index(label) for label in each.unseen)]
            confusion[rows] += each.confusion
        return replace(scores[0], unseen=unseen, confusion=confusion)
    mean = partial(np.average, weights=[each.rows for each in scores])
    centre, squared = mean([part.mean for part in found]), mean([s.rmse**2 for s in scores])
    variance = mean([part.variance + (part.mean - centre) ** 2 for part in found])
    varies = min(part.low for part in found) < max(part.high for part in found)
    r2 = float(1 - squared / variance) if varies else None
    mae = float(mean([each.mae for each in scores]))
    return NumberScores(sum(each.rows for each in scores), r2, float(squared**0.5), mae)
