"""`reweigh export`."""

import sys
from contextlib import nullcontext
from typing import Any

from reweigh.cli.dataset.saved_model import load_model
from reweigh.cli.messages import InputError, printable, say
from reweigh.cli.results.writing import check_output, naming
from reweigh.export import ExportError, to_c, to_onnx, to_sql
from reweigh.files import atomic_write

_TARGET_OF = {"name": "c", "table": "sql", "keep": "sql", "dialect": "sql"}


def run(model_path: str, to: str, output: str | None, **given: Any) -> None:
    """Write a model for another runtime."""
    options = {name: value for name, value in given.items() if value is not None}
    if misplaced := [option for option in options if _TARGET_OF[option] != to]:
        raise InputError(f"--{misplaced[0]} goes only with --to {_TARGET_OF[misplaced[0]]}")
    if output == "-":
        output = None
    check_output(output, [model_path])
    model = load_model(model_path)
    try:
        if to == "onnx":
            content = to_onnx(model).SerializeToString()
        else:
            content = (to_c if to == "c" else to_sql)(model, **options).encode()
    except (ExportError, ImportError) as error:
        raise InputError(error) from None
    if output is None and sys.stdout.isatty() and not _can_be_shown(content):
        raise InputError("this export is not plain text that a terminal can show; give -o a file")
    with (
        naming(output),
        atomic_write(output) if output else nullcontext(sys.stdout.buffer) as stream,
    ):
        stream.write(content)
        stream.flush()
    if output is not None:
        say(f"Wrote {output}")


def _can_be_shown(content: bytes) -> bool:
    """Names and labels may hold a terminal's escape codes, and ONNX is binary."""
    return all(printable(line) == line for line in content.decode(errors="replace").split("\n"))
