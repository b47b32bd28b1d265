"""`reweigh trace`: every step of boosting stumps on a small table."""

from contextlib import ExitStack, chdir
from pathlib import Path

import polars as pl

from reweigh.cli.dataset.training_set import read_training_set
from reweigh.cli.messages import InputError
from reweigh.cli.options import TraceOptions
from reweigh.cli.read_options import ReadOptions
from reweigh.cli.terminal import computing, show, show_table
from reweigh.estimators.tracing import MOST_ROWS, trace

_EXAMPLE = Path(__file__).with_name("heart.csv")
_MOST_COLUMNS = 30


def run(path: str | None, options: TraceOptions, reading: ReadOptions) -> None:
    """Print the trace of a file, or of the example."""
    with computing(), ExitStack() as stack:
        if path is None:  # so that messages name the example without its folder
            stack.enter_context(chdir(_EXAMPLE.parent))
        table = read_training_set(path or _EXAMPLE.name, reading, options, "classification")
        if table.X.height > MOST_ROWS or table.X.width > _MOST_COLUMNS:
            raise InputError(
                f"{table.source}: too large to follow by hand; trace takes up to {MOST_ROWS} rows "
                f"and {_MOST_COLUMNS} features, so shorten the file or choose --columns"
            )
        steps = trace(
            table.X,
            pl.Series(table.notes.target, table.y),
            n_estimators=options.rounds,
            criterion=options.criterion,
            resample=options.resample,
            random_state=options.seed,
        )
        for part in steps._parts:
            show(part) if isinstance(part, str) else show_table(*part)
