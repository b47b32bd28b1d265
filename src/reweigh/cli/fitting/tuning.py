"""Choosing by cross-validation what the options leave open."""

from typing import Any

from reweigh import AdaBoostClassifierCV, AdaBoostRegressorCV
from reweigh.cli.dataset.training_set import TrainingSet
from reweigh.cli.messages import say
from reweigh.cli.terminal import fit_with_progress


def search(rows: TrainingSet, parameters: dict[str, Any]) -> Any:
    """Fit a CV estimator, whose folds keep to the rows' order in time or to their groups."""
    given = {"max_estimators" if n == "n_estimators" else n: v for n, v in parameters.items()}
    estimator = AdaBoostRegressorCV if rows.task == "regression" else AdaBoostClassifierCV
    how = (
        " in time order"
        if rows.times is not None
        else ""
        if rows.groups is None
        else " over whole groups"
    )
    say(f"Choosing the settings by cross-validation{how}; --no-tuning skips this")
    model = estimator(**given, **rows.parameters)
    return fit_with_progress(model, rows.X, rows.y, "Fitting", rows.source, **rows.fold_keys)
