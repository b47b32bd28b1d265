"""What a fit makes, and all that prediction, saving, exports and plots read."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from msgspec import structs

from reweigh.boosting.aggregate import Steps, running_scores
from reweigh.engine.predict.predictor import Predictor
from reweigh.learners.protocol import Ensemble
from reweigh.model.forest import Forest, step_edges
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

    def changed(self, **fields: Any) -> "FittedModel":
        """Give the same weak learners, with some of the model's fields replaced."""
        return FittedModel(structs.replace(self.model, **fields), self.ensemble)

    def truncated(self, n_rounds: int) -> "FittedModel":
        """Keep the first rounds, and what still holds of all that was measured in training."""
        model = self.model.with_rounds(slice(n_rounds), planned_rounds=n_rounds)
        if n_rounds == len(self.model.alphas):
            return self._replace(model=model)
        model = structs.replace(model, stop_reason="n_estimators")
        if n_rounds < self.model.best_round:  # the predictions change
            summary = model.summary and structs.replace(model.summary, scores=None)
            model = structs.replace(model, intervals=None, summary=summary)
        kept = slice(sum(model.round_sizes))
        if not (whole := self.predictor):
            committee: Any = copy(self.ensemble)
            committee.members, committee.reach = committee.members[kept], committee.reach[kept]
            return FittedModel(model, committee)
        # The leaves stay rounded as they are in the whole model, so that the sums are the same.
        forest = replace(whole.forest, value=whole.packed.value)[kept]
        return FittedModel.of_forest(_for_fewer_trees(model, whole.forest, forest), forest)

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


def _for_fewer_trees(model: Model, whole: Forest, forest: Forest) -> Model:
    """Forget the columns that only the other trees use, and join the steps that only they part."""
    used = forest.used_columns

    def joined(at: int, shares: list[float]) -> list[float]:
        old, new = (step_edges(each, at, model.schema.column(at)) for each in (whole, forest))
        step = [*new.searchsorted(old), len(new), len(new) + 1]
        return np.bincount(step, shares).clip(max=1).tolist()

    if shares := model.step_shares:
        shares = {at: joined(at, each) for at, each in shares.items() if at in used}
    if summary := model.summary:
        sources = model.schema.sources(used)
        columns = {at: each for at, each in summary.columns.items() if at in sources}
        summary = structs.replace(summary, columns=columns)
    return structs.replace(model, step_shares=shares, summary=summary)
