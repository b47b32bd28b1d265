"""Pictures of errors and scores by round."""

from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter
from sklearn.base import is_regressor
from sklearn.utils.validation import _num_samples

from reweigh.estimators.internal import encode_rows, fitted_model
from reweigh.plot.canvas import GUIDE, axes, literal

_MOST_NAMED = 6  # candidates


def error_curve(model: Any, X: Any = None, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw the training error after each round, with its bound and the validation loss if any.

    Parameters
    ----------
    model : fitted booster
    X, y : optional
        Test rows, whose error is drawn too.
    ax : Axes, optional
    """
    fitted_model(model)  # refuses anything else
    history = model.history_
    curves = {
        "training": history.get("training_error"),
        "test": None if X is None and y is None else _test_errors(model, X, y),
        "validation": history.get("validation_loss"),
    }
    ax, rounds = axes(ax), np.arange(1, model.n_estimators_ + 1)
    marker = "." if len(rounds) < 20 else None
    for at, (name, curve) in enumerate(curves.items()):
        if curve is not None:
            ax.plot(rounds, curve, label=name, color=f"C{at}", marker=marker)
    if (bound := history.get("bound")) is not None and bound.min() < 1:
        ax.plot(rounds, bound, label="bound on training error", marker=marker, **GUIDE)
    if not ax.lines:  # a converted model never saw its training rows
        ax.plot(rounds, history["error"], label="each round's weighted error", marker=marker)
    watched = curves["validation"]  # a loss, which need be neither a share nor positive
    if not is_regressor(model) and watched is None:
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.xaxis.set_major_locator(
        MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)
    )
    measure = "root mean squared error" if is_regressor(model) else "error"
    ax.set(xlabel="rounds", ylabel=measure + ("" if watched is None else ", and validation loss"))
    ax.set_ylim(bottom=0 if watched is None else min(0, watched.min()))
    ax.legend(fontsize="small")
    return ax


def _test_errors(model: Any, X: Any, y: Any) -> list[float]:
    if X is None or y is None:
        raise ValueError("X and y must be given together.")
    fitted = fitted_model(model)
    target = fitted.target(y, _num_samples(X))
    even = np.ones(len(target.values))
    stages = fitted.staged_scores(encode_rows(model, X), model.n_jobs)
    return [target.loss(scores, even) for scores in stages]


def cv_curve(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw each candidate's mean held-out score by round, and mark the one chosen.

    The band around the winner is one standard deviation over the folds.

    Parameters
    ----------
    model : fitted AdaBoostClassifierCV or AdaBoostRegressorCV
    ax : Axes, optional
    """
    fitted_model(model)  # refuses anything else
    if not hasattr(model, "cv_results_"):
        raise ValueError("cv_curve needs an AdaBoostClassifierCV or an AdaBoostRegressorCV.")
    results, best = model.cv_results_, model.best_index_
    if np.isnan(model.best_score_):
        raise ValueError("This model had too few rows to hold any out, so it has no curve.")
    options, rounds, means = (results[key] for key in ("params", "n_estimators", "mean_test_score"))
    keys = dict.fromkeys(key for each in options for key in each)
    varied = [key for key in keys if len({repr(each.get(key)) for each in options}) > 1]
    ranked = sorted(
        range(len(means)), key=lambda at: (at != best, -max(means[at], default=-np.inf))
    )
    ax = axes(ax)
    for rank, at in enumerate(ranked):
        given = [f"{key}={options[at][key]}" for key in varied if key in options[at]]
        if rank < _MOST_NAMED:
            label = fill(
                ", ".join(literal(each, 40) for each in given) or "mean over the folds", 55
            )
            ax.plot(rounds[at], means[at], f"C{rank}", label=label, linewidth=1 if rank else 2)
        else:
            ax.plot(rounds[at], means[at], color="0.8", linewidth=0.8, zorder=1)
    mean, spread = np.array(means[best]), np.std(results["split_test_scores"][best], axis=0)
    ax.fill_between(rounds[best], mean - spread, mean + spread, color="C0", alpha=0.15, linewidth=0)
    chosen = model.best_params_["n_estimators"]
    ax.plot(chosen, model.best_score_, "ko", label=f"chosen: {chosen} rounds")
    ax.set(xscale="log", xlabel="rounds", ylabel="held-out score")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.legend(fontsize="x-small")
    return ax
