"""Choosing how a fitted classifier's scores become probabilities."""

from contextlib import suppress
from functools import cache

import numpy as np
from msgspec.structs import replace

from reweigh.boosting.calibration import Calibration
from reweigh.boosting.loop import Rounds, boost
from reweigh.learners.protocol import Ensemble
from reweigh.model.model import Model
from reweigh.model.outputs import winners
from reweigh.training.fitted import FittedModel
from reweigh.training.progress import warn
from reweigh.training.session import FitSession


def with_probabilities(session: FitSession, fitted: FittedModel) -> Model:
    """Give the model its link, and warn if it has learned too little."""
    model, n_classes = fitted.model, len(session.target.classes)
    if model.task == "multilabel":
        model = replace(model, link="sigmoid")
    if not any(model.alphas):
        return _prior(session, model)
    scores = cache(lambda: session.sample_scores(fitted.ensemble))
    if n_classes > 2 and model.task == "classification":
        _warn_of_unused_classes(session, scores())
    if model.traits.link and (n_classes == 1 or session.params["calibration"] is None):
        # Each of several labels is a choice of two classes, for which either function will do.
        function, scale, shift = model.traits.link(2 if model.task == "multilabel" else n_classes)
        link = function if n_classes > 2 and model.task == "classification" else model.link
        return replace(model, link=link, probability_scale=scale, probability_shift=shift)
    return replace(model, probability_scale=_calibrate(session, fitted, scores()))


def _calibrate(session: FitSession, fitted: FittedModel, scores: np.ndarray) -> float:
    method = session.params["calibration"]
    evidence = Calibration(session.distinct, session.sample, session.target.values, session.n_rows)
    scale, loss = evidence.on_training_rows(scores)
    overfits = evidence.overfits(session.data.n_parameters(fitted.ensemble), loss)
    if method != "cv" and not (method == "auto" and overfits):
        return scale
    model, folds, refits = fitted.model, evidence.folds(), []
    n_rounds = len(model.alphas) if model.validation_losses else model.planned_rounds
    session.progress.expect(len(folds) * n_rounds)
    for held in folds:
        with suppress(ValueError):  # a learner may fail on part of the rows
            refits.append((held, session.sample_scores(_refit(session, held, n_rounds))))
    return scale * evidence.correction(refits)


def _refit(session: FitSession, held: np.ndarray, n_rounds: int) -> Ensemble:
    """Boost without the `held` rows."""
    problem, random = session.without(held), np.random.RandomState(session.seed(held))
    members: list[object] = []
    for played in boost(session.make_rule(problem), random, Rounds(), n_rounds):
        session.progress(played)
        members += map(problem.learner.keep, played.members)
    return problem.learner.assemble(members, len(problem.base), summed=True)


def _prior(session: FitSession, model: Model) -> Model:
    warn(
        "The first weak learner is no better than chance, so the model predicts the class prior. "
        + session.data.advice("Try a deeper learner, such as max_depth=2.")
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
        advice = session.data.advice(
            "Try larger trees (max_depth or max_leaf_nodes), more rounds, or algorithm='gentle'."
        )
        warn(
            f"The model predicts only {n_predicted} of the {len(target.classes)} classes on its "
            f"training rows. {advice}"
        )
