"""Saving an estimator to a JSON file, and loading it."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import is_regressor

import reweigh
from reweigh.files import atomic_write
from reweigh.model import document
from reweigh.model.document import ModelFileError
from reweigh.training.fitted import FittedModel
from reweigh.training.monotone import directions
from reweigh.training.options import Options

_ESTIMATORS = (
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "PoolBoostClassifier",
    "HMMBoostClassifier",
)
_TREES = ("DecisionTreeClassifier", "DecisionTreeRegressor")


def save(booster: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator as JSON."""
    model, ensemble = booster._fitted
    if (forest := ensemble.forest) is None:
        raise ValueError(
            f"A model over {type(booster.estimator_).__name__} cannot be saved as JSON, "
            "which holds only reweigh's own trees. Use pickle or joblib.dump."
        )
    name = next(cls.__name__ for cls in type(booster).__mro__ if cls.__name__ in _ESTIMATORS)
    params = {key: _to_json(value) for key, value in booster._fitted_params.items()}
    content = document.write(name, params, booster.notes_, model, forest, **booster._sections())
    with atomic_write(path) as stream:
        stream.write(content)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote. No code in the file is ever run.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    estimator
        Fitted. It predicts exactly as the one that was saved.

    Raises
    ------
    ModelFileError
        If the file is damaged, is not a model, or comes from a newer release.
    """
    read, forest = document.read(Path(path).read_bytes(), os.fspath(path))
    try:
        if read.estimator not in _ESTIMATORS or forest is None:
            raise ValueError(f"it holds no trees of a known estimator ({read.estimator!r})")
        params = {key: _from_json(value) for key, value in read.params.items()}
        booster = getattr(reweigh, read.estimator)(**params)
        params = booster._check_params()
        fits_model = is_regressor(booster) == (read.model.task == "regression")
        if not fits_model or (options := Options.of(params)).tree is None:
            raise ValueError("its estimator and parameters do not fit its model")
        directions(options.constraint, read.model.schema)  # refuses one that does not fit
        booster._restore(params, read, forest)
    except (ValueError, TypeError, RecursionError) as error:
        raise ModelFileError(f"{os.fspath(path)} is damaged: {error}") from None
    booster._fitted_params, booster.notes_ = params, read.notes
    booster._adopt(FittedModel.of_forest(read.model, forest))
    return booster


def _to_json(value: Any) -> Any:
    if isinstance(value, np.random.RandomState):
        return None
    if type(value).__name__ in _TREES:
        defaults = type(value)().get_params()  # left out, as an earlier scikit-learn may lack some
        given = {key: _to_json(item) for key, item in value.get_params().items()}
        params = {key: item for key, item in given.items() if item != defaults[key]}
        return {"tree": type(value).__name__, "params": params}
    if callable(value):  # a scoring function, which is code
        return "loss"
    if isinstance(value, dict):  # JSON's keys can only be text
        return {"pairs": [[_to_json(key), _to_json(item)] for key, item in value.items()]}
    return np.asarray(value).tolist()


def _from_json(value: Any) -> Any:
    match value:
        case {"pairs": pairs}:
            return dict(pairs)
        case {"tree": name, "params": dict(params)} if name in _TREES:
            from sklearn import tree

            return getattr(tree, name)(**params)
    return value
