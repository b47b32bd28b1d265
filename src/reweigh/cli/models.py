"""Loading a model, and asking it for what the commands print."""

from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
import polars as pl

from reweigh.cli.messages import InputError
from reweigh.cli.notes import Notes

if TYPE_CHECKING:
    from reweigh import AdaBoostClassifier, AdaBoostRegressor

    Booster = AdaBoostClassifier | AdaBoostRegressor


def load_model(path: str) -> "Booster":
    """Load a model file, saved from the command line or from Python."""
    from reweigh import ModelFileError, load

    try:
        model = load(path)
        notes_of(model)
    except ModelFileError as error:
        raise InputError(error) from None
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: its notes on the training table are damaged: {error}") from None
    return model


def notes_of(model: "Booster") -> Notes:
    """Give what a model remembers of its training file."""
    return msgspec.convert(model.notes_.get("table", {}), Notes)


def classes_of(model: "Booster") -> np.ndarray | None:
    """Give a classifier's classes; None for a regressor."""
    return _printable(model.classes_) if hasattr(model, "classes_") else None


def takes_sequences(model: "Booster") -> bool:
    """Tell a model of sequences from one of tables."""
    return hasattr(model, "symbols_")


def predictions_of(model: "Booster", X: pl.DataFrame | np.ndarray) -> np.ndarray:
    """Predict one value for each row."""
    _refuse_multilabel(model)
    return _printable(model.predict(X))


def with_chances(model: Any, X: pl.DataFrame | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give a classifier's predictions and its probabilities, from one pass through its trees."""
    _refuse_multilabel(model)
    chances = model.predict_proba(X)
    return _printable(model.classes_)[chances.argmax(axis=1)], chances


def _refuse_multilabel(model: "Booster") -> None:
    if model._model.task == "multilabel":
        raise InputError("the model gives each row several labels; use it from Python")


def _printable(labels: np.ndarray) -> np.ndarray:
    """Spell out classes that are dates, which a model from Python may have."""
    return np.datetime_as_string(labels, "auto") if labels.dtype.kind == "M" else labels
