"""One search: its folds, a race for each combination of given options, and the final fit."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple, cast

import numpy as np
from sklearn.model_selection import check_cv

from reweigh.boosting.early_stopping import minimum_rounds, rarity
from reweigh.estimators.tuning.budget import AFTER_ROUNDS, Budget
from reweigh.estimators.tuning.candidates import TEXT_STUMPS, Settings, Table, complete, haste
from reweigh.estimators.tuning.intervals import predicts_outliers
from reweigh.estimators.tuning.race import Candidate, Stalling, best_average, checkpoints, race
from reweigh.estimators.tuning.scoring import FoldScorer, Point, with_link
from reweigh.estimators.tuning.trial import Fold, FrugalTrial, Trial
from reweigh.model.model import Model
from reweigh.training.calibration import may_drop_intercept, without_idle_intercept
from reweigh.training.data import TrainingData
from reweigh.training.fit import fit_model
from reweigh.training.fitted import FittedModel
from reweigh.training.folds import Folds, Split
from reweigh.training.options import Options
from reweigh.training.outliers import handle_outliers
from reweigh.training.progress import Progress, silenced
from reweigh.training.session import FitSession, start_fit

_N_FOLDS = 5
_ENOUGH_HELD_OUT = 2400  # rows over all the folds, if no class is rare
_WHOLE_SEARCH, _SAMPLE_GROWTH = 14_000, 0.5  # beyond those rows, the sample grows as their root
_ENOUGH_JUDGES = 10_000  # held-out rows, beyond which they too are sampled
_PATIENCE, _LEAST_GAIN = (64, 16), (0.001, 0.003)  # of a thorough search, and a quick one
_ROUND_GROWTH = 0.6  # the best rounds grow about as that power of the rows
_PRICE = 0.002  # the share of the loss that averaging must gain on a large table, for its time
_SEARCH_SHARE = 1 / 3  # of a time limit, after which the final fit's further rounds come first
_REFITS = 0.5  # the time that calibration's refits take, as a share of the rounds'
_MOST_CELLS = 5e6  # that all the trials may hold at once
_LITTLE_LEFT = 0.15  # of the loss of always giving the classes' shares
_LARGE_ROWS = 50_000
_UNTUNED_ROUNDS = 50  # where there are too few rows to hold any out


class Choice(NamedTuple):
    """A candidate's number, its settings with the rounds, and how it stood there, if scored."""

    index: int  # type: ignore[assignment]
    params: Settings
    point: Point | None


def _worth(folds: Folds) -> float:
    """Give what a row counts for: less than 1 where nearly all targets are 0, as claims are."""
    if folds.target.task != "regression":
        return 1.0
    return 1 - rarity(np.average(folds.target.values != 0, weights=folds.sample_weight)) or 1.0


def _surplus(folds: Folds) -> float:
    """Give the rows over those that the default search trains on. A rare class needs more."""
    share = folds.distinct.rare_share
    size = folds.n_observations * _worth(folds) * (1 - rarity(share) if share else 1) ** 0.5
    return max(1, size / _WHOLE_SEARCH) ** (1 - _SAMPLE_GROWTH)


def split_rows(cv: Any, data: TrainingData, folds: Folds, groups: Any) -> list[Split]:
    """Give the folds that `cv` asks for. A splitter is passed the user's own X and `groups`."""
    if groups is not None and isinstance(cv, Integral | None) and len(folds.units) < 2:
        raise ValueError("Cross-validation by groups needs at least two groups.")
    if isinstance(cv, Integral):
        return folds.splits(int(cv))
    if cv is None:
        worth, trains = _worth(folds), folds.thinned(1 / _surplus(folds))
        splits = folds.splits(_N_FOLDS, folds.enough(_N_FOLDS, _ENOUGH_HELD_OUT / worth))
        judges = trains | folds.thinned(_N_FOLDS * _ENOUGH_JUDGES / worth / folds.n_observations)
        return [Split(train * trains, held * judges) for train, held in splits]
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

    `options` checks some settings, and adds those that all the candidates share. `given` has each
    combination of the settings that the user gave. A choice's rounds are multiplied by
    `_stretch`, as the final fit may have more rows than the search's sample.
    """

    def __init__(
        self,
        options: Callable[[Settings], Options],
        given: list[Settings],
        data: TrainingData,
        params: dict[str, Any],
        groups: Any,
        budget: Budget,
    ) -> None:
        self._options, self._given, self._shared = options, given, options(given[0])
        self._verbose, self._budget = params["verbose"], budget
        self._max_rounds, scoring = int(params["max_estimators"]), params["scoring"]
        self._data = raw = data.with_sorted_date_as_time().with_class_weights(self._shared)
        with silenced():  # the final fit gives the warning
            data, _ = handle_outliers(raw, None, self._shared)
        self._trim: Settings = {} if data is raw else {"trim": self._shared.trim}
        folds = data.folds(self._shared)
        rows, size = folds.distinct, folds.n_rows * _worth(folds)
        self._table = Table(data.schema, data.target, len(rows), rows.rare_share, haste(size))
        splits = split_rows(params["cv"], data, folds, groups)
        if self._trim and params["trim"] == "auto" and predicts_outliers(raw, folds):
            data, self._trim = raw, {"trim": False}
        self._folds = [Fold(data, each) for each in splits if len(data.target.classes) != 1]
        self._least_rounds = 1
        self._stretch = _surplus(folds) ** _ROUND_GROWTH if params["cv"] is None else 1
        self._growth = data.n_rows / (int(np.count_nonzero(splits[0].train)) or 1) if splits else 1
        if self._folds:
            self._scorer = FoldScorer(self._folds, data, self._shared, folds.n_rows, scoring)
        if self._folds and scoring is None:
            n_held = self._scorer.weight.sum() / folds.n_rows * len(folds.units)
            least = minimum_rounds(rows.rare_share * n_held, n_held) if rows.rare_share else 1
            self._least_rounds = min(least, self._max_rounds)
        self._candidates: list[Candidate] = []
        self._choices: list[Choice] = []

    def run(self) -> tuple[Choice, FitSession, FittedModel]:
        """Race the candidates, and fit the best on all the rows."""
        choice: Choice | None = self._choose()
        while choice:
            chosen, session, fitted = self._refit(choice)
            choice = self._reconsider(chosen, fitted.model)
        return chosen, session, fitted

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

    def _choose(self) -> Choice:
        if not self._folds:
            rounds = {"n_estimators": min(self._max_rounds, _UNTUNED_ROUNDS)}
            settings = complete(self._given[0], self._table, self._shared)[0]
            self._candidates = [Candidate(settings, [])]
            return Choice(0, settings | self._trim | rounds, None)
        for place, given in enumerate(self._given):
            if (given or not self._stumps_suffice()) and (self._has_time() or not self._candidates):
                self._race(given, n_races_after=len(self._given) - place - 1)
        self._add_average()
        for index, candidate in enumerate(self._candidates):
            for point in candidate.curve:
                rounds = self._rounds(candidate.wanted_rounds(point))
                self._choices.append(Choice(index, candidate.options | self._trim | rounds, point))
        if all(np.isnan(point.score) for each in self._candidates for point in each.curve):
            raise ValueError(f"scoring is undefined on every fold: {self._scorer.fault}")
        return self._best()

    def _refit(self, choice: Choice) -> tuple[Choice, FitSession, FittedModel]:
        """Fit on all the rows, for as many of the choice's rounds as there is time."""
        options, budget = self._options(choice.params), self._budget
        traits, point, least = options.traits, choice.point, options.fewest_rounds

        def is_late(n_rounds: int, _: object) -> bool:
            last_steps = (AFTER_ROUNDS + _REFITS * may_refit) * (budget.spent - began)
            return budget.left < last_steps and least <= n_rounds < options.n_estimators

        monitor, began = budget.final_monitor(), budget.spent
        may_stop = (monitor or budget.seconds < np.inf) and not traits.has_goal
        # The folds give the probabilities' link at no cost, unless more rounds would change it.
        # Scores that are log-odds can then keep their own. The others need refits.
        may_refit = bool(point) and options.calibration in ("auto", "cv") and not traits.regression
        stretch = self._stretch if traits.can_average else 1
        has_link = may_refit and point and options.n_estimators <= round(point.n_rounds * stretch)
        if may_refit and (has_link or traits.can_average):
            options = replace(options, calibration=None if traits.can_average else "train")
            may_refit = False
        progress = Progress(monitor, callback=is_late if may_stop else None)
        fitted = fit_model(session := start_fit(options, self._data), progress)
        if fitted.model.stop_reason == "callback":
            n_rounds = len(fitted.model.alphas)
            fitted = fitted.changed(stop_reason="n_estimators", planned_rounds=n_rounds)
            choice = choice._replace(params=choice.params | {"n_estimators": n_rounds})
        model = fitted.model
        if has_link and point:
            model = with_link(model, point.link, sum(model.alphas[: point.n_rounds]))
            if may_drop_intercept(fitted._replace(model=model)):
                model = without_idle_intercept(model, *self.held_out(choice)[1:])
        return choice, session, fitted._replace(model=model)

    def _reconsider(self, choice: Choice, model: Model) -> Choice | None:
        """Choose again if a perfect learner has outvoted the ensemble that the folds vouch for."""
        if model.stop_reason != "perfect_learner" or choice.point is None or choice.point.stopped:
            return None
        self._choices = [
            other
            for other in self._choices
            if other.index != choice.index or other.params["n_estimators"] < len(model.alphas)
        ]
        return self._best() if self._choices and not model.traits.fits_residuals else None

    def _best(self) -> Choice:
        """Give the best choice for whose rounds there is time, or else the quickest."""
        left = self._budget.left

        def standing(choice: Choice) -> tuple[Any, ...]:
            point = cast(Point, choice.point)
            late = self._seconds(self._candidates[choice.index], point.n_rounds) - left
            return min(-late, 0), point.standing(self._least_rounds)

        return max(self._choices, key=standing)

    def _rounds(self, n_searched: float) -> Settings:
        return {"n_estimators": min(round(n_searched * self._stretch), self._max_rounds)}

    def _seconds(self, candidate: Candidate, n_rounds: float) -> float:
        """Estimate how long a candidate takes on all the rows."""
        start, per_round = candidate.seconds
        return self._growth * (start + per_round * n_rounds * (1 + AFTER_ROUNDS))

    def _has_time(self, spared: float = 0.0) -> bool:
        """Say whether the search may go on, and still leave some seconds and a final fit."""
        if not (scored := [candidate for candidate in self._candidates if candidate.curve]):
            return True
        leader, budget = max(scored, key=lambda each: each.best().merit), self._budget
        budget.loss, is_early = leader.best().loss, budget.spent < _SEARCH_SHARE * budget.seconds
        n_rounds = leader.best().n_rounds if is_early else leader.wanted_rounds()
        return budget.left > spared + self._seconds(leader, self._rounds(n_rounds)["n_estimators"])

    def _add_average(self) -> None:
        """Enter an average of the built-in candidates, unless the user has chosen among them."""
        given, *others = self._given
        sized = given.keys() & {"max_depth", "max_leaf_nodes"}
        if others or sized or not self._has_time() or self._shared.estimator is not None:
            return
        limits = self._least_rounds, int(self._max_rounds / self._stretch)
        price = self._table.between(0, _PRICE)
        if average := best_average(self._candidates, self._scorer, *limits, price):
            self._candidates.append(average)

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
        settings = complete(given, self._table, self._shared)
        n_folds, budget, traits = len(self._folds), self._budget, self._options(given).traits
        rounds, n_threads = checkpoints(self._max_rounds), self._shared.n_threads
        if traits.has_goal and self._shared.error_goal == "auto":
            rounds = rounds[-1:]  # the goal that it finds depends on the rounds that it is allowed
        n_trials = n_folds * min(len(settings), self._table.n_candidates)
        n_cells = n_trials * getattr(self._data.X, "size", 0) / self._growth
        is_frugal = n_cells > _MOST_CELLS and self._shared.tree and not traits.has_goal
        # Trials on threads beat threads inside one fit, but only about two candidates last long,
        # and a large table keeps every thread busy. Other learners may not be thread-safe.
        n_lasting = min(len(settings), 2 if self._data.n_rows < _LARGE_ROWS else 1)
        is_serial = is_frugal or not self._shared.tree
        side_by_side = 1 if is_serial else min(n_threads, n_folds * n_lasting)
        start = partial(FrugalTrial, checkpoints=rounds) if is_frugal else Trial
        candidates, before = self._enter(settings, start, n_threads // side_by_side), budget.done
        self._candidates += candidates
        patience, least_gain = (self._table.between(*ends) for ends in (_PATIENCE, _LEAST_GAIN))
        stalls, began = Stalling(self._least_rounds, patience, least_gain), budget.spent
        for n_rounds in race(candidates, self._scorer, rounds, stalls, side_by_side):
            ends = {c: min(c.expected_rounds(), self._max_rounds) for c in candidates}
            leader = max(candidates, key=lambda each: each.best().merit)
            rest = sum(len(c.trials) * c.seconds[1] * (ends[c] - n_rounds) for c in candidates)
            rest /= side_by_side
            later = n_races_after * (budget.spent - began)
            final = self._seconds(leader, self._rounds(ends[leader])["n_estimators"])
            budget.report(before + n_folds * n_rounds, (1 + n_races_after) * rest + later + final)
            next_step = next((n for n in rounds if n > n_rounds), n_rounds) - n_rounds
            if not self._has_time(later + (budget.spent - began) * next_step / n_rounds):
                break
        for candidate in candidates:
            candidate.is_cut_short, best = bool(candidate.trials), candidate.best()
            candidate.trials = []
            if self._verbose:
                print(f"{candidate.options}: score {best.score:.4f} at round {best.n_rounds}")

    def _enter(self, settings: list[Settings], start: Any, n_jobs: int) -> list[Candidate]:
        """Start the candidates that suit the user's other options; fail only if none does."""
        candidates, faults, n_wanted = [], [], self._table.n_candidates
        for each in settings:
            try:
                options = replace(self._options(each), n_estimators=self._max_rounds, n_jobs=n_jobs)
                options = replace(options, trim=False)  # the folds' outliers are dealt with
                candidates.append(Candidate(each, [start(options, fold) for fold in self._folds]))
            except ValueError as fault:
                faults.append(fault)
            if len(candidates) == n_wanted:
                break
        if not candidates:
            raise faults[0]
        return candidates
