"""A model as an ONNX graph, around one TreeEnsemble in float64."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper
from onnx.numpy_helper import from_array

from reweigh.export.derived import date_parts
from reweigh.export.link import Value, link
from reweigh.export.prepared import ExportError, Input, PreparedModel, unused_name
from reweigh.model.forest import LEAF
from reweigh.model.schema import Column

_ML = "ai.onnx.ml"
_OPSETS = {"": 18, _ML: 5}
_DOUBLE = TensorProto.DOUBLE


class _Graph:
    """A backend whose values are the names of tensors, of shape (n_rows, 1) in the link."""

    def __init__(self, column_names: list[str], float32: bool) -> None:
        self.number_type = TensorProto.FLOAT if float32 else _DOUBLE
        self.proto = helper.make_graph([], "reweigh", [], [])
        self._taken, self._prefix = column_names, unused_name("t", column_names)

    def __call__(self, operator: str, /, *operands: Any, **attributes: Any) -> str:
        return self.several(1, operator, *operands, **attributes)[0]

    def several(self, count: int, operator: str, *operands: Any, **attributes: Any) -> list[str]:
        """Apply an operator that has `count` outputs. An operand is a name or a constant."""
        names = [x if isinstance(x, str) else self._constant(x) for x in operands]
        outputs = [f"{self._prefix}{len(self.proto.node)}_{at}" for at in range(count)]
        self.proto.node.append(helper.make_node(operator, names, outputs, **attributes))
        return outputs

    def bind(self, values: list[Value]) -> list[str]:
        return [str(value) for value in values]

    def input(self, name: str, dtype: int, *shape: int) -> str:
        self.proto.input.append(helper.make_tensor_value_info(name, dtype, ["rows", *shape]))
        return self("Cast", name, to=_DOUBLE) if dtype == TensorProto.FLOAT else name

    def output(self, name: str, tensor: str, dtype: int, *shape: int) -> None:
        while name in self._taken:
            name += "_"
        self.proto.node.append(helper.make_node("Identity", [tensor], [name]))
        self.proto.output.append(helper.make_tensor_value_info(name, dtype, ["rows", *shape]))

    def _constant(self, value: Any) -> str:
        name = f"{self._prefix}c{len(self.proto.initializer)}"
        self.proto.initializer.append(from_array(np.asarray(value), name))
        return name


def build_graph(prepared: PreparedModel, all_columns: bool, float32: bool) -> ModelProto:
    """Write the whole model."""
    schema = prepared.model.schema
    if texts := [each.name for each in prepared.inputs if each.column.kind == "text"]:
        raise ExportError(
            f"Column {texts[0]!r} holds free text, whose terms ONNX cannot match exactly. "
            "Export to SQL or C."
        )
    declared = range(schema.n_columns) if all_columns else [x.position for x in prepared.inputs]
    names = [*map(schema.name, declared)] if schema.special else []
    if "" in names or len(set(names)) < len(names):
        raise ExportError("ONNX names its inputs, so the columns need distinct, non-empty names.")
    ops, n_scores = _Graph(names, float32), len(prepared.model.base)
    sums = _trees(ops, prepared, *_features(ops, prepared, declared))
    if not prepared.model.summed:
        sums = _median(ops, prepared, sums)
    columns = ops.several(n_scores, "Split", sums, axis=1, num_outputs=n_scores)
    _outputs(ops, prepared, *link(ops, prepared.model, [*columns]))
    opsets = [helper.make_opsetid(*opset) for opset in _OPSETS.items()]
    return helper.make_model_gen_version(
        ops.proto,
        opset_imports=opsets,
        doc_string="\n".join(prepared.notes()),
        producer_name="reweigh",
        producer_version=version("reweigh"),
    )


def _features(
    ops: _Graph, prepared: PreparedModel, declared: Sequence[int]
) -> tuple[str, np.ndarray]:
    """Give the matrix that the trees read, and the column of it that each split reads.

    A split by category gets a column of 0 and 1, since onnxruntime's own test for membership
    copies the subtree for every member.
    """
    forest, schema = prepared.forest, prepared.model.schema
    if not schema.special:
        X = ops.input("X", ops.number_type, schema.n_columns)
        return _without_codes(ops, X, schema.number_codes), forest.column
    parts, feature, width = [], np.zeros(len(forest.column), np.int64), 0
    given = {at: _read(ops, schema.name(at), schema.column(at)) for at in declared}
    if not len(forest.splits):  # only the number of rows matters
        shape = ops("Concat", ops("Shape", given[prepared.inputs[0].position]), [1], axis=0)
        return ops("Expand", 0.0, shape), feature
    values = [_without_codes(ops, given[x.position], x.missing) for x in prepared.inputs]
    values += date_parts(ops, prepared, values).values()
    for column, x in zip(prepared.inputs + prepared.derived, values, strict=True):
        (nodes,) = (forest.column == column.position).nonzero()
        if not column.codes:
            parts.append(ops("Unsqueeze", x, [1]))
            feature[nodes], width = width, width + 1
            continue
        goes_right = np.tile(~forest.missing_left[nodes], (len(column.column.categories) + 1, 1))
        for at, node in enumerate(nodes):
            goes_right[forest.listed(node), at] ^= True
        table, which = np.unique(goes_right, axis=1, return_inverse=True)
        parts.append(ops("Cast", ops("Gather", table, _code(ops, column, x)), to=_DOUBLE))
        feature[nodes], width = width + which.ravel(), width + table.shape[1]
    return ops("Concat", *parts, axis=1), feature


def _read(ops: _Graph, name: str, column: Column) -> str:
    """Declare a column's input, and give its values in the shape (n_rows,)."""
    if column.offset:
        whole, rest = ops.several(2, "Split", ops.input(name, _DOUBLE, 2), axis=1, num_outputs=2)
        return ops("Squeeze", ops("Add", ops("Sub", whole, float(column.offset)), rest), [1])
    if "text" in (column.kind, *column.holds):
        return ops.input(name, TensorProto.STRING)
    return ops.input(name, _DOUBLE if column.kind in ("date", "duration") else ops.number_type)


def _without_codes(ops: _Graph, x: str, codes: Sequence[float]) -> str:
    for code in codes:
        x = ops("Where", ops("Equal", x, code), np.nan, x)
    return x


def _code(ops: _Graph, column: Input, x: str) -> str:
    """Look a category up. Any other value gets -1, which picks a table's last row."""
    return ops(
        "LabelEncoder",
        x,
        domain=_ML,
        keys_tensor=from_array(np.array([*column.codes], object if column.is_text else float)),
        values_tensor=from_array(np.array([*column.codes.values()], np.int64)),
        default_tensor=from_array(np.array([-1], np.int64)),
    )


def _trees(ops: _Graph, prepared: PreparedModel, X: str, feature: np.ndarray) -> str:
    """Give each score's sum or, for a median, each tree's value.

    An ONNX leaf holds one number, so the forest is repeated for each value of our leaves.
    """
    forest, value = prepared.forest, prepared.packed.value
    is_leaf, width = forest.column == LEAF, value.shape[1]
    is_split = ~is_leaf | (forest.depth == 0)  # a lone leaf becomes a split that leads to it
    (splits,) = is_split.nonzero()
    left = np.where(is_leaf[splits], splits, forest.child[splits])
    right = left + ~is_leaf[splits]
    copy = np.arange(width)[:, None]
    split_id = is_split.cumsum() - 1 + copy * len(splits)
    leaf_id = is_leaf.cumsum() - 1 + copy * is_leaf.sum()
    node_id = np.where(is_leaf, leaf_id, split_id)
    target = (forest.output if prepared.model.summed else forest.tree) + copy

    def repeated(per_node: np.ndarray) -> list[int]:
        return np.tile(per_node.astype(np.int64), width).tolist()

    threshold = np.where(forest.n_levels > 0, 0.5, forest.threshold)
    return ops(
        "TreeEnsemble",
        X,
        domain=_ML,
        n_targets=len(prepared.model.base) if prepared.model.summed else len(forest),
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


def _median(ops: _Graph, prepared: PreparedModel, values: str) -> str:
    weights, half = prepared.median_weights
    ordered, order = ops.several(2, "TopK", values, [len(weights)], axis=1, largest=0)
    so_far = ops("CumSum", ops("Gather", weights, order), 1)
    reached = ops("Cast", ops("GreaterOrEqual", so_far, half), to=TensorProto.INT32)
    return ops("GatherElements", ordered, ops("ArgMax", reached, axis=1), axis=1)


def _outputs(
    ops: _Graph, prepared: PreparedModel, predictions: list[Value], probabilities: list[Value]
) -> None:
    if prepared.model.task == "regression":
        return ops.output("prediction", ops("Squeeze", *predictions, [1]), _DOUBLE)
    # The prediction of a model with one class is a constant, which has no rows yet.
    columns = [ops("Expand", each, ops("Shape", probabilities[0])) for each in predictions]
    chosen = ops("Cast", ops("Concat", *columns, axis=1), to=TensorProto.INT64)
    if prepared.model.task == "multilabel":
        ops.output("label", chosen, TensorProto.INT64, len(predictions))
    else:
        labels = ops("Gather", prepared.labels, ops("Squeeze", chosen, [1]))
        ops.output("label", labels, helper.np_dtype_to_tensor_dtype(prepared.labels.dtype))
    ops.output("probabilities", ops("Concat", *probabilities, axis=1), _DOUBLE, len(probabilities))
