"""The commands and their options. Each imports its work when it runs, so that help is quick."""

import inspect
import math
from collections.abc import Callable
from importlib.metadata import version
from typing import Annotated, Any, Literal

import typer

from reweigh.cli.read_options import ReadOptions
from reweigh.cli.settings import AlgorithmName, LearnerName, Task, check_cluster, check_learner

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)

Data = Annotated[
    str,
    typer.Argument(
        metavar="DATA", help="A CSV, TSV, Parquet or Excel file, or - for standard input."
    ),
]
Model = Annotated[str, typer.Argument(metavar="MODEL", help="A model file.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the scores as one JSON object.")]


def _columns(text: str, *names: str) -> Any:
    return typer.Option(*names, metavar="COL", help=text)


def _boosting(text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="Boosting", **settings)


def _hmm(text: str, default: str) -> Any:
    return typer.Option(help=text, min=1, show_default=default, rich_help_panel="Sequences")


def _output(text: str) -> Any:
    return typer.Option("--output", "-o", metavar="FILE", help=text)


UsedColumns = Annotated[list[str] | None, _columns("Use only these, such as a,b or 2-5.")]
Drop = Annotated[list[str] | None, _columns("Leave these columns out.")]
Categorical = Annotated[list[str] | None, _columns("Read these as categories.")]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Seeds the random draws.")]


def _above_zero(value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise typer.BadParameter("must be above 0")
    return value


def _share(value: float | None) -> float | None:
    if value is not None and not 0 <= value < 1:
        raise typer.BadParameter("must be at least 0 and below 1, such as 0.25")
    return value


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"reweigh {version('reweigh')}")
        raise typer.Exit


def _reading_command(command: Callable[..., None]) -> None:
    """Register a command, with an option for each field of its first argument, a ReadOptions."""
    fields = inspect.signature(ReadOptions).parameters

    def run(**given: Any) -> None:
        command(ReadOptions(**{name: given.pop(name) for name in fields}), **given)

    _, *own = inspect.signature(command).parameters.values()
    parameters = [*own, *fields.values()]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    app.command(command.__name__, help=command.__doc__)(run)


@app.callback()
def reweigh(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Exact, fast AdaBoost on the tables you have."""


@app.command()
def demo() -> None:
    """Fit and score a model on the Wisconsin breast cancer data."""
    from reweigh.cli.commands.demo import run

    run()


@_reading_command
def fit(
    reading: ReadOptions,
    data: Data,
    target: Annotated[str | None, _columns("What to predict; by default the last column.")] = None,
    task: Annotated[Task | None, typer.Option(help="By default, as the target suggests.")] = None,
    columns: UsedColumns = None,
    drop: Drop = None,
    categorical: Categorical = None,
    test: Annotated[str | None, typer.Option(metavar="FILE", help="Score on this file.")] = None,
    holdout: Annotated[
        float | None,
        typer.Option(callback=_share, show_default="0.25", help="Or on this share of the rows."),
    ] = None,
    learner: Annotated[
        LearnerName,
        _boosting("pool: columns are classifiers' votes. hmm: DATA is a folder of sequences."),
    ] = "tree",
    rounds: Annotated[
        int | None,
        _boosting(
            "The most rounds. Without it, cross-validation chooses what is not given.", min=1
        ),
    ] = None,
    algorithm: Annotated[
        AlgorithmName | None, _boosting("The last two are for regression.", case_sensitive=False)
    ] = None,
    depth: Annotated[int | None, _boosting("The depth of each tree.", min=1)] = None,
    learning_rate: Annotated[
        float | None, _boosting("Scales each round's step.", callback=_above_zero)
    ] = None,
    criterion: Annotated[
        Literal["auto", "gini", "entropy", "error"] | None,
        _boosting("What a classifier's split minimises.", case_sensitive=False),
    ] = None,
    loss: Annotated[
        Literal["linear", "square", "exponential"] | None, _boosting("AdaBoost.R2's loss.")
    ] = None,
    resample: Annotated[bool, _boosting("Draw rows by weight each round.", "--resample")] = False,
    rusboost: Annotated[
        bool, _boosting("Draw each class down to the smallest each round.", "--rusboost")
    ] = False,
    class_weight: Annotated[
        Literal["balanced"] | None, _boosting("Give each class the same total weight.")
    ] = None,
    reuse: Annotated[bool, _boosting("Let a pool's member be chosen again.", "--reuse")] = False,
    states: Annotated[int | None, _hmm("Hidden states in each model.", "2")] = None,
    restarts: Annotated[int | None, _hmm("Random starts for each class.", "100")] = None,
    symbols: Annotated[int | None, _hmm("How many of the commonest tokens to keep.", "30")] = None,
    iterations: Annotated[int | None, _hmm("The most Baum-Welch iterations.", "100")] = None,
    max_tokens: Annotated[int | None, _hmm("Tokens to train each class on.", "all")] = None,
    seed: Seed = 0,
    output: Annotated[str | None, _output("Save the model here.")] = None,
    report: Annotated[
        str | None, typer.Option(metavar="PAGE.html", help="Write scores and pictures here.")
    ] = None,
    as_json: AsJson = False,
    scheduler: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS", help="Fit on this Dask cluster; DATA may be 'parts/*.csv'."
        ),
    ] = None,
) -> None:
    """Fit a model to a table, and score it on rows that it has not seen."""
    from reweigh.cli.commands.fit import run
    from reweigh.cli.dataset.training_set import ColumnChoice

    given = {
        "n_estimators": rounds,
        "algorithm": algorithm or (loss and "r2"),
        "max_depth": depth,
        "learning_rate": learning_rate,
        "criterion": criterion,
        "loss": loss,
        "resample": "balanced" if rusboost else resample or None,
        "class_weight": class_weight,
        "random_state": seed,
        "reuse": reuse or None,
        "n_states": states,
        "n_restarts": restarts,
        "max_symbols": symbols,
        "max_iter": iterations,
        "max_tokens": max_tokens,
    }
    check_learner(
        learner,
        tree={
            "--algorithm": algorithm,
            "--depth": depth,
            "--criterion": criterion,
            "--loss": loss,
            "--resample": resample,
            "--rusboost": rusboost,
            "--categorical": categorical,
            "--task regression": task == "regression",
        },
        tree_pool={"--target": target, "--columns": columns, "--drop": drop, "--report": report},
        pool_hmm={"--reuse": reuse},
        hmm={
            "--states": states,
            "--restarts": restarts,
            "--symbols": symbols,
            "--iterations": iterations,
            "--max-tokens": max_tokens,
        },
    )
    if scheduler is not None:
        unfit = {"--resample": resample, "--rusboost": rusboost, "--skip": reading.skip}
        check_cluster(
            rounds, unfit | {"--report": report, f"--learner {learner}": learner != "tree"}
        )
    if loss and algorithm == "residual":
        raise typer.BadParameter("only --algorithm r2 has a loss", param_hint="--loss")
    settings = {name: value for name, value in given.items() if value is not None}
    choice = ColumnChoice(target, columns or [], drop or [], categorical or [], task)
    run(
        data,
        reading,
        choice,
        settings,
        learner=learner,
        test=test,
        holdout=holdout,
        output=output,
        report=report,
        as_json=as_json,
        scheduler=scheduler,
    )


@_reading_command
def predict(
    reading: ReadOptions,
    model: Model,
    data: Data,
    proba: Annotated[bool, typer.Option("--proba", help="Add each class's probability.")] = False,
    ids: Annotated[list[str] | None, _columns("Copy these to the output.", "--id")] = None,
    output: Annotated[str | None, _output("A .csv, .tsv or .xlsx file to write.")] = None,
) -> None:
    """Predict a label or a number for each row of a table."""
    from reweigh.cli.commands.predict import run

    run(model, data, reading, proba=proba, ids=ids or [], output=output)


@_reading_command
def evaluate(
    reading: ReadOptions,
    model: Model,
    data: Data,
    target: Annotated[str | None, _columns("The true values; by default as in training.")] = None,
    as_json: AsJson = False,
) -> None:
    """Score a model on a table that has the true values."""
    from reweigh.cli.commands.evaluate import run

    run(model, data, reading, target=target, as_json=as_json)


@_reading_command
def explain(
    reading: ReadOptions,
    model: Model,
    data: Annotated[
        str | None, typer.Argument(metavar="[DATA]", help="Rows whose predictions to explain.")
    ] = None,
    top: Annotated[
        int | None, typer.Option(min=1, show_default="10; 5 for a row", help="Columns to show.")
    ] = None,
    line: Annotated[
        list[int] | None, typer.Option(min=1, help="Explain only the row on this line.")
    ] = None,
    ids: Annotated[list[str] | None, _columns("Name each row by these.", "--id")] = None,
) -> None:
    """Show what a model learned, or the reasons for its predictions."""
    from reweigh.cli.commands.explain import run

    run(model, data, reading, top=top, lines=line or [], ids=ids or [])


@_reading_command
def trace(
    reading: ReadOptions,
    data: Data,
    target: Annotated[str | None, _columns("The classes; by default the last column.")] = None,
    columns: UsedColumns = None,
    drop: Drop = None,
    categorical: Categorical = None,
    rounds: Annotated[int, _boosting("The most rounds to show.", min=1)] = 3,
    criterion: Annotated[
        Literal["gini", "entropy", "error"],
        _boosting("What a split minimises.", case_sensitive=False),
    ] = "gini",
    resample: Annotated[bool, _boosting("Draw a new table each round.", "--resample")] = False,
    seed: Seed = 0,
) -> None:
    """Show every step of AdaBoost on a small table, to check by hand."""
    from reweigh.cli.commands.trace import run
    from reweigh.cli.dataset.training_set import ColumnChoice

    choice = ColumnChoice(target, columns or [], drop or [], categorical or [], "classification")
    run(data, reading, choice, rounds=rounds, criterion=criterion, seed=seed if resample else None)


@app.command()
def export(
    model: Model,
    to: Annotated[
        Literal["onnx", "c", "sql"], typer.Option(case_sensitive=False, help="What to write.")
    ],
    output: Annotated[str | None, _output("Write here instead of to standard output.")] = None,
    name: Annotated[
        str | None, typer.Option(show_default="model", help="C: begins every name in the file.")
    ] = None,
    table: Annotated[
        str | None, typer.Option(show_default="data", help="SQL: the table or view to read.")
    ] = None,
    keep: Annotated[list[str] | None, _columns("SQL: copy this column to the result.")] = None,
    dialect: Annotated[
        Literal["sqlite", "duckdb"] | None,
        typer.Option(case_sensitive=False, help="SQL: needed only for dates and durations."),
    ] = None,
) -> None:
    """Write a model as an ONNX graph, a C file or a SQL query."""
    from reweigh.cli.commands.export import run

    given = {"name": name, "table": table, "keep": keep, "dialect": dialect}
    run(model, to, output, {option: value for option, value in given.items() if value is not None})
