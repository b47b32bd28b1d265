"""A model as an ONNX graph, around one TreeEnsemble in float64."""

from importlib.metadata import version
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper
from onnx.numpy_helper import from_array

from reweigh.export.link import Value, link
from reweigh.export.plan import ExportError, Input, Plan, unused_name
from reweigh.model.forest import LEAF

_ML = "ai.onnx.ml"
_OPSETS = {"": 18, _ML: 5}
_DOUBLE = TensorProto.DOUBLE


class _Graph:
    """A target whose values are the names of tensors, of shape (n_rows, 1) in the link."""

    def __init__(self, column_names: list[str]) -> None:
        self.proto = helper.make_graph([], "reweigh", [], [])
        self._taken, self._prefix = column_names, unused_name("t", column_names)

    def __call__(self, operator: str, /, *operands: Any, **attributes: Any) -> str:
        return self.several(1, operator, *operands, **attributes)[0]

    def several(self, count: int, operator: str, *operands: Any, **attributes: Any) -> list[str]:
        """Apply an operator that has `count` outputs. Operands that are no names are constants."""
        names = [x if isinstance(x, str) else self._constant(x) for x in operands]
        outputs = [f"{self._prefix}{len(self.proto.node)}_{at}" for at in range(count)]
        self.proto.node.append(helper.make_node(operator, names, outputs, **attributes))
        return outputs

    def keep(self, values: list[Value]) -> list[str]:
        return [str(value) for value in values]

    def input(self, name: str, dtype: int, *shape: int) -> str:
        self.proto.input.append(helper.make_tensor_value_info(name, dtype, ["rows", *shape]))
        return name

    def output(self, name: str, tensor: str, dtype: int, *shape: int) -> None:
        while name in self._taken:
            name += "_"
        self.proto.node.append(helper.make_node("Identity", [tensor], [name]))
        self.proto.output.append(helper.make_tensor_value_info(name, dtype, ["rows", *shape]))

    def _constant(self, value: Any) -> str:
        name = f"{self._prefix}c{len(self.proto.initializer)}"
        self.proto.initializer.append(from_array(np.asarray(value), name))
        return name


def build_graph(plan: Plan) -> ModelProto:
    """Write the whole model."""
    names = [column.name for column in plan.inputs] if plan.model.schema.special else []
    if "" in names or len(set(names)) < len(names):
        raise ExportError("ONNX names its inputs, so the columns need distinct, non-empty names.")
    do, n_scores = _Graph(names), len(plan.model.base)
    sums = _trees(do, plan, *_features(do, plan))
    if not plan.model.summed:
        sums = _median(do, plan, sums)
    columns = do.several(n_scores, "Split", sums, axis=1, num_outputs=n_scores)
    _outputs(do, plan, *link(do, plan.model, [*columns]))
    opsets = [helper.make_opsetid(*opset) for opset in _OPSETS.items()]
    return helper.make_model_gen_version(
        do.proto, opset_imports=opsets, producer_name="reweigh", producer_version=version("reweigh")
    )


def _features(do: _Graph, plan: Plan) -> tuple[str, np.ndarray]:
    """Give the matrix that the trees read, and the column of it that each split reads.

    A split by category gets a column of 0 and 1, since onnxruntime's own test for membership
    copies the subtree for every member.
    """
    forest, schema = plan.forest, plan.model.schema
    if not schema.special:
        return do.input("X", _DOUBLE, schema.n_columns), forest.column
    parts, feature, width = [], np.zeros(len(forest.column), np.int64), 0
    for column in plan.inputs:
        (nodes,) = (forest.column == column.position).nonzero()
        if not column.codes:
            parts.append(_quantity(do, column))
            feature[nodes], width = width, width + 1
            continue
        goes_right = np.tile(~forest.missing_left[nodes], (len(column.column.categories) + 1, 1))
        for at, node in enumerate(nodes):
            goes_right[forest.listed(node), at] ^= True
        table, which = np.unique(goes_right, axis=1, return_inverse=True)
        parts.append(do("Cast", do("Gather", table, _code(do, column)), to=_DOUBLE))
        feature[nodes], width = width + which.ravel(), width + table.shape[1]
    return do("Concat", *parts, axis=1), feature


def _quantity(do: _Graph, column: Input) -> str:
    if not column.column.offset:
        return do("Unsqueeze", do.input(column.name, _DOUBLE), [1])
    parts = do.input(column.name, _DOUBLE, 2)
    whole, rest = do.several(2, "Split", parts, axis=1, num_outputs=2)
    return do("Add", do("Sub", whole, float(column.column.offset)), rest)


def _code(do: _Graph, column: Input) -> str:
    """Look a category up. Any other value gets -1, which picks a table's last row."""
    return do(
        "LabelEncoder",
        do.input(column.name, TensorProto.STRING if column.is_text else _DOUBLE),
        domain=_ML,
        keys_tensor=from_array(np.array([*column.codes], object if column.is_text else float)),
        values_tensor=from_array(np.array([*column.codes.values()], np.int64)),
        default_tensor=from_array(np.array([-1], np.int64)),
    )


def _trees(do: _Graph, plan: Plan, X: str, feature: np.ndarray) -> str:
    """Give each score's sum or, for a median, each tree's value.

    A leaf here holds one number, so the forest is repeated for each number that ours hold.
    """
    forest, value = plan.forest, plan.packed.value
    is_leaf, width = forest.column == LEAF, value.shape[1]
    is_split = ~is_leaf | (forest.depth == 0)  # a lone leaf becomes a split that leads to it
    (splits,) = is_split.nonzero()
    left = np.where(is_leaf[splits], splits, forest.child[splits])
    right = left + ~is_leaf[splits]
    copy = np.arange(width)[:, None]
    split_id = is_split.cumsum() - 1 + copy * len(splits)
    leaf_id = is_leaf.cumsum() - 1 + copy * is_leaf.sum()
    node_id = np.where(is_leaf, leaf_id, split_id)
    target = (forest.output if plan.model.summed else forest.tree) + copy

    def repeated(per_node: np.ndarray) -> list[int]:
        return np.tile(per_node.astype(np.int64), width).tolist()

    threshold = np.where(forest.n_levels > 0, 0.5, forest.threshold)
    return do(
        "TreeEnsemble",
        X,
        domain=_ML,
        n_targets=len(plan.model.base) if plan.model.summed else len(forest),
        tree_roots=split_id[:, forest.root[:-1]].ravel().tolist(),
        nodes_featureids=repeated(feature[splits].clip(0)),
        nodes_modes=from_array(np.zeros(width * len(splits), np.uint8)),  # all are "<="
        nodes_splits=from_array(np.tile(threshold[splits], width)),
        nodes_missing_value_tracks_true=repeated(forest.missing_left[splits]),
        nodes_truenodeids=node_id[:, left].ravel().tolist(),
        nodes_trueleafs=repeated(is_leaf[left]),
        nodes_falsenodeids=node_id[:, right].ravel().tolist(),
        nodes_falseleafs=repeated(is_leaf[right]),
        leaf_targetids=target[:, is_leaf].ravel().tolist(),
        leaf_weights=from_array(value[is_leaf].T.ravel()),
    )


def _median(do: _Graph, plan: Plan, values: str) -> str:
    weights, half = plan.median_weights
    ordered, order = do.several(2, "TopK", values, [len(weights)], axis=1, largest=0)
    so_far = do("CumSum", do("Gather", weights, order), 1)
    reached = do("Cast", do("GreaterOrEqual", so_far, half), to=TensorProto.INT32)
    return do("GatherElements", ordered, do("ArgMax", reached, axis=1), axis=1)


def _outputs(do: _Graph, plan: Plan, predictions: list[Value], probabilities: list[Value]) -> None:
    if plan.model.task == "regression":
        return do.output("prediction", do("Squeeze", *predictions, [1]), _DOUBLE)
    # The prediction of a model with one class is a constant, which has no rows yet.
    columns = [do("Expand", each, do("Shape", probabilities[0])) for each in predictions]
    chosen = do("Cast", do("Concat", *columns, axis=1), to=TensorProto.INT64)
    if plan.model.task == "multilabel":
        do.output("label", chosen, TensorProto.INT64, len(predictions))
    else:
        labels = do("Gather", plan.labels, do("Squeeze", chosen, [1]))
        do.output("label", labels, helper.np_dtype_to_tensor_dtype(plan.labels.dtype))
    do.output("probabilities", do("Concat", *probabilities, axis=1), _DOUBLE, len(probabilities))
