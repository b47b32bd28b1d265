"""The terminal: tables for people to read, a progress bar, and a prompt Ctrl-C."""

import os
import signal
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Column, Table
from rich.text import Text

from reweigh.cli.messages import InputError, printable
from reweigh.runtime.interrupts import on_ctrl_c
from reweigh.runtime.jit import on_compile
from reweigh.runtime.plain import can_cache


def show(line: str = "") -> None:
    """Print a line that holds the user's text."""
    print(showable(line))


def show_table(
    heads: Sequence[str], rows: Iterable[Sequence[object]], justify: Any = "left"
) -> None:
    """Print a table that holds the user's text; `justify` is for the columns after the first."""
    columns = [Column(Text(showable(head)), overflow="fold", justify=justify) for head in heads]
    columns[0].justify = "left"
    table = Table(*columns, box=box.SIMPLE_HEAD, collapse_padding=True, show_edge=False)
    for row in rows:
        table.add_row(*(Text(showable(cell)) for cell in row))
    print()
    Console(highlight=False, width=output_width(10_000)).print(table)
    print()


def output_width(otherwise: int) -> int:
    """Give the width of standard output if it is a terminal."""
    return Console().width if sys.stdout.isatty() else otherwise


def showable(text: object) -> str:
    """Spell out what standard output would obey, or could not encode."""
    encoding = sys.stdout.encoding or "utf-8"
    return printable(text).encode(encoding, "backslashreplace").decode(encoding)


def fit_with_progress(model: Any, X: Any, y: Any, title: str, source: str, **more: Any) -> Any:
    """Fit a model, with a bar on a terminal. If it refuses the data, name the data's `source`."""
    console = Console(stderr=True)
    with Progress(
        console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    ) as progress:
        console.show_cursor()  # Ctrl-C would leave no chance to bring it back
        task, budget = progress.add_task(title, total=None), getattr(model, "time_limit", None)

        def monitor(done: int, total: int) -> None:
            stage = budget.stage if budget else title
            best = f", best loss {budget.loss:.4g}" if budget and budget.loss is not None else ""
            progress.update(task, completed=done / total, total=1, description=stage + best)

        try:
            return model.fit(X, y, monitor=monitor, **more)
        except ValueError as error:
            raise InputError(f"{source}: {error}") from None


@contextmanager
def computing() -> Iterator[None]:
    """Say why a first run is slow, and let Ctrl-C end the process at once.

    Python would raise KeyboardInterrupt only once the compiler or a sort had returned. Nothing is
    cleaned up, so no file may be written within the block.
    """
    with explain_compiling(), on_ctrl_c(signal.default_int_handler, signal.SIG_DFL):
        yield


def hurrying(budget: Any) -> AbstractContextManager[None]:
    """Within `computing`, have a first Ctrl-C hurry the fit. A second ends the process."""

    def hurry(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        budget.hurry()
        # `print` may be under way, and cannot be entered twice.
        os.write(2, b"\nFinishing with the best model so far; Ctrl-C again quits\n")

    return on_ctrl_c(signal.SIG_DFL, hurry)


def explain_compiling() -> AbstractContextManager[None]:
    """Say why the first run after installing is slow."""

    def explain() -> None:
        outlook = "; later runs skip this" if can_cache() else ""
        # `say` would copy this line into the report.
        print(f"Compiling the engine for this machine{outlook}", file=sys.stderr)

    return on_compile(explain)
