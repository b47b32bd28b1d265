"""One call of `fit`: held-out rows, an earlier fit to continue, and the rounds themselves."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from reweigh.boosting.aggregate import by_round, new_tally, round_step
from reweigh.boosting.algorithms import ALGORITHMS
from reweigh.boosting.calibration import SAMPLE_SIZE
from reweigh.boosting.early_stopping import EarlyStopping
from reweigh.boosting.loop import Rounds, boost
from reweigh.boosting.rule import Problem, Round, Rule
from reweigh.boosting.sampling import DistinctRows, Sample
from reweigh.learners.protocol import Ensemble
from reweigh.model.model import Labels, Model
from reweigh.runtime.collective import collective_property
from reweigh.tables.checks import check_paired
from reweigh.training.data import TrainingTable
from reweigh.training.inputs import class_weight_of, count_rows, weigh_classes
from reweigh.training.progress import Progress, warn
from reweigh.training.targets import Target

_LARGEST_RATE = 1e30  # long past the point where every weight but one is at the floor

RuleMaker = Callable[[Problem], Rule]


class FitResult(NamedTuple):
    """A model and its weak learners."""

    model: Model
    ensemble: Ensemble


class Start(NamedTuple):
    """A fit's rule, the scores before its first round, and RobustBoost's error goals."""

    make_rule: RuleMaker
    base: list[float]
    error_goals: list[float]


class FitSession:
    """The rows, weights and learner of one fit.

    Parameters
    ----------
    params : dict
        The booster's.
    algorithm : str
    table : TrainingTable
    target : Target
    validation : tuple
        `X_val` and `y_val`, which may be None.
    progress : Progress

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
        algorithm: Any,
        table: TrainingTable,
        target: Target,
        validation: tuple[Any, Any],
        progress: Progress,
    ) -> None:
        self.params, self.algorithm, self.table, self.target = params, algorithm, table, target
        self.progress, self.random = progress, check_random_state(params["random_state"])
        self.comm = table.comm
        given = np.ones(table.n_rows) if table.sample_weight is None else table.sample_weight
        self._class_factor = self._weigh_classes(given)
        weight = given if self._class_factor is None else given * self._class_factor[target.values]
        self._validation, held = self._hold_out(*validation, weight)
        if held is not None:
            given, weight = given * ~held, weight * ~held
        cover = None if table.sample_weight is None and weight is given else weight
        self.n_rows = count_rows(given, self.comm)
        classes = target.classes
        if len(classes) > 2 and ALGORITHMS[algorithm].binary:
            classes = np.array([False, True])
        elif algorithm == "mh" and target.task == "classification" and len(classes) == 2:
            classes = classes[1:]
        self.problem = Problem(
            table.learner(algorithm, classes, cover),
            target.values,
            weight,
            len(target.classes),
            min(float(params["learning_rate"]), _LARGEST_RATE),
            self._smoothing_rows(weight),
            self.comm,
        )

    @cached_property
    def hashes(self) -> np.ndarray:
        """A number for each row, from its content and an integer `random_state`."""
        seed = self.params["random_state"]
        return self.table.hashes(int(seed) if isinstance(seed, Integral) else 0)

    @collective_property
    def distinct(self) -> DistinctRows:
        """The training rows, with weights that sum to `n_rows`."""
        weight = self.problem.weight
        return DistinctRows(self.hashes, self.target.labels, weight, self.n_rows, self.comm)

    @collective_property
    def sample(self) -> Sample:
        """Training rows that stand for all of them."""
        return self.distinct.sample(SAMPLE_SIZE)

    def part(self, sample: Sample) -> tuple[Any, Target, np.ndarray]:
        """Copy some of the rows, with their targets and weights."""
        return self.table.take(sample.rows), self.target[sample.rows], sample.weight

    def seed(self, rows: np.ndarray | bool = True) -> int:
        """Make a seed from the content of the rows that are marked."""
        return int(self.comm.min(self.hashes.min(initial=1, where=rows)) * 2**32)

    def run(self, make_rule: RuleMaker, base: list[float], earlier: FitResult | None) -> FitResult:
        """Boost, from the start or after an earlier fit."""
        problem, n_rounds = self.problem, int(self.params["n_estimators"])
        if self.params["learning_rate"] >= 2 and self.algorithm != "r2":
            warn(
                f"learning_rate={self.params['learning_rate']} overshoots: at 2 and above a round "
                "can no longer lower the loss, and boosting diverges. Use 1 or less."
            )
        rule, stopping = make_rule(problem), self._early_stopping(base)
        played = Rounds() if earlier is None else self._replay(rule, stopping, earlier)
        self.progress.expect(n_rounds - len(played.alphas))

        def checkpoint(n_played: int) -> FitResult:
            so_far = replace(played.first(n_played), stop_reason="n_estimators")
            return self._fitted(
                so_far, stopping.losses[:n_played] if stopping else [], base, earlier
            )

        def on_round(latest: Round) -> None:
            self.progress(latest)
            if played.kept:  # the rounds before the latest, after which the loop went on
                self.progress.offer(partial(checkpoint, len(played.alphas)))

        rounds = boost(rule, problem.learner, n_rounds, self.random, on_round, stopping, played)
        if rounds.stop_reason == "weight_overflow":
            warn(
                f"Sample weights have reached infinite values, at round {len(rounds.alphas)}. "
                "Boosting stopped there. Try lowering learning_rate."
            )
        return self._fitted(rounds, stopping.losses if stopping else [], base, earlier)

    def _fitted(
        self, rounds: Rounds, losses: list[float], base: list[float], earlier: FitResult | None
    ) -> FitResult:
        model = Model(
            task=self.target.task,
            algorithm=self.algorithm,
            schema=self.table.schema,
            classes=Labels.of(self.target.classes) if len(self.target.classes) else None,
            alphas=list(map(float, rounds.alphas)),
            errors=rounds.errors,
            round_sizes=rounds.sizes,
            validation_losses=losses,
            planned_rounds=int(self.params["n_estimators"]),
            stop_reason=rounds.stop_reason,
            base=base,
        )
        before = earlier.ensemble if earlier else None
        return FitResult(
            model, self.problem.learner.assemble(rounds.kept, len(base), model.summed, before)
        )

    def refit(self, make_rule: RuleMaker, held: np.ndarray, n_rounds: int) -> Ensemble:
        """Boost without the `held` rows."""
        weight = self.problem.weight * ~held
        problem = replace(self.problem, weight=weight, n_rows=self._smoothing_rows(weight))
        random = np.random.RandomState(self.seed(held))
        rounds = boost(make_rule(problem), problem.learner, n_rounds, random, self.progress)
        return problem.learner.assemble(rounds.kept, problem.n_outputs, True)

    def _weigh_classes(self, weight: np.ndarray) -> np.ndarray | None:
        if (class_weight := class_weight_of(self.params)) is None:
            return None
        if self.target.task == "multilabel":
            raise ValueError("class_weight needs one class for each row, but y has several labels.")
        return weigh_classes(
            class_weight, self.target.classes, self.target.values, weight, self.comm
        )

    def _smoothing_rows(self, weight: np.ndarray) -> float:
        """Weights have no unit: take the larger of their sum and the number of distinct rows."""
        total = float(self.comm.sum(weight.sum()))
        if total >= self.comm.sum(np.count_nonzero(weight)):
            return total
        return max(total, len(DistinctRows(self.hashes, None, weight, comm=self.comm)))

    def _hold_out(
        self, X_val: Any, y_val: Any, weight: np.ndarray
    ) -> tuple[tuple[Any, Target, np.ndarray] | None, np.ndarray | None]:
        """Choose the rows that early stopping watches, and mark the training rows that it takes."""
        check_paired(X_val, y_val)
        if X_val is not None:
            X_val = self.table.convert(X_val, "X_val")
            target = self.target.like(y_val, X_val.shape[0])
            factor = self._class_factor
            weight = np.ones(X_val.shape[0]) if factor is None else factor[target.values]
            if not self.comm.max(weight.any()):
                raise ValueError("class_weight gives no weight to any of the classes in y_val.")
            return (X_val, target, weight) if len(weight) else self.part(Sample.empty()), None
        fraction = self.params["validation_fraction"]
        if self.params["n_iter_no_change"] is None:
            return None, None
        if fraction is None:
            return (self.table.X, self.target, weight), None
        distinct = DistinctRows(self.hashes, self.target.labels, weight, comm=self.comm)
        held = distinct.held_out(0, fraction)
        if not self.comm.max(held.any()):
            raise ValueError(
                f"With {self.comm.sum(len(held))} sample(s), validation_fraction={fraction} holds "
                "out no rows. Raise it, or set it to None to stop on the training error."
            )
        (rows,) = held.nonzero()
        return self.part(Sample(rows, weight[rows]) if len(rows) else Sample.empty()), held

    def _early_stopping(self, base: list[float]) -> EarlyStopping | None:
        if self._validation is None:
            return None
        X, target, weight = self._validation
        tally = new_tally(self.algorithm, len(weight), base)
        loss = partial(target.loss, weight=weight, comm=self.comm)
        return EarlyStopping(X, tally, loss, self.params["n_iter_no_change"])

    def _replay(self, rule: Rule, stopping: EarlyStopping | None, earlier: FitResult) -> Rounds:
        """Bring the rule, the watch and the random numbers to where an earlier fit left off."""
        model, n_rows = earlier.model, self.table.n_rows
        rounds = Rounds([], list(model.errors), list(model.round_sizes))
        each_round = partial(by_round, earlier.ensemble, model.round_sizes, n_jobs=1)
        for steps, alpha in zip(each_round(self.table.X), model.alphas, strict=True):
            step = round_step(steps, n_rows, len(model.base))
            rounds.alphas.append(rule.replay(step) or alpha)
        if stopping:
            for steps, alpha in zip(each_round(stopping.X), rounds.alphas, strict=True):
                stopping.add(steps, alpha)
        if isinstance(self.params["random_state"], Integral):
            for _ in range(sum(model.round_sizes)):
                self.problem.learner.skip(self.random)
        still_perfect = model.stop_reason == "perfect_learner" and (
            model.algorithm == "residual"
            or not self.target.loss(step, self.problem.weight, self.comm)
        )
        if still_perfect or model.stop_reason == "weight_overflow":
            rounds.stop_reason = model.stop_reason
        return rounds
