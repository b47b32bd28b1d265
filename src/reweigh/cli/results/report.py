"""Putting the report together."""

from contextlib import suppress
from importlib.metadata import version
from pathlib import PurePath
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from reweigh.cli.dataset.training_set import TrainingSet
from reweigh.cli.messages import counted, printable
from reweigh.cli.results import pictures
from reweigh.cli.results.pool_members import team_table
from reweigh.cli.results.scores import Scores
from reweigh.cli.results.summary import ranking_line, rare_class_line, score_line, standing, verdict
from reweigh.cli.terminal import cell_text
from reweigh.estimators.diagnostics import label_scores
from reweigh.estimators.internal import fitted_model

_MOST_SUSPECTS, _N_FOLDS = 20, 3
_MOST_SCORED_COLUMNS = 30


def render(
    model: Any,
    table: Any,
    train: TrainingSet,
    scores: dict[str, Scores],
    notes: list[str],
    paths: list[str | None],
) -> bytes:
    """Write the page for a model fitted to `train`, which is all or part of a `LocalTable`.

    `notes` are the terminal's. A page is passed on, so the folders of `paths` are kept out of it.
    """
    for path in sorted(filter(None, paths), key=len, reverse=True):
        notes = [note.replace(path, PurePath(path).name) for note in notes]
    notes = list(dict.fromkeys(notes))
    data, test = table.rows, table.tested[0] if table.tested else None
    card = None
    with suppress(ValueError):  # unless it is a sum of stumps
        card = model.scorecard()
    X, y = test or (train.X, train.y)
    curved = [curve.position for curve in card.curves] if card else []
    *_, (scored_on, last) = scores.items()
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        finalize=lambda value: value if hasattr(value, "__html__") else printable(value),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    template = environment.get_template("report.html")
    page = template.render(
        data=data,
        source=PurePath(data.source).name,
        aims_at_quantile=getattr(last, "quantile", None) is not None,
        n_features=counted(data.X.width, "feature"),
        rounds=counted(model.n_estimators_, "round"),
        algorithm=fitted_model(model).model.algorithm,
        learner="stumps" if card else "a pool" if hasattr(model, "team_") else "trees",
        scores={title: score_line(part) for title, part in scores.items()},
        n_scored=counted(last.rows, "row"),
        standing=standing(last),
        verdict=verdict(last),
        ranking=ranking_line(last),
        rare_class=rare_class_line(last),
        warnings=[note.removeprefix("Warning: ") for note in notes if note.startswith("Warning: ")],
        notes=[note for note in notes if not note.startswith("Warning: ")],
        scored_on=scored_on.lower(),
        n_left_out=last.rows - len(y),
        score_pictures=pictures.of_scores(model, X, y, test is not None, last),
        model_pictures=pictures.of_model(model, train.X, train.y, curved),
        team=team_table(model) if hasattr(model, "team_") else None,
        card=card,
        curves=card.curves[:_MOST_SCORED_COLUMNS] if card else [],
        suspects=_suspects(model, data.known_to(model)),
        version=version("reweigh"),
    )
    return page.encode(errors="backslashreplace")


def _suspects(model: Any, data: TrainingSet) -> list[tuple[Any, ...]]:
    """Give the headings, and then a line for each of the most suspect rows."""
    # The model has seen some of these rows and not others, so all are judged out of fold.
    judged = label_scores(model, data.X, data.y, _N_FOLDS, **data.fold_keys)
    ranked = (-judged.surprise).argsort(kind="stable")
    ranked = ranked[judged.doubtful[ranked]]
    rows = ranked[: min(_MOST_SUSPECTS, -(-len(data.y) // 4))]
    y, predicted = data.y[rows], judged.predicted[rows]
    if data.task == "regression":
        misses = map("{:+.6g}".format, y - predicted)
        rest: dict[str, Any] = {"Predicted": map("{:.6g}".format, predicted), "Miss": misses}
    else:
        rest = {
            "Predicted": predicted,
            "Probability of its label": map("{:.3g}".format, np.exp(-judged.surprise[rows])),
        }
    place = data.place.split()[-1].capitalize()
    ids = [(column.name, map(cell_text, column[rows])) for column in data.ids]
    label = "In the file", map(cell_text, y.tolist())
    heads, columns = zip((place, data.lines[rows]), *ids, label, *rest.items(), strict=True)
    return [heads, *zip(*columns, strict=True)]
