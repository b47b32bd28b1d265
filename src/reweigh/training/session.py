"""The state of one fit: its rows, their weights, those held out, and the problem to boost."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from reweigh.boosting.aggregate import running_scores
from reweigh.boosting.early_stopping import EarlyStopping, rounds_on_trust
from reweigh.boosting.rule import Problem, Rule
from reweigh.boosting.rules import make_rule
from reweigh.boosting.rules.error_goal import with_error_goals
from reweigh.boosting.rules.losses import starting_score
from reweigh.boosting.sampling import SAMPLE_SIZE, DistinctRows, Sample
from reweigh.learners.protocol import Ensemble, Learner
from reweigh.model.algorithms import ALGORITHMS, LOSSES
from reweigh.model.model import NEVER, Labels, Model
from reweigh.runtime.collective import collective_property
from reweigh.runtime.threads import count_threads
from reweigh.training.averaging import averaged, partners
from reweigh.training.data import TrainingData, TreeData
from reweigh.training.inputs import class_factors, count_rows
from reweigh.training.levels.grouping import group_levels
from reweigh.training.monotone import check_rule, directions, given_constraint
from reweigh.training.progress import Progress
from reweigh.training.targets import Target
from reweigh.training.tree_options import tree_params
from reweigh.training.validation.loss import validation_loss
from reweigh.training.validation.rows import LabelledRows, rows_to_divide

_NEGLIGIBLE_SHARE = 1e-6  # of the weight
_LARGEST_RATE = 1e30  # long past the point where every weight but one is at the floor


class FitSession:
    """What the stages of one fit share.

    Parameters
    ----------
    params : dict
        The booster's.
    data : TrainingData
    target : Target
    validation : LabelledRows, optional
        The rows to watch. On one shard of a cluster they may be none.
    progress : Progress, optional
    rule : callable, optional
        Makes a rule, in place of the algorithm's own.

    Attributes
    ----------
    problem : Problem
        Its weights include the classes', and are 0 for rows held out.
    n_rows : float
        How many rows those weights stand for.
    """

    def __init__(
        self,
        params: dict[str, Any],
        data: TrainingData,
        target: Target,
        validation: LabelledRows | None = None,
        progress: Progress | None = None,
        rule: Callable[[Problem], Rule] | None = None,
    ) -> None:
        self.given_data = data  # `data` may come to hold groups in place of its rows' own levels
        self.params, self.data, self.target, self.comm = params, data, target, data.comm
        # With one class there is nothing to learn, and SAMME stands in for any algorithm.
        self.algorithm = "samme" if len(target.classes) == 1 else params["algorithm"].lower()
        self.traits, self.n_rounds = ALGORITHMS[self.algorithm], int(params["n_estimators"])
        self.make_rule = rule or partial(make_rule, self.traits)
        self.progress, self.n_threads = progress or Progress(), count_threads(params["n_jobs"])
        self.random = check_random_state(params["random_state"])

        given = data.weight
        factor = class_factors(params, target, given, self.comm)
        weight = given if factor is None else given * factor[target.values]
        self._n_rare_watched = math.inf  # how many lie outside the commonest class
        self._validation = validation and self._weighed(validation, factor)
        if not validation and params["n_iter_no_change"] is not None:
            self._validation, held = self._hold_out(weight)
            if held is not None:
                given, weight = given * ~held, weight * ~held
        self.n_rows = count_rows(given, self.comm)
        cover = None if data.sample_weight is None and weight is given else weight
        if isinstance(data, TreeData) and data.schema.special:
            depth = (tree_params(params) or {}).get("max_depth")
            self.data = group_levels(data, target, weight, depth == 1 and not partners(params))
        self.problem = self._pose(weight, cover)
        if params.get("average_with") and self.traits.can_average:
            self.make_rule = averaged(params, self.data, target.classes, cover)

    @cached_property
    def hashes(self) -> np.ndarray:
        """A number for each row, from its content and an integer `random_state`."""
        seed = self.params["random_state"]
        return self.given_data.hashes(
            int(seed) if isinstance(seed, Integral) else 0, self.n_threads
        )

    @collective_property
    def distinct(self) -> DistinctRows:
        """The training rows, with weights that sum to `n_rows`."""
        given = self.hashes, self.target.labels, self.problem.weight
        return DistinctRows(*given, self.n_rows, self.comm, self.n_threads)

    @collective_property
    def sample(self) -> Sample:
        """Training rows that stand for all of them."""
        return self.distinct.sample(SAMPLE_SIZE)

    def part(self, sample: Sample) -> LabelledRows:
        """Copy some of the rows."""
        rows, weight = sample
        return LabelledRows(self.data.take(rows), self.target[rows], weight)

    def sample_scores(self, ensemble: Ensemble) -> np.ndarray:
        """Score the rows of `sample`."""
        return ensemble.scores(self.data.take(self.sample.rows, ensemble), self.n_threads)

    def seed(self, rows: np.ndarray) -> int:
        """Make a seed from the content of the rows that are marked."""
        return int(self.comm.min(self.hashes.min(initial=1, where=rows)) * 2**32)

    def without(self, held: np.ndarray) -> Problem:
        """Pose the same problem without some of the rows."""
        weight = self.problem.weight * ~held
        n_rows = self._smoothing_rows(weight)
        return replace(self.problem, weight=weight, n_rows=n_rows, rehearsed=[])

    def resume_from(self, model: Model) -> Problem:
        """Go on from an earlier fit, which must have the same classes. Its mean stands."""
        same = not model.classes or np.array_equal(self.target.classes, model.classes.to_array())
        if self.target.task != model.task or not same:
            raise ValueError("warm_start=True needs a y with the same classes as before.")
        if (model.link == "exp") != (self.problem.loss == "poisson"):
            raise ValueError("warm_start=True cannot change the loss to or from 'poisson'.")
        if self.traits.fits_residuals:
            self.problem = replace(self.problem, base=model.base)
        return self.problem

    def early_stopping(self) -> EarlyStopping | None:
        """Start to watch the validation rows, if there are any."""
        if self._validation is None:
            return None
        rows, scoring, least_rounds = self._validation, self.params["scoring"], 1
        if scoring == "loss" and self.target.labels is not None and len(self.target.classes) > 1:
            totals = self.comm.sum(
                np.bincount(self.target.labels, self.problem.weight, self.problem.n_classes)
            )
            if (
                totals.max() < (1 - _NEGLIGIBLE_SHARE) * totals.sum()
            ):  # or nothing is worth waiting for
                least_rounds = rounds_on_trust(self._n_rare_watched)
        model = self.blank_model()
        scores = running_scores(model, len(rows.weight))
        loss = validation_loss(scoring, model, rows, self.problem)
        return EarlyStopping(rows.X, scores, loss, self.params["n_iter_no_change"], least_rounds)

    def blank_model(self) -> Model:
        """Give the model as it is before the first round."""
        classes = self.target.classes
        link: Any = "sigmoid" if self.target.task == "multilabel" else "softmax"
        return Model(
            task=self.target.task,
            algorithm=self.algorithm,
            schema=self.data.schema,
            classes=Labels.of(classes) if len(classes) else None,
            alphas=[],
            errors=[],
            round_sizes=[],
            validation_losses=[],
            planned_rounds=self.n_rounds,
            stop_reason="n_estimators",
            base=self.problem.base,
            link="exp" if self.problem.loss == "poisson" else link,
            error_goals=self.problem.error_goals,
        )

    def _pose(self, weight: np.ndarray, cover: np.ndarray | None) -> Problem[Learner]:
        params, traits, target = self.params, self.traits, self.target
        told_apart = target.classes
        if len(told_apart) > 2 and traits.many_classes == "against_rest":
            told_apart = np.array([False, True])
        elif len(told_apart) == 2 and traits.multilabel and target.task == "classification":
            told_apart = told_apart[1:]
        elif traits.multilabel:
            told_apart = np.delete(told_apart, target.absent)
        # Joint rules give an absent class the least step anyway. The others leave its score alone.
        ruled_out = () if traits.many_classes == "jointly" else target.absent
        base = [NEVER if k in ruled_out else 0.0 for k in range(target.n_outputs)]
        constraint = given_constraint(params) if isinstance(self.data, TreeData) else None
        if is_monotone := directions(constraint, self.data.schema) is not None:
            check_rule(params, traits, target.n_outputs)
        problem = Problem(
            self.data.learner(params, traits, told_apart, cover),
            target.values,
            weight,
            len(target.classes),
            min(float(params["learning_rate"]), _LARGEST_RATE),
            self._smoothing_rows(weight),
            base,
            params.get("loss", "linear"),
            self.comm,
            target.absent,
            quantile=params.get("quantile", 0.5),
            is_monotone=is_monotone,
        )
        if LOSSES.get(problem.loss, self.algorithm) != self.algorithm:
            raise ValueError(
                f"loss={problem.loss!r} is for algorithm={LOSSES[problem.loss]!r}, and not for "
                f"algorithm={self.algorithm!r}."
            )
        if problem.quantile != 0.5 and problem.loss != "quantile":
            raise ValueError("quantile is for loss='quantile', with algorithm='residual'.")
        if traits.fits_residuals:
            return replace(problem, base=[starting_score(problem, target.mean(weight, self.comm))])
        if not traits.has_goal:
            return problem
        return with_error_goals(problem, params["error_goal"], self.n_rounds, self.random)

    def _smoothing_rows(self, weight: np.ndarray) -> float:
        """Weights have no unit: take the larger of their sum and the number of distinct rows."""
        total = float(self.comm.sum(weight.sum()))
        if total >= self.comm.sum(np.count_nonzero(weight)):
            return total
        return max(total, len(DistinctRows(self.hashes, None, weight, comm=self.comm)))

    def _weighed(self, rows: LabelledRows, class_factor: np.ndarray | None) -> LabelledRows:
        """Apply the class weights to the validation rows that the user gave."""
        if class_factor is not None:
            rows = rows._replace(weight=rows.weight * class_factor[rows.target.values])
        if not self.comm.max(rows.weight.any()):
            raise ValueError("None of the rows of X_val has weight, by class_weight or by its own.")
        if (labels := rows.target.labels) is not None:
            counts = self.comm.sum(np.bincount(labels, rows.weight > 0, len(rows.target.classes)))
            self._n_rare_watched = counts.sum() - counts.max()
        return rows if len(rows.weight) else self.part(Sample.empty())

    def _hold_out(self, weight: np.ndarray) -> tuple[LabelledRows, np.ndarray | None]:
        """Choose training rows to watch, and mark those that training must then do without."""
        if (fraction := self.params["validation_fraction"]) is None:
            given = self.data.given, self.data.weight
            return LabelledRows(self.data.take(slice(None)), self.target, weight, *given), None
        distinct = rows_to_divide(self.hashes, self.target, weight, self.comm)
        held, self._n_rare_watched = distinct.held_out(0, fraction), distinct.n_rare * fraction
        if not self.comm.max(held.any()):
            raise ValueError(
                f"With {self.comm.sum(len(held))} sample(s), validation_fraction={fraction} holds "
                "out no rows. Raise it, or set it to None to stop on the training error."
            )
        (rows,) = held.nonzero()
        watched = self.part(Sample(rows, weight[rows]) if len(rows) else Sample.empty())
        given = self.data.take_given(rows, self.params["scoring"])
        return watched._replace(given=given, sample_weight=self.data.weight[rows]), held
