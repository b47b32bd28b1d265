"""The commands and their options.

Each command's work is the function `run` in its module of `commands`, which takes the same
arguments. That module is imported only when the command runs, so that help is quick.
"""

import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from importlib import import_module
from importlib.metadata import version
from typing import Annotated, Any, Literal

import typer

from reweigh.cli.options import (
    AsJson,
    ColumnChoice,
    Decision,
    FitOptions,
    Points,
    Reasons,
    Resample,
    Seed,
    boosting_option,
    check_level,
    column_option,
    output_option,
)
from reweigh.cli.read_options import ReadOptions

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)

Data = Annotated[
    str,
    typer.Argument(
        metavar="DATA",
        help="A CSV, TSV, Parquet or Excel file, - for standard input, or a folder of messages.",
    ),
]
Model = Annotated[str, typer.Argument(metavar="MODEL", help="A model file.")]


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"reweigh {version('reweigh')}")
        raise typer.Exit


def _command(command: Callable[..., None]) -> None:
    """Register a command. An argument that is a dataclass becomes an option for each field."""
    own = dict(inspect.signature(command).parameters)
    groups = {
        name: own.pop(name).annotation for name in [*own] if is_dataclass(own[name].annotation)
    }
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}

    def run(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field: given.pop(field) for field in fields[name]})
        import_module(f"reweigh.cli.commands.{command.__name__}").run(**given)

    parameters = [*own.values(), *(field for each in fields.values() for field in each.values())]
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


@_command
def demo() -> None:
    """See how boosting works, on the Wisconsin breast cancer data."""


@_command
def fit(path: Data, options: FitOptions, reading: ReadOptions) -> None:
    """Fit a model to a table, and score it on rows that it has not seen."""


@_command
def predict(
    decision: Decision,
    points: Points,
    reasons: Reasons,
    reading: ReadOptions,
    model_path: Model,
    path: Data,
    proba: Annotated[bool, typer.Option("--proba", help="Add each class's probability.")] = False,
    interval: Annotated[
        float | None,
        typer.Option(callback=check_level, help="Add a range that holds this share, such as 0.9."),
    ] = None,
    ids: Annotated[list[str] | None, column_option("Copy these to the output.", "--id")] = None,
    output: Annotated[str, output_option("A .csv, .tsv or .xlsx file to write.")] = "-",
) -> None:
    """Predict a label or a number for each row of a table."""


@_command
def evaluate(
    decision: Decision,
    reading: ReadOptions,
    model_path: Model,
    path: Data,
    target: Annotated[
        str | None, column_option("The true values; by default as in training.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Score a model on a table that has the true values."""


@_command
def explain(
    points: Points,
    reading: ReadOptions,
    model_path: Model,
    path: Annotated[
        str | None, typer.Argument(metavar="[DATA]", help="Rows whose predictions to explain.")
    ] = None,
    top: Annotated[
        int | None, typer.Option(min=1, show_default="10; 5 for a row", help="Columns to show.")
    ] = None,
    lines: Annotated[
        list[int] | None, typer.Option("--line", min=1, help="Explain only the row on this line.")
    ] = None,
    ids: Annotated[list[str] | None, column_option("Name each row by these.", "--id")] = None,
    log_odds: Annotated[
        bool, typer.Option("--log-odds", help="Give a row's contributions in log-odds.")
    ] = False,
    output: Annotated[str | None, output_option("A .csv, .tsv or .xlsx file to write.")] = None,
) -> None:
    """Show what a model learned, or the reasons for its predictions."""


@_command
def trace(
    choice: ColumnChoice,
    reading: ReadOptions,
    path: Annotated[
        str | None, typer.Argument(metavar="[DATA]", help="By default, an example of eight rows.")
    ] = None,
    rounds: Annotated[int, boosting_option("The most rounds to show.", min=1)] = 3,
    criterion: Annotated[
        Literal["gini", "entropy", "error"],
        boosting_option("What a split minimises.", case_sensitive=False),
    ] = "gini",
    resample: Resample = False,
    seed: Seed = 0,
) -> None:
    """Show every step of AdaBoost on a small table, to check by hand."""


@_command
def export(
    decision: Decision,
    points: Points,
    reasons: Reasons,
    model_path: Model,
    to: Annotated[
        Literal["onnx", "c", "sql"], typer.Option(case_sensitive=False, help="What to write.")
    ],
    output: Annotated[str, output_option("Write here instead of to standard output.")] = "-",
    name: Annotated[
        str | None, typer.Option(show_default="model", help="C: begins every name in the file.")
    ] = None,
    table: Annotated[
        str | None, typer.Option(show_default="data", help="SQL: the table or view to read.")
    ] = None,
    schema: Annotated[str | None, typer.Option(help="SQL: the schema that holds it.")] = None,
    keep: Annotated[list[str] | None, column_option("SQL: copy this column to the result.")] = None,
    dialect: Annotated[
        Literal["sqlite", "duckdb", "postgresql"] | None,
        typer.Option(case_sensitive=False, help="SQL: by default, what SQLite and DuckDB share."),
    ] = None,
    all_columns: Annotated[
        bool, typer.Option("--all-columns", help="ONNX: an input for every training column.")
    ] = False,
    float32: Annotated[bool, typer.Option("--float32", help="ONNX: inputs in float32.")] = False,
) -> None:
    """Write a model as an ONNX graph, a C file or a SQL query."""
