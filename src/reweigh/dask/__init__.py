"""AdaBoost on a Dask cluster, with the same model as on one machine."""

try:
    from reweigh.dask.estimators import AdaBoostClassifier, AdaBoostRegressor
    from reweigh.dask.supervisor import ClusterError
except ModuleNotFoundError as error:
    if str(error.name).partition(".")[0] not in ("dask", "distributed", "cloudpickle"):
        raise
    raise ModuleNotFoundError(
        'Fitting on a cluster needs Dask: python -m pip install "dask[array,dataframe,distributed]"'
    ) from None

__all__ = ["AdaBoostClassifier", "AdaBoostRegressor", "ClusterError"]
