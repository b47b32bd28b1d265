"""Which of the options for boosting suit which task and learner."""

from typing import Any, Literal, get_args

from reweigh.cli.messages import InputError

Task = Literal["classification", "regression"]
ForClasses = Literal["samme", "samme.r", "real", "gentle", "logit", "mh", "mada", "robust"]
ForNumbers = Literal["r2", "residual"]
AlgorithmName = Literal[ForClasses, ForNumbers]
LearnerName = Literal["tree", "pool", "hmm"]


def check_learner(learner: LearnerName, **options: dict[str, Any]) -> None:
    """Refuse an option that was given; each keyword names the learners that its options suit."""
    for suited, given in options.items():
        if learner not in suited.split("_") and any(given.values()):
            option = next(option for option in given if given[option])
            raise InputError(f"{option} is not for --learner {learner}; leave it out")


def check_cluster(rounds: int | None, unfit: dict[str, Any]) -> None:
    """Refuse what needs all the rows on one machine: tuning, and any option given of `unfit`."""
    if given := [option for option in unfit if unfit[option]]:
        raise InputError(f"{given[0]} cannot run with --scheduler; leave it out")
    if rounds is None:
        raise InputError("cross-validation cannot run with --scheduler; give --rounds")


def implied_task(settings: dict[str, Any]) -> Task | None:
    """Give "regression" if the options ask for it, since numbers can be read as either task."""
    return "regression" if _only_for("regression", settings) else None


def check_settings(settings: dict[str, Any], task: Task) -> None:
    """Refuse an option that is for the other task."""
    other: Task = "regression" if task == "classification" else "classification"
    if options := _only_for(other, settings):
        raise InputError(
            f"{options[0]} is for {other}, but the task is {task}; "
            f"leave it out, or give --task {other}"
        )


def _only_for(task: Task, settings: dict[str, Any]) -> list[str]:
    algorithm = settings.get("algorithm")
    if task == "regression":
        given = {
            "--loss": "loss" in settings,
            f"--algorithm {algorithm}": algorithm in get_args(ForNumbers),
        }
    else:
        given = {
            f"--algorithm {algorithm}": algorithm in get_args(ForClasses),
            "--criterion": settings.get("criterion", "auto") != "auto",
            "--class-weight": "class_weight" in settings,
            "--rusboost": settings.get("resample") == "balanced",
        }
    return [option for option in given if given[option]]
