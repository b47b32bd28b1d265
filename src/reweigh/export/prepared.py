"""A fitted model, in the form that all the export formats are written from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, cast
from unicodedata import normalize

import numpy as np
from sklearn.utils.validation import check_is_fitted

from reweigh.engine import TIE
from reweigh.engine.predict.packed_forest import PackedForest
from reweigh.engine.predict.predictor import Predictor
from reweigh.estimators.internal import fitted_model, reads_table
from reweigh.model.forest import Forest
from reweigh.model.model import Model
from reweigh.model.schema import Column, Schema
from reweigh.model.terms import PLAIN_MARKS, normal_form
from reweigh.tables.categories import to_codes
from reweigh.tables.cells import Cells
from reweigh.tables.encoding import missing_codes
from reweigh.tables.numeric import EXACT_INTEGERS


class ExportError(ValueError):
    """A format cannot express a model exactly."""


@dataclass(frozen=True)
class Input:
    """A column that the trees use."""

    position: int
    name: str
    column: Column
    codes: dict[Any, int]  # for a category column: the code of each text or number that has one
    missing: Sequence[float] = ()  # what stands for a missing value, once the offset is subtracted
    is_local: bool = False  # whether a date counts as its local time, whatever its zone

    @property
    def is_text(self) -> bool:
        return self.column.holds == ("text",)


@dataclass(frozen=True)
class PreparedModel:
    """A model's trees, with the leaf values that its predictor adds up.

    Those values lie on a grid on which all their sums are exact. So an export may add them in any
    order, and if it adds the base last, it gets the very same scores, and the very same ties.
    """

    model: Model
    forest: Forest
    packed: PackedForest

    @classmethod
    def of(cls, booster: Any) -> Self:
        check_is_fitted(booster)
        try:
            fitted = fitted_model(booster)
        except TypeError as error:
            raise ExportError(error) from None
        if not reads_table(booster):
            raise ExportError(
                f"This {type(booster).__name__} cannot be exported, as its members are not trees. "
                "A PoolBoostClassifier that is fitted to a table of their answers can be."
            )
        model, predictor = fitted.model, fitted.predictor
        if predictor is None:
            raise ExportError(
                "Only reweigh's own trees can be exported, and this model has other learners. "
                "Fit with max_depth instead of estimator."
            )
        if not model.summed:  # the median leaves later rounds out
            predictor = Predictor(predictor.forest[: booster.best_iteration_], 1, summed=False)
        # Exports look categories up by their text, so stumps on categories are left unmerged.
        forest, value = predictor.forest, predictor.packed.value
        packed = PackedForest.of(forest, value, len(model.base), most_levels=0)
        return cls(model, forest, _with_sources(packed, model.schema))

    @cached_property
    def inputs(self) -> list[Input]:
        """The table's columns that are needed. They fill the packed forest's first slots."""
        schema, split = self.model.schema, len(self.forest.splits) > 0
        return [
            _input(schema, at, schema.column(at) if split else Column())
            for at in self.packed.used.tolist()
            if at < schema.n_columns
        ]

    @cached_property
    def derived(self) -> list[Input]:
        """The derived features, in the other slots. A date's part is its own code."""
        schema, features = self.model.schema, []
        for at in self.packed.used[len(self.inputs) :].tolist():
            codes = {float(code): code for code in range(len(schema.column(at).categories))}
            features.append(Input(at, schema.name(at), schema.column(at), codes))
        return features

    @cached_property
    def features(self) -> dict[int, Input]:
        """The `inputs` and the `derived` by position, in the order of the slots."""
        return {each.position: each for each in self.inputs + self.derived}

    def notes(self, name: Callable[[Input], str] = lambda column: ascii(column.name)) -> list[str]:
        """Say what an input must be, wherever the model reads it by a rule that exports lack."""
        needs = ((each, _need(each.column)) for each in self.inputs if self.model.schema.normalized)
        return [f"Column {name(each)} must be {need}." for each, need in needs if need]

    def derived_from(self, column: Input) -> dict[int, str]:
        """Give the parts or terms of a column that the trees use, by their feature's number."""
        used = ((x.position, *self.model.schema.derived[x.position]) for x in self.derived)
        return {at: key for at, source, key in used if source == column.position}

    @cached_property
    def labels(self) -> np.ndarray:
        """The classes as numbers or text. Dates and durations become text."""
        if self.model.classes is None:
            return np.empty(0)
        classes = self.model.classes.to_array()
        if classes.dtype.kind in "biuf":
            return classes
        return np.array([str(label) for label in classes], object)

    @cached_property
    def median_weights(self) -> tuple[list[float], float]:
        """Each tree's weight, and the cumulative weight at which the median lies."""
        alphas = self.model.alphas[: len(self.forest)]
        return alphas, sum(alphas) * (1 - TIE) / 2


def unused_name(name: str, taken: list[str]) -> str:
    """Lengthen `name` until none of the user's names begins with it, in any letter case."""
    while any(other.lower().startswith(name) for other in taken):
        name += "_"
    return name


def _with_sources(packed: PackedForest, schema: Schema) -> PackedForest:
    """Give a slot also to each column that is needed only for the features derived from it."""
    used = np.union1d(packed.used, schema.sources(packed.used))
    splits, stumps = packed.splits.copy(), packed.stumps.copy()
    for nodes in (splits, stumps):
        nodes["slot"] = used.searchsorted(packed.used)[nodes["slot"]]
    return replace(packed, used=used, splits=splits, stumps=stumps)


def _need(column: Column) -> str | None:
    if column.kind == "date":
        return "in UTC, unless it has a zone" if column.clock else "the local time, with no zone"
    if column.kind == "text":
        return "composed Unicode (NFC)"
    levels = "".join(level for level in column.categories if isinstance(level, str))
    if not levels.isascii() or any(mark in levels for mark in PLAIN_MARKS.values()):
        return "composed Unicode (NFC) with plain quotes, dashes and spaces, or as in the model"
    return None


def _spellings(level: str) -> list[str]:
    """List the usual ways to type a level: with either apostrophe, composed or not."""
    plain = normal_form(level)
    typed = level, plain, plain.replace("'", "\N{RIGHT SINGLE QUOTATION MARK}")
    return [level, *(normalize(form, each) for each in typed for form in ("NFC", "NFD"))]


def _input(schema: Schema, position: int, column: Column) -> Input:
    name, levels = schema.name(position), cast(Any, column.categories)
    if column.kind != "category":
        is_local = schema.normalized and column.clock is None
        return Input(position, name, column, {}, missing_codes(schema, column), is_local)
    if column.holds == ("text",):
        spell = _spellings if schema.normalized else lambda level: [level]
        known = {each: code for code, level in enumerate(levels) for each in spell(level)}
        return Input(position, name, column, known)
    is_inexact = any(isinstance(level, int) and abs(level) > EXACT_INTEGERS for level in levels)
    if column.holds != ("number",) or is_inexact:
        raise ExportError(
            f"The categories of column {name!r} are neither all text nor all numbers that float64 "
            "holds, so an export could not match them exactly. Make them text, and fit again."
        )
    # A fraction such as 0.1 is the same level whether it was stored in float32 or in float64.
    numbers = np.array([float(level) for level in levels])
    narrow = numbers[numbers != np.rint(numbers)].astype(np.float32)
    numbers = np.unique(np.concatenate([numbers, narrow, narrow.astype(str).astype(float)]))
    codes = zip(numbers.tolist(), to_codes(Cells(numbers), levels), strict=True)
    return Input(position, name, column, {x: int(code) for x, code in codes if code == code})
