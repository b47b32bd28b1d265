"""Every stage between the rows that `fit` has read and the first round."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from reweigh.boosting.rule import Problem, Rule
from reweigh.boosting.rules import Average, make_rule
from reweigh.boosting.rules.losses import best_constant
from reweigh.boosting.rules.robust import with_error_goals
from reweigh.learners.levels import with_columns
from reweigh.learners.protocol import Learner
from reweigh.model.algorithms import ALGORITHMS, LOSSES, Algorithm
from reweigh.model.model import NEVER, Labels, Model
from reweigh.training.data import TrainingData, TreeData
from reweigh.training.fitted import FittedModel
from reweigh.training.folds import Folds
from reweigh.training.levels import group_levels
from reweigh.training.options import Options
from reweigh.training.outliers import handle_outliers
from reweigh.training.sampling import Sample
from reweigh.training.targets import Target
from reweigh.training.validation import ValidationRows, hold_out

_LARGEST_RATE = 1e30  # long past the point where every weight but one is at the floor

RuleMaker = Callable[[Problem], Rule]


@dataclass(frozen=True)
class FitSession:
    """A fit that is ready for its first round."""

    options: Options
    data: TrainingData  # all the rows, with their own levels
    train: TrainingData  # validation rows have no weight here, and small levels are in groups
    validation: ValidationRows | None
    folds: Folds  # of the rows that have weight in `train`
    problem: Problem
    make_rule: RuleMaker  # binds the algorithm to that problem, or to one on fewer rows
    random: np.random.RandomState

    @property
    def sample(self) -> Sample:
        """Training rows that stand for all of them."""
        return self.folds.usual_sample

    def on_part(self, factor: np.ndarray) -> Problem:
        """Pose the same problem with each row's weight multiplied, as a rule by 1 or 0."""
        weight = self.problem.weight * factor
        n_rows = _n_smoothed(self.train, weight, self.folds)
        return replace(self.problem, weight=weight, n_rows=n_rows, goal_rounds=[])

    def blank_model(self) -> Model:
        """Give the model as it is before the first round."""
        target = self.data.target
        link: Any = "sigmoid" if target.task == "multilabel" else "softmax"
        return Model(
            task=target.task,
            algorithm=_algorithm(self.options, target),
            schema=self.data.schema,
            classes=Labels.of(target.classes) if len(target.classes) else None,
            alphas=[],
            errors=[],
            round_sizes=[],
            validation_losses=[],
            planned_rounds=self.options.n_estimators,
            stop_reason="n_estimators",
            base=self.problem.base,
            link="exp" if self.problem.loss.power else link,
            error_goals=self.problem.error_goals,
        )


def start_fit(
    options: Options,
    data: TrainingData,
    validation: ValidationRows | None = None,
    earlier: FittedModel | None = None,
    rule: RuleMaker | None = None,
) -> FitSession:
    """Take the rows through each stage before the first round.

    `earlier` is the fit that a warm start continues. `rule` stands in for the algorithm's own.
    """
    random = check_random_state(options.random_state)
    data = data.with_sorted_date_as_time()
    data = data.with_class_weights(options)
    data, validation = handle_outliers(data, validation, options)
    train, validation = hold_out(data, validation, options)
    folds = train.folds(options)
    train = _without_cycles(train, options)
    train = group_levels(train, folds, options)
    problem = _pose(options, train, folds)
    problem = _with_starting_point(problem, options, train.target, earlier, random)
    rule = rule or _choose_rule(options, train)
    return FitSession(options, data, train, validation, folds, problem, rule, random)


def _algorithm(options: Options, target: Target) -> str:
    """With one class there is nothing to learn, and SAMME stands in for any algorithm."""
    return "samme" if len(target.classes) == 1 else options.algorithm


def _without_cycles(data: TrainingData, options: Options) -> TrainingData:
    """Blank a monotone date's weekday, month and hour, whose effects must fall back each time."""
    schema = data.schema
    if not schema.derived or (signs := options.directions(schema)) is None:
        return data
    cycles = (at for at in schema.derived if signs[schema.source(at)])
    return replace(data, X=with_columns(data.X, ((at, np.zeros(data.n_rows)) for at in cycles)))


def _pose(options: Options, data: TrainingData, folds: Folds) -> Problem[Learner]:
    """Make the learner, which sorts and bins the columns, and put it with what a rule needs."""
    target, traits = data.target, ALGORITHMS[_algorithm(options, data.target)]
    if LOSSES.get(options.loss, options.algorithm) != options.algorithm:
        raise ValueError(
            f"loss={options.loss!r} is for algorithm={LOSSES[options.loss]!r}, and not for "
            f"algorithm={options.algorithm!r}."
        )
    if options.power != Options.power and options.loss != "tweedie":
        raise ValueError("power is for loss='tweedie', with algorithm='residual'.")
    if options.quantile != Options.quantile and options.loss != "quantile":
        raise ValueError("quantile is for loss='quantile', with algorithm='residual'.")
    if is_monotone := isinstance(data, TreeData) and options.directions(data.schema) is not None:
        _check_monotone(options, traits, target.n_outputs)
    # Joint rules give an absent class the least step anyway. The others leave its score alone.
    ruled_out = () if traits.many_classes == "jointly" else target.absent
    return Problem(
        data.learner(options, traits, _told_apart(target, traits)),
        target.values,
        data.weight,
        len(target.classes),
        min(float(options.learning_rate), _LARGEST_RATE),
        _n_smoothed(data, data.weight, folds),
        [NEVER if k in ruled_out else 0.0 for k in range(target.n_outputs)],
        options.objective,
        data.comm,
        target.absent,
        is_monotone=is_monotone,
    )


def _check_monotone(options: Options, traits: Algorithm, n_scores: int) -> None:
    """Refuse a fit whose steps would not follow the order of its leaves."""
    name = options.algorithm
    if n_scores > 1:
        raise ValueError("A monotone constraint needs two classes, or regression.")
    if traits.has_vector_leaves:
        raise ValueError(
            f"algorithm={name!r} cannot keep a monotone constraint, as it sets its leaves after "
            "the tree is grown. Use 'logit', 'samme' or 'gentle'."
        )
    if traits.answer == "probabilities" and options.resample:
        raise ValueError(
            f"algorithm={name!r} cannot keep a monotone constraint when it resamples, as it weighs "
            "the leaves on other rows than they were grown on. Use 'samme', or class weights."
        )


def _told_apart(target: Target, traits: Algorithm) -> np.ndarray:
    """Give the classes that one learner tells apart."""
    if len(target.classes) > 2 and traits.many_classes == "against_rest":
        return np.array([False, True])
    if len(target.classes) == 2 and traits.multilabel and target.task == "classification":
        return target.classes[1:]
    return np.delete(target.classes, target.absent) if traits.multilabel else target.classes


def _n_smoothed(data: TrainingData, weight: np.ndarray, folds: Folds) -> float:
    """Weights have no unit: take the larger of their sum and the number of distinct rows."""
    total, whole = data.comm.sum(np.array([weight.sum(), data.weight.sum()]))
    if total >= data.comm.sum(np.count_nonzero(weight)):
        return float(total)
    return float(max(total, len(folds.distinct) * total / whole))


def _with_starting_point(
    problem: Problem,
    options: Options,
    target: Target,
    earlier: FittedModel | None,
    random: np.random.RandomState,
) -> Problem:
    """Give residual boosting its first score, and RobustBoost its goal, which may take trials."""
    traits = ALGORITHMS[_algorithm(options, target)]
    if traits.has_goal:
        return with_error_goals(problem, options.error_goal, options.n_estimators, random)
    if not traits.fits_residuals:
        return problem
    base = best_constant(problem, target.mean(problem.weight, problem.comm))
    if problem.loss.power:  # an earlier fit's base was moved after its last round
        return replace(problem, base=[math.log(base)])
    return replace(problem, base=earlier.model.base if earlier else [base])


def _choose_rule(options: Options, data: TrainingData) -> RuleMaker:
    """Give the algorithm's rule or, with `average_with`, one in which several take turns."""
    traits = ALGORITHMS[_algorithm(options, data.target)]
    if not (options.partners and traits.can_average):
        return partial(make_rule, traits)
    shares, n_rounds = options.shares, options.n_estimators
    if options.fewest_rounds > n_rounds:
        raise ValueError(
            f"In average_with, a share of {min(shares):g} gets none of the {n_rounds} rounds. "
            "Raise the share or n_estimators."
        )
    learners = [data.learner(each, traits, data.target.classes) for each in options.partners]

    def make(problem: Problem) -> Rule:
        problems = [problem] + [
            replace(problem, learner=learner, learning_rate=float(each.learning_rate))
            for learner, each in zip(learners, options.partners, strict=True)
        ]
        return Average([make_rule(traits, each) for each in problems], shares)

    return make
