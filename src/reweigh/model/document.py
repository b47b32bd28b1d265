"""The model file: one JSON document, checked in full before anything uses it."""

from typing import Any, Literal

import msgspec
import numpy as np
from msgspec import Struct

from reweigh.model.checks import check_forest, check_model
from reweigh.model.forest import Forest, ForestLists
from reweigh.model.model import Model
from reweigh.model.restarts import Restarts

VERSION = 3  # only adds fields with defaults, so one schema reads every version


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
        if 1 <= version <= VERSION:
            document = msgspec.json.decode(content, type=Document)
            check_model(document.model)
            if (forest := document.trees.to_forest() if document.trees else None) is not None:
                check_forest(forest, document.model)
            return document, forest
    except (ValueError, TypeError, OverflowError, RecursionError, msgspec.DecodeError) as error:
        raise ModelFileError(f"{source} is damaged, or is not a reweigh model: {error}") from None
    advice = "upgrade reweigh to open it" if version > VERSION else "it is damaged"
    raise ModelFileError(
        f"{source} has format version {version}, and this release reads up to {VERSION}: {advice}"
        + (", as it is from a newer release." if version > VERSION else ".")
    )
