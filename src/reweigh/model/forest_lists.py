"""A forest in the form that JSON holds."""

from dataclasses import fields
from typing import Literal

import numpy as np
from msgspec import Struct, structs

from reweigh.model.forest import Forest


class ForestLists(Struct, forbid_unknown_fields=True):
    """A `Forest`, as lists."""

    size: list[int]
    seed: list[int]
    column: list[int]
    threshold: list[float | Literal["inf", "-inf"]]
    missing_left: list[bool]
    left: list[int]
    cover: list[float]
    impurity: list[float]
    gain: list[float]
    output: list[int]
    value: list[float]
    n_levels: list[int]
    levels: list[int]
    n_mixed: list[int]
    mixed_class: list[int]
    mixed_weight: list[float]

    @classmethod
    def of(cls, forest: Forest) -> "ForestLists":
        """List a forest's arrays."""
        trees = cls(**{f.name: getattr(forest, f.name).ravel().tolist() for f in fields(forest)})
        for node in np.flatnonzero(np.isinf(forest.threshold)):  # JSON has no infinite numbers
            trees.threshold[node] = "inf" if forest.threshold[node] > 0 else "-inf"
        return trees

    def to_forest(self) -> Forest:
        """Make the arrays again, without checking them."""
        arrays = structs.asdict(self) | {"value": np.reshape(self.value, (len(self.column), -1))}
        return Forest.of(**arrays)
