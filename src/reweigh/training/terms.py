"""Which terms of a text column a fit may use, and which its model keeps."""

from dataclasses import replace

import numpy as np
from msgspec import structs
from scipy.sparse import csr_array

from reweigh.model.schema import Schema
from reweigh.tables.derived.vocabulary import FEWEST_TEXTS
from reweigh.training.fitted import FittedModel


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


def renumbered(fitted: FittedModel, schema: Schema) -> FittedModel:
    """Move a model to a schema that has other terms beside those that it uses."""
    old, forest = fitted.model.schema, fitted.ensemble.forest
    if forest is None or not schema.text_columns:
        return fitted
    number = {feature: at for at, feature in schema.derived.items()}

    def move(at: int) -> int:
        return number[old.derived[at]] if at in old.derived else at

    column = np.array([*map(move, forest.column.tolist())], forest.column.dtype)
    model = structs.replace(fitted.model, schema=schema)
    if model.step_shares:
        shares = {move(at): each for at, each in model.step_shares.items()}
        model = structs.replace(model, step_shares=shares)
    return FittedModel.of_forest(model, replace(forest, column=column))
