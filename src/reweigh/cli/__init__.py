"""The `reweigh` command."""

import atexit
import errno
import gc
import os
import re
import sys
import warnings
from collections.abc import Sequence

from reweigh.cli.messages import InputError, say

__all__ = ["main"]

_INTERRUPTED = 130
_PIPE_CLOSED = 141
_OBJECTS_PER_COLLECTION = 200_000


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line.

    Parameters
    ----------
    arguments : sequence of str, optional
        By default, those of the process.

    Returns
    -------
    int
        The exit status.
    """
    if arguments is None:  # the process is ours
        # Collecting garbage among the libraries' modules would slow both its start and its end.
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
        atexit.register(gc.freeze)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = _show_warning
            return _run(arguments)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except OSError as error:
        # Windows reports a write to a closed pipe as an invalid argument.
        invalid = sys.platform == "win32" and error.errno == errno.EINVAL and not error.filename
        if invalid or isinstance(error, BrokenPipeError):
            # Python flushes standard output on its way out, and would complain again.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return _PIPE_CLOSED
        say(f"Error: {f'{error.filename}: ' if error.filename else ''}{error.strerror or error}")
    except MemoryError:
        say("Error: out of memory")
    except InputError as error:
        say(f"Error: {error}")
    return 1


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    # A position among the training rows is no line of the file, and there is no --trim.
    say(re.sub(r" \(row \d+\)| or give trim=True", "", f"Warning: {message}"))


def _run(arguments: Sequence[str] | None) -> int:
    import typer

    from reweigh.cli.app import app

    given = list(sys.argv[1:] if arguments is None else arguments)
    try:
        return app(given or ["--help"], prog_name="reweigh", standalone_mode=False) or 0
    except typer.TyperException as error:
        say(f"Error: {error.format_message()}")
        return error.exit_code
