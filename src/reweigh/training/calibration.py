"""Choosing how a fitted classifier's scores become probabilities.

The link is first fitted to the training rows, which is too confident by as much as the model
overfits. A little of that is estimated from the model's size. More is measured, by refits.
"""

import math
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace
from scipy.special import expit, log_expit

from reweigh.boosting.link import FittedLink, LinkFitter
from reweigh.boosting.loop import Rounds, boost_in_runs
from reweigh.boosting.rules.discrete import WorseThanRandom
from reweigh.model.model import Model
from reweigh.model.outputs import winners
from reweigh.training.fitted import FittedModel
from reweigh.training.progress import Progress, warn
from reweigh.training.session import FitSession

_N_FOLDS = 3
_ENOUGH_HELD_OUT = 600  # distinct rows, if no class is rare
_REFIT_RANGE = 0.4, 0.5  # of overfit: over it, the refits gradually take over from the estimate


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
    """Let the scale stand in for the intercept, if by Schwarz's criterion the rows need none.

    No probability is then held at the vote's boundary, and the log-odds are a plain sum of curves.
    """
    score, (intercept,) = scores[:, 0], model.probability_intercepts
    logit = model.probability_scale * score + intercept
    p = expit(logit)
    slope = weight * p * (1 - p) * score
    scale = model.probability_scale + intercept * slope.sum() / ((slope * score).sum() or 1.0)
    cost = weight @ (log_expit(-logit) - log_expit(-scale * score) + p * (logit - scale * score))
    is_idle = scale > 0 and cost < math.log1p(weight.sum()) / 2
    return model.calibrated(scale, np.zeros(1)) if is_idle else model


def _calibrate(
    session: FitSession, fitted: FittedModel, scores: np.ndarray, progress: Progress
) -> tuple[float, np.ndarray]:
    """Give the scale and the intercepts, from the scores of the session's sample."""
    labels = _gathered(session, session.data.target.values[session.sample.rows])
    weight, method = _gathered(session, session.sample.weight), session.options.calibration

    def fitter(rows: np.ndarray | slice, copies: int = 1) -> LinkFitter:
        classes = fitted.model.n_classes, session.data.target.absent
        return LinkFitter(labels[rows], copies * weight[rows], *classes, crew=session.problem.crew)

    seen = fitter(slice(None))
    link = seen.fit(scores)
    overfit = _overfit(session, fitted, link) if method != "train" else 0.0
    share = 1.0 if method == "cv" else float(np.interp(overfit, _REFIT_RANGE, (0, 1)))
    # Where rows recur, a refit would have seen the rows that it is judged on.
    share *= overfit == math.inf or not (share and session.folds.recur)
    # Copas's shrinkage towards the base rate.
    kept = 1 / (1 + (min(overfit, _REFIT_RANGE[0]) if share else overfit))
    scale, intercepts = kept * link.scale, seen.intercepts(1 - kept * (1 - link.prior_weight))
    if not share:
        return scale, intercepts
    # Each refit's own link is put right by one more, which the rows that it lacked are fitted to.
    unseen_rows, logits = [], []
    for seen_by, unseen, scores in _refits(session, fitted.model, progress):
        own = fitter(seen_by).fit(scores[seen_by], tolerance=1e-6)
        unseen_rows.append(np.flatnonzero(unseen))
        logits.append(own.scale * scores[unseen] + own.intercepts)
    if not logits:
        return link.scale, link.intercepts
    # Those links are smoothed already. Counting the rows twice halves the second smoothing.
    correction = fitter(np.concatenate(unseen_rows), copies=2).fit(np.concatenate(logits))
    factor = max(correction.scale, 2 / (2 + weight.sum()))  # few rows cannot show that it is 0
    scale += share * (factor * link.scale - scale)
    intercepts += share * (factor * link.intercepts + correction.intercepts - intercepts)
    return scale, intercepts


def _overfit(session: FitSession, fitted: FittedModel, link: FittedLink) -> float:
    """Estimate what share of the training rows' evidence for the model is chance.

    As in Akaike's criterion, each parameter adds 1 to chi-squared by chance. A split has two, its
    place and its step, or less at a low learning rate. A stump that recurs counts once.
    """
    folds, forest = session.folds, fitted.ensemble.forest
    if forest is None or not folds.are_independent:
        return math.inf
    splits = forest.splits
    stumps = splits[(forest.size[forest.tree[splits]] == 3) & (forest.n_levels[splits] == 0)]
    places = forest.column[stumps] + 1j * forest.threshold[stumps].clip(-1e308, 1e308)
    n_distinct = len(splits) - len(stumps) + len(np.unique(places))
    n_parameters = 2 * min(n_distinct, session.options.learning_rate * len(splits))
    n_parameters = min(n_parameters, len(folds.distinct)) if folds.recur else n_parameters
    return n_parameters / (link.chi_squared * folds.efficiency)


def _refits(
    session: FitSession, model: Model, progress: Progress
) -> Iterator[tuple[np.ndarray, ...]]:
    """Boost half the model's rounds without each of as few folds as will do.

    For the sample, yield which rows were trained on, which were held out, and their scores.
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
        rule, scores = session.make_rule(problem), np.zeros((X.shape[0], len(problem.base)))
        try:
            for member in boost_in_runs(rule, random, Rounds(), math.ceil(n_rounds / 2)):
                problem.learner.add_step(member, X, scores)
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
