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

from reweigh.cli import options as opts
from reweigh.cli.read_options import ReadOptions

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)

Data = Annotated[
    str,
    typer.Argument(
        metavar="DATA",
        help="A CSV, JSON Lines, Parquet or Excel file, - for stdin, or a folder of messages.",
    ),
]
Rows = Annotated[
    str | None, typer.Argument(metavar="[DATA]", help="Rows whose predictions to explain.")
]
Example = Annotated[
    str | None, typer.Argument(metavar="[DATA]", help="By default, an example of eight rows.")
]
Format = Annotated[
    Literal["onnx", "c", "sql"], typer.Option(case_sensitive=False, help="What to write.")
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
def fit(path: Data, options: opts.FitOptions, reading: ReadOptions) -> None:
    """Fit a model to a table, and score it on rows that it has not seen."""


@_command
def predict(
    model_path: Model, path: Data, options: opts.PredictOptions, reading: ReadOptions
) -> None:
    """Predict a label or a number for each row of a table."""


@_command
def evaluate(
    model_path: Model, path: Data, options: opts.EvaluateOptions, reading: ReadOptions
) -> None:
    """Score a model on a table that has the true values."""


@_command
def explain(
    model_path: Model, options: opts.ExplainOptions, reading: ReadOptions, path: Rows = None
) -> None:
    """Show what a model learned, or the reasons for its predictions."""


@_command
def trace(options: opts.TraceOptions, reading: ReadOptions, path: Example = None) -> None:
    """Show every step of AdaBoost on a small table, to check by hand."""


@_command
def export(model_path: Model, to: Format, options: opts.ExportOptions) -> None:
    """Write a model as an ONNX graph, a C file or a SQL query."""
