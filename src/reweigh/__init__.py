"""Exact, fast AdaBoost."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from reweigh.estimators.classifier import AdaBoostClassifier
    from reweigh.estimators.cv import AdaBoostClassifierCV, AdaBoostRegressorCV
    from reweigh.estimators.from_sklearn import from_sklearn
    from reweigh.estimators.persistence import load
    from reweigh.estimators.pools.classifier import PoolBoostClassifier
    from reweigh.estimators.pools.hmm import HMMBoostClassifier
    from reweigh.estimators.regressor import AdaBoostRegressor
    from reweigh.model.document import ModelFileError

__all__ = [
    "AdaBoostClassifier",
    "AdaBoostClassifierCV",
    "AdaBoostRegressor",
    "AdaBoostRegressorCV",
    "HMMBoostClassifier",
    "ModelFileError",
    "PoolBoostClassifier",
    "from_sklearn",
    "load",
]

# Imported on first use, so that `reweigh --help` loads neither Numba nor scikit-learn.
_HOMES = {
    "AdaBoostClassifier": "reweigh.estimators.classifier",
    "AdaBoostClassifierCV": "reweigh.estimators.cv",
    "AdaBoostRegressor": "reweigh.estimators.regressor",
    "AdaBoostRegressorCV": "reweigh.estimators.cv",
    "HMMBoostClassifier": "reweigh.estimators.pools.hmm",
    "ModelFileError": "reweigh.model.document",
    "PoolBoostClassifier": "reweigh.estimators.pools.classifier",
    "from_sklearn": "reweigh.estimators.from_sklearn",
    "load": "reweigh.estimators.persistence",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'reweigh' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *__all__])
