"""`reweigh fit` on a table that this machine reads."""

from dataclasses import replace
from typing import Any

import numpy as np

import reweigh
from reweigh.cli.dataset.leaks import warn_of_leaks
from reweigh.cli.dataset.saved_model import with_notes
from reweigh.cli.dataset.training_set import TrainingSet, read_training_set
from reweigh.cli.fit_options import FitOptions
from reweigh.cli.fitting.tuning import search
from reweigh.cli.read_options import ReadOptions
from reweigh.cli.results.evaluating import score_file, score_rows
from reweigh.cli.results.scores import Scores
from reweigh.cli.terminal import fit_with_progress


class LocalTable:
    """`FitData` in memory. For a report, `tested` gets X and y of the holdout or the test file."""

    unit = "row"

    def __init__(self, path: str, reading: ReadOptions, options: FitOptions) -> None:
        self._reading, self.options = reading, options
        is_pool = options.learner == "pool"
        self.rows = read_training_set(path, reading, options, options.given_task, is_pool)
        options.check_task(self.rows.task)
        options.threshold_settings(np.unique(self.rows.y))  # refuses before the fit
        if not is_pool:
            warn_of_leaks(self.rows)
        self.n_rows, self.fields = len(self.rows.y), self.rows.fields
        self.tested: list[tuple[Any, np.ndarray]] = []

    def split(self) -> tuple[TrainingSet, TrainingSet]:
        return self.rows.split(self.options.held_share, self.options.seed)

    def sample(self, rows: TrainingSet) -> TrainingSet:
        return rows

    def tune(self, rows: TrainingSet) -> Any:
        return self._noted(search(rows, self.options.parameters))

    def fit(self, rows: TrainingSet, parameters: dict[str, Any], title: str) -> Any:
        kind = "Regressor" if rows.task == "regression" else "Classifier"
        family = "PoolBoost" if self.options.learner == "pool" else "AdaBoost"
        model = getattr(reweigh, f"{family}{kind}")(**parameters | rows.parameters)
        keys = {} if family == "PoolBoost" else rows.fold_keys
        return self._noted(fit_with_progress(model, rows.X, rows.y, title, rows.source, **keys))

    def _noted(self, model: Any) -> Any:
        return with_notes(model, self.rows.notes)

    def score(self, model: Any, train: TrainingSet, held: TrainingSet | None) -> list[Scores]:
        scores = [score_rows(model, rows) for rows in (train, held) if rows]
        if held:
            known = held.known_to(model)
            self.tested.append((known.X, known.y))
        if (test := self.options.test) is not None:
            reading = replace(self._reading, skip=None, sheet=None)  # which are for the first file
            into = self.tested if self.options.report else None
            scores.append(score_file(model, test, reading, into=into))
        return scores
