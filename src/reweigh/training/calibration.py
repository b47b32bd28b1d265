"""Choosing how a fitted classifier's scores become probabilities.

The link is first fitted to the training rows, which is free. That is too confident wherever the
model overfits. There, models boosted on part of the rows show on the other rows by how much.
"""

import math
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace
from scipy.special import entr, expit

from reweigh.boosting.aggregate import sum_steps
from reweigh.boosting.link import LinkFitter
from reweigh.boosting.loop import Rounds, boost
from reweigh.boosting.rules.discrete import WorseThanRandom
from reweigh.learners.protocol import Ensemble
from reweigh.model.model import Model
from reweigh.model.outputs import winners
from reweigh.training.fitted import FittedModel
from reweigh.training.progress import Progress, warn
from reweigh.training.session import FitSession

_N_FOLDS = 3
_ENOUGH_HELD_OUT = 600  # distinct rows, if no class is rare
_CHANCE_LOSS = 2.0  # in all: what a useless parameter gains on one table in twenty
_SLIGHT_LOSS = 0.002  # as a share of the log loss


def with_probabilities(session: FitSession, fitted: FittedModel, progress: Progress) -> Model:
    """Give the model its link, and warn if it has learned too little."""
    model, n_classes = fitted.model, fitted.model.n_classes
    if not any(model.alphas):
        return _prior(session, model)
    own_link = model.traits.link if n_classes == 1 or not session.options.calibration else None
    many_classes = n_classes > 2 and model.task == "classification"
    if many_classes or not own_link:
        X = session.train.take(session.sample.rows, fitted.ensemble)
        scores = _gathered(session, fitted.ensemble.scores(X, session.options.n_threads))
    if many_classes:
        _warn_of_unused_classes(session, scores)
    if own_link:
        # Each of several labels is a choice of two classes, for which either function will do.
        function, scale, shift = own_link(2 if model.task == "multilabel" else n_classes)
        link = function if many_classes else model.link
        return replace(model, link=link, probability_scale=scale, probability_shift=shift)
    fitted = fitted._replace(model=model.calibrated(*_calibrate(session, fitted, scores, progress)))
    if not may_drop_intercept(fitted):
        return fitted.model
    return without_idle_intercept(fitted.model, scores, _gathered(session, session.sample.weight))


def may_drop_intercept(fitted: FittedModel) -> bool:
    """Say whether a model is a scorecard for two classes whose link has an intercept."""
    model, forest = fitted.model, fitted.ensemble.forest
    return bool(model.is_binary and model.probability_intercepts and forest and forest.is_stumps)


def without_idle_intercept(model: Model, scores: np.ndarray, weight: np.ndarray) -> Model:
    """Let the scale stand in for the intercept, if that costs next to nothing on these rows.

    No probability is then held at the vote's boundary, and the log-odds are a plain sum of curves.
    The cost is the rise in log loss, to second order.
    """
    score, (intercept,) = scores[:, 0], model.probability_intercepts
    p = expit(model.probability_scale * score + intercept)
    curvature = weight * p * (1 - p)
    change = intercept * (curvature * score).sum() / ((curvature * score**2).sum() or 1.0)
    cost = (curvature * (intercept - change * score) ** 2).sum() / 2
    negligible = _CHANCE_LOSS + _SLIGHT_LOSS * (weight * (entr(p) + entr(1 - p))).sum()
    if cost > negligible or abs(change) > model.probability_scale / 2:
        return model
    return model.calibrated(model.probability_scale + change, np.zeros(1))


def _calibrate(
    session: FitSession, fitted: FittedModel, scores: np.ndarray, progress: Progress
) -> tuple[float, np.ndarray]:
    """Give the scale and the intercepts, from the scores of the session's sample."""
    (rows, weight), method = session.sample, session.options.calibration
    labels, weight = (
        _gathered(session, session.data.target.values[rows]),
        _gathered(session, weight),
    )

    def fitter(rows: np.ndarray | slice) -> LinkFitter:
        classes = fitted.model.n_classes, session.data.target.absent
        return LinkFitter(labels[rows], weight[rows], *classes, crew=session.problem.crew)

    seen = fitter(slice(None))
    link = seen.fit(scores)
    overfits = _overfits(session, fitted.ensemble, link.loss, seen.entropy)
    if method != "cv" and not (method == "auto" and overfits):
        return link.scale, link.intercepts
    # Each refit's own link is put right by one more, which the rows that it lacked are fitted to.
    unseen_rows, logits = [], []
    for seen_by, unseen, scores in _refits(session, fitted.model, progress):
        own = fitter(seen_by).fit(scores[seen_by])
        unseen_rows.append(np.flatnonzero(unseen))
        logits.append(own.scale * scores[unseen] + own.intercepts)
    if not logits:
        return link.scale, link.intercepts
    held_out = fitter(np.concatenate(unseen_rows))
    correction = held_out.fit(np.concatenate(logits))
    factor = max(
        correction.scale, 2 / (2 + session.folds.n_rows)
    )  # a few rows cannot show it useless
    return factor * link.scale, factor * link.intercepts + correction.intercepts


def _overfits(session: FitSession, ensemble: Ensemble, loss: float, entropy: float) -> bool:
    """Judge whether a link that has this loss on the training rows could cost much on new ones."""
    folds, n_parameters = session.folds, session.data.n_parameters(ensemble)
    if not folds.are_independent:  # what follows would not hold
        return True
    if folds.recur:
        return False
    # As in Akaike's criterion, each parameter hides some loss. Ignoring that does little harm
    # until it rivals the loss that is seen, or what the model seems to gain on the base rate.
    hidden = 2 * n_parameters / (len(folds.distinct) * folds.distinct.efficiency)
    expected, floor = loss + hidden, 0.03 * min(1, entropy / 0.5)
    rivals_loss = hidden > 1 or hidden**2 / expected > max(floor, 0.075 * expected)
    return rivals_loss or hidden > (entropy - loss) / 2


def _refits(
    session: FitSession, model: Model, progress: Progress
) -> Iterator[tuple[np.ndarray, ...]]:
    """Boost without each of as few folds as will do.

    For the sample, yield which rows were trained on, which were held out, and their scores. On
    fewer rows, half the rounds overfit about as much as all of them do on the whole table.
    """
    folds, rows = session.folds, session.sample.rows
    splits = folds.splits(_N_FOLDS, folds.enough(_N_FOLDS, _ENOUGH_HELD_OUT))
    X = session.train.take(rows)
    n_rounds = model.planned_rounds if model.ran_without_early_stopping else len(model.alphas)
    random = np.random.RandomState()  # making one takes as long as several small rounds
    for number, (train, held) in enumerate(splits, 1):
        seen, unseen = (_gathered(session, side[rows] > 0) for side in (train, held))
        if not (seen.any() and unseen.any()):
            continue
        progress.say(f"calibration: refit {number} of {len(splits)}")
        problem = session.on_part(train)
        least_hash = session.data.comm.min(folds.hashes.min(initial=1, where=held > 0))
        random.seed(int(least_hash * 2**32))
        rounds = boost(session.make_rule(problem), random, Rounds(), math.ceil(n_rounds / 2))
        steps = (problem.learner.step(each, X) for played in rounds for each in played.members)
        try:
            scores = sum_steps(steps, X.shape[0], len(problem.base))
        except WorseThanRandom:  # as a learner may be, on part of the rows
            continue
        yield seen, unseen, _gathered(session, scores)


def _gathered(session: FitSession, of_sample: np.ndarray) -> np.ndarray:
    """Join every shard's values for its rows of the sample."""
    return session.data.comm.allgather(of_sample[session.sample.weight > 0])[0]


def _prior(session: FitSession, model: Model) -> Model:
    warn(
        "The first weak learner is no better than chance, so the model predicts the class prior. "
        + session.data.advice("Try a deeper learner, such as max_depth=2.")
    )
    values, weight = session.data.target.values, session.problem.weight
    if model.task == "multilabel":
        totals = np.tensordot(weight, np.stack([~values, values], axis=2), 1)
    else:
        totals = np.bincount(values, weight, len(session.data.target.classes))
    shares = session.data.comm.ratio(totals, weight.sum())
    logs = np.log(np.maximum(shares, 1e-300)).round(12)  # so that equal shares tie
    return replace(model, base=(np.diff(logs) if logs.shape[-1] == 2 else logs).ravel().tolist())


def _warn_of_unused_classes(session: FitSession, scores: np.ndarray) -> None:
    n_classes = len(session.data.target.classes)
    labels = _gathered(session, session.data.target.values[session.sample.rows])
    totals = np.bincount(labels, _gathered(session, session.sample.weight))
    n_common = np.count_nonzero(totals > totals.max() / 10)  # a rare class may never be likeliest
    if 2 * (n_predicted := len(np.unique(winners(scores, n_classes)))) < n_common:
        advice = session.data.advice(
            "Try larger trees (max_depth or max_leaf_nodes), more rounds, or algorithm='gentle'."
        )
        warn(
            f"The model predicts only {n_predicted} of the {n_classes} classes on its "
            f"training rows. {advice}"
        )
