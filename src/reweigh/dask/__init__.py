"""AdaBoost on a Dask cluster, with the same model as on one machine."""

try:
    from reweigh.dask.estimators import AdaBoostClassifier, AdaBoostRegressor
    from reweigh.dask.supervisor import ClusterError
except ModuleNotFoundError as error:
    command = 'python -m pip install "dask[array,dataframe,distributed]"'
    raise ModuleNotFoundError(f"{error}. To fit on a cluster, run: {command}") from None

__all__ = ["AdaBoostClassifier", "AdaBoostRegressor", "ClusterError"]
