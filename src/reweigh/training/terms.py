"""Which terms of a text column a fit may use, and which terms and levels its model keeps."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import field, structs
from scipy.sparse import csr_array

from reweigh.model.forest import Forest, ForestLists
from reweigh.model.model import Model
from reweigh.model.schema import Schema
from reweigh.tables.vocabulary import FEWEST_TEXTS
from reweigh.training.fitted import FittedModel


class Draft(Model, frozen=True):
    """A model in training. It knows each small level's share of the rows, by column and code."""

    small_levels: dict[int, dict[int, float]] = field(default_factory=dict)


def without_rare_terms(X: csr_array, schema: Schema) -> csr_array:
    """Blank the terms that too few different texts have, as if only these rows had been read."""
    is_common = np.ones(schema.n_features, X.dtype)
    for at in schema.text_columns:
        features = schema.derived_from(at)
        terms = X[:, features.start : features.stop]
        fingerprint = terms @ np.random.default_rng(0).random(len(features))
        _, distinct = np.unique(fingerprint, return_index=True)
        is_common[features] = terms[distinct].sum(axis=0) >= FEWEST_TEXTS
    X = X.copy()
    X.data *= is_common[X.indices]
    X.eliminate_zeros()
    return X


def without_unused_terms(fitted: FittedModel) -> FittedModel:
    """Forget the terms that no tree asks about."""
    schema, forest = fitted.model.schema, fitted.ensemble.forest
    if forest is None or not schema.text_columns:
        return fitted
    used = [schema.derived[at] for at in forest.used_columns.tolist() if at in schema.derived]
    terms = {at: tuple(key for source, key in used if source == at) for at in schema.text_columns}
    return renumbered(fitted, schema.with_terms(terms))


def without_unused_levels(fitted: FittedModel) -> FittedModel:
    """Forget the levels of a column that no tree splits, and small levels that no split lists."""
    fields = structs.asdict(fitted.model)
    small_levels = fields.pop("small_levels", {})
    fitted = fitted._replace(model=Model(**fields))
    schema, intervals, forest = fitted.model.schema, fitted.model.intervals, fitted.ensemble.forest
    if forest is None:
        return fitted
    forests = [forest, intervals.trees.to_forest()] if intervals and intervals.trees else [forest]
    sources = np.concatenate([each.column.repeat(each.n_levels) for each in forests])
    codes, special = np.concatenate([each.levels for each in forests]), dict(schema.special)
    for at, column in schema.special.items():
        listed = set(np.bincount(codes[sources == at]).nonzero()[0].tolist())
        gone = {code: each for code, each in small_levels.get(at, {}).items() if code not in listed}
        if column.categories and not listed:
            special[at] = structs.replace(column, categories=(), uncoded=1.0)
        elif gone:
            kept = tuple(level for code, level in enumerate(column.categories) if code not in gone)
            # Rounded up, so that a warm start can tell that levels are gone.
            uncoded = math.ceil(round(100 * (column.uncoded + sum(gone.values())), 6)) / 100
            special[at] = structs.replace(column, categories=kept, uncoded=min(uncoded, 1.0))
    return renumbered(fitted, structs.replace(schema, special=special))


def new_codes(old: Schema, schema: Schema) -> dict[int, np.ndarray]:
    """Give the new code of each old one, for the columns whose levels differ."""
    codes = {}
    for at, column in old.special.items():
        if column.categories != (levels := schema.column(at).categories):
            code: dict[Any, int] = dict(zip(levels, range(len(levels)), strict=True))
            # The last code is for missing values, and for levels that are gone.
            codes[at] = np.array([code.get(each, len(code)) for each in (*column.categories, None)])
    return codes


def renumbered(fitted: FittedModel, schema: Schema) -> FittedModel:
    """Move a model to a schema that has other terms and levels beside those that it uses."""
    model, old, forest = fitted.model, fitted.model.schema, fitted.ensemble.forest
    if forest is None or schema == old:
        return fitted
    number = {feature: at for at, feature in schema.derived.items()}
    codes = new_codes(old, schema)

    def move(at: int) -> int:
        return number[old.derived[at]] if at in old.derived else at

    def moved(forest: Forest) -> Forest:
        node, levels = np.arange(len(forest.column)).repeat(forest.n_levels), forest.levels.copy()
        sources = forest.column[node]
        for at, code in codes.items():
            levels[sources == at] = code[levels[sources == at]]
        used, place = np.unique(forest.column, return_inverse=True)
        column = np.array([*map(move, used.tolist())], forest.column.dtype)[place]
        if ((np.diff(levels) < 0) & (np.diff(node) == 0)).any():
            levels = levels[np.lexsort((levels, node))]
        return replace(forest, column=column, levels=levels)

    shares = model.step_shares and {
        move(at): np.bincount(codes[at], each).tolist() if at in codes else each
        for at, each in model.step_shares.items()
    }
    if model.intervals and model.intervals.trees:
        trees = ForestLists.of(moved(model.intervals.trees.to_forest()))
        model = structs.replace(model, intervals=structs.replace(model.intervals, trees=trees))
    model = structs.replace(model, schema=schema, step_shares=shares)
    return FittedModel.of_forest(model, moved(forest))
