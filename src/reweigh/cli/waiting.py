"""While the engine works: a progress bar, a word on compiling, and a prompt Ctrl-C."""

import signal
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from rich.console import Console
from rich.progress import Progress

from reweigh.cli.messages import InputError, say


def fit_with_progress(model: Any, X: Any, y: Any, title: str, source: str) -> Any:
    """Fit a model, with a bar on a terminal. If it refuses the data, name the data's `source`."""
    console = Console(stderr=True)
    with Progress(
        console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    ) as progress:
        console.show_cursor()  # Ctrl-C would leave no chance to bring it back
        task = progress.add_task(title, total=None)

        def monitor(done: int, total: int) -> None:
            progress.update(task, completed=done, total=total)

        try:
            return model.fit(X, y, monitor=monitor)
        except ValueError as error:
            raise InputError(f"{source}: {error}") from None


def explain_compiling() -> AbstractContextManager[None]:
    """Say why the first run after installing is slow."""
    from reweigh.runtime.jit import on_compile

    return on_compile(lambda: say("Compiling the engine for this machine; later runs skip this"))


@contextmanager
def stop_at_once() -> Iterator[None]:
    """Let Ctrl-C end the process outright; so no file may be written within the block.

    Python would raise KeyboardInterrupt only once the compiler or a sort had returned.
    """
    ours = threading.current_thread() is threading.main_thread()
    if not ours or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
