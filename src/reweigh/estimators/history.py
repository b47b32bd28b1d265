"""Recording, at the end of a fit, how its training error fell."""

from functools import partial

import numpy as np
from msgspec.structs import replace

from reweigh.boosting.calibration import SAMPLE_SIZE
from reweigh.boosting.tally import staged_scores
from reweigh.engine.predictor import Predictor
from reweigh.estimators.fitting import Fitted, Fitting
from reweigh.explain.bound import training_error_bound
from reweigh.explain.staged import staged_errors


def with_history(fitting: Fitting, fitted: Fitted, earlier: Fitted | None = None) -> Fitted:
    """Give the model its training error after each round and, where it holds, the bound."""
    model, ensemble = fitted
    errors = model.training_errors or _training_errors(fitting, fitted)
    weighed = None if fitting.params["resample"] else getattr(ensemble, "forest", None)
    bounds = training_error_bound(model, weighed)
    # The rounds' errors bound nothing once a warm start has moved on to other rows.
    before = earlier.model if earlier else None
    holds = not before or (
        before.error_bounds and np.allclose(before.training_errors, errors[: len(before.alphas)])
    )
    kept = bounds.tolist() if holds and bounds is not None else []
    return Fitted(replace(model, training_errors=errors, error_bounds=kept), ensemble)


def _training_errors(fitting: Fitting, fitted: Fitted) -> list[float]:
    model, ensemble = fitted
    if fitting.team.sum(fitting.table.n_rows) > SAMPLE_SIZE:
        X, target, weight = fitting.part(fitting.sample)
    else:
        X, target, weight = fitting.table.X, fitting.target, fitting.problem.weight
    if isinstance(ensemble, Predictor) and model.summed:
        errors = partial(staged_errors, model, ensemble, X, target.values)
        return target.pooled(errors, weight, fitting.team).tolist()
    scores = staged_scores(model, ensemble, X, 1)
    return list(map(partial(target.loss, weight=weight, team=fitting.team), scores))
