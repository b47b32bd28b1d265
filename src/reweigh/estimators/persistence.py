"""A fitted estimator's state, and how it is pickled, saved as JSON and loaded."""

import os
import zlib
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from msgspec.structs import replace
from scipy.sparse import issparse
from sklearn.base import is_regressor
from sklearn.utils.validation import check_is_fitted, validate_data

import reweigh
from reweigh.boosting import rule
from reweigh.boosting.rules import confident, losses, one_against_rest
from reweigh.files import atomic_write
from reweigh.learners.foreign import Committee
from reweigh.model import document
from reweigh.model.document import ModelFileError
from reweigh.model.model import Model
from reweigh.tables import column_names, encode
from reweigh.tables.containers import as_records
from reweigh.tables.records import RecordReader
from reweigh.training.fitted import FittedModel
from reweigh.training.options import Options

_ADOPTED = ("_state", "schema_", "n_features_in_", "feature_names_in_", "classes_", "n_classes_")
_ESTIMATORS = (
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "PoolBoostClassifier",
    "HMMBoostClassifier",
    "ScorecardClassifier",
)
_TREES = ("DecisionTreeClassifier", "DecisionTreeRegressor")


class HoldsModel:
    """An estimator whose fitted attributes all follow from one `FittedModel`."""

    _state: FittedModel

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_state")

    @property
    def _fitted(self) -> FittedModel:
        """The model. Raises scikit-learn's NotFittedError if there is none."""
        if not hasattr(self, "_state"):
            check_is_fitted(self)
        return self._state

    def _adopt(self, fitted: FittedModel) -> None:
        for name in self._derived():
            vars(self).pop(name, None)
        self._state, model = fitted, fitted.model
        self.schema_, self.n_features_in_ = model.schema, model.schema.n_columns
        if model.schema.names is not None:
            self.feature_names_in_ = np.array(model.schema.names, dtype=object)
        if model.classes is not None:
            self.classes_ = model.classes.to_array()
            self.n_classes_ = len(self.classes_)

    def _change_schema(self, **changes: Any) -> None:
        self._adopt(self._fitted.changed(schema=replace(self._fitted.model.schema, **changes)))

    @classmethod
    @cache
    def _derived(cls) -> list[str]:
        """Name the attributes that follow from the model."""
        lazy = [name for name in dir(cls) if isinstance(getattr(cls, name, None), cached_property)]
        return [*_ADOPTED, *lazy]

    def _check_names(self, X: Any) -> None:
        if as_records(X):
            return  # they are matched by name
        names = None if type(X) is np.ndarray else column_names(X)
        if names != self._fitted.model.schema.names and not issparse(X):
            validate_data(self, X, reset=False, skip_check_array=True, ensure_2d=False)

    def _encode(self, X: Any) -> Any:
        """Convert a table for our trees."""
        model = self._fitted.model
        if records := as_records(X):
            return self._records.encode(records, model.n_rows)
        return encode(X, model.schema, type(self).__name__, model.n_rows)

    def __dir__(self) -> list[str]:
        """scikit-learn's would evaluate the private properties too, and `_records` may refuse."""
        return [name for name in object.__dir__(self) if name[0] == "_" or hasattr(self, name)]

    def __copy__(self) -> Self:
        """Share the model, which pickling's way would write out and read back."""
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

    @cached_property
    def _records(self) -> RecordReader:
        model, forest = self._fitted.model, self._fitted.ensemble.forest
        used = range(model.schema.n_columns) if forest is None else forest.used_columns.tolist()
        if model.intervals and model.intervals.trees:
            used = [*used, *model.intervals.trees.to_forest().used_columns.tolist()]
        return RecordReader(model.schema, used)

    def __getstate__(self) -> dict[str, Any]:
        derived = self._derived()
        state = {name: value for name, value in vars(self).items() if name not in derived}
        if self.__sklearn_is_fitted__():
            model, ensemble = self._fitted
            content = document.write(type(self).__name__, {}, {}, model, ensemble.forest)
            others = _as_data(ensemble) if isinstance(ensemble, Committee) else None
            state["_fit"] = zlib.compress(content, 1), others
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "_fit" not in state:
            return
        content, others = vars(self).pop("_fit")
        read, forest = document.read(zlib.decompress(content), "The pickle")
        if forest is not None:
            self._adopt(FittedModel.of_forest(read.model, forest))
        else:  # format version 1 pickled the committee itself
            committee = others if read.version == 1 else _as_committee(others, read.model)
            self._adopt(FittedModel(read.model, committee))


# A pickle holds these names, and each function's keywords, in place of the function.
_STEP_FUNCTIONS: dict[str, Any] = {
    "vote": rule.vote,
    "scaled": rule.scaled,
    "silenced": rule._silenced,
    "log_shares": confident.log_shares,
    "mean_sign": confident.mean_sign,
    "log_ratio": losses.log_ratio,
    "for_class": one_against_rest.for_class,
}


def _as_data(committee: Committee) -> dict[str, Any]:
    """Describe a model's other learners without naming any module of ours."""
    names = {function: name for name, function in _STEP_FUNCTIONS.items()}

    def plain(value: Any) -> Any:
        if not isinstance(value, partial):
            return value
        return names[value.func], {key: plain(item) for key, item in value.keywords.items()}

    members = [(learner, plain(step), reach) for learner, step, reach in committee.members]
    return {"members": members, "classes": committee._classes, "frames": committee.takes_frames}


def _as_committee(data: dict[str, Any], model: Model) -> Committee:
    def bound(value: Any) -> Any:
        if not isinstance(value, tuple):
            return value
        name, keywords = value
        return partial(_STEP_FUNCTIONS[name], **{key: bound(v) for key, v in keywords.items()})

    members = [(learner, bound(step), reach) for learner, step, reach in data["members"]]
    return Committee(members, data["classes"], model.traits.answer, len(model.base), data["frames"])


def save(booster: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator as JSON."""
    model, ensemble = booster._fitted
    if (forest := ensemble.forest) is None:
        raise ValueError(
            f"A model over {type(booster.estimator_).__name__} cannot be saved as JSON, "
            "which holds only reweigh's own trees. Use pickle or joblib.dump."
        )
    name = next(cls.__name__ for cls in type(booster).__mro__ if cls.__name__ in _ESTIMATORS)
    sections = booster._sections()
    params = {key: _to_json(value) for key, value in booster._fitted_params.items()}
    content = document.write(name, params, booster.notes_, model, forest, **sections)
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
        options.directions(read.model.schema)  # refuses one that does not fit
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
