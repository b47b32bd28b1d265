"""A coarse summary of the training rows, and how far other rows have moved from it."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from reweigh.learners.levels import recoded, with_columns
from reweigh.model.forest import by_columns
from reweigh.model.model import Distribution, Summary
from reweigh.model.schema import Schema
from reweigh.runtime.jit import Array, kernel
from reweigh.training.data import TrainingData
from reweigh.training.fitted import FittedModel
from reweigh.training.folds import Folds
from reweigh.training.history import weigh_steps
from reweigh.training.sampling import SAMPLE_SIZE
from reweigh.training.terms import new_codes

_FEWEST_ROWS = 5  # in a step, so that it tells of no single row
_STEPS, _LEVEL_STEPS = 10, 50


def with_summary(
    final: FittedModel, fitted: FittedModel, data: TrainingData, folds: Folds
) -> FittedModel:
    """Summarise the rows for the `final` model: the `fitted` one, less unused terms and levels."""
    if (forest := fitted.ensemble.forest) is None:
        return final
    schema, n_rows = final.model.schema, int(folds.n_independent)
    used = sorted({*map(data.schema.source, forest.used_columns.tolist())})
    # The sample grows slowly enough to stay a small part of any fit's time and memory.
    size = min(n_rows, 1000 + min(n_rows // 20, 100_000 // (20 + len(used))))
    X = data.take(_draw(data, folds, size))
    # Levels get the final model's codes, and those that it has forgotten count as missing.
    codes = new_codes(data.schema, schema)
    lookup = {at: np.where(code < code[-1], code, np.nan)[:-1] for at, code in codes.items()}
    columns = recoded(_with_term_counts(X, data.schema, forest.used_columns), lookup)[:, used].T
    values = np.empty((len(used) + 1, X.shape[0]))  # a line for each column, and for the scores
    values[:-1] = columns.toarray() if issparse(X) else columns
    values[-1] = one_score(fitted, X, 1)
    values.sort()
    values = data.comm.allreduce(values, lambda *both: np.sort(np.hstack(both)))
    edges, counts, found = np.empty(size), np.empty(size + 2, np.int64), []
    for at, each in zip([*used, -1], values, strict=True):
        n_steps = _LEVEL_STEPS if schema.column(at).categories else _STEPS
        n_edges = _cut(each, max(size // n_steps, _FEWEST_ROWS), edges, counts)
        found.append(Distribution(edges[:n_edges].tolist(), counts[: n_edges + 2].tolist()))
    summary = Summary(n_rows, dict(zip(used, found, strict=False)), found[-1])
    return final.changed(summary=summary)


def _draw(data: TrainingData, folds: Folds, size: int) -> Array:
    """Give this shard's part of `size` rows, taken at even steps of sample weight by their hash."""
    if data.comm.sum(data.n_rows) <= SAMPLE_SIZE:  # the sample would hold them all
        rows, weight = np.arange(data.n_rows), folds.sample_weight * (data.weight > 0)
    else:
        rows, weight = folds.usual_sample
        if data.class_factor is not None:
            weight = weight / np.where(weight, data.class_factor[data.target.values[rows]], 1)
    own = folds.hashes[rows], weight, rows, np.full(len(rows), data.comm.rank)
    hashes, weight, rows, ranks = data.comm.allgather(*own)
    ends = weight[order := hashes.argsort()].cumsum()
    # The offset is irrational, so that rounding errors decide nothing.
    drawn = order[ends.searchsorted((np.arange(size) + 3 - np.e) * ends[-1] / size)]
    return rows[drawn[ranks[drawn] == data.comm.rank]]


@kernel
def _cut(values: Array, step: int, edges: Array, counts: Array) -> int:
    """Cut sorted values, NaN last, into steps of about `step` rows, and give the number of edges.

    An edge lies midway between two values. A value that fills a step has that step to itself.
    """
    n_present, start, n_edges = len(values), 0, 0
    while n_present and values[n_present - 1] != values[n_present - 1]:
        n_present -= 1
    for row in range(_FEWEST_ROWS, n_present - _FEWEST_ROWS + 1):
        is_due = row - start >= step or values[row] == values[min(row + step, n_present) - 1]
        if is_due and row - start >= _FEWEST_ROWS and values[row - 1] < values[row]:
            edges[n_edges] = max(values[row - 1], -1e308) / 2 + min(values[row], 1e308) / 2
            counts[n_edges], start, n_edges = row - start, row, n_edges + 1
    if min(n_present, len(values) - n_present) < _FEWEST_ROWS:  # the fewer join the others
        n_present = len(values) * (2 * n_present >= len(values))
    counts[n_edges], counts[n_edges + 1] = n_present - start, len(values) - n_present
    return n_edges


def _with_term_counts(X: Any, schema: Schema, used: Array) -> Any:
    """Let each text stand for the number of its terms that are among the `used` features."""
    terms = {at: used[np.isin(used, schema.derived_from(at))] for at in schema.text_columns}
    return with_columns(X, ((at, X[:, each].sum(axis=1)) for at, each in terms.items()))


def one_score(fitted: FittedModel, X: Any, n_jobs: int | None) -> Array:
    """Give each row's score or, where it has several, the position of the highest."""
    scores = fitted.scores(X, n_jobs)
    return scores[:, 0] if scores.shape[1] == 1 else scores.argmax(axis=1)


def count_steps(fitted: FittedModel, X: Any, known: dict[int, Distribution]) -> dict[int, Array]:
    """Count the rows of an encoded table in each step of some columns."""
    schema, ones = fitted.model.schema, np.ones(X.shape[0])
    X = by_columns(_with_term_counts(X, schema, np.array([*schema.derived], int)))
    return {at: weigh_steps(X, at, np.array(each.edges), ones) for at, each in known.items()}


def stability_index(before: Any, after: Any) -> float:
    """Give the PSI of two samples' counts. Each step that either fills gains half a row in both."""
    counts = np.array([before, after])
    p, q = (each / each.sum() for each in counts[:, counts.any(axis=0)] + 0.5)
    return float((p - q) @ np.log(p / q))
