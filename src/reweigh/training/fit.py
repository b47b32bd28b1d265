"""A whole fit: the rounds, then the probabilities, then the history."""

import math
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from msgspec.structs import asdict, replace

from reweigh.boosting.aggregate import sum_steps
from reweigh.boosting.early_stopping import EarlyStopping, Losses
from reweigh.boosting.loop import Rounds, boost, boost_in_runs
from reweigh.boosting.rule import Rule
from reweigh.model.model import Model, StopReason
from reweigh.training.calibration import with_probabilities
from reweigh.training.fitted import FittedModel
from reweigh.training.history import with_history, with_step_shares
from reweigh.training.options import Options
from reweigh.training.progress import Progress, warn
from reweigh.training.sampling import SAMPLE_SIZE
from reweigh.training.session import FitSession
from reweigh.training.terms import Draft, renumbered
from reweigh.training.validation import early_stopping


def fit_model(
    session: FitSession,
    progress: Progress,
    earlier: FittedModel | None = None,
    checkpoint: FittedModel | None = None,
) -> FittedModel:
    """Fit a model. On a cluster every shard runs this, and all get the same one.

    `earlier` is the fit that a warm start continues. `checkpoint` has the rounds of an attempt
    that was interrupted, after those of `earlier`.
    """
    earlier, traits = earlier and renumbered(earlier, session.data.schema), session.options.traits
    if (rate := session.options.learning_rate) >= 2 and traits.decision != "median":
        warn(
            f"learning_rate={rate} overshoots: at 2 and above a round can no longer lower the "
            "loss, and boosting diverges. Use 1 or less."
        )
    fitted = _run_rounds(session, progress, None if traits.has_goal else checkpoint or earlier)
    _warn_of_bad_ending(fitted.model, session.options)
    if not traits.regression:
        fitted = fitted._replace(model=with_probabilities(session, fitted, progress))
    elif fitted.model.link == "exp":
        fitted = _with_training_total(session, fitted)
    elif not fitted.model.summed:
        fitted = _with_best_prefix(session, fitted)
    return with_history(session, with_step_shares(session, fitted, bool(earlier)), earlier)


def _run_rounds(
    session: FitSession, progress: Progress, resumed: FittedModel | None
) -> FittedModel:
    """Boost, from the start or after some rounds, and keep the rounds up to the best."""
    options, problem, blank = session.options, session.problem, session.blank_model()
    if small_levels := getattr(session.train, "small_levels", None):
        blank = Draft(**asdict(blank), small_levels=small_levels)
    rule, stopping = session.make_rule(problem), None
    if session.validation:
        stopping = early_stopping(session.validation, session.data, options, blank, problem)
    rounds = _replay(session, rule, stopping, resumed) if resumed else Rounds()
    learner, n_resumed, members = problem.learner, len(rounds), list[Any]()

    def model_after(n_kept: int, n_scored: int, stop_reason: StopReason) -> FittedModel:
        model = replace(
            blank,
            alphas=list(map(float, rounds.alphas[:n_kept])),
            errors=rounds.errors[:n_kept],
            round_sizes=rounds.sizes[:n_kept],
            validation_losses=stopping.losses[:n_scored] if stopping else [],
            stop_reason=stop_reason,
        )
        kept, before = members[: sum(rounds.sizes[n_resumed:n_kept])], resumed and resumed.ensemble
        return FittedModel(model, learner.assemble(kept, len(model.base), model.summed, before))

    progress.total = progress.done + options.n_estimators - n_resumed
    if not (stopping or progress.follows_rounds):
        in_runs = boost_in_runs(rule, session.random, rounds, options.n_estimators)
        members += map(learner.keep, in_runs)
    for new in boost(rule, session.random, rounds, options.n_estimators):
        progress(new)
        members += map(learner.keep, new.members)
        if stopping:
            stopping.add([learner.step(each, stopping.X) for each in new.members], new.alpha)
            if stopping.should_stop and not rounds.stopped:
                rounds.stop_reason = "no_improvement"
        loss = stopping.losses[-1] if stopping else None
        if progress.callback and progress.callback(len(rounds), loss) and not rounds.stopped:
            rounds.stop_reason = "callback"
        if progress.offer and not rounds.stopped:
            progress.offer(partial(model_after, len(rounds), len(rounds), "n_estimators"))

    n_kept = max(stopping.best_round, n_resumed) if stopping else len(rounds)
    ended_well = rounds.stop_reason in ("perfect_learner", "goal_reached")
    if ended_well and stopping and stopping.best_round < len(rounds):  # in a round now dropped
        rounds.stop_reason = "no_improvement"
    return model_after(n_kept, len(rounds), rounds.stop_reason)


def _replay(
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


def _warn_of_bad_ending(model: Model, options: Options) -> None:
    n_rounds, planned, goal = len(model.alphas), model.planned_rounds, options.error_goal
    if model.stop_reason == "weight_overflow":
        warn(
            f"Sample weights have reached infinite values, at round {n_rounds}. "
            "Boosting stopped there. Try lowering learning_rate."
        )
    elif model.stop_reason == "loss_too_high":
        warn(
            f"Boosting stopped after {n_rounds} of {planned} rounds, as a learner's weighted loss "
            "reached 0.5. Try AdaBoostRegressorCV, which fits residuals and tunes itself."
        )
    elif model.stop_reason == "stalled":
        warn(f"RobustBoost stalled: error_goal={goal} is too low for this learner.")
    # Where held-out rows chose fewer rounds, more rounds are no remedy.
    ran_out = model.stop_reason == "n_estimators" and n_rounds == planned
    if ran_out and model.error_goals and goal != "auto":
        warn(
            f"RobustBoost did not reach error_goal={goal} in {planned} rounds. Raise the goal or "
            "the number of rounds, or use error_goal='auto'."
        )


def _with_training_total(session: FitSession, fitted: FittedModel) -> FittedModel:
    """Scale the predictions of a log link, so that they add up to the training rows' targets."""
    data, (base,) = session.data, fitted.model.base
    predicted = fitted.scores(data.X, session.options.n_threads)[:, 0]
    actual, expected = data.comm.sum(np.array([data.target.values, predicted]) @ data.weight)
    shift = round(math.log(actual / expected), 12)  # so that shards' order leaves no trace
    return fitted.changed(base=[base + shift])


def _with_best_prefix(session: FitSession, fitted: FittedModel) -> FittedModel:
    """Give no weight to the rounds after the least training loss, unless held-out rows chose."""
    model, curve = fitted.model, Losses()
    if model.validation_losses or model.stop_reason == "perfect_learner":
        return fitted
    (rows, weight), data = session.folds.sample(2 * SAMPLE_SIZE), session.train
    for scores in fitted.staged_scores(data.take(rows), session.options.n_threads):
        curve.record(data.target[rows].loss(scores, weight, data.comm))
    alphas = [alpha if at < curve.best_round else 0.0 for at, alpha in enumerate(model.alphas)]
    errors = [curve.losses[min(at, curve.best_round - 1)] for at in range(len(alphas))]
    return fitted.changed(alphas=alphas, training_errors=errors)
