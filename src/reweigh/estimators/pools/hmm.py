"""Boosting over the random restarts of hidden Markov models."""

from dataclasses import dataclass
from functools import cached_property
from itertools import count
from numbers import Real
from typing import Any, ClassVar, Self, cast

import numpy as np
from scipy.stats import rankdata
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from reweigh.estimators.adaboost import COUNT
from reweigh.estimators.pools import restart_votes
from reweigh.estimators.pools.base import BasePool
from reweigh.estimators.pools.restart_votes import pool_matrix
from reweigh.estimators.pools.restarts import per_symbol, train_restarts
from reweigh.hmm.baum_welch import Models
from reweigh.hmm.sequences import Tokens
from reweigh.model.document import Document
from reweigh.model.forest import Forest
from reweigh.model.outputs import winners
from reweigh.model.restarts import Restarts, is_plain
from reweigh.runtime.threads import count_threads
from reweigh.tables import encode_labels
from reweigh.tables.labels import find_classes
from reweigh.training.fitted import FittedModel
from reweigh.training.folds import hash_groups
from reweigh.training.options import Options
from reweigh.training.progress import Callback, Monitor, Progress
from reweigh.training.weights import check_weights

_AMOUNT = Interval(Real, 0, 1e100, closed="both")


@dataclass(eq=False, repr=False, kw_only=True)
class HMMBoostClassifier(BasePool):
    """Classifies sequences by a weighted team of hidden Markov models.

    Each restart trains a discrete model on each class, from a random start. Their log likelihoods
    per symbol are the pool, together with each restart's own verdict.

    Parameters
    ----------
    n_states : int, default=2
    n_restarts : int, default=100
    max_symbols : int, default=30
        The commonest tokens keep a symbol each. All others, seen or not, share one more.
    max_iter : int, default=100
        The most Baum-Welch iterations.
    tol : float, default=1e-6
        A model stops when an iteration changes its log likelihood per symbol by less.
    smoothing : float, default=0.1
        Added to every count, so that one strange token or opening decides nothing.
    max_tokens : int, optional
        Trains each class's models on about this many tokens: a stretch of every sequence.
        Whole sequences are still scored.
    n_estimators : int or None, default=100
    reuse : bool, default=True
        As in `PoolBoostClassifier`.
    fallback : bool, default=True
        Whether the best restart shares the vote. It then breaks the team's ties, and leads where
        the sequences are few. False leaves the team to vote alone.
    random_state : int, RandomState or None
        Seeds the starts.
    calibration : {"auto", "train", "cv"} or None, default="cv"
    learning_rate, class_weight, n_iter_no_change, validation_fraction, scoring, n_jobs, verbose
        As in `AdaBoostClassifier`.

    Attributes
    ----------
    symbols_ : list
        The tokens that have a symbol, commonest first.
    startprob_ : ndarray of shape (n_classes, n_restarts, n_states)
    transmat_ : ndarray of shape (n_classes, n_restarts, n_states, n_states)
    emissionprob_ : ndarray of shape (n_classes, n_restarts, n_states, len(symbols_) + 1)
    n_iter_ : ndarray of shape (n_classes, n_restarts)
        Restarts are in order of their training likelihood, greatest first.
    best_restart_ : int
        The one with the least error on the training sequences, scored out of fold.
    members_, team_, classes_, n_estimators_, estimator_weights_, stop_reason_, notes_
        As in `PoolBoostClassifier`.

    Examples
    --------
    >>> from reweigh import HMMBoostClassifier
    >>> X = ["abababab", "babababa", "ababab", "aaaabbbb", "bbbbaaaa", "aaabbb"]
    >>> model = HMMBoostClassifier(random_state=0).fit(X, [0, 0, 0, 1, 1, 1])
    >>> model.predict(["bababab", "bbbbbaaa"])
    array([0, 1])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BasePool._parameter_constraints,
        **{name: [COUNT] for name in ("n_states", "n_restarts", "max_symbols", "max_iter")},
        "tol": [_AMOUNT],
        "smoothing": [_AMOUNT],
        "max_tokens": [COUNT, None],
        "fallback": ["boolean"],
    }
    _reads_table = False

    n_states: int = 2
    n_restarts: int = 100
    max_symbols: int = 30
    max_iter: int = 100
    tol: float = 1e-6
    smoothing: float = 0.1
    max_tokens: int | None = None
    n_estimators: int | None = 100
    reuse: bool = True
    fallback: bool = True
    calibration: str | None = "cv"

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        monitor: Monitor | None = None,
        callback: Callback | None = None,
    ) -> Self:
        """Train the restarts, and choose the team.

        Parameters
        ----------
        X : list of sequences
            Of any lengths and any hashable tokens. A string is a sequence of characters, so split
            a line of words first. On an empty sequence every model abstains.
        y : array-like of shape (n_sequences,)
        groups : array-like of shape (n_sequences,), optional
            Sequences that share a group, such as near-copies, are held out together. By default
            only exact copies are.
        sample_weight, X_val, y_val, sample_weight_val, monitor, callback : optional
            As in `AdaBoostClassifier.fit`. The monitor counts iterations, and then rounds.

        Returns
        -------
        self
        """
        params, tokens = self._check_params(), Tokens.read(X)
        target = self._read_target(y, len(tokens.sequences))
        labels, n_classes = target.values, len(target.classes)
        given = check_weights(sample_weight, labels)
        weight = np.ones(len(labels)) if given is None else given
        if not (sizes := np.bincount(labels, weight * tokens.sequences.lengths)).all():
            raise ValueError(f"The class {target.classes[sizes.argmin()]} has no tokens to learn.")
        sequences = tokens.encode(alphabet := tokens.commonest(params["max_symbols"], weight))
        hashes = content = sequences.hashes()
        if groups is not None:
            check_consistent_length(groups := column_or_1d(groups), labels)
            hashes = hash_groups(groups, -1)  # boosting's folds have another seed, so they differ
        n_steps, step, tell = n_classes * params["max_iter"], count(1), monitor or (lambda *_: None)
        total = n_steps + (params["n_estimators"] or 0)
        restarts, scores = train_restarts(
            params, sequences, alphabet, target, weight, hashes, lambda: tell(next(step), total)
        )
        data = restart_votes.RestartData(
            restart_votes.pool_schema(target.classes, params["n_restarts"]),
            restart_votes.pool_votes(scores),
            target,
            given,
            given=X,
            read=lambda X: pool_matrix(self._score(X, restarts, _models_of(restarts))),
            reuse=self.reuse,
            restarts=restarts,
            scores=scores,
            content=content,
            fallback=self.fallback,
        ).with_keys(groups, None, Options.of(params).seed)
        progress = Progress(lambda at, n: tell(n_steps + at, n_steps + n), self.verbose, callback)
        return self._boost(params, data, (X_val, y_val, sample_weight_val), progress)

    def score_sequences(self, X: Any) -> np.ndarray:
        """Give every model's log likelihood per symbol.

        Parameters
        ----------
        X : list of sequences

        Returns
        -------
        ndarray of shape (n_sequences, n_classes, n_restarts)
            NaN for an empty sequence, and otherwise finite.
        """
        check_is_fitted(self)
        return self._score(X, self._restarts, self._models)

    def compare(self, X: Any, y: Any) -> dict[str, dict[str, float]]:
        """Score the average restart, the best restart and the boosted model side by side.

        The best restart was chosen in training, so these sequences play no part in the choice.

        Parameters
        ----------
        X : list of sequences
        y : array-like of shape (n_sequences,)
            A label that training lacked counts as a mistake.

        Returns
        -------
        dict
            Under "average", "best" and "boosted", a dict of "accuracy" and "auc". With more than
            two classes, the AUC is the mean over each class against the rest.
        """
        scores = self.score_sequences(X)
        found, labels = encode_labels(y, len(scores))
        labels = find_classes(found, self.classes_)[labels]
        if (labels < 0).all():
            raise ValueError(f"y has none of the model's classes, {self.classes_[:10].tolist()}.")
        return self._compare(scores, labels)

    def _compare(self, scores: np.ndarray, labels: np.ndarray) -> dict[str, dict[str, float]]:
        """Give `compare` from `score_sequences` and class numbers."""
        restarts, team = self._restarts, self._fitted.scores(self._pool(scores), self.n_jobs)
        alone = restart_votes.lone_predictions(scores, restarts.cuts)
        accuracy, auc = (alone == labels[:, None]).mean(axis=0), _mean_auc(scores, labels)
        by_class = np.hstack([-team, team]) if restarts.n_classes == 2 else team
        is_right = winners(team, restarts.n_classes) == labels
        rows = {
            "average": (accuracy.mean(), auc.mean()),
            "best": (accuracy[restarts.best], auc[restarts.best]),
            "boosted": (is_right.mean(), _mean_auc(by_class[..., None], labels)[0]),
        }
        return {name: {"accuracy": float(a), "auc": float(b)} for name, (a, b) in rows.items()}

    @property
    def symbols_(self) -> list[Any]:
        """The tokens that have a symbol, commonest first."""
        check_is_fitted(self)
        return list(self._restarts.alphabet)

    @property
    def best_restart_(self) -> int:
        """The restart with the least error on the training sequences, scored out of fold."""
        check_is_fitted(self)
        return self._restarts.best

    @property
    def n_iter_(self) -> np.ndarray:
        """The iterations that each class's restarts took."""
        check_is_fitted(self)
        return self._by_class(np.array(self._restarts.n_iter))

    @property
    def startprob_(self) -> np.ndarray:
        """Of shape (n_classes, n_restarts, n_states)."""
        return self._by_class(self._models.start)

    @property
    def transmat_(self) -> np.ndarray:
        """Of shape (n_classes, n_restarts, from state, to state)."""
        return self._by_class(self._models.transition)

    @property
    def emissionprob_(self) -> np.ndarray:
        """Of shape (n_classes, n_restarts, n_states, n_symbols); the shared symbol is last."""
        return self._by_class(self._models.emission)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.two_d_array = False
        tags.input_tags.string = True
        return tags

    @cached_property
    def _models(self) -> Models:
        check_is_fitted(self)
        return _models_of(self._restarts)

    def _by_class(self, per_model: np.ndarray) -> np.ndarray:
        return per_model.reshape(self.n_classes_, -1, *per_model.shape[1:]).copy()

    def _prepare(self, X: Any) -> np.ndarray:
        """Give the pool's columns. Only the restarts that have a vote are run."""
        models, restarts = self._models, self._restarts
        voting = [restarts.best, *self._forest.used_columns % restarts.n_restarts]
        wanted = np.isin(np.arange(len(models)) % restarts.n_restarts, voting)
        return self._pool(self._score(X, restarts, models, wanted))

    def _pool(self, scores: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(pool_matrix(scores)[:, : self.schema_.n_columns])

    def _score(
        self, X: Any, restarts: Restarts, models: Models, wanted: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        """Give `score_sequences`, but 0 for the models that are not wanted."""
        sequences = Tokens.read(X).encode(restarts.alphabet)
        scores, n_threads = np.zeros((len(sequences), len(models))), count_threads(self.n_jobs)
        scores[:, wanted] = per_symbol(Models(models.table[wanted]), sequences, n_threads)
        scores[sequences.lengths == 0] = np.nan
        return scores.reshape(len(sequences), restarts.n_classes, -1)

    def _score_parts(self, X: Any, detailed: bool) -> np.ndarray:
        """Credit the best restart's share of the vote to its verdict."""
        parts, restarts = super()._score_parts(X, detailed), self._restarts
        if restarts.softness:
            weight = restarts.share * self._fitted.ensemble.reach.sum()
            parts *= 1 - restarts.share
            parts[:, restarts.best] += weight * restart_votes.soft_votes(restarts, X)
        return parts

    def _adopt(self, fitted: FittedModel) -> None:
        """A fit's team brings its restarts. Those of a file or pickle are here already."""
        model, team = fitted
        if not isinstance(team, restart_votes.Team):
            team = restart_votes.Team(cast(Forest, team.forest), len(model.base), self._restarts)
        self._restarts: Restarts = team.restarts
        super()._adopt(FittedModel(model, team))

    def _sections(self) -> dict[str, Any]:
        if not all(map(is_plain, self.symbols_)):
            raise ValueError(
                "JSON holds only tokens that are strings, finite numbers, None or tuples of these. "
                "Use pickle or joblib.dump."
            )
        return {"restarts": self._restarts}

    def _restore(self, params: dict[str, Any], read: Document, forest: Forest) -> None:
        super()._restore(params, read, forest)
        restarts, classes = read.restarts, read.model.classes
        if not (restarts and classes and restarts.n_classes == len(classes.values)):
            raise ValueError("it lacks a hidden Markov model for each class")
        restarts.check()
        schema = read.model.schema
        with_leads = schema.n_columns > (1 + restarts.n_classes) * restarts.n_restarts
        expected = restart_votes.pool_schema(classes.to_array(), restarts.n_restarts, with_leads)
        if (schema.n_columns, schema.special) != (expected.n_columns, expected.special):
            raise ValueError("its pool does not fit its hidden Markov models")
        self._restarts = restarts


def _mean_auc(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Give each restart's area under the ROC curve, for a class's lead over its best rival.

    It is the mean over the classes that `labels` holds, and NaN if that is only one.
    """
    areas, lead = [], np.nan_to_num(restart_votes.leads(scores))
    for k in range(scores.shape[1]):
        n_own, n_others = (labels == k).sum(), (labels != k).sum()
        if n_own and n_others:
            ranks = rankdata(lead[:, k], axis=0)[labels == k].sum(axis=0)
            areas.append((ranks - n_own * (n_own + 1) / 2) / (n_own * n_others))
    return np.mean(areas, axis=0) if areas else np.full(scores.shape[2], np.nan)


def _models_of(restarts: Restarts) -> Models:
    n_models = restarts.n_classes * restarts.n_restarts
    return Models(np.reshape(restarts.table, (n_models, -1, restarts.n_states)))
