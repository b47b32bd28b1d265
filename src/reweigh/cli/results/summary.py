"""What `fit` prints at the end, wherever the fit ran."""

from typing import TYPE_CHECKING, Any, TypeVar

from reweigh.cli.dataset.saved_model import classes_of
from reweigh.cli.dataset.training_set import TrainingSet
from reweigh.cli.messages import counted, say
from reweigh.cli.results.pool_members import show_team
from reweigh.cli.results.scores import Scores, print_scores

if TYPE_CHECKING:
    from reweigh.cli.dataset.saved_model import Booster


T = TypeVar("T")


def with_titles(scores: dict[str, T], is_holdout: bool) -> dict[str, T]:
    """Name the "train" and "test" scores for people."""
    return dict(
        zip(["Training", "Holdout" if is_holdout else "Test"], scores.values(), strict=False)
    )


def as_fields(model: "Booster", data: TrainingSet, scores: dict[str, Scores]) -> dict[str, Any]:
    """Give the fields that --json prints."""
    classes = classes_of(model)
    return (
        {"rows": len(data.y), "target": data.notes.target, "features": data.X.columns}
        | {"task": data.task, "classes": None if classes is None else classes.tolist()}
        | {"rounds": model.n_estimators_, "params": model.get_params(), "test": None}
        | {name: part.as_json() for name, part in scores.items()}
    )


def print_result(model: "Booster", scores: dict[str, Scores]) -> None:
    """Print how the fit ended, and its scores."""
    planned = len(model.estimator_weights_)
    early = f" (stopped: {model.stop_reason_})" if model.n_estimators_ < planned else ""
    print(f"Fitted {counted(model.n_estimators_, 'round')}{early}")
    if hasattr(model, "team_"):
        show_team(model)
    print_scores(scores)


def save_model(model: Any, path: str, refitted_on: str | None) -> None:
    """Save a model, and say so. One that is not the model scored was `refitted_on` "9 rows"."""
    model.save(path)
    say(f"Saved the model{f', refitted on all {refitted_on},' if refitted_on else ''} to {path}")
