"""Choosing how a fitted classifier's scores become probabilities."""

import math
from contextlib import suppress
from functools import cache

import numpy as np
from msgspec.structs import replace

from reweigh.boosting.algorithms import ALGORITHMS
from reweigh.boosting.calibration import Calibration
from reweigh.model.model import Model
from reweigh.training.progress import warn
from reweigh.training.session import FitResult, FitSession, RuleMaker
from reweigh.training.targets import winners


def with_probabilities(session: FitSession, fitted: FitResult, make_rule: RuleMaker) -> Model:
    """Give the model its link, and warn if it has learned too little."""
    model, n_classes = fitted.model, len(session.target.classes)
    if model.task == "multilabel":
        model = replace(model, link="sigmoid")
    if not any(model.alphas):
        return _prior(session, model)
    scores = cache(lambda: session.table.scores(fitted.ensemble, session.sample.rows))
    if n_classes > 2 and model.task == "classification":
        _warn_of_unused_classes(session, scores())
    # RobustBoost's loss has no link, and one class needs none.
    if n_classes == 1 or (session.params["calibration"] is None and model.algorithm != "robust"):
        return _own_link(model, n_classes)
    return replace(model, probability_scale=_calibrate(session, fitted, scores(), make_rule))


def _calibrate(
    session: FitSession, fitted: FitResult, scores: np.ndarray, make_rule: RuleMaker
) -> float:
    table, method = session.table, session.params["calibration"]
    evidence = Calibration(session.distinct, session.sample, session.target.values, session.n_rows)
    scale, loss = evidence.on_training_rows(scores)
    overfits = evidence.overfits(table.n_parameters(fitted.ensemble), loss)
    if method != "cv" and not (method == "auto" and overfits):
        return scale
    model, folds, refits = fitted.model, evidence.folds(), []
    n_rounds = len(model.alphas) if model.validation_losses else model.planned_rounds
    session.progress.expect(len(folds) * n_rounds)
    for held in folds:
        with suppress(ValueError):  # a learner may fail on part of the rows
            ensemble = session.refit(make_rule, held, n_rounds)
            refits.append((held, table.scores(ensemble, session.sample.rows)))
    return scale * evidence.correction(refits)


def _own_link(model: Model, n_classes: int) -> Model:
    algorithm = ALGORITHMS[model.algorithm]
    model = replace(model, probability_scale=algorithm.link_scale)
    if n_classes <= 2 or model.task == "multilabel":
        return model
    if algorithm.binary or model.algorithm == "mh":
        shift = -math.log(n_classes - 1) if model.algorithm == "mh" else 0.0
        return replace(model, link="sigmoid", probability_shift=shift)
    return replace(
        model, probability_scale=1 / (n_classes - 1 if model.algorithm == "samme.r" else 1)
    )


def _prior(session: FitSession, model: Model) -> Model:
    warn(
        "The first weak learner is no better than chance, so the model predicts the class prior. "
        + (session.table.advice or "Try a deeper learner, such as max_depth=2.")
    )
    values, weight = session.target.values, session.problem.weight
    if model.task == "multilabel":
        totals = np.tensordot(weight, np.stack([~values, values], axis=2), 1)
    else:
        totals = np.bincount(values, weight, len(session.target.classes))
    shares = session.comm.ratio(totals, weight.sum())
    logs = np.log(np.maximum(shares, 1e-300)).round(12)  # so that equal shares tie
    return replace(model, base=(np.diff(logs) if logs.shape[-1] == 2 else logs).ravel().tolist())


def _warn_of_unused_classes(session: FitSession, scores: np.ndarray) -> None:
    target, (rows, weight) = session.target, session.sample
    n_predicted, n_present = (
        np.count_nonzero(session.comm.sum(np.bincount(labels, weight, len(target.classes))))
        for labels in (winners(scores, len(target.classes)), target.values[rows])
    )
    if 2 * n_predicted < n_present:
        advice = session.table.advice or (
            "Try larger trees (max_depth or max_leaf_nodes), more rounds, or algorithm='gentle'."
        )
        warn(
            f"The model predicts only {n_predicted} of the {len(target.classes)} classes on its "
            f"training rows. {advice}"
        )
