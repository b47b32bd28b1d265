"""Any scikit-learn estimator as the weak learner."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from narwhals.dependencies import is_into_dataframe
from sklearn import config_context
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import has_fit_parameter

from reweigh.engine.predict.median import RunningMedians
from reweigh.learners.protocol import Learner, Member, Step, StepFunction, WeakFit, draw_seed
from reweigh.learners.weights import RowWeights, Sampler, draw_by_weight
from reweigh.model.algorithms import Answer
from reweigh.runtime.crew import Crew
from reweigh.runtime.jit import Array
from reweigh.runtime.threads import blocks

_VALUES_AT_ONCE = 1 << 19


def weight_keyword(estimator: Any) -> str | None:
    """Name the argument of `fit` that takes weights; in a pipeline they go to the last step."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        inner = weight_keyword(last)
        return inner and f"{name}__{inner}"
    return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None


class SklearnLearner(Learner):
    """Clones and fits an estimator each round. Each row is a group of its own."""

    has_free_leaves = False

    def __init__(
        self, estimator: Any, X: Any, classes: Array, answer: Answer, sampler: Sampler | None
    ) -> None:
        self._estimator, self._X, self._sampler = estimator, X, sampler
        self._classes, self._answer = classes, answer
        self.resamples, self.crew = sampler is not None, Crew.of(1)

    def classify(self, labels: Array, weight: Array, random: np.random.RandomState) -> WeakFit:
        return self._fit(labels, self._classes[labels], weight, random)

    def regress(self, target: Array, weight: Array, random: np.random.RandomState) -> WeakFit:
        # Rules write over their targets, and an estimator may keep the ones that it is given.
        return self._fit(target, target.copy(), weight, random)

    def weigh(self, labels: Array, weight: Array) -> RowWeights:
        return RowWeights(self, labels, weight)

    def groups(self) -> Array:
        return np.arange(self._X.shape[0])

    def step(self, member: Member, X: Any) -> Step:
        return member.step_function(_ask(member.hypothesis, X, self._classes, self._answer))

    def keep(self, member: Member) -> tuple[Any, StepFunction, float]:
        """Give what `assemble` will need of a member, which is nothing of the training rows."""
        return member.hypothesis, member.step_function, np.abs(member.step.value).max()

    def assemble(self, kept: list, n_outputs: int, summed: bool, earlier: Any) -> "Committee":
        members = [*(earlier.members if earlier else []), *kept]
        takes_frames = is_into_dataframe(self._X)
        return Committee(members, self._classes, self._answer, n_outputs, takes_frames)

    def skip(self, random: np.random.RandomState) -> None:
        self._seeded(random)
        random.random_sample(self._X.shape[0] if self.resamples else 0)

    def _seeded(self, random: np.random.RandomState) -> Any:
        estimator = clone(self._estimator)
        names = [name for name in estimator.get_params() if name.split("__")[-1] == "random_state"]
        estimator.set_params(**{name: draw_seed(random) for name in sorted(names)})
        return estimator

    def _fit(self, target: Array, y: Array, weight: Any, random: Any) -> WeakFit:
        estimator, X = self._seeded(random), self._X
        keyword = weight_keyword(estimator)
        by_class = self._answer != "numbers"
        if by_class and len(self._classes) > 1 and not np.ptp(target[weight > 0]):
            estimator, keyword = _constant(X.shape[1]), "sample_weight"
        if self._sampler:
            uniform = random.random_sample(len(y))
            rows, drawn = self._sampler(target, weight, uniform)
            if drawn is not None and keyword is None:  # it takes no weights, so draw again by them
                again = np.random.default_rng(uniform[:4].view(np.uint64)).random(len(rows))
                rows, drawn = rows[draw_by_weight(rows, drawn, again)[0]], None
            if by_class and drawn is None:
                rows = _with_every_class(rows, target, weight)
            X, y, weight = _safe_indexing(X, rows), y[rows], drawn
        # With a mean weight of 1, the learner's regularisation keeps its usual strength.
        weights = {} if weight is None else {str(keyword): weight / weight[weight > 0].mean()}
        with config_context(enable_metadata_routing=False):
            estimator.fit(X, y, **weights)
        return _ask(estimator, self._X, self._classes, self._answer)


def _constant(n_columns: int) -> DummyClassifier:
    """Stand in where only one class has weight, which many learners refuse."""
    constant = DummyClassifier()
    constant.feature_importances_ = np.zeros(n_columns)
    return constant


def _with_every_class(rows: Array, labels: Array, weight: Array) -> Array:
    """Add the heaviest row of each class that a draw has missed: some learners need them all."""
    missed = np.setdiff1d(labels[weight > 0], labels[rows])
    return np.append(rows, np.array([(weight * (labels == k)).argmax() for k in missed], int))


@dataclass(eq=False, repr=False)
class Committee:
    """An `Ensemble` of estimators, each with its step function and its largest step in training.

    Pickles of format version 1 name this class and its attributes.
    """

    members: list[tuple[Any, StepFunction, float]]
    _classes: Array
    _answer: Answer
    _n_outputs: int
    takes_frames: bool = False  # whether the members were fitted to a data frame
    forest = None

    def __post_init__(self) -> None:
        self.reach = np.array([reach for *_, reach in self.members])

    def scores(self, X: Any, n_jobs: int | None = 1) -> Array:
        scores = np.zeros((X.shape[0], self._n_outputs))
        for step in self.steps(X):
            step.add_to(scores)
        return scores

    def medians(self, X: Any, alphas: Array, n_jobs: int | None = 1) -> Array:
        """Give each row's lower weighted median of the first members, in bounded memory."""

        def of_block(rows: slice) -> Array:
            steps = islice(self.steps(_safe_indexing(X, rows)), len(alphas))
            medians = RunningMedians(rows.stop - rows.start, len(alphas))
            medians.add(np.array([value[:, 0] for _, value in steps]), alphas)
            return medians.medians()

        parts = blocks(X.shape[0], max(256, _VALUES_AT_ONCE // len(alphas)))
        return np.concatenate(list(map(of_block, parts)))

    def steps(self, X: Any, n_jobs: int | None = 1) -> Iterator[Step]:
        for estimator, step_function, _ in self.members:
            yield step_function(_ask(estimator, X, self._classes, self._answer))


def _ask(estimator: Any, X: Any, classes: Array, answer: Answer) -> WeakFit:
    n_rows = X.shape[0]
    if answer == "numbers":
        numbers = np.asarray(estimator.predict(X), np.float64).reshape(n_rows, 1)
        if not np.isfinite(numbers).all():
            raise ValueError(f"{type(estimator).__name__} predicted NaN or infinity.")
        return WeakFit(estimator, numbers, np.zeros(n_rows, np.intp))
    estimate = np.zeros((n_rows, len(classes)))
    if answer == "votes":
        votes = _numbered(np.ravel(estimator.predict(X)), classes, estimator)
        return WeakFit(estimator, estimate, votes)
    estimate[:, _numbered(estimator.classes_, classes, estimator)] = estimator.predict_proba(X)
    return WeakFit(estimator, estimate, estimate.argmax(axis=1))


def _numbered(labels: Array, classes: Array, estimator: Any) -> Array:
    numbers = np.searchsorted(classes, labels).clip(max=len(classes) - 1)
    if (unknown := classes[numbers] != labels).any():
        raise ValueError(
            f"{type(estimator).__name__} predicted {labels[unknown][0]}, which is not one of the "
            "classes. The weak learner must be a classifier."
        )
    return numbers
