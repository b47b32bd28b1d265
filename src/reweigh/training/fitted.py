"""What a fit makes, and all that prediction, saving, exports and plots read."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from reweigh.boosting.aggregate import Steps, running_scores
from reweigh.engine.predict.predictor import Predictor
from reweigh.learners.protocol import Ensemble
from reweigh.model.forest import Forest
from reweigh.model.model import Model
from reweigh.model.outputs import decision_values, from_logs
from reweigh.training.targets import Target


class FittedModel(NamedTuple):
    """A model and its weak learners. Its methods take rows that are already encoded."""

    model: Model
    ensemble: Ensemble

    @classmethod
    def of_forest(cls, model: Model, forest: Forest) -> "FittedModel":
        """Make a model's trees ready for prediction."""
        return cls(model, Predictor(forest, len(model.base), model.summed))

    @property
    def predictor(self) -> Predictor | None:
        """The ensemble, if it is of our own trees."""
        return self.ensemble if isinstance(self.ensemble, Predictor) else None

    def scores(self, X: Any, n_jobs: int | None) -> np.ndarray:
        """Give the scores, of shape (n_rows, n_outputs). A regressor's are its predictions."""
        model, ensemble = self
        if not model.summed:
            return ensemble.medians(X, np.array(model.alphas[: model.best_round]), n_jobs)[:, None]
        scores = ensemble.scores(X, n_jobs)
        scores = scores + model.base if any(model.base) else scores
        return from_logs(scores) if model.link == "exp" else scores

    def staged_scores(self, X: Any, n_jobs: int | None) -> Iterator[np.ndarray]:
        """Yield the scores after each round."""
        model = self.model
        if self.predictor and not model.summed:
            stages = self.predictor.staged_medians(X, np.array(model.alphas), n_jobs)
            return (medians[:, None] for medians in stages)
        scores = running_scores(model, X.shape[0])
        return map(scores.add, self.steps_by_round(X, n_jobs), model.alphas)

    def steps_by_round(self, X: Any, n_jobs: int | None) -> Iterator[Steps]:
        """Yield the steps of each round's members."""
        steps = self.ensemble.steps(X, n_jobs)
        return (list(islice(steps, size)) for size in self.model.round_sizes)

    def decision_values(self, scores: np.ndarray) -> np.ndarray:
        """Turn scores into `decision_function`, or into a regressor's numbers."""
        return decision_values(self.model, scores, self.ensemble.reach.sum())

    def target(self, y: Any, n_rows: int) -> Target:
        """Encode y as it was in training."""
        task, labels = self.model.task, self.model.classes
        classes = labels.to_array() if labels else np.empty(0)
        shape = (0, len(classes)) if task == "multilabel" else (0,)
        return Target(task, np.empty(shape), classes).like(y, n_rows, "y", "the training y")
