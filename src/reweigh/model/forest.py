"""All the trees of a model, in flat arrays."""

from collections.abc import Sequence
from dataclasses import Field, dataclass, field, fields
from functools import cached_property
from typing import Any, Literal

import numpy as np
from msgspec import defstruct, structs
from scipy.sparse import issparse

from reweigh.model.schema import Column

LEAF = -1


def _array(dtype: type, length: str) -> Any:
    return field(metadata={"dtype": dtype, "length": length})


@dataclass(frozen=True, eq=False)
class Forest:
    """Trees laid end to end. Each begins with its root, and children follow their parent.

    A row goes left when its value is at most the threshold. At a split by category, the listed
    levels go one way; all others go the other way, with the missing values.
    """

    size: np.ndarray = _array(np.int32, "trees")  # the number of nodes
    seed: np.ndarray = _array(np.int32, "trees")  # its `random_state`
    column: np.ndarray = _array(np.int32, "nodes")  # the one that is split, or LEAF
    threshold: np.ndarray = _array(np.float64, "nodes")
    missing_left: np.ndarray = _array(np.bool_, "nodes")
    # The left child, counted from its tree's root; the right child is next. 0 for a leaf.
    left: np.ndarray = _array(np.int32, "nodes")
    cover: np.ndarray = _array(np.float64, "nodes")  # the sample weight of its training rows
    impurity: np.ndarray = _array(np.float64, "nodes")  # times its share of the boosting weight
    gain: np.ndarray = _array(np.float64, "nodes")  # how much its split lowers `impurity`
    # `value` has the shape (n_nodes, width). A leaf adds it to the scores `output:output + width`.
    output: np.ndarray = _array(np.int32, "nodes")
    value: np.ndarray = _array(np.float64, "nodes")
    n_levels: np.ndarray = _array(np.int32, "nodes")  # how many levels it lists
    levels: np.ndarray = _array(np.int32, "levels")  # those lists, end to end
    # How many classes each leaf held, and then their numbers and boosting weights end to end.
    # A tree that fits numbers has the one class 0.
    n_mixed: np.ndarray = _array(np.int32, "nodes")
    mixed_class: np.ndarray = _array(np.int32, "mixed")
    mixed_weight: np.ndarray = _array(np.float64, "mixed")

    @classmethod
    def of(cls, **arrays: Any) -> "Forest":
        """Build a forest, giving each array its dtype."""
        typed = ((arrays[f.name], f.metadata["dtype"]) for f in fields(cls))
        return cls(*(np.require(array, dtype, ["C", "W"]) for array, dtype in typed))

    @classmethod
    def of_trees(cls, trees: Sequence[dict[str, Any]]) -> "Forest":
        """Build a forest from each tree's part of each array."""
        return cls.of(**{name: np.concatenate([tree[name] for tree in trees]) for name in trees[0]})

    def __add__(self, later: "Forest") -> "Forest":
        parts = ((getattr(self, f.name), getattr(later, f.name)) for f in fields(self))
        return Forest(*map(np.concatenate, parts))

    def __len__(self) -> int:
        return len(self.size)

    def __getitem__(self, trees: slice) -> "Forest":
        start, stop, _ = trees.indices(len(self))
        first, last = self.root[start], self.root[stop]
        spans = {
            "trees": slice(start, stop),
            "nodes": slice(first, last),
            "levels": slice(self.level_start[first], self.level_start[last]),
            "mixed": slice(self.mixed_start[first], self.mixed_start[last]),
        }
        return Forest(*(getattr(self, f.name)[spans[f.metadata["length"]]] for f in fields(self)))

    @cached_property
    def root(self) -> np.ndarray:
        """Each tree's first node, and then the number of nodes."""
        return _starts(self.size)

    @cached_property
    def level_start(self) -> np.ndarray:
        """Where each node's list begins in `levels`, and then its length."""
        return _starts(self.n_levels)

    @cached_property
    def mixed_start(self) -> np.ndarray:
        """Where each node's classes begin in `mixed_class`, and then its length."""
        return _starts(self.n_mixed)

    @cached_property
    def tree(self) -> np.ndarray:
        """The tree of each node."""
        return np.repeat(np.arange(len(self)), self.size)

    @cached_property
    def splits(self) -> np.ndarray:
        """The nodes that are not leaves."""
        return np.flatnonzero(self.column != LEAF)

    @cached_property
    def used_columns(self) -> np.ndarray:
        """The columns that any tree splits on, ascending."""
        return np.unique(self.column[self.splits])

    @property
    def is_stumps(self) -> bool:
        """Whether no tree has more than one split."""
        return bool(self.size.max() <= 3)

    @cached_property
    def child(self) -> np.ndarray:
        """Each split's left child, counted from the start of the forest."""
        return self.left + self.root[self.tree]

    @cached_property
    def parent(self) -> np.ndarray:
        """Each node's parent. A root is its own."""
        parent = np.arange(len(self.column))
        parent[self.child[self.splits]] = parent[self.child[self.splits] + 1] = self.splits
        return parent

    @cached_property
    def depth(self) -> np.ndarray:
        """Each node's distance from its root."""
        depth, above = (self.parent != np.arange(len(self.column))).astype(np.int64), self.parent
        while depth[above].any():  # each pass doubles the distance covered
            depth, above = depth + depth[above], above[above]
        return depth

    def listed(self, node: int) -> np.ndarray:
        """Give the codes that part from the missing values at a split by category."""
        return self.levels[self.level_start[node] : self.level_start[node + 1]]

    def outputs(self, nodes: np.ndarray) -> np.ndarray:
        """Give the score that each value of some nodes adds to, in the shape (nodes, width)."""
        return self.output[nodes, None] + np.arange(self.value.shape[1])

    def per_tree(self, combine: np.ufunc, per_node: np.ndarray) -> np.ndarray:
        """Reduce one value per node to one per tree."""
        return combine.reduceat(per_node, self.root[:-1])


def _starts(counts: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], counts.cumsum(dtype=np.int64)])


def _list_type(array: Field) -> Any:
    item: Any = type(array.metadata["dtype"]().item())
    return list[item | Literal["inf", "-inf"]] if array.name == "threshold" else list[item]


_ARRAYS = [(array.name, _list_type(array)) for array in fields(Forest)]
_Lists: Any = defstruct("_Lists", _ARRAYS, forbid_unknown_fields=True)


class ForestLists(_Lists):
    """A `Forest`, as lists."""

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


def step_edges(forest: Forest, position: int, column: Column) -> np.ndarray:
    """Give the upper edges of the steps into which stumps cut one column, ascending.

    The steps are the ranges between its thresholds, or its levels, and then one for missing values.
    The last two steps have no edge.
    """
    if column.kind == "category":
        return np.arange(len(column.categories) - 1.0)
    return np.unique(forest.threshold[forest.column == position])


def by_columns(X: Any) -> Any:
    """Make the columns of a sparse matrix quick to read."""
    return X.tocsc() if issparse(X) else X
