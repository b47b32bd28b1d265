"""One search: its rows and folds, a race for each combination of given options, and the choice."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_regressor

from reweigh.boosting.early_stopping import rounds_on_trust
from reweigh.boosting.rule import Problem
from reweigh.estimators.tuning.averaging import best_average
from reweigh.estimators.tuning.candidates import (
    TEXT_STUMPS,
    BoosterOptions,
    complete,
    for_stumps,
    given_options,
)
from reweigh.estimators.tuning.folds import MOST_ROWS, fewer_for_text, split_rows
from reweigh.estimators.tuning.race import Candidate, checkpoints, race
from reweigh.estimators.tuning.scoring import FoldScorer, Point, SklearnFoldScorer
from reweigh.estimators.tuning.trial import Fold, Trial
from reweigh.estimators.tuning.trimming import settle_trim
from reweigh.model.algorithms import traits_of
from reweigh.runtime.threads import count_threads
from reweigh.training import targets
from reweigh.training.data import read_data
from reweigh.training.inputs import starting_weights
from reweigh.training.progress import Monitor
from reweigh.training.targets import Target
from reweigh.training.tree_options import tree_params
from reweigh.training.trimming.trim import trimmed
from reweigh.training.validation.rows import rows_to_divide

_SCARCE_ROWS, _SCARCE_SHARE = 1000, 0.15  # outside the commonest class
_MOST_ON_TRUST = 64  # rounds
_LITTLE_LEFT = 0.15  # of the loss of always giving the classes' shares
_LARGE_ROWS = 50_000
_UNTUNED_ROUNDS = 50  # where there are too few rows to hold any out


class Choice(NamedTuple):
    """A candidate's number, its options with the rounds, and how it stood there, if scored."""

    index: int  # type: ignore[assignment]
    params: BoosterOptions
    point: Point | None


class Search:
    """The state of one call of a CV estimator's `fit`.

    Parameters
    ----------
    template : AdaBoostClassifier or AdaBoostRegressor
        Has the options that all the candidates share.
    params : dict
        The CV estimator's.
    X, y, sample_weight, groups, monitor
        As given to `fit`.
    """

    def __init__(
        self,
        template: Any,
        params: dict[str, Any],
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: Any,
        monitor: Monitor | None,
    ) -> None:
        self._template, self._params, self._monitor = template, params, monitor
        self._given, self._max_rounds = given_options(params), int(params["max_estimators"])
        if template.estimator is not None and not is_regressor(template):
            usual = {"algorithm": _usual_algorithm(template.estimator)}
            self._given = [usual | given for given in self._given]
        checked = [self.booster(given)._check_params() for given in self._given]
        self._on_engine, *others = {tree_params(each) is not None for each in checked}
        if others:
            raise ValueError("The algorithms listed need different kinds of estimator.")
        self.data = data = read_data(checked[0], X, sample_weight)
        target = self._read_target(y, data.n_rows)
        self._trim = settle_trim(params.get("trim"), template, data, target)
        with warnings.catch_warnings(action="ignore"):  # the final fit gives them
            data, target, _ = trimmed(template._check_params(), data, target)
        weight = starting_weights(params, target, data.sample_weight)
        self._schema, self._weight = data.schema, weight
        self._n_threads = n_threads = count_threads(template.n_jobs)
        self._target, self._n_rows = target, len(np.unique(data.hashes(0, n_threads)[weight > 0]))
        seed = template.random_state
        distinct = rows_to_divide(data.hashes(seed, n_threads), target, weight)
        splits = split_rows(params["cv"], X, distinct, target, weight, groups, seed)
        if data.schema.text_columns and params["cv"] is None:
            splits = fewer_for_text(splits, target)
        is_scarce = distinct.n_rare < min(_SCARCE_ROWS, _SCARCE_SHARE * len(distinct))
        self._n_scarce = distinct.n_rare * is_scarce
        # There, the best of many early points is mostly luck. The user's own scorer has its way.
        self._least_rounds = 1
        if self._n_scarce and params["scoring"] is None:
            on_trust = rounds_on_trust(distinct.n_rare / 6)
            self._least_rounds = min(on_trust, _MOST_ON_TRUST, self._max_rounds)
        self._folds = [
            Fold(data.part(train), target[train], held, data.take(held))
            for train, held in (splits if len(target.classes) != 1 else [])
        ]
        if self._folds:
            numbers = {name: params[name] for name in ("loss", "quantile") if name in params}
            problem = Problem(None, target.values, weight, 0, 1.0, len(weight), [], **numbers)
            self._scorer = (
                FoldScorer(self._folds, target, problem)
                if params["scoring"] is None
                else SklearnFoldScorer(self._folds, target, problem, params["scoring"], data)
            )
        self._candidates: list[Candidate] = []
        self._choices: list[Choice] = []
        self._done = 0

    def booster(self, options: BoosterOptions) -> Any:
        """Make an unfitted booster."""
        return clone(self._template).set_params(**options)

    def run(self) -> Choice:
        """Race the candidates, and give the best."""
        if not self._folds:
            rounds = {"n_estimators": min(self._max_rounds, _UNTUNED_ROUNDS)}
            self._candidates = [Candidate(self._complete(self._given[0])[0], [])]
            return Choice(0, self._candidates[0].options | rounds, None)
        for place, given in enumerate(self._given):
            if given or not self._stumps_suffice():
                self._race(given, n_races_after=len(self._given) - place - 1)
        self._add_average()
        self._choices = [
            Choice(index, candidate.options | self._trim | {"n_estimators": point.n_rounds}, point)
            for index, candidate in enumerate(self._candidates)
            for point in candidate.curve
        ]
        if all(np.isnan(point.score) for each in self._candidates for point in each.curve):
            raise ValueError(f"scoring is undefined on every fold: {self._scorer.fault}")
        return self._best()

    def reconsider(self, choice: Choice, fitted: Any) -> Choice | None:
        """Choose again if a perfect learner has outvoted the ensemble that the folds vouch for."""
        point, n_rounds = choice.point, fitted.n_estimators_
        if fitted.stop_reason_ != "perfect_learner" or point is None or point.stopped:
            return None
        self._choices = [
            other
            for other in self._choices
            if other.index != choice.index or other.params["n_estimators"] < n_rounds
        ]
        outvotes = not fitted._fitted.model.traits.fits_residuals
        return self._best() if self._choices and outvotes else None

    def final_monitor(self) -> Monitor | None:
        """Give a monitor for a final fit, which counts on from the rounds so far."""
        before, monitor = self._done, self._monitor

        def count_on(done: int, total: int) -> None:
            self._done = before + done
            if monitor:
                monitor(self._done, before + total)

        return count_on

    def held_out(self, choice: Choice) -> tuple[np.ndarray, ...]:
        """Give the held-out rows' numbers, targets, scores by a choice, and weights."""
        rows = np.concatenate([fold.held_rows for fold in self._folds])
        scores = np.concatenate([each.scores for each in self._candidates[choice.index].stages])
        return rows, self._target.values[rows], scores, self._weight[rows]

    def results(self) -> dict[str, Any]:
        """Give `cv_results_`."""
        candidates = self._candidates

        def curves(field: str) -> list[np.ndarray]:
            return [np.array([getattr(p, field) for p in each.curve]) for each in candidates]

        return {
            "params": [each.options for each in candidates],
            "n_estimators": curves("n_rounds"),
            "mean_test_score": curves("score"),
            "split_test_scores": [curve.T for curve in curves("fold_scores")],
            "test_loss": curves("loss"),
        }

    def _read_target(self, y: Any, n_rows: int) -> Target:
        if is_regressor(self._template):
            return targets.numbers(y, n_rows)
        named = [traits_of(given["algorithm"]) for given in self._given if "algorithm" in given]
        return targets.classes(y, n_rows, multilabel=all(traits.multilabel for traits in named))

    def _best(self) -> Choice:
        def standing(choice: Choice) -> tuple[Any, ...]:
            return choice.point.standing(self._least_rounds) if choice.point else ()

        return max(self._choices, key=standing)

    def _add_average(self) -> None:
        """Enter an average of the built-in candidates, unless the user has chosen among them."""
        given, *others = self._given
        sized = given.keys() & {"max_depth", "max_leaf_nodes"}
        if others or sized or self._template.estimator is not None or self._n_rows > MOST_ROWS:
            return
        limits = self._least_rounds, self._max_rounds
        if average := best_average(self._candidates, self._scorer, *limits):
            self._candidates.append(average)

    def _complete(self, given: BoosterOptions) -> list[BoosterOptions]:
        template, own_tree = self._template, self._template.estimator is None
        is_plain = own_tree and template.criterion == "auto" and not template.resample
        is_table = not self._schema.text_columns and self._target.task != "multilabel"
        if is_plain and is_table and given == {"max_depth": 1}:
            return [for_stumps(self._n_rows, self._target)]
        return complete(given, self._target, self._n_rows, own_tree, self._n_scarce, self._schema)

    def _stumps_suffice(self) -> bool:
        """On text alone, try stumps first: they are far quicker, and make a scorecard."""
        if len(self._schema.text_columns) < self._schema.n_columns or self._target.labels is None:
            return False
        if self._template.estimator is not None:
            return False
        for stumps in TEXT_STUMPS:  # in races of their own, as the second starts slowly
            self._race(stumps, n_races_after=1)
        shares = np.bincount(self._target.labels, self._weight) / self._weight.sum()
        loss = min(candidate.best().loss for candidate in self._candidates)
        return loss < _LITTLE_LEFT * (1 - shares @ shares) / 2

    def _race(self, given: BoosterOptions, n_races_after: int) -> None:
        # Trials on threads beat threads inside one fit, but only about two candidates last long,
        # and a large table keeps every thread busy. Other learners may not be thread-safe.
        n_lasting = min(len(self._complete(given)), 2 if self._n_rows < _LARGE_ROWS else 1)
        side_by_side = min(self._n_threads, len(self._folds) * n_lasting) if self._on_engine else 1
        candidates = self._enter(given, self._n_threads // side_by_side)
        before, n_folds = self._done, len(self._folds)

        def report(n_rounds: int) -> None:
            self._done = before + n_folds * n_rounds
            if self._monitor:
                total = before + self._max_rounds * (n_folds * (1 + n_races_after) + 1)
                self._monitor(self._done, total)

        rounds = checkpoints(self._max_rounds)
        has_goal = "algorithm" in given and traits_of(given["algorithm"]).has_goal
        if has_goal and self._template.error_goal == "auto":
            rounds = rounds[-1:]  # the goal that it finds depends on the rounds that it is allowed
        race(candidates, self._scorer, rounds, self._least_rounds, side_by_side, report)
        self._candidates += candidates
        for candidate in candidates if self._params["verbose"] else []:
            best = candidate.best()
            print(f"{candidate.options}: score {best.score:.4f} at round {best.n_rounds}")

    def _enter(self, given: BoosterOptions, n_jobs: int) -> list[Candidate]:
        """Start the candidates that suit the user's other options; fail only if none does."""
        candidates, faults = [], []
        for options in self._complete(given):
            booster = self.booster(options | {"n_estimators": self._max_rounds, "n_jobs": n_jobs})
            try:
                candidates.append(Candidate(options, [Trial(booster, f) for f in self._folds]))
            except ValueError as fault:
                faults.append(fault)
        if not candidates:
            raise faults[0]
        return candidates


def _usual_algorithm(learner: Any) -> str:
    return "logit" if hasattr(learner, "__sklearn_tags__") and is_regressor(learner) else "samme"
