"""Taking a rule through a fitted model's rounds, to go on from there or to read its weights."""

from itertools import islice
from numbers import Integral
from typing import Any

import numpy as np

from reweigh.boosting.aggregate import sum_steps
from reweigh.boosting.early_stopping import EarlyStopping
from reweigh.boosting.loop import Rounds
from reweigh.boosting.rule import Problem, Rule
from reweigh.boosting.rules import make_rule
from reweigh.training.fitted import FittedModel
from reweigh.training.options import Options
from reweigh.training.session import FitSession
from reweigh.training.targets import Target
from reweigh.training.weights import weightless_classes


def replay(
    session: FitSession, rule: Rule, stopping: EarlyStopping | None, earlier: FittedModel
) -> Rounds:
    """Bring the rule, early stopping and the random numbers to where an earlier fit left off."""
    model, data, problem = earlier.model, session.train, session.problem
    same = not model.classes or np.array_equal(data.target.classes, model.classes.to_array())
    if data.target.task != model.task or not same:
        raise ValueError("warm_start=True needs a y with the same classes as before.")
    if (model.link == "exp") != bool(problem.loss.power):
        raise ValueError("warm_start=True cannot change the loss to or from one with a log link.")
    rounds = Rounds([], list(model.errors), list(model.round_sizes))
    for steps, alpha in zip(earlier.steps_by_round(data.X, 1), model.alphas, strict=True):
        step = sum_steps(steps, data.n_rows, len(model.base))
        rounds.alphas.append(rule.replay(step) or alpha)
    if stopping:
        for steps, alpha in zip(earlier.steps_by_round(stopping.X, 1), rounds.alphas, strict=True):
            stopping.add(steps, alpha)
    if isinstance(session.options.random_state, Integral):
        for _ in range(sum(model.round_sizes)):
            problem.learner.skip(session.random)
    # A perfect learner still ends boosting, unless the rows have changed and it now makes errors.
    still_perfect = model.stop_reason == "perfect_learner" and (
        model.traits.fits_residuals or not data.target.loss(step, problem.weight, data.comm)
    )
    if still_perfect or model.stop_reason == "weight_overflow":
        rounds.stop_reason = model.stop_reason
    return rounds


def final_weights(
    fitted: FittedModel, options: Options, X: Any, target: Target, weight: np.ndarray
) -> np.ndarray:
    """Give the weights that one more round would be fitted to; for several learners, their mean."""
    model = fitted.model
    if model.traits.has_goal:
        raise ValueError(
            "RobustBoost's row weights depend on a clock that the model does not keep, and are 0 "
            "for the rows that it gave up on. Use margins or suspects."
        )
    rate, loss = float(options.learning_rate), options.objective
    rows = target.values, weight, model.n_classes
    absent = weightless_classes(target, weight)
    problem = Problem(None, *rows, rate, len(weight), model.base, loss, absent=absent)
    rule = make_rule(model.traits, problem)
    # Rounds of no weight change nothing, and nor does a perfect one.
    n_rounds = sum(map(bool, model.alphas)) - (model.stop_reason == "perfect_learner")
    for steps in islice(fitted.steps_by_round(X, options.n_jobs), max(n_rounds, 0)):
        rule.replay(sum_steps(steps, len(weight), len(model.base)))
    if not (weights := rule.row_weights()):
        raise ValueError("Boosting would have stopped on these rows. Give all the training rows.")
    return np.mean([each / each.sum() for each in weights], axis=0)
