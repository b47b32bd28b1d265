"""The model file: one JSON document, checked in full because kernels check no index."""

from dataclasses import fields
from typing import Any, Literal

import msgspec
import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from reweigh.model.algorithms import ALGORITHMS
from reweigh.model.forest import LEAF, Forest, ForestLists, step_edges
from reweigh.model.model import MAX_ROUNDS, Intervals, Labels, Model
from reweigh.model.restarts import Restarts

VERSION = 3  # only adds fields with defaults, so one schema reads every version
_LARGEST = 1e150  # of any number that is summed or multiplied, so that the result is finite


class ModelFileError(ValueError):
    """A saved model is damaged, is no model at all, or needs a newer release."""


class _Header(Struct):
    format: Literal["reweigh"]
    version: int


class Document(_Header, omit_defaults=True, forbid_unknown_fields=True):
    """All that a file holds. `trees` is None in the pickle of a model over other learners."""

    estimator: str
    params: dict[str, Any]
    notes: dict[str, Any]
    model: Model
    trees: ForestLists | None
    restarts: Restarts | None = None


def write(
    estimator: str,
    params: dict[str, Any],
    notes: dict[str, Any],
    model: Model,
    forest: Forest | None,
    restarts: Restarts | None = None,
) -> bytes:
    """Encode a model as JSON. Floats are written with all their digits."""
    trees = None if forest is None else ForestLists.of(forest)
    document = Document("reweigh", VERSION, estimator, params, notes, model, trees, restarts)
    return msgspec.json.encode(document, enc_hook=_from_numpy) + b"\n"


def _from_numpy(value: Any) -> Any:
    if not isinstance(value, np.generic | np.ndarray):
        raise TypeError(f"notes_ holds a {type(value).__name__}, which JSON cannot.")
    return value.tolist()


def read(content: bytes, source: str) -> tuple[Document, Forest | None]:
    """Decode and check a model; `source` names it in errors."""
    try:
        version = msgspec.json.decode(content, type=_Header).version
        if version <= VERSION:
            _require(version >= 1, f"there is no format version {version}")
            document = msgspec.json.decode(content, type=Document)
            check_model(document.model)
            if (forest := document.trees.to_forest() if document.trees else None) is not None:
                check_forest(forest, document.model)
            return document, forest
    except (ValueError, TypeError, OverflowError, RecursionError, msgspec.DecodeError) as error:
        raise ModelFileError(f"{source} is damaged, or is not a reweigh model: {error}") from None
    raise ModelFileError(
        f"{source} has format version {version}, and this release reads up to {VERSION}: "
        "upgrade reweigh to open it."
    )


def _require(condition: Any, fault: str) -> None:
    if not np.all(condition):
        raise ValueError(fault)


def _within(values: Any, low: Any, high: Any) -> np.ndarray:
    return np.greater_equal(values, low) & np.less_equal(values, high)


def check_model(model: Model) -> None:
    """Raise ValueError unless the parts of a model agree."""
    _require(model.algorithm in ALGORITHMS, "the algorithm is unknown")
    agree = (model.task == "regression") == model.traits.regression == (model.classes is None)
    _require(agree, "the task, the algorithm and the classes disagree")
    _require(model.link != "exp" or model.traits.fits_residuals, "the link does not fit the task")
    n_scores = 1
    if model.classes is not None:
        classes = model.classes.to_array()
        _require(Labels.of(classes) == model.classes, "the classes do not fit their dtype")
        _require(len(classes) and (classes[:-1] < classes[1:]).all(), "classes are not in order")
        n_scores = len(classes) if len(classes) > 2 or model.task == "multilabel" else 1
    _require(len(model.base) == n_scores, "base has a wrong length")
    n_rounds = len(model.alphas)
    agree = 0 < n_rounds == len(model.errors) == len(model.round_sizes) <= model.planned_rounds
    _require(agree, "the number of rounds is not the same everywhere")
    _require(model.planned_rounds <= MAX_ROUNDS, "planned_rounds is out of range")
    _require(_within(model.round_sizes, 1, n_scores), "a round's size is out of range")
    _require(abs(model.probability_shift) < 100, "probability_shift is out of range")
    if intercepts := model.probability_intercepts:
        fitted_link = model.link == "softmax" or model.task == "multilabel"
        _require(fitted_link and len(intercepts) == n_scores, "the intercepts do not fit the link")
        _require(_within(intercepts, -_LARGEST, _LARGEST), "an intercept is out of range")
    if model.threshold is not None or model.cutoff:
        _require(model.is_binary and model.threshold is not None, "the threshold does not fit")
        _require(_within(model.threshold, 0, 1), "the threshold is not between 0 and 1")
        _require(abs(model.cutoff) < _LARGEST, "the cutoff is out of range")
    if model.intervals:
        _check_intervals(model.intervals, model)
    summarised = list(model.summary.columns if model.summary else ())
    _require(_within(summarised, 0, model.schema.n_columns - 1), "the summary does not fit")
    _require(_within(model.errors, 0, 1), "an error is not between 0 and 1")
    _require(_within(model.alphas, 0, _LARGEST), "an alpha is out of range")
    _require(_within(model.base, -_LARGEST, _LARGEST), "a base score is out of range")
    _require(0 < model.probability_scale < _LARGEST, "probability_scale is out of range")


def _check_intervals(intervals: Intervals, model: Model) -> None:
    steps = np.diff([-_LARGEST, *intervals.quantiles, _LARGEST])
    _require(model.task == "regression" and len(steps) > 2, "the intervals do not fit the task")
    _require(steps >= 0, "the intervals' quantiles are not in order")
    _require(0 <= (intervals.n_rows or 0) < 2**63, "the intervals' rows are out of range")
    if intervals.trees:
        forest = intervals.trees.to_forest()
        check_forest(forest, replace(model, round_sizes=[len(forest)], step_shares=None))


def check_forest(forest: Forest, model: Model) -> None:
    """Raise ValueError unless these are whole trees that fit the model."""
    _require(len(forest) == sum(model.round_sizes), "the number of trees does not fit the rounds")
    _check_lengths(forest)
    _check_links(forest)
    _check_splits(forest, model)
    for at, shares in (model.step_shares or {}).items():
        n_steps = len(step_edges(forest, at, model.schema.column(at))) + 2
        _require(len(shares) == n_steps and _within(shares, 0, 1), "the step shares do not fit")
    if model.card:
        is_whole = model.is_binary and forest.is_stumps and not (forest.value % 1).any()
        _require(is_whole, "a card needs two classes, stumps and whole points")
        for at in forest.used_columns.tolist():
            n_steps = np.isfinite(step_edges(forest, at, model.schema.column(at))).sum() + 2
            counts = model.card.counts.get(at, [])
            _require(len(counts) == n_steps and np.min(counts) >= 0, "the card's counts do not fit")
    width = forest.value.shape[1]
    _require(width in (1, len(model.base)), "the leaves have a wrong number of values")
    _require(_within(forest.output, 0, len(model.base) - width), "an output is out of range")
    _require(_within(forest.value, -_LARGEST, _LARGEST), "a leaf value is out of range")
    _require(_within(forest.mixed_class, 0, model.learner_classes - 1), "a class is unknown")
    _require((forest.n_mixed > 0) == (forest.column == LEAF), "a leaf is empty")
    for name in ("cover", "mixed_weight"):
        weights = getattr(forest, name)
        _require((weights > 0) & (weights < _LARGEST), f"a {name} is out of range")
    left = forest.child[forest.splits]
    heavier = np.maximum(forest.cover[left], forest.cover[left + 1])
    _require(heavier <= 2 * forest.cover[forest.splits], "a child far outweighs its parent")
    for name in ("impurity", "gain", "seed"):
        _require(_within(getattr(forest, name), 0, 1e280), f"a {name} is out of range")


def _check_lengths(forest: Forest) -> None:
    _require(forest.size > 0, "a tree is empty")
    _require((forest.n_levels >= 0).all() and (forest.n_mixed >= 0).all(), "a count is negative")
    lengths = {
        "trees": len(forest),
        "nodes": forest.root[-1],
        "levels": forest.level_start[-1],
        "mixed": forest.mixed_start[-1],
    }
    for member in fields(forest):
        expected = lengths[member.metadata["length"]]
        _require(len(getattr(forest, member.name)) == expected, f"{member.name} has a wrong length")


def _check_links(forest: Forest) -> None:
    splits, is_leaf = forest.splits, forest.column == LEAF
    _require((forest.left == 0) == is_leaf, "a split is cyclic or a leaf has a child")
    children = forest.child[splits]
    _require(children > splits, "a tree is cyclic: a child does not follow its parent")
    _require(children + 1 < forest.root[forest.tree[splits] + 1], "a child lies outside its tree")
    reached = np.bincount(np.concatenate([forest.root[:-1], children, children + 1]))
    _require(len(reached) == len(forest.left) and (reached == 1).all(), "a node is shared or loose")


def _check_splits(forest: Forest, model: Model) -> None:
    schema = model.schema
    _require(_within(forest.column, LEAF, schema.n_features - 1), "a column is out of range")
    used, position = np.unique(forest.column, return_inverse=True)
    described = [schema.column(column) for column in used.tolist()]
    by_category = np.array([column.kind == "category" for column in described])[position]
    _require(by_category == (forest.n_levels > 0), "a split does not fit its column's kind")
    by_text = np.array([column.kind == "text" for column in described])[position]
    on_term = (forest.column >= schema.n_columns) & (forest.threshold == 0.5)
    _require(on_term[by_text], "a split on text does not ask for a term")
    n_levels = np.array([len(column.categories) for column in described])[position]
    node = np.repeat(np.arange(len(position)), forest.n_levels)
    _require(_within(forest.levels, 0, n_levels[node] - 1), "a level is out of range")
    _require((np.diff(forest.levels) > 0) | (np.diff(node) > 0), "levels are not in order")
