"""Exact, fast AdaBoost."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from reweigh import dask as dask
    from reweigh import export as export
    from reweigh import plot as plot
    from reweigh.estimators.classifier import AdaBoostClassifier as AdaBoostClassifier
    from reweigh.estimators.cv import AdaBoostClassifierCV as AdaBoostClassifierCV
    from reweigh.estimators.cv import AdaBoostRegressorCV as AdaBoostRegressorCV
    from reweigh.estimators.from_sklearn import from_sklearn as from_sklearn
    from reweigh.estimators.persistence import load as load
    from reweigh.estimators.pools.classifier import PoolBoostClassifier as PoolBoostClassifier
    from reweigh.estimators.pools.hmm import HMMBoostClassifier as HMMBoostClassifier
    from reweigh.estimators.regressor import AdaBoostRegressor as AdaBoostRegressor
    from reweigh.estimators.scorecard import ScorecardClassifier as ScorecardClassifier
    from reweigh.estimators.tracing import trace as trace
    from reweigh.model.document import ModelFileError as ModelFileError

# Names are imported on first use, so that `reweigh --help` loads neither Numba nor scikit-learn.
_MODULE_OF = {
    "AdaBoostClassifier": "reweigh.estimators.classifier",
    "AdaBoostClassifierCV": "reweigh.estimators.cv",
    "AdaBoostRegressor": "reweigh.estimators.regressor",
    "AdaBoostRegressorCV": "reweigh.estimators.cv",
    "HMMBoostClassifier": "reweigh.estimators.pools.hmm",
    "ModelFileError": "reweigh.model.document",
    "PoolBoostClassifier": "reweigh.estimators.pools.classifier",
    "ScorecardClassifier": "reweigh.estimators.scorecard",
    "from_sklearn": "reweigh.estimators.from_sklearn",
    "load": "reweigh.estimators.persistence",
    "trace": "reweigh.estimators.tracing",
}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in (*_MODULE_OF, "dask", "export", "plot"):
        raise AttributeError(f"module 'reweigh' has no attribute {name!r}")
    try:
        if name in _MODULE_OF:
            return getattr(import_module(_MODULE_OF[name]), name)
        return import_module(f"reweigh.{name}")
    except AttributeError as error:  # Python would drop it, and say that there is no such name
        raise ImportError(f"reweigh.{name} failed to load: {error}") from error


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
