"""What early stopping watches: a proper loss, the error, or any scikit-learn scorer."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from reweigh.boosting.link import FittedLink, LinkFitter
from reweigh.boosting.rule import Problem
from reweigh.boosting.rules.losses import is_squared, mean_loss
from reweigh.model.model import Model
from reweigh.training.inputs import count_rows
from reweigh.training.validation.rows import LabelledRows
from reweigh.training.validation.scorer import StageScorer


def needs_scorer(scoring: Any) -> bool:
    """Say whether a value of `scoring` is left to scikit-learn, which needs all the rows."""
    return scoring not in ("loss", "accuracy", None)


def validation_loss(
    scoring: Any, model: Model, rows: LabelledRows, problem: Problem
) -> Callable[[np.ndarray, float], float]:
    """Make the function from the rows' scores, and the sum of the alphas, to what is minimised."""
    target, weight, comm = rows.target, rows.weight, problem.comm
    if scoring == "loss" and not is_squared(problem.loss):
        return lambda scores, _: mean_loss(problem, target.values, scores[:, 0], weight)
    if not needs_scorer(scoring) and (scoring != "loss" or model.n_classes < 2):
        return lambda scores, _: target.loss(scores, weight, comm)
    given = scoring, rows.given, target, rows.sample_weight
    scorer = StageScorer(*given) if needs_scorer(scoring) else None
    in_rows = weight * (count_rows(weight, comm) / comm.sum(weight.sum()))
    fitter = (
        LinkFitter(target.values, in_rows, model.n_classes, target.absent, comm, problem.crew)
        if model.classes
        else None
    )
    link: FittedLink | None = None

    # The link is fitted anew each round. Under a fixed one the loss would mostly follow how large
    # the scores have grown, and not how well they tell the classes apart.
    def loss(scores: np.ndarray, total_alpha: float) -> float:
        nonlocal link
        link = fitter.fit(scores, link) if fitter and model.n_classes > 1 else None
        if not scorer:
            return link.loss if link else 0.0
        stage = model.calibrated(link.scale, link.intercepts) if link else model
        if not math.isfinite(score := scorer(stage, scores, total_alpha)):
            raise ValueError(f"scoring={scoring!r} is {score} on the rows that are watched.")
        return -score

    return loss
