"""What every fitted object shares: its attributes come from one model, which pickles as a file."""

import os
import zlib
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import is_regressor
from sklearn.utils.validation import check_is_fitted, validate_data

import reweigh
from reweigh.engine.predict.predictor import Predictor
from reweigh.files import atomic_write
from reweigh.learners.protocol import Ensemble
from reweigh.model import document
from reweigh.model.document import ModelFileError
from reweigh.model.model import Model
from reweigh.tables import column_names, encode
from reweigh.training.tree_options import tree_params

_ADOPTED = (
    "_model",
    "_ensemble",
    "schema_",
    "n_features_in_",
    "feature_names_in_",
    "classes_",
    "n_classes_",
)


def predictor_of(model: Model, forest: Any) -> Predictor:
    """Make a model's forest ready for prediction."""
    return Predictor(forest, len(model.base), model.summed)


class HoldsModel:
    """Mixin for estimators whose fitted state is a `Model` and an `Ensemble`."""

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def _adopt(self, model: Model, ensemble: Ensemble) -> None:
        for name in self._derived():
            vars(self).pop(name, None)
        self._model, self._ensemble = model, ensemble
        self.schema_, self.n_features_in_ = model.schema, model.schema.n_columns
        if model.schema.names is not None:
            self.feature_names_in_ = np.array(model.schema.names, dtype=object)
        if model.classes is not None:
            self.classes_ = model.classes.to_array()
            self.n_classes_ = len(self.classes_)

    @classmethod
    @cache
    def _derived(cls) -> list[str]:
        """Name the attributes that follow from the model."""
        lazy = [name for name in dir(cls) if isinstance(getattr(cls, name, None), cached_property)]
        return [*_ADOPTED, *lazy]

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)

    def _check_names(self, X: Any) -> None:
        self._check_fitted()
        if (None if type(X) is np.ndarray else column_names(X)) != self._model.schema.names:
            validate_data(self, X, reset=False, skip_check_array=True, ensure_2d=False)

    def _encode(self, X: Any) -> Any:
        """Convert a table for our trees."""
        self._check_fitted()
        return encode(X, self._model.schema, type(self).__name__)

    def __getstate__(self) -> dict[str, Any]:
        derived = self._derived()
        state = {name: value for name, value in vars(self).items() if name not in derived}
        if self.__sklearn_is_fitted__():
            forest = getattr(self._ensemble, "forest", None)
            content = document.write(type(self).__name__, {}, {}, self._model, forest)
            state["_fit"] = zlib.compress(content, 1), self._ensemble if forest is None else None
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "_fit" in state:
            content, ensemble = vars(self).pop("_fit")
            read, forest = document.read(zlib.decompress(content), "The pickle")
            self._adopt(read.model, ensemble or predictor_of(read.model, forest))


_ESTIMATORS = (
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "PoolBoostClassifier",
    "HMMBoostClassifier",
)
_TREES = ("DecisionTreeClassifier", "DecisionTreeRegressor")


def save(booster: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator as JSON."""
    if not isinstance(booster._ensemble, Predictor):
        raise ValueError(
            f"A model over {type(booster.estimator_).__name__} cannot be saved as JSON, "
            "which holds only reweigh's own trees. Use pickle or joblib.dump."
        )
    name = next(cls.__name__ for cls in type(booster).__mro__ if cls.__name__ in _ESTIMATORS)
    params = {key: _to_json(value) for key, value in booster._fitted_params.items()}
    model, forest = booster._model, booster._ensemble.forest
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
        if not fits_model or ("estimator" in params and tree_params(params) is None):
            raise ValueError("its estimator and parameters do not fit its model")
        booster._restore(params, read, forest)
    except (ValueError, TypeError, RecursionError) as error:
        raise ModelFileError(f"{os.fspath(path)} is damaged: {error}") from None
    booster._fitted_params, booster.notes_ = params, read.notes
    booster._adopt(read.model, predictor_of(read.model, forest))
    return booster


def _to_json(value: Any) -> Any:
    if isinstance(value, np.random.RandomState):
        return None
    if type(value).__name__ in _TREES:
        params = {key: _to_json(item) for key, item in value.get_params().items()}
        return {"tree": type(value).__name__, "params": params}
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
