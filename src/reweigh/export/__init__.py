"""A fitted model as an ONNX graph, a C file or a SQL query, which predict as it does."""

from typing import TYPE_CHECKING, Any

from reweigh.export.c import to_c
from reweigh.export.prepared import ExportError, PreparedModel
from reweigh.export.sql import to_sql

if TYPE_CHECKING:
    from onnx import ModelProto

__all__ = ["ExportError", "to_c", "to_onnx", "to_sql"]


def to_onnx(model: Any, *, all_columns: bool = False, float32: bool = False) -> "ModelProto":
    """Turn a model into an ONNX graph in float64. It needs the package ``onnx``.

    Parameters
    ----------
    model : estimator
        Fitted, over reweigh's own trees.
    all_columns : bool, default=False
        True gives every training column an input, so that a refit has the same signature.
    float32 : bool, default=False
        True takes numbers in float32. Dates, durations and the outputs stay in float64.

    Returns
    -------
    onnx.ModelProto
        If all the columns are plain numbers, it has the one input ``X``; otherwise an input for
        each column that it uses. Its outputs are ``label`` and ``probabilities``, or
        ``prediction`` for a regressor.

    Raises
    ------
    ExportError
        If the graph could not predict exactly as the model does.
    """
    try:
        from reweigh.export.onnx_graph import build_graph
    except ImportError as error:
        raise ImportError(f"{error}. For ONNX, run: python -m pip install onnx") from error
    return build_graph(PreparedModel.of(model), all_columns, float32)
