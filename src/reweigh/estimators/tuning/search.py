"""One search: its folds, a race for each combination of given options, and the choice."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import check_cv

from reweigh.boosting.early_stopping import minimum_rounds
from reweigh.estimators.tuning.candidates import TEXT_STUMPS, Settings, complete, for_stumps
from reweigh.estimators.tuning.race import Candidate, best_average, checkpoints, race
from reweigh.estimators.tuning.scoring import FoldScorer, Point, SklearnFoldScorer
from reweigh.estimators.tuning.trial import Fold, Trial
from reweigh.model.model import Model
from reweigh.training.data import TrainingData
from reweigh.training.folds import Folds, Split
from reweigh.training.options import Options
from reweigh.training.outliers import handle_outliers
from reweigh.training.progress import Monitor, silenced

_N_FOLDS = 5
_ENOUGH_HELD_OUT = 2400  # rows over all the folds, if no class is rare
_MOST_ROWS = 100_000  # that the default search looks at
_LITTLE_LEFT = 0.15  # of the loss of always giving the classes' shares
_LARGE_ROWS = 50_000
_CAPPING_ROUNDS = (4, 16, 64)  # after which fits with and without the cap are compared
_UNTUNED_ROUNDS = 50  # where there are too few rows to hold any out


class Choice(NamedTuple):
    """A candidate's number, its settings with the rounds, and how it stood there, if scored."""

    index: int  # type: ignore[assignment]
    params: Settings
    point: Point | None


def split_rows(cv: Any, data: TrainingData, folds: Folds, groups: Any) -> list[Split]:
    """Give the folds that `cv` asks for. A splitter is passed the user's own X and `groups`."""
    if groups is not None and isinstance(cv, Integral | None) and len(folds.units) < 2:
        raise ValueError("Cross-validation by groups needs at least two groups.")
    if isinstance(cv, Integral):
        return folds.splits(int(cv))
    if cv is None:
        splits = folds.splits(_N_FOLDS, folds.enough(_N_FOLDS, _ENOUGH_HELD_OUT))
        is_used = folds.thinned(_MOST_ROWS)
        return [Split(train * is_used, held * is_used) for train, held in splits]
    rows = np.arange(data.n_rows)
    splits = [
        Split(np.isin(rows, rows[train]), np.isin(rows, rows[held]))
        for train, held in check_cv(cv).split(data.given, data.target.values, groups)
    ]
    if not (splits := [each for each in splits if all(data.weight[side].any() for side in each)]):
        raise ValueError("cv gave no fold with rows both to train on and to hold out.")
    return splits


class Search:
    """The state of one call of a CV estimator's `fit`.

    Parameters
    ----------
    options : callable
        Checks some settings, and adds the options that all the candidates share.
    given : list of dict
        Each combination of the settings that the user gave.
    data : TrainingData
    params : dict
        The CV estimator's.
    groups, monitor
        As given to `fit`.
    """

    def __init__(
        self,
        options: Callable[[Settings], Options],
        given: list[Settings],
        data: TrainingData,
        params: dict[str, Any],
        groups: Any,
        monitor: Monitor | None,
    ) -> None:
        self._options, self._given, self._shared = options, given, options(given[0])
        self._monitor, self._verbose = monitor, params["verbose"]
        self._max_rounds, scoring = int(params["max_estimators"]), params["scoring"]
        self._data = raw = data.with_sorted_date_as_time().with_class_weights(self._shared)
        with silenced():  # the final fit gives the warning
            data, _ = handle_outliers(raw, None, self._shared)
        self._trim: Settings = {} if data is raw else {"trim": self._shared.trim}
        folds = data.folds(self._shared)
        self._distinct = folds.distinct
        splits = split_rows(params["cv"], data, folds, groups)
        if self._trim and params["trim"] == "auto" and self._capping_hurts(raw, data, splits):
            data, self._trim = raw, {"trim": False}
        self._folds = [Fold.of(data, each) for each in splits if len(data.target.classes) != 1]
        self._least_rounds, self._done = 1, 0
        if self._folds and scoring is not None:
            self._scorer: FoldScorer = SklearnFoldScorer(
                self._folds, data, self._shared, folds.n_rows, scoring
            )
        elif self._folds:
            self._scorer = FoldScorer(self._folds, data, self._shared, folds.n_rows)
            if share := folds.distinct.rare_share:
                n_held = self._scorer.weight.sum() / folds.n_rows * len(folds.units)
                self._least_rounds = min(minimum_rounds(share * n_held, n_held), self._max_rounds)
        self._candidates: list[Candidate] = []
        self._choices: list[Choice] = []

    def run(self) -> Choice:
        """Race the candidates, and give the best."""
        if not self._folds:
            rounds = {"n_estimators": min(self._max_rounds, _UNTUNED_ROUNDS)}
            self._candidates = [Candidate(self._complete(self._given[0])[0], [])]
            return Choice(0, self._candidates[0].options | self._trim | rounds, None)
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

    def reconsider(self, choice: Choice, model: Model) -> Choice | None:
        """Choose again if a perfect learner has outvoted the ensemble that the folds vouch for."""
        if model.stop_reason != "perfect_learner" or choice.point is None or choice.point.stopped:
            return None
        self._choices = [
            other
            for other in self._choices
            if other.index != choice.index or other.params["n_estimators"] < len(model.alphas)
        ]
        return self._best() if self._choices and not model.traits.fits_residuals else None

    def final_monitor(self) -> Monitor | None:
        """Give a monitor for a final fit, which counts on from the rounds so far."""
        before, monitor = self._done, self._monitor

        def count_on(done: int, total: int) -> None:
            self._done = before + done
            if monitor:
                monitor(self._done, before + total)

        return count_on

    def held_out(self, choice: Choice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Give the held-out rows' numbers, their scores by a choice, and their weights in rows."""
        rows = np.concatenate([fold.held_rows for fold in self._folds])
        scores = np.concatenate([each.scores for each in self._candidates[choice.index].stages])
        return rows, scores, self._scorer.weight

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

    def _best(self) -> Choice:
        def standing(choice: Choice) -> tuple[Any, ...]:
            return choice.point.standing(self._least_rounds) if choice.point else ()

        return max(self._choices, key=standing)

    def _capping_hurts(self, raw: TrainingData, capped: TrainingData, splits: list[Split]) -> bool:
        """Say whether a short fit predicts the raw held-out targets better without the cap."""
        options = replace(self._options(self._complete(self._given[0])[0]), trim=False)
        options = replace(options, n_estimators=_CAPPING_ROUNDS[-1])

        def least_error(data: TrainingData) -> float:
            errors = np.zeros(len(_CAPPING_ROUNDS))
            for split in splits:
                trial, held = Trial(options, Fold.of(data, split)), Fold.of(raw, split).held
                misses = [
                    trial.advance(n).scores[:, 0] - held.target.values for n in _CAPPING_ROUNDS
                ]
                errors += np.square(misses) @ held.sample_weight
            return errors.min()

        return least_error(raw) < least_error(capped)

    def _add_average(self) -> None:
        """Enter an average of the built-in candidates, unless the user has chosen among them."""
        given, *others = self._given
        sized = given.keys() & {"max_depth", "max_leaf_nodes"}
        if others or sized or self._shared.estimator is not None:
            return
        limits = self._least_rounds, self._max_rounds
        if average := best_average(self._candidates, self._scorer, *limits):
            self._candidates.append(average)

    def _complete(self, given: Settings) -> list[Settings]:
        shared, schema, target = self._shared, self._data.schema, self._data.target
        own_tree, n_rows = shared.estimator is None, len(self._distinct)
        is_plain = own_tree and shared.criterion == "auto" and not shared.resample
        is_table = not schema.text_columns and target.task != "multilabel"
        if is_plain and is_table and given == {"max_depth": 1}:
            return [for_stumps(n_rows, target)]
        return complete(given, target, n_rows, own_tree, self._distinct.rare_share, schema)

    def _stumps_suffice(self) -> bool:
        """On text alone, try stumps first: they are far quicker, and make a scorecard."""
        schema, labels, weight = self._data.schema, self._data.target.labels, self._data.weight
        if len(schema.text_columns) < schema.n_columns or labels is None:
            return False
        if self._shared.estimator is not None:
            return False
        for stumps in TEXT_STUMPS:  # in races of their own, as the second starts slowly
            self._race(stumps, n_races_after=1)
        shares = np.bincount(labels, weight) / weight.sum()
        loss = min(candidate.best().loss for candidate in self._candidates)
        return loss < _LITTLE_LEFT * (1 - shares @ shares) / 2

    def _race(self, given: Settings, n_races_after: int) -> None:
        # Trials on threads beat threads inside one fit, but only about two candidates last long,
        # and a large table keeps every thread busy. Other learners may not be thread-safe.
        settings, n_threads, n_folds = (
            self._complete(given),
            self._shared.n_threads,
            len(self._folds),
        )
        n_lasting = min(len(settings), 2 if self._data.n_rows < _LARGE_ROWS else 1)
        side_by_side = min(n_threads, n_folds * n_lasting) if self._shared.tree else 1
        candidates, before = self._enter(settings, n_threads // side_by_side), self._done

        def report(n_rounds: int) -> None:
            self._done = before + n_folds * n_rounds
            if self._monitor:
                total = before + self._max_rounds * (n_folds * (1 + n_races_after) + 1)
                self._monitor(self._done, total)

        rounds = checkpoints(self._max_rounds)
        if self._options(given).traits.has_goal and self._shared.error_goal == "auto":
            rounds = rounds[-1:]  # the goal that it finds depends on the rounds that it is allowed
        race(candidates, self._scorer, rounds, self._least_rounds, side_by_side, report)
        self._candidates += candidates
        for candidate in candidates if self._verbose else []:
            best = candidate.best()
            print(f"{candidate.options}: score {best.score:.4f} at round {best.n_rounds}")

    def _enter(self, settings: list[Settings], n_jobs: int) -> list[Candidate]:
        """Start the candidates that suit the user's other options; fail only if none does."""
        candidates, faults = [], []
        for each in settings:
            try:
                options = replace(self._options(each), n_estimators=self._max_rounds, n_jobs=n_jobs)
                options = replace(options, trim=False)  # the folds' outliers are dealt with
                candidates.append(Candidate(each, [Trial(options, fold) for fold in self._folds]))
            except ValueError as fault:
                faults.append(fault)
        if not candidates:
            raise faults[0]
        return candidates
